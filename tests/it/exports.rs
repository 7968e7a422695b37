//! What `query` writes comes back the same, and does no harm where it goes.

use std::fs;
use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::cli::{Folder, assert_error};

/// Each type with some of its values, in SQL.
const VALUES: [(&str, &[&str]); 16] = [
    ("BOOLEAN", &["true", "false"]),
    ("SMALLINT", &["0", "-32768", "3"]),
    ("BIGINT", &["1", "2", "3", "9223372036854775807", "-9223372036854775807"]),
    ("REAL", &["0.1", "'NaN'", "'3.4e38'"]),
    ("DOUBLE", &["1", "0.1::DOUBLE + 0.2::DOUBLE", "'-Infinity'", "'NaN'", "'1e300'", "'5e-324'", "'123456789012345680'"]),
    ("DECIMAL(38, 10)", &["0", "-0.0000000001", "1234567890123456789012345678.0123456789"]),
    (
        "TEXT",
        &[
            "''",
            "' '",
            "'007'",
            "'=1+1'",
            "'a,\"b\";|'",
            "chr(10) || chr(9) || chr(13)",
            "'null'",
            "'\\N'",
            "'é 🦀 '",
            "'\"'",
            "'{}'",
        ],
    ),
    ("BYTEA", &["'\\x'", "'\\x00ff'", "'12'"]),
    ("DATE", &["'0001-01-01'", "'9999-12-31'", "'2024-02-29'"]),
    ("TIME", &["'00:00'", "'23:59:59.999999'"]),
    ("TIMESTAMP", &["'0001-01-01 00:00'", "'9999-12-31 23:59:59.999999'", "'1969-12-31 23:59:59.5'"]),
    ("TIMESTAMPTZ", &["'2024-03-31 02:30+02'", "'1600-01-01 00:00Z'"]),
    ("INTERVAL", &["'0 seconds'", "'1 year 2 months -3 days 04:05:06.000007'", "'-0.25 seconds'", "'-25 hours'"]),
    ("TEXT[]", &["[]", "['', NULL, 'a\"b']"]),
    ("DATE[]", &["[]", "[DATE '2024-01-01', NULL]"]),
    ("STRUCT<n DECIMAL(30, 2), b BYTEA>", &["{'n': 1234567890123456789012.34, 'b': 'x'::BYTEA}", "{'n': NULL, 'b': NULL}"]),
];

/// The types of a table, and a query for its rows.
fn random_table(random: &mut fastrand::Rng) -> (Vec<&'static str>, String) {
    let columns = Vec::from_iter((0..random.usize(1..5)).map(|_| VALUES[random.usize(..VALUES.len())]));
    let mut row = |is_kept: bool| {
        let is_blank = random.u8(..5) == 0;
        let cells = columns.iter().enumerate().map(|(at, (sql, values))| {
            let value = if is_blank || random.u8(..4) == 0 { "NULL" } else { values[random.usize(..values.len())] };
            format!("CAST({value} AS {sql}) AS c{at}")
        });
        format!("SELECT {} WHERE {is_kept}", Vec::from_iter(cells).join(", "))
    };
    let rows = Vec::from_iter((0..7).map(|at| row(at > 0)));
    (columns.iter().map(|(sql, _)| *sql).collect(), rows.join(" UNION ALL "))
}

#[test]
fn random_tables_come_back_unchanged_from_each_format() {
    const FORMATS: [&str; 4] = ["csv", "tsv", "jsonl", "parquet"];
    let (folder, mut random) = (Folder::with(&[]), fastrand::Rng::with_seed(7));
    for number in 0..40 {
        let (types, rows) = random_table(&mut random);
        let listed = |table: &str, is_csv: bool| {
            let cell = |(at, sql): (usize, &&str)| {
                if is_csv && *sql == "TEXT" { format!("nullif(c{at}, '')") } else { format!("c{at}") }
            };
            format!("query \"SELECT {} FROM p{number}.{table}\"", Vec::from_iter(types.iter().enumerate().map(cell)).join(", "))
        };
        let given = String::from_iter(types.iter().enumerate().map(|(at, sql)| format!(" --type 'c{at}={sql}'")));
        let mut commands = vec![shlex::try_join(["execute", &format!("CREATE TABLE p{number}.t AS {rows}")]).unwrap()];
        for format in FORMATS {
            let given = if format == "parquet" { "" } else { &given };
            commands.extend([
                format!("query 'FROM p{number}.t' --output t.{format} --raw"),
                format!("import p{number}.{format} t.{format}{given}"),
                listed("t", format.ends_with("sv")),
                listed(format, false),
            ]);
        }
        let replies: [Value; 17] = folder.shell(std::array::from_fn(|at| commands[at].as_str()));
        let sorted = |reply: &Value| {
            let mut rows = Vec::from_iter(
                reply["rows"].as_array().unwrap_or_else(|| panic!("{rows}: {replies:?}")).iter().map(Value::to_string),
            );
            rows.sort();
            rows
        };
        for (replies, format) in replies[1..].chunks(4).zip(FORMATS) {
            assert_eq!(sorted(&replies[3]), sorted(&replies[2]), "{format}: {rows}");
            let stored =
                Vec::from_iter(replies[1]["columns"].as_array().unwrap().iter().map(|column| column["type"].as_str().unwrap()));
            assert_eq!(stored.join(" "), types.join(" ").replace('<', "(").replace('>', ")"), "{format}");
        }
    }
}

#[test]
fn a_formula_is_guarded_unless_the_text_is_to_be_raw() {
    let folder = Folder::with(&[]);
    let rows =
        "FROM (VALUES (-1, '=1+1', 'NaN'::DOUBLE), (2, ' a,\"b\"' || chr(10), NULL), (NULL, NULL, NULL)) AS t(n, \"+s\", x)";
    let export = |flags: &[&str]| {
        let output = folder.run(&[&["query", rows], flags].concat(), "");
        assert!(output.status.success());
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap())
    };
    let [guarded, warning] = export(&["--output", "-"]);
    assert_eq!(guarded, "n,'+s,x\n-1,'=1+1,NaN\n2,\" a,\"\"b\"\"\n\",\n\"\",\"\",\"\"\n");
    assert!(warning.contains("2 of the cells as a formula") && warning.contains("--raw"), "{warning}");
    let [raw, warning] = export(&["--format", "tsv", "--raw"]);
    assert!(raw.starts_with("n\t+s\tx\n-1\t=1+1\tNaN\n") && warning.is_empty());
    assert!(export(&["--format", "jsonl"])[0].starts_with("{\"n\":-1,\"+s\":\"=1+1\",\"x\":\"NaN\"}\n"));
    let reply: Value = serde_json::from_str(&export(&["--json", "--output", "a.csv"])[0]).unwrap();
    assert_eq!((fs::read_to_string(folder.0.path().join("a.csv")).unwrap(), &reply["rows"]), (guarded, &json!(3)));
    assert_eq!(reply["warnings"].as_array().unwrap().len(), 1);
}

#[test]
fn what_a_format_cannot_hold_fails_and_leaves_the_old_file() {
    let folder = Folder::with(&[("a.jsonl", "old"), ("a.csv", "old")]);
    let far = "SELECT [arrow_cast(9223372036854775807, 'Timestamp(µs)')] AS t";
    let [json, csv, shown, twice] = folder.shell([
        &format!("query \"{far}\" --output a.jsonl"),
        &format!("query \"{far}\" --output a.csv"),
        &format!("query \"{far}\""),
        "query 'SELECT 1 AS a, 2 AS a' --output a.jsonl",
    ]);
    [json, csv, shown].iter().for_each(|reply| assert_error(reply, "data", "9223372036854775807"));
    assert_eq!(twice["error"]["kind"], "plan");
    assert_eq!(fs::read_to_string(folder.0.path().join("a.csv")).unwrap(), "old");
}

#[test]
fn a_reader_may_close_the_pipe() {
    let folder = Folder::with(&[]);
    let (mut child, mut names) = (folder.start(&["query", "FROM range(10000000)", "--format", "csv"]), String::new());
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut names).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(names == "value\n" && output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[cfg(unix)]
#[test]
fn a_replaced_file_keeps_its_permissions_and_its_link() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::with(&[("a.csv", "old")]);
    let (path, link) = (folder.0.path().join("a.csv"), folder.0.path().join("link.csv"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).and_then(|()| symlink(&path, &link)).unwrap();
    folder.shell(["query 'SELECT 1 AS n' --output link.csv"]);
    let mode = path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode, link.is_symlink(), &*fs::read_to_string(&path).unwrap()), (0o640, true, "n\n1\n"));
}
