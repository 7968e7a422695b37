//! What the slow twin does not reach: names, reasons, errors and exactness.

use millpond::ErrorKind::{Data, Limit, Missing, Plan};
use millpond::datafusion::prelude::{col, lit};
use millpond::prelude::*;
use millpond::{Merge, Strategy};

use crate::lake::{Lake, refused};

async fn hundred() -> Lake {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, value % 5 AS k, value + 1 AS v FROM range(100)").await;
    lake.merge("d", "SELECT value AS id, value AS k, 'n' || value AS \"Name\" FROM range(1, 7)").await;
    lake
}

async fn bump(lake: &Lake, rows: u32) {
    lake.upsert("t", &format!("SELECT id, k, v + 1 AS v FROM t WHERE id < {rows}")).await;
}

fn totals(pond: &Pond) -> Merge {
    pond.trickle("t").p(0.3).group_by("k").aggregate([agg::sum("v")]).merge("v")
}

const TOTALS: &str = "SELECT k, sum(v) FROM p.t GROUP BY k";

#[tokio::test]
async fn each_recompute_has_its_reason_and_leaves_state_to_go_on_from() {
    let lake = hundred().await;
    let goes_on = async || {
        bump(&lake, 1).await;
        lake.check(totals, "incremental", TOTALS).await;
        lake.check(totals, "unchanged", TOTALS).await;
    };
    lake.check(totals, "first_run", TOTALS).await;
    goes_on().await;
    bump(&lake, 31).await;
    lake.check(totals, "over_threshold", TOTALS).await;
    goes_on().await;
    lake.check(|pond| totals(pond).ivm(false), "requested", TOTALS).await;
    goes_on().await;
    lake.delete("v", "k = 0").await;
    lake.check(totals, "output_modified", TOTALS).await;
    goes_on().await;
    lake.write("SELECT 1 AS other", |pond, rows| pond.write_table("v", rows)).await.unwrap();
    lake.check(totals, "output_modified", TOTALS).await;
    lake.merge("t", "SELECT id, k, v * 0.5 AS v FROM t").await;
    lake.check(totals, "source_replaced", TOTALS).await;
    goes_on().await;
    lake.check(|pond| pond.trickle("t").select("id").merge("v"), "definition_changed", "SELECT id FROM p.t").await;
    lake.check(totals, "definition_changed", TOTALS).await;
    goes_on().await;
}

#[tokio::test]
async fn the_threshold_counts_each_changed_key_once() {
    let lake = hundred().await;
    lake.refresh(totals).await.unwrap();
    for _ in 0..3 {
        bump(&lake, 30).await;
    }
    lake.check(totals, "incremental", TOTALS).await;
    bump(&lake, 20).await;
    lake.delete("t", "id >= 89").await;
    lake.check(totals, "over_threshold", TOTALS).await;
}

#[tokio::test]
async fn a_new_key_writes_only_the_difference() {
    let lake = hundred().await;
    lake.refresh(|pond| pond.trickle("t").select("k, id % 2 AS odd").merge("v").keyless()).await.unwrap();
    let groups = |pond: &Pond| pond.trickle("t").filter("id < 5").select("k, id % 2 AS odd").merge("v").pk("k");
    let report = lake.check(groups, "definition_changed", "SELECT k, id % 2 FROM p.t WHERE id < 5").await;
    assert_eq!((report.added, report.retracted, lake.info("v").await.pk), (0, 95, Some(vec!["k".to_owned()])));
}

#[tokio::test]
async fn spacing_and_options_are_not_part_of_the_definition() {
    let lake = hundred().await;
    let query = "SELECT * FROM p.t WHERE v > 1 AND k = 2";
    lake.check(|pond| pond.trickle("t").filter("v > 1 AND k = 2").merge("v"), "first_run", query).await;
    lake.check(|pond| pond.trickle("t").p(0.9).filter("v>1  and k=2 -- why").merge("v").strict(), "unchanged", query).await;
}

#[tokio::test]
async fn expressions_that_differ_only_in_grouping_are_different_definitions() {
    let lake = hundred().await;
    let view = |x| move |pond: &Pond| pond.trickle("t").mutate([("v", x)]).merge("v");
    lake.check(view((col("v") - col("k")) - lit(1i64)), "first_run", "SELECT id, k, v - k - 1 FROM p.t").await;
    lake.check(view(col("v") - (col("k") - lit(1i64))), "definition_changed", "SELECT id, k, v - k + 1 FROM p.t").await;
}

#[tokio::test]
async fn a_random_plan_or_an_append_of_the_clock_is_recomputed_or_refused() {
    let lake = hundred().await;
    let stamped = |pond: &Pond| pond.trickle("d").select("id, now() AS f, random() AS r").merge("v");
    refused(lake.refresh(|pond| stamped(pond).strict()).await, Plan, "random()");
    refused(lake.refresh(|pond| pond.trickle("d").select("id, now() AS f").append("w").strict()).await, Plan, "now()");
    lake.refresh(stamped).await.unwrap();
    let run = lake.catchment.transaction("p", |pond| async move { Ok((stamped(&pond).await?.report().clone(), pond.f())) });
    let (report, f) = run.await.unwrap();
    assert_eq!((report.reason, report.added), (Some(millpond::Reason::NotIncremental), 6));
    assert_eq!(lake.rows("SELECT DISTINCT epoch_us(f) FROM p.v").await, [f.timestamp_micros().to_string()]);
}

#[tokio::test]
async fn columns_go_by_alias_position_table_or_any_letter_case() {
    let lake = hundred().await;
    let view = |pond: &Pond| {
        let joined = pond.trickle("t").alias("o").full_join(pond.trickle("d"), "k");
        joined
            .filter(col("V").is_null().or(col("o.v").lt(lit(3))))
            .select("K, o.k AS own, s1.id AS other, name, d.* EXCLUDE (k, id, name)")
    };
    let query = "SELECT coalesce(t.k, d.k), t.k, d.id, name FROM p.t FULL JOIN p.d ON t.k = d.k WHERE v IS NULL OR v < 3";
    lake.check(|pond| view(pond).merge("v").keyless(), "first_run", query).await;
    assert_eq!(lake.columns("v").await, ["k Int64", "own Int64", "other Int64", "Name Utf8"]);
}

#[tokio::test]
async fn a_key_is_inferred_where_the_steps_keep_one() {
    let lake = hundred().await;
    type View = fn(Trickle, Trickle) -> Trickle;
    let views: [(View, &[&str]); 5] = [
        (|t, _| t.filter("v > 1").select("v, id AS renamed"), &["renamed"]),
        (|t, d| t.left_join(d, ("k", "id")).select("s0.id, name"), &["id"]),
        (|t, d| d.join(t.select("id AS line, k"), "k"), &["id", "line"]),
        (|t, d| d.anti_join(t, "k"), &["id"]),
        (|t, _| t.aggregate((), [agg::count()]), &[]),
    ];
    for (view, key) in views {
        lake.refresh(|pond| view(pond.trickle("t"), pond.trickle("d")).merge("v")).await.unwrap();
        assert_eq!(lake.info("v").await.pk.unwrap(), key);
    }
}

#[tokio::test]
async fn a_mistake_names_its_step_and_writes_nothing() {
    let lake = hundred().await;
    type View = fn(Trickle, Trickle) -> Trickle;
    let views: [(View, &str); 14] = [
        (|t, _| t.alias("x").filter("nope > 1"), "step 2 (filter): there is no column nope; the columns are x.id, x.k, x.v"),
        (|_, d| d.filter("\"na me\" = ''"), "no column \"na me\""),
        (|t, _| t.filter("v +"), "Expected: an expression"),
        (|t, _| t.filter("v; DROP TABLE t"), "Expected: EOF"),
        (|t, _| t.filter("v"), "true or false"),
        (|t, _| t.select("sum(v)"), "cannot hold the aggregate sum"),
        (|t, _| t.filter("v IN (SELECT 1)"), "subquery"),
        (|t, _| t.select("k, v"), "needs a key"),
        (|t, _| t.mutate([("id", "id + 1")]), "needs a key"),
        (|t, d| t.join(d, "k"), "two columns are called id"),
        (|t, d| t.join(d, "k").select("id"), "could be s0.id or s1.id"),
        (|t, d| t.join(d, "v"), "step 1 (join): on the right: there is no column v"),
        (|_, d| d.aggregate("k", [agg::sum("Name")]), "sum(Name): it takes an integer"),
        (|t, _| t.p(f64::NAN), "from 0 to 1"),
    ];
    for (view, words) in views {
        refused(lake.refresh(|pond| view(pond.trickle("t"), pond.trickle("d")).merge("v")).await, Plan, words);
    }
    refused(lake.refresh(|pond| pond.trickle("t").merge("t")).await, Plan, "its own table");
    refused(lake.refresh(|pond| pond.trickle("shop.nothing").merge("v")).await, Missing, "shop.nothing");
    assert_eq!(lake.catchment.tables().await.unwrap().len(), 2);
}

#[tokio::test]
async fn the_longest_definition_runs_and_a_longer_one_is_refused() {
    let lake = hundred().await;
    let steps = |count| move |pond: &Pond| (0..count).fold(pond.trickle("t"), |rows, _| rows.mutate([("v", "v + 1")])).merge("v");
    let joins = |pond: &Pond| {
        (0..50).fold(pond.trickle("t"), |rows, _| rows.left_join(pond.trickle("d").select("id AS k"), "k")).merge("v")
    };
    let terms = |count| move |pond: &Pond| pond.trickle("t").mutate([("v", vec!["v"; count].join(" + "))]).merge("v");
    for (view, query) in [
        (&steps(100) as &(dyn Fn(&Pond) -> Merge + Sync), "SELECT id, k, v + 100 FROM p.t"),
        (&joins, "FROM p.t"),
        (&terms(100), "SELECT id, k, v * 100 FROM p.t"),
    ] {
        lake.refresh(view).await.unwrap();
        bump(&lake, 2).await;
        lake.delete("d", &format!("id = {}", lake.rows("SELECT min(id) FROM p.d").await[0])).await;
        lake.check(view, "incremental", query).await;
    }
    refused(lake.refresh(steps(101)).await, Limit, "100 steps");
    refused(lake.refresh(terms(100_000)).await, Limit, "at most");
}

#[tokio::test]
async fn a_bad_row_fails_both_ways_until_it_is_mended() {
    let lake = hundred().await;
    for (expression, bad, words) in [("1000 / v", 0, "zero"), ("v * 2", i64::MAX, "verflow"), ("-v", i64::MIN, "verflow")] {
        let view = |pond: &Pond| pond.trickle("t").mutate([("v", expression)]).merge("v");
        lake.refresh(view).await.unwrap();
        lake.upsert("t", &format!("SELECT 7 AS id, 0 AS k, {bad} AS v")).await;
        lake.delete("t", &format!("id = {}", lake.rows("SELECT max(id) FROM p.t").await[0])).await;
        let before = lake.info("v").await;
        refused(lake.refresh(view).await, Data, words);
        refused(lake.refresh(|pond| view(pond).ivm(false)).await, Data, words);
        assert_eq!(lake.info("v").await, before);
        lake.upsert("t", "SELECT 7 AS id, 0 AS k, 3 AS v").await;
        lake.check(view, "incremental", &format!("SELECT id, k, {expression} FROM p.t")).await;
    }
}

#[tokio::test]
async fn a_row_that_an_earlier_step_removes_cannot_fail_a_later_one() {
    let lake = hundred().await;
    type View = fn(Trickle, Trickle) -> Trickle;
    let views: [(View, &str); 4] = [
        (|t, _| t.filter("k <> 0").filter("10 / k > 2").select("id"), "SELECT id FROM p.t WHERE k IN (1, 2, 3)"),
        (|t, _| t.filter("k <> 0").select("k, 12 / k AS q"), "SELECT k, 12 / nullif(k, 0) FROM p.t WHERE k > 0"),
        (|t, d| t.semi_join(d, "k").filter("10 / k > 2").select("id"), "SELECT id FROM p.t WHERE k IN (1, 2, 3)"),
        (|t, d| t.join(d, "k").select("v, 10 / s0.k AS q").filter("q > 4").select("v"), "SELECT v FROM p.t WHERE k IN (1, 2)"),
    ];
    for (view, query) in views {
        let view = |pond: &Pond| view(pond.trickle("t"), pond.trickle("d")).merge("v").keyless();
        lake.refresh(view).await.unwrap();
        bump(&lake, 6).await;
        lake.check(view, "incremental", query).await;
        lake.check(|pond| view(pond).ivm(false), "requested", query).await;
    }
}

#[tokio::test]
async fn sums_are_exact_or_fail() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT 1 AS id, 7 AS k, 9007199254740993 AS v").await;
    let totals = |pond: &Pond| pond.trickle("t").p(1.0).aggregate("k", [agg::sum("v")]).merge("v");
    lake.refresh(totals).await.unwrap();
    lake.upsert("t", "SELECT 2 AS id, 7 AS k, 9223372036854775807 AS v").await;
    refused(lake.refresh(totals).await, Data, "the group (7): overflow");
    refused(lake.refresh(|pond| totals(pond).ivm(false)).await, Data, "overflow");
    lake.upsert("t", "SELECT 3 AS id, 7 AS k, -9223372036854775807 AS v").await;
    lake.check(totals, "incremental", "SELECT 7, 9007199254740993").await;
}

#[tokio::test]
async fn a_float_sum_has_the_same_bits_whatever_its_history() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, 0.1::DOUBLE AS x FROM range(10)").await;
    let view = |pond: &Pond| pond.trickle("t").aggregate((), [agg::sum("x"), agg::mean("x"), agg::max("x")]).merge("v");
    lake.refresh(view).await.unwrap();
    for visitor in ["1e16", "-1e300", "CAST('inf' AS DOUBLE)", "CAST('NaN' AS DOUBLE)", "5e-324"] {
        lake.upsert("t", &format!("SELECT 99 AS id, {visitor} AS x")).await;
        assert_eq!(lake.refresh(view).await.unwrap().strategy, Some(Strategy::Incremental));
        lake.delete("t", "id = 99").await;
        lake.check(view, "incremental", "SELECT 1.0 AS sum, 0.1 AS mean, 0.1 AS max").await;
    }
    assert_eq!(lake.refresh(|pond| view(pond).ivm(false)).await.unwrap().added, 0);
}

#[tokio::test]
async fn an_emptied_group_disappears_but_the_total_stays() {
    let lake = hundred().await;
    let total = |pond: &Pond| pond.trickle("t").p(1.0).aggregate((), [agg::count(), agg::min("v")]).merge("total");
    lake.refresh(totals).await.unwrap();
    lake.refresh(total).await.unwrap();
    lake.delete("t", "k = 3").await;
    assert_eq!(lake.check(totals, "incremental", TOTALS).await.added, 0);
    lake.delete("t", "true").await;
    assert_eq!(lake.refresh(total).await.unwrap().strategy, Some(Strategy::Incremental));
    assert_eq!(lake.rows("FROM p.total").await, ["0 NULL"]);
}

#[tokio::test]
async fn a_chain_goes_on_from_a_terminal_in_the_same_run() {
    let lake = hundred().await;
    let chain = |pond: Pond| async move {
        let named = pond.trickle("t").join(pond.trickle("d").select("k, name"), "k").merge("named").keyless().await?;
        Ok(named.aggregate("Name", [agg::max("v")]).merge("v").await?.report().strategy)
    };
    lake.catchment.transaction("p", chain).await.unwrap();
    lake.delete("d", "k = 2").await;
    lake.delete("t", "id = 99").await;
    assert_eq!(lake.catchment.transaction("p", chain).await.unwrap(), Some(Strategy::Incremental));
    assert_eq!(lake.rows("FROM p.v").await, ["n1 97", "n3 99", "n4 95"]);
}

#[tokio::test]
async fn a_new_trickle_takes_over_only_an_empty_table_of_its_kind_and_key() {
    let lake = hundred().await;
    lake.append("log", "SELECT 1 AS id").await;
    lake.merge("v", "SELECT 500 AS id").await;
    refused(lake.refresh(|pond| pond.trickle("t").merge("log")).await, Plan, "its kind is append, not merge");
    refused(lake.refresh(|pond| pond.trickle("t").append("v")).await, Plan, "DROP TABLE");
    refused(lake.refresh(|pond| pond.trickle("t").merge("v").pk("v")).await, Plan, "DROP TABLE");
    refused(lake.refresh(|pond| pond.trickle("t").select("k").distinct().merge("v")).await, Plan, "DROP TABLE");
    assert_eq!((lake.rows("FROM p.log").await, lake.rows("FROM p.v").await), (vec!["1".to_owned()], vec!["500".to_owned()]));
    refused(lake.refresh(|pond| pond.trickle("t").merge("v")).await, Plan, "rows that were written directly");
    lake.delete("v", "true").await;
    lake.check(|pond| pond.trickle("t").merge("v"), "first_run", "FROM p.t").await;

    let few = |pond: &Pond| pond.trickle("t").filter("id < 0").append("v");
    assert_eq!(lake.check(few, "definition_changed", "SELECT * FROM p.t WHERE id < 0").await.retracted, 100);
}

#[tokio::test]
async fn operands_nested_without_end_are_refused() {
    let nested =
        |pond: &Pond| (0..50_000).fold(pond.trickle("t"), |inner, _| pond.trickle("t").union_all(inner)).merge("v").keyless();
    refused(hundred().await.refresh(nested).await, Limit, "at most 100 steps");
}
