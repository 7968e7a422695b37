//! Some rows of a text file, before their values have types.

use arrow::array::{ArrayBuilder, StringArray, StringBuilder};

use crate::error::{Error, error};
use crate::storage::{LONGEST_ROW, MOST_COLUMNS};
use crate::task::on_all_cores;

const BATCH_ROWS: usize = 8192;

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

#[derive(Clone, Default)]
pub(super) struct CellColumn {
    pub(super) name: String,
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
    /// The byte offset of a row that was skipped as the footer, though it looks like the row above it.
    pub(super) doubtful_footer: Option<u64>,
    /// Of each column.
    texts: Vec<StringBuilder>,
    bytes: usize,
}

/// A batch of cells that is complete.
pub(super) struct Lot {
    pub(super) columns: Vec<CellColumn>,
    pub(super) texts: Vec<StringArray>,
    pub(super) starts: Vec<u64>,
}

/// A file that is being cut into lots.
pub(super) struct Lots {
    pub(super) file: Box<dyn Cutter>,
    pub(super) cells: Cells,
    batch_bytes: usize,
    /// The next lot, if it has been cut already.
    ahead: Option<Result<Option<Lot>, Fault>>,
}

impl Cells {
    pub(super) fn add_column(&mut self, name: &str) -> usize {
        self.columns.push(CellColumn { name: name.to_owned(), ..CellColumn::default() });
        self.texts.push(StringBuilder::default());
        self.columns.len() - 1
    }

    /// Sets a column's value in the last row. Returns false if it is already set.
    pub(super) fn set(&mut self, column: usize, value: &str) -> bool {
        let text = &mut self.texts[column];
        let Some(skipped) = self.starts.len().checked_sub(text.len() + 1) else { return false };
        if skipped > 0 {
            text.append_nulls(skipped);
        }
        text.append_value(value);
        self.bytes += value.len();
        true
    }
}

impl Lots {
    pub(super) fn new(file: Box<dyn Cutter>, cells: Cells, batch_bytes: usize) -> Self {
        Self { file, cells, batch_bytes, ahead: None }
    }

    /// Runs `work` on the next lot, while another core cuts the one after it. `None` at the end of the file.
    pub(super) fn with_next<T: Send>(&mut self, work: impl FnOnce(&Lot) -> Result<T, Fault> + Send) -> Result<Option<T>, Fault> {
        let Some(lot) = self.ahead.take().unwrap_or_else(|| self.cut())? else { return Ok(None) };
        let (ahead, outcome) = on_all_cores(|| rayon::join(|| self.cut(), || work(&lot)));
        self.ahead = Some(ahead);
        outcome.map(Some)
    }

    fn cut(&mut self) -> Result<Option<Lot>, Fault> {
        let Self { file, cells, batch_bytes, .. } = self;
        let has_room = |cells: &Cells| {
            cells.starts.len() < BATCH_ROWS
                && cells.bytes + cells.starts.len() * cells.columns.len() * size_of::<i32>() <= *batch_bytes
        };
        cells.bytes = 0;
        while has_room(cells) && file.next_row(cells)? {}
        let starts = std::mem::take(&mut cells.starts);
        let finish = |text: &mut StringBuilder| {
            text.append_nulls(starts.len() - text.len());
            text.finish()
        };
        let texts = cells.texts.iter_mut().map(finish).collect();
        Ok((!starts.is_empty()).then(|| Lot { columns: cells.columns.clone(), texts, starts }))
    }
}
