//! Maps Arrow's types to Delta's, once, where rows come in.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit};

use super::limits::check_columns;
use crate::error::{Result, fail};
use crate::zset::with_leaves;

/// Names that start with this belong to Millpond.
pub(crate) const RESERVED: &str = "_duckstring_";
/// Delta's change feed adds these columns.
const FEED_COLUMNS: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];

/// The schema that rows of this schema are stored with. Every column may be NULL.
pub(crate) fn stored_schema(schema: &Schema) -> Result<SchemaRef> {
    if schema.fields().is_empty() {
        fail!(Plan, "a table needs at least one column");
    }
    check_columns(schema)?;
    for name in schema.fields().iter().map(|field| field.name()) {
        let lowercase = name.to_lowercase();
        if lowercase.starts_with(RESERVED) || FEED_COLUMNS.contains(&lowercase.as_str()) {
            fail!(Plan, "the column name {name} is reserved; rename the column or leave it out");
        }
    }
    Ok(Arc::new(Schema::new(stored_fields(schema.fields())?)))
}

fn stored_fields(fields: &Fields) -> Result<Fields> {
    let mut seen = HashMap::new();
    let stored = fields.iter().map(|field| {
        let name = field.name();
        if name.is_empty() {
            fail!(Plan, "a column has no name");
        }
        if let Some(other) = seen.insert(name.to_lowercase(), name) {
            fail!(Plan, "the columns {other} and {name} have the same name, ignoring case; rename one");
        }
        Ok(Field::new(name, stored_type(field.data_type()).map_err(|error| error.within(format_args!("column {name}")))?, true))
    });
    stored.collect()
}

pub(crate) fn stored_type(data_type: &DataType) -> Result<DataType> {
    use DataType::*;
    Ok(match data_type {
        Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 => data_type.clone(),
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Utf8 | LargeUtf8 | Utf8View => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date32 | Date64 => Date32,
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => match precision.saturating_add(scale.min(&0).unsigned_abs()) {
            digits @ ..=38 => Decimal128(digits, *scale.max(&0)),
            _ => fail!(Plan, "Delta stores at most 38 digits, not {data_type}; cast it to DECIMAL(38, ..) or DOUBLE"),
        },
        Dictionary(_, values) => stored_type(values)?,
        RunEndEncoded(_, values) => stored_type(values.data_type())?,
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            List(Arc::new(Field::new("element", stored_type(item.data_type())?, true)))
        }
        Struct(fields) if !fields.is_empty() => Struct(stored_fields(fields)?),
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => {
                let key = Field::new("key", stored_type(pair[0].data_type())?, false);
                let value = Field::new("value", stored_type(pair[1].data_type())?, true);
                Map(Arc::new(Field::new_struct("key_value", vec![key, value], false)), false)
            }
            _ => fail!(Plan, "{data_type} is not a map of keys to values"),
        },
        Null => fail!(Plan, "it is always NULL, so it has no type; give it one, as in CAST(NULL AS BIGINT)"),
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Duration(_) | Interval(_) => Interval(IntervalUnit::MonthDayNano),
        Struct(_) | Union(..) => fail!(Plan, "Delta cannot store {data_type}; cast it to VARCHAR"),
    })
}

/// Replaces each `Null` leaf with text, which is how a column with no type is stored.
pub(crate) fn as_text(data_type: &DataType) -> DataType {
    with_leaves(data_type, &|leaf| if leaf.is_null() { DataType::Utf8 } else { leaf.clone() })
}

pub(super) fn holds_naive_timestamps(schema: &Schema) -> bool {
    schema.flattened_fields().iter().any(|field| matches!(field.data_type(), DataType::Timestamp(_, None)))
}

/// The position of the column with this name, or else of one whose name differs only by letter case.
pub(crate) fn position_of(schema: &Schema, name: &str) -> Option<usize> {
    let position = |same: &dyn Fn(&str) -> bool| schema.fields().iter().position(|field| same(field.name()));
    position(&|other| other == name).or_else(|| position(&|other| other.to_lowercase() == name.to_lowercase()))
}
