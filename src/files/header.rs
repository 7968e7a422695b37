//! Looks at the first rows of a CSV file, to find its separator and to make sure that its first line names the columns.

use std::cmp::Reverse;

use super::csv::{Records, TextRecord, mark};
use super::{Dialect, Fault, Header, InputFile};
use crate::error::{Result, error};
use crate::storage::MOST_COLUMNS;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows are looked through for the columns' names.
const TOP_ROWS: usize = 20;

/// Where a row starts, and its fields.
type Row = (u64, Vec<String>);

pub(super) struct FirstLines<'a> {
    pub(super) input: &'a InputFile,
    pub(super) dialect: &'a Dialect,
    pub(super) is_known: &'a dyn Fn(&str) -> bool,
}

impl FirstLines<'_> {
    /// The first few rows, stopping early at a malformed one.
    fn rows(&self, separator: u8) -> Result<Vec<Row>> {
        let mut records = Records::open(&self.input.uncounted(), self.dialect, separator)?;
        let (mut record, mut rows) = (TextRecord::default(), Vec::new());
        while rows.len() < TOP_ROWS && records.advance(&mut record).is_ok_and(|found| found) {
            let fields =
                record.fields.iter().take(MOST_COLUMNS + 1).map(|field| String::from_utf8_lossy(field).trim().to_owned());
            rows.push((record.start, fields.collect()));
        }
        Ok(rows)
    }

    pub(super) fn separator(&self) -> Result<u8, Fault> {
        let given = self.dialect.separator.map(|given| mark(given, "separate fields")).transpose()?;
        let mut tried = Vec::new();
        for separator in given.into_iter().chain(SEPARATORS.into_iter().filter(|separator| Some(*separator) != given)) {
            tried.push((separator, self.rows(separator)?));
        }
        let width = |rows: &[Row]| rows.first().map_or(0, |(_, names)| names.len());
        // A name may contain another separator, so prefer a separator that yields only known column names.
        let is_sure = |rows: &[Row]| rows.first().is_some_and(|(_, names)| names.iter().all(|name| (self.is_known)(name)));
        tried.sort_by_key(|(separator, rows)| (Some(*separator) != given, !is_sure(rows), Reverse(width(rows))));
        let ((separator, rows), others) = (&tried[0], &tried[1..]);
        let (first, second) = (char::from(*separator), char::from(others[0].0));
        match (given, width(rows), width(&others[0].1)) {
            _ if is_sure(rows) => {}
            (Some(_), 1, 2..) if self.dialect.header == Header::Likely => {
                Err(error!(Data, "with {first:?} it is one column full of {second:?}; pass --separator {second:?}"))?
            }
            (None, own @ 2.., next) if own == next => {
                Err(error!(Data, "both {first:?} and {second:?} could separate its columns; choose one with --separator"))?
            }
            _ if self.dialect.header != Header::Likely => {}
            // A first line with no separator may be a title, so look for the header with every separator.
            (None, 1, _) => tried.iter().try_for_each(|(_, rows)| self.check_names(rows)).and(self.check_is_no_row(rows))?,
            _ => self.check_names(rows).and_then(|()| self.check_is_no_row(rows))?,
        }
        Ok(*separator)
    }

    /// Refuses a header that looks like data: it has a number or a date, and each field is of the same kind as the one below it.
    fn check_is_no_row(&self, rows: &[Row]) -> Result<()> {
        let kind = |field: &String| match self.dialect.number(field).is_some_and(|number| number.parse::<f64>().is_ok()) {
            _ if field.is_empty() => None,
            true if field.contains(char::is_numeric) => Some("a number"),
            _ if self.dialect.is_moment(field) => Some("a date"),
            _ => Some(""),
        };
        let Some(((_, first), below)) = rows.split_first() else { return Ok(()) };
        let below = |column: usize| below.iter().find_map(|(_, fields)| fields.get(column).filter(|field| !field.is_empty()));
        let is_like_below =
            first.iter().enumerate().all(|(at, name)| kind(name).zip(below(at).and_then(kind)).is_none_or(|(a, b)| a == b));
        // A table often has a column for each year, and a data frame numbers the columns that have no names.
        let is_year = |field: &String| field.parse::<u16>().is_ok_and(|year| (1900..2100).contains(&year));
        let is_numbered = first.len() > 1 && first.iter().enumerate().all(|(at, name)| *name == at.to_string());
        let is_value = |&(at, name): &(usize, &String)| !is_year(name) || below(at).is_none_or(is_year);
        let value = first
            .iter()
            .enumerate()
            .filter(is_value)
            .find_map(|(_, name)| Some((name, kind(name).filter(|kind| !kind.is_empty())?)));
        match value.filter(|_| is_like_below && !is_numbered && !first.iter().any(|name| (self.is_known)(name))) {
            Some((name, kind)) => Err(error!(
                Data,
                "its first line seems to be a row, since {name:?} is {kind}; pass --no-header, or --header if it names the columns"
            )),
            None => Ok(()),
        }
    }

    /// Refuses the first row if a later one looks more like the header: it has more known names or, with none known, is fuller.
    fn check_names(&self, rows: &[Row]) -> Result<()> {
        let known = |fields: &[String]| fields.iter().filter(|field| (self.is_known)(field)).count();
        let filled = |fields: &[String]| fields.iter().filter(|field| !field.is_empty()).count();
        let has_known = rows.iter().any(|(_, fields)| known(fields) > 0);
        let score = |fields: &[String]| if has_known { known(fields) } else { filled(fields) };
        let is_wordy = |fields: &[String]| fields.iter().all(|field| field.parse::<f64>().is_err());
        let Some(((_, first), later)) = rows.split_first() else { return Ok(()) };
        // A data frame saves its index as an unnamed first column. That is reported later as a missing name, not as a title.
        if !has_known && first[0].is_empty() && filled(first) + 1 == first.len() {
            return Ok(());
        }
        let better = later.iter().filter(|(_, fields)| score(fields) > score(first) && (has_known || is_wordy(fields)));
        let Some((start, _)) = better.min_by_key(|(_, fields)| Reverse(score(fields))) else { return Ok(()) };
        let line = self.input.line_at(self.dialect, *start)?;
        let doubt = if first.len() == 1 && self.dialect.separator.is_none() {
            ", or if it has one column, a --separator that it lacks"
        } else {
            ""
        };
        Err(error!(
            Data,
            "there seems to be a title above the header, which is on line {line}; pass --skip-rows {}{doubt}",
            line - 1
        ))
    }
}
