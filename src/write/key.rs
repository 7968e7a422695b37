//! The key that a write asks for.

use arrow::datatypes::Schema;

use crate::error::{Error, Result, error, fail};
use crate::options::Options;
use crate::storage::Layout;

/// Positions in a schema. `None` is a bag.
pub(crate) type TableKey = Option<Vec<usize>>;

/// `None` if the options state neither `pk` nor `keyless`.
pub(crate) fn stated_key(options: &Options, schema: &Schema) -> Result<Option<TableKey>> {
    Ok(match (&options.pk, options.keyless == Some(true)) {
        (Some(_), true) => fail!(Plan, "a table cannot both have a pk and be keyless"),
        (Some(names), false) => Some(Some(positions("key", names, schema)?)),
        (None, is_keyless) => is_keyless.then_some(None),
    })
}

/// The positions of the columns that an option names.
pub(crate) fn positions(option: &str, names: &[String], schema: &Schema) -> Result<Vec<usize>> {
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

/// A table's key as positions in another schema. `None` if that schema lacks one of its columns.
pub(crate) fn remembered_key(layout: &Layout, schema: &Schema) -> Option<TableKey> {
    match layout.key_names() {
        Some(names) => names.iter().map(|name| crate::storage::position_of(schema, name)).collect::<Option<_>>().map(Some),
        None => Some(None),
    }
}

pub(crate) fn describe_key(layout: &Layout) -> String {
    layout.key_names().map_or_else(|| "no key".to_owned(), |names| format!("the key ({})", names.join(", ")))
}

pub(crate) fn key_needed() -> Error {
    error!(Plan, "a merge table needs a key: name its columns with pk, or use keyless to allow duplicate rows")
}

/// The order of a key's columns does not count.
pub(crate) fn is_same_key(one: &TableKey, other: &TableKey) -> bool {
    let as_set = |key: &TableKey| key.as_ref().map(|key| std::collections::BTreeSet::from_iter(key.iter().copied()));
    as_set(one) == as_set(other)
}
