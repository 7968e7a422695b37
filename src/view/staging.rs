//! A view within its run: resolves the inputs, refreshes the table, and stages the result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::DateTime;
use futures::future::{join, join_all, try_join_all};

use super::dialect::{KEPT_ROWS, awaited};
use super::{OnConflict, Refresh, Refreshed, history};
use crate::definition::{Compiled, DROPLOG, Definition, Reference};
use crate::error::{Result, fail};
use crate::options::Options;
use crate::run::{Input, OperatorReport, Retyped, Run, WriteReport, state_table};
use crate::storage::{Kind, Recipe};
use crate::telemetry;
use crate::write::{TableWrite, options_after};

/// A trickle, and where and how to store it.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub(crate) definition: Definition,
    /// The `p` of each site, which is a start or a `sql` step.
    pub(crate) shares: Vec<Option<f64>>,
    pub(crate) table: String,
    pub(crate) appends: bool,
    pub(crate) options: Options,
    /// The conditions that the caller has already proved.
    pub(crate) proved: Vec<String>,
    /// Whether it is the refresh of a materialized view that SQL has created.
    pub(crate) is_stored: bool,
}

impl View {
    /// `None` for a merge.
    pub(super) fn on_conflict(&self) -> Option<OnConflict> {
        self.appends.then_some(match (self.options.fail_on_conflict, self.options.log_drops) {
            (Some(false), Some(false)) => OnConflict::Forget,
            (Some(false), _) => OnConflict::Log,
            _ => OnConflict::Fail,
        })
    }

    pub(crate) fn keeps_history(&self) -> bool {
        self.options.history == Some(true)
    }

    pub(crate) fn keeps_expired(&self) -> bool {
        self.options.keep_expired == Some(true)
    }

    /// Whether it ignores the expiry of its inputs' rows. A recompute would then give other rows, so none is done for cost.
    pub(super) fn spares_expired(&self) -> bool {
        self.appends || self.keeps_expired()
    }

    pub(crate) fn check_options(&self) -> Result<()> {
        let (table, Options { pk, keyless, fail_on_conflict, log_drops, latest_by, delete_when, .. }) =
            (&self.table, &self.options);
        if pk.is_some() && *keyless == Some(true) {
            fail!(Plan, "{table} cannot both have a pk and be keyless");
        } else if !self.appends && fail_on_conflict.or(*log_drops).is_some() {
            fail!(Plan, "{table} is a merge, and only an append takes fail_on_conflict and log_drops");
        } else if self.appends && (self.keeps_history() || self.keeps_expired()) {
            fail!(Plan, "{table} is an append, and only a merge takes history and keep_expired");
        } else if latest_by.is_some() || delete_when.is_some() {
            fail!(Plan, "only an upsert takes latest_by and delete_when");
        }
        self.options.retain_t().map(drop)
    }

    /// Each condition that the table would have, and whether it is proved.
    pub(crate) async fn verdicts(&self, run: &Run, sources: &[(Reference, usize)]) -> Result<Vec<(String, bool)>> {
        let (inputs, appends) = (run.read_all(sources).await?, self.appends);
        let (compiled, kind) =
            (run.plan(self.definition.clone(), appends, &inputs)?, if appends { Kind::Append } else { Kind::Merge });
        let old = run.staged()?.state.tables.get(&run.output_name(&self.table)?).cloned();
        let schema = if self.keeps_history() { history::schema(&compiled.schema, None)? } else { compiled.schema.clone() };
        let conditions = options_after(&self.options, old.as_deref(), kind, &schema)?.conditions;
        let proved = run.engine.proved(&compiled, &inputs, if self.keeps_history() { &[] } else { &conditions }, appends)?;
        Ok(conditions.into_iter().map(|text| (text.clone(), proved.contains(&text))).collect())
    }

    /// `sources` are the tables that the definition reads, each with its site.
    #[tracing::instrument(skip_all, fields(table = self.table, rows_read, rows_decoded, bytes_read))]
    pub(crate) async fn maintain(self, run: &Arc<Run>, sources: Vec<(Reference, usize)>) -> Result<WriteReport> {
        let (started, name) = (Instant::now(), run.output_name(&self.table)?);
        let maintained = async {
            let inputs = self.inputs(run, &sources, &name).await?;
            let vouched = try_join_all(Vec::from_iter(inputs.iter().cloned().map(Input::vouch)));
            let (origins, outside) = (inputs.iter().map(Input::origin).collect(), run.outside());
            let read = inputs.iter().map(|input| (input.origin(), outside.address(input.home.name()))).collect();
            let _turn = run.turn_to_write(&name).await?;
            if !self.is_stored {
                run.staged()?.check_writable(&name)?;
            }
            let mut task = self.refresh(run, &name, inputs, &sources)?;
            task.awaits = awaited(run, task.cursor.as_deref(), &sources).await?;
            let (io, old) = (task.write.io.clone(), task.write.old.clone());
            let (engine, shown) = (run.engine.clone(), format!("{}.{name}", run.line.pond));
            let refresh = async move {
                let _refreshing = engine.storage.progress.begin_refresh(shown);
                task.run().await
            };
            let (vouched, refreshed) = join(vouched, run.engine.workers.run(refresh)).await;
            let Refreshed {
                edited,
                droplog,
                states,
                strategy,
                reason,
                estimates,
                construct,
                cursor,
                steps,
                ran_on,
                retyped,
                keeps_rows,
                oldest,
            } = vouched.and(refreshed)?;
            if !run.is_rehearsal {
                let lag =
                    oldest.and_then(|oldest| u64::try_from((run.engine.clock)().timestamp_micros().saturating_sub(oldest)).ok());
                telemetry::refreshed(&run.line.pond, &name, strategy, lag.map(Duration::from_micros));
            }
            io.meter().cost().record(&tracing::Span::current());
            cursor.clock.into_iter().for_each(|validity| run.note_validity(validity));
            let mut report = WriteReport {
                due: cursor.clock.and_then(|validity| DateTime::from_timestamp_micros(validity.until)),
                strategy: Some(strategy),
                reason,
                estimates,
                construct,
                cluster: ran_on.cluster,
                warning: ran_on.warning,
                operators: io.meter().parts("Write").into_iter().map(OperatorReport::new).collect(),
                ..WriteReport::new(&name, old.as_deref(), &edited, &io, started)
            };
            let mut staged = run.staged()?;
            let warnings = keeps_rows.then(|| KEPT_ROWS.to_owned()).into_iter().chain(retyped.iter().map(Retyped::warning));
            warnings.for_each(|warning| report.warn(warning));
            staged.retyped.extend(retyped.into_iter().map(|change| (name.clone(), change)));
            let report = staged.put(edited.table, report)?;
            staged.trace(run.line.origin(&name), origins);
            staged.forget_cursor(&name);
            staged.state.cursors.insert(name.clone(), Arc::new(cursor));
            staged.state.recipes.insert(name.clone(), Arc::new(Recipe { steps, inputs: read }));
            staged.state.tables.extend(states.into_iter().map(|(own, table)| (state_table(&name, &own), table)));
            staged.state.tables.extend(droplog.map(|table| (format!("{name}{DROPLOG}"), table)));
            Ok(report)
        };
        maintained.await.map_err(|error: crate::Error| error.within(format_args!("{}.{name}", run.line.pond)))
    }

    /// Validates the view as `maintain` does, and stages its table with no rows, so that later views can be planned over it.
    pub(crate) async fn sketch(self, run: &Arc<Run>, sources: &[(Reference, usize)]) -> Result<(Arc<Compiled>, Vec<Input>)> {
        let name = run.output_name(&self.table)?;
        let sketched = async {
            let inputs = self.inputs(run, sources, &name).await?;
            try_join_all(Vec::from_iter(inputs.iter().cloned().map(Input::vouch))).await?;
            let task = self.refresh(run, &name, inputs, sources)?;
            let target = task.target()?;
            let empty = task.write.fresh(target.shape)?;
            run.staged()?.put(empty, WriteReport::idle(&name))?;
            Ok((target.compiled, task.inputs))
        };
        sketched.await.map_err(|error: crate::Error| error.within(format_args!("{}.{name}", run.line.pond)))
    }

    fn refresh(self, run: &Arc<Run>, name: &str, inputs: Vec<Input>, sources: &[(Reference, usize)]) -> Result<Refresh> {
        let (write, shares) = (TableWrite::new(run, name)?, sources.iter().map(|&(_, site)| self.shares[site]).collect());
        let state = &run.staged()?.state;
        let (cursor, recipe) = (state.cursors.get(name).cloned(), state.recipes.get(name).cloned());
        let names = cursor.iter().flat_map(|cursor| &cursor.states);
        let states = names.filter_map(|own| Some((own.clone(), state.tables.get(&state_table(name, own))?.clone()))).collect();
        Ok(Refresh { write, view: self, inputs, shares, cursor, recipe, awaits: Default::default(), states })
    }

    /// The caller has to [vouch](Input::vouch) for them, which it can do alongside its own reads.
    async fn inputs(&self, run: &Run, sources: &[(Reference, usize)], output: &str) -> Result<Vec<Input>> {
        if let Some(share) = self.shares.iter().flatten().find(|share| !(0.0..=1.0).contains(*share)) {
            fail!(Plan, "p has to be a fraction from 0 to 1, not {share}");
        }
        if sources.iter().any(|(reference, _)| run.source_of(reference).is_none() && reference.owner() == output) {
            fail!(Plan, "a view cannot read its own table");
        }
        join_all(Vec::from_iter(sources.iter().map(|(reference, _)| run.follow_unvouched(reference)))).await.into_iter().collect()
    }
}
