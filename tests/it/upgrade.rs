//! `tests/format-1-sql` holds two deployed ponds as the first release left them, with the answers of its SQL. It is never rewritten.

use std::path::Path;

use millpond::ErrorKind::{Contract, Data};
use millpond::prelude::*;
use millpond::{PondCode, Report};
use tempfile::TempDir;

use crate::damage::copy;
use crate::lake::{lines, refused};

struct Stored {
    lake: Catchment,
    folder: TempDir,
}

impl Stored {
    async fn open() -> Self {
        let folder = tempfile::tempdir().unwrap();
        copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1-sql"), folder.path());
        Self { lake: Catchment::open(folder.path().join("lake")).await.unwrap(), folder }
    }

    /// In a program that holds that pond alone.
    async fn run(&self, pond: &str) -> Result<Report> {
        let lake = Catchment::open(self.folder.path().join("lake")).await?;
        lake.deploy(PondCode::from_folder(self.folder.path().join(pond))).await?;
        lake.run(pond).await
    }

    fn edit(&self, file: &str, sql: &str) {
        std::fs::write(self.folder.path().join(file), sql).unwrap();
    }

    async fn rows(&self, sql: &str) -> Vec<String> {
        lines(self.lake.query(sql).await.unwrap()).await
    }
}

/// Each table with its reason, or else its strategy.
fn ways(report: &Report) -> Vec<String> {
    let way =
        |write: &millpond::WriteReport| write.reason.map_or_else(|| write.strategy.unwrap().to_string(), |own| own.to_string());
    let mut ways = Vec::from_iter(report.writes.iter().map(|write| format!("{} {}", write.table, way(write))));
    ways.sort();
    ways
}

fn warning<'a>(report: &'a Report, table: &str) -> &'a str {
    report.writes.iter().find(|write| write.table == table).unwrap().warning.as_deref().unwrap_or_default()
}

const TABLES: [&str; 6] = ["cheap", "gross", "kinds", "ledger", "places", "total"];

#[tokio::test(flavor = "multi_thread")]
async fn each_view_is_recomputed_once_though_nothing_has_changed() -> Result<()> {
    let stored = Stored::open().await;
    assert!(stored.rows("FROM marts.cheap").await.is_empty());
    assert_eq!(stored.rows("FROM marts.gross").await, ["1 4.521000000000001", "2 21.989", "3 2.75"]);
    assert!(stored.lake.check().recompute().await?.skipped.len() >= TABLES.len());

    let report = stored.run("marts").await?;
    assert_eq!(ways(&report), TABLES.map(|table| format!("{table} definition_changed")));
    assert_eq!(stored.rows("FROM marts.cheap").await, ["1"]);
    assert_eq!(stored.rows("FROM marts.gross").await, ["1 4.521", "2 21.989", "3 2.750"]);
    assert_eq!(stored.rows("FROM marts.total").await, ["29.260"]);
    assert_eq!(warning(&report, "cheap"), "");
    assert!(warning(&report, "gross").contains("gross has changed from DOUBLE to DECIMAL("), "{report}");
    assert!(warning(&report, "places").contains("place has changed from DECIMAL(20, 0) to BIGINT"), "{report}");

    stored.lake.execute("INSERT INTO shop.line VALUES (4, 'mug', 4.11)").await?;
    let report = stored.run("marts").await?;
    assert_eq!(ways(&report), TABLES.map(|table| format!("{table} incremental")));
    assert!(report.writes.iter().all(|write| write.warning.is_none()), "{report}");
    assert_eq!(stored.rows("FROM marts.cheap").await, ["1", "4"]);
    assert_eq!(stored.rows("FROM marts.places").await, ["1 2", "2 4", "3 1", "4 3"]);
    assert_eq!(stored.lake.check().recompute().await?.recomputed, 4);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_append_output_keeps_its_rows_and_goes_on() -> Result<()> {
    let stored = Stored::open().await;
    stored.lake.execute("INSERT INTO shop.line VALUES (4, 'mug', 7.5), (5, 'tea', 4.4)").await?;
    let report = stored.run("marts").await?;
    assert!(["ledger", "kinds"].iter().all(|table| warning(&report, table).contains("keeps its existing rows")), "{report}");
    assert_eq!(stored.rows("FROM marts.ledger").await, ["1 4 6.165", "2 19 29.985", "3 2 3.750", "4 8 11.250", "5 4 6.600"]);
    assert_eq!(stored.rows("FROM marts.kinds").await, ["cup 2", "mug 8", "pot 19", "tea 4"]);

    stored.lake.execute("INSERT INTO shop.line VALUES (6, 'mug', 8.1), (7, 'jug', 1.5)").await?;
    let report = stored.run("marts").await?;
    assert!(ways(&report).contains(&"kinds incremental".into()) && warning(&report, "kinds").is_empty(), "{report}");
    assert_eq!(stored.rows("FROM marts.kinds").await, ["cup 2", "jug 2", "mug 8", "pot 19", "tea 4"]);
    stored.lake.execute("DELETE FROM shop.line WHERE id = 7").await?;
    refused(stored.run("marts").await, Data, "fail_on_conflict");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_may_change_its_types_when_its_source_does_whichever_runs_first() -> Result<()> {
    for is_reader_first in [true, false] {
        let stored = Stored::open().await;
        if is_reader_first {
            assert_eq!(ways(&stored.run("report").await?), ["copy definition_changed"]);
        }
        stored.run("marts").await?;
        let report = stored.run("report").await?;
        assert!(warning(&report, "copy").contains("gross has changed from DOUBLE"), "{report}");
        assert_eq!(stored.rows("FROM report.copy").await, ["1 4.521", "2 21.989", "3 2.750"]);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_contract_accepts_no_other_change_of_type() -> Result<()> {
    let stored = Stored::open().await;
    stored.edit("marts/cheap.sql", "SELECT id::TEXT AS id FROM shop.line");
    refused(stored.run("marts").await, Contract, "cheap");

    stored.edit("marts/cheap.sql", "SELECT id FROM shop.line");
    stored.run("marts").await?;
    stored.edit("marts/gross.sql", "SELECT id, price * 1.1::DOUBLE AS gross FROM shop.line");
    refused(stored.run("marts").await, Contract, "gross");
    Ok(())
}
