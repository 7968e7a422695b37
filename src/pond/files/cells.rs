//! Some rows of a text file, before their values have types.

use arrow::array::{ArrayBuilder, StringArray, StringBuilder};

use crate::error::{Error, error};
use crate::storage::{LONGEST_ROW, MOST_COLUMNS};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 16 << 20;

/// What is wrong with a file, and at which byte of its text the row in question starts.
pub(super) struct Fault {
    pub(super) start: Option<u64>,
    pub(super) error: Error,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { start: None, error }
    }
}

impl Fault {
    pub(super) fn at(start: u64, error: Error) -> Self {
        Self { start: Some(start), error }
    }

    pub(super) fn not_utf8(start: u64) -> Self {
        Self::at(start, error!(Data, "it is not UTF-8; name its encoding, as in --encoding windows-1252"))
    }

    pub(super) fn too_long(start: u64) -> Self {
        Self::at(
            start,
            error!(Limit, "a row may take {} MiB; is a quote left open, or is it all on one line?", LONGEST_ROW >> 20),
        )
    }

    pub(super) fn too_wide(start: u64) -> Self {
        Self::at(start, error!(Limit, "a file may have {MOST_COLUMNS} columns"))
    }
}

/// A file that is being cut into cells.
pub(super) trait Cutter: Send {
    /// Adds a row to the cells, and tells whether there was one.
    fn next_row(&mut self, cells: &mut Cells) -> Result<bool, Fault>;
}

#[derive(Default)]
pub(super) struct Column {
    pub(super) name: String,
    text: StringBuilder,
    /// In JSON: whether any value is a string, any a number or a boolean, and any an object or an array.
    pub(super) has_strings: bool,
    pub(super) has_scalars: bool,
    pub(super) has_nested: bool,
    /// In CSV. Where semicolons are the separator, a point is often between thousands.
    pub(super) follows_semicolon: bool,
}

#[derive(Default)]
pub(super) struct Cells {
    pub(super) columns: Vec<Column>,
    /// Where each row is in the file's text.
    pub(super) starts: Vec<u64>,
    bytes: usize,
}

impl Cells {
    pub(super) fn add_column(&mut self, name: &str) -> usize {
        self.columns.push(Column { name: name.to_owned(), ..Column::default() });
        self.columns.len() - 1
    }

    /// Gives a column its value in the last row, unless it has one.
    pub(super) fn set(&mut self, column: usize, value: &str) -> bool {
        let text = &mut self.columns[column].text;
        let Some(skipped) = self.starts.len().checked_sub(text.len() + 1) else { return false };
        if skipped > 0 {
            text.append_nulls(skipped);
        }
        text.append_value(value);
        self.bytes += value.len();
        true
    }

    /// Moves on to a file's next rows, and returns each column's text. There is none at its end.
    pub(super) fn refill(&mut self, file: &mut dyn Cutter) -> Result<Option<Vec<StringArray>>, Fault> {
        (self.starts, self.bytes) = Default::default();
        while self.starts.len() < BATCH_ROWS
            && self.bytes + self.starts.len() * self.columns.len() * size_of::<i32>() < BATCH_BYTES
            && file.next_row(self)?
        {}
        let finish = |Column { text, .. }: &mut Column| {
            text.append_nulls(self.starts.len() - text.len());
            text.finish()
        };
        Ok((!self.starts.is_empty()).then(|| self.columns.iter_mut().map(finish).collect()))
    }
}
