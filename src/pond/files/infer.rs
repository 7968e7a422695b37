//! The type of a column that nobody has given one: the first that every one of its values spells.

use arrow::array::StringArray;
use arrow::datatypes::{DataType, TimeUnit};

use super::cells::Column;
use super::nested::{settled, shape_of};
use super::options::Dialect;
use super::values::{DIGITS_OF_A_FLOAT, ISO_DATE};

/// The most with which a program prints a float.
const DIGITS_PRINTED: usize = 17;

pub(super) struct Guess {
    /// The types that nothing has ruled out.
    types: Vec<DataType>,
    has_values: bool,
    /// Of its objects or arrays, if that is all that it has held.
    shape: Option<DataType>,
}

impl Guess {
    pub(super) fn new(dialect: &Dialect) -> Self {
        let timestamp = |zone: Option<&str>| DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into));
        let mut types = vec![
            DataType::Int64,
            DataType::Float64,
            DataType::Boolean,
            DataType::Date32,
            timestamp(None),
            timestamp(Some("UTC")),
        ];
        // A format such as `%Y%m%d` is also a number's.
        types.sort_by_key(|data_type| !dialect.date_formats.is_empty() && !data_type.is_temporal());
        Self { types, has_values: false, shape: Some(DataType::Null) }
    }

    pub(super) fn observe(&mut self, dialect: &Dialect, column: &Column, text: &StringArray) {
        let values =
            || text.iter().flatten().filter(|text| !dialect.is_null(text)).map(str::trim).filter(|text| !text.is_empty());
        if values().next().is_none() {
            return;
        }
        self.has_values = true;
        self.shape =
            self.shape.take().filter(|_| column.has_nested && !column.has_strings).and_then(|shape| shape_of(shape, text));
        let mut are_integers = false;
        self.types.retain(|data_type| {
            let fits = (data_type.is_temporal() || !column.has_strings)
                && values().all(|text| dialect.spells(text, data_type))
                && (are_integers && data_type.is_floating() || dialect.parse(text, data_type).is_ok());
            are_integers |= fits && data_type.is_integer();
            fits
        });
    }

    pub(super) fn finish(self) -> DataType {
        self.shape
            .filter(DataType::is_nested)
            .map(settled)
            .or(self.types.into_iter().find(|_| self.has_values))
            .unwrap_or(DataType::Utf8)
    }
}

impl Dialect {
    /// Whether text, if it parses as the type, is more surely that than a code or a word.
    fn spells(&self, text: &str, data_type: &DataType) -> bool {
        if data_type.is_temporal() {
            // Any number is some count of seconds.
            let is_count = self.date_formats.iter().any(|format| format.contains("%s")) && text.parse::<f64>().is_ok();
            let len = self.formatted(text).map(|iso| iso.len()).or((text.as_bytes().get(4) == Some(&b'-')).then_some(text.len()));
            return !is_count && len.is_some_and(|len| data_type != &DataType::Date32 || len <= ISO_DATE);
        }
        if data_type == &DataType::Boolean {
            return text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
        }
        let Some(number) = self.number(text) else { return false };
        let digits = number.trim_start_matches('-');
        let is_whole = digits.bytes().all(|byte| byte.is_ascii_digit());
        let is_code = digits.starts_with('+') || matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
        let significant =
            || digits.split(['e', 'E']).next().unwrap_or_default().trim_matches(['0', '.']).matches(char::is_numeric).count();
        match (data_type, is_whole) {
            _ if is_code => false,
            (DataType::Int64, _) => is_whole,
            (_, true) => digits.len() <= DIGITS_OF_A_FLOAT,
            (_, false) => digits.len() <= DIGITS_PRINTED || significant() <= DIGITS_PRINTED,
        }
    }
}
