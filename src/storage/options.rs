//! The options that a table remembers. They are stored in run records, so their fields are part of the format.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Options {
    pub(crate) cluster: Cluster,
    pub(crate) partition_by: Vec<String>,
    pub(crate) metadata: BTreeMap<String, String>,
    pub(crate) copy_on_write: bool,
    pub(crate) private: bool,
    pub(crate) retain_t: Option<Duration>,
    pub(crate) retain_n: Option<u64>,
    /// As text. They hold of all its rows.
    pub(crate) conditions: Vec<String>,
    /// How a merge table takes an upsert. The predicate is SQL.
    pub(crate) latest_by: Vec<String>,
    pub(crate) delete_when: Option<String>,
    /// The columns and fields that have had no value yet, and so are text only for now. Each is the positions that lead to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) untyped: Vec<Vec<usize>>,
}

/// The order of the rows within each data file. With no columns, it is the order in which they were written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cluster {
    pub(crate) by: Vec<String>,
    pub(crate) interleave: Option<bool>,
    pub(crate) bits: Option<u32>,
}

impl Options {
    pub(crate) fn bounds_history(&self) -> bool {
        self.retain_t.is_some() || self.retain_n.is_some()
    }

    /// The earliest time, in microseconds, that `retain_t` keeps as of `now`.
    pub(super) fn earliest(&self, now: i64) -> i64 {
        self.retain_t.map_or(i64::MIN, |span| now.saturating_sub(span.as_micros().try_into().unwrap_or(i64::MAX)))
    }
}
