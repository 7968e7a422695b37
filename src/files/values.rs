//! A file's text as values of a type, in the spellings that its options give.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{Datelike, NaiveDate};
use millpond_sql::type_name;

use super::Dialect;
use crate::error::{Error, error};
use crate::storage::{is_code, is_cut, parse_respelt, respelt};

/// A row whose value does not fit, and why.
pub(super) type Misfit = (usize, Error);

/// The `--type` flag for a column, quoted for a shell.
pub(super) fn type_flag(column: &str, sql: &str) -> String {
    let entry = format!("{column}={sql}");
    match entry.chars().all(|c| c.is_alphanumeric() || "_=".contains(c)) {
        true => format!("--type {entry}"),
        false => format!("--type '{}'", entry.replace('\'', "'\\''")),
    }
}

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
        let first_misfit = |row: usize| self.parse(&text.slice(0, row), data_type).err().unwrap_or_else(|| misfit(row));
        let plain = self.respelt(text, data_type).map_err(first_misfit)?;
        match data_type {
            DataType::Binary => {
                millpond_sql::convert(&(Arc::new(plain) as ArrayRef), data_type).map_err(|error| (0, error.into()))
            }
            _ => parse_respelt(&plain, data_type).map_err(misfit),
        }
    }

    /// Respells the values as Arrow parses them. `Err` is the first row that Arrow would not read in full.
    pub(super) fn respelt(&self, text: &StringArray, data_type: &DataType) -> Result<StringArray, usize> {
        let plain = text.iter().enumerate().map(|(row, text)| match text.filter(|text| !self.is_null(text)).map(str::trim) {
            None | Some("") => Ok(None),
            Some(text) => self.plain(text, data_type).map(Some).ok_or(row),
        });
        plain.collect()
    }

    fn plain<'a>(&self, text: &'a str, data_type: &DataType) -> Option<Cow<'a, str>> {
        let is_hex = |digits: &str| digits.len().is_multiple_of(2) && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let text = match data_type {
            DataType::Binary => return text.strip_prefix("\\x").is_some_and(is_hex).then_some(text.into()),
            // In an integer, `.000` is more likely a group of thousands than a fraction.
            _ if data_type.is_integer() => self.number(text).filter(|number| !number.ends_with(".000"))?,
            _ if data_type.is_numeric() => self.number(text)?,
            _ if data_type.is_temporal() => self.formatted(text).map_or(text.into(), Cow::Owned),
            _ => text.into(),
        };
        respelt(text, data_type)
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

    /// The text respelt in ISO 8601, if it matches one of the given date formats.
    pub(super) fn formatted(&self, text: &str) -> Option<String> {
        // `%Y` reads `24` as the year 24, so a year below 1000 must be written with four digits.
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
        let remedy = self
            .remedy(text.trim(), data_type)
            .unwrap_or("it would lose precision, so the column needs another --type, or --add-columns to widen a stored one");
        error!(Data, "{:?} is not a value of {}; {remedy}", String::from_iter(text.chars().take(100)), type_name(data_type))
    }

    /// Advice for text that does not parse as the type. `None` if the text is well formed, and the type is what is wrong.
    pub(super) fn remedy(&self, text: &str, data_type: &DataType) -> Option<&'static str> {
        let is_iso = text.get(4..5) == Some("-");
        Some(match data_type {
            _ if data_type.is_nested() || data_type.is_binary() => "bytes are \\x and then hexadecimal digits",
            _ if text.starts_with('#') || !text.contains(char::is_numeric) || text.starts_with("0000-00") => {
                "if it stands for no value, name it with --null-text; if its row holds totals or units, take that out, as --skip-footer \
                 does at the end"
            }
            _ if data_type.is_numeric() && is_code(text) => {
                "a number would lose its first character; --type with TEXT makes the column text, and with its own type reads a number"
            }
            _ if data_type.is_temporal() && text.len() != "20240131".len() && text.parse::<f64>().is_ok() => {
                "save a spreadsheet's serial numbers as dates, or read seconds since 1970 with --date-format %s"
            }
            DataType::Timestamp(_, None) if is_iso && is_cut(text, data_type) => {
                "it has a time zone, and the column has none until --type makes it TIMESTAMPTZ"
            }
            DataType::Date32 if self.is_moment(text) => "it has a time of day, for which --add-columns widens the column",
            _ if data_type.is_temporal() => {
                "dates are YYYY-MM-DD unless --date-format says otherwise, as in '%d/%m/%Y' or '%m/%d/%Y'"
            }
            _ if data_type.is_numeric() => match self.number(text) {
                Some(number) if number.parse::<f64>().is_ok() => return None,
                Some(_) if !text.contains([',', '\'', ' ', '\u{a0}', '\u{202f}']) => {
                    "a number has plain digits, with any - in front"
                }
                _ => "a number has only digits and a decimal point, unless --decimal-comma or --thousands says otherwise",
            },
            _ => return None,
        })
    }
}

/// Values as SQL's `CAST` gives them. Text is formatted as PostgreSQL reads and writes it.
pub fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef, Error> {
    Ok(millpond_sql::convert(values, to)?)
}
