//! Outside tables with the features and the habits of Databricks, and sources that are one table.

use millpond::ErrorKind::{Data, Plan};
use millpond::{PondCode, Ripple, Status};
use serde_json::{Value, json};

use crate::cli::Folder;
use crate::lake::refused;
use crate::outside::{World, rows, way};
use crate::spark::{Habits, Spark};

#[tokio::test]
async fn a_version_2_checkpoint_is_read_with_its_statistics() {
    let (mut world, mut table) = World::new(Habits::default()).await;
    let protocol = Spark::protocol(&["v2Checkpoint", "vacuumProtocolCheck"]);
    table.edit(|_| false, &rows(0..10));
    let first = table.last_commit()[1]["add"]["path"].as_str().unwrap().replace("p=a%253A%20b", "p=a%3A b");
    table.edit(|_| false, &rows(10..20));
    table.checkpoint(protocol);
    assert_eq!(world.check(&table, 1.0).await, "first_run");
    table.edit(|row| row.0 == 12, &rows(20..21));
    world.lake.reopen().await;
    assert_eq!(world.check(&table, 1.0).await, "incremental");

    // Only its statistics can spare this file from being opened.
    std::fs::remove_file(table.folder.join(first)).unwrap();
    world.lake.reopen().await;
    world.run("SELECT id FROM raw.t WHERE id > 18", 1.0).await.unwrap();
    assert_eq!(world.lake.rows("FROM p.v").await, ["19", "20"]);
}

#[tokio::test]
async fn files_of_a_narrower_type_are_read_in_the_wider_one() {
    let (world, mut table) = World::new(Habits::default()).await;
    table.edit(|_| false, &rows(0..8));
    let query = "SELECT max(b.v) AS top FROM raw.t a JOIN raw.t b ON a.v = b.v WHERE a.v > 1";
    world.run(query, 1.0).await.unwrap();
    table.commit(vec![Spark::protocol(&["typeWidening"]), table.retyped("decimal(22,2)", &[])]);
    world.run(query, 1.0).await.unwrap();
    assert_eq!(world.lake.rows("FROM p.v").await, ["3.00"]);
    table.edit(|row| row.2 == 3, &[]);
    assert_eq!(way(&world.run(query, 1.0).await.unwrap()), "incremental");
    assert_eq!(world.lake.rows("FROM p.v").await, ["2.00"]);
}

#[tokio::test]
async fn an_odd_column_blocks_only_the_queries_that_use_it() {
    let (world, mut table) = World::new(Habits { has_feed: true, ..Habits::default() }).await;
    let variants = json!({"type": "array", "elementType": "variant", "containsNull": true});
    let more = [("doc", "variant".into()), ("docs", variants), ("nothing", "void".into()), ("_change_type", "string".into())];
    table.commit(vec![Spark::protocol(&["variantType"]), table.retyped("long", &more)]);
    refused(world.run("SELECT doc FROM raw.t", 1.0).await, Plan, "the column doc holds the type variant");
    table.edit(|_| false, &rows(0..30));
    world.check(&table, 0.3).await;
    table.edit(|row| row.0 < 4, &rows(30..32));
    assert_eq!(world.check(&table, 0.3).await, "incremental");

    let ranked = "SELECT id, nothing, _change_type AS kind FROM raw.t QUALIFY row_number() OVER (ORDER BY v) = 1";
    world.run(ranked, 1.0).await.unwrap();
    table.edit(|row| row.0 == 4, &[]);
    assert_eq!(way(&world.run(ranked, 1.0).await.unwrap()), "incremental");
    assert_eq!(world.lake.rows("FROM p.v").await, ["5 NULL NULL"]);
    refused(world.run("SELECT * EXCLUDE (_change_type, doc) FROM raw.t", 1.0).await, Plan, "the column docs holds");
    refused(world.run("SELECT id FROM raw.t WHERE doc IS NULL", 1.0).await, Plan, "the column doc holds");
    // The Delta kernel opens no table that has this type.
    table.commit(vec![table.retyped("geometry(OGC:CRS84)", &[])]);
    refused(world.run("SELECT id FROM raw.t", 1.0).await, Plan, "geometry");
}

#[tokio::test]
async fn a_partition_value_may_have_an_exponent() {
    for (text, value) in
        [("0E-18", "0.000000000000000000"), ("1.5E-7", "0.000000150000000000"), ("-1E+3", "-1000.000000000000000000")]
    {
        let (world, mut table) = World::new(Habits::default()).await;
        table.edit(|_| false, &rows(0..1));
        let mut metadata = table.retyped("decimal(38,18)", &[]);
        metadata["metaData"]["partitionColumns"] = json!(["v"]);
        table.amend(|actions| {
            actions[0]["add"]["partitionValues"] = json!({"v": text});
            actions.push(metadata);
        });
        world.run("SELECT v FROM raw.t WHERE v < 1", 1.0).await.unwrap();
        assert_eq!(world.lake.rows("FROM p.v").await, [value]);
    }
}

#[tokio::test]
async fn a_change_that_does_not_add_up_to_the_table_is_not_followed() {
    let (world, mut table) = World::new(Habits { has_feed: true, ..Habits::default() }).await;
    table.edit(|_| false, &rows(0..20));
    world.check(&table, 1.0).await;
    let repeat = |table: &mut Spark, times| (0..times).for_each(|_| table.commit(table.last_commit().split_off(1)));
    for times in 1..=2 {
        repeat(&mut table, times);
        assert_eq!(world.check(&table, 1.0).await, "source_replaced");
    }
    for times in 1..=2 {
        table.edit(|_| false, &rows(1..4));
        repeat(&mut table, times);
        assert_eq!(world.check(&table, 1.0).await, "incremental");
    }

    table.edit(|row| row.0 == 5, &rows(30..32));
    table.amend(|actions| drop(actions.pop()));
    assert_eq!(world.check(&table, 1.0).await, "source_replaced");
    table.edit(|row| row.0 == 6, &[]);
    table.amend(|actions| {
        actions.retain(|action| action.get("cdc").is_none());
        actions
            .iter_mut()
            .flat_map(|action| action.as_object_mut().unwrap().values_mut())
            .for_each(|file| file["dataChange"] = Value::Bool(false));
    });
    assert_eq!(world.check(&table, 1.0).await, "source_replaced");
    table.edit(|row| row.0 == 7, &rows(40..42));
    assert_eq!(world.check(&table, 1.0).await, "incremental");
}

#[test]
fn a_source_that_is_one_table_goes_by_its_own_name_and_gives_views_its_key() {
    let manifest = "[pond]\nname = 'p'\nversion = '1.0.0'\n[sources]\nclicks = { delta = '../raw/t', pk = 'ID' }\n\
                    raw = { delta = '../raw', pk = { t = ['id'] } }";
    let models = [("m/a.sql", "SELECT id, v FROM Clicks"), ("m/b.sql", "FROM clicks.t"), ("m/c.sql", "FROM raw.t")];
    let folder = Folder::with(&[&[("m/pond.toml", manifest)], &models[..]].concat());
    let mut table = Spark::create(&folder.0.path().join("raw/t"), Habits::default());
    table.edit(|_| false, &rows(0..20));
    let [_, tables] = folder.shell(["run m", "tables"]);
    assert_eq!(tables.to_string().matches(r#""pk":["id"]"#).count(), 3, "{tables}");
    table.edit(|row| row.0 == 1, &[(1, None, 9)]);
    let [run, found, check] = folder.shell(["run m", "query 'FROM p.a WHERE id = 1'", "check --recompute"]);
    assert_eq!(run.to_string().matches(r#""strategy":"incremental""#).count(), 3, "{run}");
    assert_eq!((&found["rows"], &check["recomputed"]), (&json!([[1, 9]]), &json!(3)));
    folder.write("m/b.sql", "FROM clicks.other");
    assert!(folder.shell(["run m"])[0].to_string().contains("is one table"));
}

#[tokio::test]
async fn a_declared_key_that_does_not_hold_gives_no_wrong_row() {
    let (world, mut table) = World::new(Habits::default()).await;
    // Large enough to be searched, were it taken for sorted.
    table.edit(|_| false, &Vec::from_iter(rows(0..9000).into_iter().rev()));
    let run = async |sql: &'static str| {
        let refresh = move |pond: millpond::Pond| async move { pond.trickle_sql(sql).p(1.0).merge("v").await.map(drop) };
        let code = PondCode::new("p", "1.0.0").with_delta_source("t", &table.folder).with_source_pk("t", "id");
        let code = code.with_ripple(Ripple::new("v", refresh));
        world.lake.catchment.deploy(code).await.unwrap();
        world.lake.catchment.run("p").await.unwrap()
    };
    let pairs = "SELECT a.id, b.v FROM t a JOIN t b ON a.v = b.id WHERE a.id IN (7, 9001)";
    assert_eq!(run(pairs).await.status, Status::Published);
    table.edit(|_| false, &[(9001, None, 40)]);
    assert_eq!(way(&world.lake.catchment.run("p").await.unwrap().writes[0]), "incremental");
    assert_eq!(world.lake.rows("FROM p.v").await, ["7 1", "9001 20"]);
    table.edit(|_| false, &[(40, None, 21)]);
    refused(world.lake.catchment.run("p").await, Data, "appears twice");
}
