//! Text as values of a type. Nothing is rounded, cut short or turned to NULL on the way, other than nanoseconds.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{Datelike, NaiveDate};

use super::options::Dialect;
use crate::error::{Error, error};

pub(super) const DIGITS_OF_A_FLOAT: usize = 15;
pub(super) const ISO_DATE: usize = "2000-01-01".len();

/// A row whose value does not fit, and why.
pub(super) type Misfit = (usize, Error);

impl Dialect {
    pub(super) fn decimal_mark(&self) -> char {
        if self.has_decimal_comma { ',' } else { '.' }
    }

    pub(super) fn is_null(&self, text: &str) -> bool {
        self.null_texts.iter().any(|null| null == text || null == text.trim())
    }

    pub(super) fn parse(&self, text: &StringArray, data_type: &DataType) -> Result<ArrayRef, Misfit> {
        if data_type.is_string() {
            let is_garbled = |text: Option<&str>| text.is_some_and(|text| text.contains(char::REPLACEMENT_CHARACTER));
            if let Some((label, row)) = self.encoding.as_ref().and_then(|label| Some((label, text.iter().position(is_garbled)?)))
            {
                return Err((row, error!(Data, "its bytes are not text in {label}; the file has another --encoding")));
            }
            let kept =
                || Arc::new(StringArray::from_iter(text.iter().map(|text| text.filter(|text| !self.is_null(text))))) as ArrayRef;
            return Ok(if self.null_texts.is_empty() { Arc::new(text.clone()) } else { kept() });
        }
        let misfit = |row: usize| (row, self.misfit(text.value(row), data_type));
        let plain = text.iter().enumerate().map(|(row, text)| match text.filter(|text| !self.is_null(text)).map(str::trim) {
            None | Some("") => Ok(None),
            Some(text) => self.plain(text, data_type).map(Some).ok_or(row),
        });
        let first_misfit = |row: usize| self.parse(&text.slice(0, row), data_type).err().unwrap_or_else(|| misfit(row));
        let plain: StringArray = plain.collect::<Result<_, _>>().map_err(first_misfit)?;
        let parsed = cast(&plain, data_type).unwrap_or_else(|_| new_null_array(data_type, text.len()));
        if parsed.null_count() == plain.null_count() {
            return Ok(parsed);
        }
        Err(misfit((0..text.len()).find(|&row| plain.is_valid(row) && parsed.is_null(row)).unwrap_or(0)))
    }

    /// As Arrow spells it. `None` if Arrow would not read all of it.
    fn plain<'a>(&self, text: &'a str, data_type: &DataType) -> Option<Cow<'a, str>> {
        let plain = match data_type {
            _ if data_type.is_nested() || data_type.is_binary() => return None,
            _ if data_type.is_integer() => self.number(self.without_zero_part(text))?,
            _ if data_type.is_floating() => self.number(text)?,
            _ if data_type.is_numeric() => without_exponent(self.number(text)?)?,
            _ if data_type.is_temporal() => self.formatted(text).map_or(text.into(), Cow::Owned),
            _ => text.into(),
        };
        (!is_cut(&plain, data_type)).then_some(plain)
    }

    /// Three zeros would more likely be thousands.
    fn without_zero_part<'a>(&self, text: &'a str) -> &'a str {
        let parts = text.split_once(self.decimal_mark());
        parts.filter(|(whole, part)| !whole.is_empty() && ["0", "00"].contains(part)).map_or(text, |(whole, _)| whole)
    }

    pub(super) fn number<'a>(&self, text: &'a str) -> Option<Cow<'a, str>> {
        if !self.has_decimal_comma && self.thousands.is_none() {
            return Some(text.into());
        }
        let is_between = |c: char| self.thousands.is_some_and(|mark| c == mark || (mark == ' ' && c.is_whitespace()));
        let (whole, part) = text.split_at(text.find(self.decimal_mark()).unwrap_or(text.len()));
        let groups = Vec::from_iter(whole.split(is_between));
        let leads = groups.len() == 1
            || matches!(groups[0].trim_start_matches(['-', '+']).as_bytes(), [b'1'..=b'9', rest @ ..] if rest.len() < 3);
        let (is_grouped, whole) = (leads && groups[1..].iter().all(|group| group.len() == 3), groups.concat());
        (is_grouped && !whole.contains('.')).then(|| format!("{whole}{}", part.replacen(',', ".", 1)).into())
    }

    /// In ISO 8601, if it is in one of the formats.
    pub(super) fn formatted(&self, text: &str) -> Option<String> {
        // `%Y` reads 24 as the year 24.
        let is_whole = |date: NaiveDate| date.year() >= 1000 || text.contains(&format!("{:04}", date.year()));
        self.date_formats.iter().find_map(|format| {
            let mut parts = Parsed::new();
            parse(&mut parts, text, StrftimeItems::new(format)).ok()?;
            let has_time = parts.hour_mod_12().or(parts.minute()).is_some() || parts.timestamp().is_some();
            let (date, iso) = match (parts.offset(), has_time) {
                (Some(_), _) => parts.to_datetime().map(|time| (time.date_naive(), time.to_rfc3339())),
                (None, true) => parts.to_naive_datetime_with_offset(0).map(|time| (time.date(), time.to_string())),
                (None, false) => parts.to_naive_date().map(|date| (date, date.to_string())),
            }
            .ok()?;
            is_whole(date).then_some(iso)
        })
    }

    fn misfit(&self, text: &str, data_type: &DataType) -> Error {
        let (shown, has) = (text.chars().take(100).collect::<String>(), |marks: &[char]| text.trim().contains(marks));
        let remedy = match data_type {
            _ if data_type.is_nested() || data_type.is_binary() => "import such a column from Parquet",
            _ if text.starts_with('#') || !text.contains(char::is_numeric) => {
                "if it stands for no value, name it with --null-text, and if its row holds totals or units, take that out"
            }
            _ if data_type.is_temporal() && text.len() != "20240131".len() && text.parse::<f64>().is_ok() => {
                "save a spreadsheet's serial numbers as dates, or read seconds since 1970 with --date-format %s"
            }
            DataType::Timestamp(_, None) if is_cut(text, data_type) => "it has a time zone, and the column has none",
            DataType::Date32 if text.get(4..5) == Some("-") && is_cut(text, data_type) => "it has a time of day",
            _ if data_type.is_temporal() => {
                "dates are YYYY-MM-DD unless --date-format says otherwise, as in '%d/%m/%Y' or '%m/%d/%Y'"
            }
            _ if data_type.is_numeric()
                && (has(&[',', '\'', ' ', '\u{a0}', '\u{202f}']) || self.number(text.trim()).is_none()) =>
            {
                "a number has digits and a decimal point, unless --decimal-comma or --thousands says otherwise"
            }
            _ if data_type.is_numeric() && text.trim().parse::<f64>().is_err() => {
                "a number has plain digits, with any - in front"
            }
            _ => "it would not be stored whole, so the column needs another --type",
        };
        error!(Data, "{shown:?} is not a value of {data_type}; {remedy}")
    }
}

/// By way of a float, where that is exact.
fn without_exponent(number: Cow<'_, str>) -> Option<Cow<'_, str>> {
    let Some((digits, exponent)) = number.split_once(['e', 'E']) else { return Some(number) };
    let is_exact = digits.matches(char::is_numeric).count() <= DIGITS_OF_A_FLOAT && exponent.parse::<i8>().is_ok();
    number.parse::<f64>().ok().filter(|_| is_exact).map(|float| float.to_string().into())
}

/// Whether parsing would silently drop a part of the value.
fn is_cut(text: &str, data_type: &DataType) -> bool {
    let time = || text.get(ISO_DATE..).unwrap_or_default();
    match data_type {
        DataType::Decimal128(_, scale) => {
            let places = text.split_once('.').map_or(0, |(_, part)| part.trim_end_matches('0').len());
            places > *scale as usize || !text.contains(|c: char| c.is_ascii_digit())
        }
        DataType::Float32 => overflows(text, text.parse::<f32>().is_ok_and(f32::is_infinite)),
        DataType::Float64 if text.len() > DIGITS_OF_A_FLOAT || text.contains(['e', 'E']) => {
            text.parse::<f64>().is_ok_and(|float| {
                let is_integer = text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
                overflows(text, float.is_infinite()) || (is_integer && text != float.to_string() && text != format!("{float:.0}"))
            })
        }
        DataType::Date32 => time().contains(|c| ('1'..='9').contains(&c)),
        DataType::Timestamp(_, None) => time().contains(|c: char| "+-".contains(c) || (c.is_alphabetic() && !"Tt".contains(c))),
        _ => false,
    }
}

fn overflows(text: &str, is_infinite: bool) -> bool {
    is_infinite && text.contains(|c: char| c.is_ascii_digit())
}
