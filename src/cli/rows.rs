//! An answer that holds rows. A short one is printed whole or not at all, and a long one as its rows come.

use std::io::ErrorKind::BrokenPipe;
use std::io::Write;

use arrow::array::RecordBatch;
use datafusion::dataframe::DataFrame;
use futures::TryStreamExt;
use serde_json::json;

use super::print::Style;
use super::reply::{Reply, grid};
use crate::{Result, json_rows};

/// As text, each page is a table of its own, since a table's widths depend on all of its rows.
const PAGE_CELLS: usize = 200_000;
const PAGE_BYTES: usize = 4 << 20;

pub(super) struct Answer {
    style: Style,
    held: String,
    has_begun: bool,
    is_unread: bool,
}

impl Answer {
    pub(super) fn new(style: Style) -> Self {
        Self { style, held: String::new(), has_begun: false, is_unread: false }
    }

    /// Adds whichever of these suits the style.
    pub(super) fn push(&mut self, text: &str, json: &str) {
        self.held += if self.style == Style::Json { json } else { text };
    }

    /// In JSON, these are the members `columns` and `rows`, and the last is left for the caller to close.
    pub(super) async fn rows(&mut self, rows: DataFrame) -> Result<()> {
        let schema = rows.schema().inner().clone();
        let names = Vec::from_iter(schema.fields().iter().map(|field| field.name()));
        self.push("", &format!(r#""columns":{},"rows":["#, json!(names)));
        let (mut batches, mut page, mut is_first) = (rows.execute_stream().await?, Vec::new(), true);
        let (mut cells, mut bytes) = (0, 0);
        while let Some(batch) = batches.try_next().await? {
            (cells, bytes) = (cells + batch.num_rows() * batch.num_columns(), bytes + size_of_rows(&batch));
            page.push(batch);
            if cells > PAGE_CELLS || bytes > PAGE_BYTES {
                self.page(&std::mem::take(&mut page), &mut is_first)?;
                (cells, bytes) = (0, 0);
                self.flush()?;
            }
        }
        if is_first || !page.is_empty() {
            page.push(RecordBatch::new_empty(schema));
            self.page(&page, &mut is_first)?;
        }
        if self.held.len() > PAGE_BYTES { self.flush() } else { Ok(()) }
    }

    fn page(&mut self, batches: &[RecordBatch], is_first: &mut bool) -> Result<()> {
        let items = match self.style {
            Style::Json => batches.iter().map(json_rows).collect::<Result<Vec<_>>>()?.concat(),
            Style::Text => vec![grid(batches)?],
        };
        for item in items {
            if !std::mem::take(is_first) {
                self.push("\n", ",");
            }
            self.held += &item;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.has_begun = true;
        let written = std::io::stdout().write_all(std::mem::take(&mut self.held).as_bytes());
        Ok(written.inspect_err(|error| self.is_unread = error.kind() == BrokenPipe)?)
    }

    /// `closing` ends what is open in the JSON, all but its outermost object.
    pub(super) fn end(mut self, outcome: Result<()>, closing: &str) -> Result<Reply> {
        self.push("", closing);
        match outcome {
            Err(error) if !self.has_begun => Err(error),
            // A reader that closes the pipe, as `head` does, is no failure.
            outcome => Ok(Reply::Rest(self.held, outcome.err().filter(|_| !self.is_unread))),
        }
    }
}

fn size_of_rows(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}
