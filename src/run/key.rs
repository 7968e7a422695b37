//! The key that a write asks for.

use arrow::datatypes::Schema;

use crate::error::{Error, Result, error, fail};
use crate::storage::Layout;

/// Positions in a schema. `None` is a bag.
pub(super) type Key = Option<Vec<usize>>;

#[derive(Clone, Debug, Default)]
pub(crate) enum KeyChoice {
    #[default]
    Unstated,
    Columns(Vec<String>),
    Keyless,
    /// As if unstated, but a bag if no key is remembered or inferred.
    IfAny,
}

impl KeyChoice {
    /// The key that it states, if it states one.
    pub(super) fn stated(&self, schema: &Schema) -> Result<Option<Key>> {
        Ok(match self {
            Self::Unstated | Self::IfAny => None,
            Self::Keyless => Some(None),
            Self::Columns(names) => Some(Some(positions("key", names, schema)?)),
        })
    }
}

/// Where the columns are that an option names.
pub(super) fn positions(option: &str, names: &[String], schema: &Schema) -> Result<Vec<usize>> {
    let mut columns = Vec::new();
    for name in names {
        let Ok(column) = schema.index_of(name) else {
            let known: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
            fail!(Plan, "the {option} column {name} is not among the columns {}", known.join(", "));
        };
        if columns.contains(&column) {
            fail!(Plan, "the {option} names {name} twice");
        }
        columns.push(column);
    }
    Ok(columns)
}

/// A table's key in a new schema, if its columns are still there.
pub(super) fn remembered(layout: &Layout, schema: &Schema) -> Option<Key> {
    match layout.key_names() {
        Some(names) => names.iter().map(|name| crate::storage::position_of(schema, name)).collect::<Option<_>>().map(Some),
        None => Some(None),
    }
}

pub(super) fn describe(layout: &Layout) -> String {
    layout.key_names().map_or_else(|| "no key".to_owned(), |names| format!("the key ({})", names.join(", ")))
}

pub(super) fn needed() -> Error {
    error!(Plan, "a merge table needs a key: name its columns with pk, or say keyless to store a bag of rows")
}

/// The order of a key's columns does not count.
pub(super) fn is_same(one: &Key, other: &Key) -> bool {
    let as_set = |key: &Key| key.as_ref().map(|key| std::collections::BTreeSet::from_iter(key.iter().copied()));
    as_set(one) == as_set(other)
}
