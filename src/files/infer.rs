//! Infers the type of a text column: the first candidate type that fits all of its values.

use arrow::array::StringArray;
use arrow::datatypes::{DataType, TimeUnit};

use super::looks::{Looks, RowOffset};
use super::nested::{is_mixed, settled, shape_of};
use super::{CellColumn, Dialect, type_flag};
use crate::error::Error;
use crate::storage::{DIGITS_OF_A_FLOAT, ISO_DATE, is_iso, significant_digits};

/// The most significant digits with which a program prints a float.
const DIGITS_PRINTED: usize = 17;

pub(super) struct Guess {
    /// The types that nothing has ruled out.
    types: Vec<DataType>,
    /// The column's stored type. It is cleared once a value does not fit it.
    stored: Option<DataType>,
    /// Whether any cell is not NULL, and how many hold more than spaces.
    has_cells: bool,
    values: usize,
    /// The type of the column's JSON objects or arrays. `None` once it has held anything else.
    shape: Option<DataType>,
    /// In JSON: whether any value is a string, and whether any is a number or a boolean.
    has_strings: bool,
    has_scalars: bool,
    looks: Looks,
    numbers: NumberEvidence,
}

/// What is known of a column's values while they are all numbers or booleans.
struct NumberEvidence {
    /// The most digits before the point, and after it.
    digits: (usize, usize),
    range: (f64, f64),
    are_whole: bool,
    /// Whether every point could be a thousands separator, in a file that is likely to use one.
    may_be_thousands: bool,
    are_all_f: bool,
}

impl Guess {
    pub(super) fn new(dialect: &Dialect, stored: Option<&DataType>) -> Self {
        let timestamp = |zone: Option<&str>| DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into));
        let mut types = vec![
            DataType::Int64,
            DataType::Float64,
            DataType::Boolean,
            DataType::Date32,
            timestamp(None),
            timestamp(Some("UTC")),
        ];
        // With date formats given, try dates first, since text in a format such as `%Y%m%d` is also a number.
        types.sort_by_key(|data_type| !dialect.date_formats.is_empty() && !data_type.is_temporal());
        let range = (f64::INFINITY, f64::NEG_INFINITY);
        Self {
            types,
            stored: stored.cloned(),
            has_cells: false,
            values: 0,
            shape: Some(DataType::Null),
            has_strings: false,
            has_scalars: false,
            looks: Looks::default(),
            numbers: NumberEvidence { digits: (0, 0), range, are_whole: true, may_be_thousands: true, are_all_f: true },
        }
    }

    /// Takes in a batch of the column's text. `place` gives a row's position, for errors.
    pub(super) fn observe(
        &mut self,
        dialect: &Dialect,
        column: &CellColumn,
        text: &StringArray,
        place: &dyn Fn(usize) -> RowOffset,
    ) {
        let cells =
            || text.iter().enumerate().filter_map(|(row, text)| Some((row, text.filter(|text| !dialect.is_null(text))?.trim())));
        let values = || cells().filter(|(_, text)| !text.is_empty());
        self.has_cells |= cells().next().is_some();
        let Some((first_row, first)) = values().next() else { return };
        (self.has_strings, self.has_scalars) = (self.has_strings || column.has_strings, self.has_scalars || column.has_scalars);
        self.stored = self.stored.take().filter(|stored| stored.is_nested() || dialect.parse(text, stored).is_ok());
        let is_json = (column.has_nested && !column.has_strings) || self.stored.as_ref().is_some_and(DataType::is_nested);
        self.shape = self.shape.take().filter(|_| is_json).and_then(|shape| shape_of(shape, text));
        let mut are_integers = false;
        self.types.retain(|data_type| {
            let fits = values().all(|(_, text)| dialect.spells(text, data_type))
                && (are_integers && data_type.is_floating() || dialect.parse(text, data_type).is_ok());
            are_integers |= fits && data_type.is_integer();
            fits
        });
        let count = values().count();
        self.values += count;
        if self.types.iter().any(|data_type| !data_type.is_temporal()) {
            values().for_each(|(_, text)| self.numbers.add(dialect, column, text));
        }
        if !self.types.is_empty() {
            self.looks.add(dialect, first, count, || place(first_row));
        } else if !self.looks.is_surely_text() {
            values().for_each(|(row, text)| self.looks.add(dialect, text, 1, || place(row)));
        }
    }

    /// The type that the values need, if `stored` may not hold them. `Null` if it does hold them, or no candidate does.
    pub(super) fn beyond(self, stored: &DataType) -> DataType {
        let (whole, places) = self.numbers.digits;
        match self.types.first() {
            _ if stored.is_nested() => self.shape.map_or(DataType::Null, |shape| settled(&shape)),
            _ if self.stored.is_some() => DataType::Null,
            Some(own) if own.is_numeric() && stored.is_decimal() && whole + places <= 38 => {
                DataType::Decimal128((whole + places).max(1) as u8, places as i8)
            }
            own => own.cloned().unwrap_or(DataType::Null),
        }
    }

    /// The inferred type, and a warning if it is doubtful. The type is `Null` for a column with no values.
    pub(super) fn finish(self, name: &str, dialect: &Dialect) -> Result<(DataType, Option<String>), (RowOffset, Error)> {
        if self.values == 0 {
            return Ok((if self.has_cells { DataType::Utf8 } else { DataType::Null }, None));
        }
        if let Some(shape) = self.shape.filter(DataType::is_nested) {
            let doubt = is_mixed(&shape).then(|| "a field in it holds values of several kinds, so that field is text".to_owned());
            return Ok((settled(&shape), doubt));
        }
        let is_quoted = self.has_strings && !self.has_scalars;
        // A column of only `f` may as well mean "female" as "false".
        let is_sure = |own: &DataType| own.is_temporal() || !(is_quoted || self.numbers.are_all_f);
        match self.types.into_iter().find(is_sure) {
            Some(data_type) => {
                let doubt = self.numbers.doubt(name, &data_type, self.values);
                Ok((data_type, doubt))
            }
            None => Ok((DataType::Utf8, self.looks.as_text(name, dialect, is_quoted)?)),
        }
    }
}

impl NumberEvidence {
    fn add(&mut self, dialect: &Dialect, column: &CellColumn, text: &str) {
        self.are_all_f &= text == "f";
        let Some((number, value)) =
            dialect.number(text).and_then(|number| number.parse::<f64>().ok().map(|value| (number, value)))
        else {
            return;
        };
        let (whole, part) = number.trim_start_matches('-').split_once('.').unwrap_or((number.trim_start_matches('-'), ""));
        self.digits = (self.digits.0.max(whole.len()), self.digits.1.max(part.trim_end_matches('0').len()));
        self.range = (self.range.0.min(value), self.range.1.max(value));
        self.are_whole &= value.fract() == 0.0;
        self.may_be_thousands &= column.follows_semicolon && !dialect.has_decimal_comma && whole.len() <= 3;
        self.may_be_thousands &= part.is_empty() || (part.len() == 3 && whole != "0");
    }

    fn doubt(&self, name: &str, data_type: &DataType, values: usize) -> Option<String> {
        let words = name.to_lowercase();
        let is_dated =
            ["date", "day", "time", "datum"].iter().any(|word| words.contains(word)) || words.ends_with("_at") || words == "at";
        // A spreadsheet's serial dates: 1950 to 2100 if the name suggests a date, and otherwise 2000 to 2040.
        let serials = if is_dated { 18_264.0..=73_051.0 } else { 36_526.0..=51_501.0 };
        let are_serials = (is_dated || values > 2) && serials.contains(&self.range.0) && serials.contains(&self.range.1);
        let (cause, sure) = match data_type {
            DataType::Int64 if are_serials => ("numbers that may be a spreadsheet's dates; if so, save them as dates", "BIGINT"),
            DataType::Float64 if are_serials => {
                ("numbers that may be a spreadsheet's times; if so, save them as dates", "DOUBLE")
            }
            DataType::Float64 if self.may_be_thousands => {
                ("points that may be between thousands; if so, pass --decimal-comma --thousands .", "DOUBLE")
            }
            DataType::Float64 if self.are_whole => ("whole numbers that are written as floats, so it is DOUBLE", "BIGINT"),
            _ => return None,
        };
        Some(format!("it holds {cause}; {} settles its type", type_flag(name, sure)))
    }
}

impl Dialect {
    /// Whether text is a valid date or timestamp, in ISO 8601 or one of the given formats.
    pub(super) fn is_moment(&self, text: &str) -> bool {
        !self.is_count(text) && (self.formatted(text).is_some() || millpond_sql::iso_moment(text).is_some())
    }

    /// Whether text is a number that the format `%s` would read. Any number is, so that is no evidence of a date.
    fn is_count(&self, text: &str) -> bool {
        self.date_formats.iter().any(|format| format.contains("%s")) && text.parse::<f64>().is_ok()
    }

    /// Whether text, given that it parses as the type, is more likely a value of that type than a code or a word.
    pub(super) fn spells(&self, text: &str, data_type: &DataType) -> bool {
        if data_type.is_temporal() {
            let len = self.formatted(text).map(|iso| iso.len()).or(is_iso(text).then_some(text.len()));
            let len = len.or_else(|| millpond_sql::iso_moment(text).map(|iso| iso.len()));
            return !self.is_count(text) && len.is_some_and(|len| data_type != &DataType::Date32 || len <= ISO_DATE);
        }
        if data_type == &DataType::Boolean {
            return ["t", "f"].contains(&text) || text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
        }
        let Some(number) = self.number(text) else { return false };
        let digits = number.trim_start_matches('-');
        let is_whole = digits.bytes().all(|byte| byte.is_ascii_digit());
        let is_code = digits.starts_with('+') || matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
        match (data_type, is_whole) {
            _ if is_code => false,
            (DataType::Int64, _) => is_whole,
            (_, true) => digits.len() <= DIGITS_OF_A_FLOAT,
            (_, false) => digits.len() <= DIGITS_PRINTED || significant_digits(digits).len() <= DIGITS_PRINTED,
        }
    }
}
