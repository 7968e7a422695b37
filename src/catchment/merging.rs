//! Merges a line's larger files in the background, while its runs go on.

use std::sync::Arc;
use std::time::Duration;

use super::compaction::UpkeepPlan;
use crate::error::{ErrorKind, Result};
use crate::run::Engine;
use crate::storage::Line;

/// Starts on the backlog of the tables that the line's last run wrote, unless this process is at work on the line already.
pub(super) fn merge_later(engine: &Arc<Engine>, line: &Arc<Line>) {
    let state = line.known_state();
    let due = state.tables.iter().filter(|(_, table)| table.was_edited_by(state.sequence) && !table.backlog().is_empty());
    let names = Vec::from_iter(due.map(|(name, _)| name.clone()));
    let Some(merging) = (!names.is_empty()).then(|| line.merging.clone().try_lock_owned().ok()).flatten() else { return };
    let (own, line) = (engine.clone(), line.clone());
    engine.storage.chores.start(async move {
        // A merged file can make the next tier due.
        loop {
            match merge(&own, &line, &names).await {
                Ok(true) => continue,
                Err(error) if error.kind() != ErrorKind::Conflict => {
                    tracing::warn!(%error, pond = line.pond, "a compaction is left for a later run")
                }
                _ => {}
            }
            return drop(merging);
        }
    });
}

/// Returns whether it replaced any file. Runs wait only while it commits.
#[tracing::instrument(name = "compact", skip_all, fields(pond = line.pond))]
async fn merge(engine: &Engine, line: &Arc<Line>, names: &[String]) -> Result<bool> {
    let state = line.known_state();
    let sets = names.iter().filter_map(|name| Some((name.clone(), state.tables.get(name)?.backlog())));
    let sets = Vec::from_iter(sets.filter(|(_, sets)| !sets.is_empty()));
    if sets.is_empty() {
        return Ok(false);
    }
    let mut plan = UpkeepPlan::new(engine, &state);
    plan.is_step = true;
    plan.compact(engine, sets).await?;
    let _queued = line.enqueue().await?;
    // A compaction must not commit while a run holds the line's turn, or that run would lose again.
    line.give_way(&None, Duration::ZERO).await?;
    plan.catch_up(engine, &*line.latest().await?).await?;
    Ok(plan.commit(engine, line).await?.files_compacted > 0)
}
