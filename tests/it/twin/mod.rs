//! The engine against a slow twin: random plans over tiny tables with NULLs, NaNs and duplicates, under random edits.

mod long;
mod metrics;
mod model;
mod periods;
mod sql;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use millpond::arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch};
use millpond::arrow::compute::cast;
use millpond::arrow::datatypes::{DataType, Float64Type};
use millpond::chrono::{DateTime, Utc};
use millpond::datafusion::dataframe::DataFrame;
use millpond::datafusion::prelude::SessionConfig;
use millpond::{Catchment, Pond, Reason, Strategy as Way, Trickle, WriteReport};
use model::{AMID_BALLAST, Node, Row, TABLES, Tables, Value, build};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::lake::Lake;
use crate::offload::Loopback;

/// The first of January 2030.
const FIRST_DAY: i64 = 21_915;

#[derive(Clone, Debug)]
enum Edit {
    Put { table: usize, id: u8, values: Row },
    Remove { table: usize, row: usize },
    Clear { table: usize },
}

#[derive(Clone, Debug)]
struct Step {
    edits: Vec<Edit>,
    /// As a change, or as the whole new state.
    as_zset: bool,
    refreshes: bool,
    reopens: bool,
}

fn step() -> impl Strategy<Value = Step> {
    let one_of =
        |numbers: &[f64]| prop::sample::select([None].into_iter().chain(numbers.iter().copied().map(Some)).collect::<Vec<_>>());
    let values = (one_of(&[0.0, 1.0, 2.0]), one_of(&[-1.0, 0.0, 1.0, 2.0]), one_of(&[0.0, 0.5, 2.0, f64::NAN, f64::INFINITY]));
    let values = values.prop_map(|(k, v, x)| [k, v, x].map(Value::new).to_vec());
    let edit = prop_oneof![
        20 => (0..3usize, 0..8u8, values).prop_map(|(table, id, values)| Edit::Put { table, id, values }),
        7 => (0..3usize, 0..8usize).prop_map(|(table, row)| Edit::Remove { table, row }),
        1 => (0..3usize).prop_map(|table| Edit::Clear { table }),
    ];
    (prop::collection::vec(edit, 1..7), prop::bool::weighted(0.7), prop::bool::weighted(0.8), prop::bool::weighted(0.15))
        .prop_map(|(edits, as_zset, refreshes, reopens)| Step { edits, as_zset, refreshes, reopens })
}

fn apply(tables: &mut Tables, edit: &Edit) {
    match edit {
        // The last table is a bag, so its ids are few and repeat.
        Edit::Put { table: 2, id, values } => tables[2].push([&[Value::new(Some((id % 2).into()))], &values[..]].concat()),
        Edit::Put { table, id, values } => {
            let id = Value::new(Some((*id).into()));
            tables[*table].retain(|row| row[0] != id);
            tables[*table].push([&[id], &values[..]].concat());
        }
        Edit::Remove { table, row } if *row < tables[*table].len() => drop(tables[*table].remove(*row)),
        Edit::Remove { .. } => {}
        Edit::Clear { table } => tables[*table].clear(),
    }
}

/// The rows that came and went, each with its weight as a last value.
fn difference(old: &[Row], new: &[Row]) -> Vec<Row> {
    let mut weights = BTreeMap::<&Row, f64>::new();
    old.iter().for_each(|row| *weights.entry(row).or_default() -= 1.0);
    new.iter().for_each(|row| *weights.entry(row).or_default() += 1.0);
    weights
        .into_iter()
        .filter(|(_, weight)| *weight != 0.0)
        .map(|(row, weight)| [&row[..], &[Value::new(Some(weight))]].concat())
        .collect()
}

fn batch(rows: &[Row], width: usize) -> RecordBatch {
    use DataType::{Float64, Int32, Int64};
    let columns = [("id", Int64), ("k", Int32), ("v", Int64), ("x", Float64), ("_duckstring_d", Int64)];
    let column = |(at, (name, data_type)): (usize, (&'static str, DataType))| {
        let values: ArrayRef = Arc::new(rows.iter().map(|row| row[at].get()).collect::<Float64Array>());
        (name, cast(&values, &data_type).unwrap())
    };
    RecordBatch::try_from_iter(columns.into_iter().take(width).enumerate().map(column)).unwrap()
}

async fn sorted_rows(frame: DataFrame) -> Vec<Row> {
    let mut rows = Vec::new();
    for batch in frame.collect().await.unwrap() {
        let columns: Vec<_> = batch.columns().iter().map(|column| cast(column, &DataType::Float64).unwrap()).collect();
        let columns: Vec<Vec<_>> = columns.iter().map(|column| column.as_primitive::<Float64Type>().iter().collect()).collect();
        rows.extend((0..batch.num_rows()).map(|row| columns.iter().map(|column| Value::new(column[row])).collect::<Row>()));
    }
    rows.sort();
    rows
}

async fn store(lake: &Lake, old: &Tables, new: &Tables, as_zset: bool) {
    let writes = lake.catchment.transaction("src", |pond| async move {
        for (at, name) in TABLES.into_iter().enumerate() {
            let write = match as_zset {
                true => pond.apply_zset(name, batch(&difference(&old[at], &new[at]), 5)),
                false => pond.merge_table(name, batch(&new[at], 4)),
            };
            if at == 2 { write.keyless() } else { write.pk("id") }.await?;
        }
        Ok(())
    });
    writes.await.unwrap();
}

/// `twin` gives a trickle, and the rows that it has over some tables. The clock moves on a day before about half of the steps.
async fn exercise(twin: &impl Fn(&Pond, &Tables) -> (Trickle, Vec<Row>), history: &[Step]) -> (Lake, Tables, DateTime<Utc>) {
    // Some cases get the joins of a recompute that is short of memory.
    let config = SessionConfig::new()
        .with_target_partitions(2)
        .set_bool("datafusion.optimizer.prefer_hash_join", !history.len().is_multiple_of(3));
    // And half of them are built in parts, as on a cluster.
    let is_offloaded = history.len().is_multiple_of(2);
    let settings = Catchment::builder().config(config).offload(Loopback::default(), if is_offloaded { 0 } else { u64::MAX });
    let day = Arc::new(AtomicI64::new(FIRST_DAY));
    let shared = day.clone();
    let settings = settings.clock(move || DateTime::from_timestamp(shared.load(Ordering::Relaxed) * 86_400, 0).unwrap());
    let (mut lake, mut tables, mut stored) = (Lake::with(settings).await, Tables::default(), None::<Vec<Row>>);
    for step in history {
        day.fetch_add((stored.is_some() && step.edits.len() % 2 == 1).into(), Ordering::Relaxed);
        let before = tables.clone();
        step.edits.iter().for_each(|edit| apply(&mut tables, edit));
        store(&lake, &before, &tables, step.as_zset).await;
        if step.reopens {
            lake.reopen().await;
        }
        if !step.refreshes {
            continue;
        }
        let (tables, is_first) = (&tables, stored.is_none());
        let refresh = lake.catchment.transaction("out", |pond| async move {
            let (trickle, rows) = twin(&pond, tables);
            // An inferred key is put to the test too, since a wrong one is a duplicate sooner or later.
            let written = match trickle.merge("v").strict().await {
                Err(error) if is_first && error.to_string().contains("needs a key") => trickle.merge("v").keyless().await?,
                written => written?,
            };
            Ok((rows, written.report().clone(), pond.read_delta("v").await?.zset()?))
        });
        let (mut expected, report, feed) = refresh.await.unwrap();
        expected.sort();
        assert_offloaded_if_it_can_be(&report);
        assert_eq!(sorted_rows(lake.catchment.query("FROM out.v").await.unwrap()).await, expected);
        match stored.replace(expected.clone()) {
            None => assert_eq!(report.reason, Some(Reason::FirstRun)),
            Some(old) => {
                assert!(matches!(report.strategy, Some(Way::Incremental | Way::Unchanged)), "{report:?}");
                let change = difference(&old, &expected);
                let total =
                    |sign: f64| change.iter().map(|row| (row[row.len() - 1].get().unwrap() * sign).max(0.0)).sum::<f64>() as u64;
                assert_eq!((report.added, report.retracted), (total(1.0), total(-1.0)));
                assert_eq!(sorted_rows(feed).await, change);
            }
        }
        if std::ptr::eq(step, history.last().unwrap()) {
            let recompute =
                lake.catchment.transaction("out", |pond| async move { twin(&pond, tables).0.merge("v").ivm(false).await });
            let written = recompute.await.unwrap();
            assert!(!written.was_changed());
            assert_offloaded_if_it_can_be(written.report());
        }
    }
    (lake, tables, DateTime::from_timestamp(day.load(Ordering::Relaxed) * 86_400, 0).unwrap())
}

fn assert_offloaded_if_it_can_be(report: &WriteReport) {
    assert!(report.warning.as_ref().is_none_or(|warning| warning.contains("is a closure")), "{report:?}");
}

async fn exercise_sql(query: &sql::Node, history: &[Step]) {
    let write = |tables: &Tables, now: DateTime<Utc>| {
        sql::Writer { tables, names: 0, today: (now.timestamp() / 86_400 - FIRST_DAY - 1) as f64 }.build(query)
    };
    println!("{}", write(&Tables::default(), DateTime::UNIX_EPOCH).sql);
    let twin = |pond: &Pond, tables: &Tables| {
        let twin = write(tables, pond.f());
        (pond.trickle_sql(twin.sql).p(1.0), twin.rows)
    };
    let (lake, tables, now) = exercise(&twin, history).await;
    let mut twin = write(&tables, now);
    if twin.is_settled {
        twin.rows.sort();
        assert_eq!(sorted_rows(lake.catchment.query(&twin.sql).await.unwrap()).await, twin.rows, "as a plain query");
    }
}

/// Dropping conflicts, with the shortcut and without, leaves the first image of each key.
async fn exercise_append(plan: &Node, history: &[Step]) {
    let (lake, mut tables, mut kept) = (Lake::new().await, Tables::default(), Vec::<Row>::new());
    for (number, step) in history.iter().enumerate() {
        let before = tables.clone();
        step.edits.iter().for_each(|edit| apply(&mut tables, edit));
        store(&lake, &before, &tables, step.as_zset).await;
        let tables = &tables;
        let refresh = lake.catchment.transaction("p", |pond| async move {
            let twin = build(plan, &pond, tables, &mut 0);
            for (name, logs) in [("logged", true), ("forgotten", false)] {
                let written = twin.trickle.append(name).fail_on_conflict(false).log_drops(logs).await?;
                assert_eq!(written.report().reason, (number == 0).then_some(Reason::FirstRun));
            }
            Ok(twin)
        });
        let twin = refresh.await.unwrap();
        let Some(key) = lake.info("logged").await.pk else { return };
        let key_of = |row: &Row| {
            twin.columns.iter().zip(row).filter(|(own, _)| key.contains(&own.name)).map(|(_, value)| *value).collect::<Row>()
        };
        let new: Vec<_> = twin.rows.iter().filter(|row| !kept.iter().any(|old| key_of(old) == key_of(row))).cloned().collect();
        kept.extend(new);
        kept.sort();
        for name in ["logged", "forgotten"] {
            assert_eq!(sorted_rows(lake.catchment.query(&format!("FROM p.{name}")).await.unwrap()).await, kept, "{name}");
        }
    }
}

/// The twin's rows lie across the end of a page, in files that are large enough to have their pages pruned and to be indexed.
async fn exercise_amid_ballast(plan: &Node, history: &[Step]) {
    let row = |id: i32| {
        let value = |every: i32| if id % every == 0 { (id % 3 != 0).then_some(id / every % 3) } else { Some(id * 31 % 4001) };
        [Some(id), value(50), value(70), value(90)].map(|value| Value::new(value.map(f64::from))).to_vec()
    };
    let (mut lake, mut tables) = (Lake::new().await, Tables::default());
    let ballast = Vec::from_iter((-4094..0).chain(8..5000).map(row));
    store(&lake, &tables, &[(); 3].map(|()| ballast.clone()), true).await;
    for (number, step) in history.iter().enumerate() {
        let before = tables.clone();
        step.edits.iter().for_each(|edit| apply(&mut tables, edit));
        store(&lake, &before, &tables, true).await;
        if number % 3 == 1 {
            lake.catchment.checkpoint().await.unwrap();
        }
        if !step.as_zset {
            lake.reopen().await;
        }
        let tables = &tables;
        let refresh = lake.catchment.transaction(AMID_BALLAST, |pond| async move {
            let twin = build(plan, &pond, tables, &mut 0);
            Ok((twin.rows, twin.trickle.merge("v").keyless().strict().await?.report().reason))
        });
        let (mut expected, reason) = refresh.await.unwrap();
        expected.sort();
        assert_eq!(reason, (number == 0).then_some(Reason::FirstRun));
        assert_eq!(sorted_rows(lake.catchment.query(&format!("FROM {AMID_BALLAST}.v")).await.unwrap()).await, expected);
    }
}

fn block_on(test: impl Future) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test);
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` search further.
pub(crate) fn config(cases: u32) -> Config {
    let default = Config::default();
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { default.cases } else { cases };
    let rng_seed = if std::env::var_os("PROPTEST_RNG_SEED").is_some() { default.rng_seed } else { RngSeed::Fixed(1) };
    Config { cases, rng_seed, failure_persistence: None, max_shrink_iters: default.max_shrink_iters().min(400), ..default }
}

proptest! {
    #![proptest_config(config(128))]

    #[test]
    fn a_maintained_table_equals_a_naive_recompute(plan in model::plan(3), history in prop::collection::vec(step(), 4..12)) {
        let twin = |pond: &Pond, tables: &Tables| {
            let twin = build(&plan, pond, tables, &mut 0);
            (twin.trickle, twin.rows)
        };
        block_on(exercise(&twin, &history));
    }

    #[test]
    fn a_maintained_query_equals_a_naive_recompute(query in sql::query(), history in prop::collection::vec(step(), 4..10)) {
        block_on(exercise_sql(&query, &history));
    }
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn a_lenient_append_keeps_the_first_image_of_each_key(plan in model::plan(0), history in prop::collection::vec(step(), 4..10)) {
        block_on(exercise_append(&plan, &history));
    }
}

proptest! {
    #![proptest_config(config(20))]

    #[test]
    fn a_table_over_sources_of_many_pages_equals_a_naive_recompute(plan in model::plan(3), history in prop::collection::vec(step(), 5..8)) {
        block_on(exercise_amid_ballast(&plan, &history));
    }
}
