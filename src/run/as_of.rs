//! The ponds that a query reads as of an earlier run.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::{Home, Pinned};
use crate::error::{Result, fail};
use crate::storage::{Snapshot, split_major};

/// A point in a pond's history, for [`as_of`](crate::Statement::as_of). A run's number or a time makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::From)]
pub enum Moment {
    /// Just after the [run](crate::Report::run) of this number.
    Run(u64),
    /// Just after the last run that had been committed by then.
    Time(DateTime<Utc>),
}

#[derive(Clone, Default)]
pub(crate) struct AsOf {
    pasts: Vec<EarlierRun>,
    /// By the name of each line that is read: the run as of which it is read, or `None` for the latest.
    read: HashMap<String, Option<Moment>>,
}

#[derive(Clone)]
struct EarlierRun {
    pond: String,
    run: Moment,
    state: Option<Arc<Snapshot>>,
}

impl AsOf {
    pub(crate) fn add(&mut self, pond: String, run: Moment) {
        self.pasts.retain(|past| past.pond != pond);
        self.pasts.push(EarlierRun { pond, run, state: None });
    }

    /// Takes the pond that the query calls `name` back to its `as_of` run. One given as `sales_v2` matches under any name.
    pub(crate) async fn rewind(&mut self, name: &str, pinned: Pinned) -> Result<Pinned> {
        let Home::Line(own) = &pinned.home else { return Ok(pinned) };
        let means = |past: &&mut EarlierRun| match split_major(&past.pond) {
            (pond, Some(major)) => pond == own.pond && major == own.major,
            (pond, None) => pond == name,
        };
        let (past, line) = (self.pasts.iter_mut().find(means), own.name());
        let run = past.as_ref().map(|past| past.run);
        if self.read.insert(line.clone(), run).is_some_and(|other| other != run) {
            fail!(Plan, "the query would read {line} as of two runs, under two names; give as_of that name");
        }
        let Some(past) = past else { return Ok(pinned) };
        let state = match (past.state.clone(), past.run) {
            (Some(state), _) => state,
            (None, Moment::Run(run)) => own.as_of(run).await?,
            (None, Moment::Time(time)) => own.as_of(own.run_at(time).await?).await?,
        };
        Ok(Pinned { state: past.state.insert(state).clone(), ..pinned })
    }

    /// Fails if the query reads no table of an `as_of` pond. A misspelt name would otherwise silently give the latest rows.
    pub(crate) fn check_used(&self) -> Result<()> {
        match self.pasts.iter().find(|past| past.state.is_none()) {
            Some(past) => fail!(Plan, "the query is as of a run of {}, but reads no table of that pond", past.pond),
            None => Ok(()),
        }
    }
}
