//! Rows on their way into a table.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::dataframe::DataFrame;
use datafusion::execution::SendableRecordBatchStream;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::storage::{Batches, conform, position_of, stored_schema};
use crate::zset::{concat, fields_of};

/// The rows of a write: a [`DataFrame`], one or more [`RecordBatch`]es, a stream of them, structs, or [`Files`](crate::Files).
///
/// Making one never fails. A mistake surfaces at the write.
pub struct Rows(Source);

type Opening = Box<dyn FnOnce(Destination) -> BoxFuture<'static, Result<(SchemaRef, Batches)>> + Send>;

enum Source {
    Frame(Box<DataFrame>),
    Held(Vec<RecordBatch>),
    Batches(SchemaRef, Batches),
    /// Text, whose types depend on where it goes.
    Untyped(Opening),
    Failed(Error),
}

/// What rows are about to be written to.
#[derive(Default)]
pub(crate) struct Destination {
    /// The table's visible columns, if it exists.
    pub(crate) stored: Option<SchemaRef>,
    /// The columns of its key, and those that date its events.
    pub(crate) needed: Vec<String>,
    pub(crate) is_replaced: bool,
    pub(crate) adds_columns: bool,
}

impl Rows {
    /// Rows that are read as they are written.
    pub fn from_stream(stream: SendableRecordBatchStream) -> Self {
        Self(Source::Batches(stream.schema(), stream.err_into().boxed()))
    }

    /// A row for each struct. The schema comes from the type, so it is the same for no rows as for many.
    ///
    /// ```
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Product { id: i64, name: Option<String> }
    ///
    /// let rows = millpond::Rows::from_structs(&[Product { id: 1, name: None }]);
    /// ```
    pub fn from_structs<T: Serialize + DeserializeOwned>(structs: &[T]) -> Self {
        match fields_of::<T>() {
            Ok(fields) => Self::from_structs_as(&Schema::new(fields), structs),
            Err(error) => {
                Self(Source::Failed(error.within("the type does not give its columns; state them with from_structs_as")))
            }
        }
    }

    /// As [`from_structs`](Self::from_structs), with these columns. Dates, times and decimals need this, since serde knows
    /// them only as text.
    pub fn from_structs_as<T: Serialize>(schema: &Schema, structs: &[T]) -> Self {
        let batch = serde_arrow::to_record_batch(schema.fields(), &structs);
        batch.map_or_else(|error| Self(Source::Failed(Error::caused(ErrorKind::Data, error))), Self::from)
    }

    pub(crate) fn untyped<F>(open: impl FnOnce(Destination) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(SchemaRef, Batches)>> + Send + 'static,
    {
        Self(Source::Untyped(Box::new(|destination| Box::pin(open(destination)))))
    }

    /// Batches or structs as one batch: of a table's columns, or else as a table would store their own.
    pub(crate) fn in_hand(self, stored: Option<&SchemaRef>) -> Result<RecordBatch> {
        let batches = match self.0 {
            Source::Held(batches) => batches,
            Source::Failed(error) => return Err(error),
            _ => fail!(Plan, "these rows have to be record batches or structs, so collect them first"),
        };
        let stored = stored.map_or_else(|| stored_schema(&*first_schema(&batches)?), |stored| Ok(stored.clone()))?;
        let conformed = batches.iter().map(|batch| conform(batch, &sources(batch.schema_ref(), &stored, &[])?, &stored));
        concat(&stored, conformed.collect::<Result<Vec<_>>>()?)
    }

    pub(super) async fn open(self, destination: Destination) -> Result<(SchemaRef, Batches)> {
        match self.0 {
            Source::Frame(frame) => {
                frame.execute_stream().await.map(|rows| (rows.schema(), rows.err_into().boxed())).map_err(Error::from)
            }
            Source::Batches(schema, batches) => Ok((schema, batches)),
            Source::Held(batches) => Ok((first_schema(&batches)?, stream::iter(batches).map(Ok).boxed())),
            Source::Untyped(open) => open(destination).await,
            Source::Failed(error) => Err(error),
        }
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Rows").finish_non_exhaustive()
    }
}

impl From<DataFrame> for Rows {
    fn from(frame: DataFrame) -> Self {
        Self(Source::Frame(Box::new(frame)))
    }
}

impl From<RecordBatch> for Rows {
    fn from(batch: RecordBatch) -> Self {
        vec![batch].into()
    }
}

impl From<Vec<RecordBatch>> for Rows {
    fn from(batches: Vec<RecordBatch>) -> Self {
        Self(Source::Held(batches))
    }
}

fn first_schema(batches: &[RecordBatch]) -> Result<SchemaRef> {
    batches
        .first()
        .map(RecordBatch::schema)
        .ok_or_else(|| error!(Plan, "an empty list of batches has no schema; pass one empty batch"))
}

/// The rows as `stored` has them, matching columns by name. Those that are `optional` are NULL if the rows lack them.
pub(super) fn matched(schema: SchemaRef, batches: Batches, stored: SchemaRef, optional: Vec<usize>) -> Result<Batches> {
    let mut known = (sources(&schema, &stored, &optional)?, schema);
    let conformed = batches.map(move |batch| {
        let batch = batch?;
        if !Arc::ptr_eq(batch.schema_ref(), &known.1) {
            known = (sources(batch.schema_ref(), &stored, &optional)?, batch.schema());
        }
        conform(&batch, &known.0, &stored)
    });
    Ok(conformed.boxed())
}

/// Where each stored column is among the incoming ones. One that they lack is past their end.
fn sources(incoming: &Schema, stored: &Schema, optional: &[usize]) -> Result<Vec<usize>> {
    let mut sources = vec![None; stored.fields().len()];
    for (source, field) in incoming.fields().iter().enumerate() {
        let column = position_of(stored, field.name()).ok_or_else(|| error!(Plan, "the table has no column {}", field.name()))?;
        if sources[column].replace(source).is_some() {
            fail!(Plan, "the rows have the column {} twice", field.name());
        }
    }
    for &column in optional {
        sources[column].get_or_insert(usize::MAX);
    }
    let found = sources.into_iter().zip(stored.fields());
    found.map(|(source, field)| source.ok_or_else(|| error!(Plan, "the rows lack the column {}", field.name()))).collect()
}
