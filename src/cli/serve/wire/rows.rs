//! A result that is read as it is sent, and its rows as the protocol has them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use bytes::BytesMut;
use datafusion::dataframe::DataFrame;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};
use tokio::sync::Mutex;

use super::refusal;
use super::socket::without_nul;
use super::values::{as_sent, numeric_modifier, pg_type, put_value};
use crate::{Error, Result};

/// Some of a result's rows. Those that share a result each go on where the last has stopped.
pub(super) struct Rows {
    pub(super) schema: SchemaRef,
    source: Arc<Mutex<Source>>,
    /// How many more rows each of these allows.
    limits: Vec<Arc<parking_lot::Mutex<u64>>>,
}

struct Source {
    batches: stream::Fuse<BoxStream<'static, Result<RecordBatch>>>,
    /// What is left of the last batch.
    rest: Option<RecordBatch>,
}

impl From<RecordBatch> for Rows {
    fn from(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), stream::iter([Ok(batch)]).boxed())
    }
}

impl Rows {
    fn new(schema: SchemaRef, batches: BoxStream<'static, Result<RecordBatch>>) -> Self {
        Self { schema, source: Arc::new(Mutex::new(Source { batches: batches.fuse(), rest: None })), limits: vec![] }
    }

    pub(super) async fn of(frame: DataFrame) -> Result<Self> {
        Ok(Self::new(frame.schema().inner().clone(), frame.execute_stream().await?.map_err(Error::from).boxed()))
    }

    /// The next so many of these rows, or all.
    pub(super) fn next_of(&self, most: Option<u64>) -> Self {
        let limits = self.limits.iter().cloned().chain(most.map(|most| Arc::new(most.into()))).collect();
        Self { schema: self.schema.clone(), source: self.source.clone(), limits }
    }

    pub(super) async fn next(&self) -> Result<Option<RecordBatch>> {
        let (mut source, most) = (self.source.lock().await, self.limits.iter().map(|left| *left.lock()).min());
        if most == Some(0) {
            return Ok(None);
        } else if source.rest.is_none() {
            source.rest = source.batches.try_next().await?;
        }
        let Some(batch) = source.rest.take() else { return Ok(None) };
        let count = most.map_or(batch.num_rows(), |most| batch.num_rows().min(most.try_into().unwrap_or(usize::MAX)));
        source.rest = (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
        self.limits.iter().for_each(|left| *left.lock() -= count as u64);
        Ok(Some(batch.slice(0, count)))
    }

    pub(super) async fn count(self) -> Result<usize> {
        let mut count = 0;
        while let Some(batch) = self.next().await? {
            count += batch.num_rows();
        }
        Ok(count)
    }
}

/// For some parameters or columns, 1 where each is binary and 0 where it is text. One code is for all, and none is text.
#[derive(Default)]
pub(super) struct Formats(pub(super) Vec<i16>);

impl Formats {
    pub(super) fn check(&self, count: usize) -> Result<()> {
        match self.0.len() {
            given if given > 1 && given != count => {
                Err(refusal("22023", format!("there are {given} formats for {count} values")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_binary(&self, at: usize) -> bool {
        self.0.get(at).or(self.0.first()) == Some(&1)
    }

    pub(super) fn encode(&self, batch: &RecordBatch) -> Result<Encoded> {
        let columns = batch.columns().iter().enumerate().map(|(at, values)| as_sent(values, self.is_binary(at)));
        let types = batch.columns().iter().map(|values| values.data_type().clone());
        let types = types.enumerate().map(|(at, own)| if self.is_binary(at) { own } else { DataType::Utf8 }).collect();
        Ok(Encoded { columns: columns.collect::<Result<_>>()?, types, rows: batch.num_rows() })
    }
}

/// A batch whose columns are each [as it is sent](as_sent).
pub(super) struct Encoded {
    pub(super) columns: Vec<ArrayRef>,
    /// Those that the columns had, or text.
    types: Vec<DataType>,
    pub(super) rows: usize,
}

impl Encoded {
    /// Each of a row's values, after its length.
    pub(super) fn put_row(&self, row: usize, out: &mut BytesMut) -> Result<()> {
        self.columns.iter().zip(&self.types).try_for_each(|(values, own)| put_value(values, own, row, out))
    }

    pub(super) fn data_rows(self) -> impl Iterator<Item = Result<DataRow>> {
        let mut buffer = BytesMut::new();
        (0..self.rows).map(move |row| {
            self.put_row(row, &mut buffer)?;
            Ok(DataRow::new(buffer.split(), width(self.columns.len())?))
        })
    }
}

pub(super) fn width(columns: usize) -> Result<i16> {
    columns.try_into().map_err(|_| refusal("54011", format!("a result may have {} columns", i16::MAX)))
}

pub(super) fn description(schema: &SchemaRef, formats: &Formats) -> Result<RowDescription> {
    width(schema.fields().len())?;
    let fields = schema.fields().iter().enumerate().map(|(at, field)| {
        let modifier = match field.data_type() {
            DataType::Decimal128(digits, places @ 0..) => numeric_modifier((*digits).into(), (*places).into()),
            _ => -1,
        };
        let own = pg_type(field.data_type()).oid();
        FieldDescription::new(without_nul(field.name()), 0, 0, own, -1, modifier, formats.is_binary(at).into())
    });
    Ok(RowDescription::new(fields.collect()))
}
