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

/// A reader that splits a file into cells.
pub(super) trait Cutter: Send {
    /// Adds the next row to the cells. Returns false at the end of the file.
    fn next_row(&mut self, cells: &mut Cells) -> Result<bool, Fault>;
}

#[derive(Default)]
pub(super) struct CellColumn {
    pub(super) name: String,
    text: StringBuilder,
    /// In JSON: whether any value is a string, any a number or a boolean, and any an object or an array.
    pub(super) has_strings: bool,
    pub(super) has_scalars: bool,
    pub(super) has_nested: bool,
    /// Whether the file is CSV with semicolons as the separator. In such files a point often separates thousands.
    pub(super) follows_semicolon: bool,
}

#[derive(Default)]
pub(super) struct Cells {
    pub(super) columns: Vec<CellColumn>,
    /// The byte offset of each row in the file's text.
    pub(super) starts: Vec<u64>,
    bytes: usize,
}

impl Cells {
    pub(super) fn add_column(&mut self, name: &str) -> usize {
        self.columns.push(CellColumn { name: name.to_owned(), ..CellColumn::default() });
        self.columns.len() - 1
    }

    /// Sets a column's value in the last row. Returns false if it is already set.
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

    /// Reads the file's next batch of rows, and returns each column's text. `None` at the end of the file.
    pub(super) fn refill(&mut self, file: &mut dyn Cutter) -> Result<Option<Vec<StringArray>>, Fault> {
        (self.starts, self.bytes) = Default::default();
        while self.starts.len() < BATCH_ROWS
            && self.bytes + self.starts.len() * self.columns.len() * size_of::<i32>() < BATCH_BYTES
            && file.next_row(self)?
        {}
        let finish = |CellColumn { text, .. }: &mut CellColumn| {
            text.append_nulls(self.starts.len() - text.len());
            text.finish()
        };
        Ok((!self.starts.is_empty()).then(|| self.columns.iter_mut().map(finish).collect()))
    }
}
