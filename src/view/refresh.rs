//! Brings a trickle's table up to date: from its inputs' changes, or for a stated reason by a recompute.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::choice::Choice;
use super::recompute::RanOn;
use super::slices::Slicing;
use super::target::Target;
use super::{Appending, OnConflict, View};
use crate::error::{ErrorKind, Result, error, fail};
use crate::operators::{Pass, Recompute, StateTable, StateTables, Tree};
use crate::run::{Estimates, Home, Input, Reason, Retyped, Strategy};
use crate::storage::{Cursor, DIALECT, Edited, Gap, Kind, Origin, Recipe, Retractions, Table, TableChanges, Validity, conform};
use crate::write::TableWrite;
use crate::zset::{ZSet, naming_row};

pub(super) struct Refreshed {
    pub(crate) edited: Edited,
    pub(crate) droplog: Option<Arc<Table>>,
    pub(crate) states: StateTables,
    pub(crate) strategy: Strategy,
    pub(crate) reason: Option<Reason>,
    pub(super) estimates: Option<Estimates>,
    pub(crate) construct: Option<String>,
    pub(crate) cursor: Cursor,
    pub(crate) steps: Option<serde_json::Value>,
    pub(super) ran_on: RanOn,
    /// The columns whose types a new dialect of SQL has changed.
    pub(crate) retyped: Vec<Retyped>,
    /// Whether it is an append output that keeps rows which that dialect might not have given.
    pub(super) keeps_rows: bool,
    /// The time, in microseconds, of the oldest change that it followed.
    pub(super) oldest: Option<i64>,
}

pub(super) struct Refresh {
    pub(crate) write: TableWrite,
    pub(crate) view: View,
    pub(crate) inputs: Vec<Input>,
    /// The `p` of each input.
    pub(super) shares: Vec<Option<f64>>,
    pub(crate) cursor: Option<Arc<Cursor>>,
    pub(crate) recipe: Option<Arc<Recipe>>,
    /// The upstream views that are yet to be recomputed under the current dialect.
    pub(crate) awaits: BTreeSet<Origin>,
    pub(crate) states: StateTables,
}

/// `resumes` is set for an append output of an earlier dialect, whose state tables have to be rebuilt first.
enum RefreshPlan<'a> {
    Leave(&'a Arc<Table>),
    Follow { old: &'a Arc<Table>, tree: &'a Tree, changes: Vec<TableChanges>, resumes: bool },
    Recompute(Reason),
}

impl Refresh {
    pub(crate) async fn run(mut self) -> Result<Refreshed> {
        let target = self.target()?;
        self.overlook_unread_columns(&target)?;
        let (retyped, keeps_rows) = (self.retyped(&target), self.view.appends && self.meets_new_dialect());
        let is_as_left =
            self.write.old.as_ref().zip(self.cursor.as_ref()).is_some_and(|(old, cursor)| old.position() == cursor.output);
        if let Some(old) = self.write.old.clone().filter(|old| keeps_rows && old.layout.kind == Kind::Append) {
            self.write.old = Some(self.converted(&old, &target, &retyped).await?);
        }
        self.rename_states(&target);
        for state in Vec::from_iter(target.compiled.tree.iter().flat_map(Tree::states)) {
            if let Some(table) = self.states.get_mut(&state.name)
                && let Some(migrated) = Box::pin(state.migrated(&self.write.io, &self.write.run.line.folder, table)).await?
            {
                *table = migrated;
            }
        }
        let (Self { write, view, .. }, mut choice) = (&self, None);
        let (approach, started) = (self.approach(&target, is_as_left, &mut choice).await?, Instant::now());
        let remedy = match approach {
            RefreshPlan::Recompute(Reason::DefinitionChanged) => "its definition has changed, so rebuild it to start again",
            _ => "use merge, or fail_on_conflict(false) to drop such rows, or rebuild it to start again",
        };
        let changes = if let RefreshPlan::Follow { changes, .. } = &approach { &changes[..] } else { &[] };
        // An expired input row may predate the conditions of its table, on which the proofs rest.
        let (closed, oldest) =
            (self.closed_after(changes), changes.iter().filter_map(TableChanges::since).filter(|f| *f > 0).min());
        let has_expired_rows = !closed.is_empty() || changes.iter().any(TableChanges::spares_any);
        // A conflict that only the change of dialect caused must not fail the view on every run, so it is logged instead.
        let on_conflict = view.on_conflict().map(|own| if keeps_rows && own == OnConflict::Fail { OnConflict::Log } else { own });
        let mut appending = on_conflict.map(|on_conflict| Appending { write, on_conflict, remedy, dropped: vec![] });
        let mut ran_on = RanOn::default();
        let outcome = async {
            let reason = match approach {
                RefreshPlan::Leave(old) => return Ok((Strategy::Unchanged, None, Edited::unchanged(old), self.states.clone())),
                RefreshPlan::Follow { old, tree, ref changes, resumes } => {
                    self.read_ahead(tree, old, changes).await;
                    let reason = resumes.then_some(Reason::DefinitionChanged);
                    let states =
                        if reason.is_some() { self.states_before(&target, tree, changes).await? } else { self.states.clone() };
                    match self.take_in(Slicing { task: &self, target: &target, old, tree, changes }, states, &mut appending).await
                    {
                        Err(error) if error.kind() == ErrorKind::Limit && appending.is_none() => Reason::OverMemory,
                        Err(error)
                            if error.kind() == ErrorKind::Data
                                && appending.is_none()
                                && closed.is_empty()
                                && tree.has_recursion() =>
                        {
                            Reason::StepFailed
                        }
                        taken => {
                            let (edited, states, own) = taken?;
                            let strategy = if reason.or(own).is_some() { Strategy::Comprehensive } else { Strategy::Incremental };
                            return Ok((strategy, reason.or(own), edited, states));
                        }
                    }
                }
                RefreshPlan::Recompute(reason) => reason,
            };
            self.check_recompute(reason).await?;
            write.io.steps.resize(0);
            let (edited, states);
            (edited, states, ran_on) = self.recompute(&target, &mut appending).await?;
            Ok((Strategy::Comprehensive, Some(reason), edited, states))
        };
        let (strategy, reason, edited, states) = match outcome.await {
            Ok(outcome) => outcome,
            Err(error) => {
                let inputs = self.snapshots().into_iter().enumerate().collect();
                return Err(Recompute::stateless(&write.run.engine.session, &write.io, &inputs)
                    .blame(&target.compiled.plan, error)
                    .await);
            }
        };
        let edited =
            write.finish_knowing(edited, &target.shape.options, if has_expired_rows { &[] } else { &target.proved }).await?;
        let droplog = match appending {
            Some(appending) => appending.log(&edited.table).await?,
            None => None,
        };
        if target.compiled.tree.iter().flat_map(Tree::states).any(|state| !states.contains_key(&state.name)) {
            fail!(Internal, "the recompute left out an operator's state");
        }
        let timings = self.timings_after(&target, choice, (strategy, reason), started.elapsed());
        let indexes = match &target.compiled.tree {
            Ok(tree) => self.update_indexes(tree, &edited.table, &states, strategy == Strategy::Comprehensive).await,
            Err(_) => BTreeMap::new(),
        };
        let last = self.cursor.as_deref();
        let clock = match &target.compiled.tree {
            Ok(_) if strategy == Strategy::Unchanged => last.and_then(|last| last.clock),
            Ok(tree) if target.compiled.reads_clock => {
                let is_idle = strategy == Strategy::Incremental && self.has_nothing_new(&edited.table, &states);
                match self.validity(tree, &states).await? {
                    // The same rows hold as of the earlier time, and it is due again at once, so there is nothing to record.
                    Some(own) if is_idle && own.until <= own.from.saturating_add(1) => last.and_then(|last| last.clock),
                    own => own,
                }
            }
            _ => None,
        };
        let versions = last.and_then(|last| last.history).filter(|_| edited.tally.is_empty());
        let cursor = Cursor {
            clock,
            closed,
            history: view.keeps_history().then(|| versions.unwrap_or(self.time_of_versions())),
            fingerprint: target.fingerprint,
            inputs: self.inputs.iter().map(|input| input.table.position()).collect(),
            outline: Some(target.compiled.outline.digest.clone()),
            output: edited.table.position(),
            states: target.compiled.tree.iter().flat_map(Tree::states).map(|state| state.name.clone()).collect(),
            key_was_given: target.key_was_given,
            dialect: DIALECT,
            awaits: self.awaits.clone(),
            indexes,
            timings,
        };
        Ok(Refreshed {
            edited,
            droplog,
            states,
            strategy,
            reason,
            estimates: choice.and_then(|choice| choice.estimates),
            construct: target.compiled.tree.as_ref().err().cloned(),
            cursor,
            steps: target.compiled.definition.to_json(),
            ran_on,
            retyped,
            keeps_rows,
            oldest,
        })
    }

    /// Whether the plan is as it was at the last refresh, but for the names of its columns.
    fn has_outline(&self, target: &Target) -> bool {
        let is_same =
            |cursor: &Cursor| cursor.outline.as_ref() == Some(&target.compiled.outline.digest) && cursor.dialect == DIALECT;
        self.cursor.as_deref().is_some_and(|cursor| is_same(cursor) && cursor.fingerprint == target.fingerprint)
    }

    /// A state's name goes by the names of its plan's columns, which are numbered after all those of the inputs.
    fn rename_states(&mut self, target: &Target) {
        let names = Vec::from_iter(target.compiled.tree.iter().flat_map(Tree::states).map(|state| &state.name));
        if let Some(cursor) = self.cursor.as_ref().filter(|cursor| cursor.states.len() == names.len() && self.has_outline(target))
        {
            let renamed =
                cursor.states.iter().zip(names).filter_map(|(old, new)| Some((new.clone(), self.states.get(old)?.clone())));
            self.states = renamed.collect();
        }
    }

    /// Goes through the reasons to recompute, in the order of their precedence. Sets `choice` if it gets as far as the change.
    async fn approach<'a>(
        &'a self,
        target: &'a Target,
        is_as_left: bool,
        choice: &mut Option<Choice>,
    ) -> Result<RefreshPlan<'a>> {
        let (recompute, appends) = (|reason| Ok(RefreshPlan::Recompute(reason)), self.view.appends);
        let (Some(old), Some(cursor)) = (&self.write.old, &self.cursor) else { return recompute(Reason::FirstRun) };
        let (has_key, is_outdated) = (old.layout.key == target.shape.key, cursor.dialect < DIALECT);
        // An earlier dialect fingerprinted some definitions differently, so the steps are compared too.
        let is_as_written =
            || self.recipe.as_ref().is_some_and(|own| own.steps.is_some() && own.steps == target.compiled.definition.to_json());
        let is_same = cursor.fingerprint == target.fingerprint || (is_outdated && is_as_written());
        // A history cannot change its key, whose last column only moves as it gains others.
        let is_rekeyed = target.key_was_given && !has_key && cursor.history.is_none();
        if !is_same || (is_outdated && !appends) || (is_as_left && is_rekeyed) {
            return recompute(Reason::DefinitionChanged);
        }
        let since = |(at, input): (usize, &'a Input)| async move {
            let since = cursor.inputs.get(at).ok_or_else(|| error!(Corrupt, "its cursor lacks the input {}", input.name))?;
            match (&input.home, target.compiled.outline.reads.get(at)) {
                (Home::Line(line), Some(read))
                    if since.generation != input.table.position().generation && self.has_outline(target) =>
                {
                    line.changes_of_columns(&input.name, &input.table, *since, &Vec::from_iter(read.iter().copied())).await
                }
                _ => input.changes(&self.write.io.storage, *since).await,
            }
        };
        let mut changes = Vec::new();
        for change in join_all(Vec::from_iter(self.inputs.iter().enumerate().map(since))).await {
            match change? {
                Ok(change) => changes.push(if self.view.spares_expired() { change.sparing_expired() } else { change }),
                Err(Gap::Replaced) => return recompute(Reason::SourceReplaced),
                Err(Gap::Expired) => {}
            }
        }
        if !is_as_left {
            return recompute(Reason::OutputModified);
        }
        if changes.len() < self.inputs.len() {
            return recompute(Reason::HistoryExpired);
        }
        // The same definition can compile to other columns or states, after a DataFusion upgrade or a change of a source's key.
        let has_state = |state: &StateTable| self.states.get(&state.name).is_some_and(|table| *table.schema() == state.schema);
        let has_shape = has_key && *old.schema() == target.shape.schema;
        if let (true, Ok(tree)) = (is_outdated && has_shape, &target.compiled.tree) {
            return Ok(RefreshPlan::Follow { old, tree, changes, resumes: true });
        }
        let has_time = cursor.clock.is_some() || !target.compiled.tree.as_ref().is_ok_and(Tree::has_clock);
        if !has_shape || !has_time || !target.compiled.tree.iter().flat_map(Tree::states).all(has_state) {
            return recompute(Reason::DefinitionChanged);
        }
        let is_requested = self.view.options.ivm == Some(false);
        *choice = self.weigh(target, old, cursor, &changes);
        for (change, share) in changes.iter().zip(&self.shares).filter(|_| !self.view.spares_expired()) {
            let Some(share) = *share else { continue };
            match change.exceed(&self.write.io, share).await {
                Ok(false) => {}
                Ok(true) => return recompute(Reason::OverThreshold),
                Err(error) if error.kind() != ErrorKind::Limit => return Err(error),
                Err(_) => return recompute(if is_requested { Reason::Requested } else { Reason::OverMemory }),
            }
        }
        let is_timely = match &target.compiled.tree {
            Ok(_) => cursor.clock.is_none_or(|clock| clock.holds_at(self.write.io.f)),
            Err(_) => !target.compiled.reads_clock,
        };
        match &target.compiled.tree {
            _ if is_requested => recompute(Reason::Requested),
            _ if is_timely && changes.iter().all(TableChanges::is_empty) => Ok(RefreshPlan::Leave(old)),
            Ok(_) if self.is_cheaper_to_recompute(*choice, &changes).await? => recompute(Reason::Cheaper),
            Ok(tree) => Ok(RefreshPlan::Follow { old, tree, changes, resumes: false }),
            Err(_) => recompute(Reason::NotIncremental),
        }
    }

    /// Applies the inputs' changes to the output. The reason is set if an append output needed two recomputes to find its change.
    async fn take_in(
        &self,
        work: Slicing<'_>,
        states: StateTables,
        appending: &mut Option<Appending<'_>>,
    ) -> Result<(Edited, StateTables, Option<Reason>)> {
        let (old, followed) = (work.old, self.follow(&work, work.changes, self.times(), states.clone()).await);
        let Some(appending) = appending else {
            let (edited, states) = match followed {
                Ok((change, states)) if self.view.keeps_history() => {
                    (Box::pin(self.add_versions(old, stream::iter([Ok(change)]).boxed())).await?, states)
                }
                Ok((change, states)) => (self.write.io.apply(old, &change, Retractions::Derived).await?, states),
                Err(error) if error.kind() == ErrorKind::Limit => Box::pin(work.merge(states)).await?,
                Err(error) => return Err(error),
            };
            return Ok((edited, states, None));
        };
        let at_once = async {
            let (change, states) = followed?;
            Ok((appending.follow(old, stream::iter([change.consolidate()]).boxed()).await?, states, None))
        };
        match at_once.await {
            Err::<_, crate::Error>(error) if error.kind() == ErrorKind::Limit => {
                appending.dropped.clear();
                Box::pin(work.append(states, appending)).await
            }
            taken => taken,
        }
    }

    /// The time that the view is as of, and the run's.
    pub(super) fn times(&self) -> [i64; 2] {
        let f = self.write.io.f;
        [self.cursor.as_ref().and_then(|cursor| cursor.clock).map_or(f, |clock| clock.from), f]
    }

    /// Whether the inputs, the output and the state tables are all as the last run left them.
    fn has_nothing_new(&self, output: &Table, states: &StateTables) -> bool {
        let has_inputs =
            |cursor: &Cursor| self.inputs.iter().map(|input| input.table.position()).eq(cursor.inputs.iter().copied());
        self.cursor.as_ref().is_some_and(|cursor| cursor.output == output.position() && has_inputs(cursor))
            && states.iter().all(|(name, table)| self.states.get(name).is_some_and(|old| Arc::ptr_eq(old, table)))
    }

    /// For how long the view's rows hold, now that it is refreshed.
    async fn validity(&self, tree: &Tree, states: &StateTables) -> Result<Option<Validity>> {
        let (io, inputs) = (&self.write.io, Vec::from_iter(self.inputs.iter().map(|input| TableChanges::none(&input.table))));
        let pass = self.pass(tree, &inputs, states.clone());
        Ok(io.meter().measure(|| "Next due".to_owned(), Box::pin(pass.due())).await?.map(|until| Validity { from: io.f, until }))
    }

    pub(super) fn pass<'a>(&'a self, tree: &'a Tree, inputs: &'a [TableChanges], states: StateTables) -> Pass<'a> {
        let (names, key_filter) =
            (self.inputs.iter().map(|input| input.name.as_str()), self.view.options.key_filter != Some(false));
        Pass {
            tree,
            io: &self.write.io,
            inputs,
            names: names.collect(),
            closed: self.closed(),
            times: self.times(),
            states: states.into(),
            replacements: Default::default(),
            key_filter,
            spine: vec![],
        }
    }

    /// The change to the query's rows, and the state tables after it.
    pub(crate) async fn follow(
        &self,
        &Slicing { old, tree, target, .. }: &Slicing<'_>,
        inputs: &[TableChanges],
        times: [i64; 2],
        states: StateTables,
    ) -> Result<(ZSet, StateTables)> {
        let key = old.layout.key.as_ref().filter(|_| self.view.on_conflict() == Some(OnConflict::Forget));
        let pass = Pass { spine: key.map(|key| tree.spine(key)).unwrap_or_default(), times, ..self.pass(tree, inputs, states) };
        let change = pass.run().await?;
        let schema = &target.compiled.schema;
        let columns = Vec::from_iter(0..schema.fields().len());
        let key = old.layout.key.as_deref().unwrap_or_default();
        let as_stored = |change: &ZSet| -> Result<ZSet> {
            Ok(change.with_rows(naming_row(change.rows(), key, |rows| conform(rows, &columns, schema))?))
        };
        // A row that does not fit may cancel out.
        Ok((as_stored(&change).or_else(|_| as_stored(&change.consolidate()?))?, pass.states.into_inner()))
    }
}
