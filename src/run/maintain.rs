//! Brings a trickle's table up to date: from its inputs' changes, or for a stated reason by a recompute.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;

use super::key::{self, Key, KeyChoice};
use super::staging::Input;
use super::write::Writing;
use super::{Reason, Reference, Run, Strategy, WriteReport};
use crate::definition::{Compiled, Definition};
use crate::error::{Result, error, fail};
use crate::plan::{Pass, Recompute, Tree};
use crate::storage::{Changes, Cursor, Edited, Kind, RESERVED, Retractions, Table, Tally, conform};

/// A trickle, and where and how to store it.
#[derive(Debug)]
pub(crate) struct Terminal {
    pub(crate) definition: Definition,
    /// The `p` of each source.
    pub(crate) shares: Vec<f64>,
    pub(crate) table: String,
    pub(crate) key: KeyChoice,
    pub(crate) ivm: bool,
    pub(crate) key_filter: bool,
    pub(crate) strict: bool,
}

/// Hidden tables, by the names that their operators give them.
type States = HashMap<String, Arc<Table>>;

struct Maintained {
    edited: Edited,
    states: States,
    strategy: Strategy,
    reason: Option<Reason>,
    cursor: Cursor,
}

fn state_table(output: &str, state: &str) -> String {
    format!("{RESERVED}state/{output}/{state}")
}

impl Run {
    #[tracing::instrument(skip_all, fields(table = terminal.table))]
    pub(crate) async fn maintain(self: &Arc<Self>, terminal: Terminal) -> Result<WriteReport> {
        let (started, name) = (Instant::now(), self.output_name(&terminal.table)?);
        let maintained = async {
            let inputs = self.inputs(&terminal, &name).await?;
            let _turn = self.turn_to_write(&name).await?;
            let (old, cursor, states) = {
                let state = &self.staged()?.state;
                let cursor = state.cursors.get(&name).cloned();
                let names = cursor.iter().flat_map(|cursor| &cursor.states);
                let states =
                    names.filter_map(|own| Some((own.clone(), state.tables.get(&state_table(&name, own))?.clone()))).collect();
                (state.tables.get(&name).cloned(), cursor, states)
            };
            let (io, writing) = (self.io(), |io| Writing { run: self.clone(), io, name: name.clone(), old: old.clone() });
            let task = Maintenance { writing: writing(io.clone()), terminal, inputs, cursor, states };
            let Maintained { edited, states, strategy, reason, cursor } =
                self.engine.workers.run(async move { task.run().await }).await?;

            let report = WriteReport {
                strategy: Some(strategy),
                reason,
                ..WriteReport::new(&name, old.as_deref(), &edited, &io, started)
            };
            let mut staged = self.staged()?;
            let report = staged.put(edited.table, report)?;
            let replaced = staged.state.cursors.insert(name.clone(), Arc::new(cursor));
            for own in replaced.iter().flat_map(|cursor| &cursor.states) {
                staged.state.tables.remove(&state_table(&name, own));
            }
            staged.state.tables.extend(states.into_iter().map(|(own, table)| (state_table(&name, &own), table)));
            Ok(report)
        };
        maintained.await.map_err(|error: crate::Error| error.within(format_args!("{}.{name}", self.line.pond)))
    }

    async fn inputs(&self, terminal: &Terminal, output: &str) -> Result<Vec<Input>> {
        if let Some(share) = terminal.shares.iter().find(|share| !(0.0..=1.0).contains(*share)) {
            fail!(Plan, "p is a share from 0 to 1, not {share}");
        }
        let mut inputs = Vec::new();
        for source in terminal.definition.sources() {
            let reference = Reference::parse(source)?;
            if self.source_of(&reference).is_none() && reference.table == output {
                fail!(Plan, "a trickle cannot read its own output");
            }
            inputs.push(self.follow(&reference).await?);
        }
        Ok(inputs)
    }
}

struct Maintenance {
    writing: Writing,
    terminal: Terminal,
    inputs: Vec<Input>,
    cursor: Option<Arc<Cursor>>,
    states: States,
}

enum Approach<'a> {
    Follow { old: &'a Arc<Table>, tree: &'a Tree, changes: Vec<Changes> },
    Recompute(Reason),
}

impl Maintenance {
    async fn run(&self) -> Result<Maintained> {
        let run = &self.writing.run;
        let layouts: Vec<_> = self.inputs.iter().map(|input| (input.name.clone(), input.table.layout.clone())).collect();
        let compiled = run.engine.compile(self.terminal.definition.clone(), &layouts, run.f)?;
        if let (true, Err(construct)) = (self.terminal.strict, &compiled.tree) {
            fail!(Plan, "it is strict, but {construct} cannot be maintained incrementally");
        }
        let (key, key_was_given) = self.key(&compiled)?;
        let tables: Vec<_> = self.inputs.iter().map(|input| input.table.clone()).collect();

        let (strategy, reason, (edited, states)) = match self.approach(&compiled, &key, key_was_given).await? {
            Approach::Follow { old, changes, .. } if changes.iter().all(Changes::is_empty) => {
                (Strategy::Unchanged, None, (Edited { table: old.clone(), tally: Tally::default() }, self.states.clone()))
            }
            Approach::Follow { old, tree, changes } => {
                (Strategy::Incremental, None, self.follow(old, tree, &tables, &changes).await?)
            }
            Approach::Recompute(reason) => {
                (Strategy::Comprehensive, Some(reason), self.recompute(&compiled, key, &tables).await?)
            }
        };
        let cursor = Cursor {
            fingerprint: compiled.fingerprint.clone(),
            inputs: tables.iter().map(|table| table.position()).collect(),
            output: edited.table.position(),
            states: compiled.tree.iter().flat_map(Tree::states).map(|(name, _)| name.to_owned()).collect(),
            key_was_given,
        };
        Ok(Maintained { edited, states, strategy, reason, cursor })
    }

    /// The key that is stated, or else was stated before, or else is inferred; and whether it was one of the first two.
    fn key(&self, compiled: &Compiled) -> Result<(Key, bool)> {
        let was_given = self.cursor.as_ref().is_none_or(|cursor| cursor.key_was_given);
        let old = self.writing.old.as_ref().filter(|old| was_given && old.layout.kind == Kind::Merge);
        match self.terminal.key.stated(&compiled.schema)?.or_else(|| key::remembered(&old?.layout, &compiled.schema)) {
            Some(given) => Ok((given, true)),
            None => Ok((Some(compiled.key.clone().ok_or_else(key::needed)?), false)),
        }
    }

    /// Goes through the reasons to recompute, in the order of their precedence.
    async fn approach<'a>(&'a self, compiled: &'a Compiled, key: &Key, key_was_given: bool) -> Result<Approach<'a>> {
        let recompute = |reason| Ok(Approach::Recompute(reason));
        let (Some(old), Some(cursor)) = (&self.writing.old, &self.cursor) else { return recompute(Reason::FirstRun) };
        let is_as_left = old.position() == cursor.output;
        if cursor.fingerprint != compiled.fingerprint || (is_as_left && key_was_given && old.layout.key != *key) {
            return recompute(Reason::DefinitionChanged);
        }
        let mut changes = Vec::new();
        for (at, input) in self.inputs.iter().enumerate() {
            let since = cursor.inputs.get(at).ok_or_else(|| error!(Corrupt, "its cursor lacks the input {}", input.name))?;
            match input.line.changes(&input.name, &input.table, *since).await? {
                Some(change) => changes.push(change),
                None => return recompute(Reason::SourceReplaced),
            }
        }
        if !is_as_left {
            return recompute(Reason::OutputModified);
        }
        // The same text can come to mean something else, with a new version of DataFusion or a source's new key.
        let has_state = |(name, schema)| self.states.get(name).is_some_and(|state: &Arc<Table>| state.schema() == schema);
        if old.layout.key != *key
            || *old.schema() != compiled.schema
            || !compiled.tree.iter().flat_map(Tree::states).all(has_state)
        {
            return recompute(Reason::DefinitionChanged);
        }
        for (change, &share) in changes.iter().zip(&self.terminal.shares) {
            if change.exceed(&self.writing.io, share).await? {
                return recompute(Reason::OverThreshold);
            }
        }
        match &compiled.tree {
            _ if !self.terminal.ivm => recompute(Reason::Requested),
            Ok(tree) => Ok(Approach::Follow { old, tree, changes }),
            Err(_) => recompute(Reason::NotIncremental),
        }
    }

    async fn follow(
        &self,
        old: &Arc<Table>,
        tree: &Tree,
        inputs: &[Arc<Table>],
        changes: &[Changes],
    ) -> Result<(Edited, States)> {
        let io = &self.writing.io;
        let mut pass = Pass { tree, io, inputs, states: self.states.clone(), key_filter: self.terminal.key_filter };
        let change = pass.run(changes).await?;
        let change = change.with_rows(conform(change.rows(), &old.layout.columns(), old.schema())?);
        Ok((io.apply(old, &change, Retractions::Derived).await?, pass.states))
    }

    async fn recompute(&self, compiled: &Compiled, key: Key, inputs: &[Arc<Table>]) -> Result<(Edited, States)> {
        let Writing { run, io, .. } = &self.writing;
        let (session, tree) = (&run.engine.session, compiled.tree.as_ref().ok());
        let mut recompute = Recompute { session, io, inputs, tree, folder: &run.line.folder, states: States::new() };
        let (schema, columns) = (compiled.schema.clone(), Vec::from_iter(0..compiled.schema.fields().len()));
        let rows = recompute.run(&compiled.plan).await?.map(move |rows| conform(&rows?, &columns, &schema));
        Ok((self.writing.merge(key, compiled.schema.clone(), rows.boxed()).await?, recompute.states))
    }
}
