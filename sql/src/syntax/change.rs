//! SQL that changes a table's rows, as queries of the rows concerned and what to do with them.

use std::ops::ControlFlow;

use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, BinaryOperator, CaseWhen, Distinct, Expr, FromTable, Ident, Join, JoinConstraint, JoinOperator,
    MergeAction, MergeClauseKind, MergeInsertKind, ObjectName, OnConflictAction, OnInsert, OutputClause, Select, SelectItem,
    SetExpr, Statement, TableFactor, TableObject, TableWithJoins, UpdateTableFromKind, Value, VisitorMut,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::parse::{parse_part, parse_with};
use super::statement::{Text, written_table};
use super::tokens::keyword;
use super::{Query, TableName, is_named, parts, quoted, walk};
use crate::error::{mistake, refuse};
use crate::stack::with_ample_stack;

/// The name of the table that stands for the rows which a statement is at. No statement can spell it.
pub const GIVEN: &str = "\0";
/// In `ON CONFLICT DO UPDATE`, the last column of that table: a struct of the row that was to be inserted.
pub const EXCLUDED: &str = "\0excluded";

/// A statement that changes rows.
#[derive(Debug)]
pub struct RowChange {
    statement: Statement,
    values: Vec<ScalarValue>,
    /// What the statement's expressions call the table.
    qualifier: Vec<Ident>,
}

/// One of the columns of the table that is changed.
#[derive(Clone, Copy, Debug)]
pub struct TargetColumn<'a> {
    /// As it is stored.
    pub name: &'a str,
    /// The text of its `DEFAULT`.
    pub default: Option<&'a str>,
}

/// How a statement is carried out. Each of its queries reads the table as it was before.
#[derive(Debug, Default)]
pub struct Steps {
    /// Only a `MERGE` has several.
    pub parts: Vec<Part>,
    /// For an `INSERT`.
    pub on_conflict: Option<OnConflict>,
    /// A query of [`GIVEN`]: the new rows, and those that are deleted.
    pub returning: Option<Query>,
    /// What several parts read, which therefore has to give the same rows each time.
    pub repeated: Option<Query>,
}

/// Some of a statement's rows.
#[derive(Debug)]
pub struct Part {
    /// What they are.
    pub alteration: Alteration,
    /// What gives them.
    pub rows: Query,
    /// Whether stored rows were found by a join. Each row of the result then stands for all the stored ones that equal it.
    pub is_joined: bool,
}

/// What the rows of a query are.
#[derive(Clone, Debug)]
pub enum Alteration {
    /// New rows: values for these columns, or for all if there is none.
    Insert(Vec<String>),
    /// Stored rows, each followed by its new values for these columns.
    Update(Vec<String>),
    /// Stored rows.
    Delete,
}

/// `ON CONFLICT`.
#[derive(Debug)]
pub struct OnConflict {
    /// The columns that it names, if any.
    pub columns: Vec<String>,
    /// The constraint that it names instead.
    pub constraint: Option<String>,
    /// `DO UPDATE`: a query of [`GIVEN`], which has each stored row that is in the way, and [`EXCLUDED`].
    pub update: Option<Part>,
}

const INSERT: &str = "INSERT INTO table [(columns)] query [ON CONFLICT …] [RETURNING …]";
const UPDATE: &str = "UPDATE table SET column = value, … [FROM tables] [WHERE condition] [RETURNING …]";
const DELETE: &str = "DELETE FROM table [USING tables] [WHERE condition] [RETURNING …]";
const MERGE: &str = "MERGE INTO table USING source ON condition WHEN [NOT] MATCHED [AND condition] THEN … [RETURNING …]";
const TRUNCATE: &str = "TRUNCATE [TABLE] table";

/// Refuses a statement with a clause other than these. The parser knows those of many databases, so it is compared with the
/// simplest of its kind.
macro_rules! only {
    ($statement:ident, $kind:ident, $simplest:literal, $form:ident: $($field:ident),+) => {
        let Statement::$kind(mut plain) = simplest($simplest) else { unreachable!("it is one of that kind") };
        $(plain.$field = $statement.$field.clone();)+
        if plain != *$statement {
            return Err(unsupported($form));
        }
    };
}

impl RowChange {
    pub(super) fn parse(text: Text, mut tokens: Vec<TokenWithSpan>) -> Result<(TableName, Self)> {
        let alias = take_insert_alias(&mut tokens);
        let (statement, values) = parse_with(text, tokens, |parser| Ok(parser.parse_statement()?))?;
        let (name, alias) = with_ample_stack(|| target(&statement).map(|(name, own)| (name.clone(), own.cloned().or(alias))))?;
        let table = written_table(&name)?;
        let qualifier =
            alias.map_or_else(|| table.pond.iter().chain([&table.table]).map(|own| name_of(own)).collect(), |alias| vec![alias]);
        Ok((table, Self { statement, values, qualifier }))
    }

    /// `columns` are those of the table, in order.
    pub fn steps(self, columns: &[TargetColumn]) -> Result<Steps> {
        let Self { statement, values, qualifier } = self;
        with_ample_stack(|| Builder { values, qualifier, columns }.steps(statement))
    }
}

/// The parser takes an alias only at the price of mistaking `INSERT INTO t FROM u` for one.
fn take_insert_alias(tokens: &mut Vec<TokenWithSpan>) -> Option<Ident> {
    let at = if tokens.get(3)?.token == Token::Period { 5 } else { 3 };
    let Token::Word(alias) = tokens.get(at + 1)?.token.clone() else { return None };
    (keyword(tokens.first()) == Keyword::INSERT && keyword(tokens.get(at)) == Keyword::AS).then(|| {
        tokens.drain(at..at + 2);
        name_of(&alias.value)
    })
}

/// The table that is changed, and its alias.
fn target(statement: &Statement) -> Result<(&ObjectName, Option<&Ident>)> {
    fn only_table<'a>(from: &[&'a TableFactor], joins: usize) -> Result<(&'a ObjectName, Option<&'a Ident>)> {
        match from {
            [TableFactor::Table { name, alias, args: None, .. }]
                if joins == 0 && alias.iter().all(|own| own.columns.is_empty()) =>
            {
                Ok((name, alias.as_ref().map(|alias| &alias.name)))
            }
            _ => refuse!("a statement changes one table; name any other after FROM in an UPDATE, or after USING"),
        }
    }
    match statement {
        Statement::Insert(insert) => {
            only!(insert, Insert, "INSERT INTO t VALUES (1)", INSERT: into, table, columns, source, on, returning);
            if let TableObject::TableName(name) = &insert.table { Ok((name, None)) } else { Err(unsupported(INSERT)) }
        }
        Statement::Update(update) => {
            only!(update, Update, "UPDATE t SET a = 1", UPDATE: table, assignments, from, selection, returning);
            only_table(&[&update.table.relation], update.table.joins.len())
        }
        Statement::Delete(delete) => {
            only!(delete, Delete, "DELETE FROM t", DELETE: from, using, selection, returning);
            let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
            only_table(&Vec::from_iter(from.iter().map(|own| &own.relation)), from.iter().map(|own| own.joins.len()).sum())
        }
        Statement::Merge(merge) if merge.clauses.is_empty() => Err(unsupported(MERGE)),
        Statement::Merge(merge) => only_table(&[&merge.table], 0),
        Statement::Truncate(truncate) => {
            // No table refers to another, so there is nothing to cascade to.
            only!(truncate, Truncate, "TRUNCATE t", TRUNCATE: table_names, table, cascade);
            if let [table] = &truncate.table_names[..] {
                Ok((&table.name, None))
            } else {
                refuse!("truncate one table at a time")
            }
        }
        _ => Err(unsupported(INSERT)),
    }
}

struct Builder<'a> {
    values: Vec<ScalarValue>,
    qualifier: Vec<Ident>,
    columns: &'a [TargetColumn<'a>],
}

/// Where stored rows are found.
struct Among {
    from: Vec<TableWithJoins>,
    filter: Option<Expr>,
    is_joined: bool,
}

impl Among {
    fn new(mut from: Vec<TableWithJoins>, others: Option<Vec<TableWithJoins>>, filter: Option<Expr>) -> Self {
        let is_joined = others.is_some();
        from.extend(others.into_iter().flatten());
        Self { from, filter, is_joined }
    }
}

impl Builder<'_> {
    fn steps(&self, statement: Statement) -> Result<Steps> {
        let one = |part| Steps { parts: vec![part], ..Steps::default() };
        let (steps, returning) = match statement {
            Statement::Insert(insert) => {
                let on_conflict = insert.on.map(|on| self.on_conflict(on)).transpose()?;
                (Steps { on_conflict, ..one(self.insert(&insert.columns, insert.source)?) }, insert.returning)
            }
            Statement::Update(update) => {
                let others = update.from.map(|(UpdateTableFromKind::BeforeSet(own) | UpdateTableFromKind::AfterSet(own))| own);
                let among = Among::new(vec![update.table], others, update.selection);
                (one(self.stored(among, Some(update.assignments), &self.qualifier)?), update.returning)
            }
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = delete.from;
                (one(self.stored(Among::new(from, delete.using, delete.selection), None, &self.qualifier)?), delete.returning)
            }
            Statement::Merge(mut merge) => match merge.output.take() {
                None => (self.merge(merge)?, None),
                Some(OutputClause::Returning { select_items, .. }) => (self.merge(merge)?, Some(select_items)),
                Some(_) => return Err(unsupported(MERGE)),
            },
            _ => {
                let path = Vec::from_iter(self.qualifier.iter().map(|part| quoted(&part.value))).join(".");
                (one(self.stored(Among::new(tables(&path)?, None, None), None, &self.qualifier)?), None)
            }
        };
        let returning = returning.map(|list| self.query(select(list, self.given()?, None, false))).transpose()?;
        Ok(Steps { returning, ..steps })
    }

    fn query(&self, tree: Box<ast::Query>) -> Result<Query> {
        Query::new(tree, self.values.clone())
    }

    fn alias(&self) -> &[Ident] {
        &self.qualifier[self.qualifier.len().saturating_sub(1)..]
    }

    fn given(&self) -> Result<Vec<TableWithJoins>> {
        tables(&format!("{} AS {}", quoted(GIVEN), String::from_iter(self.alias().iter().map(|name| quoted(&name.value)))))
    }

    /// Puts a column's default, or NULL, in the place of the word `DEFAULT`.
    fn fill(&self, value: &mut Expr, column: Option<&str>) -> Result<()> {
        if matches!(value, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default")) {
            let own = self.columns.iter().find(|own| column.is_some_and(|column| is_named(column, own.name)));
            *value = parse_part(own.and_then(|own| own.default).unwrap_or("NULL"), |parser| parser.parse_expr())?;
        }
        Ok(())
    }

    fn fill_row(&self, row: &mut [Expr], columns: &[String]) -> Result<()> {
        let name = |at| {
            if columns.is_empty() {
                self.columns.get(at).map(|own: &TargetColumn| own.name)
            } else {
                columns.get(at).map(String::as_str)
            }
        };
        row.iter_mut().enumerate().try_for_each(|(at, value)| self.fill(value, name(at)))
    }

    /// With no query, it is `DEFAULT VALUES`.
    fn insert(&self, columns: &[ObjectName], rows: Option<Box<ast::Query>>) -> Result<Part> {
        let (columns, mut rows) = match rows {
            Some(rows) => (columns.iter().map(column).collect::<Result<Vec<_>>>()?, rows),
            None => {
                let first = self.columns.iter().take(1).map(|own| own.name.to_owned());
                (first.collect(), parse_part("VALUES (DEFAULT)", |parser| parser.parse_query())?)
            }
        };
        if let SetExpr::Values(values) = &mut *rows.body {
            values.rows.iter_mut().try_for_each(|row| self.fill_row(row, &columns))?;
        }
        Ok(Part { alteration: Alteration::Insert(columns), rows: self.query(rows)?, is_joined: false })
    }

    /// The stored rows that are to be deleted, or else updated.
    fn stored(&self, among: Among, assignments: Option<Vec<ast::Assignment>>, qualifier: &[Ident]) -> Result<Part> {
        let (updates, mut columns, mut values) = (assignments.is_some(), Vec::new(), Vec::new());
        for ast::Assignment { target, value } in assignments.into_iter().flatten() {
            let (names, own) = match (target, value) {
                (AssignmentTarget::ColumnName(name), value) => (vec![name], vec![value]),
                (AssignmentTarget::Tuple(names), Expr::Tuple(own)) if names.len() == own.len() => (names, own),
                _ => refuse!("set one column at a time, or a list of columns to as many values"),
            };
            columns.extend(names.iter().map(column).collect::<Result<Vec<_>>>()?);
            values.extend(own);
        }
        self.fill_row(&mut values, &columns)?;
        let stored = self.columns.iter().map(|own| Expr::CompoundIdentifier([qualifier, &[name_of(own.name)]].concat()));
        let list = stored.map(SelectItem::UnnamedExpr).chain(values.into_iter().map(unnamed)).collect();
        let rows = self.query(select(list, among.from, among.filter, among.is_joined))?;
        Ok(Part {
            alteration: if updates { Alteration::Update(columns) } else { Alteration::Delete },
            rows,
            is_joined: among.is_joined,
        })
    }

    fn on_conflict(&self, on: OnInsert) -> Result<OnConflict> {
        let OnInsert::OnConflict(ast::OnConflict { conflict_target, action }) = on else { return Err(unsupported(INSERT)) };
        let (columns, constraint) = match conflict_target {
            Some(ast::ConflictTarget::Columns(names)) => (names.into_iter().map(|name| name.value).collect(), None),
            Some(ast::ConflictTarget::OnConstraint(name)) => (vec![], Some(column(&name)?)),
            None => (vec![], None),
        };
        let OnConflictAction::DoUpdate(ast::DoUpdate { mut assignments, mut selection }) = action else {
            return Ok(OnConflict { columns, constraint, update: None });
        };
        assignments.iter_mut().map(|own| &mut own.value).chain(&mut selection).try_for_each(|expr| walk(expr, &mut Excluded))?;
        let update = self.stored(Among::new(self.given()?, None, selection), Some(assignments), self.alias())?;
        Ok(OnConflict { columns, constraint, update: Some(update) })
    }

    fn merge(&self, ast::Merge { table, source, on, clauses, .. }: ast::Merge) -> Result<Steps> {
        let alone = |relation: &TableFactor| vec![TableWithJoins { relation: relation.clone(), joins: vec![] }];
        let one = || vec![unnamed(truth(true))];
        let join =
            Join { relation: source.clone(), global: false, join_operator: JoinOperator::Inner(JoinConstraint::On(*on.clone())) };
        let both = vec![TableWithJoins { relation: table.clone(), joins: vec![join] }];
        let lacks = |other| Expr::Exists { subquery: select(one(), alone(other), Some(*on.clone()), false), negated: true };
        let repeated = (clauses.len() > 1).then(|| self.query(select(one(), both.clone(), None, false))).transpose()?;
        // For matched rows, new rows and rows that the source lacks: the conditions of the clauses so far.
        let (mut earlier, mut parts) = (<[Vec<CaseWhen>; 3]>::default(), Vec::new());
        for ast::MergeClause { clause_kind, predicate, action, .. } in clauses {
            let (side, from, unmatched) = match clause_kind {
                MergeClauseKind::Matched => (0, both.clone(), None),
                MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => (1, alone(&source), Some(lacks(&table))),
                MergeClauseKind::NotMatchedBySource => (2, alone(&table), Some(lacks(&source))),
            };
            let own = predicate.unwrap_or(truth(true));
            let applies = unless(earlier[side].clone(), own.clone());
            earlier[side].push(CaseWhen { condition: own, result: truth(false) });
            let and =
                |right: Expr, left: Expr| Expr::BinaryOp { left: left.into(), op: BinaryOperator::And, right: right.into() };
            let among = Among { from, filter: Some(unmatched.into_iter().fold(applies, and)), is_joined: side == 0 };
            parts.push(match action {
                MergeAction::Delete { .. } => self.stored(among, None, &self.qualifier)?,
                MergeAction::Update(own) if own.update_predicate.is_none() && own.delete_predicate.is_none() => {
                    self.stored(among, Some(own.assignments), &self.qualifier)?
                }
                MergeAction::Insert(ast::MergeInsertExpr {
                    columns,
                    kind: MergeInsertKind::Values(values),
                    insert_predicate: None,
                    ..
                }) if values.rows.len() == 1 => {
                    let (columns, mut row) = (columns.iter().map(column).collect::<Result<Vec<_>>>()?, values.rows[0].to_vec());
                    self.fill_row(&mut row, &columns)?;
                    let rows = self.query(select(row.into_iter().map(unnamed).collect(), among.from, among.filter, false))?;
                    Part { alteration: Alteration::Insert(columns), rows, is_joined: false }
                }
                _ => return Err(unsupported(MERGE)),
            });
        }
        Ok(Steps { parts, repeated, ..Steps::default() })
    }
}

/// Makes `excluded.column` mean a field of [`EXCLUDED`].
struct Excluded;

impl VisitorMut for Excluded {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        let first = match expr {
            Expr::CompoundIdentifier(path) => path.first_mut(),
            Expr::CompoundFieldAccess { root, .. } => {
                if let Expr::Identifier(first) = &mut **root {
                    Some(first)
                } else {
                    None
                }
            }
            _ => None,
        };
        first.filter(|first| is_named(&first.value, "excluded")).into_iter().for_each(|first| *first = name_of(EXCLUDED));
        ControlFlow::Continue(())
    }
}

/// A condition that is tested only where none of some earlier ones holds.
fn unless(conditions: Vec<CaseWhen>, own: Expr) -> Expr {
    let (case_token, end_token) = (AttachedToken::empty(), AttachedToken::empty());
    if conditions.is_empty() {
        own
    } else {
        Expr::Case { case_token, end_token, operand: None, conditions, else_result: Some(own.into()) }
    }
}

fn truth(value: bool) -> Expr {
    Expr::value(Value::Boolean(value))
}

fn name_of(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// No name can refer to it.
fn unnamed(expr: Expr) -> SelectItem {
    SelectItem::ExprWithAlias { expr, alias: Ident::new("\0") }
}

fn tables(sql: &str) -> Result<Vec<TableWithJoins>> {
    Ok(vec![parse_part(sql, |parser| parser.parse_table_and_joins())?])
}

fn select(projection: Vec<SelectItem>, from: Vec<TableWithJoins>, selection: Option<Expr>, is_distinct: bool) -> Box<ast::Query> {
    let Statement::Query(mut query) = simplest("SELECT *") else { unreachable!("it is a query") };
    let SetExpr::Select(select) = &mut *query.body else { unreachable!("it is a SELECT") };
    **select = Select { projection, from, selection, distinct: is_distinct.then_some(Distinct::Distinct), ..(**select).clone() };
    query
}

fn simplest(sql: &str) -> Statement {
    parse_part(sql, |parser| parser.parse_statement()).expect("it is a constant")
}

fn unsupported(form: &str) -> DataFusionError {
    mistake!("the statement has to have the form {form}")
}

fn column(name: &ObjectName) -> Result<String> {
    let [column] = parts(name).try_into().map_err(|_| mistake!("name the column {name} by itself"))?;
    Ok(column.to_owned())
}
