//! Direct writes, which are given their rows.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Pond;
use crate::arguments::{Expression, Names};
use crate::builder::Written;
use crate::error::Result;
use crate::options::{Options, table_setters};
use crate::run::WriteReport;
use crate::write::{Dropping, Rows, Warnings, WriteMode, WriteRequest, delete_where, drop_table};

impl Pond {
    /// Replaces the table, with its schema and its kind. Downstream views are recomputed, unless the rows are the same as before.
    pub fn write_table(&self, name: impl Into<String>, rows: impl Into<Rows>) -> Write {
        self.write(WriteMode::Overwrite, name, rows)
    }

    /// Adds rows to an append table, each stamped with the run's [`f`](Self::f) in a hidden column.
    pub fn append_table(&self, name: impl Into<String>, rows: impl Into<Rows>) -> Write {
        self.write(WriteMode::Append, name, rows)
    }

    /// Replaces all the rows of a merge table, and writes only the difference.
    ///
    /// A column that is new, gone or of a type that the stored one cannot hold changes the schema, and rewrites the table.
    pub fn merge_table(&self, name: impl Into<String>, rows: impl Into<Rows>) -> Write {
        self.write(WriteMode::Merge, name, rows)
    }

    /// Replaces the rows of a merge table that have these keys, and adds the rest.
    pub fn upsert(&self, name: impl Into<String>, rows: impl Into<Rows>) -> Write {
        self.write(WriteMode::Upsert, name, rows)
    }

    /// Applies a change to a merge table: rows with an integer weight in `_duckstring_d`, positive to add and negative to
    /// retract.
    pub fn apply_zset(&self, name: impl Into<String>, zset: impl Into<Rows>) -> Write {
        self.write(WriteMode::ZSet, name, zset)
    }

    /// Removes the rows for which the predicate is true, from a table of any kind. Downstream views see the deletes.
    ///
    /// # Errors
    ///
    /// `missing` if the table does not exist; `plan` or `data` as for a [`filter`](crate::Trickle::filter).
    pub async fn delete_from(&self, name: &str, predicate: impl Into<Expression>) -> Result<Written> {
        Ok(Written::new(self, self.noting(Box::pin(delete_where(&self.run, name, predicate.into())).await)?))
    }

    /// Discards a trickle's table with its options, its state and its droplog, so that its next refresh builds it from scratch.
    ///
    /// If that refresh comes later in the same run, no reader finds the table missing. The new table has a new folder.
    ///
    /// # Errors
    ///
    /// `missing` if the table does not exist; `plan` if no trickle writes it.
    pub async fn rebuild(&self, name: &str) -> Result<WriteReport> {
        self.noting(drop_table(&self.run, name, Dropping::ToRebuild).await)
    }

    pub(crate) fn write(&self, mode: WriteMode, name: impl Into<String>, rows: impl Into<Rows>) -> Write {
        let request = WriteRequest {
            table: name.into(),
            mode,
            rows: rows.into(),
            options: Options::default(),
            adds_columns: false,
            within: None,
            warnings: Warnings::default(),
        };
        Write { pond: self.clone(), request }
    }
}

/// A write to one table. Await it.
///
/// Columns match by name, in any order, and values that fit the stored type without loss are cast. A table remembers
/// its key, so later writes may leave it out.
///
/// ```
/// # use millpond::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// Catchment::in_memory().transaction("shop", |pond| async move {
///     pond.merge_table("stock", pond.sql("SELECT 1 AS id, 5 AS units").await?).pk("id").await?;
///     let written = pond.upsert("stock", pond.sql("SELECT 4 AS units, 1 AS id").await?).await?;
///     assert_eq!((written.report().added, written.report().retracted), (1, 1));
///     Ok(())
/// }).await
/// # }
/// ```
///
/// # Errors
///
/// `plan` for an unknown or missing column, a type that Delta cannot store, another kind or key than the table has, or
/// a table that a trickle has already read in this run. `data` for a duplicate key, a value that does not fit, or the
/// retraction of a row that is not there. The table is then as it was.
#[derive(Debug)]
#[must_use = "a write does nothing until it is awaited"]
pub struct Write {
    pond: Pond,
    pub(crate) request: WriteRequest,
}

impl Write {
    table_setters!(request.options);

    /// `false` lets an append or an overwrite repeat a key, and spares it the check. A merge table always checks.
    pub fn fail_on_conflict(mut self, fails: bool) -> Self {
        self.request.options.fail_on_conflict = Some(fails);
        self
    }

    /// Makes an upsert keep each key's greatest row by these columns, among its rows and against the table. Events can then come
    /// late, twice or in any order. NULL is least, and a tie goes to the row with the greater values from left to right.
    ///
    /// The table remembers it for later upserts.
    ///
    /// ```
    /// # use millpond::prelude::*;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// Catchment::in_memory().transaction("crm", |pond| async move {
    ///     let events = pond.sql("FROM (VALUES (1, 7, 'd'), (2, 5, 'c')) AS t(id, lsn, op)").await?;
    ///     pond.upsert("user", events).pk("id").latest_by("lsn").delete_when("op = 'd'").await?;
    ///     let late = pond.upsert("user", pond.sql("SELECT 1 AS id, 6 AS lsn, 'c' AS op").await?).await?;
    ///     assert!(!late.was_changed());
    ///     Ok(())
    /// }).await
    /// # }
    /// ```
    pub fn latest_by(mut self, columns: impl Into<Names>) -> Self {
        self.request.options.latest_by = Some(columns.into().0);
        self
    }

    /// Makes an upsert's row delete its key if the predicate is true of it. The table remembers it for later upserts.
    ///
    /// With [`latest_by`](Self::latest_by) the key is remembered too, so that no older row revives it, and a delete wins a tie.
    pub fn delete_when(mut self, predicate: impl Into<Expression>) -> Self {
        self.request.options.delete_when = Some(predicate.into());
        self
    }

    /// Makes a [`merge_table`](Pond::merge_table) replace only the rows of which the predicate is true, and keep the schema.
    ///
    /// It is a `data` error if an incoming row is outside the predicate, or has the key of a stored row that is.
    pub fn within(mut self, predicate: impl Into<Expression>) -> Self {
        self.request.within = Some(predicate.into());
        self
    }

    /// Lets the rows bring columns that the table lacks, which are NULL in its rows so far. No file is rewritten. A trickle
    /// that does not read them stays incremental, and other views are recomputed.
    ///
    /// A struct may gain fields too. And if the rows are files, batches or structs, a column in which one of their numbers or
    /// times does not fit gets a wider type. Both rewrite the table.
    ///
    /// The rows may also lack columns, other than those of the key and of [`latest_by`](Self::latest_by), and then hold NULL.
    pub fn add_columns(mut self) -> Self {
        self.request.adds_columns = true;
        self
    }
}

impl IntoFuture for Write {
    type Output = Result<Written>;
    type IntoFuture = BoxFuture<'static, Result<Written>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { pond, request } = self;
        let warnings = request.warnings.clone();
        async move { Ok(Written::new(&pond, pond.noting(request.stage(&pond.run).await)?).warning_of(warnings.all())) }.boxed()
    }
}
