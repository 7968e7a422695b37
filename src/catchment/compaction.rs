//! The record that a checkpoint or an upkeep step commits: it compacts a line's tables, and expires its old snapshots.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::ok;
use uuid::Uuid;

use crate::error::{Result, fail};
use crate::run::Engine;
use crate::storage::{
    Author, CommitOutcome, Compaction, DataFiles, Drafts, Io, Line, Record, RecordHeader, Snapshot, rewrite_files,
};

/// The compaction and expiry planned from one snapshot of a line. Dropping the plan deletes its uncommitted files.
pub(crate) struct UpkeepPlan {
    found: Arc<Snapshot>,
    /// By table.
    compactions: Vec<(String, Vec<Compaction>)>,
    pub(crate) drafts: Arc<Drafts>,
    /// The earliest snapshot to keep, and the earliest whose files are still within their grace period or in use.
    pub(crate) earliest: u64,
    pub(crate) ripe: u64,
    /// Whether all runs are old enough to expire, so that the snapshot which the compaction replaces expires too.
    pub(super) keeps_none: bool,
    /// Whether to commit even with nothing to compact or expire, so that the files of failed runs can be collected.
    pub(super) is_forced: bool,
    pub(crate) is_step: bool,
}

#[derive(Default)]
pub(crate) struct UpkeepOutcome {
    pub(super) is_committed: bool,
    pub(super) files_compacted: u64,
    pub(super) snapshots_expired: u64,
}

impl Drop for UpkeepPlan {
    fn drop(&mut self) {
        self.drafts.abandon();
    }
}

impl UpkeepPlan {
    pub(crate) fn new(engine: &Engine, found: &Arc<Snapshot>) -> Self {
        let (drafts, earliest, (keeps_none, is_forced, is_step)) =
            (Drafts::new(&engine.storage), found.earliest, Default::default());
        Self { found: found.clone(), compactions: vec![], drafts, earliest, ripe: 0, keeps_none, is_forced, is_step }
    }

    /// By table: the sets of files that a full compaction rewrites.
    pub(crate) fn loose(&self) -> Vec<(String, Vec<DataFiles>)> {
        self.found.tables.iter().map(|(name, table)| (name.clone(), table.loose())).collect()
    }

    /// Rewrites each set of files. After an error, all that it wrote is deleted.
    pub(crate) async fn compact(&mut self, engine: &Engine, sets: Vec<(String, Vec<DataFiles>)>) -> Result<()> {
        let (state, drafts) = (self.found.clone(), self.drafts.clone());
        let io = Io::new(engine.storage.clone(), engine.context.clone(), drafts, state.sequence + 1, 0);
        let compact = async move {
            let mut compactions = Vec::new();
            for (name, sets) in sets {
                let compacted = rewrite_files(&io, &state.tables[&name], sets).await;
                compactions.push((name.clone(), compacted.map_err(|error| error.within(format_args!("compacting {name}")))?));
            }
            Ok(compactions)
        };
        let outcome = engine.workers.run(compact).await.map(|compactions| self.compactions = compactions);
        if outcome.is_err() {
            self.drafts.discard().await;
        }
        outcome
    }

    /// Carries over the deletions that runs have made since the files were rewritten. The caller holds the line's queue.
    pub(super) async fn catch_up(&mut self, engine: &Engine, latest: &Snapshot) -> Result<()> {
        let f = latest.now((engine.clock)()).timestamp_micros();
        let io = Io::new(engine.storage.clone(), engine.context.clone(), self.drafts.clone(), self.found.sequence + 1, f);
        for (name, compactions) in &mut self.compactions {
            let Some(table) = latest.tables.get(name) else { continue };
            for compaction in compactions {
                compaction.catch_up(&io, table).await?;
            }
        }
        Ok(())
    }

    /// Commits whatever still applies to the latest snapshot. Fails as `conflict` if another writer commits first.
    pub(crate) async fn commit(&self, engine: &Engine, line: &Arc<Line>) -> Result<UpkeepOutcome> {
        let (base, mut files_compacted, mut tidied) = (line.latest().await?, 0, BTreeMap::new());
        // The compacted files are named for an old run number. Once a later checkpoint has passed that, they count as abandoned.
        for (name, compactions) in self.compactions.iter().filter(|_| base.checkpointed <= self.found.sequence) {
            let Some(table) = base.tables.get(name) else { continue };
            let fitting: Vec<_> = compactions.iter().filter(|compaction| compaction.fits(table)).collect();
            files_compacted += fitting.iter().map(|compaction| compaction.replaced()).sum::<u64>();
            tidied.extend((!fitting.is_empty()).then(|| (name.clone(), table.compacted(&fitting))));
        }
        for (name, table) in base.tables.iter().filter(|(_, table)| table.is_unguarded()) {
            tidied.entry(name.clone()).or_insert_with(|| table.compacted(&[]));
        }
        let keeps_none = self.keeps_none && !tidied.is_empty() && base.written == self.found.written;
        let (earliest, f) =
            (base.earliest.max(if keeps_none { base.sequence + 1 } else { self.earliest }), base.now((engine.clock)()));
        if tidied.is_empty() && earliest == base.earliest && !self.is_forced {
            return Ok(UpkeepOutcome::default());
        }
        // If the run log has lost its last record, this record must not take that one's number.
        for name in Vec::from_iter(base.shown().map(|(name, _)| name)) {
            line.vouch_for(name).await?;
        }
        let author = Author::Checkpoint { earliest, ripe: self.ripe, is_step: self.is_step };
        let record =
            Record::between(&base, &base, &tidied, RecordHeader { id: Uuid::new_v4(), f, ended: f, published: false, author })?;
        line.install().await?;
        if line.commit_drafts(record, &self.drafts, vec![], ok(false)).await? == CommitOutcome::Lost {
            fail!(Conflict, "another run of {} was published first", line.pond);
        }
        Ok(UpkeepOutcome {
            is_committed: true,
            files_compacted,
            snapshots_expired: earliest.saturating_sub(base.earliest.max(1)),
        })
    }
}
