//! Delta tables that something else writes, as sources.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::SystemTime;

use millpond::prelude::*;
use millpond::{CatchmentBuilder, ErrorKind, Plan, PondCode, Report, Ripple, Status, WriteReport};
use proptest::prelude::*;
use serde_json::json;
use tempfile::TempDir;

use crate::lake::{Lake, refused};
use crate::offload::Loopback;
use crate::spark::{Habits, Row, Spark};
use crate::twin::config;

/// The join and the maximum both look rows up in the outside table.
const VIEW: &str = "SELECT a.part, count(*) AS n, max(b.v) AS top FROM T a JOIN T b ON a.v = b.id GROUP BY a.part";

pub(crate) struct World {
    pub(crate) lake: Lake,
    pub(crate) raw: TempDir,
}

impl World {
    async fn with(settings: CatchmentBuilder, habits: Habits) -> (Self, Spark) {
        let raw = tempfile::tempdir().unwrap();
        let table = Spark::create(&raw.path().join("t"), habits);
        (Self { lake: Lake::with(settings).await, raw }, table)
    }

    pub(crate) async fn new(habits: Habits) -> (Self, Spark) {
        Self::with(Catchment::builder(), habits).await
    }

    pub(crate) async fn run(&self, query: &str, p: f64) -> Result<WriteReport> {
        let chain =
            json!([{"op": "sql", "query": query, "p": p}, {"op": "merge", "table": "v", "keyless": true, "strict": true}]);
        let plan = json!({"format": 1, "pond": "p", "sources": {"raw": {"delta": self.raw.path()}}, "trickles": [chain]});
        Ok(self.lake.catchment.run_plan(&Plan::from_json(&plan.to_string())?).await?.writes.remove(0))
    }

    /// Refreshes the view, which has to equal its query over the rows that the writer believes in. Returns the way that it took.
    pub(crate) async fn check(&self, table: &Spark, p: f64) -> String {
        let report = self.run(&VIEW.replace(" T ", " raw.t "), p).await.unwrap();
        let row = |(id, part, v): &Row| format!(", ({id}, {}, {v})", part.map_or("NULL".to_owned(), |part| format!("'{part}'")));
        let rows = format!(
            "(SELECT * FROM (VALUES (-1, '', -1){}) AS t(id, part, v) WHERE id >= 0)",
            String::from_iter(table.rows().iter().map(row))
        );
        assert_eq!(self.lake.rows("FROM p.v").await, self.lake.rows(&VIEW.replace(" T ", &format!(" {rows} "))).await);
        way(&report)
    }
}

pub(crate) fn way(report: &WriteReport) -> String {
    report.reason.map_or_else(|| report.strategy.unwrap().to_string(), |reason| reason.to_string())
}

pub(crate) fn rows(ids: std::ops::Range<i64>) -> Vec<Row> {
    ids.map(|id| (id, [Some("a b"), Some("c"), None][id as usize % 3], id / 2)).collect()
}

fn files_in(folder: &Path) -> BTreeMap<String, SystemTime> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    entries.map(|entry| (entry.path().display().to_string(), entry.metadata().unwrap().modified().unwrap())).collect()
}

#[derive(Clone, Debug)]
enum Step {
    Edit(i64, Vec<Row>),
    Optimize,
    Refresh,
    Reopen,
}

fn history() -> impl Strategy<Value = (Habits, Vec<Step>)> {
    let habits = (any::<[bool; 3]>(), prop::bool::weighted(0.2), prop::sample::select(vec![None, Some("name"), Some("id")]));
    let habits = habits.prop_map(|([has_feed, uses_vectors, is_partitioned], omits_stats, mapping)| Habits {
        has_feed,
        uses_vectors,
        is_partitioned,
        omits_stats,
        mapping,
    });
    let row = (0..6i64, prop::sample::select(vec![Some("a b"), Some("c"), None]), 0..6i64);
    let edit = (0..6i64, prop::collection::vec(row, 0..5)).prop_map(|(gone, added)| Step::Edit(gone, added));
    let step = prop_oneof![6 => edit, 1 => Just(Step::Optimize), 3 => Just(Step::Refresh), 1 => Just(Step::Reopen)];
    (habits, prop::collection::vec(step, 4..16))
}

async fn follow(habits: Habits, steps: Vec<Step>) {
    let (mut world, mut table) = World::new(habits).await;
    table.edit(|_| false, &rows(0..6));
    assert_eq!(world.check(&table, 1.0).await, "first_run");
    for step in steps.into_iter().chain([Step::Refresh]) {
        match step {
            Step::Edit(gone, added) => table.edit(|row| row.0 == gone, &added),
            Step::Optimize => table.rewrite(None),
            Step::Refresh => assert!(["incremental", "unchanged"].contains(&&*world.check(&table, 1.0).await)),
            Step::Reopen => world.lake.reopen().await,
        }
    }
}

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn a_view_follows_any_history_of_any_writer((habits, steps) in history()) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(follow(habits, steps));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_break_in_the_history_has_its_reason_and_nothing_is_written() {
    let habits = Habits { mapping: Some("name"), is_partitioned: true, ..Habits::default() };
    let (world, mut table) = World::new(habits).await;
    assert_eq!(world.check(&table, 0.3).await, "first_run");
    table.edit(|_| false, &rows(0..30));
    assert_eq!(world.check(&table, 0.3).await, "over_threshold");
    table.edit(|row| row.0 < 9, &[]);
    let before = files_in(world.raw.path());
    assert_eq!(world.check(&table, 0.3).await, "incremental");
    assert_eq!(files_in(world.raw.path()), before);

    table.rewrite(None);
    table.vacuum();
    table.commit(vec![table.metadata("v")]);
    assert_eq!(world.check(&table, 0.3).await, "unchanged");
    table.edit(|row| row.0 == 10, &[]);
    table.vacuum();
    assert_eq!(world.check(&table, 0.3).await, "history_expired");
    table.rewrite(Some(&rows(0..20)));
    assert_eq!(world.check(&table, 1.0).await, "source_replaced");
    table.commit(vec![table.metadata("w")]);
    assert_eq!(way(&world.run("SELECT sum(W) AS w FROM RAW.T", 0.3).await.unwrap()), "definition_changed");
    assert_eq!(world.lake.rows("FROM p.v").await, ["90"]);

    for ids in [0..9, 3..12] {
        let mut table = Spark::create(&table.folder, habits);
        table.edit(|_| false, &rows(ids.clone()));
        assert_eq!(world.check(&table, 1.0).await, if ids.start == 0 { "definition_changed" } else { "source_replaced" });
    }
    assert_eq!(world.lake.info("v").await.reads, ["raw.t"]);
}

#[tokio::test]
async fn a_table_that_goes_back_and_takes_another_way_is_replaced() {
    let (world, mut table) = World::new(Habits::default()).await;
    table.edit(|_| false, &rows(0..9));
    table.edit(|_| false, &rows(9..12));
    table.edit(|_| false, &rows(12..15));
    let [second, third] = [2, 3].map(|version| fs::read(table.log_entry(version)).unwrap());
    fs::remove_file(table.log_entry(3)).unwrap();
    assert_eq!(way(&world.run("SELECT id FROM raw.t", 1.0).await.unwrap()), "first_run");
    fs::write(table.log_entry(2), third).and_then(|()| fs::write(table.log_entry(3), second)).unwrap();
    assert_eq!(way(&world.run("SELECT id FROM raw.t", 1.0).await.unwrap()), "source_replaced");
    assert_eq!(world.lake.info("v").await.rows, 15);
}

#[tokio::test]
async fn the_cost_follows_the_change() {
    let join = "SELECT a.id, b.part FROM raw.t a JOIN raw.t b ON a.v = b.id";
    for (has_feed, uses_vectors) in [(true, false), (false, true)] {
        let (mut world, mut table) = World::new(Habits { has_feed, uses_vectors, ..Habits::default() }).await;
        table.edit(|_| false, &rows(0..40000));
        world.run(join, 0.3).await.unwrap();
        for id in [7000, 12000, 17000, 19000] {
            table.edit(|row| row.0 == id, &[(id, Some("new"), 5)]);
            let report = world.run(join, 0.3).await.unwrap();
            assert!(way(&report) == "incremental" && report.retracted >= 2 && report.rows_read < 30, "{report:?}");
            if id == 7000 {
                world.lake.reopen().await;
            }
        }
        assert_eq!(world.lake.rows("SELECT count(*) FROM p.v WHERE part = 'new'").await, ["8"]);
        let report = world.run("SELECT * FROM raw.t WHERE id > 50000 OR id < 0", 0.3).await.unwrap();
        assert_eq!(report.rows_read, 0);
    }
}

#[tokio::test]
async fn a_rewritten_file_that_outgrows_the_memory_limit_is_compared_in_slices() {
    let (world, mut table) = World::with(Catchment::builder().memory_limit(4 << 20), Habits::default()).await;
    let query = "SELECT * FROM raw.t WHERE id % 10000 = 0";
    table.edit(|_| false, &rows(0..60000));
    world.run(query, 0.3).await.unwrap();
    table.edit(|row| row.0 == 10000, &[]);
    let report = world.run(query, 0.3).await.unwrap();
    assert_eq!((&*way(&report), report.added, report.retracted), ("incremental", 0, 1));
}

#[tokio::test]
async fn what_cannot_be_read_is_refused_by_name() {
    let (world, mut table) = World::new(Habits::default()).await;
    refused(world.run("FROM raw.other", 0.3).await, ErrorKind::Missing, "raw.other does not exist");
    world.run("FROM raw.t", 0.3).await.unwrap();
    table.edit(|_| false, &rows(0..3));
    fs::remove_dir_all(table.folder.join("p=a%3A b")).unwrap();
    refused(world.run("FROM raw.t", 0.3).await, ErrorKind::Corrupt, ".parquet: the Delta log lists a file that is missing");
    for feature in ["fromTheFuture", "catalogManaged"] {
        table.commit(vec![Spark::protocol(&[feature])]);
        refused(world.run("FROM raw.t", 0.3).await, ErrorKind::Plan, feature);
    }
    let secret = PondCode::new("a", "1.0.0").with_delta_source("raw", "s3://key:secret@bucket/raw");
    assert!(!world.lake.catchment.deploy(secret).await.unwrap_err().to_string().contains("secret"));
}

#[tokio::test]
async fn a_deployed_pond_waits_for_an_outside_table_and_passes_until_it_changes() {
    let (world, mut table) = World::new(Habits::default()).await;
    let count = |pond: Pond| async move {
        let added = pond.read_delta("raw.t").await?.upserts()?.count().await?;
        pond.append_table("seen", pond.sql(&format!("SELECT {added} AS added, count(*) AS n FROM raw.late")).await?)
            .await
            .map(drop)
    };
    let code = PondCode::new("a", "1.0.0").with_delta_source("raw", &world.raw).with_ripple(Ripple::new("count", count));
    world.lake.catchment.deploy(code.clone()).await.unwrap();
    let run = async || world.lake.catchment.run("a").await.map(|Report { status, ripples, .. }| (status, ripples.len())).unwrap();
    let hidden = world.lake.path("_hidden");
    std::fs::rename(world.raw.path().join("t"), &hidden).unwrap();
    assert_eq!([run().await, run().await], [(Status::Parked, 1), (Status::Parked, 0)]);
    std::fs::rename(hidden, world.raw.path().join("t")).unwrap();
    refused(world.lake.catchment.run("a").await, millpond::ErrorKind::Missing, "raw.late does not exist");
    Spark::create(&world.raw.path().join("late"), Habits::default());
    assert_eq!([run().await, run().await], [(Status::Published, 1), (Status::Passed, 0)]);
    table.edit(|_| false, &rows(0..3));
    assert_eq!([run().await, run().await], [(Status::Published, 1), (Status::Passed, 0)]);
    assert_eq!(world.lake.rows("FROM a.seen").await, ["0 0", "3 0"]);

    let fill = |puddle: Puddle| async move {
        puddle.write_table("t", puddle.sql("FROM range(7)").await?).await?;
        puddle.write_table("late", puddle.sql("FROM range(2)").await?).await.map(drop)
    };
    let tried = code.with_puddle("raw", fill).run_on_puddles().await.unwrap();
    assert_eq!(crate::lake::lines(tried.query("FROM a.seen").await.unwrap()).await, ["7 2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn another_catchment_is_followed_through_its_checkpoints_with_every_type() {
    let (theirs, ours) = (Lake::new().await, Lake::new().await);
    let row = |id: &str, n: i32| {
        format!("SELECT {id} AS id, DATE '2024-01-01' AS day, {n}.5::DECIMAL(5, 1) AS d, 'NaN'::FLOAT AS f, [named_struct('x', {n})] AS l,
                 map(['k'], [{n}]) AS m, TIMESTAMP '2024-01-01 10:00:00' AS naive, '2024-01-01T10:00:00Z'::TIMESTAMPTZ AS zoned")
    };
    let first = format!("{} FROM range(300)", row("value", 0));
    theirs.write(&first, |pond, rows| pond.merge_table("t", rows).pk("id").partition_by("day")).await.unwrap();
    let chain = json!([{"op": "source", "table": "raw.t", "p": 1.0}, {"op": "merge", "table": "v", "pk": ["id"]}]);
    let plan = json!({"format": 1, "pond": "p", "sources": {"raw": {"delta": theirs.path("p/v0")}}, "trickles": [chain]});
    let plan = Plan::from_json(&plan.to_string()).unwrap();
    for run in 0..=110 {
        theirs.upsert("t", &row(&(run * 2).to_string(), run + 1)).await;
        if [0, 1, 2, 20, 110].contains(&run) {
            let report = ours.catchment.run_plan(&plan).await.unwrap();
            assert_eq!(way(&report.writes[0]), if run == 0 { "first_run" } else { "incremental" });
            assert_eq!(
                (ours.rows("FROM p.v").await, ours.columns("v").await),
                (theirs.rows("FROM p.t").await, theirs.columns("t").await)
            );
        }
    }
    assert!(theirs.path("p/v0/t/_delta_log/_last_checkpoint").exists());
}

#[cfg(feature = "s3")]
#[test]
#[ignore = "needs an S3 server: see scripts/with-servers"]
fn a_table_on_s3_is_followed() {
    follow_in("s3://millpond", &crate::site::s3_settings());
}

#[cfg(feature = "azure")]
#[test]
#[ignore = "needs an Azure server: see scripts/with-servers"]
fn a_table_on_azure_is_followed_by_either_kind_of_url() {
    for container in ["az://millpond", "abfss://millpond@dummy.dfs.core.windows.net"] {
        follow_in(container, &crate::site::azure_settings());
    }
}

#[cfg(any(feature = "s3", feature = "azure"))]
fn follow_in(bucket: &str, settings: &[(&str, String)]) {
    let theirs = format!("{bucket}/{}/a lake", uuid::Uuid::new_v4());
    let manifest = format!("[pond]\nname = 'p'\nversion = '1.0.0'\n[sources]\nraw = {{ delta = '{theirs}/raw/v0' }}");
    let folder = crate::cli::Folder::with(&[("m/pond.toml", &manifest), ("m/v.sql", "SELECT max(id) AS top FROM raw.T")]);
    let run = |arguments: &[&str], words: &str| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_millpond"));
        let output =
            command.env_clear().envs(settings.to_vec()).current_dir(&folder.0).arg("--json").args(arguments).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(words), "{output:?}");
    };
    run(&["run", "m"], "parked");
    run(
        &["--root", &theirs, "execute", "CREATE TABLE raw.t (PRIMARY KEY (id)) AS SELECT value AS id FROM range(100)"],
        "published",
    );
    run(&["run", "m"], "first_run");
    run(&["--root", &theirs, "execute", "DELETE FROM raw.t WHERE id > 97"], "published");
    run(&["run", "m"], "incremental");
    run(&["query", "FROM p.v"], "[[97]]");
}

#[tokio::test]
async fn a_cluster_reads_the_files_with_their_vectors_partitions_and_mapping() {
    let habits = Habits { uses_vectors: true, is_partitioned: true, mapping: Some("id"), ..Habits::default() };
    let (world, mut table) = World::with(Catchment::builder().offload(Loopback::default(), 0), habits).await;
    table.edit(|_| false, &rows(0..40));
    table.edit(|row| row.0 % 5 == 0, &rows(40..50));
    assert_eq!(world.check(&table, 1.0).await, "first_run");
    assert_eq!(world.lake.catchment.history("p", 1).await.unwrap()[0].writes[0].cluster.as_deref(), Some("loopback"));
    table.edit(|row| row.0 == 7, &[]);
    assert_eq!(world.check(&table, 1.0).await, "incremental");
}
