//! What an error tells a program, and a person.

use std::sync::Arc;

use millpond::ErrorKind::{Data, Internal, Missing, Plan};
use millpond::arrow::datatypes::DataType;
use millpond::datafusion::logical_expr::{Volatility, create_udf};
use millpond::prelude::*;
use millpond::{Error, Ripple};

use crate::cast::{deployed, pond};
use crate::lake::{Lake, refused};

fn has_source<T: std::error::Error + 'static>(error: &Error) -> bool {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).any(|error| error.is::<T>())
}

#[tokio::test]
async fn the_callers_own_error_is_among_the_sources() {
    let catchment = deployed([pond("p 1.0.0", &[]).with_ripple(Ripple::new("fails", |_| async { Err(std::fmt::Error) }))]).await;
    assert!(has_source::<std::fmt::Error>(&catchment.run("p").await.unwrap_err()));
    let gives_up = catchment.transaction("q", |_| async { Err::<(), _>(Error::caused(Data, std::fmt::Error)) });
    assert!(has_source::<std::fmt::Error>(&gives_up.await.unwrap_err()));
}

#[tokio::test]
async fn a_ripples_error_has_the_kind_of_the_one_that_it_holds_whatever_its_text() {
    let wraps = |pond: Pond| async move { pond.sql("SELEC 1").await.map(drop).map_err(anyhow::Error::from) };
    let copes = |pond: Pond| async move {
        let text = pond.read_table("nothing").await.unwrap_err().to_string();
        Err(anyhow::anyhow!("{text}, and the feed is down"))
    };
    let ponds =
        [pond("p 1.0.0", &[]).with_ripple(Ripple::new("r", wraps)), pond("q 1.0.0", &[]).with_ripple(Ripple::new("r", copes))];
    let catchment = deployed(ponds).await;
    refused(catchment.run("p").await, Plan, "SELEC");
    refused(catchment.run("q").await, Data, "the feed is down");
    refused(catchment.query("FROM q.nothing").await, Missing, "does not exist");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_on_a_thread_of_millponds_is_internal() {
    let broken =
        create_udf("broken", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, Arc::new(|_| panic!("on purpose")));
    let lake = Lake::with(Catchment::builder().udf(broken)).await;
    lake.merge("t", "SELECT 1 AS id").await;
    refused(
        lake.refresh(|pond| pond.trickle_sql("SELECT broken(id) AS n FROM t").merge("v").keyless()).await,
        Internal,
        "on purpose",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_data_error_names_the_key_of_its_row() {
    for (query, words) in [
        ("SELECT 100 / n AS share FROM t", "zero error, in the row with (id) = (4711)"),
        ("SELECT k, sum(text::INT) AS total FROM t GROUP BY k", "(id) = (4711)"),
        ("SELECT count(*) AS rows FROM t WHERE 100 / n > 0", "(id) = (4711)"),
        ("SELECT name, sum(weight / n) AS total FROM t JOIN d ON t.k = d.id GROUP BY name", "(id, id) = (4711, 1)"),
        ("SELECT t.id, name FROM t LEFT JOIN d ON t.text::INT = d.id", "(id) = (4711)"),
        ("SELECT k, 100 / min(n) AS share FROM t GROUP BY k", "(k) = (1)"),
        ("SELECT 100 / n AS share FROM log", "(n) = (0)"),
    ] {
        let lake = Lake::new().await;
        lake.merge("t", "SELECT value AS id, value % 2 AS k, 1 AS n, '1' AS text FROM range(20)").await;
        lake.merge("d", "SELECT value AS id, 'name' AS name, 5 AS weight FROM range(2)").await;
        lake.append("log", "SELECT value + 1 AS n, 'x' AS other FROM range(20)").await;
        let view = |table: &'static str| move |pond: &Pond| pond.trickle_sql(query).merge(table).keyless();
        lake.refresh(view("v")).await.unwrap();
        lake.upsert("t", "SELECT 4711 AS id, 1 AS k, 0 AS n, 'one' AS text").await;
        lake.append("log", "SELECT 0 AS n, 'x' AS other").await;
        refused(lake.refresh(view("v")).await, Data, words);
        refused(lake.refresh(view("first build")).await, Data, words);
        refused(lake.catchment.execute(&format!("CREATE TABLE p.copy AS {query}")).await, Data, words);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn so_does_that_of_a_write() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, value::TINYINT AS n FROM range(20)").await;
    for sql in [
        "UPDATE p.t SET n = 100 / (n - 7)",
        "UPDATE p.t SET n = CASE WHEN id = 7 THEN 999 ELSE 1 END",
        "DELETE FROM p.t WHERE 100 / (n - 7) > 0",
        "INSERT INTO p.t (n, id) VALUES (1, 50), (999, 7)",
    ] {
        refused(lake.catchment.execute(sql).await, Data, "in the row with (id) = (7)");
    }
    refused(
        lake.write("SELECT value * 20 AS n, value AS id FROM range(8)", |pond, rows| pond.upsert("t", rows)).await,
        Data,
        "(id) = (7)",
    );
    refused(
        lake.catchment.transaction("p", |pond| async move { pond.delete_from("t", "1 / (n - 7) > 0").await }).await,
        Data,
        "(id) = (7)",
    );
}
