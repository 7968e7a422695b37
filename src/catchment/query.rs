//! SQL, and the list of tables, from outside any run.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::dataframe::DataFrame;
use millpond_sql::{Query, SqlWrite};
use serde::Serialize;

use super::Catchment;
use crate::definition::{Reference, plan_query, pond_spelling, references, stamps};
use crate::error::{Error, ErrorKind, Result, display_as_json, fail};
use crate::plan::clock_at;
use crate::pond::{Sql, Statement};
use crate::run::{Engine, Pins, Report};
use crate::storage::{Kind, Line, Origin, with_major};

/// Which writes a table takes, and what its readers see of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TableKind {
    /// It is replaced whole, by [`write_table`](crate::Pond::write_table).
    Overwrite,
    /// It gains rows, each stamped with its run's time.
    Append,
    /// Its rows come and go, and it keeps a changelog.
    Merge,
}

display_as_json!(TableKind);

/// One table, as [`Catchment::tables`] lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TableInfo {
    /// Its pond's name, which is as in `sales_v2` for a major that is not served.
    pub pond: String,
    /// Its name in the pond.
    pub table: String,
    /// How it is written.
    pub kind: TableKind,
    /// The columns of its key, if it has one.
    pub pk: Option<Vec<String>>,
    /// How many rows it holds.
    pub rows: u64,
    /// How many data files hold them.
    pub files: u64,
    /// Its Delta version.
    pub version: u64,
    /// What a Delta reader opens.
    pub location: String,
    /// The tables that it is made from, as `pond.table`. For a write that was given its rows, those that its ripple had read.
    pub reads: Vec<String>,
}

async fn pond_of(engine: &Engine, written: &Reference) -> Result<String> {
    let Some(pond) = &written.pond else { fail!(Plan, "name the pond of the table {written}, as in pond.{written}") };
    Ok(pond_spelling(pond, &engine.catalog.ponds_for(pond).await?))
}

impl Catchment {
    /// Plans a query in Millpond's SQL, over tables named as `pond.table`. It sees each pond as of one run.
    ///
    /// A pond's name means its served major, and `sales_v2` means major 2 of `sales`. A query cannot write, or read anything
    /// but the catchment's tables.
    ///
    /// # Errors
    ///
    /// `plan` if it is not a valid query; `missing` if a table does not exist. Reading its rows is a `conflict` if a
    /// [`checkpoint`](Self::checkpoint) deletes their files first.
    pub fn query(&self, sql: &str) -> Statement<DataFrame> {
        let engine = self.engine.clone();
        Statement::new(sql, |Sql { text, parameters, mut pasts }| async move {
            let query = Query::parse(&engine.session, &text, &parameters)?;
            let (stamps, pins, mut tables) = (stamps(&query), Pins::any(&engine), Vec::new());
            for written in references(&query) {
                let pond = pond_of(&engine, &written).await?;
                let pinned = pasts.rewind(&pond, pins.pond(&pond).await?).await?;
                let table = pinned.spelling(&written.table);
                tables.push((pinned.rows(&engine.storage, &table, stamps).await?, pinned.key(&table)));
            }
            pasts.check_used()?;
            plan_query(&query, clock_at(&engine.session, (engine.clock)()), tables)
        })
    }

    /// Changes `pond.table` as [`Pond::execute`](crate::Pond::execute) does, in a [`transaction`](Self::transaction) of its own.
    pub fn execute(&self, sql: &str) -> Statement<Report> {
        let catchment = self.clone();
        Statement::new(sql, |sql| async move {
            let table = SqlWrite::parse(&catchment.engine.session, &sql.text, &sql.parameters)?.table;
            let pond = pond_of(&catchment.engine, &Reference::from(&table)).await?;
            Ok(catchment.reported(&pond, |pond| async move { pond.execute_sql(&sql).await }).await?.1)
        })
    }

    /// What a write has given `pond.table` as its [`metadata`](crate::Write::metadata). It is empty if there is no such table.
    pub async fn table_metadata(&self, reference: &str) -> Result<BTreeMap<String, String>> {
        let (pond, table) = Reference::qualified(reference)?;
        Ok(Pins::any(&self.engine).pond(&pond).await?.metadata(&table))
    }

    /// Every table, in order of their ponds, majors and names.
    ///
    /// # Errors
    ///
    /// `storage` or `corrupt` if a pond's log cannot be read.
    pub async fn tables(&self) -> Result<Vec<TableInfo>> {
        Ok(self.tables_of(self.open_lines(&mut Err).await?))
    }

    pub(crate) fn tables_of(&self, lines: Vec<(String, Arc<Line>)>) -> Vec<TableInfo> {
        let mut tables = Vec::new();
        let spelt = |Origin { pond, major, table }: &Origin| {
            let known = lines.iter().find(|(_, line)| line.pond == *pond && Some(line.major) == *major);
            let pond = known.map(|(name, _)| name.clone()).or(major.map(|major| with_major(pond, major))).unwrap_or(pond.clone());
            Reference { pond: Some(pond), table: table.clone() }.to_string()
        };
        for (pond, line) in &lines {
            let state = line.known_state();
            tables.extend(state.shown().map(|(name, table)| TableInfo {
                pond: pond.clone(),
                table: name.clone(),
                kind: match table.layout.kind {
                    Kind::Overwrite => TableKind::Overwrite,
                    Kind::Append => TableKind::Append,
                    Kind::Merge | Kind::State => TableKind::Merge,
                },
                pk: table.layout.key_names(),
                rows: table.rows(),
                files: table.file_count() as u64,
                version: table.version.number,
                location: self.engine.storage.location(table),
                reads: state.lineage.get(name).into_iter().flat_map(|origins| origins.iter()).map(spelt).collect(),
            }));
        }
        tables
    }

    /// Each line that can be read, with its name in SQL, as of now. `damaged` is given the error of each pond that is so.
    pub(crate) async fn open_lines(
        &self,
        damaged: &mut (dyn FnMut(Error) -> Result<()> + Send),
    ) -> Result<Vec<(String, Arc<Line>)>> {
        let mut open = Vec::new();
        for pond in self.engine.catalog.ponds().await? {
            let of_pond = async {
                let (lines, deployments) = self.engine.catalog.lines(&pond).await?;
                for line in lines.into_iter().filter(|line| deployments.is_open(line.major)).collect::<Vec<_>>() {
                    line.latest().await?;
                    // The locations are about to be opened, and the last writer may have stopped short of the Delta logs.
                    line.install().await?;
                    open.push((deployments.name_of(&pond, line.major), line));
                }
                Result::<_>::Ok(())
            };
            of_pond.await.or_else(|error| if error.kind() == ErrorKind::Corrupt { damaged(error) } else { Err(error) })?;
        }
        Ok(open)
    }
}
