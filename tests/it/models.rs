//! Ponds that are folders of SQL.

use serde_json::{Value, json};

use crate::cli::{Folder, LINES, assert_error};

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
        (&[("a.sql", "FROM line")], "a.sql: it reads the table line, but there is no line.sql"),
        (&[("a.sql", "FROM other.line")], "a.sql: it reads other.line, but other is not among the [sources]"),
        (&[("a.sql", "SELEC 1")], "a.sql: "),
        (&[("a.sql", "SELECT nothing FROM shop.line")], "a.sql: marts.a: "),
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
    assert_error(&misspelt, "missing", "a.sql: marts.a: the table shop.lines does not exist");
}
