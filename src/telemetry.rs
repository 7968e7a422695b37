//! Every counter, gauge and histogram that goes to the `metrics` facade. `docs/reference/monitoring.md` lists them.

use std::time::Duration;

use metrics::{counter, gauge, histogram};

/// A transaction, or a run of ripples, has ended.
pub(crate) fn ran(pond: &str, status: impl ToString, elapsed: Duration) {
    counter!("millpond_runs_total", "pond" => pond.to_owned(), "status" => status.to_string()).increment(1);
    histogram!("millpond_run_seconds", "pond" => pond.to_owned()).record(elapsed);
}

pub(crate) fn changed_rows(pond: &str, added: u64, retracted: u64) {
    counter!("millpond_rows_added_total", "pond" => pond.to_owned()).increment(added);
    counter!("millpond_rows_retracted_total", "pond" => pond.to_owned()).increment(retracted);
}

pub(crate) fn committed(pond: &str, transactions: usize, elapsed: Duration) {
    histogram!("millpond_commit_transactions", "pond" => pond.to_owned()).record(transactions as f64);
    histogram!("millpond_commit_seconds", "pond" => pond.to_owned()).record(elapsed);
}

pub(crate) fn lost_race(pond: &str) {
    counter!("millpond_conflicts_total", "pond" => pond.to_owned()).increment(1);
}

/// A transaction has reached the head of its pond's queue, with this many behind it.
pub(crate) fn dequeued(pond: &str, waited: Duration, behind: usize) {
    histogram!("millpond_queue_seconds", "pond" => pond.to_owned()).record(waited);
    gauge!("millpond_queue_length", "pond" => pond.to_owned()).set(behind as f64);
}

/// `lag` is the age of the oldest change that the refresh took in.
pub(crate) fn refreshed(pond: &str, view: &str, strategy: impl ToString, lag: Option<Duration>) {
    let (pond, view) = (|| pond.to_owned(), || view.to_owned());
    counter!("millpond_refreshes_total", "pond" => pond(), "view" => view(), "strategy" => strategy.to_string()).increment(1);
    lag.into_iter().for_each(|lag| histogram!("millpond_view_lag_seconds", "pond" => pond(), "view" => view()).record(lag));
}

/// `lag` is the age of the oldest of the server's transactions that a run of replication took in.
#[cfg(feature = "postgres")]
pub(crate) fn replicated(pond: &str, transactions: u64, lag: Option<Duration>) {
    counter!("millpond_replicated_transactions_total", "pond" => pond.to_owned()).increment(transactions);
    lag.into_iter().for_each(|lag| histogram!("millpond_replica_lag_seconds", "pond" => pond.to_owned()).record(lag));
}

pub(crate) fn failing(views: usize) {
    gauge!("millpond_views_failing").set(views as f64);
}

pub(crate) fn planned_query() {
    counter!("millpond_queries_total").increment(1);
}

pub(crate) fn read_keys(keys: usize) {
    counter!("millpond_keys_read_total").increment(keys as u64);
}

pub(crate) fn read(bytes: u64) {
    counter!("millpond_bytes_read_total").increment(bytes);
}

pub(crate) fn wrote(bytes: usize) {
    counter!("millpond_bytes_written_total").increment(bytes as u64);
}

pub(crate) fn cache_read(is_hit: bool) {
    if is_hit { counter!("millpond_cache_hits_total") } else { counter!("millpond_cache_misses_total") }.increment(1);
}

pub(crate) fn cache_size(bytes: u64) {
    gauge!("millpond_cache_bytes").set(bytes as f64);
}
