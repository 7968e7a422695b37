//! The append terminal: conflicts, the droplog, the shortcut, and starting again.

use millpond::prelude::*;
use millpond::{Append, ErrorKind};

use crate::lake::{Lake, refused};

fn copy(pond: &Pond) -> Append {
    pond.trickle("t").append("v")
}

async fn copied() -> Lake {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, value AS n FROM range(3)").await;
    lake.check(copy, "first_run", "FROM p.t").await;
    lake
}

#[tokio::test]
async fn a_conflict_fails_until_it_is_mended() {
    let lake = copied().await;
    lake.upsert("t", "FROM (VALUES (1, 77), (5, 5)) AS t(id, n)").await;
    refused(lake.refresh(copy).await, ErrorKind::Data, "(id, n) = (1, 77) has a key that is stored with other values");
    lake.delete("t", "id = 1").await;
    refused(lake.refresh(copy).await, ErrorKind::Data, "(id, n) = (1, 1) has left the result");
    // Far more than `p` allows has changed by now.
    lake.upsert("t", "SELECT value AS id, value AS n FROM range(50)").await;
    lake.check(copy, "incremental", "FROM p.t").await;
}

#[tokio::test]
async fn dropped_conflicts_are_logged() {
    let lake = copied().await;
    assert_eq!(lake.rows("SELECT id, _duckstring_d, _duckstring_f FROM p.v__droplog").await, [""; 0]);
    lake.merge("t", "FROM (VALUES (0, 0), (1, 77), (5, 5)) AS t(id, n)").await;
    let kept = "VALUES (0, 0), (1, 1), (2, 2), (5, 5)";
    lake.check(|pond| copy(pond).fail_on_conflict(false), "incremental", kept).await;
    assert_eq!(lake.rows("SELECT * EXCLUDE (_duckstring_f) FROM p.V__DROPLOG").await, ["1 1 -1", "1 77 1", "2 2 -1"]);
    // A row that comes back as it was stored is skipped.
    lake.upsert("t", "SELECT 2 AS id, 2 AS n").await;
    assert_eq!(lake.check(copy, "incremental", kept).await.added, 0);
    lake.delete("t", "id = 0").await;
    lake.check(|pond| copy(pond).fail_on_conflict(false).log_drops(false), "incremental", kept).await;
    assert_eq!(lake.info("v__droplog").await.rows, 3);
}

#[tokio::test]
async fn a_recompute_adds_only_what_is_missing() {
    for is_keyed in [true, false] {
        let lake = Lake::new().await;
        let view = move |pond: &Pond| {
            if is_keyed { copy(pond).pk("id") } else { pond.trickle("t").select("id / 2 AS half").append("v") }
        };
        for (range, way, expected) in [("0, 3", "first_run", "range(3)"), ("2, 5", "source_replaced", "range(5)")] {
            lake.write(&format!("SELECT value AS id FROM range({range})"), |pond, rows| pond.write_table("t", rows))
                .await
                .unwrap();
            lake.check(view, way, &format!("SELECT value / {} FROM {expected}", if is_keyed { 1 } else { 2 })).await;
        }
    }
}

#[tokio::test]
async fn a_conflict_after_a_new_definition_names_rebuild() {
    let lake = copied().await;
    let doubled = |pond: &Pond| pond.trickle("t").mutate([("n", "n * 2")]).append("v");
    refused(lake.refresh(doubled).await, ErrorKind::Data, "its definition has changed, so rebuild");
    refused(lake.refresh(|pond| pond.trickle("t").select("id").append("v")).await, ErrorKind::Plan, "rebuild");
    let reader = |pond: &Pond| pond.trickle("v").merge("reader");
    lake.refresh(reader).await.unwrap();

    assert_eq!(lake.catchment.rebuild("p.v").await.unwrap().writes[0].retracted, 3);
    refused(lake.catchment.query("FROM p.v").await, ErrorKind::Missing, "p.v");
    lake.check(doubled, "first_run", "SELECT id, n * 2 FROM p.t").await;
    assert_eq!(lake.refresh(reader).await.unwrap().reason, Some(millpond::Reason::SourceReplaced));
    refused(lake.catchment.rebuild("p.t").await, ErrorKind::Plan, "it is not a view's table");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rebuild_and_its_terminal_can_share_a_run() {
    let lake = copied().await;
    lake.delete("t", "id = 1").await;
    lake.catchment.transaction("p", |pond| async move { pond.rebuild("v").await.and(copy(&pond).await) }).await.unwrap();
    assert_eq!(lake.rows("FROM p.v").await, ["0 0", "2 2"]);
    assert_eq!(crate::delta::rows(&lake, "v").await.len(), 2);
}

#[tokio::test]
async fn a_new_column_is_null_in_the_rows_so_far() {
    let lake = copied().await;
    lake.merge("t", "SELECT value AS id, value AS n, CASE WHEN value > 2 THEN 'new' END AS note FROM range(5)").await;
    assert_eq!(lake.check(copy, "source_replaced", "FROM p.t").await.added, 2);
}

#[tokio::test]
async fn the_shortcut_skips_a_changed_dimension_but_not_a_late_one() {
    let lake = Lake::new().await;
    let view = |pond: &Pond| {
        let joined = pond.trickle("fact").join(pond.trickle("dim"), ("k", "id")).select("fact.id, label");
        joined.append("v").fail_on_conflict(false).log_drops(false)
    };
    lake.merge("fact", "SELECT value AS id, CAST(value = 0 AS BIGINT) AS k FROM range(500)").await;
    lake.merge("dim", "SELECT 0 AS id, 'old' AS label").await;
    lake.refresh(view).await.unwrap();
    lake.merge("dim", "FROM (VALUES (0, 'new'), (1, 'late')) AS t(id, label)").await;
    lake.upsert("fact", "SELECT 500 AS id, 0 AS k").await;
    let expected = "SELECT value, CASE value WHEN 0 THEN 'late' WHEN 500 THEN 'new' ELSE 'old' END FROM range(501)";
    assert!(lake.check(view, "incremental", expected).await.rows_read < 10);
}
