//! The rows of a CSV file, as fields of bytes.

use std::io::{Read, Take};

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::cells::Fault;
use super::escapes::Escape;
use super::input::{Input, bad_file};
use super::options::Dialect;
use super::quotes::Quotes;
use crate::error::{Result, error};
use crate::storage::LONGEST_ROW;

/// A mark that an option names.
pub(super) fn mark(given: char, job: &str) -> Result<u8> {
    let is_fit = |byte: &u8| byte.is_ascii() && !b"\"\r\n".contains(byte);
    u8::try_from(given).ok().filter(is_fit).ok_or_else(|| error!(Plan, "{given:?} cannot {job}; use an ASCII mark"))
}

#[derive(Default)]
pub(super) struct Record {
    pub(super) fields: ByteRecord,
    /// Where it is in the file's text.
    pub(super) start: u64,
}

pub(super) struct Records {
    reader: Reader<Take<Quotes<Box<dyn Read + Send>>>>,
    escape: Option<Escape>,
}

impl Records {
    pub(super) fn open(input: &Input, dialect: &Dialect, separator: u8) -> Result<Self> {
        // A quote escapes a quote without being told to.
        let escape = dialect.escape.filter(|escape| *escape != '"').map(|escape| mark(escape, "be an escape")).transpose()?;
        let (escape, text) = (escape.map(|escape| Escape::new(escape, separator)), input.text(dialect)?);
        let text: Box<dyn Read + Send> = if let Some(escape) = escape { Box::new(escape.hidden_in(text)) } else { text };
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(separator).quoting(!dialect.ignores_quotes);
        let text = Quotes::new(text, (!dialect.ignores_quotes).then_some(separator));
        Ok(Self { reader: builder.from_reader(text.take(LONGEST_ROW)), escape })
    }

    /// Reads the next row that is not blank. A spreadsheet saves an empty one as a line of separators, but does not quote them.
    pub(super) fn advance(&mut self, Record { fields, start }: &mut Record) -> Result<bool, Fault> {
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
