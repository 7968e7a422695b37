//! Text files as typed rows. Where a column's type is not known, they are all [read once beforehand](super::survey) to find it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray, new_null_array};
use arrow::datatypes::{Field, FieldRef, SchemaRef};
use chrono::format::StrftimeItems;
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use super::csv::Csv;
use super::json::JsonLines;
use super::totals::{TotalsRow, TotalsVerdict};
use super::{
    Blocking, Cells, Cutter, Dialect, Fault, FileFormat, Folders, Header, InputFile, KnownColumns, Lot, Lots, Misfit, Reading,
};
use crate::error::{Error, Result, error, fail};
use crate::storage::has_clock;
use crate::write::{Destination, Incoming};
use crate::zset::{cast_strictly, nullable};

pub(super) struct Texts {
    pub(super) dialect: Dialect,
    pub(super) known: KnownColumns,
    pub(super) destination: Destination,
}

pub(super) fn open(
    inputs: &[InputFile],
    dialect: Dialect,
    destination: &Destination,
    folders: &Folders,
) -> Result<(Incoming, Reading)> {
    check(&dialect, inputs.iter().any(|input| input.format == FileFormat::JsonLines))?;
    let (known, mut dialect) = (KnownColumns::new(destination, &dialect), dialect);
    if let (Header::Absent(names @ None), Some(stored)) = (&mut dialect.header, &destination.stored) {
        *names = Some(stored.fields().iter().map(|field| field.name().clone()).filter(|name| !folders.gives(name)).collect());
    }
    let texts = Arc::new(Texts { dialect, known, destination: destination.clone() });
    let incoming = texts.survey(inputs, folders)?;
    let schema = incoming.schema.clone();
    let read = move |input: &InputFile| {
        let (texts, input, schema) = (texts.clone(), input.clone(), schema.clone());
        let mut lots = texts.cut(&input).map_err(|fault| texts.explain(&input, fault))?;
        let mut totals = (input.format == FileFormat::Csv && texts.dialect.footer_rows.is_none()).then(TotalsRow::default);
        let mut next = move || {
            let typed = lots.with_next(|lot| Ok((texts.typed(lot, &schema)?, lot.starts[lot.starts.len() - 1])));
            let Some((rows, last)) = typed.map_err(|fault| texts.explain(&input, fault))? else {
                if let Some(start) = lots.cells.doubtful_footer.take() {
                    let doubt =
                        error!(Data, "--skip-footer has left out this row, which looks like data; does this file have a footer?");
                    texts.destination.warnings.add(texts.explain(&input, Fault::at(start, doubt)).to_string());
                }
                return totals.take().map_or(Ok(()), |totals| texts.check_last_row(&input, &lots.cells, totals)).map(|()| None);
            };
            totals.iter_mut().try_for_each(|totals| totals.add(&rows, last))?;
            Ok(Some(rows))
        };
        Ok(Box::new(std::iter::from_fn(move || Result::transpose(next()))) as Blocking)
    };
    Ok((incoming, Arc::new(read)))
}

fn check(dialect: &Dialect, has_json: bool) -> Result<()> {
    const MOST_FOOTER_ROWS: usize = 1000;
    if dialect.thousands == Some(dialect.decimal_mark()) {
        fail!(Plan, "the thousands separator and the decimal separator have to differ");
    } else if has_json && (dialect.has_decimal_comma || dialect.thousands.is_some()) {
        fail!(Plan, "JSON has one number format, so it takes neither a decimal comma nor a thousands separator");
    } else if has_json && (dialect.header != Header::Likely || dialect.escape.is_some() || dialect.footer_rows.is_some()) {
        fail!(Plan, "JSON Lines has no header, footer or escape to choose");
    } else if dialect.footer_rows > Some(MOST_FOOTER_ROWS) {
        fail!(Limit, "a footer may have {MOST_FOOTER_ROWS} rows");
    }
    if let Some(format) =
        dialect.date_formats.iter().find(|format| format.contains("%Z") || StrftimeItems::new(format).parse().is_err())
    {
        fail!(Plan, "{format} is not a date format such as %d/%m/%Y; for a time zone, only an offset can be read, with %z");
    }
    Ok(())
}

impl Texts {
    pub(super) fn cut(&self, input: &InputFile) -> Result<Lots, Fault> {
        let mut cells = Cells::default();
        let file: Box<dyn Cutter> = match input.format {
            FileFormat::JsonLines => Box::new(JsonLines::new(input.text(&self.dialect)?)),
            _ => Box::new(Csv::open(input, &self.dialect, &|name| self.known.field(name).is_some(), &mut cells)?),
        };
        Ok(Lots::new(file, cells, input.batch_bytes))
    }

    pub(super) fn explain(&self, input: &InputFile, Fault { start, error }: Fault) -> Error {
        input.blame(match start.and_then(|start| input.line_at(&self.dialect, start).ok()) {
            Some(line) => error.within(format_args!("line {line}")),
            None => error,
        })
    }

    fn typed(&self, Lot { columns, texts, starts }: &Lot, schema: &SchemaRef) -> Result<RecordBatch, Fault> {
        let mut found = HashMap::<_, _>::from_iter(columns.iter().map(|column| self.known.id(&column.name)).zip(texts));
        let (len, fields) =
            (starts.len(), schema.fields().iter().map(|field| (field, found.remove(&field.name().to_lowercase()))));
        let column = |(field, text): (&FieldRef, Option<&StringArray>)| {
            let fault = |(row, error): Misfit| Fault::at(starts[row], error.within(format_args!("column {}", field.name())));
            text.map_or_else(|| Ok(new_null_array(field.data_type(), len)), |text| self.column(field, text).map_err(fault))
        };
        // Collected whole, so that the error is always the first column's.
        let columns: Vec<_> = Vec::from_iter(fields).into_par_iter().map(column).collect();
        let columns = columns.into_iter().collect::<Result<Vec<_>, _>>()?;
        if let Some(name) = found.keys().next() {
            return Err(error!(Data, "it gained the column {name} while it was being read").into());
        }
        let own = nullable(schema.fields().iter().zip(&columns).map(|(field, values)| (field.name(), values.data_type())));
        Ok(RecordBatch::try_new_with_options(own, columns, &RecordBatchOptions::new().with_row_count(Some(len)))
            .map_err(Error::from)?)
    }

    fn column(&self, field: &Field, text: &StringArray) -> Result<ArrayRef, Misfit> {
        let (name, data_type) = (field.name(), field.data_type());
        let values = match data_type.is_nested() {
            true => self.dialect.parse_nested(text, data_type)?,
            false => self.dialect.parse(&self.known.as_meant(name, text), data_type)?,
        };
        // A timestamp that orders change events is passed on as text, to keep its nanoseconds.
        if has_clock(data_type)
            && self.destination.dates_events_by(name)
            && let Ok(text) = self.dialect.respelt(text, data_type)
        {
            return Ok(Arc::new(text));
        }
        if values.data_type() == data_type {
            Ok(values)
        } else {
            cast_strictly(&values, data_type).map_err(|error| (0, error.into()))
        }
    }

    fn check_last_row(&self, input: &InputFile, cells: &Cells, totals: TotalsRow) -> Result<()> {
        let first = cells.columns.first().map(|column| self.known.id(&column.name)).unwrap_or_default();
        let Some((start, verdict)) = totals.verdict(&first, &self.destination) else { return Ok(()) };
        let remedy = "--skip-footer 1 leaves it out, and --skip-footer 0 says that it is a row like any other";
        match verdict {
            TotalsVerdict::Sure(column) => {
                let error = error!(Data, "column {column}: the last row holds the total of those above it; {remedy}");
                Err(self.explain(input, Fault::at(start, error)))
            }
            TotalsVerdict::Likely => {
                let doubt = Fault::at(start, error!(Data, "the last row may hold totals; {remedy}"));
                self.destination.warnings.add(self.explain(input, doubt).to_string());
                Ok(())
            }
        }
    }
}
