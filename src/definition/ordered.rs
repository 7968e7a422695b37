//! The steps that depend on an order. Ties are broken by the step's input columns, from left to right, NULLs last.

use arrow::datatypes::Field;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, Window, lit};
use datafusion::sql::sqlparser::ast::{self, OrderByExpr, Value, ValueWithSpan};
use millpond_sql::parse_order;

use super::{Column, Relation, Scope};
use crate::acc::{Metric, Udwf};
use crate::arguments::Sort;
use crate::error::{Result, error, fail};
use crate::plan::{Role, normalised, tie_breakers};

impl Relation<'_> {
    /// With `appends`, a row that is written is never folded again.
    pub(super) fn accumulate(self, along: &[String], by: &[String], metrics: &[Metric], appends: bool) -> Result<Self> {
        if along.is_empty() {
            fail!(Plan, "it needs an order; name its columns with along");
        }
        if metrics.is_empty() {
            fail!(Plan, "it needs a metric");
        }
        let mut rows = self.with_floats_normalised()?;
        let exprs = |names: &[String]| names.iter().map(|name| Ok(rows.scope.named(name)?.expr())).collect::<Result<Vec<_>>>();
        let (by, leading) = (exprs(by)?, exprs(along)?);
        let order = rows.break_ties(&by, leading.into_iter().map(|column| column.sort(true, false)).collect());
        let (mut calls, mut outputs) = (Vec::new(), Vec::new());
        for metric in metrics {
            let inputs: Vec<_> = match metric.reads(&along[..1]) {
                Some(names) => names.iter().map(|name| rows.scope.named(name)).collect::<Result<_>>()?,
                None => rows.scope.visible().collect(),
            };
            let fields = inputs.iter().map(|column| Ok(Field::new(&column.name, rows.type_of(column)?, true)));
            let udwf = Udwf::new(metric, fields.collect::<Result<_>>()?, appends.then_some(along.len()));
            let (udwf, output) = (udwf.map_err(|error| error.within(metric.name()))?, rows.new_column(&metric.name(), vec![]));
            calls.push(udwf.call(inputs.into_iter().map(Column::expr).collect(), &by, &order).alias(&output.id));
            outputs.push(output);
        }
        rows.plan = LogicalPlan::Window(Window::try_new(calls, rows.plan.into())?);
        rows.scope.columns.extend(outputs);
        Ok(rows)
    }

    pub(super) fn top(self, n: usize, order: &[Sort]) -> Result<Self> {
        let rows = self.with_floats_normalised()?;
        let mut sorts = Vec::new();
        for sort in order {
            match sort {
                Sort::Sql(sql) => {
                    parse_order(sql)?.into_iter().try_for_each(|item| rows.sort_of(item).map(|sort| sorts.push(sort)))?
                }
                Sort::Expr(sort) => sorts.push(sort.with_expr(rows.resolve_expr(sort.expr.clone())?)),
            }
        }
        if n == 0 {
            return rows.filter(&lit(false).into());
        }
        // Each computed sort key becomes a temporary column, which is dropped after the sort.
        let own: Vec<_> = rows.scope.columns.iter().map(|column| (column.clone(), column.expr())).collect();
        let mut columns = own.clone();
        for sort in sorts.iter_mut().filter(|sort| sort.expr.try_as_col().is_none()) {
            let column = rows.new_column("order", vec![]);
            let value = std::mem::replace(&mut sort.expr, column.expr());
            columns.push((column, normalised(value, rows.plan.schema())?));
        }
        let order = rows.break_ties(&[], sorts);
        let mut rows = rows.project(columns)?;
        rows.plan = Role::Top { by: 0, order, skip: 0, fetch: n }.over(rows.plan);
        rows.project(own)
    }

    fn sort_of(&self, OrderByExpr { expr, options, .. }: OrderByExpr) -> Result<SortExpr> {
        let expr = match expr {
            ast::Expr::Value(ValueWithSpan { value: Value::Number(place, _), .. }) => {
                let column = place.parse::<usize>().ok().and_then(|place| self.scope.visible().nth(place.checked_sub(1)?));
                column.ok_or_else(|| error!(Plan, "there is no column number {place}"))?.expr()
            }
            other => self.resolve_sql(&other)?,
        };
        // As in a query, NULL is above every value.
        let is_ascending = options.asc != Some(false);
        Ok(expr.sort(is_ascending, options.nulls_first.unwrap_or(!is_ascending)))
    }

    /// Extends an order until only equal rows tie in it, among rows that have the same values of `by`.
    fn break_ties(&self, by: &[Expr], mut order: Vec<SortExpr>) -> Vec<SortExpr> {
        let Scope { columns, keys, keys_are_checked, .. } = &self.scope;
        let ids = self.scope.visible().chain(columns.iter().filter(|column| column.is_hidden)).map(|column| column.id.clone());
        let settled =
            by.iter().chain(order.iter().map(|sort| &sort.expr)).filter_map(|expr| Some(expr.try_as_col()?.name.clone()));
        let ties = tie_breakers(ids, settled.collect(), if *keys_are_checked { keys } else { &[] });
        order.extend(ties.into_iter().map(|id| datafusion::prelude::ident(id).sort(true, false)));
        order
    }

    /// Normalises NaN and -0.0, so that equal floats tie in an order.
    fn with_floats_normalised(self) -> Result<Self> {
        let column = |column: &Column| {
            let value = normalised(column.expr(), self.plan.schema())?;
            let id = if value == column.expr() { column.id.clone() } else { self.new_column(&column.name, vec![]).id };
            Ok((Column { id, ..column.clone() }, value))
        };
        let columns = self.scope.columns.iter().map(column).collect::<Result<_>>()?;
        self.project(columns)
    }
}
