//! After an expression has failed, finds the row that it failed on.
//!
//! A plan carries only the columns that it needs, so the error cannot name the row. The input of each step is run again, from the
//! bottom up and with its tables' keys carried along, and the step's expressions are tried on those rows.

use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::common::Column;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, TableScan, TableScanBuilder};
use futures::TryStreamExt;
use millpond_sql::nodes::{as_projection, columns_of, filter, project};

use super::{Recompute, plain_names};
use crate::error::{Error, Result};
use crate::plan::{OwnNode, Role, as_of, slot_of};
use crate::storage::Scanner;
use crate::task::with_stack;
use crate::zset::{first_failure, show_row};

/// How long the search may take. After that, the error is returned without its row.
const PATIENCE: Duration = Duration::from_secs(10);

/// A plan with extra columns that identify each row.
#[derive(Clone)]
struct KeyedPlan {
    plan: LogicalPlan,
    /// Each key column, with its name in its own table.
    keys: Vec<(Column, String)>,
}

#[derive(Default)]
struct Suspects {
    /// Each step's input rows, and the expressions that the step applies to them.
    steps: Vec<(KeyedPlan, Vec<Expr>)>,
    keys: usize,
}

/// A scanned table's key, or no columns if it has none. `None` for a table that is not Millpond's, and may not be readable twice.
fn key_of(scan: &TableScan) -> Option<Vec<usize>> {
    let key = match slot_of(scan) {
        Some(slot) => slot.key.clone(),
        None => source_as_provider(&scan.source).ok()?.downcast_ref::<Scanner>()?.key().cloned(),
    };
    Some(key.unwrap_or_default())
}

impl Suspects {
    fn add(&mut self, rows: &KeyedPlan, expressions: impl IntoIterator<Item = Expr>) {
        let computed =
            expressions.into_iter().map(Expr::unalias).filter(|expr| !matches!(expr, Expr::Column(_) | Expr::Literal(..)));
        self.steps.extend(
            Some(computed.collect::<Vec<_>>()).filter(|computed| !computed.is_empty()).map(|computed| (rows.clone(), computed)),
        );
    }

    /// Projects `plan` to the columns of `shown`, followed by renamed copies of `keys`.
    fn keyed(&mut self, plan: LogicalPlan, shown: &LogicalPlan, keys: impl Iterator<Item = Column>) -> Result<KeyedPlan> {
        let (mut list, mut named) = (columns_of(shown), Vec::new());
        for key in keys {
            self.keys += 1;
            let name = format!("key {} of a row", self.keys);
            named.push((Column::new_unqualified(&name), key.name.clone()));
            list.push(Expr::Column(key).alias(name));
        }
        Ok(KeyedPlan { plan: project(plan, list)?, keys: named })
    }

    fn visit(&mut self, plan: &LogicalPlan) -> Result<KeyedPlan> {
        let inputs = plan.inputs().into_iter().map(|input| with_stack(|| self.visit(input))).collect::<Result<Vec<_>>>()?;
        Ok(match (plan, &inputs[..]) {
            (LogicalPlan::TableScan(scan), _) => {
                let key = key_of(scan).unwrap_or_default();
                let is_read = |at: &usize| key.contains(at) || scan.projection.as_ref().is_none_or(|own| own.contains(at));
                let (schema, read) = (scan.source.schema(), TableScanBuilder::new(scan.table_name.clone(), scan.source.clone()));
                let read = read.with_projection(Some((0..schema.fields().len()).filter(is_read).collect()));
                let read = read.with_filters(scan.filters.clone()).with_fetch(scan.fetch).build()?;
                let key = key.iter().map(|&at| Column::new(Some(scan.table_name.clone()), schema.field(at).name()));
                self.keyed(LogicalPlan::TableScan(read), plan, key)?
            }
            (_, [rows]) if let Some((list, _)) = as_projection(plan) => {
                self.add(rows, list.clone());
                let keys = rows.keys.iter().map(|(column, _)| Expr::Column(column.clone()));
                KeyedPlan { plan: project(rows.plan.clone(), list.into_iter().chain(keys).collect())?, keys: rows.keys.clone() }
            }
            (LogicalPlan::Filter(step), [rows]) => {
                self.add(rows, [step.predicate.clone()]);
                KeyedPlan { plan: filter(rows.plan.clone(), vec![step.predicate.clone()])?, keys: rows.keys.clone() }
            }
            (LogicalPlan::Join(join), [left, right]) => {
                self.add(left, join.on.iter().map(|(key, _)| key.clone()));
                self.add(right, join.on.iter().map(|(_, key)| key.clone()));
                let Join { on, filter, join_type, join_constraint, null_equality, null_aware, .. } = join.clone();
                let [left_rows, right_rows] = [left, right].map(|side| side.plan.clone().into());
                let join =
                    Join::try_new(left_rows, right_rows, on, filter, join_type, join_constraint, null_equality, null_aware)?;
                let keys =
                    left.keys.iter().chain(&right.keys).filter(|(column, _)| join.schema.has_column(column)).cloned().collect();
                KeyedPlan { plan: LogicalPlan::Join(join), keys }
            }
            (LogicalPlan::Aggregate(step), [rows]) => {
                let calls = step.aggr_expr.iter().filter_map(|call| match call.clone().unalias() {
                    Expr::AggregateFunction(call) if call.params.filter.is_none() => Some(call.params.args),
                    _ => None,
                });
                self.add(rows, step.group_expr.iter().cloned().chain(calls.flatten()));
                self.keyed(plan.clone(), plan, plan.schema().columns().into_iter().take(step.group_expr.len()))?
            }
            (_, [rows]) if OwnNode::of(plan).is_some_and(|own| own.role == Role::Stored) => rows.clone(),
            _ => KeyedPlan { plan: plan.clone(), keys: vec![] },
        })
    }
}

impl Recompute<'_> {
    /// Adds the offending row to an error, if one of the optimised plan's expressions raised it.
    pub(crate) async fn blame(&self, plan: &LogicalPlan, error: Error) -> Error {
        let is_foreign = |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::TableScan(scan) if key_of(scan).is_none()));
        if !error.is_bad_value() || plan.exists(is_foreign).unwrap_or(true) {
            return error;
        }
        tokio::time::timeout(PATIENCE, Box::pin(self.culprit(plan))).await.ok().and_then(Result::ok).flatten().unwrap_or(error)
    }

    async fn culprit(&self, plan: &LogicalPlan) -> Result<Option<Error>> {
        let mut suspects = Suspects::default();
        suspects.visit(&as_of(plan, self.io.f)?)?;
        for (KeyedPlan { plan, mut keys }, expressions) in suspects.steps {
            // Without a key, a row is identified by the values that the step reads.
            if keys.is_empty() {
                let is_read = |column: &Column| expressions.iter().any(|expr| expr.column_refs().contains(column));
                keys.extend(plan.schema().columns().into_iter().filter(is_read).map(|column| (column.clone(), column.name)));
            }
            let expressions = expressions.into_iter().map(|expr| self.session.create_physical_expr(expr, plan.schema()));
            let expressions = expressions.collect::<Result<Vec<_>, _>>()?;
            let evaluate = |rows: &RecordBatch| Ok(expressions.iter().try_for_each(|expr| expr.evaluate(rows).map(drop))?);
            let mut batches = self.run(&plan).await?;
            while let Some(rows) = batches.try_next().await? {
                let Some((row, error)) = evaluate(&rows).err().and_then(|_: Error| first_failure(&rows, evaluate)) else {
                    continue;
                };
                let named =
                    keys.iter().map(|(column, name)| Ok((name, rows.column(plan.schema().index_of_column(column)?).clone())));
                let named = plain_names(&RecordBatch::try_from_iter(named.collect::<Result<Vec<_>>>()?)?)?;
                return Ok(Some(error.in_row(show_row(&named, &Vec::from_iter(0..keys.len()), row))));
            }
        }
        Ok(None)
    }
}
