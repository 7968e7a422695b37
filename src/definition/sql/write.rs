//! SQL that changes a table, as the query of the rows concerned and what to do with them.

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, Expr, FromTable, Ident, ObjectName, ObjectType, SelectItem, SetExpr, Statement, TableConstraint,
    TableFactor, TableObject, TableWithJoins,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::Query;
use super::parse::{Parameter, Parsed, parse};
use crate::definition::Reference;
use crate::error::{Error, Result, error, fail};
use crate::storage::RESERVED;
use crate::task::with_ample_stack;

pub(crate) struct SqlWrite {
    /// As the statement spells it.
    pub(crate) table: Reference,
    pub(crate) action: Action,
}

pub(crate) enum Action {
    Alter(Alteration, Query),
    Create { rows: Query, key: Option<Vec<String>>, or_replace: bool, if_not_exists: bool },
    Drop { if_exists: bool },
}

/// What the rows of a query are.
pub(crate) enum Alteration {
    /// New rows: values for these columns, or for all if there is none.
    Insert(Vec<String>),
    /// Stored rows, each followed by its new values for these columns.
    Update(Vec<String>),
    /// Stored rows.
    Delete,
}

const INSERT: &str = "INSERT INTO table [(columns)] query";
const UPDATE: &str = "UPDATE table SET column = value, … [WHERE condition]";
const DELETE: &str = "DELETE FROM table [WHERE condition]";
const CREATE: &str = "CREATE [OR REPLACE] TABLE [IF NOT EXISTS] table [(PRIMARY KEY (columns))] AS query";

/// Refuses a statement with a clause other than these. The parser knows those of many databases, so it is compared with the
/// simplest of its kind.
macro_rules! only {
    ($statement:ident, $kind:ident, $simplest:literal, $form:ident: $($field:ident),+) => {
        let Statement::$kind(mut plain) = simplest($simplest) else { unreachable!("it is one of that kind") };
        $(plain.$field = $statement.$field.clone();)+
        if plain != $statement {
            return Err(unsupported($form));
        }
    };
}

impl SqlWrite {
    pub(crate) fn parse(session: &SessionState, sql: &str, parameters: &[Parameter]) -> Result<Self> {
        let Parsed { statement, functions } = parse(session, sql, parameters)?;
        let (table, action) = with_ample_stack(|| action(statement, |query| Query::new(session, query, functions)))?;
        Ok(Self { table: reference(&table)?, action })
    }
}

fn action(statement: Option<Statement>, query: impl FnOnce(Box<ast::Query>) -> Result<Query>) -> Result<(ObjectName, Action)> {
    Ok(match statement {
        Some(Statement::Insert(insert)) => {
            only!(insert, Insert, "INSERT INTO t VALUES (1)", INSERT: into, table, columns, source);
            let (TableObject::TableName(table), Some(rows)) = (insert.table, insert.source) else {
                return Err(unsupported(INSERT));
            };
            (table, Action::Alter(Alteration::Insert(insert.columns.iter().map(column).collect::<Result<_>>()?), query(rows)?))
        }
        Some(Statement::Update(update)) => {
            only!(update, Update, "UPDATE t SET a = 1", UPDATE: table, assignments, selection);
            let (columns, values) = update.assignments.into_iter().map(assignment).collect::<Result<_>>()?;
            let (table, rows) = stored_rows(vec![update.table], update.selection, values)?;
            (table, Action::Alter(Alteration::Update(columns), query(rows)?))
        }
        Some(Statement::Delete(delete)) => {
            only!(delete, Delete, "DELETE FROM t", DELETE: from, selection);
            let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = delete.from;
            let (table, rows) = stored_rows(from, delete.selection, vec![])?;
            (table, Action::Alter(Alteration::Delete, query(rows)?))
        }
        Some(Statement::CreateTable(create)) => {
            only!(create, CreateTable, "CREATE TABLE t AS SELECT 1", CREATE: name, or_replace, if_not_exists, constraints, query);
            let (key, rows) = (key(&create.constraints)?, query(create.query.ok_or_else(|| unsupported(CREATE))?)?);
            (create.name, Action::Create { rows, key, or_replace: create.or_replace, if_not_exists: create.if_not_exists })
        }
        Some(Statement::Drop {
            object_type: ObjectType::Table,
            if_exists,
            mut names,
            cascade: false,
            temporary: false,
            table: None,
            ..
        }) => {
            let (1, Some(table)) = (names.len(), names.pop()) else { fail!(Plan, "drop one table at a time") };
            (table, Action::Drop { if_exists })
        }
        _ => fail!(Plan, "only INSERT, UPDATE, DELETE, CREATE TABLE … AS and DROP TABLE can be executed"),
    })
}

fn key(constraints: &[TableConstraint]) -> Result<Option<Vec<String>>> {
    let name = |part: &ast::IndexColumn| match &part.column.expr {
        Expr::Identifier(name) => Ok(name.value.clone()),
        _ => Err(unsupported(CREATE)),
    };
    match constraints {
        [] => Ok(None),
        [TableConstraint::PrimaryKey(key)] => key.columns.iter().map(name).collect::<Result<_>>().map(Some),
        _ => Err(unsupported(CREATE)),
    }
}

fn simplest(sql: &str) -> Statement {
    Parser::parse_sql(&GenericDialect, sql).expect("it is a constant").remove(0)
}

fn unsupported(form: &str) -> Error {
    error!(Plan, "the statement has to have the form {form}")
}

/// The table, and the query of its rows that pass, each followed by some values.
fn stored_rows(from: Vec<TableWithJoins>, filter: Option<Expr>, values: Vec<Expr>) -> Result<(ObjectName, Box<ast::Query>)> {
    let table = match &from[..] {
        [TableWithJoins { relation: TableFactor::Table { name, args: None, .. }, joins }] if joins.is_empty() => name.clone(),
        _ => fail!(Plan, "a statement changes one table; read any other in a subquery"),
    };
    let Statement::Query(mut query) = simplest("SELECT *") else { unreachable!("it is a query") };
    let SetExpr::Select(select) = &mut *query.body else { unreachable!("it is a SELECT") };
    let item = |(at, expr)| SelectItem::ExprWithAlias { expr, alias: Ident::new(format!("{RESERVED}{at}")) };
    select.projection.extend(values.into_iter().enumerate().map(item));
    (select.from, select.selection) = (from, filter);
    Ok((table, query))
}

fn assignment(assignment: ast::Assignment) -> Result<(String, Expr)> {
    let AssignmentTarget::ColumnName(name) = &assignment.target else { fail!(Plan, "set one column at a time") };
    Ok((column(name)?, assignment.value))
}

fn parts(name: &ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.clone())).collect()
}

fn column(name: &ObjectName) -> Result<String> {
    let [column] = parts(name).try_into().map_err(|_| error!(Plan, "name the column {name} by itself"))?;
    Ok(column)
}

fn reference(name: &ObjectName) -> Result<Reference> {
    match &parts(name)[..] {
        // A reference's text takes them for quotes, and would then mean another table.
        parts if parts.iter().any(|part| part.contains('`')) => fail!(Plan, "{name} cannot name a table: it holds a backtick"),
        [table] => Ok(Reference { pond: None, table: table.clone() }),
        [pond, table] => Ok(Reference { pond: Some(pond.clone()), table: table.clone() }),
        _ => fail!(Plan, "{name} has too many parts; a table is pond.table"),
    }
}
