//! The three formats of `COPY`. Its CSV is not read by the `csv` crate, which cannot tell `""` from the NULL that is no text at all.

use std::io::{BufRead, Read};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::{BufMut, BytesMut};
use datafusion::common::ScalarValue;
use pgwire::api::Type;

use super::rows::{Encoded, Formats, width};
use super::settings::switch;
use super::values::{carrier, from_binary};
use super::words::Words;
use super::{refusal, unsupported};
use crate::{Error, Result};

const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
const LONGEST_ROW: u64 = 64 << 20;
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;
/// In the text format, each byte that is written as a backslash and a letter.
const ESCAPES: [(u8, u8); 7] = [(b'\\', b'\\'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't'), (8, b'b'), (11, b'v'), (12, b'f')];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Text,
    Csv { quote: u8, escape: u8 },
    Binary,
}

#[derive(Clone, Debug)]
pub(super) struct CopyFormat {
    kind: Kind,
    delimiter: u8,
    null: String,
    has_header: bool,
}

impl CopyFormat {
    /// Takes the options in parentheses, and the older ones without.
    pub(super) fn of(words: &mut Words) -> Result<Self> {
        words.take("WITH");
        let mut listed = words.parenthesised()?;
        let words = listed.as_mut().unwrap_or(words);
        let (mut kind, mut has_header) = ("text".to_owned(), false);
        let (mut delimiter, mut null, mut quote, mut escape) = (None, None, None, None);
        let byte = |text: String| match text.as_bytes() {
            [byte] if !b"\r\n".contains(byte) => Ok(Some(*byte)),
            _ => Err(refusal("22023", format!("{text:?} is not one ASCII character"))),
        };
        let is_on = |words: &mut Words| {
            let given = words.clone().value().ok().as_deref().and_then(switch);
            given.inspect(|_| _ = words.next()).unwrap_or(true)
        };
        while !words.is_done() {
            let option = words.value()?;
            words.take("AS");
            match &*option {
                "format" => kind = words.value()?.to_lowercase(),
                "csv" | "binary" => kind = option,
                "header" => has_header = is_on(words),
                "freeze" => _ = is_on(words),
                "delimiter" => delimiter = byte(words.value()?)?,
                "null" => null = Some(words.value()?),
                "quote" => quote = byte(words.value()?)?,
                "escape" => escape = byte(words.value()?)?,
                "encoding" if words.value()?.replace('-', "").eq_ignore_ascii_case("utf8") => {}
                _ => return Err(unsupported("COPY takes FORMAT, HEADER, DELIMITER, NULL, QUOTE, ESCAPE and ENCODING 'UTF8'")),
            }
            words.take(",");
        }
        let quote_or_default = quote.unwrap_or(b'"');
        let (kind, usual_delimiter, usual_null) = match &*kind {
            "csv" => (Kind::Csv { quote: quote_or_default, escape: escape.unwrap_or(quote_or_default) }, b',', ""),
            "text" | "binary" if quote.or(escape).is_some() => return Err(unsupported("QUOTE and ESCAPE are for CSV")),
            "text" => (Kind::Text, b'\t', "\\N"),
            "binary" => (Kind::Binary, b'\t', ""),
            other => return Err(refusal("22023", format!("the format is text, csv or binary, not {other}"))),
        };
        let (delimiter, null) = (delimiter.unwrap_or(usual_delimiter), null.unwrap_or(usual_null.to_owned()));
        let is_taken = match kind {
            Kind::Csv { quote, .. } => delimiter == quote || null.as_bytes().contains(&quote),
            _ => delimiter.is_ascii_alphanumeric() || b"\\.".contains(&delimiter),
        };
        if is_taken || null.bytes().any(|byte| [delimiter, b'\r', b'\n'].contains(&byte)) {
            return Err(refusal("22023", "rows with that DELIMITER and that NULL could be read in two ways"));
        }
        Ok(Self { kind, delimiter, null, has_header })
    }

    pub(super) fn is_binary(&self) -> bool {
        self.kind == Kind::Binary
    }

    /// That of the rows which are read for columns of these types.
    pub(super) fn schema_for(&self, types: &[Type]) -> SchemaRef {
        let field =
            |(at, own)| Field::new(format!("column{at}"), if self.is_binary() { carrier(own) } else { DataType::Utf8 }, true);
        Arc::new(Schema::new(Vec::from_iter((1..).zip(types).map(field))))
    }

    pub(super) fn encode(&self, batch: &RecordBatch) -> Result<Encoded> {
        Formats(vec![self.is_binary().into()]).encode(batch)
    }

    pub(super) fn put_header(&self, schema: &Schema, out: &mut BytesMut) {
        if self.is_binary() {
            out.put_slice(SIGNATURE);
            out.put_u64(0);
        } else if self.has_header {
            self.put_line(schema.fields().iter().map(|field| Some(field.name().as_str())), out);
        }
    }

    pub(super) fn put_trailer(&self, out: &mut BytesMut) {
        if self.is_binary() {
            out.put_i16(-1);
        }
    }

    pub(super) fn put_row(&self, rows: &Encoded, row: usize, out: &mut BytesMut) -> Result<()> {
        if self.is_binary() {
            out.put_i16(width(rows.columns.len())?);
            return rows.put_row(row, out);
        }
        self.put_line(rows.columns.iter().map(|values| values.is_valid(row).then(|| values.as_string::<i32>().value(row))), out);
        Ok(())
    }

    fn put_line<'a>(&self, values: impl Iterator<Item = Option<&'a str>>, out: &mut BytesMut) {
        for (at, value) in values.enumerate() {
            out.extend((at > 0).then_some(self.delimiter));
            match (value, self.kind) {
                (None, _) => out.put_slice(self.null.as_bytes()),
                (Some(text), Kind::Csv { quote, escape }) => {
                    let is_special = |byte: u8| [self.delimiter, quote, b'\r', b'\n'].contains(&byte);
                    let mark = (text == self.null || text == "\\." || text.bytes().any(is_special)).then_some(quote);
                    let escaped =
                        |byte| mark.filter(|_| byte == quote || byte == escape).map(|_| escape).into_iter().chain([byte]);
                    out.extend(mark.into_iter().chain(text.bytes().flat_map(escaped)).chain(mark));
                }
                (Some(text), _) => text.bytes().for_each(|byte| match ESCAPES.iter().find(|(own, _)| *own == byte) {
                    Some((_, letter)) => out.put_slice(&[b'\\', *letter]),
                    None => out.extend((byte == self.delimiter).then_some(b'\\').into_iter().chain([byte])),
                }),
            }
        }
        out.put_u8(b'\n');
    }

    /// Whether the break after a line is part of a value. `is_open` is whether the one before it was.
    fn ends_in_a_value(&self, line: &[u8], mut is_open: bool) -> bool {
        let Kind::Csv { quote, escape } = self.kind else {
            return line.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
        };
        let mut bytes = line.iter().peekable();
        while let Some(&byte) = bytes.next() {
            let is_escape = is_open && byte == escape && bytes.next_if(|next| [quote, escape].contains(next)).is_some();
            is_open ^= !is_escape && byte == quote;
        }
        is_open
    }

    /// The values of a whole row, without its line break.
    fn split(&self, line: &[u8]) -> Vec<Option<Vec<u8>>> {
        let (mut values, mut value, mut start, mut at, mut is_quoted) = (Vec::new(), Vec::new(), 0, 0, false);
        loop {
            let (byte, next) = (line.get(at).copied(), line.get(at + 1).copied());
            at += 1;
            match (byte, self.kind) {
                _ if byte.is_none_or(|byte| !is_quoted && byte == self.delimiter) => {
                    values.push(Some(std::mem::take(&mut value)).filter(|_| &line[start..at - 1] != self.null.as_bytes()));
                    start = at;
                    if byte.is_none() {
                        return values;
                    }
                }
                (Some(b'\\'), Kind::Text) if let Some((byte, length)) = unescaped(&line[at..]) => {
                    value.push(byte);
                    at += length;
                }
                (Some(byte), Kind::Csv { quote, escape })
                    if is_quoted && byte == escape && [Some(quote), Some(escape)].contains(&next) =>
                {
                    value.extend(next);
                    at += 1;
                }
                (Some(byte), Kind::Csv { quote, .. }) if byte == quote => is_quoted = !is_quoted,
                _ => value.extend(byte),
            }
        }
    }
}

/// The byte that what follows a backslash stands for, and how many bytes say so.
fn unescaped(rest: &[u8]) -> Option<(u8, usize)> {
    let number = |skipped: usize, most: usize, base: u32| {
        let digits = Vec::from_iter(rest[skipped..].iter().take(most).map_while(|byte| char::from(*byte).to_digit(base)));
        (!digits.is_empty()).then(|| (digits.iter().fold(0, |number, digit| number * base + digit) as u8, skipped + digits.len()))
    };
    let first = *rest.first()?;
    let letter = ESCAPES.iter().find(|(_, letter)| *letter == first).map_or(first, |(byte, _)| *byte);
    Some(if first == b'x' { number(1, 2, 16) } else { number(0, 3, 8) }.unwrap_or((letter, 1)))
}

pub(super) struct CopyReader<R> {
    input: R,
    format: CopyFormat,
    types: Vec<Type>,
    /// How many rows have been begun.
    row: u64,
    has_ended: bool,
}

fn malformed(message: impl Into<String>) -> Error {
    refusal("22P04", message)
}

impl<R: BufRead> CopyReader<R> {
    pub(super) fn new(input: R, format: CopyFormat, types: Vec<Type>) -> Result<Self> {
        let mut reader = Self { input, format, types, row: 0, has_ended: false };
        if reader.format.is_binary() {
            if reader.bytes(SIGNATURE.len() as u64 + 4).ok().is_none_or(|start| !start.starts_with(SIGNATURE)) {
                return Err(malformed("the rows are not in COPY's binary format"));
            }
            let extension = reader.number::<4>()?;
            reader.bytes(extension.unsigned_abs())?;
            return Ok(reader);
        }
        const MARK: &[u8] = "\u{feff}".as_bytes();
        if reader.input.fill_buf()?.starts_with(MARK) {
            reader.input.consume(MARK.len());
        }
        if reader.format.has_header {
            reader.line()?;
        }
        Ok(reader)
    }

    pub(super) fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (mut columns, mut rows, mut bytes) = (vec![Vec::new(); self.types.len()], 0, 0);
        while rows < BATCH_ROWS && bytes < BATCH_BYTES && !self.has_ended {
            let values = self.next_row().map_err(|error| error.within(format_args!("row {} of the COPY", self.row)))?;
            self.has_ended = values.is_none();
            rows += usize::from(values.is_some());
            for (column, value) in columns.iter_mut().zip(values.into_iter().flatten()) {
                bytes += value.size();
                column.push(value);
            }
        }
        if rows == 0 {
            return Ok(None);
        }
        let columns = columns.into_iter().map(ScalarValue::iter_to_array).collect::<Result<_, _>>()?;
        Ok(Some(RecordBatch::try_new(self.format.schema_for(&self.types), columns)?))
    }

    fn next_row(&mut self) -> Result<Option<Vec<ScalarValue>>> {
        let Some(values) = if self.format.is_binary() { self.tuple() } else { self.line() }? else { return Ok(None) };
        if values.len() != self.types.len() {
            return Err(malformed(format!("it has {} values, for {} columns", values.len(), self.types.len())));
        }
        let text = |bytes| String::from_utf8(bytes).map_err(|_| refusal("22021", "it is not UTF-8"));
        let value = |(value, own): (Option<Vec<u8>>, &Type)| match value {
            value if !self.format.is_binary() => Ok(ScalarValue::Utf8(value.map(text).transpose()?)),
            Some(bytes) => from_binary(own, &bytes),
            None => Ok(ScalarValue::try_from(carrier(own))?),
        };
        values.into_iter().zip(&self.types).map(value).collect::<Result<_>>().map(Some)
    }

    fn line(&mut self) -> Result<Option<Vec<Option<Vec<u8>>>>> {
        let (mut line, mut is_open) = (Vec::new(), false);
        self.row += 1;
        loop {
            let start = line.len();
            let read = self.input.by_ref().take(LONGEST_ROW - start as u64).read_until(b'\n', &mut line)?;
            let bare = line.strip_suffix(b"\n").map_or(&line[..], |bare| bare.strip_suffix(b"\r").unwrap_or(bare));
            is_open = self.format.ends_in_a_value(bare.get(start..).unwrap_or_default(), is_open);
            match () {
                () if line.len() as u64 == LONGEST_ROW => return Err(too_long()),
                () if line.is_empty() || bare == b"\\." => return Ok(None),
                () if read == 0 => return Err(malformed("its last value is not closed")),
                () if bare.is_empty() && self.types.len() > 1 => line.clear(),
                () if !is_open => return Ok(Some(self.format.split(bare))),
                () => {}
            }
        }
    }

    fn tuple(&mut self) -> Result<Option<Vec<Option<Vec<u8>>>>> {
        self.row += 1;
        let count = if self.input.fill_buf()?.is_empty() { -1 } else { self.number::<2>()? };
        let mut room = LONGEST_ROW;
        let value = |_| {
            let Ok(length) = u64::try_from(self.number::<4>()?) else { return Ok(None) };
            room = room.checked_sub(length).ok_or_else(too_long)?;
            self.bytes(length).map(Some)
        };
        (count >= 0).then(|| (0..count).map(value).collect()).transpose()
    }

    fn bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.input.by_ref().take(length.min(LONGEST_ROW)).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == length { Ok(bytes) } else { Err(malformed("it is cut short")) }
    }

    fn number<const BYTES: usize>(&mut self) -> Result<i64> {
        Ok(bytes::Buf::get_int(&mut &self.bytes(BYTES as u64)?[..], BYTES))
    }
}

fn too_long() -> Error {
    refusal("54000", format!("a row may take {} MiB; is a quote left open?", LONGEST_ROW >> 20))
}
