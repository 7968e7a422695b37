//! Rows as serde types.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use serde::de::DeserializeOwned;
use serde_arrow::schema::{SchemaLike, TracingOptions};

use super::cast_strictly;
use crate::error::{Error, ErrorKind, Result};

/// The columns of a struct, from its type alone.
pub(crate) fn fields_of<T: DeserializeOwned>() -> Result<Vec<FieldRef>> {
    let options = TracingOptions::default().enums_without_data_as_strings(true).map_as_struct(false);
    Vec::from_type::<T>(options).map_err(|error| Error::caused(ErrorKind::Plan, error))
}

pub(crate) fn structs_of<T: DeserializeOwned>(fields: &Fields, columns: &[ArrayRef]) -> Result<Vec<T>> {
    let (mut fields, mut columns, wanted) = (fields.to_vec(), columns.to_vec(), fields_of::<T>().unwrap_or_default());
    for (field, column) in fields.iter_mut().zip(&mut columns) {
        // Serde knows a decimal only as text, and both a `u64` and the result of `extract` are one.
        let is_number = |own: &&FieldRef| {
            holds(own, &DataType::UInt64) && holds(field, &DataType::Decimal128(20, 0))
                || own.data_type().is_floating() && field.data_type().is_decimal()
                || own.data_type().is_integer() && matches!(field.data_type(), DataType::Decimal128(_, 0))
        };
        if let Some(own) = wanted.iter().filter(|own| own.name() == field.name()).find(is_number) {
            *column = cast_strictly(column, own.data_type())?;
            *field = Arc::new((**own).clone().with_nullable(true));
        }
    }
    let structs = serde_arrow::from_arrow(&fields, &columns);
    structs.map_err(|error| Error::caused(ErrorKind::Data, error).within("a row does not fit its Rust type"))
}

fn holds(field: &FieldRef, data_type: &DataType) -> bool {
    Schema::new([field.clone()]).flattened_fields().iter().any(|inner| inner.data_type() == data_type)
}
