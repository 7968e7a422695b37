//! The order of change events by the columns that date them, as their values came.
//!
//! A table holds microseconds, so the nanoseconds beyond those travel beside each such column. Text that spells a number is that
//! number: event `"10"` comes after `"9"`.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int16Array, StringArray};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};

use crate::error::{Result, fail};
use crate::zset::{Encoded, cast_strictly};

/// Whether a stored column can lose nanoseconds.
pub(crate) fn has_clock(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(..) | DataType::Time64(_))
}

/// What storing each incoming value in such a column cuts off.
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
    /// There are nanoseconds for each column that [has a clock](has_clock).
    pub(super) fn new(columns: &[ArrayRef], nanoseconds: &[ArrayRef]) -> Result<Self> {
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
                _ => fail!(Corrupt, "its events are dated by columns of different types"),
            };
            if order.is_ne() {
                return Ok(order);
            }
        }
        Ok(Ordering::Equal)
    }
}

/// An id of a fixed width, as in hexadecimal, is in order as text, and may happen to have only digits.
fn compare_text(ours: &str, theirs: &str) -> Result<Ordering> {
    Ok(match (number(ours), number(theirs)) {
        (Some((true, ours)), Some((true, theirs))) => theirs.cmp(&ours),
        (Some((we_are_negative, ours)), Some((they_are, theirs))) => they_are.cmp(&we_are_negative).then(ours.cmp(&theirs)),
        (None, None) => ours.cmp(theirs),
        _ if ours.len() == theirs.len() || ours.is_empty() || theirs.is_empty() => ours.cmp(theirs),
        _ => fail!(Data, "latest_by cannot tell which of {ours:?} and {theirs:?} is later, since only one is a number"),
    })
}

/// Whether it is negative, and what orders it among those of its sign.
fn number(text: &str) -> Option<(bool, (usize, &str, &str))> {
    let text = text.trim();
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, part) = digits.split_once('.').unwrap_or((digits, ""));
    let is_number = !whole.is_empty() && whole.bytes().chain(part.bytes()).all(|byte| byte.is_ascii_digit());
    let whole = whole.trim_start_matches('0');
    is_number.then(|| (text.starts_with('-'), (whole.len(), whole, part.trim_end_matches('0'))))
}
