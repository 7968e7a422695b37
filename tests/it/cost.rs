//! Cost as a count, on tables of many pages: it follows the change, in a new process as in an old one.

use std::path::Path;

use millpond::prelude::*;
use millpond::{Merge, Strategy};

use crate::lake::Lake;

async fn items(rows: u32) -> Lake {
    let (lake, people) = (Lake::new().await, rows / 4);
    let owner = format!("CASE WHEN value % 9000 > 0 THEN 'u' || (value * 7919 % {people}) END");
    lake.merge("item", &format!("SELECT value AS id, {owner} AS owner, value * 31 % 1000 AS v FROM range({rows})")).await;
    lake.merge("person", &format!("SELECT 'u' || value AS id, CAST(value / 2 AS INT) AS team FROM range({people})")).await;
    lake
}

fn peaks(pond: &Pond) -> Merge {
    pond.trickle("item")
        .left_join(pond.trickle("person"), ("owner", "id"))
        .aggregate("team", [agg::max("v"), agg::count()])
        .merge("v")
}

const PEAKS: &str = "SELECT team, max(v), count(*) FROM p.item LEFT JOIN p.person ON owner = person.id GROUP BY team";

fn bytes_under(path: &Path) -> u64 {
    match path.read_dir() {
        // A summary is not of any one run.
        _ if path.ends_with("summaries") => 0,
        Ok(entries) => entries.map(|entry| bytes_under(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len(),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_small_change_reads_and_writes_little_at_any_size() {
    for rows in [2_000, 60_000] {
        let mut lake = items(rows).await;
        lake.check(peaks, "first_run", PEAKS).await;

        for round in 1..=5 {
            if round == 5 {
                lake.reopen().await;
            }
            let before = bytes_under(&lake.path(""));
            lake.delete("item", &format!("v = 999 AND id / 1000 = {}", round % 2 + round / 2 * (rows / 4_000))).await;
            lake.upsert("person", &format!("SELECT 'u{}' AS id, 3 AS team", round * rows / 25)).await;
            let report = lake.check(peaks, "incremental", PEAKS).await;
            assert!((1..80).contains(&report.rows_read), "{rows} rows, round {round}: {report:?}");
            lake.catchment.settled().await;
            let written = bytes_under(&lake.path("")) - before;
            assert!(written < 40_000, "{rows} rows, round {round}: {written} bytes");
        }
    }
}

#[tokio::test]
async fn an_update_that_keeps_its_join_key_does_not_count_that_keys_rows() {
    let lake = items(400).await;
    let sum =
        |pond: &Pond| pond.trickle("person").left_join(pond.trickle("item"), ("id", "owner")).aggregate("team", [agg::sum("v")]);
    let expected = "SELECT team, sum(v) FROM p.person LEFT JOIN p.item ON owner = person.id GROUP BY team";
    lake.check(|pond| sum(pond).merge("v"), "first_run", expected).await;
    lake.upsert("item", "SELECT id, owner, v + 1 AS v FROM p.item WHERE id = 7").await;
    let report = lake.check(|pond| sum(pond).merge("v"), "incremental", expected).await;
    // Only its owner.
    assert_eq!(report.operators.iter().find(|step| step.operator.starts_with("Join")).unwrap().rows_read, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_whose_partners_are_spread_over_files_are_counted_right() {
    let lake = Lake::new().await;
    lake.merge("person", "SELECT value AS id FROM range(6000)").await;
    // A person has up to three items in the first file, and may have one in the second.
    lake.merge("item", "SELECT value AS id, value // 4 AS owner FROM range(24000) WHERE value % 4 < value // 4 % 4").await;
    lake.upsert("item", "SELECT 24000 + value AS id, value AS owner FROM range(6000) WHERE value % 3 = 0").await;
    let query = "SELECT id FROM p.person WHERE NOT EXISTS (FROM p.item WHERE owner = person.id)";
    let view = |pond: &Pond| pond.trickle_sql(query).p(1.0).merge("v");
    lake.check(view, "first_run", query).await;
    for share in [5, 2] {
        lake.catchment.execute(&format!("UPDATE p.item SET owner = owner + 1 WHERE id % {share} = 0")).await.unwrap();
        lake.check(view, "incremental", query).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_process_decodes_a_few_pages_at_any_size_even_for_keys_in_no_order() {
    let query = "SELECT item.id, team FROM p.item JOIN p.person ON owner = person.id";
    let view = |pond: &Pond| pond.trickle_sql(query).merge("v");
    for rows in [40_000, 400_000] {
        let mut lake = items(rows).await;
        lake.refresh(view).await.unwrap();
        lake.reopen().await;
        let upsert = lake.upsert("person", "SELECT 'u77' AS id, -1 AS team").await;
        assert!(upsert.rows_decoded <= 3 * 1024 && upsert.bytes_read < 140_000, "{upsert:?}");
        lake.reopen().await;
        let report = lake.refresh(view).await.unwrap();
        assert_eq!((report.strategy, report.added), (Some(Strategy::Incremental), 4));
        assert_eq!(lake.rows("FROM p.v WHERE team < 0").await, lake.rows(&format!("{query} WHERE team < 0")).await);

        // The join finds four items by their owner, and the write finds their rows. Each takes a page of two columns at most.
        let [scan, join, write] = &report.operators[..] else { panic!("{report:?}") };
        assert_eq!([&scan.operator, &join.operator, &write.operator], ["Scan person", "Join inner on owner = id", "Write"]);
        assert_eq!([scan.rows_decoded, join.rows_decoded, write.rows_decoded.next_multiple_of(1024)], [2, 4 * 1024, 4 * 1024]);
        assert_eq!(report.bytes_read, scan.bytes_read + join.bytes_read + write.bytes_read);
        assert!(join.bytes_read > 0 && report.bytes_read < 400_000, "{report:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_is_reread_only_once_its_four_greatest_values_are_gone() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, value % 2 AS k FROM range(1000)").await;
    let query = "SELECT k, max(id) AS top FROM p.t GROUP BY k";
    let view = |pond: &Pond| pond.trickle_sql(query).merge("v");
    lake.check(view, "first_run", query).await;
    for round in 1..=8 {
        lake.delete("t", &format!("id = {}", 1000 - 2 * round)).await;
        assert_eq!(lake.check(view, "incremental", query).await.rows_read > 400, round % 4 == 0, "round {round}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_analysis_measures_the_next_refresh_and_leaves_it_to_be_done() {
    let lake = items(20_000).await;
    let analyse = async |view: &str| {
        let files = lake.files();
        let text = lake.another().await.transaction("p", |pond| async move { pond.explain_analyze(view).await }).await.unwrap();
        assert_eq!(lake.files(), files);
        text
    };
    let first = analyse(PEAKS).await;
    assert!(first.contains("recomputed (first_run)") && first.contains("\n  Scan item  "), "{first}");
    lake.refresh(peaks).await.unwrap();
    lake.refresh(|pond| pond.trickle_sql(PEAKS).merge("w").revision("2")).await.unwrap();
    lake.upsert("person", "SELECT 'u7' AS id, 99 AS team").await;
    for (view, name) in [("v", "v"), (PEAKS, "w")] {
        let text = analyse(view).await;
        let lines = Vec::from_iter(text.lines().skip_while(|line| !line.is_empty()).skip(1));
        assert!(lines[0].starts_with(&format!("{name}: incremental, 2 added and 2 retracted")), "{text}");
        assert!(lines[1].ends_with("rows read  rows decoded  bytes read") && lines[3].starts_with("  Join left on"), "{text}");
    }
    assert_eq!(lake.check(peaks, "incremental", PEAKS).await.added, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_the_key_filter_a_join_reads_its_input_whole() {
    let lake = items(2_000).await;
    lake.refresh(peaks).await.unwrap();
    lake.upsert("person", "SELECT 'u7' AS id, 99 AS team").await;
    assert!(lake.check(|pond| peaks(pond).key_filter(false), "incremental", PEAKS).await.rows_read > 2_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lookup_passes_through_a_cast_and_the_shared_key_of_a_full_join() {
    let lake = Lake::new().await;
    lake.merge("a", "SELECT value AS id, CAST(value AS INT) AS x, value % 7 AS y FROM range(0, 20000)").await;
    lake.merge("b", "SELECT value AS id, value AS x, value % 7 AS y FROM range(10000, 30000)").await;
    lake.merge("c", "SELECT 0 AS id, 5 AS x, 5 AS y").await;
    let view = |pond: &Pond| {
        let both = pond.trickle("a").full_join(pond.trickle("b"), ["x", "y"]);
        both.join(pond.trickle("c").p(1.0), ["x", "y"]).select("c.id, a.id AS a, b.id AS b").merge("v").pk("id")
    };
    let query = "SELECT c.id, a.id AS a, b.id AS b FROM p.c LEFT JOIN p.a ON a.x = c.x LEFT JOIN p.b ON b.x = c.x";
    lake.check(view, "first_run", query).await;
    lake.upsert("c", "SELECT value AS id, value AS x, value % 7 AS y FROM range(9000, 30000, 9000)").await;
    assert!(lake.check(view, "incremental", query).await.rows_read < 30);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_merge_finds_its_few_differences() {
    let lake = Lake::new().await;
    let state = |changed: &str| format!("SELECT value * 7 % 300007 AS id, value IN ({changed}) AS flag FROM range(300000)");
    lake.merge("t", &state("5")).await;
    let report = lake.merge("t", &format!("{} WHERE value <> 77", state("5, 6, 299999"))).await;
    assert_eq!((report.added, report.retracted), (2, 3));
    assert_eq!(lake.rows("SELECT count(*), count(*) FILTER (WHERE flag) FROM p.t").await, ["299999 3"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hot_key_is_not_reread() {
    let lake = Lake::new().await;
    lake.merge("dim", "SELECT value AS id FROM range(30)").await;
    type Join = fn(&Trickle, Trickle, (&'static str, &'static str)) -> Trickle;
    let joins: [(_, Join); 4] = [
        ("LEFT", Trickle::left_join),
        ("FULL", Trickle::full_join),
        ("LEFT SEMI", Trickle::semi_join),
        ("LEFT ANTI", Trickle::anti_join),
    ];
    for (how, join) in joins {
        lake.merge("fact", "SELECT value AS id, 1 AS k, value % 50 AS v FROM range(20000)").await;
        let view = move |pond: &Pond| {
            let facts = pond.trickle("fact").p(1.0).filter("v = 49").select("k");
            join(&pond.trickle("dim"), facts, ("id", "k")).aggregate("id", [agg::count()]).merge("v")
        };
        let query = format!(
            "SELECT dim.id, count(*) FROM p.dim {how} JOIN (SELECT k FROM p.fact WHERE v = 49) f ON dim.id = k GROUP BY 1"
        );
        lake.refresh(view).await.unwrap();
        for round in 0..3 {
            lake.upsert("fact", &format!("SELECT -1 - {round} AS id, 1 AS k, 49 AS v")).await;
            assert!(lake.check(view, "incremental", &query).await.rows_read < 300, "{how}");
        }
        // Only now does the key lose its last match, which no sample of its rows can show.
        lake.delete("fact", "v = 49").await;
        lake.check(view, "incremental", &query).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_whose_columns_span_a_join_is_found_without_the_lines_of_other_groups() {
    let lake = Lake::new().await;
    lake.merge("line", "SELECT value AS id, value / 20 AS sale, value AS price FROM range(40000)").await;
    lake.merge("sale", "SELECT value AS id, value % 50 AS day, value / 50 AS shop FROM range(2000)").await;
    lake.merge("shop", "SELECT value AS id, value % 20 AS town FROM range(40)").await;
    let query = "SELECT day, town, max(price) AS top FROM p.line JOIN p.sale ON sale = sale.id JOIN p.shop ON shop = shop.id GROUP BY 1, 2";
    let view = |pond: &Pond| pond.trickle_sql(query).merge("v");
    lake.check(view, "first_run", query).await;
    // The day has 800 lines, and 40 of them are the town's.
    lake.delete("line", "id = 39999").await;
    let report = lake.check(view, "incremental", query).await;
    assert!(report.added == 1 && report.rows_read < 200, "{report:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn many_keys_that_share_their_first_column_skip_pages_by_their_second() {
    let mut lake = Lake::new().await;
    let rows = "SELECT value // 40000 AS shop, value // 400 % 100 AS day, value % 400 AS n, 0 AS v FROM range(160000)";
    lake.script(&format!("CREATE TABLE p.t (PRIMARY KEY (shop, day, n)) AS {rows}")).await;
    lake.reopen().await;
    let today = "SELECT value % 4 AS shop, 99 AS day, value // 4 AS n, 1 AS v FROM range(400)";
    let report = lake.write(today, |pond, rows| pond.upsert("t", rows)).await.unwrap();
    assert!(report.retracted == 400 && report.rows_decoded < 20_000, "{report:?}");
    assert_eq!(lake.rows("SELECT count(*), sum(v) FROM p.t").await, ["160000 400"]);
}
