//! The steps that leave a row for each group.

use datafusion::logical_expr::{Aggregate, ExprFunctionExt, LogicalPlan};

use super::{Column, Relation};
use crate::acc;
use crate::agg::{Metric, Udaf};
use crate::error::{Result, fail};
use crate::plan::normalised;

impl Relation<'_> {
    pub(super) fn aggregate(self, along: &[String], by: &[String], metrics: &[Metric]) -> Result<Self> {
        if by.is_empty() && metrics.is_empty() {
            fail!(Plan, "it needs a group column or a metric");
        }
        let (rows, metrics) = self.with_reductions(along, by, metrics)?;
        let by = by.iter().map(|name| rows.scope.named(name).cloned()).collect::<Result<Vec<_>>>()?;
        rows.grouped(&by, &metrics)
    }

    pub(super) fn distinct(self) -> Result<Self> {
        let columns: Vec<_> = self.scope.visible().cloned().collect();
        self.grouped(&columns, &[])
    }

    /// Runs each `reduce` as a running value, and points its metric at that value's column and at a row number.
    fn with_reductions(self, along: &[String], by: &[String], metrics: &[Metric]) -> Result<(Self, Vec<Metric>)> {
        const NUMBER: &str = "_duckstring_row";
        let (mut metrics, mut running) = (metrics.to_vec(), vec![acc::count().alias(NUMBER)]);
        for (at, metric) in metrics.iter_mut().enumerate() {
            if let Some(fold) = metric.running.take() {
                metric.columns = vec![format!("{} (metric {})", metric.name(), at + 1), NUMBER.to_owned()];
                running.push(fold.alias(&metric.columns[0]));
            }
        }
        Ok((if running.len() > 1 { self.accumulate(along, by, &running, false)? } else { self }, metrics))
    }

    fn grouped(self, by: &[Column], metrics: &[Metric]) -> Result<Self> {
        let (mut inputs, mut calls, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        let as_key = |column: &Column| normalised(column.expr(), self.plan.schema());
        for column in by {
            inputs.push((self.new_column(&column.name, column.qualifiers.clone()), as_key(column)?));
        }
        let groups: Vec<_> = inputs.iter().map(|(column, _)| column.clone()).collect();
        for metric in metrics {
            let (mut types, mut arguments) = (Vec::new(), Vec::new());
            for column in &metric.columns {
                let (column, argument) = (self.scope.named(column)?, self.new_column(column, vec![]));
                types.push(self.type_of(column)?);
                arguments.push(argument.expr());
                inputs.push((argument, if metric.is_distinct() { as_key(column)? } else { column.expr() }));
            }
            let udaf = Udaf::new(metric, types)
                .map_err(|error| error.within(format_args!("{}({})", metric.kind(), metric.columns.join(", "))))?;
            let (call, output) = (udaf.call(arguments), self.new_column(&metric.name(), vec![]));
            calls.push(if metric.is_distinct() { call.distinct().build()? } else { call }.alias(&output.id));
            outputs.push(output);
        }
        let mut grouped = self.project(inputs)?;
        grouped.plan =
            LogicalPlan::Aggregate(Aggregate::try_new(grouped.plan.into(), groups.iter().map(Column::expr).collect(), calls)?);
        (grouped.scope.keys, grouped.scope.keys_are_checked) =
            (vec![groups.iter().map(|column| column.id.clone()).collect()], true);
        grouped.scope.columns = [groups, outputs].concat();
        Ok(grouped)
    }
}
