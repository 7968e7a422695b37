//! Orders change events by their `latest_by` columns, at the precision that the values arrived with.
//!
//! A table stores microseconds, so the remaining nanoseconds are carried in a column beside each time column. Text that is a
//! number is compared as one: event `"10"` comes after `"9"`.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int16Array, StringArray};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};

use crate::error::{Result, fail};
use crate::zset::{Encoded, cast_strictly};

/// Whether a column is a timestamp or a time of day, which loses its nanoseconds when it is stored.
pub(crate) fn has_clock(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(..) | DataType::Time64(_))
}

/// The nanoseconds that each incoming value loses when it is stored as microseconds.
pub(crate) fn nanoseconds_of(values: &ArrayRef) -> Result<ArrayRef> {
    let of_text = |text: &str| {
        let fraction = text.split_once(':')?.1.split_once('.')?.1.bytes().take_while(u8::is_ascii_digit);
        Some(fraction.chain([b'0'; 9]).skip(6).take(3).fold(0, |nanos, digit| nanos * 10 + i16::from(digit - b'0')))
    };
    Ok(Arc::new(match values.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond) => {
            let counts = cast_strictly(values, &DataType::Int64)?;
            Int16Array::from_iter_values(
                counts.as_primitive::<Int64Type>().iter().map(|count| (count.unwrap_or(0) % 1000) as i16),
            )
        }
        own if own.is_string() => {
            let text = cast_strictly(values, &DataType::Utf8)?;
            Int16Array::from_iter_values(text.as_string::<i32>().iter().map(|text| text.and_then(of_text).unwrap_or(0)))
        }
        _ => Int16Array::from_value(0, values.len()),
    }))
}

pub(super) struct Dates(Vec<Part>);

enum Part {
    Text(StringArray),
    Other(Encoded),
}

impl Dates {
    /// `nanoseconds` has one array for each of `columns` that [has a clock](has_clock).
    pub(in crate::storage) fn new(columns: &[ArrayRef], nanoseconds: &[ArrayRef]) -> Result<Self> {
        let mut nanoseconds = nanoseconds.iter();
        let part = |column: &ArrayRef| match column.as_string_opt() {
            Some(text) => Ok(Part::Text(text.clone())),
            None => {
                let finer = if has_clock(column.data_type()) { nanoseconds.next() } else { None };
                Encoded::new(&Vec::from_iter([column].into_iter().chain(finer).cloned())).map(Part::Other)
            }
        };
        columns.iter().map(part).collect::<Result<_>>().map(Self)
    }

    pub(super) fn compare(&self, row: usize, others: &Self, other: usize) -> Result<Ordering> {
        for parts in self.0.iter().zip(&others.0) {
            let order = match parts {
                (Part::Text(ours), Part::Text(theirs)) if ours.is_valid(row) && theirs.is_valid(other) => {
                    compare_text(ours.value(row), theirs.value(other))?
                }
                (Part::Text(ours), Part::Text(theirs)) => ours.is_valid(row).cmp(&theirs.is_valid(other)),
                (Part::Other(ours), Part::Other(theirs)) => ours.row(row).cmp(theirs.row(other)),
                _ => fail!(Corrupt, "its latest_by columns have changed type"),
            };
            if order.is_ne() {
                return Ok(order);
            }
        }
        Ok(Ordering::Equal)
    }
}

/// Two numbers compare as numbers. Ids of one width compare as text, even if one happens to have only digits, as hex ids may.
fn compare_text(ours: &str, theirs: &str) -> Result<Ordering> {
    Ok(match (number(ours), number(theirs)) {
        (Some((true, ours)), Some((true, theirs))) => theirs.cmp(&ours),
        (Some((we_are_negative, ours)), Some((they_are, theirs))) => they_are.cmp(&we_are_negative).then(ours.cmp(&theirs)),
        (None, None) => ours.cmp(theirs),
        _ if ours.len() == theirs.len() || ours.is_empty() || theirs.is_empty() => ours.cmp(theirs),
        _ => fail!(Data, "latest_by cannot tell which of {ours:?} and {theirs:?} is later, since only one is a number"),
    })
}

/// For text that is a number: whether it is negative, and a sort key for its magnitude.
fn number(text: &str) -> Option<(bool, (usize, &str, &str))> {
    let text = text.trim();
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, part) = digits.split_once('.').unwrap_or((digits, ""));
    let is_number = !whole.is_empty() && whole.bytes().chain(part.bytes()).all(|byte| byte.is_ascii_digit());
    let whole = whole.trim_start_matches('0');
    is_number.then(|| (text.starts_with('-'), (whole.len(), whole, part.trim_end_matches('0'))))
}
