//! The record that a checkpoint or a step of the upkeep commits: it compacts a line's tables, and lets its old states expire.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use super::Engine;
use crate::error::{Result, fail};
use crate::storage::{Author, Compaction, DataFiles, Drafts, Heading, Io, Line, Outcome, Record, State};

/// What is to be done to a line, as decided from one state. Its files are deleted with it, unless they are committed.
pub(crate) struct Upkeep {
    found: Arc<State>,
    /// By table.
    compactions: Vec<(String, Vec<Compaction>)>,
    pub(crate) drafts: Arc<Drafts>,
    /// The earliest state that stays, and the earliest whose expiry is past its grace.
    pub(crate) earliest: u64,
    pub(crate) ripe: u64,
    /// Whether all runs are old enough to expire, and so the state that a compaction replaces is too.
    pub(crate) keeps_none: bool,
    /// Whether it has to be committed even so, for the files of failed runs to be collected.
    pub(crate) is_forced: bool,
    pub(crate) is_step: bool,
}

#[derive(Default)]
pub(crate) struct Tended {
    pub(crate) is_committed: bool,
    pub(crate) files_compacted: u64,
    pub(crate) snapshots_expired: u64,
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        self.drafts.abandon();
    }
}

impl Upkeep {
    /// One that does nothing yet.
    pub(crate) fn new(engine: &Engine, found: &Arc<State>) -> Self {
        let (drafts, earliest, (keeps_none, is_forced, is_step)) =
            (Drafts::new(&engine.storage), found.earliest, Default::default());
        Self { found: found.clone(), compactions: vec![], drafts, earliest, ripe: 0, keeps_none, is_forced, is_step }
    }

    /// The sets of a full compaction.
    pub(crate) fn loose(&self) -> Vec<(String, Vec<DataFiles>)> {
        self.found.tables.iter().map(|(name, table)| (name.clone(), table.loose())).collect()
    }

    /// Writes each of some sets of a table's files anew. After an error it holds none of them.
    pub(crate) async fn compact(&mut self, engine: &Engine, sets: Vec<(String, Vec<DataFiles>)>) -> Result<()> {
        let (state, drafts) = (self.found.clone(), self.drafts.clone());
        let io = Io::new(engine.storage.clone(), engine.context.clone(), drafts, state.sequence + 1, 0);
        let compact = async move {
            let mut compactions = Vec::new();
            for (name, sets) in sets {
                let compacted = io.rewrite(&state.tables[&name], sets).await;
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

    /// Commits what still fits the latest state, if that is anything. It is a `conflict` if another writer gets there first.
    pub(crate) async fn commit(&self, engine: &Engine, line: &Arc<Line>) -> Result<Tended> {
        let (base, mut files_compacted, mut tidied) = (line.latest().await?, 0, BTreeMap::new());
        // The new files carry a number that runs have since passed, so a later checkpoint takes them for abandoned.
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
            return Ok(Tended::default());
        }
        // Its record must not take the number of one that is lost.
        for name in Vec::from_iter(base.shown().map(|(name, _)| name)) {
            line.vouch_for(name).await?;
        }
        let author = Author::Checkpoint { earliest, ripe: self.ripe, is_step: self.is_step };
        let record =
            Record::between(&base, &base, &tidied, Heading { id: Uuid::new_v4(), f, ended: f, published: false, author })?;
        line.install().await?;
        if line.commit_drafts(record, &self.drafts, vec![]).await? == Outcome::Lost {
            fail!(Conflict, "another run of {} was published first", line.pond);
        }
        Ok(Tended { is_committed: true, files_compacted, snapshots_expired: earliest.saturating_sub(base.earliest.max(1)) })
    }
}
