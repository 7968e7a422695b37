//! `tests/format-1` is what the first release stored. Every later one has to open it and go on from it, so it is never rewritten.
//!
//! For a new format, `MILLPOND_STORE_AT=/srv/format-3 cargo test format` leaves a fixture to put beside it, without `_reserve`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use millpond::prelude::*;
use millpond::{Node, PondCode, Reason, Report, Ripple, Strategy};
use serde::Deserialize;

use crate::damage::copy;
use crate::delta;
use crate::lake::{lines, show};
use crate::stores::keeping_nothing;

const COLUMNS: &str =
    "value AS id, value % 3 AS k, value * 1.5::DOUBLE + 0.1 AS x, value % 2 = 0 AS b, CAST(value AS DECIMAL(9, 2)) AS d";
const TYPES: &str =
    "SELECT 1::TINYINT AS n, 'é' AS s, X'ff' AS bytes, DATE '2024-02-29' AS day, [1, NULL] AS list, {a: 1} AS pair,
    MAP {'k': 2} AS map, TIMESTAMP '2024-01-01 12:00:00' AS naive, arrow_cast(0, 'Timestamp(Second, Some(\"UTC\"))') AS zoned";

async fn stock(pond: Pond) -> Result<()> {
    let rows = pond.sql(&format!("SELECT {COLUMNS} FROM range(30)")).await?;
    pond.merge_table("line", rows.clone()).pk("id").ensures(["x > 0".into()]).metadata([("owner", "shop")]).retain_n(99).await?;
    pond.append_table("log", rows.clone()).pk("id").retain_t(Duration::from_secs(1 << 33)).await?;
    pond.merge_table("parts", rows.clone()).pk("id").partition_by("k").await?;
    pond.merge_table("plain", rows).pk("id").copy_on_write().cluster_by(["k", "x"]).private().await?;
    pond.merge_table("bag", pond.sql("SELECT k FROM line").await?).keyless().await?;
    pond.write_table("types", pond.sql(TYPES).await?).await?;
    let events = pond.sql("FROM (VALUES (1, 5, 'u'), (2, 5, 'd')) AS t(id, lsn, op)").await?;
    pond.upsert("event", events).pk("id").latest_by("lsn").delete_when("op = 'd'").await?;
    pond.write_object("motto", b"Onward").await.map(drop)
}

async fn change(pond: Pond, round: i64) -> Result<()> {
    let new = pond.sql(&format!("SELECT {COLUMNS} FROM range({}, {})", 29 + round, 30 + round)).await?;
    pond.append_table("log", new.clone()).await?;
    for table in ["line", "parts", "plain"] {
        pond.upsert(table, new.clone()).await?;
        pond.execute(&format!("UPDATE {table} SET x = x + 100 WHERE id = 10 + $1")).bind(round).await?;
        pond.delete_from(table, format!("id = {round}")).await?;
    }
    pond.apply_zset("bag", pond.sql("SELECT 1 AS k, -1 AS _duckstring_d").await?).await?;
    // The second is older than its key's deletion.
    pond.upsert("event", pond.sql(&format!("FROM (VALUES (1, 5 + {round}, 'u'), (2, {round}, 'u')) AS t(id, lsn, op)")).await?)
        .await?;
    assert_eq!(pond.next_id("order")?, round);
    Ok(())
}

#[derive(Deserialize)]
struct Row {
    id: i64,
}

/// Between them, they have every kind of hidden table, and the state of every metric.
fn views(pond: &Pond) -> [(&'static str, Trickle); 9] {
    let of_x = [agg::sum, agg::mean, agg::product, agg::min, agg::max, agg::var, agg::stddev, agg::weight_total, agg::count_of];
    let of_pairs = [agg::covariance, agg::pearson_correlation, agg::ols_slope, agg::ols_intercept, agg::weighted_sum];
    let totals = (of_x.map(|of| of("x")).into_iter().chain(of_pairs.map(|of| of("x", "id"))))
        .chain([agg::weighted_average, agg::argmin, agg::argmax].map(|of| of("id", "x")))
        .chain([agg::sum, agg::bit_and, agg::bit_or, agg::count_distinct].map(|of| of("id")))
        .chain([agg::count(), agg::sum("d"), agg::bool_and("b"), agg::bool_or("b")]);
    let fold = |total: &mut i64, row: Row| {
        *total = *total * 2 + row.id;
        *total
    };
    let running = [acc::sum, acc::min, acc::max, acc::first, acc::product, acc::prev].map(|of| of("x")).into_iter().chain([
        acc::count(),
        acc::lag("d", 2),
        acc::convolution("x", [1.0, 2.0]),
        acc::ema("x", 0.5),
        acc::tema("x", 0.5),
        acc::scan(0, fold).alias("scan"),
    ]);
    let (line, log) = (pond.trickle("shop.line"), pond.trickle("shop.log").along("id"));
    [
        ("totals", line.aggregate("k", totals)),
        ("running", log.accumulate("k", running)),
        ("reduced", log.aggregate("k", [agg::reduce(0, fold).alias("last")])),
        ("top", line.top(3, "x DESC")),
        ("medians", pond.trickle_sql("SELECT k, median(x) AS x FROM shop.parts GROUP BY k")),
        ("named", pond.trickle_sql("SELECT id, name FROM shop.line JOIN (VALUES (0, 'a'), (1, 'b')) AS v(k, name) USING (k)")),
        ("ranks", pond.trickle_sql("SELECT id, rank() OVER (PARTITION BY k ORDER BY x) AS n FROM shop.line").join(&log, "id")),
        ("counts", pond.trickle_sql("SELECT k, count(*) AS n FROM shop.bag GROUP BY k")),
        ("outside", pond.trickle("raw.line").select("id, x")),
    ]
}

async fn refresh(pond: Pond) -> Result<()> {
    for (name, view) in views(&pond) {
        view.merge(name).keyless().strict().await?;
    }
    pond.trickle("shop.line").select("id, x").append("seen").fail_on_conflict(false).await?;
    pond.append_table("gone", pond.read_delta("shop.line").await?.deletes()?).await.map(drop)
}

fn marts(root: &Path) -> PondCode {
    let code = PondCode::new("marts", "1.0.0").with_source("shop", "1.0.0").with_delta_source("raw", root.join("lake/shop/v0"));
    code.with_ripple(Ripple::new("refresh", refresh))
}

/// It runs often enough to have summaries, tombstones and Delta checkpoints.
fn clock() -> PondCode {
    PondCode::new("clock", "1.0.0").with_ripple(Ripple::new("tick", |pond: Pond| async move {
        pond.upsert("tick", pond.sql(&format!("SELECT 1 AS id, {} AS n", pond.next_id("tick")?)).await?).pk("id").await.map(drop)
    }))
}

fn node(root: &Path) -> Result<Node> {
    let totals = Transform::new("totals", |rows| rows.aggregate("k", [agg::sum("id")])).requires(["id >= 0".into()]);
    Ok(DeltaSource::new(root.join("lake/shop/v0/line")).pipe(&totals)?.write(DeltaSink::new(root.join("sink"))))
}

async fn round(lake: &Catchment, root: &Path, round: i64) -> Result<[Report; 2]> {
    lake.transaction("shop", |pond| async move { if round == 0 { stock(pond).await } else { change(pond, round).await } })
        .await?;
    lake.deploy(marts(root)).await?;
    Ok([lake.run("marts").await?, node(root)?.refresh().await?])
}

/// Views whose hidden tables or cursors are of kinds that came with format 2.
const LATER: [&str; 5] = [
    "SELECT id, sum(id) OVER w AS total, avg(id) OVER w AS mean, first_value(id) OVER w AS first FROM later.t WINDOW w AS (ORDER BY id)",
    "SELECT id FROM later.t QUALIFY row_number() OVER (PARTITION BY id % 2 ORDER BY id) <= 2",
    "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT id FROM later.t JOIN r ON id = 3 * n) FROM r",
    "SELECT count(*) AS n FROM later.t WHERE DATE '2000-01-01' + id < current_date",
    "SELECT id % 2 AS k, count(*) AS n FROM later.t GROUP BY 1",
];

/// The view has yet to follow its source through the last two.
const DECLARED: [&str; 6] = [
    "CREATE TABLE later.stock (spare INT, id INT PRIMARY KEY, code TEXT UNIQUE, units INT NOT NULL DEFAULT 3 CHECK (units > 0))",
    "INSERT INTO later.stock VALUES (0, 1, 'a', 1), (0, 2, NULL, 2)",
    "CREATE VIEW later.few (n) AS SELECT units FROM stock WHERE units < 9",
    "CREATE MATERIALIZED VIEW later.units AS SELECT sum(n) AS n FROM few",
    "UPDATE later.stock SET units = 5 WHERE id = 1",
    "ALTER TABLE later.stock DROP spare",
];

/// The last keeps history.
async fn refresh_later(pond: Pond) -> Result<Vec<Option<Strategy>>> {
    let mut strategies = Vec::new();
    for (at, query) in LATER.into_iter().enumerate() {
        let view = pond.trickle_sql(query).merge(format!("v{at}"));
        strategies.push(if at == LATER.len() - 1 { view.history() } else { view.keyless() }.await?.report().strategy);
    }
    Ok(strategies)
}

async fn store(root: &Path) -> Result<()> {
    let lake = keeping_nothing().open(root.join("lake")).await?;
    lake.deploy(clock()).await?;
    for runs in [103, 1] {
        for _ in 0..runs {
            lake.run("clock").await?;
        }
        lake.checkpoint().await?;
    }
    let numbers =
        |pond: Pond| async move { pond.merge_table("t", pond.sql("SELECT value AS id FROM range(700)").await?).pk("id").await };
    lake.transaction("later", numbers).await?;
    lake.transaction("later", refresh_later).await?;
    for statement in DECLARED {
        lake.execute(statement).await?;
    }
    round(&lake, root, 0).await?;
    round(&lake, root, 1).await.map(drop)
}

/// `is_outdated` says that its views have the answers of an earlier dialect.
async fn go_on_from(stored: &Path, is_outdated: bool) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let root = folder.path();
    copy(stored, root);
    let lake = Catchment::open(root.join("lake")).await?;
    let rows = async |sql: &str| lines(lake.query(sql).await.unwrap()).await;
    assert!(lake.check().await?.repaired.is_empty());
    assert_eq!(
        rows("FROM shop.types").await,
        ["1 é ff 2024-02-29 [1, NULL] {a: 1} {k: 2} 2024-01-01T12:00:00 1970-01-01T00:00:00Z"]
    );
    assert_eq!(rows("SELECT count(*), sum(id) FROM shop.line").await, ["30 464"]);
    assert_eq!(lines(lake.query("SELECT sum(id) FROM shop.line").as_of("shop", 1).await?).await, ["435"]);
    assert_eq!(rows("SELECT id, _duckstring_d FROM shop.line__changelog WHERE id = 1").await, ["1 -1", "1 1"]);
    assert_eq!(lake.table_metadata("shop.line").await?["owner"], "shop");
    assert_eq!(lake.read_object("shop.motto").await?, &b"Onward"[..]);
    assert_eq!(lake.history("marts", 9).await?.len(), 2);

    lake.deploy(marts(root)).await?;
    let writes = [lake.run("marts").await?.writes, node(root)?.refresh().await?.writes].concat();
    let recomputed = writes.iter().filter(|write| write.reason == Some(Reason::DefinitionChanged)).count();
    assert_eq!(recomputed, if is_outdated { 11 } else { 0 }, "{writes:#?}");

    let reports = round(&lake, root, 2).await?;
    let trickles = Vec::from_iter(reports.iter().flat_map(|report| &report.writes).filter(|write| write.table != "gone"));
    assert!(trickles.len() == 11 && trickles.iter().all(|write| write.strategy == Some(Strategy::Incremental)), "{trickles:#?}");
    let afresh = |pond: Pond| async move {
        for (name, view) in views(&pond) {
            view.merge(name).keyless().await?;
        }
        Result::<()>::Ok(())
    };
    let code = PondCode::new("afresh", "1.0.0").with_source("shop", "1.0.0").with_delta_source("raw", root.join("lake/shop/v0"));
    lake.deploy(code.with_ripple(Ripple::new("afresh", afresh))).await?;
    for write in lake.run("afresh").await?.writes {
        assert_eq!(rows(&format!("FROM marts.{}", write.table)).await, rows(&format!("FROM afresh.{}", write.table)).await);
    }
    assert_eq!(show(&node(root)?.collect().await?), rows("SELECT k, sum(id) FROM shop.line GROUP BY k").await);
    assert_eq!(rows("FROM marts.gone").await, ["1", "2"]);
    assert_eq!(rows("SELECT count(*) FROM marts.seen__droplog").await, ["6"]);
    assert_eq!(rows("FROM shop.event").await, ["1 7 u"]);

    if !is_outdated {
        // The fixture keeps no history, so once it is three hours old, a write would expire the changes that `units` has yet to read.
        Catchment::builder().expire_older_than(Duration::MAX).open(root.join("lake")).await?;
        assert!(lake.execute("INSERT INTO later.stock VALUES (3, 'a', 1)").await.is_err());
        lake.execute("INSERT INTO later.stock (id) VALUES (3)").await?;
        assert_eq!(lake.refresh().await?[0].writes[0].strategy, Some(Strategy::Incremental));
        assert_eq!(rows("FROM later.units").await, ["10"]);
        lake.execute("DELETE FROM later.t WHERE id IN (2, 243)").await?;
        assert_eq!(lake.transaction("later", refresh_later).await?, [Some(Strategy::Incremental); LATER.len()]);
        for (at, query) in LATER[..4].iter().enumerate() {
            assert_eq!(rows(&format!("FROM later.v{at}")).await, rows(query).await);
        }
        assert_eq!(
            rows("SELECT k, n, valid_to IS NULL FROM later.v4").await,
            ["0 349 true", "0 350 false", "1 349 true", "1 350 false"]
        );
    }

    lake.deploy(clock()).await?;
    assert!(lake.run("clock").await?.run > Some(104) && root.join("lake/clock/v1/_runs/deleted").exists());
    assert_eq!(rows("SELECT n FROM clock.tick").await, ["105"]);
    for table in lake.tables().await? {
        assert_eq!(delta::rows_at(table.location).await.len() as u64, table.rows, "{}", table.table);
    }
    lake.check().recompute().await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn format_1_opens_and_refreshes_incrementally() -> Result<()> {
    go_on_from(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1"), true).await
}

#[tokio::test(flavor = "multi_thread")]
async fn so_does_format_2() -> Result<()> {
    go_on_from(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-2"), false).await
}

#[tokio::test(flavor = "multi_thread")]
async fn so_does_what_this_build_stores() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let root = std::env::var_os("MILLPOND_STORE_AT").map_or(folder.path().to_owned(), PathBuf::from);
    store(&root).await?;
    go_on_from(&root, false).await
}

#[tokio::test]
async fn stored_times_and_intervals_open_and_refresh_incrementally() -> Result<()> {
    let folder = tempfile::tempdir()?;
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1-times"), folder.path());
    let lake = Catchment::open(folder.path()).await?;
    let totals = async || lines(lake.query("SELECT first::TEXT, gaps::TEXT FROM p.totals").await.unwrap()).await;
    assert_eq!(totals().await, ["09:30:00.5 1 year 2 mons 3 days 01:59:59.75"]);
    lake.execute("DELETE FROM p.shift WHERE id = 1").await?;
    let query = "SELECT min(at) AS first, sum(gap) AS gaps FROM shift";
    let written = lake.transaction("p", |pond| pond.trickle_sql(query).p(1.0).merge("totals").into_future()).await?;
    assert_eq!(written.report().strategy, Some(Strategy::Incremental));
    assert_eq!(totals().await, ["23:00:00 -00:00:00.25"]);
    Ok(())
}

#[tokio::test]
async fn a_stored_replica_is_still_one() -> Result<()> {
    let folder = tempfile::tempdir()?;
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-2-replica"), folder.path());
    let lake = Catchment::open(folder.path()).await?;
    assert_eq!(lines(lake.query("FROM r.t").await?).await, ["1 2.50 [glad]"]);
    crate::lake::refused(lake.execute("DELETE FROM r.t").await, millpond::ErrorKind::Plan, "only replication writes it");
    #[cfg(feature = "postgres")]
    {
        let other = lake.replicate("r", "host=/absent user=nobody").slot("other").catch_up().await;
        crate::lake::refused(other, millpond::ErrorKind::Plan, "through the slot stored");
    }
    Ok(())
}

/// It took one event from standard input, dated with nanoseconds and with no value for `n`.
#[test]
fn a_stored_import_remembers_its_file_its_nanoseconds_and_its_untyped_column() {
    let folder = crate::cli::Folder::with(&[]);
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1-imports"), &folder.0.path().join("lake"));
    let import =
        |text: &str| assert!(folder.run(&["import", "p.t", "-", "--mode", "upsert", "--new-files-only"], text).status.success());
    import("id,at,n\n1,2024-01-01T00:00:00.0000001,10\n2,2024-01-01,9\n");
    let [rows, _] = folder.shell(["query 'SELECT n FROM p.t ORDER BY id'", "execute 'DELETE FROM p.t'"]);
    import("id,at,n\n1,2024-01-01T00:00:00.0000009,\n");
    let [left] = folder.shell(["query 'FROM p.t'"]);
    assert_eq!(serde_json::json!([rows["rows"], left["rows"]]), serde_json::json!([[[null], [9]], []]));
}
