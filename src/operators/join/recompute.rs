//! Recomputes a band join by a search. DataFusion would try every pair of rows that share a key.
//!
//! The right side is held in memory, and the left streams past it. If the right does not fit, the join is left to DataFusion.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, stream};
use millpond_sql::nodes::project;

use super::band::Band;
use super::change::{LEFT, RIGHT};
use super::operator::Operand;
use super::{Join, KeyedRows, Unpaired};
use crate::error::{ErrorKind, Result};
use crate::operators::recompute::{Recompute, in_place_of};
use crate::plan::{arrow_schema, reads_work_table};
use crate::storage::{Io, Streamed};
use crate::zset::{KeySet, ZSet};

impl Join {
    pub(super) async fn by_ranges(recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        if !matches!(plan, LogicalPlan::Join(join) if join.filter.is_some()) || reads_work_table(plan) {
            return Ok(None);
        }
        let Some((join, operands)) = Self::new(recompute.session, plan)? else { return Ok(None) };
        let is_narrow = join.condition.as_ref().and_then(|condition| condition.band.as_ref()).is_some_and(Band::is_narrow);
        if !is_narrow || join.sides[RIGHT].alone != Unpaired::Never {
            return Ok(None);
        }
        let [left, right] = operands.map(with_keys);
        let (left, right, io) = (left?, right?, recompute.io.clone());
        let right = match io.collect(&arrow_schema(right.schema()), recompute.run(&right).await?).await {
            Err(error) if error.kind() == ErrorKind::Limit => return Ok(None),
            rows => rows?,
        };
        let keys = join.keys_of(&[(&right, &join.sides[RIGHT].keys)])?;
        let (right, schema) = (join.keyed(RIGHT, &ZSet::uniform(right, 1), &keys)?, join.schema.clone());
        let (held, mut lanes) = (Arc::new(Held { join, right, keys, io }), recompute.run_apart(&left).await?);
        for lane in &mut lanes.0 {
            let (held, rows) = (held.clone(), std::mem::replace(lane, stream::empty().boxed()));
            *lane = rows.flat_map(move |rows| stream::iter(held.clone().joined(rows))).boxed();
        }
        in_place_of(plan, Streamed::once(schema, lanes.merged()).provider()?).map(Some)
    }
}

fn with_keys((input, columns): Operand<'_>) -> Result<LogicalPlan> {
    let Some(columns) = columns else { return Ok(input.clone()) };
    Ok(project(input.clone(), columns.into_iter().enumerate().map(|(at, value)| value.alias(format!("column {at}"))).collect())?)
}

struct Held {
    join: Join,
    right: KeyedRows,
    keys: KeySet,
    io: Io,
}

impl Held {
    /// The output for a batch of the left side, in halves for as long as it does not fit in memory.
    fn joined(self: Arc<Self>, rows: Result<RecordBatch>) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut waiting = vec![rows];
        std::iter::from_fn(move || {
            let Self { join, right, keys, io } = &*self;
            loop {
                let rows = match waiting.pop()? {
                    Ok(rows) => rows,
                    failed => return Some(failed),
                };
                let left = join.keyed(LEFT, &ZSet::uniform(rows.clone(), 1), keys);
                match (left.and_then(|left| join.outputs(io, LEFT, [&left, right], keys, join.pairs)), rows.num_rows() / 2) {
                    (Err(error), half @ 1..) if error.kind() == ErrorKind::Limit => {
                        waiting.extend([rows.slice(half, rows.num_rows() - half), rows.slice(0, half)].map(Ok));
                    }
                    (joined, _) => return Some(joined),
                }
            }
        })
    }
}
