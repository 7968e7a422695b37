//! Cuts a JSON Lines file into cells. A string gives its content, and any other value its own text.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::io::{BufRead, Read};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Cells, Cutter, Fault, Text, bad_file};
use crate::error::error;
use crate::storage::{LONGEST_ROW, MOST_COLUMNS};

pub(super) struct JsonLines {
    text: Text,
    line: Vec<u8>,
    /// Where the next line starts.
    next: u64,
    columns: HashMap<String, usize>,
}

/// A JSON string, which is borrowed unless it has an escape.
#[derive(Deserialize)]
struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads an object's members in their written order, which sets the order of the columns.
struct MemberVisitor;

impl<'de> Visitor<'de> for MemberVisitor {
    type Value = Vec<(Str<'de>, &'de RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect()
    }
}

impl JsonLines {
    pub(super) fn new(text: Text) -> Self {
        Self { text, line: vec![], next: 0, columns: HashMap::new() }
    }
}

fn not_an_object(line: &str, error: &serde_json::Error) -> crate::Error {
    let rest = line[line.floor_char_boundary(error.column().saturating_sub(1))..].trim_end();
    let (cause, shown) = (error.to_string(), rest.chars().take(20).collect::<String>());
    let rule = match rest {
        _ if rest.starts_with("NaN") || rest.starts_with("Infinity") => "JSON has no such number, so put it in quotes",
        _ if line.trim().contains('\r') => "a line has to end with LF or CRLF, not with CR alone",
        _ => "JSON Lines has one whole object on each line, with no array around them and no comma or comment between",
    };
    error!(Data, "{}, at {shown:?}; {rule}", cause.split(" at line ").next().unwrap_or_default())
}

impl Cutter for JsonLines {
    fn next_row(&mut self, cells: &mut Cells) -> Result<bool, Fault> {
        let start = loop {
            self.line.clear();
            let bytes = self.text.by_ref().take(LONGEST_ROW).read_until(b'\n', &mut self.line).map_err(bad_file)? as u64;
            self.next += bytes;
            match bytes {
                0 => return Ok(false),
                LONGEST_ROW => return Err(Fault::too_long(self.next - bytes)),
                // A dump of a Kafka topic has `null` for the tombstone that follows a delete.
                _ if matches!(self.line.trim_ascii(), b"" | b"null") => {}
                _ => break self.next - bytes,
            }
        };
        let line = str::from_utf8(&self.line).ok().filter(|line| !line.contains('\0')).ok_or_else(|| Fault::not_utf8(start))?;
        let (mut parser, invalid) =
            (serde_json::Deserializer::from_str(line), |error| Fault::at(start, not_an_object(line, &error)));
        let members =
            parser.deserialize_map(MemberVisitor).and_then(|members| parser.end().map(|()| members)).map_err(invalid)?;
        cells.starts.push(start);
        for (Str(name), value) in members {
            let column = match self.columns.get(&*name) {
                Some(column) => *column,
                None if self.columns.len() == MOST_COLUMNS => return Err(Fault::too_wide(start)),
                None => *self.columns.entry(name.to_string()).or_insert(cells.add_column(&name)),
            };
            let text = match value.get().as_bytes() {
                b"null" => continue,
                [b'"', ..] => {
                    cells.columns[column].has_strings = true;
                    serde_json::from_str::<Str>(value.get()).map_err(invalid)?.0
                }
                other => {
                    let is_nested = matches!(other, [b'{' | b'[', ..]);
                    cells.columns[column].has_nested |= is_nested;
                    cells.columns[column].has_scalars |= !is_nested;
                    value.get().into()
                }
            };
            if !cells.set(column, &text) {
                return Err(Fault::at(start, error!(Data, "the object has the key {name} twice")));
            }
        }
        Ok(true)
    }
}
