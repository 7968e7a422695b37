//! Structs as rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_value::Value;

use super::shape::TypeShape;
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::zset::{cast_strictly, child_values, children, with_children, with_leaves};

/// The default scale of a decimal column. It leaves room for the 29 digits that a `Decimal` can have before its point.
pub(crate) const PLACES: i8 = 9;

pub(crate) struct Structs {
    /// The types that the columns are meant to have.
    pub(crate) schema: SchemaRef,
    /// The rows, with text in place of any type that serde would round to.
    pub(crate) rows: RecordBatch,
    /// Whether the caller chose the types. A Rust type does not say how many digits its decimals have.
    pub(crate) are_stated: bool,
}

fn misfit(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::caused(ErrorKind::Data, error)
}

fn is_moment(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Date32 | Date64 | Time32(_) | Time64(_) | Timestamp(..))
}

impl Structs {
    /// Converts structs to rows, with columns that are traced from the Rust type.
    pub(crate) fn traced<T: Serialize + DeserializeOwned>(structs: &[T]) -> Result<Self> {
        let (shape, remedy) = (TypeShape::of::<T>(), "state the columns with from_structs_as");
        let fields = match shape.column_type(&DataType::Decimal128(38, PLACES)) {
            Ok(DataType::Struct(fields)) => fields,
            Err(field) if !field.is_empty() => {
                fail!(Plan, "the type of the field {field} is not that of any one column; {remedy}")
            }
            _ => fail!(Plan, "the type does not give its columns; {remedy}"),
        };
        let carried = as_text(&fields, |leaf| is_moment(leaf) || leaf.is_decimal());
        let rows = if shape.holds_json() || structs.len() == 1 {
            one_by_one(structs, &fields, &carried, &shape)?
        } else {
            // Checks the first row: a type may serialise a field that it does not deserialise, and which so has no column.
            one_by_one(&structs[..structs.len().min(1)], &fields, &carried, &shape)?;
            serde_arrow::to_record_batch(&carried, &structs).map_err(misfit)?
        };
        let field = |(own, values): (&Arc<Field>, _)| Field::new(own.name(), with_places(own.data_type(), values), true);
        Ok(Self {
            schema: Schema::new(Vec::from_iter(fields.iter().zip(rows.columns()).map(field))).into(),
            rows,
            are_stated: false,
        })
    }

    pub(crate) fn stated<T: Serialize>(schema: &Schema, structs: &[T]) -> Result<Self> {
        let carried = as_text(schema.fields(), |leaf| is_moment(leaf) || leaf.is_decimal() || leaf.is_floating());
        Ok(Self {
            schema: schema.clone().into(),
            rows: one_by_one(structs, schema.fields(), &carried, &TypeShape::Opaque)?,
            are_stated: true,
        })
    }
}

fn as_text(fields: &Fields, is_text: fn(&DataType) -> bool) -> Fields {
    let leaf = |leaf: &DataType| if is_text(leaf) { DataType::Utf8 } else { leaf.clone() };
    fields.iter().map(|field| (**field).clone().with_data_type(with_leaves(field.data_type(), &leaf))).collect()
}

/// Raises the scale of each decimal in `data_type` as far as its values in `carried` need.
fn with_places(data_type: &DataType, carried: &ArrayRef) -> DataType {
    match (data_type, carried.as_string_opt::<i32>()) {
        (DataType::Decimal128(digits, least), Some(text)) => {
            let places = text.iter().flatten().filter_map(|text| Some(text.split_once('.')?.1.trim_end_matches('0').len()));
            DataType::Decimal128(*digits, (places.max().unwrap_or(0).min((*digits).into()) as i8).max(*least))
        }
        _ => with_children(data_type, |at, field| match child_values(carried, at) {
            Some(values) => with_places(field.data_type(), &values),
            None => field.data_type().clone(),
        }),
    }
}

fn one_by_one<T: Serialize>(structs: &[T], fields: &Fields, carried: &Fields, shape: &TypeShape) -> Result<RecordBatch> {
    let (mut rows, row_type) =
        (serde_arrow::ArrayBuilder::from_arrow(carried).map_err(misfit)?, DataType::Struct(fields.clone()));
    for row in structs {
        rows.push(fitted(serde_value::to_value(row).map_err(misfit)?, &row_type, shape)?).map_err(misfit)?;
    }
    rows.into_record_batch().map_err(misfit)
}

/// Adapts a value to its column's type. Fails on a field that has no column, which `serde_arrow` would silently drop.
fn fitted(value: Value, data_type: &DataType, shape: &TypeShape) -> Result<Value> {
    let json = |value: &Value| serde_json::to_string(value).map(Value::String).map_err(misfit);
    let part = |value, at: usize, field: &Field| fitted(value, field.data_type(), shape.part(at, field.name()));
    Ok(match (value, data_type, children(data_type)) {
        (Value::Option(Some(inner)) | Value::Newtype(inner), ..) => fitted(*inner, data_type, shape)?,
        (Value::Unit | Value::Option(None), ..) => Value::Option(None),
        (value, ..) if *shape == TypeShape::Json => json(&value)?,
        (value @ (Value::Map(_) | Value::Seq(_)), ..) if data_type.is_string() => json(&value)?,
        (Value::Map(members), DataType::Struct(_), fields) => {
            let member = |(name, value): (Value, Value)| {
                let name: String = name.deserialize_into().map_err(misfit)?;
                let exact = fields.iter().position(|field| *field.name() == name);
                let at = exact.or_else(|| fields.iter().position(|field| field.name().to_lowercase() == name.to_lowercase()));
                let at = at.ok_or_else(|| error!(Plan, "the field {name} matches no column; add one, or skip the field"))?;
                Ok((Value::String(fields[at].name().clone()), part(value, at, &fields[at])?))
            };
            Value::Map(members.into_iter().map(member).collect::<Result<_>>()?)
        }
        (Value::Seq(items), DataType::Struct(_), fields) if items.len() > fields.len() => {
            fail!(Plan, "a tuple has {} values, for {} columns", items.len(), fields.len())
        }
        (Value::Seq(items), DataType::Struct(_), fields) => {
            let items = items.into_iter().zip(fields).enumerate();
            Value::Seq(items.map(|(at, (item, field))| part(item, at, field)).collect::<Result<_>>()?)
        }
        (Value::Map(members), DataType::Map(..), [entries]) if let [keys, values] = children(entries.data_type()) => {
            let of_values = shape.part(0, entries.name()).part(1, values.name());
            let member = |(key, value)| {
                Ok((fitted(key, keys.data_type(), &TypeShape::Opaque)?, fitted(value, values.data_type(), of_values)?))
            };
            Value::Map(members.into_iter().map(member).collect::<Result<_>>()?)
        }
        (Value::Seq(items), _, [field]) => Value::Seq(items.into_iter().map(|item| part(item, 0, field)).collect::<Result<_>>()?),
        (value, ..) if is_moment(data_type) && !matches!(value, Value::String(_)) => {
            counted(value.deserialize_into().map_err(misfit)?, data_type)?
        }
        (value, ..) => value,
    })
}

/// The text of a date or a time that is given as a count of its type's units.
fn counted(count: i64, data_type: &DataType) -> Result<Value> {
    let integer = if data_type.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 };
    let moment = cast_strictly(&cast_strictly(&Int64Array::from(vec![count]), &integer)?, data_type)?;
    Ok(Value::String(cast_strictly(&moment, &DataType::Utf8)?.as_string::<i32>().value(0).to_owned()))
}
