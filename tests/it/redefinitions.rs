//! Stored views that are replaced while others read them, and those that read outside tables.

use millpond::ErrorKind::{Missing, Plan};
use millpond::{Reason, Strategy};
use proptest::prelude::*;

use crate::lake::{Lake, lines, refused};
use crate::outside::{World, rows, way};
use crate::spark::Habits;
use crate::twin::config;

async fn replace(lake: &Lake, view: &str, sql: &str) -> String {
    let statement = format!("CREATE OR REPLACE MATERIALIZED VIEW {view} AS {sql}");
    way(lake.catchment.execute(&statement).may_break_views().await.unwrap().writes.last().unwrap())
}

/// Each reads only `id` and `v`, by a lookup, with a state or with neither.
const READERS: [(&str, &str); 3] = [
    ("q.joined", "SELECT a.id, b.v FROM M a JOIN M b ON a.v = b.id"),
    ("q.groups", "SELECT v, count(*) AS n, max(id) AS last FROM M GROUP BY v"),
    ("p.some", "SELECT v FROM (SELECT * FROM M) WHERE id % 2 = 0"),
];
const EXTRAS: [&str; 5] = ["", ", v * 2 AS x", ", 'n' || id AS x", ", id % 3 AS y, v AS x", ", v + 1 AS x"];

proptest! {
    #![proptest_config(config(12))]

    #[test]
    fn readers_follow_a_view_through_any_change_of_the_columns_that_they_do_not_read(
        is_keyed: bool,
        edits in prop::collection::vec((0..EXTRAS.len(), 0..60_i64, 2..9_i64, any::<[bool; 2]>()), 1..6),
    ) {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let mut lake = Lake::new().await;
            lake.merge("t", "SELECT value AS id, value % 7 AS v FROM range(50)").await;
            let source = if is_keyed { "p.t" } else { "(SELECT id // 2 AS id, v FROM p.t)" };
            let model = |extra: usize, modulus: i64| format!("SELECT id{}, v FROM {source} WHERE id % {modulus} > 0", EXTRAS[extra]);
            replace(&lake, "p.model", &model(0, 5)).await;
            for (view, sql) in READERS {
                replace(&lake, view, &sql.replace(" M", " p.model")).await;
            }
            for (at, &(extra, id, modulus, [reopens, waits])) in edits.iter().enumerate() {
                lake.upsert("t", &format!("SELECT {id} AS id, {modulus} AS v")).await;
                let model = model(extra, modulus);
                replace(&lake, "p.model", &model).await;
                if reopens {
                    lake.catchment.checkpoint().await.unwrap();
                    lake.reopen().await;
                }
                assert_eq!(crate::delta::rows(&lake, "model").await, lake.rows(&model).await);
                for (view, sql) in READERS.into_iter().filter(|_| !waits || at + 1 == edits.len()) {
                    let way = replace(&lake, view, &sql.replace(" M", " p.model")).await;
                    assert!(["incremental", "unchanged"].contains(&&*way), "{view}: {way}");
                    assert_eq!(lake.rows(&format!("FROM {view}")).await, lake.rows(&sql.replace(" M", &format!(" ({model})"))).await);
                }
            }
            lake.catchment.check().recompute().await.unwrap();
        });
    }
}

#[tokio::test]
async fn a_reader_is_recomputed_when_a_new_column_changes_what_its_query_means() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT 1 AS id, 2 AS v").await;
    let readers = [("q.all", "SELECT * FROM p.model", "1 2 9"), ("q.alias", "SELECT v AS x, x + 1 AS y FROM p.model", "2 10")];
    replace(&lake, "p.model", "FROM t").await;
    for (view, sql, _) in readers {
        replace(&lake, view, sql).await;
    }
    replace(&lake, "p.model", "SELECT *, 9 AS x FROM t").await;
    assert_eq!(lake.refresh_all().await.len(), 3);
    assert_eq!(lake.rows("FROM q.all").await, ["1 2"]);
    for (view, sql, row) in readers {
        assert_eq!(replace(&lake, view, sql).await, "definition_changed");
        assert_eq!(lake.rows(&format!("FROM {view}")).await, [row]);
    }
    replace(&lake, "p.model", "SELECT id, v * 1.5 AS v, 9 AS x FROM t").await;
    assert_eq!(replace(&lake, "q.alias", readers[1].1).await, "source_replaced");
    assert_eq!(lake.rows("FROM q.alias").await, ["3.0 10"]);
}

#[tokio::test]
async fn a_view_that_is_broken_on_purpose_keeps_its_rows_until_it_is_replaced() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT 1 AS id, 2 AS v").await;
    lake.script("CREATE VIEW p.named AS SELECT v AS a FROM t; CREATE MATERIALIZED VIEW q.total AS SELECT sum(a) FROM p.named")
        .await;
    for statement in ["CREATE OR REPLACE VIEW p.named AS SELECT v + 1 AS b FROM t", "DROP VIEW p.named"] {
        lake.catchment.execute(statement).may_break_views().await.unwrap();
        assert!(lake.catchment.refresh().await.is_err());
        assert_eq!(lake.rows("FROM q.total").await, ["2"]);
    }
    lake.script("CREATE VIEW p.named AS SELECT v + 1 AS b FROM t").await;
    replace(&lake, "q.total", "SELECT sum(b) FROM p.named").await;
    assert_eq!(lake.rows("FROM q.total").await, ["3"]);
    refused(lake.execute("DROP VIEW p.named").await, Plan, "would break q.total");
    lake.catchment.execute("DROP VIEW p.named CASCADE").may_break_views().await.unwrap();
    assert_eq!(lake.rows("SHOW TABLES").await, ["p t table"]);
}

#[tokio::test]
async fn a_stored_view_follows_an_outside_table_in_any_process() {
    let (World { mut lake, raw }, mut table) = World::new(Habits::default()).await;
    table.edit(|_| false, &rows(0..30));
    let (address, sql) = (raw.path().join("t"), "SELECT part, count(*) AS n, max(v) AS top FROM T GROUP BY part");
    let given = |lake: &Lake, sql: &str| lake.catchment.execute(sql).delta_table("T", &address, "id");
    given(&lake, "CREATE VIEW raw.t AS FROM t").await.unwrap();
    given(&lake, &format!("CREATE MATERIALIZED VIEW p.direct AS {sql}")).await.unwrap();
    lake.script(&format!("CREATE MATERIALIZED VIEW p.linked AS {}", sql.replace(" T ", " raw.t "))).await;

    table.edit(|row| row.0 < 4, &rows(30..32));
    lake.reopen().await;
    assert_eq!(lake.refresh_all().await, ["p.direct incremental", "p.linked incremental"]);
    let whole = lines(lake.catchment.query(sql).delta_table("t", &address, ()).await.unwrap()).await;
    assert_eq!(whole, ["NULL 9 14", "a b 9 15", "c 10 15"]);
    assert_eq!([lake.rows("FROM p.direct").await, lake.rows("FROM p.linked").await], [whole.clone(), whole]);
    assert_eq!(lake.catchment.check().recompute().await.unwrap().recomputed, 2);
    assert!(lake.catchment.derivation("p.linked").await.unwrap().operators.unwrap().unwrap().contains("Aggregate"));

    // SQL alone cannot name an address, though a view has stored it.
    let [url] = &lake.rows("SELECT table_schema FROM information_schema.view_table_usage WHERE view_name = 't'").await[..] else {
        panic!()
    };
    refused(lake.catchment.query("FROM $1.delta").bind_identifier(url).await, Plan, "cannot name a pond");
    refused(lake.catchment.query("FROM t").delta_table("t", raw.path(), ()).await, Missing, "there is no Delta table at");

    let mut other = crate::spark::Spark::create(&raw.path().join("other"), Habits::default());
    other.edit(|_| false, &rows(0..1));
    lake.catchment
        .execute("CREATE OR REPLACE VIEW raw.t AS FROM t")
        .delta_table("t", raw.path().join("other"), "id")
        .await
        .unwrap();
    let write = lake.catchment.refresh_views("p.linked").await.unwrap().remove(0).writes.remove(0);
    assert_eq!((write.strategy, write.reason), (Some(Strategy::Comprehensive), Some(Reason::DefinitionChanged)));
    assert_eq!(lake.rows("FROM p.linked").await, ["a b 1 0"]);
}

#[tokio::test]
async fn a_view_takes_a_bare_null_and_a_name_with_its_database() {
    let lake = Lake::new().await;
    lake.script("CREATE TABLE millpond.p.t (id INT PRIMARY KEY); INSERT INTO Millpond.p.t VALUES (1)").await;
    replace(&lake, "millpond.q.v", "SELECT t.id, NULL AS note FROM millpond.p.t").await;
    lake.script("UPDATE millpond.p.t SET id = t.id + 1").await;
    assert_eq!(lake.refresh_all().await, ["q.v incremental"]);
    assert_eq!(lake.rows("FROM q.v").await, ["2 NULL"]);
    assert_eq!(lake.rows("SELECT data_type FROM millpond.information_schema.columns WHERE column_name = 'note'").await, ["TEXT"]);
    refused(lake.catchment.query("FROM other.p.t").await, Plan, "too many parts");
}

#[tokio::test]
async fn rows_by_key_come_as_a_batch_in_the_order_of_their_keys() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, value * 2 AS v FROM range(5)").await;
    for (ids, expected) in [(&[3, 9, 1, 3][..], &[6, 2, 6][..]), (&[9], &[]), (&[], &[])] {
        let batch = lake.catchment.get_batch("p.t", ids.iter().map(|&id: &i64| vec![id.into()]).collect()).await.unwrap();
        assert_eq!(
            millpond::json_rows(&batch.project(&[1]).unwrap()).unwrap(),
            Vec::from_iter(expected.iter().map(|v| format!("[{v}]")))
        );
    }
}
