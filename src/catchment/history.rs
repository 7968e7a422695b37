//! The reports of runs: past ones from the log and the journal, and live ones for subscribers.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::JournalNote;
use crate::error::{Error, ErrorKind, Result};
use crate::run::Report;
use crate::storage::Catalog;

#[derive(Default)]
pub(super) struct Subscribers(Mutex<Vec<mpsc::UnboundedSender<Report>>>);

impl Subscribers {
    pub(super) fn add(&self) -> Events {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.0.lock().push(sender);
        Events(receiver)
    }

    pub(super) fn tell(&self, report: &Report) {
        self.0.lock().retain(|subscriber| subscriber.send(report.clone()).is_ok());
    }
}

/// The report of each run as it ends, from [`Catchment::events`](crate::Catchment::events). It is a [`Stream`] too.
///
/// Reports wait in memory until they are read, so none is lost and no run is delayed.
#[derive(Debug)]
pub struct Events(mpsc::UnboundedReceiver<Report>);

impl Events {
    /// The next report, or `None` once the catchment and all its clones are dropped.
    pub async fn recv(&mut self) -> Option<Report> {
        self.next().await
    }
}

impl Stream for Events {
    type Item = Report;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Report>> {
        self.0.poll_recv(context)
    }
}

pub(super) async fn history(catalog: &Catalog, pond: &str, limit: usize) -> Result<Vec<Report>> {
    let (line, _) = catalog.highest(pond).await?;
    let (mut number, state) = (line.notes().await?, line.latest().await?);
    let (mut note, mut sequence, mut reports) = (line.note::<JournalNote>(number).await?, state.sequence, Vec::new());
    let before_first = state.wiped.max(line.first_record().await? - 1);
    while reports.len() < limit {
        if let Some(later) = note.take_if(|note| note.place() >= sequence) {
            reports.extend(later.report);
            number -= 1;
            note = line.note(number).await?;
        } else if sequence > before_first {
            let report = line.report(sequence).await?.map(serde_json::from_value::<Report>).transpose();
            let damaged = |error| Error::caused(ErrorKind::Corrupt, error).within(format_args!("run {sequence} of {pond}"));
            reports.extend(report.map_err(damaged)?);
            sequence -= 1;
        } else {
            break;
        }
    }
    Ok(reports)
}
