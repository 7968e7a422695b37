//! The command as a scheduler sees it: its exit status, and what it leaves behind.

use std::fs;
use std::time::Duration;

use millpond::{Pond, Ripple};
use serde_json::json;

use crate::cli::{Folder, assert_error};

const MANIFEST: &str = "[pond]\nname = 'm'\nversion = '1.0.0'\n[sources]\nraw = '1.0.0'\n";
const LOAD: &str = "execute 'CREATE TABLE raw.t (PRIMARY KEY (id)) AS SELECT value AS id FROM range(9)'";

impl Folder {
    fn status_of(&self, arguments: &[&str]) -> i32 {
        self.run(arguments, "").status.code().unwrap()
    }
}

#[test]
fn a_run_that_waits_for_a_source_exits_with_3_and_one_that_misspells_a_table_with_1() {
    let folder = Folder::with(&[("m/pond.toml", MANIFEST), ("m/a.sql", "FROM raw.t")]);
    assert_eq!([folder.status_of(&["run", "m"]), folder.run(&["shell"], "run m\ntables").status.code().unwrap()], [3, 3]);
    folder.shell([LOAD]);
    assert_eq!([folder.status_of(&["run", "m"]), folder.status_of(&["run", "m"])], [0, 0]);
    folder.write("m/b.sql", "FROM raw.tt");
    assert_error(&folder.shell(["run m"])[0], "missing", "b.sql");

    folder.write("outside/pond.toml", "[pond]\nname = 'o'\nversion = '1.0.0'\n[sources]\nraw = { delta = '../lake/raw/v0' }\n");
    folder.write("outside/a.sql", "FROM raw.tt");
    assert_eq!(folder.status_of(&["run", "outside"]), 1);
    fs::remove_dir_all(folder.0.path().join("lake/raw")).unwrap();
    assert_eq!(folder.status_of(&["run", "outside"]), 3);
}

#[test]
fn a_command_that_only_reads_creates_no_root() {
    let folder = Folder::with(&[]);
    let [one, tables, missing, check, status, backup] =
        folder.shell(["query 'SELECT 1'", "tables", "history p", "check", "status", "backup b"]);
    assert_eq!([&one["rows"], &tables["tables"]], [&json!([[1]]), &json!([])]);
    assert_error(&missing, "missing", "no pond p");
    [check, status, backup].iter().for_each(|reply| assert_error(reply, "missing", "there is no catchment at"));
    for catalog in
        ["u:hunter2@127.0.0.1:1/db", "Host=127.0.0.1;Password=hunter2", "127.0.0.1:5432/db", "Server=h,1;User Id=u;Pwd=hunter2"]
    {
        let output = folder.run(&["--root", catalog, "execute", "CREATE TABLE p.t AS SELECT 1"], "");
        assert!(output.status.code() == Some(1) && !String::from_utf8_lossy(&output.stderr).contains("hunter2"), "{output:?}");
    }
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 0);
    let [_, _, rows, backup] = folder.shell(["tables", LOAD, "query 'SELECT count(*) FROM raw.t'", "backup b"]);
    assert_eq!([&rows["rows"], &backup["runs"]], [&json!([[9]]), &json!({"raw_v0": 1})]);
}

#[test]
fn models_in_subfolders_are_built_and_a_deleted_one_is_named_until_it_is_dropped() {
    let folder = Folder::with(&[
        ("m/pond.toml", MANIFEST),
        ("m/staging/a.sql", "FROM raw.t"),
        ("m/marts/kpi.sql", "SELECT count(*) AS n FROM a"),
        ("m/.old/b.sql", "nonsense"),
        ("m/other/pond.toml", ""),
        ("m/other/c.sql", "nonsense"),
    ]);
    let [_, built, kept] = folder.shell([LOAD, "run m", "execute 'DROP TABLE m.kpi'"]);
    assert_eq!(built["writes"].as_array().unwrap().len(), 2);
    assert_error(&kept, "contract", "kpi is gone");
    fs::remove_file(folder.0.path().join("m/marts/kpi.sql")).unwrap();
    folder.write("m/pond.toml", &MANIFEST.replacen("1.0.0", "1.1.0", 1));
    let [first, idle, dropped, _, last] =
        folder.shell(["run m", "run m", "execute 'DROP TABLE m.kpi'", "execute 'DELETE FROM raw.t'", "run m"]);
    assert_eq!(
        json!([first["stale"], idle["stale"], dropped["status"], last["status"], last["stale"]]),
        json!([["kpi"], ["kpi"], "published", "published", null])
    );

    folder.write("m/staging/a.sql", "SELECT id AS renamed FROM raw.t");
    assert_error(&folder.shell(["run m"])[0], "contract", "the column id of a is gone");
    folder.write("m/pond.toml", &MANIFEST.replacen("1.0.0'", "1.1.0'\ncontract = false", 1));
    assert_eq!(folder.shell(["run m"])[0]["status"], "published");
    folder.write("m/A.sql", "SELECT 1");
    assert_error(&folder.shell(["run m"])[0], "plan", "A.sql and staging/a.sql");
}

#[test]
fn a_view_does_not_take_over_a_loaded_table() {
    let [_, _, refusal, rows] = Folder::with(&[]).shell([
        LOAD,
        "execute 'CREATE TABLE raw.u (PRIMARY KEY (id)) AS SELECT 1 AS id'",
        "view raw.t 'FROM u'",
        "query 'SELECT count(*) FROM raw.t'",
    ]);
    assert_error(&refusal, "plan", "9 rows that were written directly");
    assert_eq!(rows["rows"], json!([[9]]));
}

#[tokio::test]
async fn nor_one_that_ripples_load_unless_it_is_their_next_version() {
    let code = |version, ripple| crate::cast::pond(version, &[]).with_ripple(ripple);
    let load = Ripple::new("load", |pond: Pond| async move {
        pond.merge_table("t", pond.sql("SELECT 1 AS id").await?).pk("id").await.map(drop)
    });
    let view = |pond: Pond| async move { pond.trickle_sql("SELECT 2 AS id").merge("t").pk("id").await.map(drop) };
    let catchment = crate::cast::deployed([code("p 1.0.0", load)]).await;
    catchment.run("p").await.unwrap();
    crate::lake::refused(catchment.transaction("p", view).await, millpond::ErrorKind::Plan, "rows that were written directly");
    catchment.deploy(code("p 1.1.0", Ripple::new("view", view))).await.unwrap();
    catchment.run("p").await.unwrap();
    assert_eq!(crate::cast::rows(&catchment, "FROM p.t").await, ["2"]);
}

#[test]
fn one_damaged_pond_does_not_stop_commands_about_the_others() {
    let folder = Folder::with(&[("m/pond.toml", MANIFEST), ("m/a.sql", "FROM raw.t")]);
    folder.shell([LOAD, "execute 'CREATE TABLE bad.t AS SELECT 1'", "execute 'INSERT INTO raw.t VALUES (9)'"]);
    folder.write("lake/bad/v0/_runs/00000000000000000001.json", "");
    let [run, own, all, tables, checkpoint, after] =
        folder.shell(["run m", "status raw", "status", "tables", "checkpoint", "tables"]);
    assert_eq!([&run["status"], &own["ponds"][0]["state"], &all["ponds"][0]["state"]], ["published", "idle", "corrupt"]);
    assert!(tables["warnings"][0].as_str().unwrap().contains("bad/v0/_runs"), "{tables}");
    assert_error(&checkpoint, "corrupt", "bad/v0/_runs");
    assert_eq!([&tables["tables"][1]["files"], &after["tables"][1]["files"]], [2, 1]);
}

#[cfg(unix)]
#[test]
fn sigterm_is_as_clean_as_ctrl_c() {
    let folder = Folder::with(&[]);
    let files = || walkdir::WalkDir::new(&folder.0).into_iter().flatten().filter(|entry| entry.file_type().is_file()).count();
    for command in [
        &["query", "FROM range(1000000000000)", "--output", "all.csv"][..],
        &["execute", "CREATE TABLE p.t AS FROM range(1000000000000)"],
    ] {
        let mut child = folder.start(command);
        while files() == 0 {
            std::thread::sleep(Duration::from_millis(20));
        }
        assert!(std::process::Command::new("kill").args(["-TERM", &child.id().to_string()]).status().unwrap().success());
        assert_eq!((child.wait().unwrap().code(), files()), (Some(143), 0));
    }
}
