//! Writing and reading tables.

use millpond::ErrorKind::{Data, Limit, Missing, Plan};
use millpond::WriteReport;
use millpond::datafusion::prelude::SessionConfig;
use millpond::prelude::*;

use crate::lake::{Lake, lines, refused};

const THREE: &str = "FROM (VALUES (1, 'a'), (2, 'b'), (3, 'c')) AS t(id, s)";

fn counts(report: WriteReport) -> (u64, u64) {
    (report.added, report.retracted)
}

async fn three() -> Lake {
    let lake = Lake::new().await;
    lake.merge("t", THREE).await;
    lake
}

async fn zset(lake: &Lake, table: &str, values: &str) -> Result<WriteReport> {
    lake.write(&format!("FROM (VALUES {values}) AS t(id, s, _duckstring_d)"), |pond, rows| pond.apply_zset(table, rows)).await
}

#[tokio::test]
async fn a_merge_writes_only_the_difference() {
    let lake = three().await;
    assert_eq!(counts(lake.merge("t", "FROM (VALUES (4, 'd'), (2, 'B'), (1, 'a')) AS t(id, s)").await), (2, 2));
    assert_eq!(lake.rows("FROM p.t").await, ["1 a", "2 B", "4 d"]);
}

#[tokio::test]
async fn a_write_that_changes_nothing_adds_no_version() {
    let lake = three().await;
    lake.write(THREE, |pond, rows| pond.write_table("whole", rows)).await.unwrap();
    lake.write(THREE, |pond, rows| pond.append_table("log", rows)).await.unwrap();
    let before = lake.catchment.tables().await.unwrap();
    lake.merge("t", THREE).await;
    lake.upsert("t", THREE).await;
    zset(&lake, "t", "(9, 'z', 1), (9, 'z', -1)").await.unwrap();
    lake.write("FROM t ORDER BY id DESC", |pond, rows| pond.write_table("whole", rows)).await.unwrap();
    lake.write("FROM t LIMIT 0", |pond, rows| pond.append_table("log", rows)).await.unwrap();
    assert_eq!(lake.catchment.tables().await.unwrap(), before);
}

#[tokio::test]
async fn creating_an_empty_table_is_a_change() {
    let catchment = Catchment::in_memory();
    let create =
        |pond: Pond| async move { Ok(pond.write_table("t", pond.sql("SELECT 1 AS id LIMIT 0").await?).await?.was_changed()) };
    assert!(catchment.transaction("p", create).await.unwrap());
    assert!(!catchment.transaction("p", create).await.unwrap());
}

#[tokio::test]
async fn an_overwrite_reports_its_net_difference() {
    let lake = Lake::new().await;
    for (sql, expected) in [("VALUES (1), (1), (2)", (3, 0)), ("VALUES (1), (2), (2), (3)", (2, 1)), ("VALUES ('x')", (1, 4))] {
        assert_eq!(counts(lake.write(sql, |pond, rows| pond.write_table("t", rows)).await.unwrap()), expected);
    }
    assert_eq!(lake.rows("FROM p.t").await, ["x"]);
}

#[tokio::test]
async fn a_bad_change_shows_the_row_and_publishes_nothing() {
    let lake = three().await;
    for (values, words) in [
        ("(7, 'x', -1)", "retracts (id, s) = (7, x)"),
        ("(2, 'x', -1)", "retracts (id, s) = (2, x)"),
        ("(2, 'b', -2)", "2 times"),
        ("(2, 'x', 1)", "the key (id) = (2) appears twice"),
        ("(8, 'x', 1), (8, 'y', 1)", "the key (id) = (8) appears twice"),
        ("(8, 'x', 2)", "the key (id) = (8) appears twice"),
        ("(8, 'x', NULL), (9, 'x', 1)", "is NULL"),
        ("(8, 'x', 0.5)", "0.5 does not fit"),
        ("(8, 'x', 9223372036854775807), (8, 'x', 1)", "overflow"),
    ] {
        refused(zset(&lake, "t", values).await, Data, words);
    }
    let twice = "FROM (VALUES (NULL, 'a'), (NULL, 'b'), (1, 'c')) AS t(id, s)";
    refused(lake.write(twice, |pond, rows| pond.upsert("t", rows)).await, Data, "p.t: the key (id) = (NULL) appears twice");
    refused(lake.write(twice, |pond, rows| pond.merge_table("t", rows)).await, Data, "(id) = (NULL)");
    assert_eq!((lake.info("t").await.version, lake.rows("FROM p.t").await), (0, lake.rows(THREE).await));
}

#[tokio::test]
async fn a_bag_counts_its_duplicates() {
    let lake = Lake::new().await;
    let bag = |sql| lake.write(sql, |pond, rows| pond.merge_table("bag", rows).keyless());
    bag("FROM (VALUES (1, 'a'), (1, 'a'), (2, NULL)) AS t(id, s)").await.unwrap();
    assert_eq!(counts(bag("FROM (VALUES (1, 'a'), (2, NULL), (2, NULL)) AS t(id, s)").await.unwrap()), (1, 1));
    assert_eq!(counts(zset(&lake, "bag", "(2, NULL, -2), (3, 'c', 2)").await.unwrap()), (2, 2));
    refused(zset(&lake, "bag", "(3, 'c', -3)").await, Data, "3 times");
    refused(zset(&lake, "bag", "(3, 'c', 1000000000000)").await, Limit, "copies");
    assert_eq!(lake.rows("FROM p.bag").await, ["1 a", "3 c", "3 c"]);
}

#[tokio::test]
async fn an_append_checks_its_key_unless_told_not_to() {
    let lake = Lake::new().await;
    lake.write(THREE, |pond, rows| pond.append_table("log", rows).pk("id")).await.unwrap();
    let again = "SELECT 'z' AS s, 2 AS id";
    refused(lake.write(again, |pond, rows| pond.append_table("log", rows)).await, Data, "(id) = (2)");
    lake.write(again, |pond, rows| pond.append_table("log", rows).fail_on_conflict(false)).await.unwrap();
    assert_eq!(lake.rows("FROM p.log").await, ["1 a", "2 b", "2 z", "3 c"]);
}

#[tokio::test]
async fn only_an_overwrite_changes_the_kind_or_the_key() {
    let lake = three().await;
    refused(lake.write(THREE, |pond, rows| pond.append_table("t", rows)).await, Plan, "its kind is merge");
    refused(lake.write(THREE, |pond, rows| pond.merge_table("t", rows).pk("s")).await, Plan, "the key (id)");
    refused(lake.write(THREE, |pond, rows| pond.merge_table("t", rows).keyless()).await, Plan, "the key (id)");
    refused(lake.write(THREE, |pond, rows| pond.merge_table("new", rows)).await, Plan, "needs a key");
    refused(lake.write(THREE, |pond, rows| pond.merge_table("new", rows).pk("ID")).await, Plan, "key column ID");
    let before = lake.info("t").await;
    lake.write(THREE, |pond, rows| pond.write_table("t", rows)).await.unwrap();
    let after = lake.info("t").await;
    assert_eq!((after.kind, after.pk), (millpond::TableKind::Overwrite, None));
    assert_ne!(after.location, before.location, "a folder is never reused");
}

#[tokio::test]
async fn columns_match_by_name_and_values_are_cast_without_loss() {
    let lake = three().await;
    lake.upsert("t", "SELECT 'z' AS \"S\", 2.0 AS id").await;
    assert_eq!(lake.rows("FROM p.t").await, ["1 a", "2 z", "3 c"]);
    let upsert = |sql| lake.write(sql, |pond, rows| pond.upsert("t", rows));
    refused(upsert("SELECT 2.5 AS id, 'z' AS s").await, Data, "column id: the value 2.5");
    refused(upsert("SELECT '007' AS id, 'z' AS s").await, Data, "the value 007");
    refused(upsert("SELECT 2 AS id, 'z' AS s, 1 AS extra").await, Plan, "no column extra");
    refused(upsert("SELECT 2 AS id").await, Plan, "lack the column s");
}

#[tokio::test]
async fn a_merge_changes_the_schema_only_when_it_must() {
    let lake = three().await;
    assert_eq!(counts(lake.merge("t", "SELECT s, CAST(id AS INT) AS id FROM t").await), (0, 0));
    assert_eq!(counts(lake.merge("t", "SELECT id, s, id * 1.5 AS x FROM t").await), (3, 3));
    assert_eq!(lake.columns("t").await, ["id Int64", "s Utf8", "x Decimal128(23, 1)"]);
}

#[tokio::test]
async fn a_run_reads_its_own_writes_and_makes_one_version() {
    let lake = three().await;
    let run = lake.catchment.transaction("p", |pond| async move {
        for sql in ["SELECT 4 AS id, 'd' AS s", "SELECT id, upper(s) AS s FROM t WHERE id > 2"] {
            pond.upsert("t", pond.sql(sql).await?).await?;
        }
        Ok((pond.count_table("p.t").await?, lines(pond.read_table("t").await?).await))
    });
    assert_eq!(run.await.unwrap(), (4, ["1 a", "2 b", "3 C", "4 D"].map(String::from).to_vec()));
    assert_eq!(lake.info("t").await.version, 1);
}

#[tokio::test]
async fn writes_that_cancel_out_add_no_version_and_strand_no_cursor() {
    let lake = three().await;
    let copy = |pond: &Pond| pond.trickle("t").p(1.0).merge("v");
    lake.refresh(copy).await.unwrap();
    let run = lake.catchment.transaction("p", |pond| async move {
        pond.upsert("t", pond.sql("SELECT 1 AS id, 'x' AS s").await?).await?;
        pond.upsert("t", pond.sql("SELECT 1 AS id, 'a' AS s").await?).await?;
        copy(&pond).await.map(drop)
    });
    run.await.unwrap();
    assert_eq!(lake.info("t").await.version, 0);
    lake.check(copy, "unchanged", "FROM p.t").await;
}

#[tokio::test]
async fn read_delta_covers_everything_since_the_last_committed_read() {
    let lake = three().await;
    let read = |fails: bool| {
        lake.catchment.transaction("reader", move |pond| async move {
            let change = pond.read_delta("p.t").await?;
            pond.count_table(if fails { "nothing" } else { "p.t" }).await?;
            Ok((change.is_full(), lines(change.zset()?).await, lines(change.upserts()?).await, lines(change.deletes()?).await))
        })
    };
    assert_eq!(format!("{:?}", read(false).await.unwrap()), r#"(true, ["1 a 1", "2 b 1", "3 c 1"], ["1 a", "2 b", "3 c"], [])"#);
    lake.upsert("t", "SELECT 1 AS id, 'x' AS s").await;
    refused(read(true).await, Missing, "reader.nothing");
    lake.upsert("t", "SELECT 1 AS id, 'y' AS s").await;
    lake.delete("t", "id = 2").await;
    assert_eq!(format!("{:?}", read(false).await.unwrap()), r#"(false, ["1 a -1", "1 y 1", "2 b -1"], ["1 y"], ["2"])"#);
    assert_eq!(read(false).await.unwrap(), (false, vec![], vec![], vec![]));
    lake.write(THREE, |pond, rows| pond.write_table("t", rows)).await.unwrap();
    assert!(read(false).await.unwrap().0);
}

#[tokio::test]
async fn a_table_whose_change_was_read_cannot_be_written_in_that_run() {
    let lake = three().await;
    let run = lake.catchment.transaction("p", |pond| async move {
        pond.read_delta("t").await?;
        pond.upsert("t", pond.sql(THREE).await?).await
    });
    refused(run.await, Plan, "already read");
}

#[tokio::test]
async fn no_name_leaves_its_folder() {
    let lake = three().await;
    for name in ["", "`..`", "a/b", "`../x`", "a\\b", "nul\0", "_duckstring_x", "t__changelog", "other.t"] {
        assert_eq!(lake.write(THREE, |pond, rows| pond.write_table(name, rows)).await.unwrap_err().kind(), Plan, "{name:?}");
    }
    for pond in ["", "..", "a/b", "_runs", "/tmp"] {
        refused(lake.catchment.transaction(pond, |_| async { Ok(()) }).await, Plan, "cannot name a pond");
    }
    for name in ["`a.b`", "a_b", "A_B", "_runs", "größe 100%"] {
        lake.write(THREE, |pond, rows| pond.write_table(name, rows)).await.unwrap();
    }
    let tables = lake.another().await.tables().await.unwrap();
    let folders: Vec<_> =
        tables.iter().map(|info| (info.table.as_str(), info.location.rsplit_once("/p/v0/").unwrap().1)).collect();
    assert_eq!(
        folders,
        [("A_B", "A_B-3"), ("_runs", "t_runs"), ("a.b", "a_b"), ("a_b", "a_b-2"), ("größe 100%", "gr__e_100_"), ("t", "t")]
    );
}

#[tokio::test]
async fn structs_take_their_schema_from_their_type() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Product {
        id: u32,
        name: Option<String>,
    }
    let lake = Lake::new().await;
    for products in [&[][..], &[Product { id: 1, name: None }]] {
        let write = |pond: Pond| async move { pond.merge_table("t", Rows::from_structs(products)).pk("id").await };
        lake.catchment.transaction("p", write).await.unwrap();
        assert_eq!(lake.columns("t").await, ["id Int64", "name Utf8"]);
    }
    assert_eq!(lake.rows("FROM p.t").await, ["1 NULL"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retraction_with_other_values_is_refused_in_a_large_file_too() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, 'v' || value AS text, CAST(0 AS DOUBLE) AS x FROM range(20000)").await;
    for id in 1..=5 {
        let retract = async |values: String| {
            let row = format!("FROM (VALUES ({id}, {values}, -1)) AS t(id, text, x, _duckstring_d)");
            lake.write(&row, |pond, rows| pond.apply_zset("t", rows)).await
        };
        for wrong in ["'other', 0.0".to_owned(), format!("'v{id}', NULL")] {
            refused(retract(wrong).await, Data, "which the table does not hold");
        }
        assert_eq!(retract(format!("'v{id}', -0.0")).await.unwrap().retracted, 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_leave_their_order_late_go_to_a_file_of_their_own_and_are_still_checked() {
    let ending_with = |last: i32| format!("SELECT CASE value WHEN 300000 THEN {last} ELSE value END AS id FROM range(300001)");
    let lake = Lake::with(Catchment::builder().config(SessionConfig::new().with_target_partitions(1))).await;
    let repeated = lake.write(&ending_with(17), |pond, rows| pond.merge_table("u", rows).pk("id")).await;
    refused(repeated, Data, "(id) = (17) appears twice");
    assert_eq!(lake.merge("t", &ending_with(-1)).await.added, 300001);
    assert_eq!(lake.info("t").await.files, 2);
    assert_eq!(lake.upsert("t", "FROM (VALUES (-1), (0), (299999), (300000)) AS t(id)").await.added, 1);
}
