//! Reading a catchment from outside any run.

use std::collections::BTreeMap;

use datafusion::dataframe::DataFrame;
use serde::Serialize;

use super::Catchment;
use crate::definition::{Query, Reference, spelling};
use crate::error::{Result, fail};
use crate::plan::clock_at;
use crate::run::{Pins, Sources};
use crate::storage::Kind;

/// One table, as [`Catchment::tables`] lists it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TableInfo {
    /// Its pond's name.
    pub pond: String,
    /// Its name in the pond.
    pub table: String,
    /// `overwrite`, `append` or `merge`.
    pub kind: &'static str,
    /// The columns of its key, if it has one.
    pub pk: Option<Vec<String>>,
    /// How many rows it holds.
    pub rows: u64,
    /// How many data files hold them.
    pub files: usize,
    /// Its Delta version.
    pub version: u64,
    /// What a Delta reader opens.
    pub location: String,
}

impl Catchment {
    /// Plans a query in DataFusion's SQL, over tables named as `pond.table`. It sees each pond as of one run.
    ///
    /// # Errors
    ///
    /// `plan` if it is not a valid query; `missing` if a table does not exist.
    pub async fn query(&self, sql: &str) -> Result<DataFrame> {
        let query = Query::parse(&self.engine.session, sql)?;
        let (pins, ponds, mut tables) =
            (Pins::new(&self.engine, Sources::Any).await?, self.engine.catalog.ponds().await?, Vec::new());
        for written in query.references() {
            let Some(pond) = &written.pond else { fail!(Plan, "name the pond of the table {written}, as in pond.{written}") };
            let pinned = pins.pond(spelling(pond, &ponds)).await?;
            tables.push(pinned.rows(&self.engine.storage, &pinned.spelling(&written.table)).await?);
        }
        query.plan(clock_at(&self.engine.session, (self.engine.clock)()), &tables)
    }

    /// What a write has given `pond.table` as its [`metadata`](crate::Write::metadata). It is empty if there is no such table.
    pub async fn table_metadata(&self, reference: &str) -> Result<BTreeMap<String, String>> {
        let (pond, table) = Reference::qualified(reference)?;
        Ok(Pins::new(&self.engine, Sources::Any).await?.pond(&pond).await?.metadata(&table))
    }

    /// Every table of every pond's served major, in order of their names.
    ///
    /// # Errors
    ///
    /// `storage` or `corrupt` if a pond's log cannot be read.
    pub async fn tables(&self) -> Result<Vec<TableInfo>> {
        let mut tables = Vec::new();
        for pond in self.engine.catalog.ponds().await? {
            let line = self.engine.catalog.served(&pond).await?;
            let state = line.latest().await?;
            // The locations are about to be opened, and the last writer may have stopped short of the Delta logs.
            line.install().await?;
            tables.extend(state.tables.iter().filter(|(_, table)| table.layout.kind != Kind::State).map(|(name, table)| {
                TableInfo {
                    pond: pond.clone(),
                    table: name.clone(),
                    kind: table.layout.kind.name(),
                    pk: table.layout.key_names(),
                    rows: table.rows(),
                    files: table.file_count(),
                    version: table.version.number,
                    location: self.engine.storage.location(table),
                }
            }));
        }
        Ok(tables)
    }
}
