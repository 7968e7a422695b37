//! How large a table's columns and rows may be.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Field, Schema};

use crate::error::{Result, fail};
use crate::zset::bytes_of;

/// Each field of a struct, and the items of a list, count as a column.
pub(crate) const MOST_COLUMNS: usize = 10_000;
const LONGEST_NAME: usize = 4096;
/// Delta's readers parse a schema as JSON of at most 128 levels, and a struct takes three.
const DEEPEST: usize = 32;
/// In bytes of Arrow memory.
pub(crate) const LONGEST_ROW: u64 = 64 << 20;

pub(in crate::storage) fn check_columns(schema: &Schema) -> Result<()> {
    let mut columns = 0;
    for column in schema.fields() {
        let (mut waiting, name): (Vec<(&Field, _)>, _) = (vec![(column, 0)], column.name());
        while let Some((field, depth)) = waiting.pop() {
            columns += 1;
            if field.name().len() > LONGEST_NAME {
                let start = &field.name()[..field.name().floor_char_boundary(40)];
                fail!(Limit, "a column's name may take {LONGEST_NAME} bytes; rename the one that starts with {start}");
            } else if depth > DEEPEST {
                fail!(Limit, "the column {name} nests over {DEEPEST} levels of lists, structs and maps; store it as text");
            } else if columns > MOST_COLUMNS {
                fail!(Limit, "a table may have {MOST_COLUMNS} columns, those inside structs included; split it");
            }
            waiting.extend(children(field.data_type()).into_iter().map(|child| (child, depth + 1)));
        }
    }
    Ok(())
}

fn children(data_type: &DataType) -> Vec<&Field> {
    use DataType::*;
    match data_type {
        Struct(fields) => fields.iter().map(AsRef::as_ref).collect(),
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => vec![item],
        Map(inner, _) | RunEndEncoded(_, inner) => vec![inner],
        Dictionary(_, values) => children(values),
        _ => vec![],
    }
}

/// Refuses a row that is too long. Only a batch that is itself over the limit is searched, by bisection.
pub(super) fn check_rows(rows: &RecordBatch) -> Result<()> {
    let (len, is_flat) = (rows.num_rows(), rows.columns().iter().all(|column| !column.data_type().is_nested()));
    if len == 0 || bytes_of(rows) as u64 <= LONGEST_ROW {
        return Ok(());
    }
    for half in [0..len / 2, len / 2..len] {
        // A slice of a list still holds the items of all its rows.
        let half = if is_flat { rows.slice(half.start, half.len()) } else { copy(rows, half)? };
        if half.num_rows() == 1 && bytes_of(&half) as u64 > LONGEST_ROW {
            fail!(Limit, "a row may take {} MiB; store a larger value as an object", LONGEST_ROW >> 20);
        }
        check_rows(&half)?;
    }
    Ok(())
}

fn copy(rows: &RecordBatch, range: std::ops::Range<usize>) -> Result<RecordBatch> {
    let positions = UInt32Array::from_iter_values(range.map(|row| row as u32));
    Ok(take_record_batch(rows, &positions)?)
}
