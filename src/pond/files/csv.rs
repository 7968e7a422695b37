//! Cuts a CSV file into cells, having made sure that its first line names the columns.

use std::cmp::Reverse;
use std::io::{Read, Take};

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::cells::{Cells, Cutter, Fault};
use super::input::{Input, bad_file};
use super::options::Dialect;
use super::quotes::Quotes;
use crate::error::{Result, error};
use crate::storage::{LONGEST_ROW, MOST_COLUMNS};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows are looked through for the columns' names.
const TOP_ROWS: usize = 20;

struct Records {
    reader: Reader<Take<Box<dyn Read + Send>>>,
    record: ByteRecord,
    start: u64,
}

impl Records {
    fn open(input: &Input, dialect: &Dialect, separator: u8) -> Result<Self> {
        let (text, mut builder) = (input.text(dialect)?, ReaderBuilder::new());
        let text: Box<dyn Read + Send> = if dialect.ignores_quotes { text } else { Box::new(Quotes::new(text, separator)) };
        builder.has_headers(false).flexible(true).delimiter(separator).quoting(!dialect.ignores_quotes);
        let reader = builder.from_reader(text.take(LONGEST_ROW));
        Ok(Self { reader, record: ByteRecord::new(), start: 0 })
    }

    /// Moves to the next row that is not blank. A spreadsheet saves an empty one as a line of separators.
    fn advance(&mut self) -> Result<bool, Fault> {
        loop {
            self.start = self.reader.position().byte();
            self.reader.get_mut().set_limit(LONGEST_ROW);
            let has_more =
                self.reader.read_byte_record(&mut self.record).map_err(|error| Fault::at(self.start, bad_file(error)))?;
            match self.record.as_slice() {
                _ if self.reader.get_ref().limit() == 0 => return Err(Fault::too_long(self.start)),
                _ if !has_more => return Ok(false),
                bytes if bytes.trim_ascii().is_empty() => {}
                _ => return Ok(true),
            }
        }
    }

    /// The first few rows, or those before a fault, each after its start.
    fn top(mut self) -> Vec<(u64, Vec<String>)> {
        let mut rows = Vec::new();
        while rows.len() < TOP_ROWS && self.advance().is_ok_and(|found| found) {
            let fields = self.record.iter().take(MOST_COLUMNS + 1).map(|field| String::from_utf8_lossy(field).trim().to_owned());
            rows.push((self.start, fields.collect()));
        }
        rows
    }
}

pub(super) struct Csv {
    records: Records,
    /// The column of each field that has a name.
    columns: Vec<Option<usize>>,
    /// Whether the names have a space after each separator, which is then no part of a value either.
    is_padded: bool,
}

impl Csv {
    /// Adds the file's columns to the cells.
    pub(super) fn open(
        input: &Input,
        dialect: &Dialect,
        is_known: &dyn Fn(&str) -> bool,
        cells: &mut Cells,
    ) -> Result<Self, Fault> {
        let separator = Top { input, dialect, is_known }.separator()?;
        let mut records = Records::open(input, dialect, separator)?;
        if !records.advance()? {
            return Err(error!(Data, "the file is empty; its first line should name the columns").into());
        }
        let Records { record, start, .. } = &records;
        if record.len() > MOST_COLUMNS {
            return Err(Fault::too_wide(*start));
        }
        let (is_padded, mut columns) = (record.len() > 1 && record.iter().skip(1).all(|name| name.starts_with(b" ")), Vec::new());
        for name in record {
            let name = str::from_utf8(name).ok().filter(|name| !name.contains('\0')).ok_or_else(|| Fault::not_utf8(*start))?;
            let name = if is_padded { unpadded(name) } else { name.trim().to_owned() };
            columns.push((!name.is_empty()).then(|| cells.add_column(&name)));
        }
        Ok(Self { records, columns, is_padded })
    }
}

/// After a space, the parser takes a quote for a part of the value.
fn unpadded(field: &str) -> String {
    let quoted = field.strip_prefix(" \"").and_then(|field| field.strip_suffix('"'));
    quoted.map_or_else(|| field.trim().to_owned(), |text| text.replace("\"\"", "\""))
}

impl Cutter for Csv {
    fn next_row(&mut self, cells: &mut Cells) -> Result<bool, Fault> {
        if !self.records.advance()? {
            return Ok(false);
        }
        let (Records { record, start, .. }, named) =
            (&self.records, self.columns.iter().rposition(Option::is_some).map_or(0, |at| at + 1));
        let miscounted = || {
            let cause = match record.iter().any(|field| field.starts_with(b" \"")) {
                true => "a quote protects a separator only if no space comes before it",
                false => "a field that holds the separator needs quotes, and lines above the names need --skip-rows",
            };
            Fault::at(
                *start,
                error!(Data, "the row has {} fields, but the first line names {named} columns; {cause}", record.len()),
            )
        };
        let is_split = |field: &[u8]| field.strip_prefix(b" \"").is_some_and(|rest| !rest.ends_with(b"\""));
        if !(named..=self.columns.len()).contains(&record.len()) || (self.is_padded && record.iter().any(is_split)) {
            return Err(miscounted());
        }
        cells.starts.push(*start);
        for (at, field) in record.iter().enumerate().filter(|(_, field)| !field.is_empty()) {
            let field = str::from_utf8(field).map_err(|_| Fault::not_utf8(*start))?;
            match self.columns.get(at) {
                Some(Some(column)) if !self.is_padded => drop(cells.set(*column, field)),
                _ if field.trim().is_empty() => {}
                Some(Some(column)) => drop(cells.set(*column, &unpadded(field))),
                _ => {
                    let remedy = "give it one, or if the first line is a title, skip it with --skip-rows";
                    return Err(Fault::at(*start, error!(Data, "column {} holds {field:?} but has no name; {remedy}", at + 1)));
                }
            }
        }
        Ok(true)
    }
}

/// The first rows of a file.
struct Top<'a> {
    input: &'a Input,
    dialect: &'a Dialect,
    is_known: &'a dyn Fn(&str) -> bool,
}

impl Top<'_> {
    fn separator(&self) -> Result<u8, Fault> {
        let given = self.dialect.separator.map(|given| {
            let is_fit = |byte: &u8| byte.is_ascii() && !b"\"\r\n".contains(byte);
            u8::try_from(given)
                .ok()
                .filter(is_fit)
                .ok_or_else(|| error!(Plan, "{given:?} cannot separate fields; use an ASCII mark"))
        });
        let (given, mut tried) = (given.transpose()?, Vec::new());
        for separator in given.into_iter().chain(SEPARATORS.into_iter().filter(|separator| Some(*separator) != given)) {
            tried.push((separator, Records::open(&self.input.uncounted(), self.dialect, separator)?.top()));
        }
        let width = |rows: &[(u64, Vec<String>)]| rows.first().map_or(0, |(_, names)| names.len());
        tried.sort_by_key(|(separator, rows)| (Some(*separator) != given, Reverse(width(rows))));
        let ((separator, rows), others) = (&tried[0], &tried[1..]);
        let (first, second) = (char::from(*separator), char::from(others[0].0));
        match (given, width(rows), width(&others[0].1)) {
            (Some(_), 1, 2..) => {
                Err(error!(Data, "with {first:?} it is one column full of {second:?}; say --separator {second:?}"))?
            }
            (None, own @ 2.., next) if own == next => {
                Err(error!(Data, "both {first:?} and {second:?} could separate its columns; choose one with --separator"))?
            }
            // A title has no separator to go by.
            (None, 1, _) => tried.iter().try_for_each(|(_, rows)| self.check_names(rows))?,
            _ => self.check_names(rows)?,
        }
        Ok(*separator)
    }

    /// Refuses a first row that another below it is more like the columns' names than: one with more known names, or else fuller.
    fn check_names(&self, rows: &[(u64, Vec<String>)]) -> Result<()> {
        let known = |fields: &[String]| fields.iter().filter(|field| (self.is_known)(field)).count();
        let filled = |fields: &[String]| fields.iter().filter(|field| !field.is_empty()).count();
        let has_known = rows.iter().any(|(_, fields)| known(fields) > 0);
        let score = |fields: &[String]| if has_known { known(fields) } else { filled(fields) };
        let is_wordy = |fields: &[String]| fields.iter().all(|field| field.parse::<f64>().is_err());
        let Some(((_, first), later)) = rows.split_first() else { return Ok(()) };
        // That is how a data frame saves its index, and the lack of a name is then the fault.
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
            "a title seems to sit above the columns' names, which are on line {line}; say --skip-rows {}{doubt}",
            line - 1
        ))
    }
}
