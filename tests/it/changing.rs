//! `ON CONFLICT`, `RETURNING`, `UPDATE … FROM`, `DELETE … USING`, `MERGE` and `TRUNCATE`, on tables of every kind.

use std::collections::BTreeMap;

use millpond::ErrorKind::{Data, Plan};

use crate::lake::{Lake, refused, show};

async fn shop() -> Lake {
    let lake = Lake::new().await;
    lake.script(
        "CREATE TABLE p.stock (id INT PRIMARY KEY, code TEXT UNIQUE, units BIGINT DEFAULT 1, excluded BOOLEAN);
        INSERT INTO p.stock (id, code, units) VALUES (1, 'a', 5), (2, 'b', 0), (3, NULL, 7);
        CREATE TABLE p.delivery (id INT, units BIGINT); INSERT INTO p.delivery VALUES (2, 10), (3, 0), (4, 6)",
    )
    .await;
    lake
}

const STOCK: &str = "SELECT id, code, units FROM p.stock";

#[tokio::test]
async fn a_conflict_is_skipped_or_updates_the_row_in_its_way() {
    let lake = shop().await;
    let insert = |rest: &str| format!("INSERT INTO p.stock AS s (id, code, units) VALUES {rest} RETURNING id, s.units");
    // The row with id 6 is not held up by one that is itself left out.
    let rows =
        "(1, 'x', 1), (5, 'a', 1), (6, 'x', 2), (6, 'y', 3), (7, NULL, 4), (8, NULL, 5), (9, 'x', 6) ON CONFLICT DO NOTHING";
    assert_eq!(lake.returned(&insert(rows)).await, ["6 2", "7 4", "8 5"]);
    let rows =
        "(1, 'q', 2), (2, 'r', 2), (10, 's', 2) ON CONFLICT (id) DO UPDATE SET units = units + EXCLUDED.units WHERE s.units > 0";
    assert_eq!(lake.returned(&insert(rows)).await, ["1 7", "10 2"]);
    let rows = "(11, 'b', 9) ON CONFLICT ON CONSTRAINT stock_code_key DO UPDATE SET (id, units) = (excluded.id, DEFAULT)";
    assert_eq!(lake.returned(&insert(rows)).await, ["11 1"]);
    let before = lake.rows(STOCK).await;
    assert_eq!(before, ["1 a 7", "10 s 2", "11 b 1", "3 NULL 7", "6 x 2", "7 NULL 4", "8 NULL 5"]);
    for (rows, kind, words) in [
        ("(1, 'm', 1), (1, 'n', 2) ON CONFLICT (id) DO UPDATE SET units = 1", Data, "twice"),
        ("(20, 'a', 1) ON CONFLICT (id) DO NOTHING", Data, "stock_code_key"),
        ("(1, 'm', 1) ON CONFLICT (id) DO UPDATE SET id = 3", Data, "3"),
        ("(1, 'm', 1) ON CONFLICT (units) DO NOTHING", Plan, "neither the key nor UNIQUE"),
        ("(1, 'm', 1) ON CONFLICT DO UPDATE SET units = 1", Plan, "has to name"),
        ("(21, 'm', 1) ON CONFLICT (id) DO UPDATE SET units = excluded.unit", Plan, "unit"),
    ] {
        refused(lake.execute(&insert(rows)).await, kind, words);
    }
    refused(lake.execute("DELETE FROM p.stock RETURNING 1 / (units - 7)").await, Data, "zero");
    assert_eq!(lake.rows(STOCK).await, before);
}

#[tokio::test]
async fn conflicts_are_found_across_batches() {
    let lake = shop().await;
    let rows = "INSERT INTO p.stock (id) SELECT n % 9000 FROM range(30000) AS t(n) ON CONFLICT (id)";
    refused(lake.execute(&format!("{rows} DO UPDATE SET units = 0")).await, Data, "twice");
    assert_eq!(lake.execute(&format!("{rows} DO NOTHING")).await.unwrap().writes[0].added, 8997);
}

#[tokio::test]
async fn returning_gives_the_new_rows_and_those_that_are_deleted() {
    let lake = shop().await;
    assert_eq!(lake.returned("INSERT INTO p.stock (id) VALUES (9) RETURNING *").await, ["9 NULL 1 NULL"]);
    assert_eq!(lake.returned("UPDATE p.stock SET units = units WHERE id < 3 RETURNING stock.id * 2 AS twice").await, ["2", "4"]);
    assert_eq!(lake.returned("DELETE FROM p.stock s WHERE units > 4 RETURNING s.id, code").await, ["1 a", "3 NULL"]);
    let none = lake.execute("DELETE FROM p.stock WHERE false RETURNING id AS gone").await.unwrap().returned.unwrap();
    assert_eq!((none.num_rows(), none.schema().field(0).name().as_str()), (0, "gone"));
    let update = "UPDATE stock SET units = $1 WHERE id = $2 RETURNING units + $1";
    let report = lake.catchment.transaction("p", |pond| async move { pond.execute(update).bind(4).bind(2).await }).await;
    assert_eq!(show(&[report.unwrap().returned.unwrap()]), ["8"]);
}

#[tokio::test]
async fn a_merge_takes_the_first_clause_that_holds() {
    let lake = shop().await;
    let merge = "MERGE INTO p.stock s USING p.delivery d ON s.id = d.id
        WHEN MATCHED AND d.units = 0 THEN DELETE WHEN MATCHED AND 10 / d.units = 1 THEN UPDATE SET units = s.units + d.units
        WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id, code, units) VALUES (d.id, 'n' || d.id, DEFAULT)
        WHEN NOT MATCHED BY SOURCE THEN UPDATE SET code = upper(code) RETURNING s.id";
    assert_eq!(lake.returned(merge).await, ["1", "2", "3", "4"]);
    assert_eq!(lake.rows(STOCK).await, ["1 A 5", "2 b 10", "4 n4 1"]);
    lake.script("INSERT INTO p.delivery VALUES (2, 0)").await;
    refused(lake.execute(merge).await, Data, "in two ways");
    refused(
        lake.execute("UPDATE p.stock SET units = d.units FROM p.delivery d WHERE d.id = stock.id").await,
        Data,
        "in two ways",
    );
    let random = merge.replace("p.delivery d", "(FROM p.delivery WHERE random() < 0.5) d");
    refused(lake.execute(&random).await, Plan, "random()");
    assert_eq!(lake.rows(STOCK).await, ["1 A 5", "2 b 10", "4 n4 1"]);
}

/// A bag of `(k, v)` is the model, and a stored view follows each table.
#[tokio::test]
async fn joined_statements_change_each_copy_of_a_row_once_in_every_kind_of_table() {
    let (lake, mut rng) = (Lake::new().await, fastrand::Rng::with_seed(3));
    let first = "SELECT n % 6 AS k, n % 2 AS v FROM range(14) AS t(n)";
    lake.append("a", first).await;
    lake.write(first, |pond, rows| pond.write_table("o", rows)).await.unwrap();
    lake.script(&format!("CREATE TABLE p.m (k BIGINT, v BIGINT); INSERT INTO p.m {first}")).await;
    for table in ["a", "o", "m"] {
        lake.script(&format!(
            "CREATE MATERIALIZED VIEW q.{table} AS SELECT k, sum(v) AS v, count(*) AS n FROM p.{table} GROUP BY k"
        ))
        .await;
    }
    let mut model = Vec::from_iter((0..14).map(|n| (n % 6, n % 2)));
    for round in 0..12 {
        let source = BTreeMap::from_iter((0..3).map(|_| (rng.i64(0..8), rng.i64(0..3))));
        let rows = Vec::from_iter(source.iter().map(|(k, d)| format!("({k}, {d})"))).join(", ");
        let (once, twice) = (format!("(VALUES {rows}) AS s(k, d)"), format!("(VALUES {rows}, {rows}) AS s(k, d)"));
        let new = Vec::from_iter(source.iter().filter(|(k, _)| model.iter().all(|row| row.0 != **k)).map(|(k, d)| (*k, *d)));
        let add = |model: &mut Vec<(i64, i64)>| model.iter_mut().for_each(|(k, v)| *v += source.get(k).unwrap_or(&0));
        let sql = match round % 4 {
            _ if round == 10 => (model.clear(), "TRUNCATE TABLE $".to_owned()).1,
            0 => (add(&mut model), format!("UPDATE $ AS t SET v = v + d FROM {twice} WHERE s.k = t.k")).1,
            1 => {
                model.retain(|(k, v)| source.get(k) != Some(v));
                format!("DELETE FROM $ AS t USING {twice} WHERE s.k = t.k AND d = v")
            }
            _ => {
                model.retain(|(k, _)| source.get(k) != Some(&0));
                add(&mut model);
                model.extend(new);
                format!(
                    "MERGE INTO $ t USING {once} ON s.k = t.k WHEN MATCHED AND d = 0 THEN DELETE
                    WHEN MATCHED THEN UPDATE SET v = v + d WHEN NOT MATCHED THEN INSERT VALUES (k, d)"
                )
            }
        };
        let mut expected = Vec::from_iter(model.iter().map(|(k, v)| format!("{k} {v}")));
        expected.sort();
        for table in ["a", "o", "m"] {
            lake.script(&sql.replace('$', &format!("p.{table}"))).await;
            assert_eq!(lake.rows(&format!("FROM p.{table}")).await, expected, "{table} after {sql}");
        }
        let ways = lake.refresh_all().await;
        assert!(ways.iter().all(|way| way.ends_with("incremental") || way.ends_with("unchanged")), "{ways:?} after {sql}");
        for table in ["a", "o", "m"] {
            assert_eq!(
                lake.rows(&format!("FROM q.{table}")).await,
                lake.rows("SELECT k, sum(v), count(*) FROM p.m GROUP BY k").await
            );
        }
    }
}
