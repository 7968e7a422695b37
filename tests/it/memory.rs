//! Under a memory limit, large work spills, a view finds another way, and what can do neither is refused.

use millpond::ErrorKind::{Data, Limit};
use millpond::prelude::*;
use millpond::{Error, PondCode, Ripple};

use crate::lake::{Lake, lines, refused};

#[tokio::test]
async fn a_query_that_cannot_fit_is_a_limit_error() {
    let catchment = Catchment::builder().memory_limit(1 << 20).in_memory();
    let rows = catchment.query("SELECT count(*) FROM range(2000000) a JOIN range(2000000) b USING (value)").await.unwrap();
    refused(rows.to_structs::<(i64,)>().await, Limit, "memory");
}

#[tokio::test(flavor = "multi_thread")]
async fn tables_larger_than_the_limit_are_sorted_joined_and_maintained() {
    // Each table takes 80 MB, and comes out of order.
    let lake = Lake::with(Catchment::builder().memory_limit(64 << 20)).await;
    for table in ["a", "b"] {
        lake.merge(table, "SELECT value * 7 % 80021 AS id, rpad(CAST(value AS TEXT), 1000, 'x') AS text FROM range(80021)").await;
    }
    let view = |pond: &Pond| pond.trickle_sql("SELECT a.id, a.text = b.text AS same FROM a JOIN b USING (id)").merge("v");
    assert_eq!(lake.refresh(view).await.unwrap().added, 80021);
    lake.upsert("a", "SELECT 5 AS id, 'other' AS text").await;
    lake.check(view, "incremental", "SELECT value, value <> 5 FROM range(80021)").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_that_multiplies_past_the_limit_is_taken_in_slices_or_recomputed() {
    let lake = Lake::with(Catchment::builder().memory_limit(64 << 20)).await;
    lake.merge("b", "SELECT value AS id, 1 AS k FROM range(1500)").await;
    // A slice cannot look up its own table.
    for (other, way) in [("b", "incremental"), ("a", "over_memory")] {
        lake.merge("a", "SELECT value AS id, -value AS k FROM range(1500)").await;
        let query = format!("SELECT sum(x.id + y.id) AS n FROM p.a x JOIN p.{other} y USING (k)");
        let view = |pond: &Pond| pond.trickle_sql(query.replace("p.", "")).p(1.0).merge("v");
        lake.refresh(view).await.unwrap();
        lake.upsert("a", "SELECT id, 1::BIGINT AS k FROM a").await;
        lake.check(view, way, "SELECT 1500::BIGINT * 1500 * 1499").await;
        lake.delete("a", "id = 0").await;
        lake.check(view, "incremental", &query).await;
    }
}

const LIMIT: usize = 16 << 20;

/// Rows of a kilobyte, so that 5,000 of them are over a quarter of the limit.
fn wide(from: u32, to: u32) -> String {
    format!(
        "SELECT value AS id, value % 3 AS k, value * 7 % 5003 + {from} * 20 AS at, rpad(value::TEXT, 1000, 'x') AS text FROM range({from}, {to})"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_too_large_to_be_counted_against_p_is_recomputed() {
    let lake = Lake::with(Catchment::builder().memory_limit(LIMIT)).await;
    lake.merge("t", &wide(0, 12_000)).await;
    let view = |pond: &Pond| pond.trickle_sql("SELECT sum(k) AS n FROM t").p(0.3).merge("v");
    lake.refresh(view).await.unwrap();
    for (ivm, reason) in [(true, "over_memory"), (false, "requested")] {
        for part in 0..4 {
            lake.catchment.execute(&format!("UPDATE p.t SET k = k + 1 WHERE id % 12 = {part}")).await.unwrap();
        }
        lake.check(|pond| view(pond).ivm(ivm), reason, "SELECT sum(k) FROM p.t").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn any_table_that_loads_can_be_changed_whole_and_a_view_follows() {
    let mut lake = Lake::with(Catchment::builder().memory_limit(LIMIT)).await;
    lake.merge("t", &wide(0, 6000)).await;
    lake.merge("d", "SELECT value AS id, 'n' || value AS name FROM range(9)").await;
    let view = |pond: &Pond| pond.trickle_sql("SELECT t.id, text, name FROM t JOIN d ON k = d.id").p(1.0).merge("v");
    lake.refresh(view).await.unwrap();
    let moved = |by: u32| format!("SELECT * REPLACE (k + {by} AS k) FROM ({})", wide(0, 6000));
    for step in 1..=5 {
        match step {
            1 => drop(lake.catchment.execute("UPDATE p.t SET k = k + 1").await.unwrap()),
            2 => drop(lake.upsert("t", &moved(2)).await),
            3 => drop(lake.merge("t", &moved(3)).await),
            4 => {
                let change = format!("SELECT *, -1 AS _duckstring_d FROM t UNION ALL SELECT *, 1 FROM ({})", moved(4));
                lake.write(&change, |pond, rows| pond.apply_zset("t", rows)).await.unwrap();
            }
            _ => {
                let twice = |pond: Pond| async move {
                    pond.execute("UPDATE t SET k = k + 3").await?;
                    pond.execute("UPDATE t SET k = k - 2").await
                };
                lake.catchment.transaction("p", twice).await.unwrap();
            }
        }
        lake.reopen().await;
        let report = lake.check(view, "incremental", &format!("SELECT id, text, 'n' || k FROM ({})", moved(step))).await;
        assert_eq!((report.added, report.retracted), (6000, 6000));
    }
    // Short rows that replace long ones.
    assert_eq!(lake.upsert("t", "SELECT id, k, \"at\", '' AS text FROM t").await.retracted, 6000);

    lake.append("log", &wide(0, 6000)).await;
    lake.catchment.execute("UPDATE p.log SET k = k + 1").await.unwrap();
    assert_eq!(lake.rows("FROM p.log").await, lake.rows(&moved(1)).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_that_two_far_apart_slices_add_is_still_refused() {
    let lake = Lake::with(Catchment::builder().memory_limit(LIMIT)).await;
    lake.merge("t", &wide(0, 6000)).await;
    refused(lake.catchment.execute("UPDATE p.t SET id = id % 5999 + 10000").await, Data, "(id) = (10000) appears twice");
    assert_eq!(lake.rows("SELECT max(id) FROM p.t").await, ["5999"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn long_values_come_in_short_batches() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, repeat(md5(value::TEXT), 1000) AS text FROM range(1000)").await;
    let small = Catchment::builder().memory_limit(LIMIT).open(lake.path("")).await.unwrap();
    let read = |pond: Pond| async move {
        for table in ["p.t", "outside.t"] {
            for rest in ["", "WHERE id % 7 > 0", "JOIN (VALUES (0), (1)) AS d(k) ON id % 2 = k"] {
                let batches = pond.sql(&format!("FROM {table} {rest}")).await?.collect().await?;
                let lengths = || batches.iter().map(|batch| batch.num_rows());
                assert!(lengths().sum::<usize>() > 800 && lengths().all(|rows| rows * 32_000 < LIMIT / 16), "{table} {rest}");
            }
        }
        Result::<_>::Ok(())
    };
    let code = PondCode::new("q", "1.0.0").with_source("p", "0.0.0").with_delta_source("outside", lake.path("p/v0"));
    small.deploy(code.with_ripple(Ripple::new("read", read))).await.unwrap();
    assert_eq!(small.run("q").await.unwrap().ripples.len(), 1);
}

#[tokio::test]
async fn a_value_that_cannot_fit_is_refused_before_it_is_made() {
    let catchment = Catchment::builder().memory_limit(LIMIT).in_memory();
    for value in [
        "range(n)",
        "repeat('x', n)",
        "lpad('', n, 'x')",
        "range(TIMESTAMP '2000-01-01', TIMESTAMP '2001-01-01', n * INTERVAL '1 millisecond')",
    ] {
        let rows = catchment.query(&format!("SELECT {value} FROM (SELECT value + 10000 AS n FROM range(2000))")).await.unwrap();
        refused(rows.collect().await.map(drop).map_err(Error::from), Limit, "memory limit");
    }
}

/// Refreshes an append output after some changes, under the limit and with room to spare. Both have to end with the same rows.
async fn appends_alike(view: fn(&Pond) -> Trickle, way: &str, change: impl AsyncFn(&Lake)) {
    let mut outcomes = Vec::new();
    for (limit, way) in [(LIMIT, way), (1 << 30, "incremental")] {
        let mut lake = Lake::new().await;
        lake.merge("t", &wide(0, 10)).await;
        lake.merge("d", "SELECT value AS id, 'name' AS name FROM range(2)").await;
        lake.write(&wide(0, 10), |pond, rows| pond.append_table("log", rows).retain_n(1)).await.unwrap();
        let terminal = |pond: &Pond| view(pond).append("v").fail_on_conflict(false);
        lake.refresh(terminal).await.unwrap();
        lake.append("log", &wide(10, 20)).await;
        lake.refresh(terminal).await.unwrap();
        change(&lake).await;
        lake.catchment = Catchment::builder().memory_limit(limit).open(lake.path("")).await.unwrap();
        let report = lake.refresh(terminal).await.unwrap();
        assert_eq!(report.reason.map_or_else(|| report.strategy.unwrap().to_string(), |reason| reason.to_string()), way);
        lake.reopen().await;
        lake.append("log", &wide(90_000, 90_003)).await;
        lake.upsert("t", &wide(90_000, 90_003)).await;
        assert_eq!(lake.refresh(terminal).await.unwrap().reason, None);
        let mut dropped = lake.catchment.query("FROM p.v__droplog").await.unwrap();
        dropped = dropped.drop_columns(&["_duckstring_f"]).unwrap();
        outcomes.push((lake.rows("FROM p.v").await, lines(dropped).await));
    }
    assert!(outcomes[0] == outcomes[1] && !outcomes[0].0.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_append_output_takes_a_large_change_in_slices() {
    let churn = async |lake: &Lake| {
        lake.upsert("t", &wide(5, 5005)).await;
        lake.delete("t", "id % 100 = 7").await;
        lake.upsert("d", "FROM (VALUES (1, 'renamed'), (2, 'late')) AS t(id, name)").await;
    };
    appends_alike(|pond| pond.trickle("t").filter("k > 0"), "incremental", churn).await;
    appends_alike(|pond| pond.trickle_sql("SELECT t.id, text, name FROM t JOIN d ON k = d.id"), "incremental", churn).await;
    appends_alike(|pond| pond.trickle_sql("SELECT k, sum(length(text)) AS n FROM t GROUP BY k"), "incremental", churn).await;
    appends_alike(
        |pond| pond.trickle_sql("SELECT id, rank() OVER (PARTITION BY k ORDER BY text) AS n FROM t"),
        "over_memory",
        churn,
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn running_totals_go_on_from_rows_that_their_source_has_let_expire() {
    let one_run = async |lake: &Lake| drop(lake.append("log", &wide(20, 5020)).await);
    appends_alike(|pond| pond.trickle("log").along("at").accumulate("k", [acc::sum("id")]), "incremental", one_run).await;
    let many_runs = async |lake: &Lake| {
        for run in 0..5 {
            lake.append("log", &wide(20 + run * 1000, 1020 + run * 1000)).await;
        }
    };
    let by_a_computed_column =
        |pond: &Pond| pond.trickle("log").select("id, k, text, id * 2 AS at").along("at").accumulate("k", [acc::count()]);
    appends_alike(by_a_computed_column, "incremental", many_runs).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn read_delta_gives_the_whole_table_in_place_of_a_change_that_does_not_fit() {
    let lake = Lake::with(Catchment::builder().memory_limit(LIMIT)).await;
    for (to, is_full) in [(1, true), (2, false), (5000, true)] {
        lake.merge("t", &wide(0, to)).await;
        assert_eq!(
            lake.catchment.transaction("q", |pond| async move { Ok(pond.read_delta("p.t").await?.is_full()) }).await.unwrap(),
            is_full
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn groups_whose_states_do_not_fit_are_folded_in_parts() {
    let lake = Lake::with(Catchment::builder().memory_limit(LIMIT)).await;
    lake.merge("t", "SELECT value AS id, nullif(value * 7919 % 60013, 3) AS k, value % 1009 AS v FROM range(200000)").await;
    let query = "SELECT k, 'a long name ' || k % 2 AS name, count(*) AS n, sum(v) AS v, max(v) AS most FROM p.t GROUP BY k";
    let view = |pond: &Pond| pond.trickle_sql(query.replace("p.", "")).merge("v").keyless();
    lake.refresh(view).await.unwrap();
    lake.delete("t", "v = 1008").await;
    assert_eq!(lake.refresh(view).await.unwrap().reason, None);
    assert!(
        lake.rows("FROM p.v").await == lines(Catchment::open(lake.path("")).await.unwrap().query(query).await.unwrap()).await
    );
}
