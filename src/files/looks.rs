//! Classifies the values of a column that no single type fits.
//!
//! A column that is mostly numbers, dates or booleans is refused at its first other value. Placeholders such as `n/a` do not
//! count towards that majority, and a leading zero shows that the numbers are codes.

use arrow::datatypes::{DataType, TimeUnit};
use chrono::Month;

use super::{Dialect, type_flag};
use crate::error::{Error, error};
use crate::storage::is_code;

/// A file's position among the inputs, and the byte offset of a row in its text.
pub(super) type RowOffset = (usize, u64);

#[derive(Clone, Copy, PartialEq)]
enum Look {
    Number,
    /// As `1,200`, `(7.25)` or `$5`.
    UntidyNumber,
    /// A number that neither an integer nor a float would give back as it is.
    LongNumber,
    Code,
    /// As `12 kg`.
    Measure,
    Date,
    /// As `03/04/2024`.
    DoubtfulDate,
    Boolean,
    Placeholder,
    Word,
}

const LOOKS: usize = Look::Word as usize + 1;
const PLACEHOLDERS: [&str; 12] = ["n/a", "na", "n.a.", "k.a.", "null", "(null)", "\\n", "none", "nil", "nat", "<na>", "unknown"];

#[derive(Default)]
pub(super) struct Looks {
    counts: [usize; LOOKS],
    firsts: [Option<(RowOffset, String)>; LOOKS],
}

impl Looks {
    /// Counts `times` values that look like `text`.
    pub(super) fn add(&mut self, dialect: &Dialect, text: &str, times: usize, place: impl FnOnce() -> RowOffset) {
        let look = dialect.look(text) as usize;
        self.counts[look] += times;
        self.firsts[look].get_or_insert_with(|| (place(), text.chars().take(100).collect()));
    }

    fn count(&self, looks: &[Look]) -> usize {
        looks.iter().map(|look| self.counts[*look as usize]).sum()
    }

    fn telling(&self) -> usize {
        self.counts.iter().sum::<usize>() - self.count(&[Look::Placeholder])
    }

    /// Whether enough words and codes have been seen to stop classifying values.
    pub(super) fn is_surely_text(&self) -> bool {
        const ENOUGH: usize = 10_000;
        self.count(&[Look::Word, Look::Code]) >= ENOUGH.max(self.telling() / 10 * 9)
    }

    /// The warning, if any, for a column that becomes text, or an error if it mostly has another type. `is_quoted` says that all
    /// its values are JSON strings, which is evidence against numbers and booleans, but not against dates.
    pub(super) fn as_text(&self, name: &str, dialect: &Dialect, is_quoted: bool) -> Result<Option<String>, (RowOffset, Error)> {
        use Look::*;
        let is_most = |looks: &[Look]| 2 * self.count(looks) > self.telling();
        let has_time = self.firsts[DoubtfulDate as usize].as_ref().is_some_and(|(_, text)| text.contains(':'));
        let date = if has_time { DataType::Timestamp(TimeUnit::Microsecond, None) } else { DataType::Date32 };
        let has_codes = self.count(&[Code]) > 0;
        let kinds = [
            (is_most(&[Date, DoubtfulDate]), &[Date][..], "a date", date),
            (is_most(&[Number, UntidyNumber]) && !has_codes && !is_quoted, &[Number, LongNumber], "a number", DataType::Float64),
            (is_most(&[Boolean]) && !is_quoted, &[Boolean], "true or false", DataType::Boolean),
        ];
        for (_, clean, kind, data_type) in kinds.into_iter().filter(|(is_most, ..)| *is_most) {
            let others = self.firsts.iter().enumerate().filter(|(at, _)| clean.iter().all(|look| *look as usize != *at));
            if let Some((place, text)) = others.filter_map(|(_, first)| first.as_ref()).min() {
                let (remedy, as_text) = (dialect.remedy(text, &data_type).unwrap_or("mend it"), type_flag(name, "TEXT"));
                let error = error!(
                    Data,
                    "{text:?} cannot be read as {kind}, which most of the column seems to be; {remedy}; {as_text} keeps it as text"
                );
                return Err((*place, error.within(format_args!("column {name}"))));
            }
        }
        let numbers = [Number, UntidyNumber, LongNumber, Measure];
        let is_half = |looks: &[Look]| self.count(looks) > 0 && 2 * self.count(looks) >= self.telling();
        let cause = match () {
            () if is_half(&[Date, DoubtfulDate]) => "dates, and not only those",
            () if is_half(&[Boolean]) && is_quoted => "booleans in quotes",
            () if is_half(&[Boolean]) => "what may be booleans",
            () if has_codes || !is_half(&numbers) => return Ok(None),
            () if is_most(&[Measure]) => "numbers with units",
            () if is_quoted => "numbers in quotes",
            () if self.count(&[Number, LongNumber]) == self.telling() => "numbers with a + or with more digits than a float has",
            () => "numbers, and not only those",
        };
        Ok(Some(format!("it holds {cause}, so it is text; {} says what it is", type_flag(name, "TYPE"))))
    }
}

impl Dialect {
    fn look(&self, text: &str) -> Look {
        const LONGEST: usize = 60;
        let is_error = text.starts_with('#') && (text.ends_with(['!', '?']) || text == "#N/A");
        match () {
            () if text.len() > LONGEST => Look::Word,
            () if is_error || !text.contains(char::is_alphanumeric) => Look::Placeholder,
            () if PLACEHOLDERS.iter().any(|word| word.eq_ignore_ascii_case(text)) => Look::Placeholder,
            () if self.spells(text, &DataType::Boolean) => Look::Boolean,
            () if !text.contains(char::is_numeric) && text.parse::<f64>().is_err() => Look::Word,
            () if self.is_moment(text) => Look::Date,
            () if is_code(text) => Look::Code,
            () if self.number(text).is_some_and(|number| number.parse::<f64>().is_ok()) => {
                let fits = self.spells(text, &DataType::Float64) || text.parse::<i64>().is_ok_and(|_| !text.starts_with('+'));
                if fits { Look::Number } else { Look::LongNumber }
            }
            () if is_doubtful_date(text) => Look::DoubtfulDate,
            () if is_untidy_number(text) => Look::UntidyNumber,
            () if is_measure(text) => Look::Measure,
            () => Look::Word,
        }
    }
}

/// Whether the text starts with a day and a month in either order, and a year.
fn is_doubtful_date(text: &str) -> bool {
    let mut parts = text.split(['/', '.', '-', ' ', ',', 'T']).filter(|part| !part.is_empty());
    let (Some(first), Some(second), Some(year)) = (parts.next(), parts.next(), parts.next()) else { return false };
    let number = |part: &str| part.parse::<u8>().ok().filter(|_| part.len() <= 2);
    let month = |part: &str| number(part).or_else(|| part.parse::<Month>().ok().map(|month| month.number_from_month() as u8));
    let fits = |day, own| {
        number(day).is_some_and(|day| (1..=31).contains(&day)) && month(own).is_some_and(|own| (1..=12).contains(&own))
    };
    // Rules out versions such as 1.2.10, which are not zero-padded, and IP addresses, which have a fourth part.
    let is_year = year.bytes().all(|byte| byte.is_ascii_digit())
        && (year.len() == 4 || (year.len() == 2 && (!text.contains('.') || first.len() + second.len() == 4)));
    is_year && (fits(first, second) || fits(second, first)) && parts.next().is_none_or(|time| time.contains(':'))
}

/// Whether text is a number with any kind of thousands and decimal separators, and any sign or currency symbol around it.
fn is_untidy_number(text: &str) -> bool {
    let bare = text.trim_matches(|c: char| "()+-−–%$€£¥₹".contains(c) || c.is_whitespace());
    let is_mark = |c: char| ",.'’．，".contains(c) || c.is_whitespace();
    let groups =
        Vec::from_iter(bare.split(is_mark).map(|group| group.chars().all(char::is_numeric).then(|| group.chars().count())));
    let marks = Vec::from_iter(bare.chars().filter(|c| is_mark(*c)));
    let is_phone = text.starts_with('+') && marks.iter().any(|mark| mark.is_whitespace());
    let is_grouped = match (&groups[..], &marks[..]) {
        _ if is_phone || bare.parse::<std::net::Ipv4Addr>().is_ok() => false,
        ([Some(1..)], _) => true,
        ([Some(1..), Some(1..)], [mark]) if !mark.is_whitespace() => true,
        ([Some(1..=3), middle @ .., Some(last @ 1..)], [first, .., decimal] | [first @ decimal]) => {
            let is_lakhs = *first == ',' && middle.first() == Some(&Some(2));
            let has_decimals = first != decimal && !decimal.is_whitespace();
            (has_decimals || *last == 3) && (is_lakhs || middle.iter().all(|len| *len == Some(3)))
        }
        _ => false,
    };
    is_grouped && !matches!(bare.as_bytes(), [b'0', b'0'..=b'9', ..])
}

/// Whether text is a number with a short unit after it, or a currency code before it.
fn is_measure(text: &str) -> bool {
    const LONGEST_UNIT: usize = 8;
    let is_unit = |unit: &str| unit.chars().count() <= LONGEST_UNIT && !unit.contains(|c: char| c.is_ascii_digit() || c == ' ');
    let is_currency = |unit: &str| unit.len() == 3 && unit.bytes().all(|byte| byte.is_ascii_uppercase());
    let (number, unit) = text.split_at(text.rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1));
    (is_unit(unit.trim()) && is_untidy_number(number))
        || text.split_once(' ').is_some_and(|(unit, number)| is_currency(unit) && is_untidy_number(number))
}
