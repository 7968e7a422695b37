//! Rows on their way into a table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::dataframe::DataFrame;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::incoming::sources;
use super::{Destination, Incoming, outgrown};
use crate::error::{Error, Result, error, fail};
use crate::operators::Recompute;
use crate::storage::{Batches, Io, conform, position_of, store_as, stored_schema, stored_type};
use crate::structs::Structs;
use crate::zset::{batch, concat, nullable};

/// The rows of a write: a [`DataFrame`], one or more [`RecordBatch`]es, a stream of them, structs, or [`Files`](crate::Files).
///
/// Making one never fails. A mistake surfaces at the write.
///
/// ```
/// # use millpond::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Product { id: i64, name: String }
///
/// let catchment = Catchment::in_memory();
/// catchment.transaction("shop", |pond| async move {
///     pond.upsert("product", Rows::from_structs(&[Product { id: 7, name: "tea".into() }])).pk("id").await
/// }).await?;
/// assert_eq!(catchment.query("FROM shop.product").await?.count().await?, 1);
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug, derive_more::From)]
#[from(DataFrame, Vec<RecordBatch>)]
#[debug("Rows")]
pub struct Rows(RowSource);

type Opening = Box<dyn FnOnce(Destination) -> BoxFuture<'static, Result<(Incoming, Batches)>> + Send>;

#[derive(derive_more::From)]
enum RowSource {
    #[from(DataFrame)]
    Frame(Box<DataFrame>),
    #[from]
    Held(Vec<RecordBatch>),
    Structs(Structs),
    Batches(SchemaRef, Batches),
    /// Files, whose column types depend on the target table.
    Untyped(Opening),
    Failed(Error),
}

impl Rows {
    /// Rows that are read as they are written.
    pub fn from_stream(stream: SendableRecordBatchStream) -> Self {
        Self(RowSource::Batches(stream.schema(), stream.err_into().boxed()))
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
        Self(Structs::traced(structs).map_or_else(RowSource::Failed, RowSource::Structs))
    }

    /// As [`from_structs`](Self::from_structs), with these columns. A value that does not fit its column is an error, and so is a
    /// field that has none.
    pub fn from_structs_as<T: Serialize>(schema: &Schema, structs: &[T]) -> Self {
        Self(Structs::stated(schema, structs).map_or_else(RowSource::Failed, RowSource::Structs))
    }

    pub(crate) fn untyped<F>(open: impl FnOnce(Destination) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(Incoming, Batches)>> + Send + 'static,
    {
        Self(RowSource::Untyped(Box::new(|destination| Box::pin(open(destination)))))
    }

    /// How many rows there are, if they are in memory.
    pub(super) fn len(&self) -> Option<usize> {
        match &self.0 {
            RowSource::Held(batches) => Some(batches.iter().map(RecordBatch::num_rows).sum()),
            RowSource::Structs(structs) => Some(structs.rows.num_rows()),
            _ => None,
        }
    }

    /// Concatenates batches or structs into one batch, in the `stored` schema or else in the stored form of their own.
    pub(crate) fn in_hand(self, stored: Option<&SchemaRef>) -> Result<RecordBatch> {
        let batches = match self.0 {
            RowSource::Held(batches) => batches,
            RowSource::Structs(structs) => vec![typed(&structs, &Destination::default())?.1],
            RowSource::Failed(error) => return Err(error),
            _ => fail!(Plan, "these rows have to be record batches or structs, so collect them first"),
        };
        let stored = stored.map_or_else(|| stored_schema(&*first_schema(&batches)?), |stored| Ok(stored.clone()))?;
        let conformed = batches.iter().map(|batch| conform(batch, &sources(batch.schema_ref(), &stored, &[])?, &stored));
        concat(&stored, conformed.collect::<Result<Vec<_>>>()?)
    }

    pub(crate) async fn open(self, destination: Destination, io: &Io) -> Result<(Incoming, Batches)> {
        let (schema, batches) = match self.0 {
            RowSource::Frame(frame) => {
                let (rows, io) = (frame.clone().execute_stream().await?, io.clone());
                let (schema, frame) = (rows.schema(), Arc::new(*frame));
                let blame = move |error: DataFusionError| blame(frame.clone(), io.clone(), error.into()).map(Err);
                return Ok((schema.into(), rows.or_else(blame).boxed()));
            }
            RowSource::Batches(schema, batches) => return Ok((schema.into(), batches)),
            RowSource::Untyped(open) => return open(destination).await,
            RowSource::Failed(error) => return Err(error),
            RowSource::Held(batches) => (first_schema(&batches)?, batches),
            RowSource::Structs(structs) => typed(&structs, &destination).map(|(schema, rows)| (schema, vec![rows]))?,
        };
        let imposed = match destination.stored.filter(|_| destination.adds_columns && !destination.states_columns) {
            Some(stored) => outgrown(&stored, &schema, batches.iter().cloned().map(Ok))?,
            None => vec![],
        };
        Ok((Incoming { imposed, ..schema.into() }, stream::iter(batches).map(Ok).boxed()))
    }
}

async fn blame(frame: Arc<DataFrame>, io: Io, error: Error) -> Error {
    let (session, plan) = (*frame).clone().into_parts();
    match error.is_bad_value().then(|| session.optimize(&plan)) {
        Some(Ok(plan)) => Recompute::stateless(&session, &io, &Default::default()).blame(&plan, error).await,
        _ => error,
    }
}

/// The schema of some structs, and their rows in its types. A `latest_by` time stays text, which keeps its nanoseconds.
fn typed(Structs { schema, rows, are_stated }: &Structs, destination: &Destination) -> Result<(SchemaRef, RecordBatch)> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (field, carried) in schema.fields().iter().zip(rows.columns()) {
        let (name, own) = (field.name(), field.data_type());
        let stored = destination.stored.as_ref().and_then(|stored| Some(stored.field(position_of(stored, name)?).data_type()));
        // A stored decimal type is kept if the values fit, or else a merge or an overwrite would change it needlessly.
        let kept =
            stored.filter(|stored| !are_stated && stored.is_decimal() && own.is_decimal() && store_as(carried, stored).is_ok());
        let column = || {
            let data_type = if carried.data_type() == own { own.clone() } else { stored_type(kept.unwrap_or(own))? };
            let values = store_as(carried, &data_type)?;
            let is_date = destination.dates_events_by(name) && stored.is_none_or(|old| old.is_null() || *old == data_type);
            Result::<_>::Ok((data_type, if is_date { carried.clone() } else { values }))
        };
        let (data_type, values) = column().map_err(|error| error.within(format_args!("column {name}")))?;
        fields.push(Field::new(name, data_type, true));
        columns.push(values);
    }
    let in_batch = nullable(fields.iter().zip(&columns).map(|(field, values)| (field.name(), values.data_type())));
    Ok((Schema::new(fields).into(), batch(&in_batch, columns, rows.num_rows())?))
}

fn first_schema(batches: &[RecordBatch]) -> Result<SchemaRef> {
    batches
        .first()
        .map(RecordBatch::schema)
        .ok_or_else(|| error!(Plan, "an empty list of batches has no schema; pass one empty batch"))
}

impl From<RecordBatch> for Rows {
    fn from(batch: RecordBatch) -> Self {
        vec![batch].into()
    }
}
