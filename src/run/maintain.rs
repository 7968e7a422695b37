//! Brings a trickle's table up to date: from its inputs' changes, or for a stated reason by a recompute.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::{StreamExt, stream};

use super::append::{Appending, OnConflict};
use super::dialect::Retyped;
use super::key::{self, Key};
use super::recompute::Venue;
use super::slices::Slicing;
use super::writing::Writing;
use super::{Input, KeyChoice, Reason, Strategy, Terminal};
use crate::definition::Compiled;
use crate::error::{ErrorKind, Result, error, fail};
use crate::plan::{Hidden, Pass, Recompute, States, Tree};
use crate::storage::{
    Changes, Cursor, DIALECT, Edited, Gap, Kind, Origin, Recipe, Retractions, Shape, Table, conform, with_stamp,
};
use crate::zset::{ZSet, naming_row};

pub(super) struct Maintained {
    pub(super) edited: Edited,
    pub(super) droplog: Option<Arc<Table>>,
    pub(super) states: States,
    pub(super) strategy: Strategy,
    pub(super) reason: Option<Reason>,
    pub(super) construct: Option<String>,
    pub(super) cursor: Cursor,
    pub(super) steps: Option<serde_json::Value>,
    pub(super) venue: Venue,
    /// The columns whose types a new dialect of SQL has changed.
    pub(super) retyped: Vec<Retyped>,
    /// Whether it holds rows that such a dialect might not have given.
    pub(super) keeps_rows: bool,
}

pub(super) struct Maintenance {
    pub(super) writing: Writing,
    pub(super) terminal: Terminal,
    pub(super) inputs: Vec<Input>,
    /// The `p` of each input.
    pub(super) shares: Vec<f64>,
    pub(super) cursor: Option<Arc<Cursor>>,
    pub(super) recipe: Option<Arc<Recipe>>,
    /// The tables upstream that are yet to be recomputed under today's dialect.
    pub(super) awaits: BTreeSet<Origin>,
    pub(super) states: States,
}

/// What the terminal asks for.
pub(super) struct Goal {
    pub(super) compiled: Arc<Compiled>,
    pub(super) fingerprint: String,
    pub(super) shape: Shape,
    key_was_given: bool,
    proved: Vec<String>,
}

enum Approach<'a> {
    Leave(&'a Arc<Table>),
    Follow {
        old: &'a Arc<Table>,
        tree: &'a Tree,
        changes: Vec<Changes>,
    },
    /// The same for an append output of an earlier dialect, whose states have to be rebuilt first.
    Resume {
        old: &'a Arc<Table>,
        tree: &'a Tree,
        changes: Vec<Changes>,
    },
    Recompute(Reason),
}

impl Maintenance {
    pub(super) async fn run(mut self) -> Result<Maintained> {
        let goal = self.goal()?;
        let (retyped, keeps_rows) = (self.retyped(&goal), self.terminal.append.is_some() && self.meets_new_dialect());
        let is_as_left =
            self.writing.old.as_ref().zip(self.cursor.as_ref()).is_some_and(|(old, cursor)| old.position() == cursor.output);
        if let Some(old) = self.writing.old.clone().filter(|old| keeps_rows && old.layout.kind == Kind::Append) {
            self.writing.old = Some(self.converted(&old, &goal, &retyped).await?);
        }
        let (Self { writing, terminal, .. }, approach) = (&self, self.approach(&goal, is_as_left).await?);
        let remedy = match approach {
            Approach::Recompute(Reason::DefinitionChanged) => "its definition has changed, so rebuild it to start again",
            _ => "use merge, or fail_on_conflict(false) to drop such rows, or rebuild it to start again",
        };
        // An expired row may be older than the conditions of its table, on which the proofs rest.
        let has_expired_rows = matches!(&approach, Approach::Follow { changes, .. } | Approach::Resume { changes, .. } if changes.iter().any(Changes::spares_any));
        // A row that differs only through the dialect must not stop it for good.
        let on_conflict = terminal.append.map(|own| if keeps_rows && own == OnConflict::Fail { OnConflict::Log } else { own });
        let mut appending = on_conflict.map(|on_conflict| Appending { writing, on_conflict, remedy, dropped: vec![] });
        let mut venue = Venue::default();
        let outcome = async {
            let reason = match approach {
                Approach::Leave(old) => return Ok((Strategy::Unchanged, None, Edited::unchanged(old), self.states.clone())),
                Approach::Follow { old, tree, ref changes } | Approach::Resume { old, tree, ref changes } => {
                    let reason = matches!(approach, Approach::Resume { .. }).then_some(Reason::DefinitionChanged);
                    let states =
                        if reason.is_some() { self.states_before(&goal, tree, changes).await? } else { self.states.clone() };
                    match self.take_in(Slicing { task: &self, goal: &goal, old, tree, changes }, states, &mut appending).await {
                        Err(error) if error.kind() == ErrorKind::Limit && appending.is_none() => Reason::OverMemory,
                        taken => {
                            let (edited, states, own) = taken?;
                            let strategy = if reason.or(own).is_some() { Strategy::Comprehensive } else { Strategy::Incremental };
                            return Ok((strategy, reason.or(own), edited, states));
                        }
                    }
                }
                Approach::Recompute(reason) => reason,
            };
            let (edited, states);
            (edited, states, venue) = self.recompute(&goal, &mut appending).await?;
            Ok((Strategy::Comprehensive, Some(reason), edited, states))
        };
        let (strategy, reason, edited, states) = match outcome.await {
            Ok(outcome) => outcome,
            Err(error) => {
                let inputs = self.snapshots().into_iter().enumerate().collect();
                return Err(Recompute::stateless(&writing.run.engine.session, &writing.io, &inputs)
                    .blame(&goal.compiled.plan, error)
                    .await);
            }
        };
        let edited =
            writing.finish_knowing(edited, &goal.shape.options, if has_expired_rows { &[] } else { &goal.proved }).await?;
        let droplog = match appending {
            Some(appending) => appending.log(&edited.table).await?,
            None => None,
        };
        if goal.compiled.tree.iter().flat_map(Tree::states).any(|state| !states.contains_key(&state.name)) {
            fail!(Internal, "the recompute left out an operator's state");
        }
        let cursor = Cursor {
            fingerprint: goal.fingerprint,
            inputs: self.inputs.iter().map(|input| input.table.position()).collect(),
            output: edited.table.position(),
            states: goal.compiled.tree.iter().flat_map(Tree::states).map(|state| state.name.clone()).collect(),
            key_was_given: goal.key_was_given,
            dialect: DIALECT,
            awaits: self.awaits.clone(),
        };
        Ok(Maintained {
            edited,
            droplog,
            states,
            strategy,
            reason,
            construct: goal.compiled.tree.as_ref().err().cloned(),
            cursor,
            steps: goal.compiled.definition.to_json(),
            venue,
            retyped,
            keeps_rows,
        })
    }

    pub(super) fn goal(&self) -> Result<Goal> {
        let Self { writing, terminal, .. } = self;
        let compiled = writing.run.plan(terminal.definition.clone(), terminal.append.is_some(), &self.inputs)?;
        if let (true, Err(construct)) = (terminal.strict, &compiled.tree) {
            fail!(Plan, "it is strict, but {construct} cannot be maintained incrementally");
        }
        let (kind, schema) = match terminal.append {
            Some(_) => (Kind::Append, with_stamp(&compiled.schema)),
            None => (Kind::Merge, compiled.schema.clone()),
        };
        let (key, key_was_given) = self.key(&compiled, kind)?;
        self.check_takeover(kind, &key, &compiled.schema)?;
        let options = terminal.choices.options(writing.old.as_deref(), kind, &compiled.schema)?;
        let revision = terminal.revision.as_ref().map_or_else(String::new, |revision| format!(" {revision}"));
        let fingerprint = format!("{}{revision}", compiled.fingerprint);
        let open = Vec::from_iter(options.conditions.iter().filter(|text| !terminal.proved.contains(text)).cloned());
        let proved =
            [writing.run.engine.proved(&compiled, &self.inputs, &open, kind == Kind::Append)?, terminal.proved.clone()].concat();
        if let Some(text) = open.iter().find(|text| terminal.must_prove && !proved.contains(text)) {
            fail!(Plan, "the condition {text} must be proved, but does not follow from the steps and their inputs' conditions");
        }
        Ok(Goal { compiled, fingerprint, shape: Shape { kind, key, schema, options }, key_was_given, proved })
    }

    /// The key that is stated, or else was stated before, or else is inferred; and whether it was one of the first two.
    fn key(&self, compiled: &Compiled, kind: Kind) -> Result<(Key, bool)> {
        let was_given = self.cursor.as_ref().is_none_or(|cursor| cursor.key_was_given);
        let old = self.writing.old.as_ref().filter(|old| was_given && old.layout.kind == kind);
        match self.terminal.choices.key.stated(&compiled.schema)?.or_else(|| key::remembered(&old?.layout, &compiled.schema)) {
            Some(given) => Ok((given, true)),
            None if compiled.key.is_none() && kind == Kind::Merge && !matches!(self.terminal.choices.key, KeyChoice::IfAny) => {
                Err(key::needed())
            }
            None => Ok((compiled.key.clone(), false)),
        }
    }

    /// A table that no trickle has written may be somebody's only copy. So a trickle takes over only one that is empty, or in a
    /// ripple one that the pond's ripples have made in every run, and then only if it is alike.
    fn check_takeover(&self, kind: Kind, key: &Key, schema: &Schema) -> Result<()> {
        const REMEDY: &str = "give the trickle another name, or first discard the table with DROP TABLE";
        let (Writing { run, name, old, .. }, None) = (&self.writing, &self.cursor) else { return Ok(()) };
        let is_staple = run.ripple.is_some()
            && run.base.contracts.values().rev().find_map(|own| own.staples.as_ref()).is_some_and(|own| own.contains(name));
        match old.as_ref().map(|old| (&old.layout, old.rows())) {
            Some((old, _)) if old.kind != kind => fail!(Plan, "its kind is {}, not {}; {REMEDY}", old.kind.name(), kind.name()),
            Some((old, _)) if !key::remembered(old, schema).is_some_and(|stored| key::is_same(&stored, key)) => {
                fail!(Plan, "it has {}; {REMEDY}", key::describe(old))
            }
            Some((_, rows @ 1..)) if !is_staple => fail!(Plan, "it holds {rows} rows that no trickle wrote; {REMEDY}"),
            _ => Ok(()),
        }
    }

    /// Goes through the reasons to recompute, in the order of their precedence.
    async fn approach<'a>(&'a self, goal: &'a Goal, is_as_left: bool) -> Result<Approach<'a>> {
        let (recompute, appends) = (|reason| Ok(Approach::Recompute(reason)), self.terminal.append.is_some());
        let (Some(old), Some(cursor)) = (&self.writing.old, &self.cursor) else { return recompute(Reason::FirstRun) };
        let (has_key, is_outdated) = (old.layout.key == goal.shape.key, cursor.dialect < DIALECT);
        // An earlier dialect printed some definitions otherwise.
        let is_as_written =
            || self.recipe.as_ref().is_some_and(|own| own.steps.is_some() && own.steps == goal.compiled.definition.to_json());
        let is_same = cursor.fingerprint == goal.fingerprint || (is_outdated && is_as_written());
        if !is_same || (is_outdated && !appends) || (is_as_left && goal.key_was_given && !has_key) {
            return recompute(Reason::DefinitionChanged);
        }
        let mut changes = Vec::new();
        for (at, input) in self.inputs.iter().enumerate() {
            let since = cursor.inputs.get(at).ok_or_else(|| error!(Corrupt, "its cursor lacks the input {}", input.name))?;
            match input.changes(&self.writing.io.storage, *since).await? {
                Ok(change) => changes.push(if appends { change.sparing_expired() } else { change }),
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
        // The same text can come to mean something else, with a new version of DataFusion or a source's new key.
        let has_state = |state: &Hidden| self.states.get(&state.name).is_some_and(|table| *table.schema() == state.schema);
        let has_shape = has_key && *old.schema() == goal.shape.schema;
        if let (true, Ok(tree)) = (is_outdated && has_shape, &goal.compiled.tree) {
            return Ok(Approach::Resume { old, tree, changes });
        }
        if !has_shape || !goal.compiled.tree.iter().flat_map(Tree::states).all(has_state) {
            return recompute(Reason::DefinitionChanged);
        }
        for (change, &share) in changes.iter().zip(&self.shares).filter(|_| !appends) {
            match change.exceed(&self.writing.io, share).await {
                Ok(false) => {}
                Ok(true) => return recompute(Reason::OverThreshold),
                Err(error) if error.kind() != ErrorKind::Limit => return Err(error),
                Err(_) => return recompute(if self.terminal.ivm { Reason::OverMemory } else { Reason::Requested }),
            }
        }
        match &goal.compiled.tree {
            _ if !self.terminal.ivm => recompute(Reason::Requested),
            _ if !goal.compiled.reads_clock && changes.iter().all(Changes::is_empty) => Ok(Approach::Leave(old)),
            Ok(tree) => Ok(Approach::Follow { old, tree, changes }),
            Err(_) => recompute(Reason::NotIncremental),
        }
    }

    /// Writes what the inputs' changes do to the output. A reason says that an append output needed recomputes to find that.
    async fn take_in(
        &self,
        work: Slicing<'_>,
        states: States,
        appending: &mut Option<Appending<'_>>,
    ) -> Result<(Edited, States, Option<Reason>)> {
        let (old, followed) = (work.old, self.follow(work.old, work.tree, work.changes, states.clone()).await);
        let Some(appending) = appending else {
            let (change, states) = followed?;
            return Ok((self.writing.io.apply(old, &change, Retractions::Derived).await?, states, None));
        };
        let at_once = async {
            let (change, states) = followed?;
            Ok((appending.follow(old, stream::iter([change.consolidate()]).boxed()).await?, states, None))
        };
        match at_once.await {
            Err::<_, crate::Error>(error) if error.kind() == ErrorKind::Limit => {
                appending.dropped.clear();
                Box::pin(work.run(states, appending)).await
            }
            taken => taken,
        }
    }

    /// The change of the output's visible columns, and the states after it.
    pub(super) async fn follow(&self, old: &Table, tree: &Tree, inputs: &[Changes], states: States) -> Result<(ZSet, States)> {
        let key = old.layout.key.as_ref().filter(|_| self.terminal.append == Some(OnConflict::Forget));
        let (io, spine) = (&self.writing.io, key.map(|key| tree.spine(key)).unwrap_or_default());
        let mut pass = Pass { tree, io, inputs, states, key_filter: self.terminal.key_filter, spine };
        let change = pass.run().await?;
        let (columns, schema) = (old.layout.visible_columns(), old.layout.visible());
        let rows =
            naming_row(change.rows(), old.layout.key.as_deref().unwrap_or_default(), |rows| conform(rows, &columns, &schema))?;
        Ok((change.with_rows(rows), pass.states))
    }
}
