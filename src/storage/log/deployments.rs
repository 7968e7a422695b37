//! Which versions of a pond are deployed. These types are stored, so their fields are part of the format.

use std::collections::{BTreeMap, BTreeSet};

use semver::Version;
use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::storage::OutsideAddress;

/// What a pond asks of one of its sources.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pin {
    /// The lowest version that will do. The source has to have the same major.
    pub(crate) least: Version,
    pub(crate) optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Lifecycle {
    Awake,
    Asleep,
    Removed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Deployment {
    pub(crate) version: Version,
    pub(crate) sources: BTreeMap<String, Pin>,
    pub(crate) outside: BTreeMap<String, OutsideAddress>,
    pub(crate) life: Lifecycle,
    /// The number of the deployments file that last deployed or woke this major. A failure under an earlier epoch is ignored.
    pub(crate) epoch: u64,
    /// The tables that the pond's SQL files define, if it has no other ripples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) models: Option<BTreeSet<String>>,
    /// Whether the pond's manifest turns the contract off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) waives_contract: bool,
}

impl Deployment {
    /// For a pond that is a folder of SQL: the views that no SQL file defines.
    pub(crate) fn unmodelled<'a>(&'a self, state: &'a Snapshot) -> impl Iterator<Item = &'a String> {
        state
            .cursors
            .keys()
            .filter(|name| !state.views.contains_key(*name))
            .filter(|name| self.models.as_ref().is_some_and(|models| !models.contains(*name)))
    }
}

/// A pond's deployments. Each numbered file in `<pond>/_deployments` states all of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Deployments {
    pub(crate) sequence: u64,
    /// The major that a reader gets when it names none.
    pub(crate) served: u64,
    pub(crate) majors: BTreeMap<u64, Deployment>,
}

impl Deployments {
    /// The deployment of a major, unless it was removed.
    pub(crate) fn live(&self, major: u64) -> Option<&Deployment> {
        self.majors.get(&major).filter(|deployment| deployment.life != Lifecycle::Removed)
    }

    pub(crate) fn highest_live(&self) -> Option<u64> {
        self.majors.keys().rev().copied().find(|&major| self.live(major).is_some())
    }

    /// Whether a major can be read and written. Major 0 needs no deployment.
    pub(crate) fn is_open(&self, major: u64) -> bool {
        self.majors.get(&major).map_or(major == 0, |deployment| deployment.life != Lifecycle::Removed)
    }

    /// The major that satisfies a pin. A pond that was never deployed has no version, so its major 0 satisfies any pin.
    pub(crate) fn meeting(&self, pin: &Pin) -> Option<u64> {
        let is_met = self.live(pin.least.major).is_some_and(|deployment| deployment.version >= pin.least);
        if self.majors.is_empty() { Some(0) } else { is_met.then_some(pin.least.major) }
    }

    /// What a major is called in SQL.
    pub(crate) fn name_of(&self, pond: &str, major: u64) -> String {
        if major == self.served { pond.to_owned() } else { with_major(pond, major) }
    }
}

/// The pond and the major of a name such as `sales_v2`.
pub(crate) fn split_major(name: &str) -> (&str, Option<u64>) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    match (stem.strip_suffix("_v").or(stem.strip_suffix("_V")), name[stem.len()..].parse()) {
        (Some(pond), Ok(major)) => (pond, Some(major)),
        _ => (name, None),
    }
}

pub(crate) fn with_major(pond: &str, major: u64) -> String {
    format!("{pond}_v{major}")
}
