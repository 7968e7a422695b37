//! Rows as JSON. Arrow's text is kept as it is, since a decimal would not survive being parsed.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Float64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use serde_json::json;

use crate::error::Result;

/// Writes NaN and the infinities as strings. JSON has no such numbers, and Arrow's null would hide them.
#[derive(Debug)]
pub(super) struct AllFloats;

struct Floats(Float64Array);

impl Encoder for Floats {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let float = self.0.value(row);
        out.extend(if float.is_finite() { json!(float) } else { json!(float.to_string()) }.to_string().bytes());
    }
}

impl EncoderFactory for AllFloats {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        if !array.data_type().is_floating() {
            return Ok(None);
        }
        // By way of text, or a Float32's 0.1 would gain digits.
        let shortest = (array.data_type() != &DataType::Float64).then(|| cast(array, &DataType::Utf8)).transpose()?;
        let floats = cast(shortest.as_deref().unwrap_or(array), &DataType::Float64)?.as_primitive().clone();
        Ok(Some(NullableEncoder::new(Box::new(Floats(floats)), array.nulls().cloned())))
    }
}

/// The members `columns` and `rows` of a reply.
pub(super) fn json_fields(schema: &SchemaRef, batches: &[RecordBatch]) -> Result<String> {
    let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
    let rows = batches.iter().map(json_rows).collect::<Result<Vec<_>>>()?.concat();
    Ok(format!(r#""columns":{},"rows":[{}]"#, json!(names), rows.join(",")))
}

fn json_rows(batch: &RecordBatch) -> Result<Vec<String>> {
    let options = EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(AllFloats));
    let mut rows = vec![Vec::new(); batch.num_rows()];
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let mut encoder = make_encoder(field, array, &options)?;
        for (row, cells) in rows.iter_mut().enumerate() {
            let mut cell = Vec::new();
            if encoder.is_null(row) {
                cell.extend(b"null")
            } else {
                encoder.encode(row, &mut cell)
            }
            cells.push(String::from_utf8_lossy(&cell).into_owned());
        }
    }
    Ok(rows.iter().map(|cells| format!("[{}]", cells.join(","))).collect())
}
