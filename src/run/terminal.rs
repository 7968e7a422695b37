//! A terminal within its run: it finds the inputs, has the table maintained, and stages what comes of that.

use std::sync::Arc;
use std::time::Instant;

use super::append::OnConflict;
use super::dialect::{KEPT_ROWS, Retyped};
use super::maintain::{Maintained, Maintenance};
use super::staging::state_table;
use super::writing::Writing;
use super::{Choices, Input, Run, WriteReport};
use crate::definition::{Compiled, DROPLOG, Definition, Reference};
use crate::error::{Result, fail};
use crate::storage::Recipe;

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
            let mut task = self.maintenance(&name, terminal, inputs, &sources)?;
            task.awaits = self.awaited(task.cursor.as_deref(), &sources).await?;
            let (io, old) = (task.writing.io.clone(), task.writing.old.clone());
            let Maintained { edited, droplog, states, strategy, reason, construct, cursor, steps, venue, retyped, keeps_rows } =
                self.engine.workers.run(async move { task.run().await }).await?;
            let mut report = WriteReport {
                strategy: Some(strategy),
                reason,
                construct,
                cluster: venue.cluster,
                warning: venue.warning,
                ..WriteReport::new(&name, old.as_deref(), &edited, &io, started)
            };
            let mut staged = self.staged()?;
            let warnings = keeps_rows.then(|| KEPT_ROWS.to_owned()).into_iter().chain(retyped.iter().map(Retyped::warning));
            warnings.for_each(|warning| report.warn(warning));
            staged.retyped.extend(retyped.into_iter().map(|change| (name.clone(), change)));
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
        let (cursor, recipe) = (state.cursors.get(name).cloned(), state.recipes.get(name).cloned());
        let names = cursor.iter().flat_map(|cursor| &cursor.states);
        let states = names.filter_map(|own| Some((own.clone(), state.tables.get(&state_table(name, own))?.clone()))).collect();
        Ok(Maintenance { writing, terminal, inputs, shares, cursor, recipe, awaits: Default::default(), states })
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
}
