//! What a source of rows is told about the target table before it is read, and the columns that it reports back.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::StreamExt;
use parking_lot::Mutex;

use super::WriteMode;
use crate::error::{Result, error, fail};
use crate::storage::{Batches, Table, conform, nanoseconds_of, position_of};
use crate::zset::{batch, naming_row};

/// The table that rows are about to be written to. The default stands for no table.
#[derive(Clone, Default)]
pub(crate) struct Destination {
    pub(crate) mode: WriteMode,
    /// The table's visible columns, if it exists, with `Null` for [no type yet](super::growth).
    pub(crate) stored: Option<SchemaRef>,
    /// The key's columns and the `latest_by` columns, as they will be after the write.
    pub(crate) key: Vec<String>,
    pub(crate) dated_by: Vec<String>,
    /// Whether the incoming columns replace the table's.
    pub(crate) states_columns: bool,
    pub(crate) adds_columns: bool,
    /// Whether stored rows that the incoming rows lack are removed.
    pub(crate) replaces_rows: bool,
    /// The side table of the files that have been imported.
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

/// Suspected faults in a write's rows that did not stop the write.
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

pub(crate) struct Incoming {
    /// The intended types. A batch may carry a column in another type, such as text.
    pub(crate) schema: SchemaRef,
    /// Whether `Null` means a column with no type yet. In a query's result it is an error.
    pub(crate) may_be_untyped: bool,
    /// The stored columns whose types the write changes, in those types.
    pub(crate) imposed: Vec<Field>,
    /// The stored columns that the rows lack, and that `schema` lists only to fill them with NULL.
    pub(crate) absent: Vec<String>,
    /// The entries for the table's side table of files. It has no rows if every file was skipped.
    pub(crate) files: Option<RecordBatch>,
    /// In an upsert: further streams of rows, applied in order, so that a later row replaces an earlier one with its key.
    pub(crate) later: Vec<Batches>,
}

impl From<SchemaRef> for Incoming {
    fn from(schema: SchemaRef) -> Self {
        Self { schema, may_be_untyped: false, imposed: vec![], absent: vec![], files: None, later: vec![] }
    }
}

/// Converts incoming rows to a table's schema, matching columns by name.
#[derive(Clone)]
pub(super) struct Matching {
    pub(crate) stored: SchemaRef,
    pub(crate) key: Vec<usize>,
    /// The columns that are NULL if the rows lack them.
    pub(crate) optional: Vec<usize>,
    /// The time columns whose nanoseconds are added as extra columns, after the stored ones.
    pub(super) timed: Vec<usize>,
}

impl Matching {
    pub(crate) fn schema(&self) -> SchemaRef {
        let finer = self.timed.iter().map(|at| Field::new(format!("_duckstring_nanoseconds_{at}"), DataType::Int16, true).into());
        Schema::new(Vec::from_iter(self.stored.fields().iter().cloned().chain(finer))).into()
    }

    pub(crate) fn apply(self, incoming: SchemaRef, batches: Batches) -> Result<Batches> {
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

/// For each stored column, its position among the incoming ones, or `usize::MAX` for an optional column that they lack.
pub(crate) fn sources(incoming: &Schema, stored: &Schema, optional: &[usize]) -> Result<Vec<usize>> {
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
    let remedy = "with --add-columns, or add_columns in Rust, they get NULL in a column that is not part of the key";
    found
        .map(|(source, field)| source.ok_or_else(|| error!(Plan, "the rows lack the column {}; {remedy}", field.name())))
        .collect()
}
