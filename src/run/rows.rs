//! Rows on their way into a table.

use std::fmt;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::dataframe::DataFrame;
use datafusion::execution::SendableRecordBatchStream;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::growth::outgrown;
use super::incoming::{Destination, Incoming, sources};
use crate::error::{Error, Result, error, fail};
use crate::storage::{Batches, conform, position_of, store_as, stored_schema};
use crate::structs::Structs;
use crate::zset::concat;

/// The rows of a write: a [`DataFrame`], one or more [`RecordBatch`]es, a stream of them, structs, or [`Files`](crate::Files).
///
/// Making one never fails. A mistake surfaces at the write.
pub struct Rows(Source);

type Opening = Box<dyn FnOnce(Destination) -> BoxFuture<'static, Result<(Incoming, Batches)>> + Send>;

enum Source {
    Frame(Box<DataFrame>),
    /// With the types that they are meant to have.
    Held(SchemaRef, Vec<RecordBatch>),
    /// Structs whose type does not say how many digits their decimals have.
    Traced(Structs),
    Batches(SchemaRef, Batches),
    /// Files, whose types depend on where they go.
    Untyped(Opening),
    Failed(Error),
}

impl Rows {
    /// Rows that are read as they are written.
    pub fn from_stream(stream: SendableRecordBatchStream) -> Self {
        Self(Source::Batches(stream.schema(), stream.err_into().boxed()))
    }

    /// A row for each struct. The columns come from the type, so they are the same for no rows as for many.
    ///
    /// | Field | Column |
    /// |---|---|
    /// | `DateTime`, `NaiveDateTime`, `NaiveDate`, `NaiveTime` | `TIMESTAMPTZ`, `TIMESTAMP`, `DATE`, `TIME`, without nanoseconds |
    /// | `rust_decimal::Decimal` | The table's own decimal if the values fit it. Else `DECIMAL(38, 9)`, or as many more places as they need. |
    /// | `Uuid`, an enum without data | `TEXT` |
    /// | `serde_json::Value` | Its JSON, as `TEXT` |
    ///
    /// ```
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Product { id: i64, name: Option<String>, since: chrono::NaiveDate }
    ///
    /// let rows = millpond::Rows::from_structs(&[Product { id: 1, name: None, since: Default::default() }]);
    /// ```
    pub fn from_structs<T: Serialize + DeserializeOwned>(structs: &[T]) -> Self {
        Self(Structs::traced(structs).map_or_else(Source::Failed, Source::Traced))
    }

    /// As [`from_structs`](Self::from_structs), with these columns. A value that does not fit its column is an error, and so is a
    /// field that has none.
    pub fn from_structs_as<T: Serialize>(schema: &Schema, structs: &[T]) -> Self {
        Self(
            Structs::stated(schema, structs)
                .map_or_else(Source::Failed, |Structs { schema, rows }| Source::Held(schema, vec![rows])),
        )
    }

    pub(crate) fn untyped<F>(open: impl FnOnce(Destination) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(Incoming, Batches)>> + Send + 'static,
    {
        Self(Source::Untyped(Box::new(|destination| Box::pin(open(destination)))))
    }

    /// Batches or structs as one batch: of a table's columns, or else as a table would store their own.
    pub(crate) fn in_hand(self, stored: Option<&SchemaRef>) -> Result<RecordBatch> {
        let (own, batches) = match self.0 {
            Source::Held(schema, batches) => (schema, batches),
            Source::Traced(Structs { schema, rows }) => (schema, vec![rows]),
            Source::Failed(error) => return Err(error),
            _ => fail!(Plan, "these rows have to be record batches or structs, so collect them first"),
        };
        let stored = stored.map_or_else(|| stored_schema(&own), |stored| Ok(stored.clone()))?;
        let conformed = batches.iter().map(|batch| conform(batch, &sources(batch.schema_ref(), &stored, &[])?, &stored));
        concat(&stored, conformed.collect::<Result<Vec<_>>>()?)
    }

    pub(super) async fn open(self, destination: Destination) -> Result<(Incoming, Batches)> {
        let (schema, batches) = match self.0 {
            Source::Frame(frame) => {
                let rows = frame.execute_stream().await?;
                return Ok((rows.schema().into(), rows.err_into().boxed()));
            }
            Source::Batches(schema, batches) => return Ok((schema.into(), batches)),
            Source::Untyped(open) => return open(destination).await,
            Source::Failed(error) => return Err(error),
            Source::Held(schema, batches) => (schema, batches),
            Source::Traced(structs) => (with_stored_decimals(&structs, destination.stored.as_ref()), vec![structs.rows]),
        };
        let imposed = match destination.stored.filter(|_| destination.adds_columns && !destination.states_columns) {
            Some(stored) => outgrown(&stored, &schema, batches.iter().cloned().map(Ok))?,
            None => vec![],
        };
        Ok((Incoming { imposed, ..schema.into() }, stream::iter(batches).map(Ok).boxed()))
    }
}

/// So that a write which states the table's columns does not change a decimal's type for nothing.
fn with_stored_decimals(Structs { schema, rows }: &Structs, stored: Option<&SchemaRef>) -> SchemaRef {
    let field = |(own, values): (&FieldRef, _)| {
        let old = stored.and_then(|stored| Some(stored.field(position_of(stored, own.name())?).data_type()));
        let old = old.filter(|old| old.is_decimal() && own.data_type().is_decimal() && store_as(values, old).is_ok());
        Field::new(own.name(), old.unwrap_or(own.data_type()).clone(), true)
    };
    Schema::new(Vec::from_iter(schema.fields().iter().zip(rows.columns()).map(field))).into()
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
        Self(match batches.first() {
            Some(first) => Source::Held(first.schema(), batches),
            None => Source::Failed(error!(Plan, "an empty list of batches has no schema; pass one empty batch")),
        })
    }
}
