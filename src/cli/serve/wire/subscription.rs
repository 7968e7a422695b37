//! `COPY (SUBSCRIBE table) TO STDOUT`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::connection::Connection;
use super::copy::quote;
use super::copy_format::CopyFormat;
use super::rows::Rows;
use super::stop::Stop;
use super::values::pg_type;
use super::{refusal, unsupported};
use crate::{Position, Reference, Result};

impl Connection {
    /// Sends a table's changes until the statement is stopped.
    pub(super) async fn subscribe(
        &mut self,
        written: &Reference,
        after: Option<Position>,
        format: &CopyFormat,
        stop: &Stop,
    ) -> Result<u64> {
        if self.session.has_written() {
            return Err(unsupported("SUBSCRIBE never ends, so a transaction that has written could never be committed"));
        }
        let table = stop.unless(self.stored_name(written)).await?;
        let mut watch = self.session.server.catchment.watch(&table.to_string(), after).await?;
        let name = format!("{}.{}", quote(table.pond.as_deref().unwrap_or_default()), quote(&table.table));
        // The watch is of the latest runs, whatever snapshot the session may have.
        let columns = self.session.server.catchment.query(&format!("FROM {name}")).await?.schema().inner().clone();
        let feed = Feed::new(columns);
        let mut unsent = self.begin_copy_out(&feed.schema, format)?;
        loop {
            self.outbox.flush().await?;
            let change = self.watching(Some(stop), watch.recv()).await?;
            let (position, rows) = (change.position().to_string(), stop.unless(Rows::of(change.zset()?)).await?);
            feed.check(&rows.schema, &table)?;
            if change.is_full() {
                self.copy_out(&feed.marker(&position, "reset")?, format, &mut unsent).await?;
            }
            while let Some(batch) = self.watching(Some(stop), rows.next()).await? {
                self.copy_out(&feed.changes(&position, &batch)?, format, &mut unsent).await?;
            }
            self.copy_out(&feed.marker(&position, "commit")?, format, &mut unsent).await?;
        }
    }

    /// A name in SQL may be in any letter case, and may leave out its pond.
    async fn stored_name(&mut self, written: &Reference) -> Result<Reference> {
        let ponds = written.pond.clone().map_or_else(|| self.session.settings.search_path(), |pond| vec![pond]);
        let tables = self.session.server.catchment.listing().await?.tables;
        let is_like = |own: &str, written: &str| own.to_lowercase() == written.to_lowercase();
        let found = ponds.iter().find_map(|pond| {
            let alike = tables.iter().filter(|own| is_like(&own.pond, pond) && is_like(&own.table, &written.table));
            alike.max_by_key(|own| own.table == written.table)
        });
        let (pond, table) = found.map_or((ponds.first(), &written.table), |own| (Some(&own.pond), &own.table));
        Ok(Reference { pond: pond.cloned(), table: table.clone() })
    }
}

/// The rows of a subscription: a position, an event, a weight, and then the table's columns.
struct Feed {
    table: SchemaRef,
    schema: SchemaRef,
}

impl Feed {
    fn new(table: SchemaRef) -> Self {
        let own = [("_position", DataType::Utf8), ("_event", DataType::Utf8), ("_weight", DataType::Int64)];
        let own = own.map(|(name, data_type)| Field::new(name, data_type, true));
        let fields = own.into_iter().chain(table.fields().iter().map(|field| (**field).clone().with_nullable(true)));
        Self { schema: Arc::new(Schema::new(Vec::from_iter(fields))), table }
    }

    /// `change` has the table's columns, and then a weight.
    fn check(&self, change: &SchemaRef, table: &Reference) -> Result<()> {
        let shape =
            |schema: &SchemaRef| Vec::from_iter(schema.fields().iter().map(|own| (own.name().clone(), pg_type(own.data_type()))));
        match shape(change).split_last() {
            Some((_, columns)) if columns == shape(&self.table) => Ok(()),
            _ => Err(refusal("55000", format!("the columns of {table} have changed; subscribe to it again, without AFTER"))),
        }
    }

    fn batch(&self, position: &str, event: &str, weights: ArrayRef, columns: &[ArrayRef]) -> Result<RecordBatch> {
        let repeated = |text| Arc::new(StringArray::new_repeated(text, weights.len())) as ArrayRef;
        let all = [repeated(position), repeated(event), weights.clone()].into_iter().chain(columns.iter().cloned());
        Ok(RecordBatch::try_from_iter(self.schema.fields().iter().map(|field| field.name()).zip(all))?)
    }

    fn changes(&self, position: &str, change: &RecordBatch) -> Result<RecordBatch> {
        let (columns, weights) = change.columns().split_at(self.table.fields().len());
        self.batch(position, "change", weights[0].clone(), columns)
    }

    fn marker(&self, position: &str, event: &str) -> Result<RecordBatch> {
        let nulls = Vec::from_iter(self.table.fields().iter().map(|field| new_null_array(field.data_type(), 1)));
        self.batch(position, event, Arc::new(Int64Array::from(vec![0])), &nulls)
    }
}
