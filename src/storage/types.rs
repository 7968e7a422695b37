//! Maps Arrow's types to Delta's, once, where rows come in.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::compute::can_cast_types;
use arrow::datatypes::{DataType, Decimal128Type, Field, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit};
use arrow::util::display::array_value_to_string;

use super::limits::{check_columns, check_rows};
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::zset::{Encoded, batch, cast_strictly, normalise};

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
            fail!(Plan, "the columns {other} and {name} have the same name, letter case aside; rename one");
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

pub(super) fn holds_naive_timestamps(schema: &Schema) -> bool {
    schema.flattened_fields().iter().any(|field| matches!(field.data_type(), DataType::Timestamp(_, None)))
}

/// The column with this name, or else the one that differs from it only by letter case.
pub(crate) fn position_of(schema: &Schema, name: &str) -> Option<usize> {
    let position = |same: &dyn Fn(&str) -> bool| schema.fields().iter().position(|field| same(field.name()));
    position(&|other| other == name).or_else(|| position(&|other| other.to_lowercase() == name.to_lowercase()))
}

/// The rows as `schema` stores them. `sources` gives the position in `rows` of each of its columns. One past their end is NULL.
pub(crate) fn conform(rows: &RecordBatch, sources: &[usize], schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = sources.iter().zip(schema.fields()).map(|(&source, field)| {
        let Some(values) = rows.columns().get(source) else { return Ok(new_null_array(field.data_type(), rows.num_rows())) };
        store_as(values, field.data_type()).map_err(|error| error.within(format_args!("column {}", field.name())))
    });
    let rows = batch(schema, columns.collect::<Result<_>>()?, rows.num_rows())?;
    check_rows(&rows).map(|()| rows)
}

fn store_as(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type() == &DataType::Null {
        return Ok(cast_strictly(array, data_type)?);
    }
    let own_type = if array.data_type() == data_type { data_type.clone() } else { stored_type(array.data_type())? };
    let array = if array.data_type() == &own_type { normalise(array)? } else { normalise(&cast_strictly(array, &own_type)?)? };
    let array = if &own_type == data_type { array } else { cast_without_loss(&array, data_type)? };
    // Decimal arithmetic can outgrow its declared digits, which other readers would misread.
    if let (DataType::Decimal128(digits, _), Some(decimals)) = (data_type, array.as_primitive_opt::<Decimal128Type>()) {
        decimals.validate_decimal_precision(*digits).map_err(|error| Error::caused(ErrorKind::Data, error).within("overflow"))?;
    }
    Ok(array)
}

/// A value fits if casting it back gives it again.
fn cast_without_loss(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let own_type = array.data_type();
    if array.null_count() == array.len() {
        return Ok(new_null_array(data_type, array.len()));
    }
    if !can_cast_types(own_type, data_type) || !can_cast_types(data_type, own_type) {
        fail!(Plan, "it is {own_type}, but the table stores {data_type}");
    }
    let does_not_fit =
        |error| Error::from(error).with_kind(ErrorKind::Data).within(format_args!("a value does not fit {data_type}"));
    let stored = normalise(&cast_strictly(array, data_type).map_err(does_not_fit)?)?;
    let back = normalise(&cast_strictly(&stored, own_type).map_err(does_not_fit)?)?;
    let (before, after) = (Encoded::new(std::slice::from_ref(array))?, Encoded::new(&[back])?);
    match (0..array.len()).find(|&row| before.row(row) != after.row(row)) {
        Some(row) => Err(error!(Data, "the value {} does not fit {data_type} without loss", array_value_to_string(array, row)?)),
        None => Ok(stored),
    }
}
