//! SQL in a run, and which table each of its names means.

use datafusion::dataframe::DataFrame;
use futures::future::join_all;

use super::{Pond, Statement};
use crate::definition::{Definition, MOST_INLINED, Reference, Source, SqlText, pond_spelling, too_many_views};
use crate::error::{ErrorKind, Result, fail};
use crate::run::WriteReport;
use crate::statements::{self, Reach};
use crate::storage::StoredView;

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

    /// As [`sql`](Self::sql), with parameters, or as of an earlier run. It takes `DESCRIBE`, `SHOW` and `EXPLAIN` too.
    pub fn query(&self, sql: &str) -> Statement<DataFrame> {
        let pond = self.clone();
        Statement::new(sql, |sql| async move { pond.noting(statements::query(&pond, sql).await) })
    }

    /// Carries out one statement on this pond: `INSERT`, `UPDATE`, `DELETE`, `MERGE` or `TRUNCATE`; `CREATE`, `ALTER` or `DROP` of a
    /// table or a view; `REFRESH`; or `DESCRIBE`, `SHOW` or `EXPLAIN`. Any rows that it gives are [returned](WriteReport::returned).
    ///
    /// The first five take a table of any kind, and downstream views see the difference. A statement that fails changes nothing.
    ///
    /// # Errors
    ///
    /// `plan` for any other statement or clause, a write to a view, or what would break a view; `missing` if the table does not
    /// exist; `data` for a broken constraint; otherwise as any [write](crate::Write).
    pub fn execute(&self, sql: &str) -> Statement<WriteReport> {
        let pond = self.clone();
        Statement::new(sql, |sql| async move {
            pond.noting(statements::execute(&pond, &sql, None, Reach::Pond).await).map(|done| done.report)
        })
    }

    /// The tables that a definition reads, each with its site, which indexes its `p`. Plain views are first inlined into it.
    pub(crate) async fn sources(&self, definition: &mut Definition) -> Result<Vec<(Reference, usize)>> {
        let (session, mut inlined) = (&*self.run.engine.session, 0);
        loop {
            let mut sources = Vec::new();
            for Source { name, is_from_sql, site } in definition.sources(session)? {
                sources.push((if is_from_sql { self.meant_by(name).await? } else { name }, site));
            }
            let views = join_all(Vec::from_iter(sources.iter().map(|(name, _)| self.plain_view(name)))).await;
            match views.iter().flatten().count() {
                0 => return Ok(sources),
                more if inlined + more > MOST_INLINED => return Err(too_many_views()),
                more => inlined += more,
            }
            definition.inline(session, views)?;
        }
    }

    /// A source that cannot be read is left for the read to report.
    async fn plain_view(&self, name: &Reference) -> Option<SqlText> {
        let pinned = self.run.pinned(name).await.ok()?;
        let view = pinned.plain_view(&name.table)?;
        self.run.check_visible(&pinned, name).and_then(|()| self.text_of(view, name.pond.as_deref())).ok()
    }

    /// A stored view's query, whose outside tables the run can then read. `home` is what the run calls the view's pond.
    pub(crate) fn text_of(&self, view: &StoredView, home: Option<&str>) -> Result<SqlText> {
        self.run.engine.mount_all(self.run.outside(), &view.reads).map(|()| SqlText::of(view, home))
    }

    /// Resolves a name in SQL to the stored letter case of its pond and table, and says whether that table or view exists.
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
        let exists = pond.has(spelt.owner());
        Ok((spelt, exists))
    }

    /// For a bare name: the table in the first pond of the statement's search path that has one, and that this run may read.
    pub(crate) async fn on_search_path(&self, written: &Reference) -> Result<Option<Reference>> {
        for pond in self.bound.search_path.iter().filter(|_| written.pond.is_none()) {
            match self.spelt(Reference { pond: Some(pond.clone()), ..written.clone() }).await {
                Ok((found, true)) => return Ok(Some(found)),
                Err(error) if !matches!(error.kind(), ErrorKind::Plan | ErrorKind::Missing) => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    /// The table that a name in a query refers to. A bare name may be a source table that the ripple has read.
    pub(crate) async fn meant_by(&self, written: Reference) -> Result<Reference> {
        if let Some(found) = self.on_search_path(&written).await? {
            return Ok(found);
        }
        let (spelt, exists) = self.spelt(written.clone()).await?;
        if exists {
            self.see(&spelt.to_string())?;
        }
        if spelt.pond.is_some() || exists {
            return Ok(spelt);
        }
        let table = spelt.table;
        // An outside source that is one table goes by its bare name too.
        let sources = self.run.outside().names();
        let source = sources.iter().find(|source| *source == millpond_sql::spelling(&table, &sources)).cloned();
        match self.ripple.seen.lock().iter().filter(|seen| seen.table.to_lowercase() == table.to_lowercase()).collect::<Vec<_>>()
            [..]
        {
            [] => Ok(source.map_or(written, |source| Reference { pond: Some(source.clone()), table: source })),
            [source] => Ok(source.clone()),
            [first, second, ..] => fail!(Plan, "the table {table} is ambiguous: it could be {first} or {second}"),
        }
    }
}
