//! A catchment in a temporary folder, with short ways to fill and to read the pond `p`.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use millpond::arrow::array::RecordBatch;
use millpond::arrow::util::display::{ArrayFormatter, FormatOptions};
use millpond::datafusion::dataframe::DataFrame;
use millpond::prelude::*;
use millpond::{CatchmentBuilder, ErrorKind, Report, TableInfo, Write, WriteReport, Written};
use tempfile::TempDir;

pub(crate) trait Terminal: IntoFuture<Output = Result<Written>> {}

impl<T: IntoFuture<Output = Result<Written>>> Terminal for T {}

pub(crate) struct Lake {
    pub(crate) catchment: Catchment,
    settings: CatchmentBuilder,
    folder: TempDir,
}

impl Lake {
    pub(crate) async fn new() -> Self {
        Self::with(Catchment::builder()).await
    }

    pub(crate) async fn with(settings: CatchmentBuilder) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { catchment: settings.clone().open(folder.path()).await.unwrap(), settings, folder }
    }

    /// What another process would have: the same files, and nothing cached.
    pub(crate) async fn another(&self) -> Catchment {
        self.settings.clone().open(self.folder.path()).await.unwrap()
    }

    pub(crate) async fn reopen(&mut self) {
        self.catchment.settled().await;
        self.catchment = self.another().await;
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    /// Every file, as a path within the lake.
    pub(crate) fn files(&self) -> Vec<String> {
        let entries = walkdir::WalkDir::new(&self.folder).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|file| file.path().strip_prefix(&self.folder).unwrap().display().to_string()).collect()
    }

    pub(crate) fn files_holding(&self, text: &str) -> Vec<String> {
        let holds =
            |file: &String| std::fs::read(self.path(file)).unwrap().windows(text.len()).any(|bytes| bytes == text.as_bytes());
        self.files().into_iter().filter(holds).collect()
    }

    /// One write of a query's rows, as a run.
    pub(crate) async fn write(&self, sql: &str, write: impl FnOnce(&Pond, DataFrame) -> Write + Clone) -> Result<WriteReport> {
        self.catchment
            .transaction("p", |pond| async move { Ok(write(&pond, pond.sql(sql).await?).await?.report().clone()) })
            .await
    }

    /// States the whole of a table whose key is `id`.
    pub(crate) async fn merge(&self, table: &str, sql: &str) -> WriteReport {
        self.write(sql, |pond, rows| pond.merge_table(table, rows).pk("id")).await.unwrap()
    }

    pub(crate) async fn upsert(&self, table: &str, sql: &str) -> WriteReport {
        self.write(sql, |pond, rows| pond.upsert(table, rows)).await.unwrap()
    }

    pub(crate) async fn delete(&self, table: &str, predicate: &str) -> WriteReport {
        let delete = |pond: Pond| async move { pond.delete_from(table, predicate).await };
        self.catchment.transaction("p", delete).await.unwrap().report().clone()
    }

    pub(crate) async fn append(&self, table: &str, sql: &str) -> WriteReport {
        self.write(sql, |pond, rows| pond.append_table(table, rows)).await.unwrap()
    }

    pub(crate) async fn refresh<T: Terminal>(&self, view: impl FnOnce(&Pond) -> T + Clone) -> Result<WriteReport> {
        self.catchment.transaction("p", |pond| async move { Ok(view(&pond).await?.report().clone()) }).await
    }

    /// Refreshes the table `v`, which must take this way and then equal a query that DataFusion runs from scratch.
    pub(crate) async fn check<T: Terminal>(&self, view: impl FnOnce(&Pond) -> T + Clone, way: &str, query: &str) -> WriteReport {
        let report = self.refresh(view).await.unwrap();
        assert_eq!(report.reason.map_or_else(|| report.strategy.unwrap().to_string(), |reason| reason.to_string()), way);
        assert_eq!(self.rows("SELECT * FROM p.v").await, self.rows(query).await);
        report
    }

    pub(crate) async fn rows(&self, sql: &str) -> Vec<String> {
        lines(self.catchment.query(sql).await.unwrap()).await
    }

    pub(crate) async fn execute(&self, sql: &str) -> Result<Report> {
        self.catchment.execute(sql).await
    }

    /// Statements that have to succeed, with a semicolon after each but the last.
    pub(crate) async fn script(&self, statements: &str) {
        for sql in statements.split(';') {
            self.execute(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        }
    }

    /// The rows that a statement returns.
    pub(crate) async fn returned(&self, sql: &str) -> Vec<String> {
        show(&[self.execute(sql).await.unwrap().returned.unwrap()])
    }

    /// Refreshes all stored views, and gives the way that each took.
    pub(crate) async fn refresh_all(&self) -> Vec<String> {
        let mut runs = self.catchment.refresh().await.unwrap();
        runs.iter_mut().for_each(|run| run.writes.sort_by_key(|write| write.table.clone()));
        let writes = runs.iter().flat_map(|run| run.writes.iter().map(move |write| (&run.pond, write)));
        let way =
            |write: &WriteReport| write.reason.map_or_else(|| write.strategy.unwrap().to_string(), |reason| reason.to_string());
        writes.map(|(pond, write)| format!("{pond}.{} {}", write.table, way(write))).collect()
    }

    /// Each column's name and type.
    pub(crate) async fn columns(&self, table: &str) -> Vec<String> {
        let rows = self.catchment.query(&format!("FROM p.{table}")).await.unwrap();
        rows.schema().fields().iter().map(|field| format!("{} {}", field.name(), field.data_type())).collect()
    }

    pub(crate) async fn info(&self, table: &str) -> TableInfo {
        self.catchment.tables().await.unwrap().into_iter().find(|info| info.table == table).unwrap()
    }
}

pub(crate) const DAY: Duration = Duration::from_secs(86_400);

/// A lake whose clock stands at the day that is put in the counter.
pub(crate) async fn with_calendar() -> (Lake, Arc<AtomicI64>) {
    let day = Arc::new(AtomicI64::new(0));
    let shared = day.clone();
    let clock = move || chrono::DateTime::from_timestamp(shared.load(Ordering::Relaxed) * 86_400, 0).unwrap();
    (Lake::with(Catchment::builder().clock(clock)).await, day)
}

pub(crate) async fn lines(rows: DataFrame) -> Vec<String> {
    show(&rows.collect().await.unwrap())
}

/// Rows as sorted lines of values.
pub(crate) fn show(batches: &[RecordBatch]) -> Vec<String> {
    let (options, mut lines) = (FormatOptions::new().with_null("NULL"), Vec::new());
    for batch in batches {
        let columns: Vec<_> = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
        let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(" ");
        lines.extend((0..batch.num_rows()).map(line));
    }
    lines.sort();
    lines
}

#[track_caller]
pub(crate) fn refused<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "wanted {kind} with {words:?}, got {}: {error}",
        error.kind()
    );
}
