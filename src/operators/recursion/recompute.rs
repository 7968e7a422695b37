//! Recomputes a recursive query. DataFusion runs its step, and here its rows are counted in each round for the hidden table.
//! Where no such table is wanted, DataFusion runs the rounds too.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::{MemTable, provider_as_source, source_as_provider};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, RecursiveQuery};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use millpond_sql::nodes::{renamed, with_inputs};
use millpond_sql::{MOST_ROUNDS, too_many_rounds};
use parking_lot::Mutex;

use super::Recursion;
use crate::error::Result;
use crate::operators::{Recompute, in_place_of};
use crate::plan::{arrow_schema, reads_work_table};
use crate::storage::{Batches, Spool, Streamed};
use crate::task::recursive;
use crate::zset::{Interner, batch, bytes_of, take_rows, under};

/// The plan to run in the query's place. With an operator, its hidden table is written first.
pub(super) async fn bound(
    recompute: &Recompute<'_>,
    plan: &LogicalPlan,
    query: &RecursiveQuery,
    operator: Option<&Recursion>,
) -> Result<LogicalPlan> {
    let Some(operator) = operator else {
        let terms = [recompute.bind(&query.static_term).await?, repeatable(recompute, &query.recursive_term, None).await?];
        return Ok(with_inputs(plan, terms)?);
    };
    let table = recompute.store(&operator.state, state_rows(recompute, query, operator)).await?;
    let (io, state, schema) = (recompute.io.clone(), operator.state.clone(), arrow_schema(plan.schema()));
    let rows = Streamed::new(schema.clone(), move || {
        let (state, schema) = (state.clone(), schema.clone());
        io.scan(&table).map(move |rows| state.output(&schema, rows?.project(&state.columns_for(&schema))?)).boxed()
    });
    in_place_of(plan, rows.provider()?)
}

/// Binds a step so that it can be run again and again, and reads `work` as its work table if that is given.
fn repeatable<'a>(
    recompute: &'a Recompute<'_>,
    step: &'a LogicalPlan,
    work: Option<&'a Arc<dyn TableProvider>>,
) -> BoxFuture<'a, Result<LogicalPlan>> {
    recursive(async move {
        if !reads_work_table(step) {
            let (bound, schema) = (recompute.bind(step).await?, arrow_schema(step.schema()));
            let is_stream = |node: &LogicalPlan| {
                Ok(
                    matches!(node, LogicalPlan::TableScan(scan) if source_as_provider(&scan.source).is_ok_and(|own| own.is::<StreamingTable>())),
                )
            };
            if !bound.exists(is_stream)? {
                return Ok(bound);
            }
            let rows = recompute.io.collect(&schema, recompute.execute(&bound).await?.merged()).await?;
            return in_place_of(step, Arc::new(MemTable::try_new(schema, vec![vec![rows]])?));
        }
        if let (LogicalPlan::TableScan(scan), Some(work)) = (step, work) {
            let rows = LogicalPlanBuilder::scan("rows", provider_as_source(work.clone()), scan.projection.clone())?.build()?;
            return Ok(renamed(rows, step.schema())?);
        }
        let mut inputs = Vec::new();
        for input in step.inputs() {
            inputs.push(repeatable(recompute, input, work).await?);
        }
        Ok(with_inputs(step, inputs)?)
    })
}

/// The different rows of one round, each with its count.
#[derive(Default)]
struct Round {
    numbers: Interner,
    rows: Vec<RecordBatch>,
    counts: Vec<i64>,
    bytes: usize,
}

impl Round {
    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let (numbers, new) = self.numbers.intern(rows.columns(), rows.num_rows())?;
        let new = take_rows(rows, new)?;
        self.counts.resize(self.numbers.len(), 0);
        numbers.into_iter().for_each(|number| self.counts[number] += 1);
        self.bytes += bytes_of(&new);
        self.rows.extend((new.num_rows() > 0).then_some(new));
        Ok(())
    }
}

pub(super) async fn state_rows(recompute: &Recompute<'_>, query: &RecursiveQuery, operator: &Recursion) -> Result<Batches> {
    let (schema, state, last): (SchemaRef, _, _) =
        (arrow_schema(&query.schema), &operator.state, Arc::<Mutex<Vec<RecordBatch>>>::default());
    let work = {
        let last = last.clone();
        Streamed::new(schema.clone(), move || stream::iter(last.lock().clone()).map(Ok).boxed()).provider()?
    };
    // Each round has other keys, so none may prune a scan.
    let mut session = recompute.session.clone();
    session.config_mut().options_mut().optimizer.enable_join_dynamic_filter_pushdown = false;
    let step = recompute.physical(&repeatable(recompute, &query.recursive_term, Some(&work)).await?, &session).await?;

    let memory = MemoryConsumer::new("a recursive query").register(recompute.io.context.memory_pool());
    let (mut rows, mut seen, mut all) =
        (recompute.run(&query.static_term).await?, Interner::default(), Spool::new(recompute.io, state.schema.clone()));
    for number in 0.. {
        let (mut round, mut next) = (Round::default(), Vec::new());
        while let Some(rows) = rows.try_next().await? {
            round.add(&under(&schema, &rows)?)?;
            memory.try_resize(seen.bytes() + round.numbers.bytes() + 2 * round.bytes)?;
        }
        let mut counts = round.counts.into_iter();
        for rows in round.rows {
            let (len, counts) = (rows.num_rows(), Vec::from_iter(counts.by_ref().take(rows.num_rows())));
            let mut copies = if operator.is_distinct { vec![0; len] } else { counts.clone() };
            if operator.is_distinct {
                seen.intern(rows.columns(), len)?.1.into_iter().for_each(|row| copies[row as usize] = 1);
            }
            let own = [vec![number as i64; len], counts, copies].map(|column| Arc::new(Int64Array::from(column)) as ArrayRef);
            let stored = batch(&state.schema, [rows.columns(), &own].concat(), len)?;
            next.extend(
                Some(state.output(&schema, stored.project(&state.columns_for(&schema))?)?).filter(|rows| rows.num_rows() > 0),
            );
            all.push(stored)?;
        }
        if next.is_empty() {
            break;
        } else if number >= MOST_ROUNDS {
            return Err(too_many_rounds().into());
        }
        *last.lock() = next;
        rows = recompute.start(reset_plan_states(step.clone())?)?.merged();
    }
    all.into_rows()
}
