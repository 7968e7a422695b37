//! Cuts a CSV file into cells.

use std::collections::VecDeque;
use std::io::{Read, Take};

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::escapes::Escape;
use super::header::FirstLines;
use super::quotes::Quotes;
use super::totals::is_label;
use super::{Cells, Cutter, Dialect, Fault, Header, InputFile, bad_file};
use crate::error::{Result, error};
use crate::storage::{LONGEST_ROW, MOST_COLUMNS};

pub(super) struct Csv {
    records: Records,
    record: TextRecord,
    /// The buffer for the next row.
    spare: TextRecord,
    /// The rows that have been read ahead, of which the last `footer_rows` may be the footer.
    ahead: VecDeque<TextRecord>,
    footer_rows: usize,
    /// For each field, its column among the cells. `None` for a field with no name.
    columns: Vec<Option<usize>>,
    /// Whether the header has a space after each separator. If so, values are trimmed too.
    is_padded: bool,
    /// Whether the first row ends with a separator that the header lacks. Every row must then do so, or none may.
    has_trailing_separator: Option<bool>,
}

impl Csv {
    /// Adds the file's columns to the cells.
    pub(super) fn open(
        input: &InputFile,
        dialect: &Dialect,
        is_known: &dyn Fn(&str) -> bool,
        cells: &mut Cells,
    ) -> Result<Self, Fault> {
        let separator = FirstLines { input, dialect, is_known }.separator()?;
        let (mut records, mut first) = (Records::open(input, dialect, separator)?, TextRecord::default());
        let has_first = records.advance(&mut first)?;
        let TextRecord { fields, start } = &first;
        let may_be_empty = dialect.allows_empty && matches!(dialect.header, Header::Absent(Some(_)));
        if !has_first && !may_be_empty {
            return Err(error!(Data, "the file is empty, as a failed export leaves one").into());
        } else if fields.len() > MOST_COLUMNS {
            return Err(Fault::too_wide(*start));
        }
        let is_padded = fields.len() > 1 && fields.iter().skip(1).all(|name| name.starts_with(b" "));
        let name = |name| {
            let name = str::from_utf8(name).ok().filter(|name| !name.contains('\0')).ok_or_else(|| Fault::not_utf8(*start))?;
            Ok(if is_padded { unpadded(name) } else { name.trim().to_owned() })
        };
        let names = match &dialect.header {
            Header::Absent(Some(names)) => names.clone(),
            Header::Absent(None) => (1..=fields.len()).map(|number| format!("column{number}")).collect(),
            Header::Likely | Header::Sure => fields.iter().map(name).collect::<Result<_, Fault>>()?,
        };
        let columns = names.iter().map(|name| (!name.is_empty()).then(|| cells.add_column(name))).collect();
        cells.columns.iter_mut().for_each(|column| column.follows_semicolon = separator == b';');
        let ahead = VecDeque::from_iter((has_first && matches!(dialect.header, Header::Absent(_))).then_some(first));
        let footer_rows = dialect.footer_rows.unwrap_or(0);
        let (record, spare) = Default::default();
        Ok(Self { records, record, spare, ahead, footer_rows, columns, is_padded, has_trailing_separator: None })
    }

    /// At the end of the file, `record` is still the last row above the footer.
    fn advance(&mut self) -> Result<bool, Fault> {
        while self.ahead.len() <= self.footer_rows {
            if !self.records.advance(&mut self.spare)? {
                return Ok(false);
            }
            self.ahead.push_back(std::mem::take(&mut self.spare));
        }
        self.spare = std::mem::replace(&mut self.record, self.ahead.pop_front().unwrap_or_default());
        Ok(true)
    }

    /// The footer's first row is likely to be data if it has a value wherever the row above does, and no label of totals.
    fn doubtful_footer(&self) -> Option<u64> {
        let (TextRecord { fields, start }, above) = (self.ahead.front()?, &self.record.fields);
        let is_as_full = fields.len() >= self.columns.len()
            && fields.iter().enumerate().all(|(at, own)| !own.is_empty() || above.get(at).is_some_and(<[u8]>::is_empty));
        let is_labelled = fields.iter().any(|field| is_label(&String::from_utf8_lossy(field).to_lowercase()));
        (is_as_full && !is_labelled).then_some(*start)
    }
}

/// Trims a padded field, and unquotes it, since the parser takes a quote after a space for part of the value.
fn unpadded(field: &str) -> String {
    let quoted = field.strip_prefix(" \"").and_then(|field| field.strip_suffix('"'));
    quoted.map_or_else(|| field.trim().to_owned(), |text| text.replace("\"\"", "\""))
}

impl Cutter for Csv {
    fn next_row(&mut self, cells: &mut Cells) -> Result<bool, Fault> {
        if !self.advance()? {
            cells.doubtful_footer = self.doubtful_footer();
            return Ok(false);
        }
        let (TextRecord { fields, start }, all) = (&self.record, self.columns.len());
        let named = self.columns.iter().rposition(Option::is_some).map_or(0, |at| at + 1);
        let has_one_more = fields.len() == all + 1 && fields[all].trim_ascii().is_empty();
        let is_trailing = *self.has_trailing_separator.get_or_insert(has_one_more);
        let is_split = |field: &[u8]| field.strip_prefix(b" \"").is_some_and(|rest| !rest.ends_with(b"\""));
        let fits = if is_trailing { has_one_more } else { (named..=all).contains(&fields.len()) };
        if !fits || (self.is_padded && fields.iter().any(is_split)) {
            let cause = match fields.iter().any(|field| field.starts_with(b" \"")) {
                true => "a quote protects a separator only if no space comes before it",
                false if is_trailing => "either every row ends with a separator, as the first does, or none does",
                false => {
                    "a field that holds the separator needs quotes, lines above the header need --skip-rows, and lines below the rows \
                     need --skip-footer"
                }
            };
            return Err(Fault::at(
                *start,
                error!(Data, "the row has {} fields, but there are {named} columns; {cause}", fields.len()),
            ));
        }
        cells.starts.push(*start);
        for (at, field) in fields.iter().enumerate().filter(|(_, field)| !field.is_empty()) {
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

/// Checks a separator or an escape from the options, and returns its byte. `job` is its role, for the error.
pub(super) fn mark(given: char, job: &str) -> Result<u8> {
    let is_fit = |byte: &u8| byte.is_ascii() && !b"\"\r\n".contains(byte);
    u8::try_from(given).ok().filter(is_fit).ok_or_else(|| error!(Plan, "{given:?} cannot {job}; use an ASCII mark"))
}

#[derive(Default)]
pub(super) struct TextRecord {
    pub(super) fields: ByteRecord,
    /// The record's byte offset in the file's text.
    pub(super) start: u64,
}

pub(super) struct Records {
    reader: Reader<Take<Quotes<Box<dyn Read + Send>>>>,
    escape: Option<Escape>,
}

impl Records {
    pub(super) fn open(input: &InputFile, dialect: &Dialect, separator: u8) -> Result<Self> {
        // The parser already reads a doubled quote as a quote.
        let escape = dialect.escape.filter(|escape| *escape != '"').map(|escape| mark(escape, "be an escape")).transpose()?;
        let (escape, text) = (escape.map(|escape| Escape::new(escape, separator)), input.text(dialect)?);
        let text: Box<dyn Read + Send> = if let Some(escape) = escape { Box::new(escape.hidden_in(text)) } else { text };
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(separator).quoting(!dialect.ignores_quotes);
        let text = Quotes::new(text, (!dialect.ignores_quotes).then_some(separator));
        Ok(Self { reader: builder.from_reader(text.take(LONGEST_ROW)), escape })
    }

    /// Reads the next row that is not blank. A spreadsheet's line of bare separators is blank, but a quoted empty row is not.
    pub(super) fn advance(&mut self, TextRecord { fields, start }: &mut TextRecord) -> Result<bool, Fault> {
        loop {
            *start = self.reader.position().byte();
            self.reader.get_mut().set_limit(LONGEST_ROW);
            let has_more = self.reader.read_byte_record(fields).map_err(|error| Fault::at(*start, bad_file(error)))?;
            let end = self.reader.position().byte();
            let is_quoted = self.reader.get_mut().get_mut().opens_a_row_before(end);
            if self.reader.get_ref().limit() == 0 {
                return Err(Fault::too_long(*start));
            } else if !has_more || is_quoted || !fields.as_slice().trim_ascii().is_empty() {
                if let Some(escape) = self.escape {
                    *fields = fields.iter().map(|field| escape.field(field)).collect();
                }
                return Ok(has_more);
            }
        }
    }
}
