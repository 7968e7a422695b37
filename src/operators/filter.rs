//! `WHERE`. It is linear: the change of the output is the filter applied to the change of the input. A NULL drops its row.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::PhysicalExpr;
use millpond_sql::nodes::columns_of;

use super::scalars::Beneath;
use super::{Lookup, Lowering, NodeId, Operator, OperatorNode, Pass, Project, Scalars, Stop, readable};
use crate::error::Result;
use crate::plan::arrow_schema;
use crate::zset::ZSet;

pub(super) struct Filter {
    pub(super) predicate: Arc<dyn PhysicalExpr>,
}

#[async_trait]
impl Operator for Filter {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        let LogicalPlan::Filter(filter) = plan else { return Ok(None) };
        let Beneath { node, schema, exprs } =
            Scalars::of_clock(lowering, &filter.input, std::slice::from_ref(&filter.predicate))?;
        let node = Self::over(lowering, node, &schema, &exprs[0], readable(&filter.predicate))?;
        if schema == *filter.input.schema() {
            return Ok(Some(node));
        }
        Project::of(lowering, Beneath { node, schema, exprs: columns_of(&filter.input) }, String::new()).map(Some)
    }

    fn describe(&self) -> [&'static str; 3] {
        ["Filter", "applies to the change", ""]
    }

    fn needs_net_changes(&self) -> bool {
        false
    }

    async fn change(&self, _: &Pass<'_>, _: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        // A row on which it fails may cancel out.
        self.keep(&changes[0]).or_else(|_| self.keep(&changes[0].consolidate()?))
    }

    async fn lookup(&self, pass: &Pass<'_>, node: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        self.apply(pass.lookup(node.children[0], lookup.by, lookup.keys, lookup.quota).await?)
    }

    fn columns_below(&self, by: &[usize]) -> Option<Vec<usize>> {
        Some(by.to_vec())
    }
}

impl Filter {
    pub(super) fn over(
        lowering: &mut Lowering<'_>,
        child: NodeId,
        schema: &DFSchema,
        predicate: &Expr,
        detail: String,
    ) -> Result<NodeId> {
        let predicate = lowering.session.create_physical_expr(predicate.clone(), schema)?;
        Ok(lowering.push(Self { predicate }, vec![child], arrow_schema(schema), detail))
    }

    /// An error on a retracted row is ignored, since that row never reached the output.
    fn keep(&self, change: &ZSet) -> Result<ZSet> {
        let passed = passes(&self.predicate, change.rows(), &|row| change.weights()[row] < 0)?;
        change.filter(|row, _| passed[row])
    }

    pub(super) fn apply(&self, rows: RecordBatch) -> Result<RecordBatch> {
        Ok(self.keep(&ZSet::uniform(rows, 1))?.rows().clone())
    }
}

/// Whether a predicate is true of each row. An error on a row counts as false if the row `is_forgiven`, and is returned if not.
pub(super) fn passes(
    predicate: &Arc<dyn PhysicalExpr>,
    rows: &RecordBatch,
    is_forgiven: &dyn Fn(usize) -> bool,
) -> Result<Vec<bool>> {
    let (len, half) = (rows.num_rows(), rows.num_rows() / 2);
    if len == 0 {
        return Ok(vec![]);
    }
    match predicate.evaluate(rows).and_then(|results| results.into_array(len)) {
        Ok(results) => Ok(cast(&results, &DataType::Boolean)?.as_boolean().iter().map(|result| result == Some(true)).collect()),
        Err(error) if !(0..len).any(is_forgiven) => Err(error.into()),
        Err(_) if len == 1 => Ok(vec![false]),
        Err(_) => {
            let first = passes(predicate, &rows.slice(0, half), is_forgiven)?;
            Ok([first, passes(predicate, &rows.slice(half, len - half), &|row| is_forgiven(half + row))?].concat())
        }
    }
}
