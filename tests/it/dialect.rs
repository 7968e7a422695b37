//! The dialect's answers in each place that takes SQL. `sql/tests/cases` holds the statements.

#[path = "../../sql/tests/case_file/mod.rs"]
mod case_file;

use millpond::ErrorKind::{Data, Plan};
use millpond::chrono::DateTime;
use millpond::datafusion::arrow::datatypes::DataType;
use millpond::datafusion::prelude::{SessionConfig, cast, col, lit};
use millpond::prelude::*;

use crate::delta;
use crate::lake::{Lake, refused};

/// Each statement as a plain query, and as a view where its columns can be a table's.
async fn answers(cases: Vec<case_file::Case>) -> Vec<String> {
    let (lake, mut faults) = (Catchment::in_memory(), Vec::new());
    for case in &cases {
        let (sql, table) = (case.sql.as_str(), case.table());
        if table.is_some() {
            faults.extend(
                lake.transaction("p", |pond| async move { pond.execute(sql).await })
                    .await
                    .err()
                    .map(|error| format!("{}: {error}", case.place)),
            );
            continue;
        }
        let plain = lake.transaction("p", |pond| async move { Ok(pond.sql(sql).await?.collect().await?) }).await;
        faults.extend(case.fault(plain.map_err(|error| error.to_string())).map(|fault| format!("query {fault}")));
        let view = lake.transaction("p", |pond| async move {
            let width = pond.sql(sql).await?.schema().fields().len();
            let (names, texts): (Vec<_>, Vec<_>) =
                (0..width).map(|at| (format!("c{at}"), format!("c{at}::TEXT AS c{at}"))).unzip();
            let renamed = format!("SELECT {} FROM ({sql}\n) v({})", texts.join(", "), names.join(", "));
            pond.trickle_sql(renamed).merge("view").keyless().await?;
            Ok(pond.sql("FROM \"view\"").await?.collect().await?)
        });
        faults.extend(case.fault_of(view.await.map_err(|error| error.to_string()), false).map(|fault| format!("view {fault}")));
    }
    faults
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_and_a_view_have_each_cases_answer() {
    let files =
        case_file::all(concat!(env!("CARGO_MANIFEST_DIR"), "/sql"), true).into_iter().map(|cases| tokio::spawn(answers(cases)));
    let faults = futures::future::try_join_all(Vec::from_iter(files)).await.unwrap().concat();
    assert!(faults.is_empty(), "{}\n{} faults", faults.join("\n"), faults.len());
}

async fn prices() -> Lake {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT id, price::DECIMAL(9, 2) AS price, keep FROM (VALUES (1, 4.11, true), (2, 19.99, false), (3, 2.5, NULL)) v(id, price, keep)").await;
    lake
}

#[tokio::test]
async fn the_builders_text_and_exprs_have_the_same_answers() {
    let lake = prices().await;
    let text = |pond: &Pond| {
        let rows = pond.trickle("t").p(1.0).filter("PRICE = 4.11 OR keep IS DISTINCT FROM true AND id = 2");
        rows.select("id, price::INT AS whole, price * 1.1 AS gross").merge("v")
    };
    lake.check(text, "first_run", "VALUES (1, 4, 4.521), (2, 20, 21.989)").await;
    let exprs = |pond: &Pond| {
        pond.trickle("t")
            .p(1.0)
            .filter(col("price").not_eq(lit(4.11)))
            .select([col("id"), cast(col("price"), DataType::Int32).alias("whole")])
            .merge("v")
    };
    lake.check(exprs, "definition_changed", "VALUES (2, 20), (3, 3)").await;
    lake.delete("t", "price = 19.99").await;
    lake.check(exprs, "incremental", "VALUES (3, 3)").await;
}

#[tokio::test]
async fn a_statement_changes_just_the_rows_that_it_names_and_rounds_to_its_columns() {
    let lake = prices().await;
    lake.catchment.execute("CREATE TABLE p.banned AS SELECT 1 AS \"ID\"").await.unwrap();
    for statement in [
        "DELETE FROM p.t WHERE keep IS DISTINCT FROM true AND id = 3",
        "UPDATE p.t SET price = price * 1.1 WHERE id NOT IN (SELECT id FROM p.banned)",
        "INSERT INTO p.t VALUES (4.5, 1 / 3.0, 'yes')",
    ] {
        lake.catchment.execute(statement).await.unwrap();
    }
    assert_eq!(lake.rows("FROM p.t").await, ["1 4.11 true", "2 21.99 false", "5 0.33 true"]);
    refused(lake.catchment.execute("UPDATE p.t SET price = price * 1e7").await, Data, "price");
}

#[tokio::test]
async fn a_decimal_that_outgrows_its_digits_is_an_error() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT 1 AS id, CAST('60000000000000000000' AS DECIMAL(38, 18)) AS a").await;
    for value in ["a + a", "-a - a", "a * 2", "a * a", "a / 0.5"] {
        let rows = lake.catchment.query(&format!("SELECT CAST({value} AS TEXT) FROM p.t")).await.unwrap();
        refused(rows.to_structs::<(String,)>().await, Data, "overflow");
        refused(lake.refresh(|pond| pond.trickle("t").select(format!("id, {value} AS b")).merge("v")).await, Data, "overflow");
    }
}

#[tokio::test]
async fn times_and_intervals_are_stored_as_text_and_read_back_as_they_were() {
    let mut lake = Lake::new().await;
    let rows = "SELECT id, at::TIME AS at, gap::INTERVAL AS gap FROM (VALUES (1, '09:30:00', '14 mons 3 days 02:00:00.5'), (2, '23:59:59.999999', '-0.25 seconds'), (3, NULL, '24 hours'), (4, '09:30:00', '1 day')) v(id, at, gap)";
    lake.merge("t", rows).await;
    let query = "SELECT at, sum(gap) AS gaps, max(gap) AS most, [max(at)] AS times, {g: min(gap)} AS least FROM p.t GROUP BY at";
    let view = |pond: &Pond| pond.trickle_sql(query).p(1.0).merge("v");
    lake.check(view, "first_run", query).await;
    lake.reopen().await;
    assert_eq!(lake.rows("FROM p.t").await, lake.rows(rows).await);
    lake.catchment.execute("DELETE FROM p.t WHERE at = '09:30' AND gap > INTERVAL '1 year'").await.unwrap();
    lake.reopen().await;
    lake.check(view, "incremental", query).await;
    assert_eq!(lake.rows("SELECT count(*) FROM p.t GROUP BY gap").await, ["1", "2"]);
    let expected = [
        "2 23:59:59.999999 0 months 0 days -0.250000 seconds",
        "3 NULL 0 months 0 days 86400.000000 seconds",
        "4 09:30:00.000000 0 months 1 days 0.000000 seconds",
    ];
    assert_eq!(delta::rows_at(lake.info("t").await.location).await, expected);
}

#[tokio::test]
async fn an_instant_has_its_local_time_in_the_sessions_zone() {
    let mut config = SessionConfig::new();
    config.options_mut().execution.time_zone = Some("America/New_York".to_owned());
    let lake = Lake::with(Catchment::builder().config(config).clock(|| DateTime::from_timestamp(3600, 0).unwrap())).await;
    lake.merge("t", "SELECT 1 AS id, TIMESTAMPTZ '2024-03-10 02:00:00+00' AS at").await;
    let query = "SELECT at::DATE, (at + INTERVAL '1 day')::TEXT, at = '2024-03-09 21:00', current_date FROM p.t";
    assert_eq!(lake.rows(query).await, ["2024-03-09 2024-03-10 21:00:00-04 true 1969-12-31"]);
}

#[tokio::test]
async fn rows_that_could_differ_are_worked_out_once() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id FROM range(100)").await;
    let query = "WITH r AS (SELECT id, random() AS x FROM p.t) SELECT count(*) AS n FROM r a JOIN r b USING (id) WHERE a.x = b.x";
    lake.check(|pond| pond.trickle_sql(query).merge("v"), "first_run", "SELECT 100").await;
    assert_eq!(lake.rows(query).await, ["100"]);
    let correlated = "SELECT sum((SELECT count(*) FROM p.t WHERE t.id >= r.x - 1)) FROM (SELECT random() AS x FROM p.t) r";
    assert_eq!(lake.rows(correlated).await, ["10000"]);
}

#[tokio::test]
async fn a_column_with_no_alias_has_datafusions_name_and_postgresqls() {
    let lake = prices().await;
    let rows = lake
        .catchment
        .query("SELECT ID, id, count(*), SUM(Price * 1.1), year(DATE '2024-01-01') FROM p.t GROUP BY id")
        .await
        .unwrap();
    let names = Vec::from_iter(rows.schema().fields().iter().map(|field| field.name().as_str()));
    assert_eq!(names, ["id", "id", "count(*)", "sum(p.t.price * Float64(1.1))", "year(DATE '2024-01-01')"]);
    assert_eq!(lake.rows("SELECT count FROM (SELECT count(*) FROM p.t)").await, ["3"]);
    refused(lake.catchment.query("SELECT radian(id) FROM p.t").await, Plan, "there is no function radian(BIGINT)");
}

#[tokio::test]
async fn a_year_is_read_into_an_integer() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Row {
        year: i32,
    }
    let rows = Catchment::in_memory().query("SELECT extract(year FROM DATE '2024-01-01') AS year").await.unwrap();
    assert_eq!(rows.to_structs::<Row>().await.unwrap(), [Row { year: 2024 }]);
}

#[tokio::test]
async fn a_check_says_when_only_the_optimised_query_can_finish() {
    let lake = prices().await;
    let query = "SELECT id FROM (SELECT id, 1 / (id - 1) AS unused FROM t)";
    lake.check(|pond| pond.trickle_sql(query).merge("v"), "first_run", "VALUES (1), (2), (3)").await;
    let report = lake.catchment.check().recompute().await.unwrap();
    assert!(report.skipped[0].contains("equals its optimised recompute"), "{report}");
}

#[tokio::test]
async fn steps_over_no_rows_keep_their_states_apart() {
    let lake = prices().await;
    let query = "SELECT id FROM t WHERE id = 1 UNION ALL SELECT id FROM t, (SELECT keep FROM t WHERE false) a, (SELECT keep FROM t WHERE false) b";
    let view = |pond: &Pond| pond.trickle_sql(query).p(1.0).merge("v").keyless().strict();
    lake.check(view, "first_run", "SELECT 1").await;
    lake.delete("t", "id = 1").await;
    lake.check(view, "incremental", "FROM range(0)").await;
}
