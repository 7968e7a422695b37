//! The `millpond` binary, as a script would drive it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) struct Folder(pub(crate) TempDir);

impl Folder {
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }

    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env_remove("MILLPOND_ROOT");
        command
    }

    pub(crate) fn start(&self, arguments: &[&str]) -> Child {
        let mut command = self.command(Path::new(env!("CARGO_BIN_EXE_millpond")));
        command.args(arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub(crate) fn run(&self, arguments: &[&str], input: &str) -> Output {
        let mut child = self.start(arguments);
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    /// A reply for each command.
    pub(crate) fn shell<const N: usize>(&self, commands: [&str; N]) -> [Value; N] {
        let output = String::from_utf8(self.run(&["--json", "shell"], &commands.join("\n\n")).stdout).unwrap();
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<_>>().try_into().unwrap()
    }
}

#[track_caller]
pub(crate) fn assert_error(reply: &Value, kind: &str, words: &str) {
    assert!(reply["error"]["kind"] == kind && reply["error"]["message"].as_str().unwrap().contains(words), "{reply}");
}

pub(crate) const LINES: &str = "id,day,units\n1,2024-01-01,2\n2,2024-01-01,3\n3,2024-01-02,\n4,2024-01-03,1\n";
const PLAN: &str = r#"{"format": 1, "pond": "marts", "trickles": [[
    {"op": "source", "table": "shop.line"},
    {"op": "aggregate", "by": ["day"], "metrics": [{"name": "units", "kind": "sum", "columns": ["units"]}]},
    {"op": "merge", "table": "daily", "strict": true}
]]}"#;

#[test]
fn a_plan_follows_imported_changes() {
    let folder = Folder::with(&[("lines.csv", LINES), ("more lines.csv", "UNITS;ID;DAY\n9;2;2024-01-01\n"), ("plan.json", PLAN)]);
    let [imported, first, _, second, third, rows, tables] = folder.shell([
        "import shop.line lines.csv --pk id",
        "run plan.json",
        "import shop.line 'more lines.csv' --mode upsert",
        "run plan.json",
        "run plan.json",
        "query 'FROM marts.daily ORDER BY day'",
        "tables",
    ]);
    let write = |reply: &Value| ["strategy", "reason", "added", "retracted"].map(|field| reply["writes"][0][field].clone());
    let summary = |reply: &Value| json!([reply["status"], write(reply)]);
    assert_eq!(summary(&imported), json!(["published", [null, null, 4, 0]]));
    assert_eq!(summary(&first), json!(["published", ["comprehensive", "first_run", 3, 0]]));
    assert_eq!(summary(&second), json!(["published", ["incremental", null, 1, 1]]));
    assert_eq!(summary(&third), json!(["passed", ["unchanged", null, 0, 0]]));
    assert_eq!(rows, json!({"columns": ["day", "units"], "rows": [["2024-01-01", 11], ["2024-01-02", null], ["2024-01-03", 1]]}));
    let location = folder.0.path().canonicalize().unwrap().join("lake/marts/v0/daily");
    let daily = json!({"pond": "marts", "table": "daily", "kind": "merge", "pk": ["day"], "rows": 3, "files": 2, "version": 1, "location": location, "reads": ["shop.line"]});
    assert_eq!(tables["tables"][0], daily);
}

#[test]
fn an_export_imports_as_the_same_rows() {
    let folder = Folder::with(&[("lines.csv", LINES)]);
    folder.shell(["import shop.line lines.csv --pk id"]);
    for file in ["out.parquet", "out.csv", "out.tsv", "out.jsonl"] {
        let [exported, imported] =
            folder.shell([&format!("query 'FROM shop.line' --output {file}"), &format!("import shop.line {file} --mode merge")]);
        assert_eq!((&exported["rows"], &imported["status"]), (&json!(4), &json!("passed")));
    }
}

#[test]
fn an_import_warns_of_a_column_that_comes_or_goes_unasked() {
    let folder = Folder::with(&[("lines.csv", LINES), ("other.csv", "id,day,count\n1,2024-01-01,2\n")]);
    let [_, asked, unasked] = folder.shell([
        "import p.t lines.csv --pk id",
        "import p.t other.csv --mode upsert --add-columns",
        "import p.t lines.csv --mode merge",
    ]);
    assert_eq!(json!([asked["warnings"], unasked["warnings"]]), json!([[], ["p.t has lost the column count"]]));
}

#[test]
fn a_csv_value_gets_a_type_only_where_that_loses_nothing() {
    let text = "\u{feff}zip,long,x,flag,at,zoned\r\n00123,12345678901234567890,1,TRUE,2024-01-01,2024-01-01T02:00:00+02:00\r\n,,,,,\r\n\r\n\
                94110,1, 2.5,false,2024-01-01 10:30:00,\r\n";
    let [_, rows] = Folder::with(&[("t.CSV", text)]).shell(["import p.t t.CSV", "query 'FROM p.t ORDER BY zip'"]);
    let first = json!(["00123", "12345678901234567890", 1.0, true, "2024-01-01T00:00:00", "2024-01-01T00:00:00Z"]);
    assert_eq!(rows["rows"], json!([first, ["94110", "1", 2.5, false, "2024-01-01T10:30:00", null]]));
}

#[test]
fn the_shell_names_each_fault_and_goes_on() {
    let (unknown, newer) = (PLAN.replace("strict", "strictly"), PLAN.replace("\"format\": 1", "\"format\": 2"));
    let files = [
        ("lines.csv", LINES),
        ("bad.csv", "id,day,units\n5,2024-01-01,1.5\n"),
        ("either.csv", "a,b;c\n1,2;3\n"),
        ("not.parquet", LINES),
    ];
    let folder = Folder::with(&[&files[..], &[("unknown.json", &unknown), ("newer.json", &newer)]].concat());
    folder.shell(["import shop.line lines.csv --pk id"]);
    let faults = [
        ("import shop.line lines.csv", "plan", "--mode"),
        ("import shop.line bad.csv --mode upsert", "data", "bad.csv: line 2: column units: \"1.5\""),
        ("import shop.other either.csv", "data", "--separator"),
        ("import shop.other not.parquet", "data", "not.parquet"),
        ("import shop.other absent.csv", "data", "absent.csv"),
        ("import other lines.csv", "plan", "with its pond"),
        ("run unknown.json", "plan", "strictly"),
        ("run newer.json", "plan", "format 2"),
        ("query 'SELECT 1' --output out.xlsx", "plan", ".csv, .tsv, .jsonl or .parquet"),
        ("query 'SELECT 1", "plan", "unclosed quote"),
        ("frobnicate", "plan", "frobnicate"),
    ];
    for (reply, (_, kind, words)) in folder.shell(faults.map(|(command, ..)| command)).iter().zip(faults) {
        assert_error(reply, kind, words);
    }
    assert_eq!(folder.shell(["tables"])[0]["tables"].as_array().unwrap().len(), 1);
}

#[test]
fn the_exit_status_tells_failure_from_wrong_usage() {
    let folder = Folder::with(&[]);
    let status = |arguments: &[&str]| folder.run(arguments, "").status.code().unwrap();
    assert_eq!([status(&["tables"]), status(&["--help"]), status(&["query", "FROM a.b"]), status(&["query"])], [0, 0, 1, 2]);
    let printed = folder.run(&["query", "SELECT 'NaN'::DOUBLE AS x, NULL AS y"], "").stdout;
    assert!(String::from_utf8(printed).unwrap().contains("| NaN | NULL |"));
}

#[test]
fn the_memory_limit_is_a_size_with_a_unit() {
    let (folder, join) = (Folder::with(&[]), "SELECT count(*) FROM range(500000) a JOIN range(500000) b USING (value)");
    let within = |limit: &str| folder.run(&["--json", "--memory-limit", limit, "query", join], "");
    let reply = |limit: &str| serde_json::from_slice::<Value>(&within(limit).stdout).unwrap();
    assert_eq!(reply("1GiB")["rows"], json!([[500000]]));
    assert_error(&reply("1MiB"), "limit", "memory");
    assert_eq!(within("plenty").status.code(), Some(2));
}

#[test]
fn a_plan_spells_every_step_and_option() {
    let plan = |terminal: &str| {
        format!(
            r#"{{"format": 1, "pond": "marts", "trickles": [[
                {{"op": "source", "table": "shop.line"}},
                {{"op": "union_all", "with": [{{"op": "source", "table": "shop.line"}}]}},
                {{"op": "distinct"}},
                {{"op": "top", "n": 3, "order": "id"}},
                {{"op": "accumulate", "along": ["id"], "by": [], "metrics": [{{"name": "m", "kind": "ema", "columns": ["units"], "alpha": 0.5}}]}},
                {{"op": "append", "table": "v", {terminal}}}
            ]]}}"#
        )
    };
    let (good, bad) =
        (plan(r#""pk": ["id"], "retain_t": "7d", "cluster_by": ["day"], "log_drops": false"#), plan(r#""retain_t": "7""#));
    let folder = Folder::with(&[("lines.csv", LINES), ("good.json", &good), ("bad.json", &bad)]);
    let [imported, _, rows, refused, rebuilt, again] = folder.shell([
        "import shop.line lines.csv --pk id --partition-by day --retain-t 36h --metadata a=b=c",
        "run good.json",
        "query 'SELECT m FROM marts.v ORDER BY id'",
        "run bad.json",
        "rebuild marts.v",
        "run good.json",
    ]);
    assert_eq!((&imported["status"], &rows["rows"]), (&json!("published"), &json!([[2.0], [2.5], [2.5]])));
    assert_error(&refused, "plan", "retain_t: time unit needed");
    assert_eq!((&rebuilt["writes"][0]["retracted"], &again["writes"][0]["reason"]), (&json!(3), &json!("first_run")));
}

#[test]
fn a_view_is_a_query_kept_up_to_date() {
    let folder = Folder::with(&[("lines.csv", LINES), ("more.csv", "id,day,units\n5,2024-01-02,7\n")]);
    let daily = "view marts.daily 'SELECT day, sum(units) AS units FROM shop.line GROUP BY day' --strict";
    let [_, first, _, second, _, tables, explained] = folder.shell([
        "import shop.line lines.csv --pk id",
        daily,
        "import shop.line more.csv --mode upsert",
        daily,
        "view marts.days 'SELECT day FROM shop.line'",
        "tables",
        "explain marts 'SELECT max(units) FROM daily'",
    ]);
    assert_eq!([&first["writes"][0]["reason"], &second["writes"][0]["strategy"]], ["first_run", "incremental"]);
    assert_eq!([&tables["tables"][0]["pk"], &tables["tables"][1]["pk"]], [&json!(["day"]), &Value::Null]);
    assert!(explained["explain"].as_str().unwrap().contains("! scans daily"), "{explained}");
}

#[test]
fn graph_draws_the_lineage_with_each_name_as_text() {
    let folder = Folder::with(&[("lines.csv", LINES), ("plan.json", PLAN)]);
    let [.., text, mermaid, dot, status, history] = folder.shell([
        "import shop.line lines.csv --pk id",
        "run plan.json",
        r#"view 'marts.a"]<b>' 'FROM daily'"#,
        "graph",
        "graph --format mermaid",
        "graph --format dot",
        "status marts",
        "history marts",
    ]);
    assert_eq!(text["graph"], "marts.a\"]<b> <- marts.daily\nmarts.daily <- shop.line\nshop.line");
    let nodes = "  t0[\"marts.a#34;#93;#60;b#62;\"]\n  t1[\"marts.daily\"]\n  t2[\"shop.line\"]";
    assert_eq!(mermaid["graph"], format!("flowchart LR\n{nodes}\n  t1 --> t0\n  t2 --> t1"));
    assert!(dot["graph"].as_str().unwrap().contains("  t0 [label=\"marts.a\\\"]<b>\"];\n"), "{dot}");
    assert_eq!((&status["ponds"][0]["state"], &status["ponds"][0]["fresh"]), (&json!("idle"), &history["runs"][0]["f"]));
    assert_eq!(history["runs"][1]["writes"][0]["reason"], "first_run");
}

#[test]
fn statements_take_parameters_and_earlier_runs_can_be_read_followed_and_restored() {
    let folder = Folder::with(&[]);
    let [_, inserted, _, picked, then, whole] = folder.shell([
        "execute 'CREATE TABLE p.t (PRIMARY KEY (id)) AS SELECT 1 AS id, $1 AS code' --param 00123",
        "execute 'INSERT INTO p.t VALUES (?, ?), (?, ?)' --param -2 --param 1.10 --param 3 --param null",
        "execute 'DELETE FROM p.t WHERE code = $1' --param 00123",
        r#"query 'SELECT $1 FROM p.t WHERE id IN ($2) ORDER BY id' --param '{"identifier": "code"}' --param '[1, -2, 3]'"#,
        "query 'FROM p.t' --as-of p=1",
        "changes p.t",
    ]);
    assert_eq!(
        json!([inserted["writes"][0]["added"], picked["rows"], then["rows"]]),
        json!([2, [["1.10"], [null]], [[1, "00123"]]])
    );
    assert_eq!(json!([whole["changes"][0]["run"], whole["changes"][0]["is_full"]]), json!([3, true]));

    let after = whole["changes"][0]["position"].as_str().unwrap();
    let mut follower = Command::new(env!("CARGO_BIN_EXE_millpond"));
    follower
        .args(["--root", "lake", "--json", "--read-only", "changes", "p.t", "--follow", "--after", after])
        .current_dir(&folder.0);
    let mut follower = follower.stdout(Stdio::piped()).spawn().unwrap();
    let [none, restored] = folder.shell([&format!("changes p.t --after {after}"), "restore p 2"]);
    let followed = BufReader::new(follower.stdout.take().unwrap()).lines().next();
    follower.kill().and_then(|()| follower.wait()).unwrap();
    let followed: Value = serde_json::from_str(&followed.unwrap().unwrap()).unwrap();
    assert_eq!(json!([none["changes"], restored["run"], followed["changes"][0]["rows"]]), json!([[], 4, [[1, "00123", 1]]]));

    let [tidied, expired] = folder.shell(["checkpoint --expire-older-than 0s --delete-older-than 0s", "restore p 1"]);
    assert!(tidied["files_deleted"].as_u64() > Some(0), "{tidied}");
    assert_error(&expired, "missing", "has expired");
}

#[test]
fn a_long_answer_is_printed_as_it_comes_and_an_error_in_it_is_not_lost() {
    let folder = Folder::with(&[]);
    let [whole, cut_short, early] = folder.shell([
        "query 'SELECT value, value FROM range(250000)'",
        "query 'SELECT 1 // (500000 - value) FROM range(500001)'",
        "query 'SELECT 1 // (20000 - value) FROM range(20001)'",
    ]);
    assert_eq!((whole["rows"].as_array().map(Vec::len), whole.get("error")), (Some(250_000), None));
    assert!(cut_short["rows"].as_array().unwrap().len() > 200_000 && early.get("rows").is_none());
    [cut_short, early].iter().for_each(|reply| assert_error(reply, "data", "zero"));

    let text = folder.run(&["query", "SELECT 1 // (500000 - value) FROM range(500001)"], "");
    assert!(text.status.code() == Some(1) && String::from_utf8(text.stderr).unwrap().starts_with("data error"));
}
