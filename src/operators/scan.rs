//! The leaves of a tree: an input table, whose change is read from its feed, and rows that never change.

use arrow::array::{RecordBatch, new_null_array};
use async_trait::async_trait;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, TableScan};

use super::{Lookup, Lowering, NodeId, Operator, OperatorNode, Pass, Recompute, Stop, with_keys};
use crate::error::Result;
use crate::plan::{arrow_schema, input_of, slot_of};
use crate::zset::{KeySet, ZSet, batch, concat};

pub(super) struct Scan {
    pub(super) input: usize,
    pub(super) columns: Vec<usize>,
    /// The table's own key.
    pub(super) key: Option<Vec<usize>>,
}

#[async_trait]
impl Operator for Scan {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        let LogicalPlan::TableScan(scan @ TableScan { fetch: None, .. }) = plan else { return Ok(None) };
        let columns = scan.projection.clone().unwrap_or_else(|| (0..plan.schema().fields().len()).collect());
        slot_of(scan)
            .map(|slot| lowering.add(plan, Self { input: slot.input, columns, key: slot.key.clone() }, vec![]))
            .transpose()
    }

    async fn recompute(recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let LogicalPlan::TableScan(scan) = plan else { return Ok(None) };
        let input = input_of(scan).and_then(|slot| recompute.inputs.get(&slot));
        Ok(input.map(|input| LogicalPlan::TableScan(TableScan { source: provider_as_source(input.clone()), ..scan.clone() })))
    }

    fn describe(&self) -> [&'static str; 3] {
        ["Scan", "reads the table's change feed", ""]
    }

    async fn change(&self, pass: &Pass<'_>, _: &OperatorNode, _: &[ZSet]) -> Result<ZSet> {
        pass.io.changes(&pass.inputs[self.input], &self.columns).await
    }

    async fn lookup(&self, pass: &Pass<'_>, _: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        let (input, columns, Lookup { by, keys, quota }) = (pass.input(self.input)?, &self.columns, lookup);
        let stored = if pass.key_filter {
            pass.io.lookup(&input.table, &self.in_table(by), keys, columns, quota).await?.rows
        } else {
            with_keys(&pass.io.lookup(&input.table, &[], &KeySet::everything()?, columns, None).await?.rows, by, keys)?
        };
        match input.spared(pass.io, columns).await? {
            Some(spared) => concat(&spared.schema(), [stored, with_keys(&spared, by, keys)?]),
            None => Ok(stored),
        }
    }

    fn distinct(&self, pass: &Pass<'_>, _: &OperatorNode, by: &[usize]) -> f64 {
        pass.inputs[self.input].table.distinct(&self.in_table(by))
    }
}

impl Scan {
    pub(super) fn in_table(&self, by: &[usize]) -> Vec<usize> {
        by.iter().map(|&column| self.columns[column]).collect()
    }
}

pub(super) struct Constant(pub(super) RecordBatch);

#[async_trait]
impl Operator for Constant {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        let LogicalPlan::EmptyRelation(empty) = plan else { return Ok(None) };
        let (schema, len) = (arrow_schema(plan.schema()), usize::from(empty.produce_one_row));
        let nulls = schema.fields().iter().map(|field| new_null_array(field.data_type(), len));
        lowering.add(plan, Self(batch(&schema, nulls.collect(), len)?), vec![]).map(Some)
    }

    fn describe(&self) -> [&'static str; 3] {
        ["Constant", "never changes", ""]
    }

    async fn change(&self, _: &Pass<'_>, node: &OperatorNode, _: &[ZSet]) -> Result<ZSet> {
        Ok(ZSet::empty(&node.schema))
    }

    async fn lookup(&self, _: &Pass<'_>, _: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        with_keys(&self.0, lookup.by, lookup.keys)
    }
}
