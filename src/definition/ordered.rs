//! The steps that depend on an order. Ties are broken by the step's input columns, from left to right, NULLs last.

use arrow::datatypes::Field;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, Window, lit};
use datafusion::sql::sqlparser::ast::{self, OrderByExpr, Value, ValueWithSpan};
use millpond_sql::parse_order;

use super::arguments::Sort;
use super::relation::Relation;
use super::scope::Column;
use crate::acc::{Metric, Reads, Udwf};
use crate::error::{Result, error, fail};
use crate::plan::{Role, normalised};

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
            let named = |names: Vec<String>| names.iter().map(|name| rows.scope.named(name)).collect::<Result<Vec<_>>>();
            let inputs = match metric.reads() {
                Reads::Columns(names) => named(names)?,
                Reads::ColumnsAndAlong(names) => named([&names, &along[..1]].concat())?,
                Reads::WholeRow => rows.scope.visible().collect(),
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
        // A computed value is a column of its own for as long as the sort needs it.
        let own: Vec<_> = rows.scope.columns.iter().map(|column| (column.clone(), column.expr())).collect();
        let mut columns = own.clone();
        for sort in sorts.iter_mut().filter(|sort| sort.expr.try_as_col().is_none()) {
            let column = rows.new_column("order", vec![]);
            let value = std::mem::replace(&mut sort.expr, column.expr());
            columns.push((column, normalised(value, rows.plan.schema())?));
        }
        let order = rows.break_ties(&[], sorts);
        let mut rows = rows.project(columns)?;
        rows.plan = Role::Top { order, skip: 0, fetch: n }.over(rows.plan);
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
        for column in self.scope.visible().chain(self.scope.columns.iter().filter(|column| column.is_hidden)) {
            let settled = || by.iter().chain(order.iter().map(|sort| &sort.expr)).filter_map(Expr::try_as_col);
            let is_settled = |id: &String| settled().any(|column| &column.name == id);
            if self.scope.keys_are_checked && self.scope.keys.iter().any(|key| key.iter().all(is_settled)) {
                break;
            }
            if !is_settled(&column.id) {
                order.push(column.expr().sort(true, false));
            }
        }
        order
    }

    /// So that equal values are level in an order.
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
