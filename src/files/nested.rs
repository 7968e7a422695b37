//! Cells that hold JSON objects or arrays, as structs, lists and maps.
//!
//! Arrow reads their structure, with text at each leaf, and the leaves then get their types as any cell does.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields};
use arrow::json::ReaderBuilder;
use serde_json::Value;

use super::{Dialect, Misfit, bad_file};
use crate::error::{Result, error, fail};
use crate::storage::{as_text, stored_type};
use crate::zset::{any_leaf, children, map_children, with_leaves};

/// In a shape, a field that is text because its values are of several kinds.
const MIXED: DataType = DataType::LargeUtf8;

/// Widens `so_far` to hold these cells too. `None` if only text can. `Null` stands for a type that is not known yet.
pub(super) fn shape_of(so_far: DataType, text: &StringArray) -> Option<DataType> {
    const DEEPEST: usize = 16;
    let value = |text| serde_json::from_str(text).ok().filter(|value| depth(value) <= DEEPEST);
    text.iter().flatten().try_fold(so_far, |so_far, text| widened(so_far, &value(text)?))
}

fn depth(value: &Value) -> usize {
    let parts = value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|members| members.values()));
    parts.map(|part| 1 + depth(part)).max().unwrap_or(0)
}

fn widened(so_far: DataType, value: &Value) -> Option<DataType> {
    use DataType::{Boolean, Float64, Int64, List, Null, Struct, Utf8};
    const MOST_FIELDS: usize = 1000;
    let list = |item, values: &[Value]| Some(DataType::new_list(values.iter().try_fold(item, widened)?, true));
    Some(match (so_far, value) {
        (so_far, Value::Null) => so_far,
        (Null, Value::Array(values)) => list(Null, values)?,
        (List(item), Value::Array(values)) => list(item.data_type().clone(), values)?,
        (Null, Value::Object(_)) => widened(Struct(Fields::empty()), value)?,
        (Struct(fields), Value::Object(members)) => {
            let mut fields = fields.to_vec();
            let mut next = 0;
            for (name, value) in members.iter().take(MOST_FIELDS + 1) {
                // Most objects have the keys of the one before, in the same order.
                let at = (next..fields.len()).chain(0..next).find(|&at| fields[at].name() == name).unwrap_or(fields.len());
                next = at + 1;
                let field =
                    Field::new(name, widened(fields.get(at).map_or(Null, |field| field.data_type().clone()), value)?, true);
                fields.splice(at..fields.len().min(at + 1), [Arc::new(field)]);
            }
            (fields.len() <= MOST_FIELDS).then(|| Struct(fields.into()))?
        }
        (List(_) | Struct(_), _) | (_, Value::Array(_) | Value::Object(_)) => return None,
        (Null | Boolean, Value::Bool(_)) => Boolean,
        (Null | Int64, Value::Number(number)) if number.is_i64() => Int64,
        (Null | Int64 | Float64, Value::Number(number)) if number.is_i64() || number.is_f64() => Float64,
        (Null | Utf8, Value::String(_)) => Utf8,
        _ => MIXED,
    })
}

pub(super) fn is_mixed(shape: &DataType) -> bool {
    any_leaf(shape, &|leaf| *leaf == MIXED)
}

/// The column type for a shape, with mixed fields as text. The whole column is text if Delta could not store the type.
pub(super) fn settled(shape: &DataType) -> DataType {
    let typed = with_leaves(shape, &|leaf| if *leaf == MIXED { DataType::Utf8 } else { leaf.clone() });
    if stored_type(&as_text(&typed)).is_ok() { typed } else { DataType::Utf8 }
}

impl Dialect {
    pub(super) fn parse_nested(&self, text: &StringArray, data_type: &DataType) -> Result<ArrayRef, Misfit> {
        self.decode(text, data_type).map_err(|error| {
            let alone = |row| Some((row, self.decode(&text.slice(row, 1), data_type).err()?));
            (0..text.len()).find_map(alone).unwrap_or((0, error))
        })
    }

    fn decode(&self, text: &StringArray, data_type: &DataType) -> Result<ArrayRef> {
        let builder = ReaderBuilder::new_with_field(Field::new("value", with_leaves(data_type, &|_| DataType::Utf8), true));
        let builder = builder.with_coerce_primitive(true).with_strict_mode(true).with_batch_size(text.len() + 1);
        let mut decoder = builder.build_decoder().map_err(bad_file)?;
        let misshapen =
            |error| error!(Data, "{error}; --add-columns adds a new key, and overwriting with --type changes a shape");
        for (row, text) in text.iter().enumerate() {
            let text = text.filter(|text| !self.is_null(text)).unwrap_or("null");
            decoder.decode(text.as_bytes()).and_then(|_| decoder.decode(b"\n")).map_err(misshapen)?;
            if decoder.len() != row + 1 || decoder.has_partial_record() {
                fail!(Data, "it is not one JSON value");
            }
        }
        let rows = decoder.flush().map_err(misshapen)?.ok_or_else(|| error!(Data, "it is not one JSON value"))?;
        self.typed(rows.column(0), data_type)
    }

    fn typed(&self, values: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
        let fields = children(data_type);
        if fields.is_empty() {
            return self.parse(values.as_string(), data_type).map_err(|(_, error)| error);
        }
        map_children(values, |at, field, child| {
            let typed = self.typed(child, fields[at].data_type()).map_err(|error| error.within(field.name()))?;
            Ok(cast(&typed, fields[at].data_type())?)
        })
    }
}
