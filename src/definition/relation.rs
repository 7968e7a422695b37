//! The output of the steps so far: a plan, and the names of its columns.

use std::cell::Cell;

use arrow::datatypes::DataType;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, Filter, LogicalPlan, Projection, cast};

use super::{Column, Qualifier, Scope};
use crate::arguments::Expression;
use crate::error::{Result, fail};
use crate::plan::{normalised, scan_input};
use crate::storage::{Kind, Layout, stored_schema};
use crate::zset::nullable;

pub(super) struct Relation<'a> {
    pub(super) session: &'a SessionState,
    /// How many column ids the whole definition has used.
    pub(super) ids: &'a Cell<usize>,
    pub(super) plan: LogicalPlan,
    pub(super) scope: Scope,
}

impl<'a> Relation<'a> {
    pub(super) fn scan(
        session: &'a SessionState,
        ids: &'a Cell<usize>,
        input: usize,
        name: &str,
        layout: &Layout,
    ) -> Result<Self> {
        let plan = scan_input(input, layout)?;
        let stored = plan.schema().columns();
        let table = Self {
            session,
            ids,
            plan,
            scope: Scope { columns: vec![], keys: vec![], keys_are_checked: layout.kind == Kind::Merge, tables: 1 },
        };
        let qualifiers = vec![Qualifier::Position(0), Qualifier::Table(name.to_owned())];
        let column =
            |stored: datafusion::common::Column| (table.new_column(&stored.name, qualifiers.clone()), Expr::Column(stored));
        let columns = stored.into_iter().map(column).collect();
        let mut table = table.project(columns)?;
        table.scope.keys.extend(
            layout.key.iter().map(|key| key.iter().map(|&column| table.scope.columns[column].id.clone()).collect::<Vec<_>>()),
        );
        Ok(table)
    }

    pub(super) fn new_column(&self, name: &str, qualifiers: Vec<Qualifier>) -> Column {
        let id = format!("{name}#{}", self.ids.replace(self.ids.get() + 1));
        Column { name: name.to_owned(), id, qualifiers, is_hidden: false }
    }

    pub(super) fn type_of(&self, column: &Column) -> Result<DataType> {
        Ok(column.expr().get_type(self.plan.schema())?)
    }

    /// Replaces the columns. A key survives if each of its columns is copied.
    pub(super) fn project(mut self, columns: Vec<(Column, Expr)>) -> Result<Self> {
        let copy_of = |id: &String| {
            let copies = columns.iter().filter(|(_, expr)| expr.try_as_col().is_some_and(|column| &column.name == id));
            copies.min_by_key(|(column, _)| column.is_hidden).map(|(column, _)| column.id.clone())
        };
        self.scope.keys = self.scope.keys.iter().filter_map(|key| key.iter().map(copy_of).collect()).collect();
        let named = |(column, expr): (Column, Expr)| (if expr == column.expr() { expr } else { expr.alias(&column.id) }, column);
        let (exprs, columns) = columns.into_iter().map(named).unzip();
        self.plan = LogicalPlan::Projection(Projection::try_new(exprs, self.plan.into())?);
        self.scope.columns = columns;
        Ok(self)
    }

    pub(super) fn alias(mut self, name: &str) -> Self {
        let alias = Qualifier::Alias(name.to_owned());
        for column in &mut self.scope.columns {
            column.qualifiers.retain(|qualifier| *qualifier != alias);
            column.qualifiers.splice(..0, (!column.is_hidden).then(|| alias.clone()));
        }
        self
    }

    /// Casts and normalises the rows as a table would, so that a transform means the same whether or not its input is stored.
    pub(super) fn pipe(self, name: &str) -> Result<Self> {
        self.scope.check_names()?;
        let mut columns = Vec::new();
        for column in self.scope.visible() {
            let own = self.type_of(column)?;
            let stored = stored_schema(&nullable([(&column.name, &own)]))?.field(0).data_type().clone();
            let value = if own == stored { column.expr() } else { cast(column.expr(), stored) };
            columns.push((
                self.new_column(&column.name, vec![Qualifier::Alias(name.to_owned())]),
                normalised(value, self.plan.schema())?,
            ));
        }
        self.project(columns)
    }

    pub(super) fn filter(mut self, predicate: &Expression) -> Result<Self> {
        let predicate = self.expression(predicate)?;
        let predicate = match predicate.get_type(self.plan.schema())? {
            DataType::Boolean => predicate,
            DataType::Null => cast(predicate, DataType::Boolean),
            other => fail!(Plan, "a predicate is true or false, but this one is {other}"),
        };
        self.plan = LogicalPlan::Filter(Filter::try_new(predicate, self.plan.into())?);
        Ok(self)
    }
}
