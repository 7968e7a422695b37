//! Brings a trickle's table up to date: from its inputs' changes, or for a stated reason by a recompute.

use std::sync::Arc;
use std::time::Instant;

use super::append::{Appending, OnConflict};
use super::key::{self, Key};
use super::recompute::Venue;
use super::staging::state_table;
use super::writing::{Writing, with_stamp};
use super::{Choices, Input, KeyChoice, Reason, Run, Strategy, WriteReport};
use crate::definition::{Compiled, DROPLOG, Definition, Reference};
use crate::error::{Result, error, fail};
use crate::plan::{Hidden, Pass, States, Tree};
use crate::storage::{Changes, Cursor, Edited, Gap, Kind, Recipe, Retractions, Shape, Table, conform};
use crate::zset::ZSet;

/// A trickle, and where and how to store it.
#[derive(Debug)]
pub(crate) struct Terminal {
    pub(crate) definition: Definition,
    /// The `p` of each site.
    pub(crate) shares: Vec<f64>,
    pub(crate) table: String,
    /// `None` for a merge.
    pub(crate) append: Option<OnConflict>,
    pub(crate) choices: Choices,
    pub(crate) revision: Option<String>,
    pub(crate) ivm: bool,
    pub(crate) key_filter: bool,
    pub(crate) strict: bool,
    pub(crate) must_prove: bool,
    /// Conditions that its caller has proved.
    pub(crate) proved: Vec<String>,
}

struct Maintained {
    edited: Edited,
    droplog: Option<Arc<Table>>,
    states: States,
    strategy: Strategy,
    reason: Option<Reason>,
    construct: Option<String>,
    cursor: Cursor,
    steps: Option<serde_json::Value>,
    venue: Venue,
}

impl Run {
    /// `sources` are the tables that the definition reads, each with its site.
    #[tracing::instrument(skip_all, fields(table = terminal.table))]
    pub(crate) async fn maintain(self: &Arc<Self>, terminal: Terminal, sources: Vec<(Reference, usize)>) -> Result<WriteReport> {
        let (started, name) = (Instant::now(), self.output_name(&terminal.table)?);
        let maintained = async {
            let inputs = self.inputs(&terminal, &sources, &name).await?;
            let (origins, mounts) = (inputs.iter().map(Input::origin).collect(), &self.shared.terms.pins.mounts);
            let read = inputs.iter().map(|input| (input.origin(), mounts.url(input.home.name()))).collect();
            let _turn = self.turn_to_write(&name).await?;
            let task = self.maintenance(&name, terminal, inputs, &sources)?;
            let (io, old) = (task.writing.io.clone(), task.writing.old.clone());
            let Maintained { edited, droplog, states, strategy, reason, construct, cursor, steps, venue } =
                self.engine.workers.run(async move { task.run().await }).await?;
            let report = WriteReport {
                strategy: Some(strategy),
                reason,
                construct,
                cluster: venue.cluster,
                warning: venue.warning,
                ..WriteReport::new(&name, old.as_deref(), &edited, &io, started)
            };
            let mut staged = self.staged()?;
            let report = staged.put(edited.table, report)?;
            staged.trace(self.line.origin(&name), origins);
            staged.forget_cursor(&name);
            staged.state.cursors.insert(name.clone(), Arc::new(cursor));
            staged.state.recipes.insert(name.clone(), Arc::new(Recipe { steps, inputs: read }));
            staged.state.tables.extend(states.into_iter().map(|(own, table)| (state_table(&name, &own), table)));
            staged.state.tables.extend(droplog.map(|table| (format!("{name}{DROPLOG}"), table)));
            Ok(report)
        };
        maintained.await.map_err(|error: crate::Error| error.within(format_args!("{}.{name}", self.line.pond)))
    }

    /// Checks a terminal as [`maintain`](Self::maintain) does, and stages its table with no rows, for later ones to be planned over.
    pub(crate) async fn sketch(
        self: &Arc<Self>,
        terminal: Terminal,
        sources: &[(Reference, usize)],
    ) -> Result<(Arc<Compiled>, Vec<Input>)> {
        let name = self.output_name(&terminal.table)?;
        let sketched = async {
            let inputs = self.inputs(&terminal, sources, &name).await?;
            let task = self.maintenance(&name, terminal, inputs, sources)?;
            let goal = task.goal()?;
            let empty = task.writing.fresh(goal.shape)?;
            self.staged()?.put(empty, WriteReport::idle(&name))?;
            Ok((goal.compiled, task.inputs))
        };
        sketched.await.map_err(|error: crate::Error| error.within(format_args!("{}.{name}", self.line.pond)))
    }

    fn maintenance(
        self: &Arc<Self>,
        name: &str,
        terminal: Terminal,
        inputs: Vec<Input>,
        sources: &[(Reference, usize)],
    ) -> Result<Maintenance> {
        let (writing, shares) = (Writing::new(self, name)?, sources.iter().map(|&(_, site)| terminal.shares[site]).collect());
        let state = &self.staged()?.state;
        let cursor = state.cursors.get(name).cloned();
        let names = cursor.iter().flat_map(|cursor| &cursor.states);
        let states = names.filter_map(|own| Some((own.clone(), state.tables.get(&state_table(name, own))?.clone()))).collect();
        Ok(Maintenance { writing, terminal, inputs, shares, cursor, states })
    }

    async fn inputs(&self, terminal: &Terminal, sources: &[(Reference, usize)], output: &str) -> Result<Vec<Input>> {
        if let Some(share) = terminal.shares.iter().find(|share| !(0.0..=1.0).contains(*share)) {
            fail!(Plan, "p is a share from 0 to 1, not {share}");
        }
        let mut inputs = Vec::new();
        for (reference, _) in sources {
            if self.source_of(reference).is_none() && reference.owner() == output {
                fail!(Plan, "a trickle cannot read its own output");
            }
            inputs.push(self.follow(reference).await?);
        }
        Ok(inputs)
    }

    /// A definition over its inputs as they stand. Nothing is recorded of having read them.
    pub(crate) async fn compile(&self, definition: &Definition, sources: &[(Reference, usize)]) -> Result<Arc<Compiled>> {
        self.plan(definition.clone(), false, &self.read_all(sources).await?)
    }

    pub(super) async fn read_all(&self, sources: &[(Reference, usize)]) -> Result<Vec<Input>> {
        let mut inputs = Vec::new();
        for (reference, _) in sources {
            inputs.push(self.read(reference).await?);
        }
        Ok(inputs)
    }
}

pub(super) struct Maintenance {
    pub(super) writing: Writing,
    pub(super) terminal: Terminal,
    pub(super) inputs: Vec<Input>,
    /// The `p` of each input.
    shares: Vec<f64>,
    cursor: Option<Arc<Cursor>>,
    states: States,
}

/// What the terminal asks for.
pub(super) struct Goal {
    pub(super) compiled: Arc<Compiled>,
    fingerprint: String,
    pub(super) shape: Shape,
    key_was_given: bool,
    proved: Vec<String>,
}

enum Approach<'a> {
    Follow { old: &'a Arc<Table>, tree: &'a Tree, changes: Vec<Changes> },
    Recompute(Reason),
}

impl Maintenance {
    async fn run(&self) -> Result<Maintained> {
        let (Self { writing, terminal, .. }, goal) = (self, self.goal()?);
        let approach = self.approach(&goal).await?;
        let remedy = match approach {
            Approach::Recompute(Reason::DefinitionChanged) => "its definition has changed, so rebuild it to start again",
            _ => "use merge, or fail_on_conflict(false) to drop such rows, or rebuild it to start again",
        };
        // An expired row may be older than the conditions of its table, on which the proofs rest.
        let has_expired_rows = matches!(&approach, Approach::Follow { changes, .. } if changes.iter().any(Changes::spares_any));
        let mut appending = terminal.append.map(|on_conflict| Appending { writing, on_conflict, remedy, dropped: vec![] });
        let mut venue = Venue::default();
        let (strategy, reason, edited, states) = match approach {
            Approach::Follow { old, changes, .. } if changes.iter().all(Changes::is_empty) => {
                (Strategy::Unchanged, None, Edited::unchanged(old), self.states.clone())
            }
            Approach::Follow { old, tree, changes } => {
                let (change, states) = self.follow(old, tree, &changes).await?;
                let edited = match &mut appending {
                    Some(appending) => appending.follow(old, &change).await?,
                    None => writing.io.apply(old, &change, Retractions::Derived).await?,
                };
                (Strategy::Incremental, None, edited, states)
            }
            Approach::Recompute(reason) => {
                let (edited, states);
                (edited, states, venue) = self.recompute(&goal, &mut appending).await?;
                (Strategy::Comprehensive, Some(reason), edited, states)
            }
        };
        let edited =
            writing.finish_knowing(edited, &goal.shape.options, if has_expired_rows { &[] } else { &goal.proved }).await?;
        let droplog = match appending {
            Some(appending) => appending.log(&edited.table).await?,
            None => None,
        };
        if goal.compiled.tree.iter().flat_map(Tree::states).any(|state| !states.contains_key(&state.name)) {
            fail!(Plan, "the recompute left out an operator's state, which is a fault in Millpond");
        }
        let cursor = Cursor {
            fingerprint: goal.fingerprint,
            inputs: self.inputs.iter().map(|input| input.table.position()).collect(),
            output: edited.table.position(),
            states: goal.compiled.tree.iter().flat_map(Tree::states).map(|state| state.name.clone()).collect(),
            key_was_given: goal.key_was_given,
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
        })
    }

    fn goal(&self) -> Result<Goal> {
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

    /// Goes through the reasons to recompute, in the order of their precedence.
    async fn approach<'a>(&'a self, goal: &'a Goal) -> Result<Approach<'a>> {
        let (recompute, appends) = (|reason| Ok(Approach::Recompute(reason)), self.terminal.append.is_some());
        let (Some(old), Some(cursor)) = (&self.writing.old, &self.cursor) else { return recompute(Reason::FirstRun) };
        let (is_as_left, has_key) = (old.position() == cursor.output, old.layout.key == goal.shape.key);
        if cursor.fingerprint != goal.fingerprint || (is_as_left && goal.key_was_given && !has_key) {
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
        if !has_key || *old.schema() != goal.shape.schema || !goal.compiled.tree.iter().flat_map(Tree::states).all(has_state) {
            return recompute(Reason::DefinitionChanged);
        }
        for (change, &share) in changes.iter().zip(&self.shares).filter(|_| !appends) {
            if change.exceed(&self.writing.io, share).await? {
                return recompute(Reason::OverThreshold);
            }
        }
        match &goal.compiled.tree {
            _ if !self.terminal.ivm => recompute(Reason::Requested),
            Ok(tree) => Ok(Approach::Follow { old, tree, changes }),
            Err(_) => recompute(Reason::NotIncremental),
        }
    }

    /// The change of the output's visible columns, and the states after it.
    async fn follow(&self, old: &Table, tree: &Tree, inputs: &[Changes]) -> Result<(ZSet, States)> {
        let key = old.layout.key.as_ref().filter(|_| self.terminal.append == Some(OnConflict::Forget));
        let (io, spine) = (&self.writing.io, key.map(|key| tree.spine(key)).unwrap_or_default());
        let mut pass = Pass { tree, io, inputs, states: self.states.clone(), key_filter: self.terminal.key_filter, spine };
        let change = pass.run().await?;
        Ok((change.with_rows(conform(change.rows(), &old.layout.visible_columns(), &old.layout.visible())?), pass.states))
    }
}
