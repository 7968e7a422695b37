//! Reading tables as they stand.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::dataframe::DataFrame;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlanBuilder, UNNAMED_TABLE};

use super::Pond;
use crate::error::{Result, fail};
use crate::plan::clock_at;
use crate::run::{Query, Reference, spelling};
use crate::storage::{Snapshot, Table};

impl Pond {
    /// A table's rows, without system columns. Later writes do not change what it holds.
    ///
    /// # Errors
    ///
    /// `missing` if the table does not exist; `plan` if its pond is not a declared source.
    pub async fn read_table(&self, reference: &str) -> Result<DataFrame> {
        self.frame(Snapshot::provider(&self.run.engine.storage, &self.table(reference).await?))
    }

    /// How many rows a table has, without reading any. It fails as [`read_table`](Self::read_table) does.
    pub async fn count_table(&self, reference: &str) -> Result<u64> {
        Ok(self.table(reference).await?.rows())
    }

    /// Plans a query in DataFusion's SQL. It is run in full each time; a [`trickle`](Self::trickle) is not.
    ///
    /// A bare name is a table of this pond, or else a source's table that this ripple has read.
    ///
    /// # Errors
    ///
    /// `plan` if it is not a valid query; otherwise as [`read_table`](Self::read_table).
    pub async fn sql(&self, query: &str) -> Result<DataFrame> {
        let planned = async {
            let (query, mut tables) = (Query::parse(clock_at(&self.run.engine.session, self.f()), query)?, Vec::new());
            for written in query.references() {
                tables.push(self.run.read(&self.meant_by(written).await?).await?.table);
            }
            query.plan(&self.run.engine.storage, &tables).await
        };
        self.noting(planned.await)
    }

    async fn table(&self, reference: &str) -> Result<Arc<Table>> {
        self.noting(async { Ok(self.run.read(&self.see(reference)?).await?.table) }.await)
    }

    /// The table that a name in SQL means, whatever its letter case.
    async fn meant_by(&self, mut written: Reference) -> Result<Reference> {
        if let Some(pond) = written.pond.as_ref().filter(|pond| *pond != self.name()) {
            let ponds = self.run.engine.catalog.ponds().await?;
            written.pond = Some(spelling(pond, ponds.iter().chain([&self.run.line.pond])).to_owned());
        }
        if let Some(pond) = self.run.source_of(&written) {
            let table = spelling(&written.table, self.run.pins.pond(pond).await?.state.tables.keys()).to_owned();
            return Ok(Reference { table, ..written });
        }
        let staged = self.run.staged()?;
        let table = spelling(&written.table, staged.state.tables.keys()).to_owned();
        if written.pond.is_some() || staged.state.tables.contains_key(&table) {
            return Ok(Reference { table, ..written });
        }
        match self.ripple.seen.lock().iter().filter(|seen| seen.table.to_lowercase() == table.to_lowercase()).collect::<Vec<_>>()
            [..]
        {
            [] => Ok(written),
            [source] => Ok(source.clone()),
            [first, second, ..] => fail!(Plan, "the table {table} is ambiguous: it could be {first} or {second}"),
        }
    }

    pub(super) fn frame(&self, rows: Arc<dyn TableProvider>) -> Result<DataFrame> {
        let plan = LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(rows), None)?.build()?;
        Ok(DataFrame::new(clock_at(&self.run.engine.session, self.f()), plan))
    }
}
