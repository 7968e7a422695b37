//! The views that SQL stores.

use millpond::ErrorKind::{Data, Limit, Missing, Plan};
use millpond::prelude::*;

use crate::lake::{Lake, lines, refused};

const BY_NAME: &str = "SELECT name, sum(units) AS units, max(id) AS last FROM p.stock GROUP BY name";

async fn shop() -> Lake {
    let lake = Lake::new().await;
    lake.script(&format!(
        "CREATE TABLE p.stock (note TEXT, id BIGINT PRIMARY KEY, name TEXT, units INT, price INT);
        INSERT INTO p.stock VALUES ('n', 1, 'tea', 5, 2), ('n', 2, 'salt', 1, 1), ('n', 3, 'tea', 2, 3);
        CREATE MATERIALIZED VIEW q.by_name AS {BY_NAME};
        CREATE VIEW q.large (what) AS SELECT name, units FROM by_name WHERE units > 1 ORDER BY 2;
        CREATE MATERIALIZED VIEW a.total AS SELECT sum(units) AS units, min(what) AS first FROM q.large WITH DATA"
    ))
    .await;
    lake
}

#[tokio::test]
async fn a_new_process_refreshes_every_view_in_order_across_ponds() {
    let mut lake = shop().await;
    lake.script(
        "CREATE MATERIALIZED VIEW q.back AS SELECT units * 2 AS twice FROM a.total; UPDATE p.stock SET units = 4 WHERE id = 2",
    )
    .await;
    assert_eq!(lake.rows("FROM q.back").await, ["14"]);
    lake.reopen().await;
    assert_eq!(lake.refresh_all().await, ["q.by_name incremental", "a.total incremental", "q.back incremental"]);
    assert_eq!((lake.rows("FROM a.total").await, lake.rows("FROM q.back").await), (vec!["11 salt".into()], vec!["22".into()]));
    lake.script("DELETE FROM p.stock WHERE id = 2").await;
    let runs = lake.catchment.refresh_views("A.Total").await.unwrap();
    assert_eq!(Vec::from_iter(runs.iter().map(|run| run.sources.keys().cloned().collect::<String>())), ["p", "q"]);
    assert_eq!(runs[1].sources["q"], runs[0].run.unwrap());
    assert_eq!((lake.rows("FROM a.total").await, lake.rows("FROM q.back").await), (vec!["7 tea".into()], vec!["22".into()]));
    lake.script("TRUNCATE p.stock; REFRESH MATERIALIZED VIEW q.back").await;
    assert_eq!(lake.rows("FROM q.back").await, ["NULL"]);
    assert_eq!(lake.catchment.check().recompute().await.unwrap().left_out, [""; 0]);
    refused(lake.catchment.refresh_views("p.stock").await, Plan, "was not created by CREATE MATERIALIZED VIEW");
    refused(lake.catchment.refresh_views("q.none").await, Missing, "q.none");
}

#[tokio::test]
async fn a_view_that_fails_holds_up_only_those_that_read_it() {
    let lake = shop().await;
    lake.script(
        "CREATE MATERIALIZED VIEW q.a_ratio AS SELECT id, 10 / units AS ratio FROM p.stock;
        CREATE MATERIALIZED VIEW q.best AS SELECT max(ratio), sum(units) FROM a_ratio JOIN p.stock USING (id); UPDATE p.stock SET units = 0 WHERE id = 1",
    )
    .await;
    let best = lake.rows("FROM q.best").await;
    refused(lake.catchment.refresh().await, Data, "q.a_ratio");
    assert_eq!((lake.rows("FROM a.total").await, lake.rows("FROM q.best").await), (vec!["2 tea".into()], best));
    refused(lake.execute("CREATE MATERIALIZED VIEW q.never AS SELECT 1 / units FROM p.stock").await, Data, "zero");
    refused(lake.catchment.query("FROM q.never").await, Missing, "q.never");
    lake.script("DELETE FROM p.stock WHERE id = 1").await;
    assert!(lake.refresh_all().await.contains(&"q.best incremental".to_owned()));
}

#[tokio::test]
async fn a_plain_view_is_inlined_into_queries_and_trickles() {
    let lake = shop().await;
    lake.script("CREATE VIEW p.dear AS FROM stock WHERE price > 1; CREATE VIEW p.pairs AS SELECT a.id, b.id AS other FROM dear a JOIN dear b USING (name)").await;
    assert!(lake.catchment.tables().await.unwrap().iter().all(|table| table.table != "dear"));
    let view = |pond: &Pond| pond.trickle("pairs").filter("pairs.id <> 0").aggregate("id", [agg::count()]).merge("v");
    let query = |price| {
        format!(
            "SELECT a.id, count(*) FROM p.stock a JOIN p.stock b USING (name) WHERE least(a.price, b.price) > {price} GROUP BY 1"
        )
    };
    lake.check(view, "first_run", &query(1)).await;
    lake.script("UPDATE p.stock SET name = 'tea', price = 9 WHERE id = 2").await;
    lake.check(view, "incremental", &query(1)).await;
    lake.script("CREATE OR REPLACE VIEW p.dear AS FROM stock WHERE price > 2").await;
    lake.check(view, "definition_changed", &query(2)).await;
    let read = |pond: Pond| async move {
        Ok((
            lines(pond.read_table("p.pairs").await?).await,
            pond.count_table("p.pairs").await?,
            pond.columns("p.pairs").await?.len(),
        ))
    };
    assert_eq!(lake.catchment.transaction("r", read).await.unwrap(), (lake.rows("FROM P.Pairs").await, 4, 2));
    refused(lake.catchment.watch("p.dear", None).await, Plan, "stores no rows");
    lake.catchment.check().recompute().await.unwrap();
}

#[tokio::test]
async fn views_that_double_at_each_level_are_refused_at_once() {
    let lake = Lake::new().await;
    lake.script("CREATE TABLE p.v0 (n INT)").await;
    for level in 1..30 {
        let sql = format!("CREATE VIEW p.v{level} AS FROM v{0} UNION ALL FROM v{0}", level - 1);
        if let failed @ Err(_) = lake.execute(&sql).await {
            return refused(failed, Limit, "materialize some");
        }
    }
    panic!("no view was refused");
}

#[tokio::test]
async fn a_view_cannot_be_written_or_broken() {
    let lake = shop().await;
    for (sql, words) in [
        ("DELETE FROM q.by_name", "only its refresh"),
        ("INSERT INTO q.large VALUES ('x', 1)", "is a view"),
        ("CREATE OR REPLACE TABLE q.large AS SELECT 1", "is a view"),
        ("ALTER TABLE q.by_name ADD x INT", "is a materialized view"),
        ("DROP TABLE q.by_name", "is a materialized view"),
        ("DROP VIEW p.stock", "is a table"),
        ("CREATE VIEW p.stock AS SELECT 1", "is a table"),
        ("CREATE VIEW q.large AS SELECT 1", "exists"),
        ("CREATE VIEW q.twice AS SELECT 1 AS a, 2 AS A", "two columns"),
        ("DROP TABLE p.stock", "q.by_name"),
        ("DROP VIEW q.large RESTRICT", "a.total"),
        ("ALTER TABLE p.stock RENAME TO other", "q.by_name"),
        ("ALTER TABLE p.stock RENAME units TO n", "q.by_name"),
        ("ALTER TABLE p.stock DROP COLUMN name", "q.by_name"),
        ("CREATE OR REPLACE TABLE p.stock AS SELECT 1 AS id", "q.by_name"),
        ("CREATE OR REPLACE MATERIALIZED VIEW q.by_name AS SELECT name FROM p.stock", "q.large"),
        ("CREATE OR REPLACE MATERIALIZED VIEW q.by_name AS SELECT first AS name, units FROM a.total", "read itself"),
    ] {
        refused(lake.execute(sql).await, Plan, words);
    }
    let (row, catchment) = ("SELECT 'x' AS name", &lake.catchment);
    let overwrite = |pond: Pond| async move { pond.write_table("by_name", pond.sql(row).await?).await };
    refused(catchment.transaction("q", overwrite).await, Plan, "only its refresh");
    refused(
        catchment.transaction("q", |pond| pond.trickle_sql(row).merge("by_name").into_future()).await,
        Plan,
        "only its refresh",
    );
    refused(
        catchment.transaction("p", |pond| pond.execute("DROP TABLE stock CASCADE").into_future()).await,
        Plan,
        "on the catchment",
    );
    refused(catchment.execute("CREATE VIEW p.bound AS SELECT $1").bind(1).await, Plan, "parameter");
    // It would still plan without the column, and give other rows.
    lake.script("CREATE VIEW p.kinds AS SELECT count(*) FROM (SELECT DISTINCT * EXCLUDE (id) FROM stock)").await;
    refused(lake.execute("ALTER TABLE p.stock DROP price").await, Plan, "p.kinds");
    lake.script("ALTER TABLE p.stock DROP price CASCADE").await;
    assert_eq!(lake.refresh_all().await, ["q.by_name incremental", "a.total unchanged"]);
    let before = lake.catchment.history("q", 1).await.unwrap()[0].run.unwrap();
    lake.script("DROP MATERIALIZED VIEW q.by_name CASCADE; DROP VIEW IF EXISTS q.large").await;
    assert_eq!(lake.rows("SHOW TABLES").await, ["p stock table"]);
    lake.catchment.restore("q", before).await.unwrap();
    lake.script("DELETE FROM p.stock WHERE id = 3").await;
    lake.refresh_all().await;
    assert_eq!(lake.rows("FROM q.large").await, ["tea 5"]);
    lake.catchment.rebuild("q.by_name").await.unwrap();
    assert_eq!(lake.refresh_all().await, ["q.by_name first_run"]);
}

/// Changes come before and after each alteration, with no refresh between.
#[tokio::test]
async fn a_column_that_a_view_does_not_read_comes_and_goes_without_a_recompute() {
    for key in [", PRIMARY KEY (id)", ""] {
        let (mut lake, mut rng) = (Lake::new().await, fastrand::Rng::with_seed(5));
        let queries = [
            BY_NAME,
            "SELECT a.id, b.units FROM (FROM p.stock) a JOIN p.stock b ON a.units = b.id",
            "SELECT id, sum(units) OVER (PARTITION BY name ORDER BY id) AS so_far FROM (SELECT id, name, units FROM p.stock)",
        ];
        lake.script(&format!(
            "CREATE TABLE p.stock (x INT, id BIGINT, y TEXT, name TEXT, units INT{key});
            INSERT INTO p.stock SELECT n, n, 'y', 'name ' || n % 7, n % 50 FROM range(400) AS t(n)"
        ))
        .await;
        for (number, query) in queries.iter().enumerate() {
            lake.script(&format!("CREATE MATERIALIZED VIEW q.v{number} AS {query}")).await;
        }
        let trickle = |pond: &Pond| pond.trickle("stock").aggregate("name", [agg::sum("units"), agg::max("id")]).merge("v");
        lake.check(trickle, "first_run", BY_NAME).await;
        let changes =
            ["ADD z INT", "DROP x", "RENAME y TO x", "ADD y INT DEFAULT 4", "ALTER z TYPE BIGINT", "DROP x, DROP z, ADD x DATE"];
        for (round, change) in changes.into_iter().enumerate() {
            let mut write = || {
                let (id, other) = (rng.i64(0..400), rng.i64(0..400));
                format!("UPDATE p.stock SET units = units + 1 WHERE id IN ({id}, 7); DELETE FROM p.stock WHERE id = {other}")
            };
            lake.script(&format!("{}; ALTER TABLE p.stock {change}; {}", write(), write())).await;
            if round % 2 == 0 {
                lake.reopen().await;
            }
            assert_eq!(lake.refresh_all().await, ["q.v0 incremental", "q.v1 incremental", "q.v2 incremental"], "{change}");
            for (number, query) in queries.iter().enumerate() {
                assert_eq!(lake.rows(&format!("FROM q.v{number}")).await, lake.rows(query).await, "{change}");
            }
            lake.check(trickle, "incremental", BY_NAME).await;
        }
        lake.script("ALTER TABLE p.stock ALTER units TYPE BIGINT").await;
        assert_eq!(lake.refresh_all().await[0], "q.v0 source_replaced");
        lake.catchment.check().recompute().await.unwrap();
    }
}

#[tokio::test]
async fn a_star_means_the_columns_that_there_were() {
    let lake = shop().await;
    lake.script("CREATE MATERIALIZED VIEW q.copy AS FROM p.stock; ALTER TABLE p.stock ADD origin TEXT DEFAULT 'here'").await;
    lake.script("UPDATE p.stock SET units = 9 WHERE id = 2").await;
    assert!(lake.refresh_all().await.contains(&"q.copy incremental".to_owned()));
    assert_eq!(lake.rows("FROM q.copy").await, lake.rows("SELECT * EXCLUDE (origin) FROM p.stock").await);
    refused(lake.execute("ALTER TABLE p.stock DROP note").await, Plan, "q.copy");
    // A trickle has no such list, and reads what was once another column under this name.
    let view = |pond: &Pond| pond.trickle_sql("SELECT id, origin FROM stock").merge("v");
    lake.check(view, "first_run", "SELECT id, origin FROM p.stock").await;
    lake.script("ALTER TABLE p.stock DROP origin; ALTER TABLE p.stock ADD origin TEXT").await;
    lake.check(view, "source_replaced", "SELECT id, origin FROM p.stock").await;
}

#[tokio::test]
async fn a_broken_view_names_the_columns_that_are_newer_than_it() -> Result<()> {
    let lake = millpond::Catchment::in_memory();
    lake.execute("CREATE MATERIALIZED VIEW p.a AS SELECT 1 AS id, 2 AS old").await?;
    lake.execute("CREATE MATERIALIZED VIEW q.b AS SELECT old FROM p.a").await?;
    lake.execute("CREATE OR REPLACE MATERIALIZED VIEW p.a AS SELECT 1 AS id, 2 AS new").may_break_views().await?;
    refused(lake.refresh().await, Plan, "the columns are a.id; to read a column that is newer than the view (new), replace");
    Ok(())
}
