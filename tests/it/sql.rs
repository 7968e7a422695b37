//! Trickles from SQL: what the twin's random queries do not reach.

use std::sync::Arc;

use millpond::ErrorKind::{Data, Limit, Plan};
use millpond::datafusion::functions_aggregate::bit_and_or_xor::bit_xor_udaf;
use millpond::prelude::*;
use millpond::{ErrorKind, Merge};

use crate::lake::{Lake, refused};

fn view(query: &str) -> impl Fn(&Pond) -> Merge + Clone {
    move |pond| pond.trickle_sql(query).p(1.0).merge("v").keyless().strict()
}

async fn two_tables(lake: Lake) -> Lake {
    lake.merge("a", "FROM (VALUES (1, 1, 'x'), (2, 1, 'y'), (3, NULL, 'z')) AS t(id, k, s)").await;
    lake.merge("b", "FROM (VALUES (1, 2, 10)) AS t(id, k, n)").await;
    lake
}

/// Each query is built, and must follow a change to both tables to these rows. So must the plain query give them.
async fn follow(cases: &[(&str, &[&str])]) {
    for (query, expected) in cases {
        let lake = two_tables(
            Lake::with(Catchment::builder().udaf(Arc::unwrap_or_clone(bit_xor_udaf()).with_aliases(["parity"]))).await,
        )
        .await;
        lake.refresh(view(query)).await.unwrap_or_else(|error| panic!("{query}: {error}"));
        // a: (1, 1, x), (3, NULL, z), (4, 2, w), (5, 1, v). b: (1, 2, 10), (2, 1, 20), (3, 3, 30).
        lake.merge("a", "FROM (VALUES (1, 1, 'x'), (3, NULL, 'z'), (4, 2, 'w'), (5, 1, 'v')) AS t(id, k, s)").await;
        lake.upsert("b", "FROM (VALUES (2, 1, 20), (3, 3, 30)) AS t(id, k, n)").await;
        assert_eq!(lake.refresh(view(query)).await.unwrap_or_else(|error| panic!("{query}: {error}")).reason, None, "{query}");
        assert_eq!(lake.rows("FROM p.v").await, *expected, "{query}");
        let plain = lake.catchment.transaction("p", |pond| async move { Ok(crate::lake::lines(pond.sql(query).await?).await) });
        assert_eq!(plain.await.unwrap(), *expected, "plain {query}");
    }
}

#[tokio::test]
async fn a_shared_key_holds_whichever_side_has_it() {
    follow(&[
        (
            "SELECT * FROM (SELECT k, s FROM a) z LEFT JOIN (SELECT n, k FROM b) USING (K) WHERE s > 'w'",
            &["1 x 20", "NULL z NULL"],
        ),
        (
            "SELECT k, a.k AS own, count(*) AS n FROM a FULL JOIN b USING (k) GROUP BY k, own ORDER BY k",
            &["1 1 2", "2 2 1", "3 NULL 1", "NULL NULL 1"],
        ),
        ("SELECT b.* FROM a LEFT JOIN b USING (k) WHERE s = 'z'", &["NULL NULL NULL"]),
        ("SELECT * EXCLUDE (s) FROM a NATURAL RIGHT JOIN b", &["1 2 10", "2 1 20", "3 3 30"]),
        (
            "WITH c AS (SELECT 3 AS k, 'c' AS t) SELECT k, t FROM a FULL JOIN b USING (k) FULL JOIN c USING (k) WHERE k > 1",
            &["2 NULL", "3 c"],
        ),
    ])
    .await;
}

#[tokio::test]
async fn subqueries_stand_anywhere() {
    follow(&[
        ("SELECT id, (SELECT n FROM b WHERE b.k = a.k + 1) AS n FROM a", &["1 10", "3 NULL", "4 30", "5 10"]),
        ("SELECT id, (SELECT sum(n * a.id) FROM b) AS n FROM a WHERE id < 4", &["1 60", "3 180"]),
        ("SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b AS x WHERE x.k = a.k AND EXISTS (SELECT 1 FROM b WHERE b.n < x.n AND b.id = a.id))", &["1"]),
        ("SELECT k, sum((SELECT max(n) FROM b WHERE b.k <= a.k)) AS n FROM a GROUP BY k HAVING k IN (SELECT k FROM b)", &["1 40", "2 20"]),
        ("SELECT a.id, n FROM a LEFT JOIN b ON a.k = b.k AND n > (SELECT min(n) FROM b)", &["1 20", "3 NULL", "4 NULL", "5 20"]),
        ("SELECT id, n FROM a, LATERAL (SELECT n FROM b WHERE b.k > a.k ORDER BY n DESC LIMIT 1) AS best", &["1 30", "4 30", "5 30"]),
        ("SELECT id FROM a ORDER BY (SELECT n FROM b WHERE b.k = a.k), id LIMIT 2", &["1", "4"]),
    ])
    .await;
}

#[tokio::test]
async fn any_aggregate_or_window_function_is_maintained() {
    follow(&[
        ("SELECT k, string_agg(s, '-' ORDER BY id DESC) AS s, median(id * 1.0) AS m, parity(id) AS p FROM a GROUP BY k", &["1 v-x 3.0 4", "2 w 4.0 4", "NULL z 3.0 3"]),
        ("SELECT percentile_cont(0.25) WITHIN GROUP (ORDER BY n DESC) AS q, regr_slope(n, id) AS m, regr_count(n, k) AS c FROM b", &["25.0 10.0 3"]),
        ("SELECT avg(CAST(n AS DECIMAL(5, 1)) / 7) AS m, array_agg(n ORDER BY k) FILTER (WHERE n > 10) AS l FROM b", &["2.85714285714285714286 [20, 30]"]),
        ("SELECT k, s, count(*) AS n FROM a WHERE id > 9 GROUP BY CUBE (k, s)", &["NULL NULL 0"]),
        ("SELECT DISTINCT ON (k) k, s FROM a ORDER BY k, id DESC", &["1 v", "2 w", "NULL z"]),
        ("SELECT id FROM a QUALIFY row_number() OVER (PARTITION BY k ORDER BY s) = 1", &["3", "4", "5"]),
        ("SELECT id, avg(n) OVER (ORDER BY n RANGE 10 PRECEDING) AS m, ntile(2) OVER (PARTITION BY n ORDER BY id) AS t FROM b", &["1 10.0 1", "2 15.0 1", "3 25.0 1"]),
        ("SELECT value, count(id) AS n FROM range(3) LEFT JOIN a ON k = value GROUP BY 1", &["0 0", "1 2", "2 1"]),
        ("SELECT n FROM (SELECT count(*) AS n, 1 AS one FROM a) WHERE one = 2", &[]),
        ("SELECT sum(DISTINCT k) AS n, array_length(array_agg(k)) AS m FROM a", &["3 4"]),
        ("SELECT a.id FROM a JOIN b ON (a.k - 1) * -1.0 = b.id - 2 AND CAST(a.k AS INT) * 1.0 = b.k AND a.k * 1.0 = b.id - 1", &["1", "5"]),
        ("SELECT count(*) AS n FROM a, range(3)", &["12"]),
        ("SELECT unnest({'n': n, 'twice': n * 2}) FROM b WHERE id > 2", &["30 60"]),
    ])
    .await;
}

#[tokio::test]
async fn a_plain_query_has_sqls_answer() {
    let lake = two_tables(Lake::new().await).await;
    let floats = "(VALUES (1, 'NaN'::DOUBLE), (1, 1.0), (1, -('NaN'::DOUBLE)), (2, 0.0), (2, -0.0)) AS t(k, x)";
    assert_eq!(
        lake.rows(&format!("SELECT k, min(x), max(x), count(DISTINCT x) FROM {floats} GROUP BY k")).await,
        ["1 1.0 NaN 2", "2 0.0 0.0 1"]
    );
    let running =
        "SELECT id, sum(id) OVER (ORDER BY m NULLS FIRST, id) FROM p.a FULL JOIN (SELECT max(id) AS m FROM p.a) ON id = m - 2";
    assert_eq!(lake.rows(running).await, ["1 6", "2 2", "3 5"]);
    for query in ["SELECT sum(9223372036854775807) FROM p.a", "SELECT sum(9223372036854775807) OVER () FROM p.a"] {
        refused(lake.catchment.query(query).await.unwrap().to_structs::<(i64,)>().await, Data, "overflow");
    }
}

#[tokio::test]
async fn a_scalar_subquery_with_two_rows_fails_until_it_is_mended() {
    let (lake, query) = (two_tables(Lake::new().await).await, "SELECT n, (SELECT s FROM a WHERE a.k = b.k) AS s FROM b");
    // Two rows have the key 1, but nothing asks for it.
    lake.check(view(query), "first_run", "SELECT 10, NULL").await;
    lake.upsert("b", "SELECT 1 AS id, 1 AS k, 10 AS n").await;
    refused(lake.refresh(view(query)).await, Data, "has 2 rows");
    lake.delete("a", "id = 1").await;
    lake.check(view(query), "incremental", "SELECT 10, 'y'").await;
}

#[tokio::test]
async fn a_condition_is_not_tried_on_rows_that_never_met() {
    let (lake, query) = (two_tables(Lake::new().await).await, "SELECT a.id FROM a LEFT JOIN b ON 10 / (a.k - b.k) > 0");
    lake.refresh(view(query)).await.unwrap();
    lake.merge("a", "SELECT 1 AS id, 2 AS k, 'x' AS s").await;
    lake.merge("b", "SELECT 1 AS id, 1 AS k, 10 AS n").await;
    lake.check(view(query), "incremental", "SELECT 1").await;
}

#[tokio::test]
async fn a_key_is_inferred_where_the_plan_gives_one() {
    let lake = two_tables(Lake::new().await).await;
    for (query, key) in [
        ("SELECT count(*) AS n, k AS g FROM a GROUP BY k", &["g"][..]),
        ("SELECT s, n, a.id FROM a, b WHERE a.k = b.id ORDER BY n LIMIT 5", &["id"]),
        ("SELECT b.id AS own, s FROM a JOIN b USING (id)", &["own"]),
        ("SELECT k FROM a UNION SELECT k FROM b", &["k"]),
        ("SELECT k, s FROM a QUALIFY row_number() OVER (PARTITION BY k ORDER BY id) = 1", &["k"]),
        ("SELECT id, (SELECT max(n) FROM b WHERE b.k = a.k) AS m FROM a WHERE k NOT IN (SELECT k FROM b)", &["id"]),
        ("SELECT max(id) AS m FROM a", &[]),
    ] {
        lake.refresh(|pond| pond.trickle_sql(query).merge("v")).await.unwrap_or_else(|error| panic!("{query}: {error}"));
        assert_eq!(lake.info("v").await.pk.unwrap(), key, "{query}");
    }
    refused(lake.refresh(|pond| pond.trickle_sql("SELECT a.id FROM a, b").merge("v")).await, Plan, "needs a key");
}

#[tokio::test]
async fn steps_and_queries_compose() {
    let lake = two_tables(Lake::new().await).await;
    let composed = |query: &'static str| {
        move |pond: &Pond| {
            let sums = pond.trickle("a").p(1.0).alias("t").filter("id < 3").sql(query).p(1.0);
            sums.join(pond.trickle_sql("SELECT id AS k, s FROM P.A").p(1.0), "k").merge("v").keyless()
        }
    };
    let query = "SELECT t.k, sum(n) AS total FROM T, b GROUP BY 1";
    lake.check(composed(query), "first_run", "SELECT 1, 20, 'x'").await;
    lake.upsert("b", "SELECT 2 AS id, 0 AS k, 1 AS n").await;
    lake.check(composed("select t.k, sum(n) as total -- respelt\n from T, b group by 1"), "incremental", "SELECT 1, 22, 'x'")
        .await;
    refused(lake.refresh(composed("FROM b")).await, Plan, "the result of the earlier steps");
    refused(lake.refresh(|pond| pond.trickle("a").sql("FROM a").merge("v")).await, Plan, "give it one with alias");
    refused(lake.refresh(view("FROM nothing")).await, ErrorKind::Missing, "p.nothing");
    refused(lake.refresh(view("FROM v")).await, Plan, "its own table");
}

#[tokio::test]
async fn a_recursion_fails_only_on_rows_that_it_reaches() {
    let lake = Lake::new().await;
    let query = "WITH RECURSIVE r(id, share) AS (SELECT 0, 100 UNION ALL SELECT t.id, share / parts FROM p.t JOIN r ON parent = r.id) FROM r";
    let view = |pond: &Pond| pond.trickle_sql(query).p(1.0).merge("v").keyless();
    let edges = |rows: &str| format!("FROM (VALUES {rows}) AS t(id, parent, parts)");
    lake.merge("t", &edges("(1, 0, 2), (2, 1, 5)")).await;
    lake.check(view, "first_run", query).await;
    lake.merge("t", &edges("(2, 1, 0), (3, 0, 4)")).await;
    lake.check(view, "step_failed", "VALUES (0, 100), (3, 25)").await;
    lake.upsert("t", &edges("(4, 3, 5)")).await;
    lake.check(view, "incremental", "VALUES (0, 100), (3, 25), (4, 5)").await;
    lake.upsert("t", &edges("(1, 4, 1)")).await;
    refused(lake.refresh(view).await, ErrorKind::Data, "zero");
}

#[tokio::test]
async fn what_cannot_be_maintained_is_named_and_recomputed() {
    let lake = two_tables(Lake::new().await).await;
    let query = "WITH RECURSIVE up AS (SELECT max(id) AS n FROM a UNION ALL SELECT max(n) + 1 FROM up HAVING max(n) < 4) SELECT n FROM up ORDER BY n LIMIT 5";
    refused(lake.refresh(view(query)).await, Plan, "join, filter and compute, cannot be maintained");
    let lenient = |pond: &Pond| pond.trickle_sql(query).p(1.0).merge("v").keyless();
    lake.check(lenient, "first_run", "VALUES (3), (4)").await;
    lake.delete("a", "id = 3").await;
    let report = lake.check(lenient, "not_incremental", "VALUES (2), (3), (4)").await;
    assert!(report.construct.unwrap().starts_with("the recursive CTE up"));
    lake.check(lenient, "unchanged", "VALUES (2), (3), (4)").await;
}

#[tokio::test]
async fn explain_lists_each_scan() {
    let lake = two_tables(Lake::new().await).await;
    for (query, expected) in [
        ("SELECT s, max(n) FROM b, a WHERE a.k = b.k GROUP BY s", &[][..]),
        ("SELECT s FROM a JOIN b ON a.k <> b.k", &["scans a when the right side changes", "scans b when the left side changes"]),
        ("SELECT s FROM a, b WHERE a.k % 2 = b.k", &["scans a when the right side changes"]),
        ("SELECT min(k) FROM a", &["scans a to reread a group"]),
        ("SELECT n, min(s) FROM a LEFT JOIN b USING (k) GROUP BY n", &["scans a to reread a group, if a key is NULL"]),
        (
            "SELECT cume_dist() OVER (ORDER BY count(*)) FROM a GROUP BY k",
            &["scans the state of the Aggregate below on any change"],
        ),
        ("FROM a ORDER BY s LIMIT 1", &["scans a when the reserve runs out"]),
    ] {
        let text = lake.catchment.transaction("p", |pond| async move { pond.trickle_sql(query).explain().await }).await.unwrap();
        assert_eq!(text.lines().filter_map(|line| line.trim().strip_prefix("! ")).collect::<Vec<_>>(), expected, "{text}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_comma_join_is_followed_by_its_keys() {
    let lake = Lake::new().await;
    for table in ["x", "y", "z"] {
        lake.merge(table, "SELECT value AS id, value % 7 + 1 AS n FROM range(3000)").await;
    }
    // The first two tables have no condition between them, and conditions that can fail stand in the way of the others.
    let query = "SELECT id, share FROM (SELECT x.id, y.id AS yid, z.id AS zid, 100 / y.n AS share FROM x, y, z WHERE x.id + 0 = z.id AND 7 / z.n > 0) WHERE yid = zid";
    assert!(lake.check(view(query), "first_run", "SELECT id, 100 / n FROM p.y").await.rows_read < 10_000);
    lake.upsert("x", "SELECT 5 AS id, 2 AS n").await;
    lake.delete("x", "id = 9").await;
    assert!(lake.check(view(query), "incremental", "SELECT id, 100 / n FROM p.y WHERE id <> 9").await.rows_read < 20);
}

#[tokio::test]
async fn a_syntax_error_shows_its_position() {
    let lake = two_tables(Lake::new().await).await;
    for (query, place) in [
        ("SELECT id\nFROM a WHERE )", "Line: 2, Column: 14"),
        ("SELECT id FROM a WHERE ", "Line: 1, Column: 23"),
        ("SELECT 'x", "Line: 1, Column: 8"),
    ] {
        refused(lake.refresh(view(query)).await, Plan, place);
        refused(lake.catchment.query(query).await, Plan, place);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_largest_queries_run_and_larger_ones_are_refused() {
    let lake = two_tables(Lake::new().await).await;
    let unions = |n: usize| vec!["SELECT id FROM p.a"; n].join(" UNION ");
    let terms = |n: usize| format!("SELECT {} AS n FROM p.a", vec!["id"; n].join(" + "));
    let joins = |n: usize| {
        (1..n).fold("SELECT t0.id FROM p.a t0".to_owned(), |query, at| format!("{query} JOIN p.a t{at} ON t{at}.id = t0.id"))
    };
    let nested = |n: usize| (0..n).fold("SELECT id FROM p.a".to_owned(), |query, _| format!("SELECT id FROM ({query})"));
    let doubling = |n: usize| {
        (1..=n).fold("WITH c0 AS (FROM p.a)".to_owned(), |query, at| {
            format!("{query}, c{at} AS (FROM c{0} UNION FROM c{0})", at - 1)
        }) + &format!(" FROM c{n}")
    };
    let stages = |n: usize| {
        (1..=n).fold("WITH c0 AS (SELECT id FROM p.a)".to_owned(), |query, at| {
            format!("{query}, c{at} AS (SELECT max(id) AS id FROM c{} GROUP BY id + 1)", at - 1)
        }) + &format!(" FROM c{n}")
    };
    let negations = |n: usize| {
        (0..n).fold("SELECT id FROM p.a".to_owned(), |query, _| format!("SELECT id FROM p.a WHERE id NOT IN ({query})"))
    };
    for (round, query) in
        [unions(64), terms(255), joins(63), nested(20), doubling(3), stages(62), negations(3)].iter().enumerate()
    {
        lake.refresh(view(query)).await.unwrap();
        lake.upsert("a", &format!("SELECT {round} + 10 AS id, 1 AS k, 'x' AS s")).await;
        lake.check(view(query), "incremental", query).await;
    }
    for query in
        [unions(65), unions(5000), terms(257), terms(100_000), joins(128), nested(30), nested(3000), doubling(40), negations(20)]
    {
        refused(lake.refresh(view(&query)).await, Limit, "at most");
    }
}

#[tokio::test]
async fn a_state_is_found_again_whatever_the_process_planned_before() {
    let mut lake = Lake::new().await;
    lake.merge("t", "SELECT 1 AS id, 2 AS a").await;
    // The optimiser gives the repeated expression a numbered name.
    let query = |n: i32| format!("SELECT id, sum(a * id + {n}) AS s, max(a * id + {n}) AS m FROM p.t GROUP BY id");
    lake.refresh(|pond| pond.trickle_sql(query(1)).merge("other")).await.unwrap();
    lake.check(|pond| pond.trickle_sql(query(2)).merge("v"), "first_run", &query(2)).await;
    lake.reopen().await;
    lake.check(|pond| pond.trickle_sql(query(2)).merge("v"), "unchanged", &query(2)).await;
}
