//! SQL that changes a table, as the query of the rows concerned and what to do with them.

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, Expr, FromTable, Ident, ObjectName, ObjectType, SelectItem, SetExpr, Statement, TableConstraint,
    TableFactor, TableObject, TableWithJoins,
};

use super::parse::{Parameter, parse, parse_part};
use super::{Query, TableName, parts};
use crate::error::{mistake, refuse};
use crate::stack::with_ample_stack;

/// A statement that changes one table.
#[derive(Debug)]
pub struct SqlWrite {
    /// As the statement spells it.
    pub table: TableName,
    /// What it does to that table.
    pub action: Action,
}

/// What a statement does to its table.
#[derive(Debug)]
pub enum Action {
    /// Changes some of its rows.
    Alter(Alteration, Query),
    /// `CREATE TABLE … AS`.
    Create {
        /// What it is to hold.
        rows: Query,
        /// The columns of its `PRIMARY KEY`.
        key: Option<Vec<String>>,
        /// Whether it takes the place of a table that has its name.
        or_replace: bool,
        /// Whether it leaves such a table alone.
        if_not_exists: bool,
    },
    /// `DROP TABLE`.
    Drop {
        /// Whether a missing table is no error.
        if_exists: bool,
    },
}

/// What the rows of a query are.
#[derive(Debug)]
pub enum Alteration {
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
    /// Refuses any other statement, and any clause that would be ignored.
    pub fn parse(session: &SessionState, sql: &str, parameters: &[Parameter]) -> Result<Self> {
        let (statement, values) = parse(session, sql, parameters)?;
        let (table, action) = with_ample_stack(|| action(statement, |query| Query::new(query, values)))?;
        Ok(Self { table: reference(&table)?, action })
    }
}

fn action(statement: Statement, query: impl FnOnce(Box<ast::Query>) -> Result<Query>) -> Result<(ObjectName, Action)> {
    Ok(match statement {
        Statement::Insert(insert) => {
            only!(insert, Insert, "INSERT INTO t VALUES (1)", INSERT: into, table, columns, source);
            let (TableObject::TableName(table), Some(rows)) = (insert.table, insert.source) else {
                return Err(unsupported(INSERT));
            };
            (table, Action::Alter(Alteration::Insert(insert.columns.iter().map(column).collect::<Result<_>>()?), query(rows)?))
        }
        Statement::Update(update) => {
            only!(update, Update, "UPDATE t SET a = 1", UPDATE: table, assignments, selection);
            let (columns, values) = update.assignments.into_iter().map(assignment).collect::<Result<_>>()?;
            let (table, rows) = stored_rows(vec![update.table], update.selection, values)?;
            (table, Action::Alter(Alteration::Update(columns), query(rows)?))
        }
        Statement::Delete(delete) => {
            only!(delete, Delete, "DELETE FROM t", DELETE: from, selection);
            let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = delete.from;
            let (table, rows) = stored_rows(from, delete.selection, vec![])?;
            (table, Action::Alter(Alteration::Delete, query(rows)?))
        }
        Statement::CreateTable(create) => {
            only!(create, CreateTable, "CREATE TABLE t AS SELECT 1", CREATE: name, or_replace, if_not_exists, constraints, query);
            let (key, rows) = (key(&create.constraints)?, query(create.query.ok_or_else(|| unsupported(CREATE))?)?);
            (create.name, Action::Create { rows, key, or_replace: create.or_replace, if_not_exists: create.if_not_exists })
        }
        Statement::Drop {
            object_type: ObjectType::Table,
            if_exists,
            mut names,
            cascade: false,
            temporary: false,
            table: None,
            ..
        } => {
            let (1, Some(table)) = (names.len(), names.pop()) else { refuse!("drop one table at a time") };
            (table, Action::Drop { if_exists })
        }
        _ => refuse!("only INSERT, UPDATE, DELETE, CREATE TABLE … AS and DROP TABLE can be executed"),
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
    parse_part(sql, |parser| parser.parse_statement()).expect("it is a constant")
}

fn unsupported(form: &str) -> DataFusionError {
    mistake!("the statement has to have the form {form}")
}

/// The table, and the query of its rows that pass, each followed by some values.
fn stored_rows(from: Vec<TableWithJoins>, filter: Option<Expr>, values: Vec<Expr>) -> Result<(ObjectName, Box<ast::Query>)> {
    let table = match &from[..] {
        [TableWithJoins { relation: TableFactor::Table { name, args: None, .. }, joins }] if joins.is_empty() => name.clone(),
        _ => refuse!("a statement changes one table; read any other in a subquery"),
    };
    let Statement::Query(mut query) = simplest("SELECT *") else { unreachable!("it is a query") };
    let SetExpr::Select(select) = &mut *query.body else { unreachable!("it is a SELECT") };
    // No name can refer to one of these.
    let item = |expr| SelectItem::ExprWithAlias { expr, alias: Ident::new("\0") };
    select.projection.extend(values.into_iter().map(item));
    (select.from, select.selection) = (from, filter);
    Ok((table, query))
}

fn assignment(assignment: ast::Assignment) -> Result<(String, Expr)> {
    let AssignmentTarget::ColumnName(name) = &assignment.target else { refuse!("set one column at a time") };
    Ok((column(name)?, assignment.value))
}

fn column(name: &ObjectName) -> Result<String> {
    let [column] = parts(name).try_into().map_err(|_| mistake!("name the column {name} by itself"))?;
    Ok(column.to_owned())
}

fn reference(name: &ObjectName) -> Result<TableName> {
    // Where a table's name is given as text, they are taken for quotes, and it would then mean another table.
    if parts(name).iter().any(|part| part.contains('`')) {
        refuse!("{name} cannot name a table: it holds a backtick");
    }
    TableName::of(name)
}
