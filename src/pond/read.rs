//! Reading tables as they stand.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::catalog::TableProvider;
use datafusion::dataframe::DataFrame;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlanBuilder, UNNAMED_TABLE};

use super::Pond;
use crate::definition::Reference;
use crate::error::Result;
use crate::files::Files;
use crate::statements::Planner;
use crate::storage::Stamps;

/// One column, from [`Pond::columns`].
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct ColumnInfo {
    /// The name as it is stored.
    pub name: String,
    /// The type as SQL spells it. `None` if the column has held only NULL so far.
    #[serde(rename = "type")]
    pub sql_type: Option<String>,
    /// `Null` if the column has had no value yet.
    #[serde(skip)]
    pub data_type: DataType,
}

impl Pond {
    /// A table's rows, without system columns. Later writes do not change what it holds.
    ///
    /// `name__changelog` is a merge table's history, and `name__droplog` the conflicts that an append has dropped. Both add
    /// each row's weight in `_duckstring_d`, and its run's time in `_duckstring_f`.
    ///
    /// # Errors
    ///
    /// `missing` if the table does not exist; `plan` if its pond is not a declared source, or keeps it private.
    pub async fn read_table(&self, reference: &str) -> Result<DataFrame> {
        self.noting(async { self.rows(self.see(reference)?).await }.await)
    }

    /// How many rows a table has, without reading any. It fails as [`read_table`](Self::read_table) does.
    pub async fn count_table(&self, reference: &str) -> Result<u64> {
        let count = async {
            let reference = self.see(reference)?;
            match reference.owner() == reference.table
                && self.run.pinned(&reference).await?.plain_view(&reference.table).is_none()
            {
                true => Ok(self.run.read(&reference).await?.table.rows()),
                false => Ok(self.rows(reference).await?.count().await? as u64),
            }
        };
        self.noting(count.await)
    }

    /// The local files that a path, a folder or a pattern such as `drop/*.csv.gz` names, in the order of their names.
    pub fn read_files(&self, pattern: impl AsRef<Path>) -> Files {
        Files::new(self, pattern.as_ref())
    }

    /// A table's columns. It fails as [`read_table`](Self::read_table) does.
    pub async fn columns(&self, reference: &str) -> Result<Vec<ColumnInfo>> {
        let schema = self.noting(async { Planner::within(self).columns(&self.see(reference)?).await }.await)?;
        let column = |field: &FieldRef| ColumnInfo {
            name: field.name().clone(),
            data_type: field.data_type().clone(),
            sql_type: (!field.data_type().is_null()).then(|| millpond_sql::type_name(field.data_type())),
        };
        Ok(schema.fields().iter().map(column).collect())
    }

    /// What a write has given a table as its [`metadata`](crate::Write::metadata). It is empty if there is no such table.
    pub async fn table_metadata(&self, reference: &str) -> Result<BTreeMap<String, String>> {
        let reference = self.noting(self.see(reference))?;
        Ok(self.noting(self.run.pond_of(&reference).await)?.metadata(&reference.table))
    }

    async fn rows(&self, reference: Reference) -> Result<DataFrame> {
        let pond = self.run.pond_of(&reference).await?;
        if let Some(view) = pond.plain_view(&reference.table) {
            let mut planner = Planner::within(self);
            let plan = planner.view(view, reference.pond.as_deref()).await?;
            return Ok(planner.into_frame(plan));
        }
        let rows = pond.rows(&self.run.engine, &reference.table, Stamps::Hidden).await?;
        self.run.staged()?.consulted.insert(pond.home.origin(reference.owner()));
        frame(self.run.session(), rows)
    }
}

pub(crate) fn frame(session: SessionState, rows: Arc<dyn TableProvider>) -> Result<DataFrame> {
    Ok(DataFrame::new(session, LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(rows), None)?.build()?))
}
