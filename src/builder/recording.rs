//! What a pond keeps of its terminals when it records them instead of running them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::json::{CapturedColumn, Chain};
use crate::arguments::Condition;
use crate::definition::{Op, Reference};
use crate::error::{Result, fail};
use crate::options::Options;
use crate::run::{Run, WriteReport};
use crate::storage::OutsideAddress;
use crate::view::View;

pub(crate) struct Recording {
    /// The run in which the trickles are planned. It is never published.
    pub(crate) run: Arc<Run>,
    recorded: Mutex<Recorded>,
    /// What `was_changed` answers for each table, in the order that they are first asked about. Further answers are `false`.
    answers: Vec<bool>,
    asked: Mutex<Vec<String>>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Recorded {
    pub(super) chains: Vec<Chain>,
    /// For each chain: its fingerprint, and the tables that its names resolved to.
    pub(super) meanings: Vec<(String, Vec<Reference>)>,
    pub(super) schemas: BTreeMap<String, Vec<CapturedColumn>>,
    /// The URL of each outside source that is read.
    pub(super) folders: BTreeMap<String, OutsideAddress>,
}

impl Recording {
    pub(crate) fn new(run: &Arc<Run>, answers: Vec<bool>) -> Arc<Self> {
        Arc::new(Self { run: run.clone(), recorded: Mutex::default(), answers, asked: Mutex::default() })
    }

    pub(super) async fn record(&self, view: View, sources: Vec<(Reference, usize)>) -> Result<WriteReport> {
        let (mut options, shares) =
            (Box::new(Options { table: Some(view.table.clone()), ..view.options.clone() }), view.shares.clone());
        let conditions = options.ensures.as_deref().map(Condition::texts).transpose()?;
        options.ensures = conditions.map(|texts| texts.into_iter().map(Condition::from).collect());
        if options.key_is_optional.take() == Some(true) {
            fail!(NonCapturable, "a plan cannot say that a key is optional; state it, or say keyless");
        }
        let (end, name) = (if view.appends { Op::Append } else { Op::Merge }, self.run.output_name(&view.table)?);
        let (compiled, inputs) = view.sketch(&self.run, &sources).await?;
        let chain = compiled.definition.to_ops(&mut shares.into_iter());
        let mut chain = chain.map_err(|error| error.within(format_args!("{}.{name}", self.run.line.pond)))?;
        chain.push(end(options));

        let mut recorded = self.recorded.lock();
        for ((reference, _), input) in sources.iter().zip(inputs) {
            let Some(source) = self.run.source_of(reference) else { continue };
            recorded.schemas.insert(reference.to_string(), CapturedColumn::all(&input.table.layout.visible()));
            recorded.folders.extend(self.run.outside().address(source).map(|address| (source.to_owned(), address)));
        }
        recorded.chains.push(chain);
        recorded.meanings.push((compiled.fingerprint.clone(), sources.into_iter().map(|(reference, _)| reference).collect()));
        Ok(WriteReport::idle(&name))
    }

    pub(super) fn was_changed(&self, table: &str) -> bool {
        let mut asked = self.asked.lock();
        let at = asked.iter().position(|earlier| earlier == table).unwrap_or_else(|| {
            asked.push(table.to_owned());
            asked.len() - 1
        });
        self.answers.get(at) == Some(&true)
    }

    /// What was recorded, and the `was_changed` answers for the next path through the ripple that is yet to be tried.
    pub(crate) fn finish(&self) -> (Recorded, Option<Vec<bool>>) {
        let mut answers = self.answers.clone();
        answers.resize(self.asked.lock().len(), false);
        let next = answers.iter().rposition(|answer| !answer).map(|last_no| [&answers[..last_no], &[true]].concat());
        (std::mem::take(&mut *self.recorded.lock()), next)
    }
}
