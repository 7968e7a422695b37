//! Where in a table's history a reader stands.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use uuid::Uuid;

use crate::error::{Error, Result, error};

/// One state of one table, from which a [`watch`](crate::Catchment::watch) can resume. Store it as text, which is its form in serde too.
///
/// No other state of any table shares it, even after the catchment is restored from a backup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub(crate) generation: Uuid,
    pub(crate) run: u64,
    pub(crate) stamp: Uuid,
}

impl Position {
    /// The number of the run that left the table so.
    pub fn run(&self) -> u64 {
        self.run
    }

    /// That of a table which was found not to exist.
    pub(crate) fn absent(run: u64) -> Self {
        Self { generation: Uuid::nil(), run, stamp: Uuid::nil() }
    }

    pub(crate) fn is_absent(&self) -> bool {
        self.generation.is_nil()
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}-{}", self.run, self.generation.simple(), self.stamp.simple())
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
