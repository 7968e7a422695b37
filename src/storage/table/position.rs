//! Where in a table's history a reader stands.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use uuid::Uuid;

use crate::error::{Error, Result, error};

/// One version of one table, from which a [`watch`](crate::Catchment::watch) can resume. Store it as text, as serde does.
///
/// No other version of any table has the same position, even after the catchment is restored from a backup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
#[display("{run}-{}-{}", generation.simple(), stamp.simple())]
pub struct Position {
    pub(crate) generation: Uuid,
    pub(crate) run: u64,
    pub(crate) stamp: Uuid,
}

impl Position {
    /// The number of the run that wrote this version of the table.
    pub fn run(&self) -> u64 {
        self.run
    }

    /// The position of a table that does not exist after this run.
    pub(crate) fn absent(run: u64) -> Self {
        Self { generation: Uuid::nil(), run, stamp: Uuid::nil() }
    }

    pub(crate) fn is_absent(&self) -> bool {
        self.generation.is_nil()
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = || {
            let [run, generation, stamp] = <[&str; 3]>::try_from(Vec::from_iter(text.trim().split('-'))).ok()?;
            Some(Self { generation: generation.parse().ok()?, run: run.parse().ok()?, stamp: stamp.parse().ok()? })
        };
        parsed().ok_or_else(|| error!(Plan, "{text:?} is not the position of a change"))
    }
}

impl Serialize for Position {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Position {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
