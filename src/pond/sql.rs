//! SQL in a run, and which table each of its names means.

use datafusion::dataframe::DataFrame;
use millpond_sql::{Action, Alteration, Query, SqlWrite, spelling};

use super::{Pond, Sql, Statement};
use crate::definition::{Definition, Reference, Source, plan_query, pond_spelling, references, stamps};
use crate::error::{Result, fail};
use crate::run::{AsOf, WriteReport};
use crate::storage::{STAMP, Stamps};
use crate::write::{Dropping, WriteMode, alter, drop_table};

impl Pond {
    /// Plans a query in Millpond's SQL. It is run in full each time; [`trickle_sql`](Self::trickle_sql) is not.
    ///
    /// A bare name is a table of this pond, or else a source's table that this ripple has read. An append table has its
    /// column `_duckstring_f` only in a query that names it.
    ///
    /// # Errors
    ///
    /// `plan` if it is not a valid query; otherwise as [`read_table`](Self::read_table).
    pub async fn sql(&self, query: &str) -> Result<DataFrame> {
        self.query(query).await
    }

    /// As [`sql`](Self::sql), with parameters, or as of an earlier run.
    pub fn query(&self, sql: &str) -> Statement<DataFrame> {
        let pond = self.clone();
        Statement::new(sql, |Sql { text, parameters, pasts }| async move {
            let query = pond.noting(Query::parse(&pond.run.engine.session, &text, &parameters).map_err(Into::into))?;
            pond.noting(pond.plan(query, pasts).await)
        })
    }

    /// Changes one of this pond's tables with `INSERT`, `UPDATE`, `DELETE`, `CREATE TABLE … AS` or `DROP TABLE`.
    ///
    /// The first three take a table of any kind, and its readers see the difference. A table that is created is an overwrite
    /// table, or a merge table if it is given `(PRIMARY KEY (columns))`.
    ///
    /// # Errors
    ///
    /// `plan` for any other statement or clause; `missing` if the table does not exist; otherwise as any [write](crate::Write).
    pub fn execute(&self, sql: &str) -> Statement<WriteReport> {
        let pond = self.clone();
        Statement::new(sql, |sql| async move { pond.noting(pond.execute_sql(&sql).await) })
    }

    async fn plan(&self, query: Query, mut pasts: AsOf) -> Result<DataFrame> {
        drop(self.run.staged()?);
        let (stamps, mut tables) = (stamps(&query), Vec::new());
        for written in references(&query) {
            let mut reference = self.meant_by(written).await?;
            let name = reference.pond.as_deref().unwrap_or(self.name());
            let pond = pasts.rewind(name, self.run.pond_of(&reference).await?).await?;
            reference.table = pond.spelling(&reference.table);
            self.run.check_visible(&pond, &reference)?;
            tables.push((self.rows_in(&pond, &reference, stamps).await?, pond.key(&reference.table)));
        }
        pasts.check_used()?;
        plan_query(&query, self.run.session(), tables)
    }

    pub(crate) async fn execute_sql(&self, sql: &Sql) -> Result<WriteReport> {
        let SqlWrite { table, action } = SqlWrite::parse(&self.run.engine.session, &sql.text, &sql.parameters)?;
        let (table, exists) = self.spelt(Reference::from(&table)).await?;
        let (name, pond) = (self.run.output_name(&table.to_string()).map(|_| table.to_string())?, self.clone());
        match action {
            Action::Alter(alteration, rows) => {
                // An `UPDATE` or a `DELETE` may filter on the stamp, but its rows are matched without that column.
                let drops_stamps = stamps(&rows) == Stamps::Shown && !matches!(alteration, Alteration::Insert(_));
                let rows = async move {
                    let rows = pond.plan(rows, AsOf::default()).await?;
                    Ok(if drops_stamps { rows.drop_columns(&[STAMP])? } else { rows })
                };
                alter(&self.run, &name, alteration, Box::pin(rows)).await
            }
            Action::Create { if_not_exists: true, .. } if exists => Ok(WriteReport::idle(&table.table)),
            Action::Create { or_replace: false, .. } if exists => fail!(Plan, "the table {name} exists; use CREATE OR REPLACE"),
            Action::Create { rows, key, .. } => {
                let rows = self.plan(rows, AsOf::default()).await?;
                let mut request =
                    self.write(if key.is_some() { WriteMode::Merge } else { WriteMode::Overwrite }, name, rows.clone()).request;
                let columns = Vec::from_iter(rows.schema().fields().iter().map(|field| field.name().clone()));
                let spelt = |key: Vec<String>| key.iter().map(|name| spelling(name, &columns).to_owned()).collect();
                (request.options.keyless, request.options.pk) = (Some(key.is_none()), key.map(spelt));
                request.stage(&self.run).await
            }
            Action::Drop { if_exists: true } if !exists => Ok(WriteReport::idle(&table.table)),
            Action::Drop { .. } => drop_table(&self.run, &name, Dropping::ForGood).await,
        }
    }

    /// The tables that a definition reads, each with its site, which indexes its `p`.
    pub(crate) async fn sources(&self, definition: &Definition) -> Result<Vec<(Reference, usize)>> {
        let mut sources = Vec::new();
        for Source { name, is_from_sql, site } in definition.sources(&self.run.engine.session)? {
            sources.push((if is_from_sql { self.meant_by(name).await? } else { name }, site));
        }
        Ok(sources)
    }

    /// Resolves a name in SQL to the stored letter case of its pond and table, and says whether the table exists.
    pub(crate) async fn spelt(&self, mut written: Reference) -> Result<(Reference, bool)> {
        if let Some(pond) = written.pond.as_ref().filter(|pond| *pond != self.name()) {
            let mut ponds = self.run.outside().names();
            if !ponds.contains(pond) {
                ponds.extend(self.run.engine.catalog.ponds_for(pond).await?);
            }
            written.pond = Some(pond_spelling(pond, ponds.iter().chain([&self.run.line.pond])));
        }
        let pond = self.run.pond_of(&written).await?;
        let spelt = Reference { table: pond.spelling(&written.table), pond: written.pond };
        let exists = pond.state.tables.contains_key(spelt.owner());
        Ok((spelt, exists))
    }

    /// The table that a name in a query refers to. A bare name may be a source table that the ripple has read.
    pub(super) async fn meant_by(&self, written: Reference) -> Result<Reference> {
        let (spelt, exists) = self.spelt(written.clone()).await?;
        if exists {
            self.see(&spelt.to_string())?;
        }
        if spelt.pond.is_some() || exists {
            return Ok(spelt);
        }
        let table = spelt.table;
        match self.ripple.seen.lock().iter().filter(|seen| seen.table.to_lowercase() == table.to_lowercase()).collect::<Vec<_>>()
            [..]
        {
            [] => Ok(written),
            [source] => Ok(source.clone()),
            [first, second, ..] => fail!(Plan, "the table {table} is ambiguous: it could be {first} or {second}"),
        }
    }
}
