//! Times and intervals, for which Delta has no types. A file holds them as text, and its table's layout says what they are.
//!
//! The text is what PostgreSQL, DuckDB and Arrow can all cast back: `09:30:00.000000` and `14 months 3 days 7200.500000 seconds`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{
    DataType, FieldRef, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, Schema, SchemaRef, Time64MicrosecondType,
    TimeUnit,
};

use crate::error::Result;
use crate::zset::{batch, map_children};

/// The key in a field's metadata under which an exported file has the type that its text stands for.
pub(crate) const TYPE_OF_TEXT: &str = "millpond.type";

/// A type as a file holds it.
pub(crate) fn file_type(data_type: &DataType) -> DataType {
    use DataType::*;
    let field = |field: &FieldRef| Arc::new(field.as_ref().clone().with_data_type(file_type(field.data_type())));
    match data_type {
        Time64(TimeUnit::Microsecond) | Interval(IntervalUnit::MonthDayNano) => Utf8,
        List(item) => List(field(item)),
        Map(entries, is_sorted) => Map(field(entries), *is_sorted),
        Struct(fields) => Struct(fields.iter().map(field).collect()),
        other => other.clone(),
    }
}

pub(crate) fn file_schema(schema: &Schema) -> SchemaRef {
    let field = |field: &FieldRef| field.as_ref().clone().with_data_type(file_type(field.data_type()));
    Arc::new(Schema::new_with_metadata(Vec::from_iter(schema.fields().iter().map(field)), schema.metadata().clone()))
}

/// Rows under their [`file_schema`].
pub(crate) fn file_rows(schema: &SchemaRef, rows: &RecordBatch) -> Result<RecordBatch> {
    batch(schema, rows.columns().iter().map(file_values).collect::<Result<_>>()?, rows.num_rows())
}

fn file_values(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match (values.data_type(), file_type(values.data_type())) {
        (own, in_file) if *own == in_file => values.clone(),
        (DataType::Time64(_), _) => Arc::new(StringArray::from_iter(
            values.as_primitive::<Time64MicrosecondType>().iter().map(|time| time.map(time_text)),
        )),
        (DataType::Interval(_), _) => Arc::new(StringArray::from_iter(
            values.as_primitive::<IntervalMonthDayNanoType>().iter().map(|span| span.map(interval_text)),
        )),
        _ => map_children(values, |_, _, child| file_values(child))?,
    })
}

fn time_text(micros: i64) -> String {
    let seconds = micros / 1_000_000;
    format!("{:02}:{:02}:{:02}.{:06}", seconds / 3600, seconds / 60 % 60, seconds % 60, micros % 1_000_000)
}

fn interval_text(IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano) -> String {
    let (sign, nanos) = (if nanoseconds < 0 { "-" } else { "" }, nanoseconds.unsigned_abs());
    let fraction = format!("{:09}", nanos % 1_000_000_000);
    format!(
        "{months} months {days} days {sign}{}.{} seconds",
        nanos / 1_000_000_000,
        fraction.strip_suffix("000").unwrap_or(&fraction)
    )
}
