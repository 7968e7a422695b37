//! What a write tells its rows before it reads them, and what they answer.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::StreamExt;
use parking_lot::Mutex;

use super::Mode;
use crate::error::{Result, error, fail};
use crate::storage::{Batches, Table, conform, nanoseconds_of, position_of};
use crate::zset::{batch, naming_row};

/// What rows are about to be written to. The default is no table.
#[derive(Clone, Default)]
pub(crate) struct Destination {
    pub(crate) mode: Mode,
    /// The table's visible columns, if it exists, with `Null` for [no type yet](super::growth).
    pub(crate) stored: Option<SchemaRef>,
    /// The columns of its key, and those that date its events, as they will be.
    pub(super) key: Vec<String>,
    pub(crate) dated_by: Vec<String>,
    /// Whether the rows say what the table's columns are.
    pub(crate) states_columns: bool,
    pub(crate) adds_columns: bool,
    /// Whether a stored row goes if the rows lack it.
    pub(crate) replaces_rows: bool,
    /// The record of the files that the table has taken.
    pub(crate) files: Option<Arc<Table>>,
    pub(crate) warnings: Warnings,
}

impl Destination {
    pub(crate) fn is_keyed_by(&self, column: &str) -> bool {
        self.key.iter().any(|name| name.to_lowercase() == column.to_lowercase())
    }

    pub(crate) fn dates_events_by(&self, column: &str) -> bool {
        self.dated_by.iter().any(|name| name.to_lowercase() == column.to_lowercase())
    }
}

/// What a write has noticed of its rows, though it has stored them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Warnings(Arc<Mutex<Vec<String>>>);

impl Warnings {
    pub(crate) fn add(&self, warning: String) {
        const MOST: usize = 50;
        let mut warnings = self.0.lock();
        if warnings.len() < MOST && !warnings.contains(&warning) {
            tracing::warn!(warning);
            warnings.push(warning);
        }
    }

    pub(crate) fn all(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

/// The columns of some rows.
pub(crate) struct Incoming {
    /// The types that they are meant to have. A batch may hold a column in another, such as text.
    pub(crate) schema: SchemaRef,
    /// Whether `Null` is a column with no type yet. In a query it is a mistake.
    pub(crate) may_be_untyped: bool,
    /// The stored columns that are to have a new type.
    pub(crate) imposed: Vec<Field>,
    /// The stored columns that are in the schema only to be NULL.
    pub(crate) absent: Vec<String>,
    /// For the record of the table's files. It has no rows if every file was skipped.
    pub(crate) files: Option<RecordBatch>,
    /// In an upsert: further rows, each lot of which takes the place of those before it that have its keys.
    pub(crate) later: Vec<Batches>,
}

impl From<SchemaRef> for Incoming {
    fn from(schema: SchemaRef) -> Self {
        Self { schema, may_be_untyped: false, imposed: vec![], absent: vec![], files: None, later: vec![] }
    }
}

/// Makes incoming rows those of a table, matching columns by name.
#[derive(Clone)]
pub(super) struct Matching {
    pub(super) stored: SchemaRef,
    pub(super) key: Vec<usize>,
    /// The columns that are NULL if the rows lack them.
    pub(super) optional: Vec<usize>,
    /// The columns whose nanoseconds are to follow the stored ones.
    pub(super) timed: Vec<usize>,
}

impl Matching {
    pub(super) fn schema(&self) -> SchemaRef {
        let finer = self.timed.iter().map(|at| Field::new(format!("_duckstring_nanoseconds_{at}"), DataType::Int16, true).into());
        Schema::new(Vec::from_iter(self.stored.fields().iter().cloned().chain(finer))).into()
    }

    pub(super) fn apply(self, incoming: SchemaRef, batches: Batches) -> Result<Batches> {
        let (mut known, schema) = ((sources(&incoming, &self.stored, &self.optional)?, incoming), self.schema());
        let conformed = batches.map(move |own| {
            let own = own?;
            if !Arc::ptr_eq(own.schema_ref(), &known.1) {
                known = (sources(own.schema_ref(), &self.stored, &self.optional)?, own.schema());
            }
            let key = Vec::from_iter(self.key.iter().map(|&column| known.0[column]));
            let rows = naming_row(&own, &key, |own| conform(own, &known.0, &self.stored))?;
            if self.timed.is_empty() {
                return Ok(rows);
            }
            let finer = self.timed.iter().map(|&at| nanoseconds_of(own.columns().get(known.0[at]).unwrap_or(rows.column(at))));
            batch(&schema, rows.columns().iter().cloned().map(Ok).chain(finer).collect::<Result<_>>()?, rows.num_rows())
        });
        Ok(conformed.boxed())
    }
}

/// Where each stored column is among the incoming ones. One that they lack is past their end.
pub(super) fn sources(incoming: &Schema, stored: &Schema, optional: &[usize]) -> Result<Vec<usize>> {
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
