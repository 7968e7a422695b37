//! Change events, a part of a table stated anew, and columns that are added.

use std::collections::BTreeMap;
use std::sync::Arc;

use millpond::ErrorKind::{Data, Plan};
use millpond::datafusion::dataframe::DataFrame;
use millpond::datafusion::prelude::{col, lit};
use millpond::prelude::*;
use millpond::{Strategy as Way, Write};
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

use crate::delta;
use crate::lake::{Lake, refused};
use crate::twin::config;

/// The fields are in the order that decides between two events of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Event {
    id: Option<i64>,
    at: Option<i64>,
    gone: bool,
    v: Option<i64>,
}

/// The same events twice over, each time shuffled, repeated and cut into batches.
fn deliveries() -> impl Strategy<Value = [Vec<Vec<Event>>; 2]> {
    let small = |end: i64| prop::option::weighted(0.85, 0..end);
    let event = (small(4), small(4), prop::bool::weighted(0.3), small(3)).prop_map(|(id, at, gone, v)| Event { id, at, gone, v });
    prop::collection::vec(event, 1..14).prop_flat_map(|events| {
        let repeats = prop::collection::vec(prop::sample::select(events.clone()), 0..8);
        let shuffled = repeats.prop_map(move |repeats| [events.clone(), repeats].concat()).prop_shuffle();
        let delivery =
            (shuffled, 1..8usize).prop_map(|(events, size)| events.chunks(size).map(<[_]>::to_vec).collect::<Vec<_>>());
        [delivery.clone(), delivery]
    })
}

fn expected(events: &[Event]) -> Vec<Event> {
    let greatest: BTreeMap<_, _> =
        std::collections::BTreeSet::from_iter(events).into_iter().map(|event| (event.id, *event)).collect();
    greatest.into_values().filter(|event| !event.gone).collect()
}

async fn deliver(batches: &[Vec<Event>]) -> Vec<Event> {
    let (mut lake, mut table) = (Lake::new().await, Vec::new());
    for (number, batch) in batches.iter().enumerate() {
        let upsert = |pond: Pond| async move {
            let write = pond.upsert("t", Rows::from_structs(batch));
            if number == 0 { write.pk("id").latest_by("at").delete_when("gone") } else { write }.await?;
            pond.trickle_sql("SELECT v, count(*) AS n FROM t GROUP BY v").p(1.0).merge("v").await
        };
        let view = lake.catchment.transaction("p", upsert).await.unwrap();
        assert_eq!(view.report().strategy == Some(Way::Comprehensive), number == 0);
        assert_eq!(lake.rows("FROM p.v").await, lake.rows("SELECT v, count(*) FROM p.t GROUP BY v").await);
        table = lake.catchment.query("FROM p.t ORDER BY id NULLS FIRST").await.unwrap().to_structs().await.unwrap();
        assert_eq!(table, expected(&batches[..=number].concat()));
        if number % 3 == 1 {
            lake.reopen().await;
        }
    }
    table
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn any_order_and_repetition_of_the_same_events_gives_the_same_table([first, second] in deliveries()) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        prop_assert_eq!(runtime.block_on(deliver(&first)), runtime.block_on(deliver(&second)));
    }
}

fn events(pond: &Pond, rows: DataFrame) -> Write {
    pond.upsert("t", rows).pk("id").latest_by("at").delete_when(col("op").eq(lit("d")))
}

fn rows(values: &str) -> String {
    format!("FROM (VALUES {values}) AS t(id, at, op)")
}

#[tokio::test]
async fn events_of_one_key_are_weighed_across_chunks_and_cost_a_lookup() {
    let lake = Lake::new().await;
    let many = "SELECT value % 3 + (value / 299999) * 7 AS id, value AS at, 'u' AS op FROM range(300000)";
    lake.write(many, events).await.unwrap();
    assert_eq!(lake.rows("FROM p.t").await, ["0 299997 u", "1 299998 u", "2 299996 u", "9 299999 u"]);
    lake.write("SELECT value + 10 AS id, 1 AS at, CASE value % 2 WHEN 0 THEN 'd' ELSE 'u' END AS op FROM range(40000)", events)
        .await
        .unwrap();
    let report = lake.upsert("t", &rows("(10, 0, 'u'), (12, 2, 'u'), (13, 2, 'd')")).await;
    assert_eq!((report.added, report.retracted, report.rows_read), (1, 1, 3));
}

#[tokio::test]
async fn deleted_keys_go_back_with_a_restore_and_away_with_the_table() {
    let lake = Lake::new().await;
    lake.write(&rows("(1, 5, 'd'), (2, 1, 'u')"), events).await.unwrap();
    lake.write(&rows("(3, 5, 'd'), (2, 2, 'u')"), events).await.unwrap();
    lake.catchment.restore("p", 1).await.unwrap();
    lake.upsert("t", &rows("(1, 4, 'u'), (3, 4, 'u')")).await;
    assert_eq!(lake.rows("FROM p.t").await, ["2 1 u", "3 4 u"]);

    let late = rows("(1, 4, 'u')");
    refused(lake.write(&late, |pond, rows| pond.upsert("t", rows).latest_by("op")).await, Plan, "reset_options forgets them");
    lake.catchment.execute("DROP TABLE p.t").await.unwrap();
    assert_eq!(lake.write(&late, events).await.unwrap().added, 1);
}

#[tokio::test]
async fn events_without_a_date_delete_and_may_not_repeat_a_key() {
    let (lake, undated) = (Lake::new().await, |pond: &Pond, rows| pond.upsert("t", rows).pk("id").delete_when("op = 'd'"));
    lake.write(&rows("(1, 5, 'u'), (2, 5, 'u'), (3, 5, 'd')"), undated).await.unwrap();
    lake.upsert("t", &rows("(1, 0, 'd'), (2, 0, 'u'), (3, 0, 'u')")).await;
    assert_eq!(lake.rows("FROM p.t").await, ["2 0 u", "3 0 u"]);
    let twice = rows("(1, 0, 'd'), (1, 1, 'u')");
    refused(lake.write(&twice, undated).await, Data, "(id) = (1) appears twice");
    refused(
        lake.write(&twice, |pond, rows| pond.upsert("t", rows).delete_when("random() < 1")).await,
        Plan,
        "has to be deterministic",
    );
    refused(lake.write(&twice, |pond, rows| pond.upsert("t", rows).delete_when("at + 1")).await, Plan, "true or false");
    refused(lake.write(&twice, |pond, rows| pond.merge_table("t", rows).latest_by("at")).await, Plan, "only an upsert");
}

#[tokio::test]
async fn a_tie_is_broken_by_values_of_any_type() {
    let event = |n: i32| format!("SELECT 1 AS id, 1 AS at, 'u' AS op, map(['k'], [{n}]) AS m, [{n}] AS l");
    for order in [[1, 2], [2, 1]] {
        let lake = Lake::new().await;
        for n in order {
            lake.write(&event(n), events).await.unwrap();
        }
        assert_eq!(lake.rows("SELECT l FROM p.t").await, ["[2]"]);
    }
}

#[tokio::test]
async fn within_states_one_day_and_reads_no_other() {
    let (lake, day) = (Lake::new().await, |pond: &Pond, rows| pond.merge_table("t", rows).within("day = 7"));
    lake.merge("t", "SELECT value AS id, value / 10 AS day, 0 AS v FROM range(200000)").await;
    let report = lake.write("FROM (VALUES (70, 7, 0), (71, 7, 1), (-1, 7, 2)) AS t(id, day, v)", day).await.unwrap();
    assert_eq!((report.added, report.retracted, lake.info("t").await.rows), (2, 9, 199993));
    assert!(report.rows_read < 10000, "{report:?}");
    assert_eq!(lake.rows("SELECT * FROM p.t WHERE day = 7").await, ["-1 7 2", "70 7 0", "71 7 1"]);
    refused(
        lake.write("SELECT 70 AS id, NULL AS day, 0 AS v", day).await,
        Data,
        "(70, NULL, 0) does not match the within predicate",
    );
    refused(lake.write("SELECT 5 AS id, 7 AS day, 0 AS v", day).await, Data, "the table holds (id, day, v) = (5, 0, 0)");
    refused(lake.write("SELECT 70 AS id, 7 AS day", day).await, Plan, "lack the column v");
    assert_eq!(lake.write("SELECT * FROM p.t WHERE false", day).await.unwrap().retracted, 3);

    let bag = |pond: &Pond, rows| pond.merge_table("bag", rows).keyless();
    lake.write("FROM (VALUES (1), (1), (1), (2), (2)) AS t(day)", bag).await.unwrap();
    lake.write("SELECT 1 AS day", |pond, rows| bag(pond, rows).within("day = 1")).await.unwrap();
    assert_eq!(lake.rows("FROM p.bag").await, ["1", "2", "2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_column_is_added_without_rewriting_a_file() {
    let (mut lake, view) = (Lake::new().await, |pond: &Pond| pond.trickle("t").filter("id < 3").p(1.0).merge("v"));
    lake.merge("t", "SELECT value AS id, 'old' AS s FROM range(20000)").await;
    lake.upsert("t", "SELECT 1 AS id, 'mid' AS s").await;
    lake.check(view, "first_run", "SELECT * FROM p.t WHERE id < 3").await;
    let wider = "SELECT 1 AS id, TIMESTAMP '2024-01-01 00:00:00' AS at, 'new' AS s";
    refused(lake.write(wider, |pond, rows| pond.upsert("t", rows)).await, Plan, "add_columns");
    let report = lake.write(wider, |pond, rows| pond.upsert("t", rows).add_columns()).await.unwrap();
    assert_eq!((report.added, report.retracted, report.rows_read), (1, 1, 1));
    lake.check(view, "source_replaced", "SELECT * FROM p.t WHERE id < 3").await;
    assert_eq!(delta::feed(&lake, "t", 2).await, ["1 mid NULL update_preimage", "1 new 2024-01-01T00:00:00 update_postimage"]);
    for id in [0, 2] {
        lake.write(&format!("SELECT {id} AS id, 'narrow' AS s"), |pond, rows| pond.upsert("t", rows).add_columns())
            .await
            .unwrap();
        lake.check(view, "incremental", "SELECT * FROM p.t WHERE id < 3").await;
        lake.reopen().await;
    }
    assert_eq!(lake.rows("FROM p.v").await, ["0 narrow NULL", "1 new 2024-01-01T00:00:00", "2 narrow NULL"]);
    assert_eq!(delta::rows(&lake, "t").await, lake.rows("FROM p.t").await);
    assert_eq!(lake.rows("SELECT sum(_duckstring_d), count(at) FROM p.t__changelog").await, ["20000 1"]);
    assert_eq!(lake.delete("t", "at IS NULL AND id > 19997").await.retracted, 2);
    refused(lake.write("SELECT 'x' AS s", |pond, rows| pond.upsert("t", rows).add_columns()).await, Plan, "lack the column id");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_append_table_keeps_its_stamps_as_it_gains_columns() {
    let lake = Lake::new().await;
    for run in 0..10 {
        let rows = format!("SELECT {run} AS id, {run} AS c{}", run / 4);
        lake.write(&rows, |pond, rows| pond.append_table("t", rows).pk("id").retain_n(7).add_columns()).await.unwrap();
    }
    let kept =
        ["3 3 NULL NULL", "4 NULL 4 NULL", "5 NULL 5 NULL", "6 NULL 6 NULL", "7 NULL 7 NULL", "8 NULL NULL 8", "9 NULL NULL 9"];
    assert_eq!(lake.rows("FROM p.t").await, kept);
    assert!(delta::rows(&lake, "t").await.iter().zip(kept).all(|(read, row)| read.starts_with(&format!("{row} 20"))));
}

#[derive(Serialize, Deserialize)]
struct Timed<T> {
    id: i64,
    at: T,
    v: String,
}

/// Whichever comes first, in one write or in two, the second event stands. Its value is the lesser, so a tie would go to the first.
async fn the_second_is_later(rows: impl Fn(&Pond, &[(usize, &str)]) -> Rows + Clone) {
    for (last, wanted) in [("new", &["new"][..]), ("gone", &[])] {
        let (first, second) = ((0, "old"), (1, last));
        for writes in [vec![vec![first, second]], vec![vec![first], vec![second]], vec![vec![second], vec![first]]] {
            let mut lake = Lake::new().await;
            for events in writes {
                let upsert =
                    |pond: &Pond| pond.upsert("t", rows(pond, &events)).pk("id").latest_by("at").delete_when("v = 'gone'");
                lake.refresh(upsert).await.unwrap();
                lake.reopen().await;
            }
            assert_eq!(lake.rows("SELECT v FROM p.t").await, wanted);
        }
    }
}

fn timed<T: Clone + Serialize + serde::de::DeserializeOwned>(dates: &[T; 2], events: &[(usize, &str)]) -> Rows {
    Rows::from_structs(&Vec::from_iter(events.iter().map(|(at, v)| Timed { id: 1, at: dates[*at].clone(), v: (*v).to_owned() })))
}

#[tokio::test]
async fn events_are_ordered_by_their_nanoseconds() {
    use millpond::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampNanosecondArray};
    let times = ["9999-01-01T00:00:00.0000001", "9999-01-01T00:00:00.0000009"];
    the_second_is_later(|_, events| timed(&times.map(|time| time.parse::<chrono::NaiveDateTime>().unwrap()), events)).await;
    let folder = tempfile::tempdir().unwrap();
    the_second_is_later(|pond, events| {
        let lines = String::from_iter(events.iter().map(|(at, v)| format!("1,{},{v}\n", times[*at].replace('-', "/"))));
        std::fs::write(folder.path().join("a.csv"), format!("id,at,v\n{lines}")).unwrap();
        pond.read_files(folder.path().join("a.csv")).into()
    })
    .await;
    the_second_is_later(|_, events| {
        let columns: [(&str, ArrayRef); 3] = [
            ("id", Arc::new(Int64Array::from_value(1, events.len()))),
            ("at", Arc::new(TimestampNanosecondArray::from_iter_values(events.iter().map(|(at, _)| [-900, -100][*at])))),
            ("v", Arc::new(StringArray::from_iter_values(events.iter().map(|(_, v)| v)))),
        ];
        RecordBatch::try_from_iter(columns).unwrap().into()
    })
    .await;
}

#[tokio::test]
async fn text_that_spells_a_number_dates_an_event_as_that_number() {
    for dates in [["9", "10"], ["-10", "-9"], ["9.5", "10"], ["", "1"], ["012f", "0130"], ["0129", "012a"]] {
        the_second_is_later(|_, events| timed(&dates.map(String::from), events)).await;
    }
    let mixed =
        |pond: &Pond| pond.upsert("t", timed(&["9f", "100"].map(String::from), &[(0, "a"), (1, "b")])).pk("id").latest_by("at");
    refused(Lake::new().await.refresh(mixed).await, Data, "only one is a number");
}
