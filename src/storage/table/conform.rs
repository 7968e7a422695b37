//! Gives incoming rows the types that a table stores, or refuses them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StructArray, new_null_array};
use arrow::compute::can_cast_types;
use arrow::datatypes::{DataType, Decimal128Type, FieldRef, Fields, SchemaRef};
use arrow::util::display::array_value_to_string;
use millpond_sql::check_digits;

use super::limits::check_rows;
use super::stored_type;
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::storage::{is_rounded, parse_respelt, respelt};
use crate::zset::{Encoded, batch, cast_strictly, children, map_children, normalise};

/// The rows as `schema` stores them. `sources` has each column's position in `rows`; a position past the end gives NULLs.
pub(crate) fn conform(rows: &RecordBatch, sources: &[usize], schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = sources.iter().zip(schema.fields()).map(|(&source, field)| {
        let Some(values) = rows.columns().get(source) else { return Ok(new_null_array(field.data_type(), rows.num_rows())) };
        store_as(values, field.data_type()).map_err(|error| error.within(format_args!("column {}", field.name())))
    });
    let rows = batch(schema, columns.collect::<Result<_>>()?, rows.num_rows())?;
    check_rows(&rows).map(|()| rows)
}

pub(crate) fn store_as(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    use DataType::{Map, Struct};
    let array = match (array.data_type(), data_type, children(array.data_type()), children(data_type)) {
        (own, ..) if own == data_type => normalise(array)?,
        _ if array.logical_null_count() == array.len() => new_null_array(data_type, array.len()),
        (Struct(_), Struct(fields), ..) => store_struct(array.as_struct(), fields)?,
        (Map(..), Map(..), _, [entries]) if let pair @ [_, _] = children(entries.data_type()) => {
            let part = |at: usize, _: &FieldRef, part: &ArrayRef| store_as(part, pair[at.min(1)].data_type());
            cast_strictly(&map_children(array, |_, _, entries| map_children(entries, part))?, data_type)?
        }
        (own, _, [_], [item]) if ![own, data_type].iter().any(|own| matches!(own, Struct(_) | Map(..))) => {
            cast_strictly(&map_children(array, |_, _, items| store_as(items, item.data_type()))?, data_type)?
        }
        (own, ..) => {
            let own_type = stored_type(own)?;
            let array = normalise(&cast_strictly(array, &own_type)?)?;
            if &own_type == data_type { array } else { cast_without_loss(&array, data_type)? }
        }
    };
    // Decimal arithmetic can outgrow its declared digits, which other readers would misread.
    if let (DataType::Decimal128(digits, _), Some(decimals)) = (data_type, array.as_primitive_opt::<Decimal128Type>()) {
        check_digits(decimals, *digits).map_err(|error| Error::caused(ErrorKind::Data, error).within("overflow"))?;
    }
    Ok(array)
}

/// Fields match by name, and one that the values lack is NULL. With no name in common, as in `ROW(1, 2)`, they match by position.
fn store_struct(values: &StructArray, fields: &Fields) -> Result<ArrayRef> {
    let (own, children) = values.flatten();
    let place = |own: &FieldRef| fields.iter().position(|field| field.name().to_lowercase() == own.name().to_lowercase());
    let is_unnamed = |own: &FieldRef| own.name().trim_start_matches('c').parse::<usize>().is_ok() && place(own).is_none();
    let is_by_position = own.len() == fields.len() && own.iter().all(is_unnamed);
    let mut columns = Vec::from_iter(fields.iter().map(|field| new_null_array(field.data_type(), values.len())));
    for (at, (own, child)) in own.iter().zip(&children).enumerate() {
        let Some(at) = is_by_position.then_some(at).or_else(|| place(own)) else {
            fail!(Plan, "it has no field {}; --add-columns, or add_columns in Rust, adds it", own.name());
        };
        columns[at] = store_as(child, fields[at].data_type()).map_err(|error| error.within(own.name()))?;
    }
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, values.nulls().cloned())?))
}

/// A value fits if it survives a cast there and back. Text, and a number with a fraction, fit if the type holds their digits.
fn cast_without_loss(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let own_type = array.data_type();
    if !can_cast_types(own_type, data_type) || !can_cast_types(data_type, own_type) {
        fail!(Plan, "it is {own_type}, but the table stores {data_type}");
    }
    let lossy = |row| match array_value_to_string(array, row) {
        Ok(value) => error!(Data, "the value {value:.100} does not fit {data_type} without loss"),
        Err(error) => error.into(),
    };
    let goes_by_digits = match (own_type, data_type) {
        (DataType::Utf8, _) => data_type.is_numeric() || data_type.is_temporal() || *data_type == DataType::Boolean,
        (DataType::Float64, DataType::Float32) => true,
        _ => (own_type.is_floating() && data_type.is_decimal()) || (own_type.is_decimal() && data_type.is_floating()),
    };
    if goes_by_digits {
        let text = cast_strictly(array, &DataType::Utf8)?;
        let whole = |(row, text): (usize, Option<&str>)| {
            let whole = |text: &str| respelt(text.trim().into(), data_type).map(String::from);
            text.map(|text| whole(text).filter(|text| !is_rounded(text, data_type)).ok_or(row)).transpose()
        };
        let text = text.as_string::<i32>().iter().enumerate().map(whole).collect::<Result<StringArray, _>>();
        return Ok(normalise(&text.and_then(|text| parse_respelt(&text, data_type)).map_err(lossy)?)?);
    }
    let does_not_fit =
        |error| Error::from(error).with_kind(ErrorKind::Data).within(format_args!("a value does not fit {data_type}"));
    let stored = normalise(&cast_strictly(array, data_type).map_err(does_not_fit)?)?;
    let back = normalise(&cast_strictly(&stored, own_type).map_err(does_not_fit)?)?;
    let (before, after) = (Encoded::new(std::slice::from_ref(array))?, Encoded::new(&[back])?);
    (0..array.len()).find(|&row| before.row(row) != after.row(row)).map_or(Ok(stored), |row| Err(lossy(row)))
}
