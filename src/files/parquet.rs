//! Parquet files, which bring their own types.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use rayon::iter::{IntoParallelRefMutIterator, ParallelIterator};

use super::int96::Nanoseconds;
use super::{Blocking, Dialect, Folders, InputFile, KnownColumns, Reading, bad_file};
use crate::error::{Result, error, fail};
use crate::storage::{LegacyCalendar, TYPE_OF_TEXT, position_of, row_bytes, store_as, with_int96_whole};
use crate::task::{cores, on_all_cores};
use crate::write::{Destination, Growth, Incoming, grown, outgrown};
use crate::zset::{any_leaf, batch, nullable};

const BATCH_ROWS: usize = 1 << 16;

fn footer(input: &InputFile) -> Result<ArrowReaderMetadata> {
    let file = File::open(&input.path).map_err(bad_file)?;
    ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).and_then(with_int96_whole).map_err(bad_file)
}

fn columns(input: &InputFile) -> Result<Vec<Field>> {
    let field = |field: &Arc<Field>| {
        let exported = field.metadata().get(TYPE_OF_TEXT).and_then(|text| text.parse().ok());
        Field::new(field.name(), exported.unwrap_or_else(|| field.data_type().clone()), true)
    };
    Ok(footer(input).map_err(|error| input.blame(error))?.schema().fields().iter().map(field).collect())
}

/// The first file sets the columns and their types. Later files supply only the types that it leaves as `Null`.
pub(super) fn open(
    inputs: &[InputFile],
    dialect: &Dialect,
    destination: &Destination,
    folders: &Folders,
) -> Result<(Incoming, Reading)> {
    let (first, others) = inputs.split_first().ok_or_else(|| error!(Plan, "no file is named"))?;
    let (known, mut fields) = (KnownColumns::new(destination, dialect), columns(first)?);
    for input in others {
        if fields.iter().all(|field| !any_leaf(field.data_type(), &DataType::is_null)) {
            break;
        }
        for other in columns(input)? {
            let own = fields.iter_mut().find(|field| field.name() == other.name());
            own.into_iter()
                .for_each(|field| field.set_data_type(grown(field.data_type(), other.data_type(), Growth::FirstTypes)));
        }
    }
    let mut imposed = Vec::new();
    for given in known.fields.iter().filter(|field| known.is_given(field.name()) && !folders.gives(field.name())) {
        let own = fields.iter_mut().find(|field| field.name().to_lowercase() == given.name().to_lowercase());
        let own = own.ok_or_else(|| error!(Data, "a type is given for the column {}, which no file has", given.name()))?;
        own.set_data_type(given.data_type().clone());
        imposed.extend(known.imposed(given));
    }
    if let Some(stored) = destination.stored.as_ref().filter(|_| !destination.states_columns) {
        let own = Arc::new(Schema::new(fields.clone()));
        if destination.adds_columns {
            let all = inputs.iter().flat_map(|input| read(&input.uncounted(), &own, destination));
            imposed.extend(outgrown(stored, &own, all)?.into_iter().filter(|field| !known.is_given(field.name())));
        }
        // The write would cast these columns too, but could not name the file and row of a value that does not fit.
        for field in fields.iter_mut().filter(|field| field.data_type().is_numeric() && !known.is_given(field.name())) {
            let old = position_of(stored, field.name()).map(|at| stored.field(at)).filter(|old| old.data_type().is_numeric());
            if let Some(old) = old.filter(|old| imposed.iter().all(|new| new.name() != old.name())) {
                field.set_data_type(old.data_type().clone());
            }
        }
    }
    let schema = nullable(fields.iter().map(|field| (field.name(), field.data_type())));
    let (incoming, destination) = (Incoming { imposed, ..schema.clone().into() }, destination.clone());
    Ok((incoming, Arc::new(move |input: &InputFile| Ok(read(input, &schema, &destination)))))
}

fn read(input: &InputFile, schema: &SchemaRef, destination: &Destination) -> Blocking {
    let opened = footer(input).and_then(|footer| {
        let (calendar, rows) = (LegacyCalendar::of(footer.metadata()), footer.metadata().file_metadata().num_rows());
        let batch_rows = (input.batch_bytes / row_bytes(footer.metadata(), |_| true)).clamp(1, BATCH_ROWS);
        let nanoseconds = Nanoseconds::open(input, destination, batch_rows)?;
        let typing = Typing { schema: schema.clone(), may_lack: destination.adds_columns, calendar, nanoseconds, rows_before: 0 };
        Ok((decode_by_columns(input, footer, batch_rows)?, typing, rows))
    });
    let (input, (reader, mut typing, rows)) = match opened {
        Ok(opened) => (input.clone(), opened),
        Err(error) => return Box::new(std::iter::once(Err(input.blame(error)))),
    };
    Box::new(reader.map(move |own| {
        let typed = own.and_then(|own| typing.typed(&own)).map_err(|error| input.blame(error))?;
        input.progress.bytes_read.add((input.bytes as f64 * typed.num_rows() as f64 / rows as f64) as u64);
        Ok(typed)
    }))
}

/// The file's batches. Its columns are shared among several readers, which decode on all cores.
fn decode_by_columns(input: &InputFile, footer: ArrowReaderMetadata, batch_rows: usize) -> Result<Blocking> {
    const WORTH_THREADS: u64 = 1 << 20;
    const MOST_READERS: usize = 32;
    let (schema, width) = (footer.schema().clone(), footer.schema().fields().len());
    let count = if input.bytes < WORTH_THREADS { 1 } else { width.clamp(1, MOST_READERS.min(4 * cores())) };
    let open = |share: usize| {
        let columns = ProjectionMask::roots(footer.parquet_schema(), share * width / count..(share + 1) * width / count);
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(&input.path).map_err(bad_file)?, footer.clone());
        builder.with_projection(columns).with_batch_size(batch_rows).build().map_err(bad_file)
    };
    let mut readers = (0..count).map(open).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(std::iter::from_fn(move || {
        let parts: Vec<_> = match &mut readers[..] {
            [only] => only.next().into_iter().collect(),
            several => on_all_cores(|| several.par_iter_mut().filter_map(Iterator::next).collect()),
        };
        let parts = parts.into_iter().collect::<Result<Vec<_>, _>>().map_err(bad_file);
        let join = |parts: Vec<RecordBatch>| {
            let columns = parts.iter().flat_map(RecordBatch::columns).cloned().collect();
            let rows = RecordBatchOptions::new().with_row_count(Some(parts.first()?.num_rows()));
            Some(RecordBatch::try_new_with_options(schema.clone(), columns, &rows).map_err(bad_file))
        };
        parts.map_or_else(|error| Some(Err(error)), join)
    })))
}

/// Converts one file's batches to the schema that all the files share.
struct Typing {
    schema: SchemaRef,
    may_lack: bool,
    calendar: Option<LegacyCalendar>,
    nanoseconds: Option<Nanoseconds>,
    rows_before: usize,
}

impl Typing {
    fn typed(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        let own = rows.schema_ref();
        let is_in_order = own.fields().iter().map(|field| field.name()).eq(self.schema.fields().iter().map(|field| field.name()));
        if let Some(field) = own.fields().iter().find(|field| !is_in_order && position_of(&self.schema, field.name()).is_none()) {
            fail!(Data, "it has the column {}, which the first file lacks; name this one first", field.name());
        }
        let columns = self.schema.fields().iter().enumerate().map(|(at, field)| {
            match if is_in_order { Some(at) } else { position_of(own, field.name()) } {
                Some(at) => self.column(rows.column(at), field),
                None if self.may_lack => Ok(new_null_array(field.data_type(), rows.num_rows())),
                None => fail!(Data, "it lacks the column {}", field.name()),
            }
        });
        let typed = batch(&self.schema, columns.collect::<Result<_>>()?, rows.num_rows())?;
        self.rows_before += rows.num_rows();
        match &mut self.nanoseconds {
            Some(nanoseconds) => nanoseconds.added_to(typed, rows),
            None => Ok(typed),
        }
    }

    fn column(&self, values: &ArrayRef, field: &Field) -> Result<ArrayRef> {
        let typed = |values: &ArrayRef| {
            let values = self.calendar.map_or_else(|| Ok(values.clone()), |calendar| calendar.rebased(values))?;
            if values.data_type() == field.data_type() {
                return Ok(values);
            }
            store_as(&values, field.data_type()).map_err(|error| error!(Data, "{error}; the column needs another --type"))
        };
        typed(values).map_err(|error| {
            // Bisect to find the first row that fails.
            let (mut low, mut high) = (0, values.len());
            while high - low > 1 {
                let middle = low.midpoint(high);
                (low, high) = if typed(&values.slice(low, middle - low)).is_err() { (low, middle) } else { (middle, high) };
            }
            let row = if field.data_type().is_nested() { String::new() } else { format!("row {}: ", self.rows_before + low + 1) };
            error.within(format_args!("{row}column {}", field.name()))
        })
    }
}
