//! Rows as JSON. Arrow's text is kept as it is, since a decimal would not survive being parsed.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use serde_json::json;

use crate::error::Result;
use crate::zset::cast_strictly;

/// Writes NaN and the infinities as strings. JSON has no such numbers, and Arrow's null would hide them.
#[derive(Debug)]
pub(super) struct Faithful;

struct Floats(Float64Array);

impl Encoder for Floats {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let float = self.0.value(row);
        out.extend(if float.is_finite() { json!(float) } else { json!(float.to_string()) }.to_string().bytes());
    }
}

impl EncoderFactory for Faithful {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        // Fail on a date that is out of range, since Arrow would write its error message as the value.
        if array.data_type().is_temporal() {
            cast_strictly(array, &DataType::Utf8)?;
        }
        if !array.data_type().is_floating() {
            return Ok(None);
        }
        // Widen through text, or a Float32's 0.1 would gain digits.
        let shortest = (array.data_type() != &DataType::Float64).then(|| cast(array, &DataType::Utf8)).transpose()?;
        let floats = cast(shortest.as_deref().unwrap_or(array), &DataType::Float64)?.as_primitive().clone();
        Ok(Some(NullableEncoder::new(Box::new(Floats(floats)), array.nulls().cloned())))
    }
}

/// Each row as a JSON array, with its values as an [`Export`](crate::Export) spells them.
pub fn json_rows(batch: &RecordBatch) -> Result<Vec<String>> {
    let columns = batch.columns().iter().map(json_values).collect::<Result<Vec<_>>>()?;
    let cells = |row| Vec::from_iter(columns.iter().map(|text| if text.is_null(row) { "null" } else { text.value(row) }));
    Ok((0..batch.num_rows()).map(|row| format!("[{}]", cells(row).join(","))).collect())
}

/// The JSON text of each value. NULL stays NULL.
pub(super) fn json_values(values: &ArrayRef) -> Result<StringArray> {
    let options = EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Faithful));
    let field = Arc::new(Field::new("", values.data_type().clone(), true));
    let mut encoder = make_encoder(&field, values, &options)?;
    let text = |row| {
        let mut text = Vec::new();
        (!encoder.is_null(row)).then(|| encoder.encode(row, &mut text)).map(|()| String::from_utf8_lossy(&text).into_owned())
    };
    Ok((0..values.len()).map(text).collect())
}
