//! A row for each element of a list, or a column for each field of a struct.
//!
//! It is linear, as a filter is. A lookup passes through the other columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::UnnestOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::collect;
use datafusion::physical_plan::unnest::{ListUnnest, UnnestExec};

use super::{Lookup, Lowering, NodeId, Operator, OperatorNode, Pass, Stop, with_keys};
use crate::error::Result;
use crate::plan::arrow_schema;
use crate::zset::{ZSet, concat, with_weight};

pub(crate) struct Unnest {
    lists: Vec<ListUnnest>,
    structs: Vec<usize>,
    options: UnnestOptions,
    /// For each output column, the child's column that it copies, if any.
    origins: Vec<Option<usize>>,
    schema: SchemaRef,
}

impl Unnest {
    pub(crate) async fn apply(&self, pass: &Pass<'_>, change: &ZSet) -> Result<ZSet> {
        let (rows, schema) = (change.to_batch()?, with_weight(&self.schema));
        let input = MemorySourceConfig::try_new_exec(&[vec![rows.clone()]], rows.schema(), None)?;
        let unnest = UnnestExec::new(input, self.lists.clone(), self.structs.clone(), schema.clone(), self.options.clone())?;
        ZSet::from_batch(concat(&schema, collect(Arc::new(unnest), pass.io.context.clone()).await?)?)
    }

    /// Picks the columns in `by` that are copies. Returns their positions in `by`, and in the child.
    pub(crate) fn copies(&self, by: &[usize]) -> (Vec<usize>, Vec<usize>) {
        by.iter().enumerate().filter_map(|(part, &column)| Some((part, self.origins[column]?))).unzip()
    }
}

#[async_trait]
impl Operator for Unnest {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        let LogicalPlan::Unnest(unnest) = plan else { return Ok(None) };
        let lists: Vec<_> = unnest
            .list_type_columns
            .iter()
            .map(|(at, list)| ListUnnest { index_in_input_schema: *at, depth: list.depth })
            .collect();
        let is_copied =
            |at: &usize| !unnest.struct_type_columns.contains(at) && !lists.iter().any(|list| list.index_in_input_schema == *at);
        let origins = unnest.dependency_indices.iter().map(|&at| Some(at).filter(is_copied)).collect();
        let operator = Self {
            lists,
            structs: unnest.struct_type_columns.clone(),
            options: unnest.options.clone(),
            origins,
            schema: arrow_schema(&unnest.schema),
        };
        lowering.add_above_input(plan, operator)
    }

    fn describe(&self) -> [&'static str; 3] {
        ["Unnest", "applies to the change", ""]
    }

    async fn change(&self, pass: &Pass<'_>, _: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        self.apply(pass, &changes[0]).await
    }

    async fn lookup(&self, pass: &Pass<'_>, node: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        let (parts, columns) = self.copies(lookup.by);
        let rows = pass.lookup(node.children[0], &columns, &lookup.keys.project(&parts)?, lookup.quota).await?;
        with_keys(self.apply(pass, &ZSet::uniform(rows, 1)).await?.rows(), lookup.by, lookup.keys)
    }

    fn columns_below(&self, by: &[usize]) -> Option<Vec<usize>> {
        Some(self.copies(by).1)
    }
}
