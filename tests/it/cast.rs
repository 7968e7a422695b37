//! Short ways to make ponds and ripples by hand, and to see how they stand.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use millpond::prelude::*;
use millpond::{Error, ErrorKind, PondCode, PondState, Ripple, Status};

use crate::lake::lines;

/// As in `pond("sales 1.0.0", &["shop 1.0.0"])`.
pub(crate) fn pond(own: &str, sources: &[&str]) -> PondCode {
    let (name, version) = own.split_once(' ').unwrap();
    let pins = sources.iter().map(|source| source.split_once(' ').unwrap());
    pins.fold(PondCode::new(name, version), |code, (name, pin)| code.with_source(name, pin))
}

pub(crate) fn ripple<Fut>(name: &str, body: impl FnOnce(Pond) -> Fut + Clone + Send + Sync + 'static) -> Ripple
where
    Fut: Future<Output = Result<()>> + Send + 'static,
{
    Ripple::new(name, move |pond| body.clone()(pond))
}

pub(crate) async fn put(pond: Pond, table: &str, sql: &str) -> Result<()> {
    pond.write_table(table, pond.sql(sql).await?).await.map(drop)
}

/// A ripple, called after its table, that overwrites that with a query.
pub(crate) fn writes(table: &'static str, sql: &'static str) -> Ripple {
    ripple(table, move |pond| put(pond, table, sql))
}

/// Publishes a new value as the table `t` of a pond.
pub(crate) async fn publish(catchment: &Catchment, pond: &str, n: u32) {
    catchment.transaction(pond, |pond| async move { put(pond, "t", &format!("SELECT {n} AS n")).await }).await.unwrap();
}

/// Counts a ripple's executions, and makes some of them fail.
#[derive(Clone, Default)]
pub(crate) struct Probe(Arc<[AtomicU32; 2]>);

impl Probe {
    pub(crate) fn count(&self) -> u32 {
        self.0[0].load(SeqCst)
    }

    pub(crate) fn fail_next(&self, times: u32) {
        self.0[1].store(times, SeqCst);
    }

    pub(crate) fn touch(&self) -> Result<()> {
        self.0[0].fetch_add(1, SeqCst);
        let fails = self.0[1].load(SeqCst);
        self.fail_next(fails.saturating_sub(1));
        if fails > 0 { Err(Error::new(ErrorKind::Data, "the feed is down")) } else { Ok(()) }
    }

    /// As [`writes`].
    pub(crate) fn writes(&self, table: &'static str, sql: &'static str) -> Ripple {
        let probe = self.clone();
        ripple(table, move |pond| async move {
            probe.touch()?;
            put(pond, table, sql).await
        })
    }
}

pub(crate) async fn deployed(ponds: impl IntoIterator<Item = PondCode>) -> Catchment {
    let catchment = Catchment::in_memory();
    for code in ponds {
        catchment.deploy(code).await.unwrap();
    }
    catchment
}

pub(crate) async fn ran(catchment: &Catchment, pond: &str) -> Status {
    catchment.run(pond).await.unwrap().status
}

/// Of the pond's highest major.
pub(crate) async fn state(catchment: &Catchment, pond: &str) -> PondState {
    catchment.status().await.unwrap().iter().rfind(|status| status.pond == pond).unwrap().state
}

/// From the first run on.
pub(crate) async fn past(catchment: &Catchment, pond: &str) -> Vec<Status> {
    catchment.history(pond, usize::MAX).await.unwrap().iter().rev().map(|run| run.status).collect()
}

pub(crate) async fn rows(catchment: &Catchment, sql: &str) -> Vec<String> {
    lines(catchment.query(sql).await.unwrap()).await
}
