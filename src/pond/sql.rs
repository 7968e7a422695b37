//! SQL in a run.

use datafusion::dataframe::DataFrame;
use millpond_sql::{Action, Alteration, Query, SqlWrite, spelling};

use super::Pond;
use super::statement::{Sql, Statement};
use crate::definition::{Reference, plan_query, references, stamps};
use crate::error::{Result, fail};
use crate::run::{KeyChoice, Mode, Pasts, WriteReport};
use crate::storage::{STAMP, Stamps};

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

    async fn plan(&self, query: Query, mut pasts: Pasts) -> Result<DataFrame> {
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
                // The stored rows that a statement picks by their stamps are still matched without them.
                let drops_stamps = stamps(&rows) == Stamps::Shown && !matches!(alteration, Alteration::Insert(_));
                let rows = async move {
                    let rows = pond.plan(rows, Pasts::default()).await?;
                    Ok(if drops_stamps { rows.drop_columns(&[STAMP])? } else { rows })
                };
                self.run.alter(&name, alteration, Box::pin(rows)).await
            }
            Action::Create { if_not_exists: true, .. } if exists => Ok(WriteReport::idle(&table.table)),
            Action::Create { or_replace: false, .. } if exists => fail!(Plan, "the table {name} exists; use CREATE OR REPLACE"),
            Action::Create { rows, key, .. } => {
                let rows = self.plan(rows, Pasts::default()).await?;
                let mut request =
                    self.write(if key.is_some() { Mode::Merge } else { Mode::Overwrite }, name, rows.clone()).request;
                let columns = Vec::from_iter(rows.schema().fields().iter().map(|field| field.name().clone()));
                let spelt = |key: Vec<String>| key.iter().map(|name| spelling(name, &columns).to_owned()).collect();
                request.choices.key = key.map(spelt).map_or(KeyChoice::Keyless, KeyChoice::Columns);
                self.run.write(request).await
            }
            Action::Drop { if_exists: true } if !exists => Ok(WriteReport::idle(&table.table)),
            Action::Drop { .. } => self.run.drop_table(&name).await,
        }
    }
}
