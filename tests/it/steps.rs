//! `top`, `union_all` and `distinct`, and asking a trickle about itself.

use millpond::ErrorKind;
use millpond::datafusion::prelude::col;
use millpond::prelude::*;

use crate::lake::{Lake, refused};

#[tokio::test(flavor = "multi_thread")]
async fn top_scans_only_when_its_reserve_runs_out() {
    let lake = Lake::new().await;
    let view = |pond: &Pond| pond.trickle("t").select("id / 4 AS n").top(6, "n * 2 DESC").merge("v").keyless();
    let query = "SELECT id / 4 AS n FROM p.t ORDER BY n DESC LIMIT 6";
    lake.merge("t", "SELECT value AS id FROM range(20000)").await;
    lake.check(view, "first_run", query).await;
    // The 70 rows that it holds end amid the copies of one.
    for (predicate, scans) in
        [("id IN (5, 19999)", false), ("id BETWEEN 19928 AND 19930", false), ("id > 19937", false), ("id > 19933", true)]
    {
        lake.delete("t", predicate).await;
        assert_eq!(lake.check(view, "incremental", query).await.rows_read > 10_000, scans, "{predicate}");
    }
    lake.upsert("t", "SELECT value AS id FROM range(30000, 30500)").await;
    assert!(lake.check(view, "incremental", query).await.rows_read < 1000);
}

#[tokio::test]
async fn an_order_is_spelt_as_in_a_query() {
    let lake = Lake::new().await;
    lake.merge("t", "FROM (VALUES (1, 5), (2, NULL), (3, 9)) AS t(id, n)").await;
    let orders: [(millpond::OrderBy, _); 4] = [
        ("N".into(), "1 5"),
        ("2 DESC".into(), "2 NULL"),
        ("n DESC NULLS LAST".into(), "3 9"),
        (col("n").sort(false, false).into(), "3 9"),
    ];
    for (order, first) in orders {
        lake.refresh(|pond| pond.trickle("t").top(1, order).merge("v")).await.unwrap();
        assert_eq!(lake.rows("FROM p.v").await, [first]);
    }
    for (order, words) in [("3", "no column number 3"), ("m", "step 1 (top): there is no column m"), ("", "Expected")] {
        refused(lake.refresh(|pond| pond.trickle("t").top(1, order).merge("v")).await, ErrorKind::Plan, words);
    }
}

#[tokio::test]
async fn a_union_needs_the_same_names_and_like_types() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT 1 AS id, 'a' AS s").await;
    let with =
        |list: &'static str| move |pond: &Pond| pond.trickle("t").union_all(pond.trickle("t").select(list)).distinct().merge("v");
    lake.check(with("s AS S, CAST(id AS INT) AS id"), "first_run", "FROM p.t").await;
    for (list, words) in
        [("id", "no column s"), ("*, 1 AS more", "only the other rows have the column more"), ("id, 1 AS s", "s is Utf8 here")]
    {
        refused(lake.refresh(with(list)).await, ErrorKind::Plan, words);
    }
}

#[tokio::test]
async fn a_trickle_describes_itself_without_running() {
    let lake = Lake::new().await;
    lake.merge("line", "SELECT 1 AS id, 1 AS item, 2 AS n").await;
    lake.merge("item", "SELECT 1 AS id, 'tea' AS kind").await;
    let describe = |pond: Pond| async move {
        let totals =
            pond.trickle("line").filter("n > 0").left_join(pond.trickle("item"), ("item", "id")).mutate([("twice", "n * 2")]);
        let totals = totals.aggregate("kind", [agg::max("twice")]).top(3, "max_twice DESC");
        refused(totals.filter("nothing").schema().await, ErrorKind::Plan, "step 6 (filter)");
        assert!(totals.filter("random() < 2").explain().await?.contains("random() cannot be maintained"));
        let described = (totals.schema().await?, totals.explain().await?);
        pond.delete_from("line", "true").await.map(|_| described)
    };
    let (schema, explained) = lake.catchment.transaction("p", describe).await.unwrap();
    assert_eq!(
        schema.fields().iter().map(|field| format!("{} {}", field.name(), field.data_type())).collect::<Vec<_>>(),
        ["kind Utf8", "max_twice Int64"]
    );
    let expected = "\
Top 3 in order of max_twice DESC, kind: applies the change; keeps the first rows and a reserve
  ! scans the state of the Aggregate below when the reserve runs out
  Aggregate max(twice) by kind: folds the change in, and rereads a group that loses its extreme; keeps a row for each group
    ! scans line to reread a group, if a key is NULL
    Compute n * 2 AS twice: applies to the change
      Join left on item = id: looks up the changed keys, and whether each still has a match
        Filter n > 0: applies to the change
          Scan line (item, n): reads the table's change feed
        Scan item (id, kind): reads the table's change feed
";
    assert_eq!(explained, expected);
}
