//! Builds a plan from a syntax tree.
//!
//! Inside the plan every column has a name of its own, its *id*, such as `price@7`. So no two can be confused, whatever their
//! author called them, and a subquery can refer to any outer column by its id alone. A [`Scope`] knows which ids the author's
//! names mean. Each node is [lowered](crate::rewrite::lowered) as it is built.

mod aggregate;
mod call;
mod expression;
mod from;
mod groups;
mod join;
mod label;
mod literal;
mod pipe;
mod pivot;
mod query;
mod scope;
mod select;
mod series;
mod sets;
mod subquery;
mod wildcard;
mod window;

use std::collections::HashSet;

use datafusion::common::{DFSchema, ScalarValue, TableReference};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Sort, SortExpr, ident};
use datafusion::sql::sqlparser::ast::{self, Ident};

use scope::{Column, Scope};

use crate::error::refuse;
use crate::nodes::{self, columns_of};
use crate::rewrite::{Names, lowered};
use crate::stack::with_ample_stack;
use crate::syntax::{Query, TableName, is_named};
use crate::types::Typer;

/// One of the tables that a query reads.
#[derive(Clone, Debug)]
pub struct Table {
    /// Its rows.
    pub plan: LogicalPlan,
    /// The positions of the columns that make up its primary key, if it has one.
    pub key: Option<Vec<usize>>,
}

/// Finds the column that the first names of a path mean: its name in the plan, and how many names that took.
pub type Resolver<'a> = &'a dyn Fn(&[Ident]) -> Result<(String, usize)>;

impl Query {
    /// `tables` are those of [`tables`](Self::tables), in order. A plan that is made of several queries gives each its own `number`.
    pub fn plan(&self, session: &SessionState, tables: &[Table], number: usize) -> Result<LogicalPlan> {
        let mut binder = Binder::new(session, &DFSchema::empty(), number);
        (binder.values, binder.tables) = (&self.values, self.tables().iter().zip(tables).collect());
        with_ample_stack(|| binder.query(&self.tree).and_then(|rows| binder.finish(rows)))
    }
}

/// An expression that works on one row at a time. The columns of `schema` have to differ in their names.
pub fn bind_expression(session: &SessionState, schema: &DFSchema, expr: &ast::Expr, resolve: Resolver) -> Result<Expr> {
    let mut binder = Binder::new(session, schema, 0);
    binder.resolver = Some(resolve);
    binder.scopes.push(Scope::new(vec![], "an expression here"));
    with_ample_stack(|| binder.expr(expr).and_then(|expr| binder.typer.settled(expr)))
}

/// The same for one that a program has built, whose columns are those of `schema` already.
pub fn type_expression(session: &SessionState, schema: &DFSchema, expr: Expr) -> Result<Expr> {
    let typer = Typer::new(session, schema);
    with_ample_stack(|| typer.settled(typer.retype(expr)?))
}

/// A plan, and what its author knows of it.
#[derive(Clone)]
struct Rows {
    plan: LogicalPlan,
    columns: Vec<Column>,
    /// The order that they are meant to be in, by columns of the plan. They are sorted only where that shows.
    order: Vec<SortExpr>,
}

impl Rows {
    fn visible(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.is_visible())
    }

    fn values(&self) -> Vec<Expr> {
        self.visible().map(Column::expr).collect()
    }

    fn sorted(&self) -> LogicalPlan {
        match self.order.is_empty() {
            true => self.plan.clone(),
            false => LogicalPlan::Sort(Sort { expr: self.order.clone(), input: self.plan.clone().into(), fetch: None }),
        }
    }
}

struct Binder<'a> {
    typer: Typer<'a>,
    /// Those of the placeholders.
    values: &'a [ScalarValue],
    tables: Vec<(&'a TableName, &'a Table)>,
    /// In place of any scope, for an expression by itself.
    resolver: Option<Resolver<'a>>,
    /// The common table expressions that can be read here, from the outermost.
    ctes: Vec<(String, Rows)>,
    /// From the outermost.
    scopes: Vec<Scope>,
    /// The parameters of the lambdas around the expression that is being bound.
    variables: Vec<(String, Expr)>,
    /// The ids of each table's primary key, and those of all its columns.
    keys: Vec<[Vec<String>; 2]>,
    names: Names,
    /// How deep the expression that is being bound is so far.
    depth: usize,
    /// How many parts of expressions have been bound again, for the aliases that were used.
    repeated: usize,
}

impl<'a> Binder<'a> {
    fn new(session: &'a SessionState, schema: &DFSchema, number: usize) -> Self {
        Self {
            typer: Typer::new(session, schema),
            values: &[],
            tables: vec![],
            resolver: None,
            ctes: vec![],
            scopes: vec![],
            variables: vec![],
            keys: vec![],
            names: Names::marked("@".repeat(number + 1)),
            depth: 0,
            repeated: 0,
        }
    }

    /// An id for a value, which some node is going to give as a column.
    fn id_for(&mut self, hint: &str, value: &Expr) -> Result<String> {
        let id = self.names.fresh(hint);
        self.typer.declare(&id, self.typer.type_of(value)?);
        Ok(id)
    }

    fn node(&self, plan: Result<LogicalPlan>) -> Result<LogicalPlan> {
        Ok(lowered(plan?, &self.names)?.data)
    }

    fn project(&self, plan: LogicalPlan, list: Vec<Expr>) -> Result<LogicalPlan> {
        self.node(nodes::project(plan, list))
    }

    fn filter(&self, plan: LogicalPlan, condition: Option<Expr>) -> Result<LogicalPlan> {
        self.node(nodes::filter(plan, condition.into_iter().collect()))
    }

    /// The plan with further columns, each a value under its id.
    fn extend(&self, plan: LogicalPlan, added: Vec<Expr>) -> Result<LogicalPlan> {
        if added.is_empty() { Ok(plan) } else { self.project(plan.clone(), [columns_of(&plan), added].concat()) }
    }

    /// A value as a plain column. If it is none yet, it is added to a list for [`extend`](Self::extend).
    fn as_column(&mut self, hint: &str, value: Expr, added: &mut Vec<Expr>) -> Result<Expr> {
        let is_it = |own: &&Expr| matches!(own, Expr::Alias(alias) if *alias.expr == value);
        if let Expr::Column(_) = value {
            return Ok(value);
        } else if let Some(earlier) = added.iter().find(is_it) {
            return Ok(ident(earlier.qualified_name().1));
        }
        let id = self.id_for(hint, &value)?;
        added.push(value.alias(&id));
        Ok(ident(id))
    }

    /// Rows that have just these values, each under a new id, and still have their order.
    fn with_columns(&mut self, rows: &Rows, values: Vec<(Column, Expr)>) -> Result<Rows> {
        let (mut list, mut columns, mut order) = (Vec::new(), Vec::<Column>::new(), rows.order.clone());
        for (column, value) in values {
            columns.push(Column { id: self.id_for(&column.name, &value)?, ..column });
            list.push(value.alias(&columns[columns.len() - 1].id));
        }
        for sort in &mut order {
            let copy = list.iter().find(|own| matches!(own, Expr::Alias(alias) if *alias.expr == sort.expr));
            let id = copy.map_or_else(|| self.id_for("order", &sort.expr), |copy| Ok(copy.qualified_name().1))?;
            let value = std::mem::replace(&mut sort.expr, ident(&id));
            list.extend(copy.is_none().then(|| value.alias(id)));
        }
        Ok(Rows { plan: self.project(rows.plan.clone(), list)?, columns, order })
    }

    /// The query's result, under its columns' own names.
    fn finish(&self, rows: Rows) -> Result<LogicalPlan> {
        let (mut list, mut seen) = (Vec::new(), HashSet::new());
        for (at, column) in rows.visible().enumerate() {
            // Columns that share a name have to differ in their tables.
            let is_shared = rows.visible().filter(|other| is_named(&other.name, &column.name)).count() > 1;
            let table = column.label.clone().filter(|table| seen.insert((table.table().to_owned(), &column.name)));
            let table = table.or_else(|| is_shared.then(|| TableReference::bare(format!("column {}", at + 1))));
            list.push(column.expr().alias_qualified(table, &column.name));
        }
        if list.is_empty() {
            refuse!("a query needs at least one column");
        }
        nodes::project(rows.sorted(), list)
    }
}
