//! Collects one table's rows from their text, and puts them by until a run writes them.

use arrow::array::{ArrayBuilder, ArrayRef, BinaryBuilder, BooleanBuilder, RecordBatch, StringBuilder};
use arrow::datatypes::{Field, Schema, SchemaRef};

use super::connection::garbled;
use crate::error::{Result, fail};
use crate::storage::{Io, LONGEST_ROW, Replica, Spool, Spooled, conform, stored_schema};
use crate::write::logged_schema;
use crate::zset::batch;

impl Replica {
    pub(super) fn schema(&self) -> Result<SchemaRef> {
        stored_schema(&Schema::new(Vec::from_iter(
            self.columns.iter().map(|own| Field::new(&own.name, own.form.data_type(), true)),
        )))
    }
}

pub(super) struct RowBuffer {
    /// Its forms grow with the values that come.
    table: Replica,
    schema: SchemaRef,
    texts: Vec<StringBuilder>,
    /// For logged changes, the further columns of their [schema](logged_schema).
    steps: Option<(BooleanBuilder, BinaryBuilder)>,
    bytes: usize,
    room: usize,
    /// `None` once a value has not fitted its column.
    spool: Option<Spool>,
}

impl RowBuffer {
    /// The buffers of all the `tables` share the memory of a few batches.
    pub(super) fn new(io: &Io, table: &Replica, is_logged: bool, tables: usize) -> Result<Self> {
        let (schema, room) = (table.schema()?, io.storage.pool.batch_bytes() / tables.max(1));
        let schema = if is_logged { logged_schema(&schema) } else { schema };
        Ok(Self {
            table: table.clone(),
            texts: table.columns.iter().map(|_| StringBuilder::with_capacity(0, 0)).collect(),
            steps: is_logged.then(Default::default),
            bytes: 0,
            room,
            spool: Some(Spool::holding(io, schema.clone(), room)),
            schema,
        })
    }

    pub(super) fn push(&mut self, row: &[Option<&str>]) -> Result<()> {
        const OVERHEAD: usize = 16;
        let bytes: usize = row.iter().map(|value| value.map_or(0, str::len) + OVERHEAD).sum();
        if row.len() != self.texts.len() {
            return Err(garbled(format_args!("a row of {} with {} columns", self.table.name, row.len())));
        } else if bytes as u64 > 4 * LONGEST_ROW {
            fail!(Limit, "a row of {} takes {} MiB, and may take {}", self.table.name, bytes >> 20, LONGEST_ROW >> 20);
        }
        self.texts.iter_mut().zip(row).for_each(|(texts, value)| texts.append_option(*value));
        self.bytes += bytes;
        Ok(())
    }

    pub(super) fn push_logged(&mut self, row: &[Option<&str>], is_added: bool, unchanged: &[u8]) -> Result<()> {
        if let Some((added, flags)) = &mut self.steps {
            added.append_value(is_added);
            flags.append_value(unchanged);
        }
        self.push(row)
    }

    /// Marks a place where a batch may end.
    pub(super) fn pause(&mut self) -> Result<()> {
        if self.bytes >= self.room { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let (len, mut columns) = (self.texts.first().map_or(0, StringBuilder::len), Vec::<ArrayRef>::new());
        for (texts, column) in self.texts.iter_mut().zip(&mut self.table.columns) {
            let before = column.form;
            columns.push(column.form.read(&Vec::from_iter(&texts.finish())));
            self.spool.take_if(|_| column.form != before);
        }
        columns
            .extend(self.steps.iter_mut().flat_map(|(added, flags)| [ArrayBuilder::finish(added), ArrayBuilder::finish(flags)]));
        self.bytes = 0;
        let Some(spool) = self.spool.as_mut().filter(|_| len > 0) else { return Ok(()) };
        let rows: RecordBatch = batch(&self.schema, columns, len)?;
        spool.push(
            conform(&rows, &Vec::from_iter(0..rows.num_columns()), &self.schema)
                .map_err(|error| error.within(&self.table.name))?,
        )
    }

    /// The rows, or if some did not fit, the table with the forms that they need.
    pub(super) fn finish(mut self) -> Result<Result<Spooled, Box<Replica>>> {
        self.flush()?;
        Ok(self.spool.map(Spool::finish).transpose()?.ok_or_else(|| Box::new(self.table)))
    }
}
