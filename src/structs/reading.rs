//! Rows as structs.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use rust_decimal::Decimal;
use serde::de::DeserializeOwned;
use serde_value::Value;

use super::shape::{Nesting, TypeShape};
use crate::error::{Error, ErrorKind, Result, error};
use crate::zset::{cast_strictly, children, map_children};

fn misfit(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::caused(ErrorKind::Data, error).within("a row does not fit its Rust type")
}

pub(crate) fn structs_of<T: DeserializeOwned>(own: &Fields, values: &[ArrayRef]) -> Result<Vec<T>> {
    let (shape, mut fields, mut columns) = (TypeShape::of::<T>(), Vec::<FieldRef>::new(), Vec::new());
    for (at, (field, values)) in own.iter().zip(values).enumerate() {
        let values = readable(values, shape.part(at, field.name()));
        let values = values.map_err(|error| error.within(format_args!("column {}", field.name())))?;
        fields.push(Field::new(field.name(), values.data_type().clone(), true).into());
        columns.push(values);
    }
    if !shape.holds_json() {
        return serde_arrow::from_arrow(&fields, &columns).map_err(misfit);
    }
    let (rows, row_type): (Vec<Value>, _) =
        (serde_arrow::from_arrow(&fields, &columns).map_err(misfit)?, DataType::Struct(fields.into()));
    rows.into_iter().map(|row| with_json(row, &row_type, &shape).deserialize_into().map_err(misfit)).collect()
}

/// Converts a column to the Arrow type from which serde can deserialise `shape`.
fn readable(values: &ArrayRef, shape: &TypeShape) -> Result<ArrayRef> {
    use DataType::*;
    let is_text = matches!(shape, TypeShape::Json | TypeShape::Plain(Utf8 | Date32 | Time64(_) | Timestamp(..)));
    let in_utc = |unit| cast_strictly(values, &Timestamp(unit, Some("UTC".into())));
    Ok(match (values.data_type(), shape) {
        (own, _) if !children(own).is_empty() => map_children(values, |at, field, child| {
            readable(child, if *shape == TypeShape::Json { shape } else { shape.part(at, field.name()) })
        })?,
        (Timestamp(unit, zone), _) if is_text && (zone.is_some() || matches!(shape, TypeShape::Plain(Timestamp(_, Some(_))))) => {
            cast_strictly(&in_utc(*unit)?, &Utf8)?
        }
        (Timestamp(unit, Some(_)), _) => in_utc(*unit)?,
        (Date32 | Time64(_) | Timestamp(..) | Interval(_), _) if is_text => cast_strictly(values, &Utf8)?,
        (own, TypeShape::Decimal) if own.is_decimal() => whole_decimals(values)?,
        // Serde sees a decimal column only as text, but a stored `u64` and the result of `extract` are both decimals.
        (Decimal128(..), TypeShape::Plain(wanted)) if wanted.is_floating() => millpond_sql::convert(values, wanted)?,
        (Decimal128(_, 0), TypeShape::Plain(wanted)) if wanted.is_integer() => cast_strictly(values, wanted)?,
        _ => values.clone(),
    })
}

/// Converts decimals to text that a [`Decimal`] holds exactly. Fails on a value that it would round.
fn whole_decimals(values: &ArrayRef) -> Result<ArrayRef> {
    fn whole(text: &str) -> Result<&str> {
        let short = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
        let found = [text, short].into_iter().find(|text| Decimal::from_str_exact(text).is_ok());
        found.ok_or_else(|| error!(Data, "{text} has more digits than a Decimal holds; round it in the query"))
    }
    let text = cast_strictly(values, &DataType::Utf8)?;
    Ok(Arc::new(text.as_string::<i32>().iter().map(|text| text.map(whole).transpose()).collect::<Result<StringArray>>()?))
}

/// Parses the text of each JSON field into its value. Text that is not valid JSON stays a string.
fn with_json(value: Value, data_type: &DataType, shape: &TypeShape) -> Value {
    let part = |value, at: usize, field: &Field| with_json(value, field.data_type(), shape.part(at, field.name()));
    match (value, data_type, children(data_type)) {
        (Value::Option(Some(inner)), ..) => with_json(*inner, data_type, shape),
        (Value::String(text), ..) if *shape == TypeShape::Json => serde_json::from_str(&text).unwrap_or(Value::String(text)),
        (Value::Map(mut members), DataType::Struct(_), fields) => {
            let members = fields.iter().enumerate().filter_map(|(at, field)| {
                let (name, value) = members.remove_entry(&Value::String(field.name().clone()))?;
                Some((name, part(value, at, field)))
            });
            match shape {
                TypeShape::Nested(Nesting::Tuple, parts) => {
                    Value::Seq(members.map(|(_, value)| value).take(parts.len()).collect())
                }
                _ => Value::Map(members.collect()),
            }
        }
        (Value::Map(members), DataType::Map(..), [entries]) if let [_, values] = children(entries.data_type()) => {
            let of_values = shape.part(0, entries.name()).part(1, values.name());
            Value::Map(members.into_iter().map(|(key, value)| (key, with_json(value, values.data_type(), of_values))).collect())
        }
        (Value::Seq(items), _, [field]) => Value::Seq(items.into_iter().map(|item| part(item, 0, field)).collect()),
        (value, ..) => value,
    }
}
