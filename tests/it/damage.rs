//! Files that are lost or damaged. Each is repaired or reported with its way out, and never read as fewer rows.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use millpond::ErrorKind::{Corrupt, Missing};
use millpond::arrow::datatypes::DataType;
use millpond::datafusion::logical_expr::{Volatility, create_udf};
use millpond::datafusion::scalar::ScalarValue;
use millpond::prelude::*;
use walkdir::WalkDir;

use crate::cast::{pond, rows, writes};
use crate::cli::{Folder, LINES, assert_error};
use crate::delta;
use crate::lake::{Lake, refused, show};
use crate::stores::{execute, keeping_nothing};

const SUMS: &str = "SELECT id % 2 AS parity, sum(n) AS n FROM p.t GROUP BY 1";
const ROWS: [&str; 4] = ["0 0", "1 5", "2 7", "3 0"];

async fn refresh(catchment: &Catchment) -> Result<Option<millpond::Reason>> {
    catchment.transaction("q", |pond| async move { Ok(pond.trickle_sql(SUMS).p(1.0).merge("v").await?.report().reason) }).await
}

/// Three runs of `p`, of which the view has taken in the first.
async fn stocked() -> Lake {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, 0 AS n FROM range(4)").await;
    refresh(&lake.catchment).await.unwrap();
    lake.upsert("t", "SELECT 1 AS id, 5 AS n").await;
    let last = |pond: Pond| async move {
        pond.write_object("note", b"hello").await?;
        pond.execute("UPDATE t SET n = 7 WHERE id = 2").await
    };
    lake.catchment.transaction("p", last).await.unwrap();
    lake
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    entries.map(|entry| entry.path().strip_prefix(folder).unwrap().to_owned()).collect()
}

pub(crate) fn copy(from: &Path, to: &Path) {
    for file in files(from) {
        fs::create_dir_all(to.join(&file).parent().unwrap()).unwrap();
        fs::copy(from.join(&file), to.join(&file)).unwrap();
    }
}

fn record(lake: &Lake, number: u64) -> PathBuf {
    lake.path(&format!("p/v0/_runs/{number:020}.json"))
}

fn entry(lake: &Lake, version: u64) -> PathBuf {
    lake.path(&format!("p/v0/t/_delta_log/{version:020}.json"))
}

async fn try_rows(catchment: &Catchment, sql: &str) -> Result<Vec<String>> {
    Ok(show(&catchment.query(sql).await?.collect().await?))
}

#[tokio::test(flavor = "multi_thread")]
async fn any_file_that_is_lost_or_cut_short_is_repaired_or_reported() {
    let (whole, mut reported, mut repaired) = (stocked().await, 0, 0);
    // Without the files in the root, a catchment only keeps more history.
    let of_ponds = Vec::from_iter(files(&whole.path("")).into_iter().filter(|file| file.components().count() > 1));
    for (file, share) in of_ponds.iter().flat_map(|file| [None, Some(0), Some(1)].map(|halves| (file, halves))) {
        println!("{file:?} {share:?}");
        let (lake, name) = (Lake::new().await, file.to_str().unwrap());
        copy(&whole.path(""), &lake.path(""));
        let bytes = fs::read(lake.path(name)).unwrap();
        share
            .map_or_else(
                || fs::remove_file(lake.path(name)),
                |halves| fs::write(lake.path(name), &bytes[..halves * bytes.len() / 2]),
            )
            .unwrap();

        let is_reported =
            |error: &millpond::Error| error.kind() == Corrupt && error.to_string().contains("restore it from a backup");
        let read = try_rows(&lake.another().await, "FROM p.t").await;
        assert!(read.as_ref().map_or_else(is_reported, |rows| rows == &ROWS), "{read:?}");
        let checked = lake.catchment.check().await;
        if let Some(run) = checked.as_ref().ok().and_then(|report| report.left_out.first()) {
            assert!(lake.path(name) == record(&lake, 3) && run.starts_with("p_v0: run 3,"), "{run}");
            reported += 1;
            continue;
        }
        let note = lake.catchment.read_object("p.note").await;
        assert!(note.as_ref().map_or_else(is_reported, |note| note == b"hello"), "{note:?}");
        let view = async { refresh(&lake.catchment).await.and(try_rows(&lake.catchment, "FROM q.v").await) }.await;
        assert!(
            view.as_ref().map_or_else(|error| is_reported(error) || error.kind() == Missing, |rows| rows == &["0 7", "1 5"]),
            "{view:?}"
        );
        match checked {
            Ok(report) => {
                assert_eq!((report.repaired.len(), fs::read(lake.path(name)).unwrap()), (1, bytes));
                repaired += 1;
            }
            Err(error) => {
                assert!(is_reported(&error), "{error}");
                reported += 1;
            }
        }
    }
    assert_eq!((repaired, reported), (3 * 4, 3 * 11));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_changed_bit_in_any_file_but_a_copy_fails_a_check() {
    let lake = stocked().await;
    for file in lake.files().iter().filter(|file| *file != "_reserve" && !file.contains("_delta_log")).map(|file| lake.path(file))
    {
        let whole = fs::read(&file).unwrap();
        let mut bytes = whole.clone();
        bytes[whole.len() / 2] ^= 1;
        fs::write(&file, bytes).unwrap();
        refused(lake.catchment.check().await, Corrupt, file.file_stem().unwrap().to_str().unwrap().trim_end_matches(".0"));
        fs::write(&file, whole).unwrap();
    }
    assert_eq!(lake.catchment.check().await.unwrap().files, 7);
}

/// Only large ones are in files of their own.
#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_deletion_vector_or_state_file_is_reported() {
    let lake = Lake::new().await;
    lake.script(
        "CREATE TABLE p.t (PRIMARY KEY (id)) AS SELECT value AS id FROM range(9000);
        CREATE MATERIALIZED VIEW q.v AS SELECT id / 2 AS k, count(*) FROM p.t GROUP BY 1; DELETE FROM p.t WHERE id % 20 = 0",
    )
    .await;
    for (part, reader) in [("deletion_vector", "DELETE FROM p.t WHERE id = 1"), ("_state", "REFRESH MATERIALIZED VIEW q.v")] {
        let file = lake.path(lake.files().iter().find(|file| file.contains(part)).unwrap());
        let whole = fs::read(&file).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 4] ^= 1;
        for bytes in [&flipped[..], &whole[..whole.len() / 2]] {
            fs::write(&file, bytes).unwrap();
            refused(lake.catchment.check().await, Corrupt, file.file_stem().unwrap().to_str().unwrap());
        }
        refused(lake.another().await.execute(reader).await, Corrupt, "restore it from a backup");
        fs::write(&file, whole).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tables_whose_files_are_lost_are_rebuilt_or_loaded_again() {
    let mut lake = stocked().await;
    let lost = files(&lake.path("")).into_iter().filter(|file| file.extension().is_some_and(|ending| ending == "parquet"));
    lost.for_each(|file| fs::remove_file(lake.path(file.to_str().unwrap())).unwrap());
    lake.reopen().await;
    refused(refresh(&lake.catchment).await, Corrupt, "rebuild or drop");
    execute(&lake.catchment, "DROP TABLE p.t").await;
    lake.merge("t", "SELECT 1 AS id, 9 AS n").await;
    lake.catchment.rebuild("q.v").await.unwrap();
    refresh(&lake.catchment).await.unwrap();
    assert_eq!(lake.rows("FROM q.v").await, ["1 9"]);
    refused(lake.catchment.check().await, Corrupt, "the history of p.t, until a checkpoint expires it");
    keeping_nothing().open(lake.path("")).await.unwrap().checkpoint().await.unwrap();
    assert_eq!(lake.catchment.check().recompute().await.unwrap().recomputed, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_record_is_given_up_with_the_runs_after_it() {
    let mut lake = stocked().await;
    refresh(&lake.catchment).await.unwrap();
    fs::remove_file(record(&lake, 2)).unwrap();
    refused(lake.another().await.query("FROM p.t").await, Corrupt, "00000000000000000002.json is missing");
    fs::remove_file(record(&lake, 3)).unwrap();
    refused(lake.another().await.query("FROM p.t").await, Corrupt, "has lost the record of the run that committed");
    refused(lake.catchment.execute("DELETE FROM p.t").await, Corrupt, "open the catchment again");
    [1, 2].into_iter().for_each(|version| fs::remove_file(entry(&lake, version)).unwrap());
    lake.reopen().await;
    lake.upsert("t", "SELECT 3 AS id, 1 AS n").await;
    assert_eq!(refresh(&lake.catchment).await.unwrap(), Some(millpond::Reason::SourceReplaced));
    assert_eq!(delta::rows(&lake, "t").await, ["0 0", "1 0", "2 0", "3 1"]);
    assert_eq!(lake.catchment.check().recompute().await.unwrap().recomputed, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_of_another_history_is_refused() {
    let (lake, backup) = (stocked().await, Lake::new().await);
    copy(&lake.path(""), &backup.path(""));
    lake.upsert("t", "SELECT 0 AS id, 1 AS n").await;
    backup.upsert("t", "SELECT 0 AS id, 2 AS n").await;
    backup.upsert("t", "SELECT 3 AS id, 2 AS n").await;
    // The copy went its own way, and left the original alone.
    assert_eq!(rows(&lake.another().await, "SELECT sum(n) FROM p.t").await, ["13"]);
    fs::remove_dir_all(lake.path("p")).unwrap();
    copy(&backup.path("p"), &lake.path("p"));
    refused(lake.catchment.query("FROM p.t").await, Corrupt, "follows another history");
    assert_eq!(rows(&lake.another().await, "SELECT sum(n) FROM p.t").await, ["16"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pond_that_is_copied_under_another_name_never_writes_to_the_original() {
    let lake = stocked().await;
    copy(&lake.path("p"), &lake.path("twin"));
    refused(lake.catchment.execute("DELETE FROM twin.t").await, Corrupt, "has to keep its name");
    assert_eq!(delta::rows_at(lake.path("p/v0/t").display().to_string()).await, ROWS);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_foreign_commit_closes_its_table_and_no_other() {
    let lake = stocked().await;
    fs::write(entry(&lake, 3), "{\"commitInfo\":{}}").unwrap();
    let catchment = lake.another().await;
    refused(catchment.query("FROM p.t").await, Corrupt, "other than Millpond");
    refused(refresh(&catchment).await, Corrupt, "other than Millpond");
    refused(catchment.check().await, Corrupt, "other than Millpond");
    execute(&catchment, "CREATE TABLE p.other AS SELECT 1 AS id").await;
    fs::remove_file(entry(&lake, 3)).unwrap();
    assert_eq!(rows(&catchment, "FROM p.t").await, ROWS);
}

#[tokio::test(flavor = "multi_thread")]
async fn summaries_and_delta_checkpoints_are_made_again() {
    let lake = stocked().await;
    lake.catchment.checkpoint().await.unwrap();
    for name in ["p/v0/_runs/summaries/last.json", "p/v0/_runs/summaries/00000000000000000004.json"] {
        let whole = fs::read(lake.path(name)).unwrap();
        fs::write(lake.path(name), &whole[..20]).unwrap();
        refused(lake.another().await.query("FROM p.t").await, Corrupt, "is damaged");
        fs::remove_file(lake.path(name)).unwrap();
        assert_eq!(rows(&lake.another().await, "FROM p.t").await, ROWS);
        fs::write(lake.path(name), whole).unwrap();
    }
    let reader = Catchment::builder().read_only().open(lake.path("")).await.unwrap();
    for name in ["_last_checkpoint", "00000000000000000003.checkpoint.parquet", "00000000000000000001.json"] {
        fs::write(lake.path("p/v0/t/_delta_log").join(name), "{").unwrap();
        assert!(matches!(&reader.check().await.unwrap().skipped[..], [note] if note.contains(name)));
        assert!(matches!(&lake.catchment.check().await.unwrap().repaired[..], [path] if path.ends_with(name)));
        assert_eq!(delta::rows(&lake, "t").await, ROWS);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_deployment_does_not_pass_for_an_older_one() {
    let lake = Lake::new().await;
    for version in ["p 1.0.0", "p 2.0.0"] {
        lake.catchment.deploy(pond(version, &[]).with_ripple(writes("t", "SELECT 1 AS id"))).await.unwrap();
    }
    fs::remove_file(lake.path("p/_deployments/00000000000000000001.json")).unwrap();
    refused(lake.another().await.tables().await, Corrupt, "_deployments/00000000000000000001.json is missing");
    // Each states them all, so a copy of the next stands in.
    let [lost, next] = [1, 2].map(|number| lake.path(&format!("p/_deployments/{number:020}.json")));
    fs::copy(next, lost).unwrap();
    assert_eq!(lake.another().await.status().await.unwrap().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_journal_is_given_up_and_the_tables_stay() {
    let mut lake = Lake::new().await;
    let code = || pond("p 1.0.0", &[]).with_ripple(writes("t", "SELECT 1 AS id"));
    lake.catchment.deploy(code()).await.unwrap();
    lake.catchment.run("p").await.unwrap();
    fs::write(lake.path("p/v1/_journal/00000000000000000001.json"), "{").unwrap();
    refused(lake.catchment.check().await, Corrupt, "_journal/00000000000000000001.json is damaged");
    fs::remove_dir_all(lake.path("p/v1/_journal")).unwrap();
    lake.reopen().await;
    assert_eq!(lake.rows("FROM p.t").await, ["1"]);
    lake.catchment.deploy(code()).await.unwrap();
    lake.catchment.run("p").await.unwrap();
    assert_eq!(lake.catchment.check().await.unwrap().tables, 1);
}

#[test]
fn the_command_checks_a_catchment() {
    let folder = Folder::with(&[("lines.csv", LINES)]);
    let [.., sound] = folder.shell([
        "import p.t lines.csv --pk id",
        "view q.v 'SELECT day, count(*) AS n FROM p.t GROUP BY 1'",
        "check --recompute",
    ]);
    assert_eq!([&sound["tables"], &sound["recomputed"]], [2, 1]);
    let table = folder.0.path().join("lake/p/v0/t");
    fs::write(table.join(files(&table).iter().find(|file| file.to_str().unwrap().starts_with("part-")).unwrap()), "").unwrap();
    assert_error(&folder.shell(["check"])[0], "corrupt", "is cut short");
    assert_eq!([&["check"][..], &["check", "q"]].map(|command| folder.run(command, "").status.code()), [Some(1), Some(0)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_check_recomputes_each_view_as_of_its_cursor() {
    let value = Arc::new(AtomicI64::new(1));
    let (seen, lake) = (value.clone(), stocked().await);
    let fickle = Arc::new(move |_: &[_]| Ok(ScalarValue::from(seen.load(SeqCst)).into()));
    let fickle = create_udf("fickle", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, fickle);
    let catchment = Catchment::builder().udf(fickle).open(lake.path("")).await.unwrap();
    let views = |pond: Pond| async move {
        pond.trickle_sql("SELECT id, fickle(n) AS n FROM p.t").merge("fickle").await?;
        pond.trickle_sql("SELECT id, now() AS t FROM p.t").merge("timed").await?;
        pond.trickle("p.t").along("id").accumulate(["n"], [acc::ema("id", 0.3)]).top(3, "id DESC").merge("running").await?;
        pond.trickle("p.t").append("log").await
    };
    catchment.transaction("q", views).await.unwrap();
    let report = catchment.check().recompute().await.unwrap();
    assert_eq!((report.tables, report.recomputed, report.skipped.len()), (6, 4, 1), "{report}");
    let without = lake.catchment.check().pond("q").recompute().await.unwrap();
    assert!(without.skipped[0].starts_with("q.fickle: this program cannot plan it"), "{without}");
    refused(catchment.check().pond("nothing").await, Missing, "no pond nothing");

    value.store(2, SeqCst);
    catchment.check().await.unwrap();
    refused(
        catchment.check().recompute().await,
        Corrupt,
        "the 4 rows of q.fickle differ from the 4 of its recompute; rebuild it",
    );
}
