//! What a pond keeps of its terminals when it records them instead of running them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::json::{Chain, Column};
use super::stored;
use crate::definition::{Op, Reference};
use crate::error::Result;
use crate::run::{Run, Terminal, WriteReport};

pub(crate) struct Recording {
    /// The run in which the trickles are planned. It is never published.
    pub(crate) run: Arc<Run>,
    recorded: Mutex<Recorded>,
    /// What `was_changed` says of each table that it is asked about, in the order of asking. Past their end it says no.
    answers: Vec<bool>,
    asked: Mutex<Vec<String>>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Recorded {
    pub(super) chains: Vec<Chain>,
    /// Of each chain: its fingerprint, and the tables that its names meant.
    pub(super) meanings: Vec<(String, Vec<Reference>)>,
    pub(super) schemas: BTreeMap<String, Vec<Column>>,
    /// The URL of each outside source that is read.
    pub(super) folders: BTreeMap<String, String>,
}

impl Recording {
    pub(crate) fn new(run: &Arc<Run>, answers: Vec<bool>) -> Arc<Self> {
        Arc::new(Self { run: run.clone(), recorded: Mutex::default(), answers, asked: Mutex::default() })
    }

    pub(super) async fn record(&self, terminal: Terminal, sources: Vec<(Reference, usize)>) -> Result<WriteReport> {
        let (options, shares) = (Box::new(stored::Terminal::of(&terminal)?), terminal.shares.clone());
        let (end, name) =
            (terminal.append.map_or(Op::Merge as fn(_) -> _, |_| Op::Append), self.run.output_name(&terminal.table)?);
        let (compiled, inputs) = self.run.sketch(terminal, &sources).await?;
        let chain = compiled.definition.to_ops(&mut shares.into_iter());
        let mut chain = chain.map_err(|error| error.within(format_args!("{}.{name}", self.run.line.pond)))?;
        chain.push(end(options));

        let mut recorded = self.recorded.lock();
        for ((reference, _), input) in sources.iter().zip(inputs) {
            let Some(source) = self.run.source_of(reference) else { continue };
            recorded.schemas.insert(reference.to_string(), Column::all(&input.table.layout.visible()));
            recorded.folders.extend(self.run.shared.terms.pins.mounts.url(source).map(|url| (source.to_owned(), url)));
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

    /// What was recorded, and the answers that lead down the next path not yet taken, if there is one.
    pub(crate) fn finish(&self) -> (Recorded, Option<Vec<bool>>) {
        let mut answers = self.answers.clone();
        answers.resize(self.asked.lock().len(), false);
        let next = answers.iter().rposition(|answer| !answer).map(|last_no| [&answers[..last_no], &[true]].concat());
        (std::mem::take(&mut *self.recorded.lock()), next)
    }
}
