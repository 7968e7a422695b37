//! A row for each element of a list, or a column for each field of a struct.
//!
//! It is linear, as a filter is. A lookup passes through the other columns.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::common::UnnestOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr as logical;
use datafusion::physical_plan::collect;
use datafusion::physical_plan::unnest::{ListUnnest, UnnestExec};

use super::columns::arrow_schema;
use super::pass::{Pass, with_keys};
use super::tree::NodeId;
use crate::error::Result;
use crate::storage::Quota;
use crate::zset::{KeySet, ZSet, concat, with_weight};

pub(super) struct Unnest {
    pub(super) child: NodeId,
    lists: Vec<ListUnnest>,
    structs: Vec<usize>,
    options: UnnestOptions,
    /// For each column, the child's of which it is a copy.
    origins: Vec<Option<usize>>,
    schema: SchemaRef,
}

impl Unnest {
    pub(super) fn new(plan: &logical::Unnest, child: NodeId) -> Self {
        let lists: Vec<_> = plan
            .list_type_columns
            .iter()
            .map(|(at, list)| ListUnnest { index_in_input_schema: *at, depth: list.depth })
            .collect();
        let is_copied =
            |at: &usize| !plan.struct_type_columns.contains(at) && !lists.iter().any(|list| list.index_in_input_schema == *at);
        let origins = plan.dependency_indices.iter().map(|&at| Some(at).filter(is_copied)).collect();
        Self {
            child,
            lists,
            structs: plan.struct_type_columns.clone(),
            options: plan.options.clone(),
            origins,
            schema: arrow_schema(&plan.schema),
        }
    }

    /// Not yet consolidated.
    pub(super) async fn apply(&self, pass: &Pass<'_>, change: &ZSet) -> Result<ZSet> {
        let (rows, schema) = (change.to_batch()?, with_weight(&self.schema));
        let input = MemorySourceConfig::try_new_exec(&[vec![rows.clone()]], rows.schema(), None)?;
        let unnest = UnnestExec::new(input, self.lists.clone(), self.structs.clone(), schema.clone(), self.options.clone())?;
        let mut rows = concat(&schema, collect(Arc::new(unnest), pass.io.context.clone()).await?)?;
        let weights = rows.remove_column(self.schema.fields().len());
        Ok(ZSet::new(rows, weights.as_primitive::<Int64Type>().values().iter().copied()))
    }

    /// Which of some columns are copies: their places in `by`, and in the child.
    pub(super) fn copies(&self, by: &[usize]) -> (Vec<usize>, Vec<usize>) {
        by.iter().enumerate().filter_map(|(part, &column)| Some((part, self.origins[column]?))).unzip()
    }

    pub(super) async fn lookup(
        &self,
        pass: &Pass<'_>,
        by: &[usize],
        keys: &KeySet,
        quota: Option<&Quota>,
    ) -> Result<RecordBatch> {
        let (parts, columns) = self.copies(by);
        let rows = pass.lookup(self.child, &columns, &keys.project(&parts)?, quota).await?;
        with_keys(self.apply(pass, &ZSet::uniform(rows, 1)).await?.rows(), by, keys)
    }
}
