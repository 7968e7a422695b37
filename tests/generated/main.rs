//! Random typed queries, each answered in four ways that have to agree: by a view that has followed a change, by a plain query, by
//! a recompute with the least of the optimiser, and by PostgreSQL.
//!
//! `MILLPOND_QUERIES=20000 MILLPOND_SEED=1 cargo test --release --test generated` searches further. It is a binary of its own so
//! that this builds quickly.

mod queries;
mod tables;
mod values;

use futures::{StreamExt, stream};
use millpond::arrow::array::AsArray;
use millpond::arrow::datatypes::DataType;
use millpond::{Catchment, Pond, Result, Strategy};

use queries::Query;
use tables::Tables;
use values::{Generator, Type};

/// The queries of one seed share their tables.
const QUERIES_PER_SEED: u64 = 10;

type Lines = Vec<Vec<Option<String>>>;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

async fn lines(lake: &Catchment, sql: String) -> Result<Lines> {
    let rows = lake.transaction("p", |pond| async move { Ok(pond.sql(&sql).await?.collect().await?) }).await?;
    let mut lines = Vec::new();
    for batch in rows {
        let columns =
            batch.columns().iter().map(|column| millpond_sql::convert(column, &DataType::Utf8)).collect::<Result<Vec<_>, _>>()?;
        let value = |row, column: &millpond::arrow::array::ArrayRef| {
            column.as_string::<i32>().iter().nth(row).flatten().map(str::to_owned)
        };
        lines.extend((0..batch.num_rows()).map(|row| columns.iter().map(|column| value(row, column)).collect()));
    }
    Ok(lines)
}

/// As bags. Numbers are compared by value, since a decimal's places go by its type here, and by its value in PostgreSQL.
fn are_same(query: &Query, ours: &Lines, theirs: &Lines) -> bool {
    let is_same = |((ours, theirs), own): ((&Option<String>, &Option<String>), &Type)| match (ours, theirs, own) {
        (Some(ours), Some(theirs), Type::Decimal | Type::Float | Type::Odd | Type::Inexact) => {
            let [a, b] = [ours, theirs].map(|text| text.parse::<f64>().unwrap());
            a == b || ours == theirs || (*own == Type::Inexact && (a - b).abs() <= 1e-9 * a.abs().max(1.0))
        }
        (Some(ours), Some(theirs), Type::Boolean) => ours[..1] == theirs[..1],
        _ => ours == theirs,
    };
    let mut left = Vec::from_iter(theirs);
    let mut take = |line: &Vec<_>| {
        let found = left.iter().position(|other| line.iter().zip(*other).zip(&query.types).all(is_same));
        found.map(|at| left.swap_remove(at)).is_some()
    };
    ours.len() == theirs.len() && ours.iter().all(&mut take)
}

async fn refresh(lake: &Catchment, name: String, sql: String) -> Result<Option<Strategy>> {
    let view =
        |pond: Pond| async move { Ok(pond.trickle_sql(sql).p(1.0).merge(name).keyless().strict().await?.report().strategy) };
    lake.transaction("p", view).await
}

/// What differs among the answers to one seed's queries. `oracle` is given the tables and the queries, and may answer them too.
async fn faults_of(seed: u64, oracle: impl AsyncFn(&Tables, &[Query]) -> Vec<Result<Lines, String>>) -> Vec<String> {
    let (mut generator, lake, mut faults) = (Generator::new(seed), Catchment::in_memory(), Vec::new());
    let before = Tables::new(&mut generator.random);
    let after = before.changed(&mut generator.random);
    let queries = Vec::from_iter((0..QUERIES_PER_SEED).map(|_| generator.query()));
    let mut note = |query: &Query, fault: String| faults.push(format!("seed {seed}: {}\n    {fault}", query.sql));
    for (tables, is_first) in [(&before, true), (&after, false)] {
        tables.store(&lake).await;
        for (at, query) in queries.iter().enumerate() {
            match refresh(&lake, format!("v{at}"), query.sql.clone()).await {
                Ok(strategy) if (strategy == Some(Strategy::Comprehensive)) == is_first => {}
                other => note(query, format!("the view's run gave {other:?}")),
            }
        }
    }
    let mut answers = oracle(&after, &queries).await.into_iter();
    for (at, query) in queries.iter().enumerate() {
        let (plain, view) = (lines(&lake, query.sql.clone()).await, lines(&lake, format!("FROM v{at}")).await);
        for (way, other) in [("the view", view.map_err(|error| error.to_string()))]
            .into_iter()
            .chain(answers.next().map(|own| ("PostgreSQL", own)))
        {
            match (&plain, &other) {
                (Ok(plain), Ok(other)) if are_same(query, plain, other) => {}
                _ => note(query, format!("the query gave {plain:?}\n    {way} gave {other:?}")),
            }
        }
    }
    match lake.check().recompute().await {
        Ok(report) if report.recomputed == QUERIES_PER_SEED || !faults.is_empty() => {}
        other => faults.push(format!(
            "seed {seed}: the check gave {other:?}\n    {}",
            Vec::from_iter(queries.into_iter().map(|query| query.sql)).join("\n    ")
        )),
    }
    faults
}

async fn search<F: Future<Output = Vec<String>> + Send + 'static>(queries: u64, faults_of: fn(u64) -> F) {
    let (first, queries) = (setting("MILLPOND_SEED", 0), setting("MILLPOND_QUERIES", queries));
    let seeds = stream::iter(first..first + queries.div_ceil(QUERIES_PER_SEED)).map(|seed| tokio::spawn(faults_of(seed)));
    let faults = seeds.buffered(2).map(Result::unwrap).concat().await;
    assert!(faults.is_empty(), "{}\n{} faults in {queries} queries", faults.join("\n"), faults.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_view_a_query_and_an_unoptimised_recompute_agree() {
    search(100, |seed| faults_of(seed, async |_, _| vec![])).await;
}

#[cfg(feature = "postgres")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn postgresql_agrees_too() {
    use deadpool_postgres::tokio_postgres::{NoTls, SimpleQueryMessage, connect};

    async fn answers(tables: &Tables, queries: &[Query]) -> Vec<Result<Lines, String>> {
        let address = format!("{}/postgres", std::env::var("MILLPOND_TEST_POSTGRES").unwrap());
        let ((client, connection), mut answers) = (connect(&address, NoTls).await.unwrap(), Vec::new());
        tokio::spawn(connection);
        client.batch_execute(&tables.in_postgresql()).await.unwrap();
        let line = |message| match message {
            SimpleQueryMessage::Row(row) => Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).map(str::to_owned)))),
            _ => None,
        };
        for query in queries {
            let rows = client
                .simple_query(&query.sql)
                .await
                .map_err(|error| format!("{:?}", error.as_db_error().map(|own| own.message())));
            answers.push(rows.map(|rows| rows.into_iter().filter_map(line).collect()));
        }
        answers
    }
    search(200, |seed| faults_of(seed, answers)).await;
}
