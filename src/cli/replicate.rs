//! `replicate`: a pond's tables from a PostgreSQL server's.

use std::time::{Duration, Instant};

use clap::Args;
use serde_json::json;

use super::arguments::period;
use super::print::Style;
use super::reply::Reply;
use crate::{Catchment, Replication, ReplicationReport, Result};

/// For people, the runs of this long are summed up in one line.
const SUMMARY: Duration = Duration::from_secs(5);

#[derive(Args, Clone)]
pub(super) struct ReplicateFlags {
    /// The pond to replicate into.
    pond: String,
    /// The database, as postgres://USER@HOST/DATABASE. The password can be in PGPASSWORD.
    url: String,
    /// A table to add, by its name in PostgreSQL. The list is saved, so later commands can leave it out.
    #[arg(long = "table", value_name = "SCHEMA.TABLE[=NAME]", num_args = 1..)]
    tables: Vec<String>,
    /// Catch up and exit. Without it, replicate until interrupted.
    #[arg(long)]
    once: bool,
    /// The shortest time between two commits. [default: 250ms]
    #[arg(long, value_name = "DURATION", value_parser = period)]
    interval: Option<Duration>,
    /// The name of the replication slot and of the publication.
    #[arg(long, value_name = "NAME")]
    slot: Option<String>,
    /// Start from a new slot, and copy every table again.
    #[arg(long)]
    new_snapshot: bool,
    /// Drop the slot and the publication. The tables remain as ordinary tables.
    #[arg(long, conflicts_with_all = ["tables", "once", "interval", "new_snapshot"])]
    drop_slot: bool,
}

impl ReplicateFlags {
    pub(super) fn follows(&self) -> bool {
        !self.once && !self.drop_slot
    }

    fn request(&self, catchment: &Catchment) -> Replication {
        let add = |request: Replication, table: &String| match table.rsplit_once('=').filter(|(_, name)| !name.contains('"')) {
            Some((table, name)) => request.table_as(table, name),
            None => request.table(table),
        };
        let request = self.tables.iter().fold(catchment.replicate(&self.pond, &self.url), add);
        let request = self.slot.iter().fold(request, |request, slot| request.slot(slot));
        let request = self.interval.into_iter().fold(request, Replication::interval);
        if self.new_snapshot { request.new_snapshot() } else { request }
    }
}

fn reply(report: ReplicationReport) -> Reply {
    let mut fields = json!(report);
    fields.as_object_mut().map(|fields| fields.remove("warnings"));
    Reply::Partial(Box::new(Reply::Shown(report.to_string(), fields)), report.warnings)
}

pub(super) async fn replicate(catchment: &Catchment, flags: ReplicateFlags, style: Style) -> Result<Reply> {
    let request = flags.request(catchment);
    if flags.once {
        return request.catch_up().await.map(reply);
    } else if flags.drop_slot {
        let dropped = Reply::Shown(format!("{} is no longer replicated", flags.pond), json!({"pond": flags.pond}));
        return Ok(Reply::Partial(Box::new(dropped), request.drop_slot().await?));
    }
    // `None` until a line has been printed since connecting.
    let (mut unshown, mut shown) = (ReplicationReport::default(), None::<Instant>);
    let show = |news: Result<ReplicationReport>| match news {
        Ok(report) => {
            let is_due = style == Style::Json || !report.copied.is_empty() || shown.is_some_and(|at| at.elapsed() >= SUMMARY);
            unshown.absorb(report);
            if shown.is_none() || (is_due && !unshown.is_idle()) {
                style.print(Ok(reply(std::mem::take(&mut unshown))));
                shown = Some(Instant::now());
            }
        }
        Err(error) => {
            style.print(Err(crate::Error::new(error.kind(), format!("{error}; trying again"))));
            shown = None;
        }
    };
    let Err(error) = request.follow(show).await;
    Err(error)
}
