//! Keeps a copy of its child's rows in a hidden table, for a child that cannot answer lookups.

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::logical_expr::LogicalPlan;

use super::{Constant, Lookup, Lowering, NodeId, Operator, OperatorNode, Pass, Recompute, StateTable, Stop};
use crate::error::Result;
use crate::plan::{OwnNode, Role, arrow_schema, can_change};
use crate::zset::ZSet;

pub(super) struct Stored {
    state: StateTable,
}

#[async_trait]
impl Operator for Stored {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        let Some(OwnNode { role: Role::Stored, input }) = OwnNode::of(plan) else { return Ok(None) };
        // The child is only ever asked for its change, so an empty constant can replace one that never changes.
        let schema = arrow_schema(plan.schema());
        let child = match can_change(input) {
            true => lowering.plan(input)?,
            false => lowering.push(Constant(RecordBatch::new_empty(schema.clone())), vec![], schema, String::new()),
        };
        let types = plan.schema().fields().iter().map(|field| field.data_type().clone());
        lowering.add(plan, Self { state: StateTable::new(plan, types, None) }, vec![child]).map(Some)
    }

    async fn recompute(recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let Some(OwnNode { role: Role::Stored, input }) = OwnNode::of(plan) else { return Ok(None) };
        let Some(Self { state }) = recompute.operator_of(plan)? else { return recompute.bind(input).await.map(Some) };
        // A subplan that never changes is not lowered to operators, so it has no hidden tables to write.
        let beneath =
            Recompute { tree: recompute.tree.filter(|_| can_change(plan)), states: recompute.states.clone(), ..*recompute };
        recompute.stored(plan, state, beneath.input(plan, &state.schema)).await.map(Some)
    }

    fn describe(&self) -> [&'static str; 3] {
        ["Store", "applies the change, for lookups from above", "every row"]
    }

    async fn change(&self, pass: &Pass<'_>, _: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        self.state.apply(pass, &changes[0]).await.map(|()| changes[0].clone())
    }

    async fn lookup(&self, pass: &Pass<'_>, node: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        self.state.lookup(pass, node, lookup).await
    }

    fn state(&self) -> Option<&StateTable> {
        Some(&self.state)
    }
}
