//! `UNION ALL`. Its change is the sum of its children's.

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::logical_expr::LogicalPlan;

use super::{Lookup, Lowering, NodeId, Operator, OperatorNode, Pass, Stop};
use crate::error::Result;
use crate::zset::{ZSet, concat};

pub(super) struct Union;

#[async_trait]
impl Operator for Union {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        let LogicalPlan::Union(union) = plan else { return Ok(None) };
        let children = union.inputs.iter().map(|input| lowering.plan(input)).collect::<Result<_, _>>()?;
        lowering.add(plan, Self, children).map(Some)
    }

    fn describe(&self) -> [&'static str; 3] {
        ["Union", "adds up the changes", ""]
    }

    fn needs_net_changes(&self) -> bool {
        false
    }

    async fn change(&self, _: &Pass<'_>, node: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        ZSet::together(&node.schema, changes)
    }

    async fn lookup(&self, pass: &Pass<'_>, node: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        let mut found = Vec::new();
        for &child in &node.children {
            found.push(pass.lookup(child, lookup.by, lookup.keys, lookup.quota).await?);
        }
        concat(&node.schema, found)
    }

    fn columns_below(&self, by: &[usize]) -> Option<Vec<usize>> {
        Some(by.to_vec())
    }
}
