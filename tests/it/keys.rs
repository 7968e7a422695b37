//! Reads by key: typed, and through SQL.

use std::collections::BTreeMap;

use millpond::ErrorKind::{Data, Missing, Plan};
use millpond::datafusion::prelude::SessionContext;
use millpond::prelude::*;

use crate::lake::{Lake, lines, refused};

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Row {
    id: i64,
    n: i64,
}

#[tokio::test]
async fn a_read_by_key_sees_every_commit_of_any_process() {
    let (lake, mut rng) = (Lake::new().await, fastrand::Rng::with_seed(2));
    lake.script("CREATE TABLE p.t (id INT PRIMARY KEY, n BIGINT); INSERT INTO p.t SELECT 2 * n, n FROM range(40000) AS t(n)")
        .await;
    let (other, mut model) = (lake.another().await, BTreeMap::from_iter((0..40_000).map(|n| (2 * n, n))));
    for round in 0..60 {
        let (id, writer) = (rng.i64(0..40) * 2001, [&lake.catchment, &other][round % 2]);
        if rng.bool() {
            model.insert(id, -id);
            writer
                .transaction("p", |pond| pond.upsert("t", Rows::from_structs(&[Row { id, n: -id }])).into_future())
                .await
                .unwrap();
        } else {
            model.remove(&id);
            writer.execute("DELETE FROM p.t WHERE id = $1").bind(id).await.unwrap();
        }
        let keys = [id, rng.i64(-5..80_005), id, rng.i64(0..40) * 2001];
        let expected = Vec::from_iter(keys.iter().map(|&id| model.get(&id).map(|&n| Row { id, n })));
        assert_eq!(lake.catchment.get_many("p.t", keys).await.unwrap(), expected);
        for (id, expected) in keys.into_iter().zip(expected) {
            assert_eq!(lake.catchment.get("p.t", id).await.unwrap(), expected);
            let found: Vec<Row> =
                lake.catchment.query("FROM p.t WHERE id = $1").bind(id).await.unwrap().to_structs().await.unwrap();
            assert_eq!(found, Vec::from_iter(expected));
        }
    }
}

#[tokio::test]
async fn a_key_has_several_columns_or_none() {
    let (lake, day) = (Lake::new().await, chrono::NaiveDate::from_ymd_opt(2024, 3, 4).unwrap());
    lake.script(
        "CREATE TABLE p.t (id INT, n INT, name TEXT, day DATE, PRIMARY KEY (name, day)); INSERT INTO p.t VALUES (1, 2, 'a', '2024-03-04');
        CREATE MATERIALIZED VIEW p.one AS SELECT max(id) AS id, sum(n) AS n FROM t; CREATE TABLE p.bag (id INT);
        CREATE MATERIALIZED VIEW p.nulls AS SELECT nullif(n, 2) AS k, max(id) AS id, max(n) AS n FROM t GROUP BY 1",
    )
    .await;
    let (catchment, row) = (&lake.catchment, Some(Row { id: 1, n: 2 }));
    assert_eq!(catchment.get("p.t", ("a", day)).await.unwrap(), row);
    assert_eq!(catchment.get("p.one", ()).await.unwrap(), row);
    assert_eq!(catchment.get("p.nulls", None::<i32>).await.unwrap(), row);
    assert_eq!(catchment.get::<Row, _>("p.t", ("b", day)).await.unwrap(), None);
    refused(catchment.get::<Row, _>("p.t", "a").await, Plan, "(name, day)");
    refused(catchment.get::<Row, _>("p.bag", 1).await, Plan, "no key");
    refused(catchment.get::<Row, _>("p.none", 1).await, Missing, "p.none");
    refused(catchment.get::<Row, _>("p.nulls", 1.5).await, Data, "column k");
    refused(
        catchment.get::<(bool,), _>("p.t", ("a", day)).await.and(catchment.get::<Vec<Row>, _>("p.t", ("a", day)).await),
        Data,
        "Rust type",
    );
}

#[tokio::test]
async fn sql_with_equalities_on_a_key_or_an_index_scans_nothing() {
    let lake = Lake::new().await;
    lake.script(
        "CREATE TABLE p.t (id INT PRIMARY KEY, code TEXT UNIQUE, kind BIGINT, n BIGINT); CREATE TABLE p.kinds (kind BIGINT PRIMARY KEY);
        INSERT INTO p.t SELECT n, md5(n::TEXT), n * 7919 % 20000, n FROM range(60000) AS t(n); INSERT INTO p.kinds VALUES (1);
        CREATE MATERIALIZED VIEW q.joined AS FROM p.t JOIN p.kinds USING (kind)",
    )
    .await;
    for (filter, scanned) in [
        ("id = 7", "id + 0 = 7"),
        ("id IN (7, 59999, 60000, 7) AND n > 7", "id + 0 IN (7, 59999) AND n > 7"),
        ("code = md5('12')", "code || '' = md5('12')"),
        ("kind = 5 OR kind = 6", "kind + 0 IN (5, 6)"),
    ] {
        let plan = lake.rows(&format!("EXPLAIN FROM p.t WHERE {filter}")).await.join("\n");
        assert!(!plan.contains("parquet"), "{filter}: {plan}");
        assert_eq!(lake.rows(&format!("FROM p.t WHERE {filter}")).await, lake.rows(&format!("FROM p.t WHERE {scanned}")).await);
    }
    for filter in ["id = 7.5", "id = 5000000000", "id = NULL", "id = 7 AND id = 8"] {
        assert_eq!(lake.rows(&format!("FROM p.t WHERE {filter}")).await, [""; 0], "{filter}");
    }
    assert!(lake.rows("EXPLAIN FROM p.t WHERE n = 7").await.join("\n").contains("parquet"));
    assert!(!lake.rows("EXPLAIN UPDATE p.t SET n = 0 WHERE id = 7").await.join("\n").contains("parquet"));
}

#[tokio::test]
async fn a_session_of_the_callers_own_sees_each_commit() {
    let (lake, session) = (Lake::new().await, SessionContext::new());
    let catalog = lake.catchment.catalog_provider().await.unwrap();
    session.register_catalog("lake", catalog.clone());
    lake.script("CREATE TABLE p.t (id INT PRIMARY KEY, n INT); INSERT INTO p.t VALUES (1, 5), (2, 7)").await;
    lake.script("CREATE VIEW p.v AS SELECT id, n / 2 AS half FROM t WHERE n > (SELECT min(n) FROM t)").await;
    let rows = async |table| lines(session.table(table).await.unwrap()).await;
    assert_eq!((rows("lake.p.t").await, rows("lake.p.v").await), (lake.rows("FROM p.t").await, lake.rows("FROM p.v").await));
    lake.another().await.execute("DELETE FROM p.t WHERE id = 1").await.unwrap();
    assert_eq!((rows("lake.p.t").await, rows("lake.p.v").await), (vec!["2 7".to_owned()], vec![]));
    assert_eq!(
        (catalog.schema_names(), catalog.schema("p").unwrap().table_names()),
        (vec!["p".into()], vec!["t".into(), "v".into()])
    );
    assert!(session.table("lake.p.none").await.is_err());
}
