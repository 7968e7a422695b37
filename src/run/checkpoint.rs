//! The record that a checkpoint commits: it compacts a line's tables, and lets its old states expire.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use uuid::Uuid;

use super::Engine;
use crate::error::{Result, fail};
use crate::storage::{Author, Compaction, Heading, Io, Line, Outcome, Record, Retention, State};

/// What a checkpoint has prepared from one state.
pub(crate) struct Upkeep {
    found: u64,
    /// By table.
    compactions: Vec<(String, Vec<Compaction>)>,
    earliest: u64,
    retention: Retention,
}

#[derive(Default)]
pub(crate) struct Kept {
    pub(crate) files_compacted: u64,
    pub(crate) snapshots_expired: u64,
}

impl Engine {
    /// The time a while ago. It counts from the last run, if the clock is behind that.
    pub(crate) fn ago(&self, state: &State, span: Duration) -> DateTime<Utc> {
        let now = (self.clock)().max(state.f.unwrap_or(DateTime::<Utc>::MIN_UTC));
        TimeDelta::from_std(span).ok().and_then(|span| now.checked_sub_signed(span)).unwrap_or(DateTime::<Utc>::MIN_UTC)
    }

    pub(crate) async fn prepare_upkeep(&self, line: &Line, retention: Retention) -> Result<Upkeep> {
        let state = line.latest().await?;
        let earliest = match retention.expire_older_than {
            Some(span) => line.record_at(&state, self.ago(&state, span)).await?,
            None => 0,
        };
        let (found, io) = (state.sequence, Io::new(self.storage.clone(), self.context.clone(), false, state.sequence + 1, 0));
        let compact = async move {
            let mut compactions = Vec::new();
            for (name, table) in &state.tables {
                let compacted = io.compact(table).await.map_err(|error| error.within(format_args!("compacting {name}")))?;
                compactions.push((name.clone(), compacted));
            }
            Ok(compactions)
        };
        Ok(Upkeep { found, compactions: self.workers.run(compact).await?, earliest, retention })
    }

    /// Commits what still fits the latest state, if that is anything. It is a `conflict` if another writer gets there first.
    pub(crate) async fn commit_upkeep(&self, line: &Arc<Line>, upkeep: &Upkeep) -> Result<Kept> {
        let (base, mut kept, mut tidied) = (line.latest().await?, Kept::default(), BTreeMap::new());
        line.install().await?;
        // The new files carry a number that runs have since passed, so a later checkpoint takes them for abandoned.
        for (name, compactions) in upkeep.compactions.iter().filter(|_| base.checkpointed <= upkeep.found) {
            let Some(table) = base.tables.get(name) else { continue };
            let fitting: Vec<_> = compactions.iter().filter(|compaction| compaction.fits(table)).collect();
            kept.files_compacted += fitting.iter().map(|compaction| compaction.replaced()).sum::<u64>();
            tidied.extend((!fitting.is_empty()).then(|| (name.clone(), table.compacted(&fitting))));
        }
        let Retention { expire_older_than, delete_older_than } = upkeep.retention;
        let keeps_none = expire_older_than == Some(Duration::ZERO) && !tidied.is_empty();
        let earliest = base.earliest.max(if keeps_none { base.sequence + 1 } else { upkeep.earliest });
        let may_hide_garbage = delete_older_than.is_some() && base.written > base.checkpointed;
        if tidied.is_empty() && earliest == base.earliest && !may_hide_garbage {
            return Ok(kept);
        }
        let (f, author) = (self.ago(&base, Duration::ZERO), Author::Checkpoint { earliest });
        let record =
            Record::between(&base, &base, &tidied, Heading { id: Uuid::new_v4(), f, ended: f, published: false, author })?;
        if line.commit(record, vec![]).await? == Outcome::Lost {
            fail!(Conflict, "another run of {} was published first", line.pond);
        }
        line.summarise().await?;
        Ok(Kept { snapshots_expired: earliest.saturating_sub(base.earliest.max(1)), ..kept })
    }
}
