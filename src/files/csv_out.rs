//! Writes CSV or TSV that `import` reads back, and in which a spreadsheet finds no formula to run.

use std::borrow::Cow;
use std::io::{self, Write};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Schema};
use csv::{QuoteStyle, WriterBuilder};

use super::json_out::json_values;
use crate::error::Result;
use crate::zset::cast_strictly;

pub(super) struct CsvWriter {
    pub(super) separator: u8,
    /// How many names and values have been prefixed with `'` so as not to be formulas. `None` turns that off.
    pub(super) guarded: Option<usize>,
}

impl CsvWriter {
    pub(super) fn names(&mut self, schema: &Schema, out: &mut dyn Write) -> Result<()> {
        let names = schema.fields().iter().map(|field| self.guard(&StringArray::from(vec![field.name().as_str()])));
        let names = Vec::from_iter(names);
        self.lines(&names, 1, out)
    }

    pub(super) fn rows(&mut self, rows: &RecordBatch, out: &mut dyn Write) -> Result<()> {
        let columns = rows.columns().iter().map(|values| self.text(values)).collect::<Result<Vec<_>>>()?;
        self.lines(&columns, rows.num_rows(), out)
    }

    /// Only text columns are guarded against formulas, so a negative number gets no `'`.
    fn text(&mut self, values: &ArrayRef) -> Result<StringArray> {
        let own = if let DataType::Dictionary(_, own) = values.data_type() { own } else { values.data_type() };
        if own.is_nested() {
            return json_values(values);
        }
        let text = cast_strictly(values, &DataType::Utf8)?;
        Ok(if own.is_string() { self.guard(text.as_string()) } else { text.as_string().clone() })
    }

    fn guard(&mut self, text: &StringArray) -> StringArray {
        let Some(guarded) = &mut self.guarded else { return text.clone() };
        let mut guard = |text| {
            let is_run = str::starts_with(text, ['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
            *guarded += usize::from(is_run);
            if is_run { Cow::Owned(format!("'{text}")) } else { Cow::Borrowed(text) }
        };
        text.iter().map(|text| text.map(&mut guard)).collect()
    }

    /// A row whose fields are all blank is quoted, since a line of bare separators would be skipped on reading.
    fn lines(&self, columns: &[StringArray], len: usize, out: &mut dyn Write) -> Result<()> {
        let fields = |row| columns.iter().map(move |text| if text.is_null(row) { "" } else { text.value(row) });
        let rows = Vec::from_iter((0..len).map(|row| (row, fields(row).all(|field| field.trim_ascii().is_empty()))));
        for alike in rows.chunk_by(|(_, ours), (_, theirs)| ours == theirs) {
            let style = if alike[0].1 { QuoteStyle::Always } else { QuoteStyle::Necessary };
            let mut text = WriterBuilder::new().delimiter(self.separator).quote_style(style).from_writer(Vec::new());
            alike.iter().try_for_each(|(row, _)| text.write_record(fields(*row))).map_err(io::Error::from)?;
            out.write_all(&text.into_inner().map_err(|error| error.into_error())?)?;
        }
        Ok(())
    }
}
