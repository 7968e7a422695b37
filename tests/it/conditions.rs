//! Conditions on writes and terminals, as they are checked.

use millpond::ErrorKind::{Data, Plan};
use millpond::datafusion::prelude::{col, lit};
use millpond::prelude::*;
use serde_json::json;

use crate::cli::{Folder, LINES, assert_error};
use crate::lake::{Lake, refused};

#[tokio::test(flavor = "multi_thread")]
async fn checking_one_row_of_a_million_reads_a_handful() {
    let mut lake = Lake::new().await;
    let conditions = || [col("v").gt_eq(lit(0)).into(), unique("code")];
    let million = "SELECT value AS id, value * 2 AS code, value % 100 AS v FROM range(1000000)";
    lake.write(million, |pond, rows| pond.merge_table("t", rows).pk("id").ensures(conditions())).await.unwrap();
    lake.reopen().await;
    let report = lake.upsert("t", "SELECT 500000 AS id, 7 AS code, 1 AS v").await;
    assert!(report.added == 1 && report.rows_read <= 5, "{report:?}");
    let clash = lake.write("SELECT 3 AS id, 1999998 AS code, 1 AS v", |pond, rows| pond.upsert("t", rows)).await;
    refused(
        clash,
        Data,
        "p.t: the condition unique(code) is broken by 2 rows: (id, code, v) = (999999, 1999998, 99); (id, code, v) = (3, 1999998, 1)",
    );
}

#[tokio::test]
async fn every_kind_of_write_keeps_the_remembered_conditions() {
    let lake = Lake::new().await;
    let (good, bad) =
        ("SELECT value AS id, value AS v FROM range(5)", "SELECT value + 3 AS id, nullif(-value, 0) AS v FROM range(6)");
    let conditions = || ["v >= 0".into(), unique("v")];
    lake.write(good, |pond, rows| pond.merge_table("m", rows).pk("id").copy_on_write().ensures(conditions())).await.unwrap();
    lake.write(good, |pond, rows| pond.append_table("a", rows).ensures(conditions())).await.unwrap();
    lake.write(good, |pond, rows| pond.write_table("o", rows).ensures(conditions())).await.unwrap();
    let six = "the condition v >= 0 is broken by 6 rows, such as: (id, v) = (3, NULL); (id, v) = (4, -1); (id, v) = (5, -2)";
    refused(lake.write(bad, |pond, rows| pond.merge_table("m", rows)).await, Data, six);
    refused(lake.write(bad, |pond, rows| pond.upsert("m", rows)).await, Data, six);
    refused(lake.write(bad, |pond, rows| pond.append_table("a", rows)).await, Data, six);
    refused(lake.write(bad, |pond, rows| pond.write_table("o", rows)).await, Data, six);
    refused(
        lake.write("SELECT 9 AS id, 1 AS v, 1 AS _duckstring_d", |pond, rows| pond.apply_zset("m", rows)).await,
        Data,
        "unique(v)",
    );
    for table in ["m", "a", "o"] {
        refused(
            lake.catchment.execute(&format!("UPDATE p.{table} SET v = 7 WHERE id > 1")).await,
            Data,
            "unique(v) is broken by 3 rows",
        );
        lake.catchment.execute(&format!("UPDATE p.{table} SET v = 4 - v")).await.unwrap();
        assert_eq!(lake.rows(&format!("FROM p.{table}")).await, ["0 4", "1 3", "2 2", "3 1", "4 0"]);
    }
    refused(lake.write("SELECT 1 AS id", |pond, rows| pond.write_table("o", rows)).await, Plan, "the condition v >= 0: ");
    assert_eq!(lake.write(bad, |pond, rows| pond.upsert("m", rows).ensures([])).await.unwrap().added, 6);
}

#[tokio::test]
async fn a_new_condition_is_checked_on_the_rows_so_far() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, value % 15000 AS v FROM range(20000)").await;
    let with = async |condition: &str| {
        lake.write("SELECT 0 AS id, 0 AS v", |pond, rows| pond.upsert("t", rows).ensures([condition.into()])).await
    };
    refused(with("v < 14999").await, Data, "broken by 1 row: (id, v) = (14999, 14999)");
    refused(with("UNIQUE(\"v\")").await, Data, "broken by 10000 rows, such as: (id, v) = (0, 0); (id, v) = (15000, 0)");
    for (mistake, words) in [
        ("v + 1", "true or false"),
        ("v < random()", "has to be deterministic"),
        ("unique(w)", "no column w"),
        ("sum(v) > 0", "one row at a time"),
    ] {
        refused(with(mistake).await, Plan, words);
    }
    assert_eq!(with("unique(id, v)").await.unwrap().rows_read, 1);
}

#[tokio::test]
async fn a_terminal_checks_only_what_it_cannot_prove_from_its_inputs() {
    let lake = Lake::new().await;
    lake.write("SELECT value AS id, 1 AS n FROM range(100)", |pond, rows| {
        pond.merge_table("t", rows).pk("id").ensures(["n > 0".into()])
    })
    .await
    .unwrap();
    let (view, query) = (
        |pond: &Pond| pond.trickle("t").select("id, n + 1 AS m").merge("v").ensures(["m > 1".into()]),
        "SELECT id, n + 1 FROM p.t",
    );
    assert_eq!(lake.check(|pond| view(pond).must_prove(), "first_run", query).await.rows_read, 100);
    refused(lake.refresh(|pond| view(pond).ensures(["m < 9".into()]).must_prove()).await, Plan, "m < 9 must be proved");

    lake.write("SELECT 0 AS id, 0 AS n", |pond, rows| pond.upsert("t", rows).reset_options()).await.unwrap();
    refused(lake.refresh(view).await, Data, "p.v: the condition m > 1 is broken by 1 row: (id, m) = (0, 1)");
    lake.upsert("t", "SELECT 0 AS id, 5 AS n").await;
    lake.check(view, "incremental", query).await;
}

#[tokio::test]
async fn a_proof_does_not_cover_the_history_of_an_append() {
    let lake = Lake::new().await;
    let log = |pond: &Pond, least: i64| {
        pond.trickle("t").filter(format!("n >= {least}")).select("n").append("v").keyless().fail_on_conflict(false)
    };
    lake.merge("t", "SELECT value AS id, value AS n FROM range(10)").await;
    lake.refresh(|pond| log(pond, 0)).await.unwrap();
    refused(lake.refresh(|pond| log(pond, 2).ensures(["n >= 2".into()])).await, Data, "broken by 2 rows");
}

#[test]
fn plans_manifests_and_flags_state_conditions() {
    let chain = json!([{"op": "source", "table": "shop.line"}, {"op": "merge", "table": "v", "ensures": ["id > 0", {"unique": ["day"]}]}]);
    let manifest = "[pond]\nname = 'm'\nversion = '1.0.0'\n[sources]\nshop = '1.0.0'\n[tables.v]\nmust_prove = true\nensures = ['unique(id)', 'id > 1']";
    let plan = json!({"format": 1, "pond": "p", "trickles": [chain]}).to_string();
    let folder =
        Folder::with(&[("lines.csv", LINES), ("plan.json", &plan), ("m/pond.toml", manifest), ("m/v.sql", "FROM shop.line")]);
    let [broken, _, planned, modelled, explained] = folder.shell([
        "import shop.line lines.csv --pk id --ensures 'units > 0'",
        "import shop.line lines.csv --pk id --ensures 'id > 0' --ensures 'unique(day, units)'",
        "run plan.json",
        "run m",
        "explain shop 'SELECT id - 1 AS n FROM line' --ensures 'n >= 0' --ensures 'n > 0'",
    ]);
    assert_error(&broken, "data", "units > 0 is broken by 1 row: (id, day, units) = (3, 2024-01-02, NULL)");
    assert_error(&planned, "data", "unique(day) is broken by 2 rows");
    assert_error(&modelled, "plan", "id > 1 must be proved");
    assert!(
        explained["explain"].as_str().unwrap().ends_with("ensures n >= 0: proved\nensures n > 0: checked on each change\n"),
        "{explained}"
    );
}

#[tokio::test]
async fn a_proof_does_not_cover_rows_that_expired_or_that_had_another_type() {
    let (lake, log) = (Lake::new().await, |pond: &Pond| pond.trickle("t").append("v").keyless().ensures(["n > 0".into()]));
    lake.write("SELECT 1 AS n", |pond, rows| pond.append_table("t", rows).retain_n(1)).await.unwrap();
    lake.refresh(log).await.unwrap();
    lake.append("t", "SELECT -2 AS n").await;
    lake.append("t", "SELECT 3 AS n").await;
    lake.write("SELECT 4 AS n", |pond, rows| pond.append_table("t", rows).reset_options().ensures(["n > 0".into()]))
        .await
        .unwrap();
    refused(lake.refresh(log).await, Data, "broken by 1 row: (n) = (-2)");

    let halves = |pond: &Pond| pond.trickle("u").filter("n / 2 = 1").append("w").keyless().ensures(["n / 2 = 1".into()]);
    lake.write("SELECT 3::INT AS n", |pond, rows| pond.write_table("u", rows)).await.unwrap();
    lake.refresh(halves).await.unwrap();
    lake.write("SELECT 2::DOUBLE AS n", |pond, rows| pond.write_table("u", rows)).await.unwrap();
    refused(lake.refresh(halves).await, Data, "broken by 1 row: (n) = (3.0)");
}
