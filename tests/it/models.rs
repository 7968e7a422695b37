//! Ponds that are folders of SQL.

use millpond::{Catchment, PondCode};
use serde_json::{Value, json};

use crate::cli::{Folder, LINES, assert_error};
use crate::fresh::until;

const MANIFEST: &str = "[pond]\nname = \"marts\"\nversion = \"1.0.0\"\n[sources]\nshop = \"1.0.0\"\n";

fn models(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::with(&[("lines.csv", LINES), ("more.csv", "id,day,units\n5,2024-01-02,7\n"), ("m/pond.toml", MANIFEST)]);
    files.iter().for_each(|(name, text)| folder.write(&format!("m/{name}"), text));
    folder
}

/// How each table was refreshed, in order of their names.
fn ways(reply: &Value) -> Vec<String> {
    let way = |write: &Value| {
        format!("{} {}", write["table"].as_str().unwrap(), write["reason"].as_str().or(write["strategy"].as_str()).unwrap())
    };
    let mut ways = Vec::from_iter(reply["writes"].as_array().unwrap_or_else(|| panic!("{reply}")).iter().map(way));
    ways.sort();
    ways
}

#[test]
fn files_run_in_the_order_of_their_tables_and_again_when_one_is_edited() {
    let options = format!(
        "{MANIFEST}[tables.best]\np = 1\n[tables.daily]\np = 1.0\nprivate = true\n[tables.\"a.log\"]\nkind = \"append\"\npk = [\"id\"]\n"
    );
    let folder = models(&[
        ("pond.toml", &options),
        (
            "best.SQL",
            "\u{feff}-- The best days.\r\nWITH ranked AS (FROM marts.DAILY) SELECT day FROM ranked WHERE units > 4;\r\n",
        ),
        ("daily.sql", "SELECT day, sum(units) AS units FROM Shop.line GROUP BY day"),
        ("a.log.sql", "SELECT id FROM shop.line"),
        (".#daily.sql", "half a thou"),
    ]);
    let [parked, _, first, passed, _, second, rows, tables] = folder.shell([
        "run m",
        "import shop.line lines.csv --pk id",
        "run m/",
        "run m",
        "import shop.line more.csv --mode upsert",
        "run m",
        "query 'FROM marts.best ORDER BY day'",
        "tables",
    ]);
    assert_eq!(
        json!([parked["status"], passed["status"], rows["rows"]]),
        json!(["parked", "passed", [["2024-01-01"], ["2024-01-02"]]])
    );
    assert_eq!(ways(&first), ["a.log first_run", "best first_run", "daily first_run"]);
    assert_eq!(ways(&second), ["a.log incremental", "best incremental", "daily incremental"]);
    assert_eq!(json!([tables["tables"][0]["kind"], tables["tables"][2]["pk"]]), json!(["append", ["day"]]));

    folder.write("m/best.SQL", "SELECT day FROM daily WHERE units > 5");
    let [edited, rows] = folder.shell(["run m", "query 'FROM marts.best'"]);
    assert_eq!(ways(&edited), ["a.log unchanged", "best definition_changed", "daily unchanged"]);
    assert_eq!(rows["rows"], json!([["2024-01-02"]]));

    folder.write("m/pond.toml", &options.replacen("1.0.0", "1.1.0", 1));
    assert_eq!(folder.shell(["run m"])[0]["version"], "1.1.0");
    folder.write("m/pond.toml", &options);
    let [older, rolled_back] = folder.shell(["run m", "deploy m --rollback"]);
    assert_error(&older, "contract", "rollback");
    assert_eq!(rolled_back["ponds"][0]["version"], "1.0.0");
}

#[test]
fn a_mistake_names_its_file() {
    let with = |more: &str| format!("{MANIFEST}{more}");
    let cases: [(&[(&str, &str)], &str); 9] = [
        (&[("a.sql", "FROM b"), ("b.sql", "FROM c"), ("c.sql", "FROM b")], "cycle: b.sql -> c.sql -> b.sql"),
        (&[("a.sql", "FROM a")], "cycle: a.sql -> a.sql"),
        (&[("a.sql", "FROM line")], "a.sql: line 1: it reads the table line, but there is no line.sql"),
        (&[("a.sql", "FROM other.line")], "a.sql: line 1: it reads other.line, but other is not listed under [sources]"),
        (&[("a.sql", "SELEC 1")], "a.sql: "),
        (&[("a.sql", "SELECT nothing FROM shop.line")], "a.sql: line 1: there is no column nothing"),
        (&[("a.sql", "SELECT 1"), ("pond.toml", &with("[tables.b]\nstrict = true"))], "there is no b.sql"),
        (
            &[("a.sql", "SELECT 1"), ("pond.toml", &with("[tables.a]\nkey = 1"))],
            "pond.toml: line 6: [tables.a]: unknown field `key`",
        ),
        (&[], "holds no NAME.sql"),
    ];
    for (files, words) in cases {
        assert_error(&models(files).shell(["import shop.line lines.csv", "run m"])[1], "plan", words);
    }
    let [_, misspelt] = models(&[("a.sql", "FROM shop.lines")]).shell(["import shop.line lines.csv", "run m"]);
    assert_error(&misspelt, "missing", "a.sql: line 1: the table shop.lines does not exist");
}

#[test]
fn every_model_that_does_not_plan_is_reported_with_its_line() {
    let sound = [("daily.sql", "SELECT day, sum(units) AS units FROM shop.line GROUP BY day"), ("last.sql", "FROM marts.column")];
    let found_by_planning = [
        ("column.sql", "-- A comment.\nSELECT day,\n  unit\nFROM daily", "column.sql: line 3: there is no column unit;"),
        (
            "sub/table.sql",
            "SELECT day\nFROM daily\nJOIN shop.lines USING (day)",
            "table.sql: line 3: the table shop.lines does not",
        ),
        (
            "types.sql",
            "SELECT day\nFROM shop.line\nWHERE id > 0\n  AND units + true > 1",
            "types.sql: line 4: there is no operator",
        ),
        (
            "using.sql",
            "SELECT 1 AS one\nFROM daily\nJOIN shop.line USING (id)",
            "using.sql: line 3: there is no column id on the left",
        ),
        (
            "group.sql",
            "WITH a AS (FROM daily)\nSELECT day, sum(units) FROM a",
            "group.sql: line 2: the column a.day has to be in GROUP BY",
        ),
        ("union.sql", "SELECT 1 AS a\nUNION ALL\nSELECT 1, 2", "union.sql: line 3: the sides of UNION have 1 and 2 columns"),
        ("viewed.sql", "SELECT *\nFROM shop.broken", "viewed.sql: line 2: the view shop.broken: "),
    ];
    let found_by_parsing = [
        ("syntax.sql", "SELECT day\nFROM daily\nWHERE units > > 1", "Line: 3, Column: 15"),
        ("source.sql", "SELECT day\nFROM other.line", "source.sql: line 2: it reads other.line"),
        ("circle.sql", "FROM circle", "cycle: circle.sql -> circle.sql"),
    ];
    for broken in [found_by_planning.to_vec(), [&found_by_planning[..], &found_by_parsing].concat()] {
        let folder = models(&Vec::from_iter(broken.iter().map(|&(file, sql, _)| (file, sql)).chain(sound)));
        folder.write("other.jsonl", r#"{"id": 1}"#);
        let [.., failed, built] = folder.shell([
            "import shop.line lines.csv --pk id",
            "import shop.other lines.csv",
            "execute 'CREATE VIEW shop.broken AS SELECT day FROM shop.other'",
            "import shop.other other.jsonl --mode overwrite",
            "run m",
            "query 'FROM marts.daily'",
        ]);
        let message = failed["error"]["message"].as_str().unwrap();
        assert!(message.starts_with(&format!("pond marts: {} errors in the SQL files", broken.len())), "{message}");
        assert!(broken.iter().all(|(.., words)| message.contains(words)), "{message}");
        assert!(message.ends_with("last.sql") && !message.contains("daily.sql"), "{message}");
        assert_error(&built, "missing", "marts");
    }
}

#[test]
fn a_command_that_refreshes_several_views_ends_with_a_summary() {
    let folder = models(&[("a.sql", "FROM shop.line"), ("b.sql", "SELECT count(*) AS n FROM a"), ("c.sql", "SELECT 1 AS one")]);
    let last_line =
        |command: &[&str]| String::from_utf8(folder.run(command, "").stdout).unwrap().lines().last().unwrap().to_owned();
    folder.shell([
        "import shop.line lines.csv --pk id",
        "run m",
        "execute 'CREATE MATERIALIZED VIEW x.ids AS SELECT id FROM shop.line'",
        "execute 'CREATE MATERIALIZED VIEW y.ids AS FROM x.ids'",
        "import shop.line more.csv --mode upsert",
    ]);
    folder.write("m/b.sql", "SELECT count(*) + 1 AS n FROM a");
    let (run, refresh) = (last_line(&["run", "m"]), last_line(&["refresh"]));
    assert!(
        run.starts_with("3 views in ") && run.contains(": 1 incremental, 1 recomputed, 1 unchanged; +2 -1 rows; slowest marts."),
        "{run}"
    );
    assert!(
        refresh.starts_with("2 views in ") && refresh.contains(": 2 incremental, 0 recomputed, 0 unchanged; +2 -0"),
        "{refresh}"
    );
    assert!(!last_line(&["refresh", "x"]).contains("views in"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_model_at_work_is_named_until_its_run_is_dropped() {
    let endless = "SELECT sum(a.value * b.value % 7) AS n FROM quick, range(1000000) AS a, range(1000000) AS b";
    let (folder, catchment) = (models(&[("quick.sql", "SELECT 1 AS one"), ("slow.sql", endless)]), Catchment::in_memory());
    catchment.execute("CREATE TABLE shop.line AS SELECT 1 AS id").await.unwrap();
    catchment.deploy(PondCode::from_folder(folder.0.path().join("m"))).await.unwrap();
    tokio::select! {
        outcome = catchment.run("marts") => panic!("{outcome:?}"),
        () = until(async || catchment.refreshing() == ["marts.slow"]) => {}
    }
    until(async || catchment.refreshing().is_empty()).await;
}
