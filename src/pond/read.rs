//! Reading tables as they stand.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::dataframe::DataFrame;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlanBuilder, UNNAMED_TABLE};

use super::Pond;
use crate::definition::Reference;
use crate::error::Result;
use crate::run::Pinned;
use crate::storage::Stamps;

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
        self.noting(async { self.frame(self.rows(&self.see(reference)?).await?) }.await)
    }

    /// How many rows a table has, without reading any. It fails as [`read_table`](Self::read_table) does.
    pub async fn count_table(&self, reference: &str) -> Result<u64> {
        let count = async {
            let reference = self.see(reference)?;
            match reference.owner() == reference.table {
                true => Ok(self.run.read(&reference).await?.table.rows()),
                false => Ok(self.frame(self.rows(&reference).await?)?.count().await? as u64),
            }
        };
        self.noting(count.await)
    }

    /// What a write has given a table as its [`metadata`](crate::Write::metadata). It is empty if there is no such table.
    pub async fn table_metadata(&self, reference: &str) -> Result<BTreeMap<String, String>> {
        let reference = self.noting(self.see(reference))?;
        Ok(self.noting(self.run.pond_of(&reference).await)?.metadata(&reference.table))
    }

    async fn rows(&self, reference: &Reference) -> Result<Arc<dyn TableProvider>> {
        self.rows_in(&self.run.pond_of(reference).await?, reference, Stamps::Hidden).await
    }

    pub(super) async fn rows_in(&self, pond: &Pinned, reference: &Reference, stamps: Stamps) -> Result<Arc<dyn TableProvider>> {
        let rows = pond.rows(&self.run.engine.storage, &reference.table, stamps).await?;
        self.run.staged()?.consulted.insert(pond.home.origin(reference.owner()));
        Ok(rows)
    }

    fn frame(&self, rows: Arc<dyn TableProvider>) -> Result<DataFrame> {
        frame(self.run.session(), rows)
    }
}

pub(crate) fn frame(session: SessionState, rows: Arc<dyn TableProvider>) -> Result<DataFrame> {
    Ok(DataFrame::new(session, LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(rows), None)?.build()?))
}
