//! History: a table that keeps every version of each key, as a type 2 slowly changing dimension.
//!
//! The rule: the rows whose `valid_to` is NULL equal the query. A row that leaves the result gets the run's time as its `valid_to`,
//! and one that enters gets it as its `valid_from`. Nothing else in a version ever changes, so a recompute, which compares the query
//! with the current versions, keeps the rest. The table's key is the view's and `valid_to`, so a current version is one lookup.
//!
//! The table never loses a column. One that the query gains is NULL in the versions so far, and one that it loses is NULL from then on.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, TimestampMicrosecondArray};
use arrow::compute::{filter_record_batch, is_null};
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Refresh, Target};
use crate::error::{Result, fail};
use crate::storage::{Batches, Edited, Io, Lanes, Retractions, Slices, Table, conform, is_lossless, netted, position_of};
use crate::write::{TableKey, is_same_key};
use crate::zset::{KeySet, Order, ZSet, batch, columns_at, nullable};

const BOUNDS: [&str; 2] = ["valid_from", "valid_to"];

/// The table's columns: the query's, those that only earlier versions have, and the two bounds.
pub(super) fn schema(query: &Schema, old: Option<&Schema>) -> Result<SchemaRef> {
    if let Some(name) = BOUNDS.into_iter().find(|name| position_of(query, name).is_some()) {
        fail!(Plan, "history adds the column {name}, which the query has already; give that one another name");
    }
    let mut fields = query.fields().to_vec();
    for stored in old.iter().flat_map(|old| &old.fields()[..old.fields().len() - BOUNDS.len()]) {
        let Some(own) = position_of(query, stored.name()).map(|at| &mut fields[at]) else {
            fields.push(stored.clone());
            continue;
        };
        let (name, from, to) = (own.name(), stored.data_type(), own.data_type());
        match (is_lossless(from, to), is_lossless(to, from)) {
            (true, _) => {}
            (_, true) => *own = FieldRef::new(own.as_ref().clone().with_data_type(from.clone())),
            _ => fail!(
                Plan,
                "its history has {name} as {from}, which is now {to}; cast it back, or give it a new name to keep both"
            ),
        }
    }
    let time = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    Ok(nullable(fields.iter().map(|field| (&**field.name(), field.data_type())).chain(BOUNDS.map(|name| (name, &time)))))
}

/// Some rows under another schema, by the names of their columns.
fn by_name(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let sources = schema.fields().iter().map(|field| position_of(rows.schema_ref(), field.name()).unwrap_or(usize::MAX));
    conform(rows, &Vec::from_iter(sources), schema)
}

/// A history's current versions, under a schema.
pub(super) fn current(io: &Io, table: &Table, schema: &SchemaRef) -> Batches {
    let schema = schema.clone();
    let of = move |rows: Result<RecordBatch>| {
        let rows = rows?;
        let is_current: BooleanArray = is_null(rows.column(rows.num_columns() - 1))?;
        by_name(&filter_record_batch(&rows, &is_current)?, &schema)
    };
    io.scan(table).map(of).boxed()
}

fn times(time: Option<i64>, len: usize) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from(vec![time; len]).with_timezone("UTC"))
}

/// Rows as current versions.
fn opened(rows: &RecordBatch, schema: &SchemaRef, from: Option<i64>) -> Result<RecordBatch> {
    batch(schema, [rows.columns(), &[from, None].map(|time| times(time, rows.num_rows()))].concat(), rows.num_rows())
}

fn without_bounds(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(&schema.fields()[..schema.fields().len() - BOUNDS.len()]))
}

impl Refresh {
    /// The stored table, if it is a history.
    pub(super) fn stored_history(&self) -> Option<&Arc<Table>> {
        self.write.old.as_ref().filter(|old| {
            let names = Vec::from_iter(old.schema().fields().iter().map(|field| field.name().as_str()));
            let is_shaped =
                names.ends_with(&BOUNDS) && old.layout.key.as_ref().and_then(|key| key.last()) == Some(&(names.len() - 1));
            is_shaped && self.cursor.as_ref().map_or(self.view.keeps_history(), |cursor| cursor.history.is_some())
        })
    }

    /// The key that a stored history is kept by, if the query still has its columns.
    pub(super) fn key_of_history(&self, query: &Schema) -> Option<Vec<usize>> {
        let names = self.stored_history()?.layout.key_names()?;
        names[..names.len() - 1].iter().map(|name| position_of(query, name)).collect()
    }

    /// The table's key and columns, from the query's.
    pub(super) fn with_history(&self, key: TableKey, query: &SchemaRef) -> Result<(TableKey, SchemaRef)> {
        let (old, key) = match (self.view.keeps_history(), self.stored_history(), key) {
            (false, None, key) => return Ok((key, query.clone())),
            (false, Some(_), _) => {
                fail!(Plan, "it holds earlier versions of its rows, so it needs history; or rebuild it to discard them")
            }
            (true, _, None) => fail!(Plan, "history needs a key: name its columns with pk"),
            (true, old, Some(key)) => (old, key),
        };
        if let Some(old) = old.filter(|_| !is_same_key(&self.key_of_history(query), &Some(key.clone()))) {
            let names = old.layout.key_names().unwrap_or_default();
            let names = names[..names.len() - 1].join(", ");
            fail!(Plan, "its history is kept by the key ({names}); keep that key, or rebuild it to discard the history");
        }
        let schema = schema(query, old.map(|old| &**old.schema()))?;
        Ok((Some([key, vec![schema.fields().len() - 1]].concat()), schema))
    }

    /// The time of this run's versions. It is after that of the last, even if the clock has gone back.
    pub(super) fn time_of_versions(&self) -> i64 {
        self.write
            .io
            .f
            .max(self.cursor.as_ref().and_then(|cursor| cursor.history).map_or(i64::MIN, |last| last.saturating_add(1)))
    }

    /// Applies the sum of some changes of the query's rows to a history.
    pub(super) async fn add_versions(&self, table: &Arc<Table>, terms: Slices) -> Result<Edited> {
        let (io, time, values) = (self.write.io.clone(), self.time_of_versions(), without_bounds(table.schema()));
        let widened = {
            let values = values.clone();
            move |term: Result<ZSet>| term.and_then(|term| Ok(term.with_rows(by_name(term.rows(), &values)?)))
        };
        let stored = table.clone();
        let versions = netted(&io, &values, terms.map(widened).boxed(), &Order(vec![])).and_then(move |change| {
            let (io, table) = (io.clone(), stored.clone());
            async move {
                let (schema, key, gone) =
                    (table.schema(), table.layout.identity(), opened(&change.expand(-1)?, table.schema(), None)?);
                let keys = KeySet::new(&columns_at(&gone, &key), gone.num_rows())?;
                let open = io.lookup(&table, &key, &keys, &table.layout.columns(), None).await?.rows;
                if open.num_rows() != gone.num_rows() {
                    fail!(Corrupt, "its history lacks the current version of a row that has left the result");
                }
                let mut closed = open.columns().to_vec();
                closed[schema.fields().len() - 1] = times(Some(time), open.num_rows());
                let (closed, come) = (batch(schema, closed, open.num_rows())?, opened(&change.expand(1)?, schema, Some(time))?);
                ZSet::together(schema, &[ZSet::between(open, closed)?, ZSet::uniform(come, 1)])
            }
        });
        self.write.io.apply_all(table, versions.boxed(), Retractions::Derived).await
    }

    /// Makes a history's current versions equal to all of the query's rows.
    pub(super) async fn recompute_versions(&self, target: &Target, rows: Lanes) -> Result<Edited> {
        let (io, shape, time) = (&self.write.io, target.shape.clone(), self.time_of_versions());
        let (schema, values) = (shape.schema.clone(), without_bounds(&shape.schema));
        let Some(old) = self.stored_history() else {
            return self.write.merge(shape, rows.map(move |rows| opened(&rows, &schema, Some(time)))).await;
        };
        let reshaped = match *old.schema() == schema && old.layout.key == shape.key {
            true => Edited::unchanged(old),
            false => self.write.merge(shape, Lanes::from(io.scan(old)).map(move |rows| by_name(&rows, &schema))).await?,
        };
        let (before, after) = (current(io, &reshaped.table, &values), rows.merged());
        let terms = stream::iter([(before, -1), (after, 1)])
            .flat_map(|(rows, weight)| rows.map_ok(move |rows| ZSet::uniform(rows, weight)));
        let edited = self.add_versions(&reshaped.table, terms.boxed()).await?;
        Ok(Edited { table: edited.table, tally: reshaped.tally + edited.tally })
    }
}
