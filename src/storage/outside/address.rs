//! Where an outside source is, and the keys that are declared for its tables.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};

/// Stored as its URL alone if it has no key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub(crate) struct OutsideAddress {
    /// That of a folder of tables, or of one table.
    pub(crate) url: String,
    pub(crate) keys: Option<Keys>,
}

/// A source's `pk`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "a pk is a column, a list of columns, or one of those for each table's name")]
pub(crate) enum Keys {
    OfTheTable(KeyColumns),
    ByTable(BTreeMap<String, KeyColumns>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum KeyColumns {
    One(String),
    Several(Vec<String>),
}

/// An outside source as `pond.toml` and a plan have it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DeltaSourceFields {
    pub(crate) delta: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pk: Option<Keys>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Url(String),
    Keyed(DeltaSourceFields),
}

impl From<Stored> for OutsideAddress {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Url(url) => Self { url, keys: None },
            Stored::Keyed(DeltaSourceFields { delta, pk }) => Self { url: delta, keys: pk },
        }
    }
}

impl From<OutsideAddress> for Stored {
    fn from(address: OutsideAddress) -> Self {
        if address.keys.is_none() { Self::Url(address.url) } else { Self::Keyed(address.into()) }
    }
}

impl From<OutsideAddress> for DeltaSourceFields {
    fn from(OutsideAddress { url, keys }: OutsideAddress) -> Self {
        Self { delta: url, pk: keys }
    }
}

impl Keys {
    /// The key of the table in a subfolder, or with no name, of the table that the source is.
    pub(super) fn of(&self, table: &str) -> Result<Option<&[String]>> {
        let columns = match (self, table.is_empty()) {
            (Self::OfTheTable(columns), true) => Some(columns),
            (Self::ByTable(keys), false) => {
                keys.iter().find(|(name, _)| name.to_lowercase() == table.to_lowercase()).map(|(_, columns)| columns)
            }
            (Self::OfTheTable(_), false) => {
                fail!(Plan, "its source is a folder of tables, so the pk has to name each, as in pk = {{ {table} = \"id\" }}")
            }
            (Self::ByTable(_), true) => fail!(Plan, "its source is one table, so the pk is just columns, as in pk = \"id\""),
        };
        match columns {
            Some(KeyColumns::One(column)) => Ok(Some(std::slice::from_ref(column))),
            Some(KeyColumns::Several(columns)) if columns.is_empty() => fail!(Plan, "its pk names no column"),
            Some(KeyColumns::Several(columns)) => Ok(Some(columns)),
            None => Ok(None),
        }
    }
}
