//! What `import` makes of a first file, and of later ones that outgrow it. Each way out that an error names is tried too.

use serde_json::{Value, json};

use crate::cli::{Folder, assert_error};

/// The columns that a reply lists.
fn types(reply: &Value) -> Vec<String> {
    let columns = reply["columns"].as_array().unwrap_or_else(|| panic!("{reply}"));
    columns
        .iter()
        .map(|column| format!("{} {}", column["name"].as_str().unwrap(), column["type"].as_str().unwrap_or("?")))
        .collect()
}

#[track_caller]
fn assert_warning(reply: &Value, words: &str) {
    assert!(
        reply["warnings"].as_array().is_some_and(|all| all.iter().any(|own| own.as_str().unwrap().contains(words))),
        "{reply}"
    );
}

/// A file whose column `x` has these values.
fn column(values: &[&str]) -> String {
    String::from_iter(["id,x\n".to_owned()].into_iter().chain(values.iter().zip(11..).map(|(x, id)| format!("{id},\"{x}\"\n"))))
}

/// Imports each text into a table of its own with the flags, and returns the reply and the column `x`.
fn first_imports(extension: &str, cases: &[(String, &str)]) -> Vec<(Value, Value)> {
    let (folder, mut commands) = (Folder::with(&[]), String::new());
    for (at, (text, flags)) in cases.iter().enumerate() {
        folder.write(&format!("{at}.{extension}"), text);
        commands += &format!("import p.t{at} {at}.{extension} {flags}\nquery 'SELECT x FROM p.t{at} ORDER BY id'\n");
    }
    let output = String::from_utf8(folder.run(&["--json", "shell"], &commands).stdout).unwrap();
    let replies = Vec::from_iter(output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(replies.len(), 2 * cases.len());
    let values = |reply: &Value| reply["rows"].as_array().into_iter().flatten().map(|row| row[0].clone()).collect();
    replies.chunks(2).map(|pair| (pair[0].clone(), values(&pair[1]))).collect()
}

#[test]
fn a_column_of_mostly_numbers_or_dates_is_refused_at_the_first_other_value() {
    let cases: [(&[&str], u8, &str, Value); 11] = [
        (&["900", "n/a", "n/a", "n/a"], 3, "--null-text n/a", json!([900, null, null, null])),
        (&["900", "1,200", "3"], 3, "--thousands ,", json!([900, 1200, 3])),
        (&["1,5", "2,25"], 2, "--decimal-comma", json!([1.5, 2.25])),
        (&["1 234,5", "7,5"], 2, "--decimal-comma --thousands ' '", json!([1234.5, 7.5])),
        (&["1.5", "#DIV/0!"], 3, "--null-text '#DIV/0!'", json!([1.5, null])),
        (&["kg", "1", "2"], 2, "--type x=TEXT", json!(["kg", "1", "2"])),
        (&["5", "(7.25)"], 3, "--type x=TEXT", json!(["5", "(7.25)"])),
        (&["$5", "$7"], 2, "--type x=TEXT", json!(["$5", "$7"])),
        (&["03/04/2024", "13/04/2024"], 2, "--date-format %d/%m/%Y", json!(["2024-04-03", "2024-04-13"])),
        (&["2024-01-01", "2024-01-02", "0000-00-00"], 4, "--null-text 0000-00-00", json!(["2024-01-01", "2024-01-02", null])),
        (&["true", "-", "false"], 3, "--null-text -", json!([true, null, false])),
    ];
    let runs = Vec::from_iter(cases.iter().flat_map(|(values, _, flags, _)| [(column(values), ""), (column(values), *flags)]));
    for (pair, (_, line, flags, wanted)) in first_imports("csv", &runs).chunks(2).zip(&cases) {
        assert_error(&pair[0].0, "data", &format!(".csv: line {line}: column x: "));
        assert_error(&pair[0].0, "data", flags.split(' ').next().unwrap());
        assert_eq!((&pair[1].1, &pair[1].0["warnings"]), (wanted, &json!([])));
    }
}

#[test]
fn an_unambiguous_spelling_is_read_and_a_code_stays_text() {
    let days = ["2024/03/04", "4 Mar 2024", "March 4, 2024", "04-MAR-2024", "2024.03.04", "2024-3-4"];
    let times = ["2024/03/04 09:30", "4 Mar 2024 9:30 AM", "2024-03-04 09:30:00.0000009"];
    let read: [(&[&str], &str, Value); 4] = [
        (&days, "DATE", json!(vec!["2024-03-04"; 6])),
        (&times, "TIMESTAMP", json!(vec!["2024-03-04T09:30:00"; 3])),
        (&["2024-03-04 10:30:00+01", "2024-03-04 09:30:00 UTC"], "TIMESTAMPTZ", json!(vec!["2024-03-04T09:30:00Z"; 2])),
        (&["t", "f"], "BOOLEAN", json!([true, false])),
    ];
    let codes: [&[&str]; 8] = [
        &["01067", "80331", "n/a"],
        &["1.2.10", "2024.1.5"],
        &["192.168.100.200", "10.0.0.1"],
        &["555 123 4567", "+44 20 7946 0958"],
        &["2024-03-04-01", "1000,2,3"],
        &["m", "f", "f", "m", "x"],
        &["1 High St", "22 Low Rd"],
        &["n/a", "-"],
    ];
    let cases = Vec::from_iter(read.into_iter().chain(codes.map(|values| (values, "TEXT", json!(values)))));
    let runs = Vec::from_iter(cases.iter().map(|(values, ..)| (column(values), "")));
    for ((reply, values), (_, sql, wanted)) in first_imports("csv", &runs).iter().zip(&cases) {
        assert_eq!((&types(reply)[1], values, &reply["warnings"]), (&format!("x {sql}"), wanted, &json!([])));
    }
}

#[test]
fn what_may_be_meant_otherwise_is_warned_of_until_its_type_is_given() {
    let cases = [
        (column(&["12 kg", "3.5 kg"]), "with units", "--type x=TEXT"),
        (column(&["1.0", "2.0"]), "written as floats", "--type x=BIGINT"),
        (column(&["45355", "45316", "45598"]), "a spreadsheet's dates", "--type x=BIGINT"),
        (column(&["1", "12345678901234567890"]), "more digits", "--type 'x=DECIMAL(20,0)'"),
        (column(&["f", "f"]), "may be booleans", "--type x=BOOLEAN"),
        ("id;x\n11;1.200\n12;900\n".to_owned(), "between thousands", "--decimal-comma --thousands ."),
    ];
    let runs = Vec::from_iter(cases.iter().flat_map(|(text, _, flags)| [(text.clone(), ""), (text.clone(), *flags)]));
    for (pair, (_, words, _)) in first_imports("csv", &runs).chunks(2).zip(&cases) {
        assert_warning(&pair[0].0, words);
        assert_eq!(pair[1].0["warnings"], json!([]), "{words}");
    }
}

#[test]
fn json_numbers_are_numbers_unless_all_are_quoted() {
    let lines =
        |values: &[&str]| (String::from_iter(values.iter().zip(1..).map(|(x, id)| format!("{{\"id\":{id},\"x\":{x}}}\n"))), "");
    let cases = [&["1", "\"2\""][..], &["\"1\"", "\"2\""], &["1", "2", "\"n/a\""], &["{\"a\":1}", "{\"a\":\"b\"}"]];
    let replies = first_imports("jsonl", &cases.map(lines));
    assert_eq!(json!([replies[0].1, replies[1].1, replies[3].1]), json!([[1, 2], ["1", "2"], [{"a": "1"}, {"a": "b"}]]));
    assert_warning(&replies[1].0, "numbers in quotes");
    assert_error(&replies[2].0, "data", "line 3: column x: \"n/a\"");
    assert_warning(&replies[3].0, "several kinds");
}

#[test]
fn a_row_of_totals_is_not_data() {
    let with = |last: &str, flags| (format!("id,x,note\na,10.5,n\nb,20.25,n\nc,30,n\n{last}\n"), flags);
    let replies = first_imports(
        "csv",
        &[
            with("Grand Total,60.75,", ""),
            with(",60.75,", "--pk id"),
            with("Total,60.75,\nExported today", "--skip-footer 2"),
            with("total,60.75,", "--skip-footer 0"),
            with(",60.75,", ""),
            with("d,60.75,n", ""),
            ("id,x\n1,a\n2,b\n3,\n".to_owned(), ""),
        ],
    );
    replies[..2].iter().for_each(|(reply, _)| assert_error(reply, "data", "line 5: column x: the last row holds the total"));
    assert_eq!(json!([replies[2].1, replies[3].1]), json!([[10.5, 20.25, 30.0], [10.5, 20.25, 30.0, 60.75]]));
    assert_warning(&replies[4].0, "line 5: the last row may hold totals");
    assert_eq!(json!([2, 3, 5, 6].map(|at| &replies[at].0["warnings"])), json!([[], [], [], []]));
}

#[test]
fn a_skipped_footer_that_looks_like_data_is_reported() {
    let with = |rows: &str, flags| (format!("id,x,note\na,1,n\nb,2,\n{rows}\n"), flags);
    let cases = [
        with("c,3,n", "--skip-footer 1"),
        with("c,3,", "--skip-footer 1"),
        with("c,3,n\nTotal,6,", "--skip-footer 2"),
        with("Total,3,", "--skip-footer 1"),
        with(",3,", "--skip-footer 1"),
        with("Exported today", "--skip-footer 1"),
    ];
    let replies = first_imports("csv", &cases);
    assert!(replies.iter().all(|(_, values)| *values == json!([1, 2])));
    replies[..3].iter().for_each(|(reply, _)| assert_warning(reply, "line 4: --skip-footer has left out this row"));
    replies[3..].iter().for_each(|(reply, _)| assert_eq!(reply["warnings"], json!([])));
}

#[test]
fn a_column_with_no_values_takes_the_type_of_its_first() {
    let folder = Folder::with(&[
        ("a.jsonl", r#"{"id":1,"n":null,"day":null,"code":null,"price":null,"tags":[],"at":{"x":null}}"#),
        ("b.jsonl", r#"{"id":2,"n":10,"tags":[1],"at":{"x":1.5}}"#),
        ("c.csv", "id,n,day,code,price,tags,at\n5,9,2024-01-02,7,,,\n"),
    ]);
    for mode in ["upsert", "append"] {
        let import = |file: &str| format!("import p.{mode} {file} --mode {mode} --pk id");
        let view = format!("view p.of_{mode} 'SELECT max(n) AS n FROM {mode}' --p 1");
        let [first, _, second, _, _, third, _, rows, again, greatest] = folder.shell([
            &import("a.jsonl"),
            &view,
            &import("b.jsonl"),
            &format!("execute \"INSERT INTO p.{mode} (id, code) VALUES (3, 'x')\""),
            &format!("execute 'UPDATE p.{mode} SET price = 1.5 WHERE id = 3'"),
            &import("c.csv"),
            &format!("execute 'INSERT INTO p.{mode} (id, price) VALUES (6, 19.99)'"),
            &format!("query 'SELECT n, day, code, price::DOUBLE, tags, at.x FROM p.{mode} ORDER BY id'"),
            &view,
            &format!("query 'FROM p.of_{mode}'"),
        ]);
        assert_eq!(types(&first), ["id BIGINT", "n ?", "day ?", "code ?", "price ?", "tags NULL[]", "at STRUCT(x NULL)"]);
        assert_eq!([types(&second), types(&third)].concat(), ["n BIGINT", "tags BIGINT[]", "at STRUCT(x DOUBLE)", "day DATE"]);
        let wanted = json!([
            [null, null, null, null, [], null],
            [10, null, null, null, [1], 1.5],
            [null, null, "x", 1.5, null, null],
            [9, "2024-01-02", "7", null, null, null],
            [null, null, null, 19.99, null, null]
        ]);
        assert_eq!(
            json!([rows["rows"], again["writes"][0]["reason"], greatest["rows"]]),
            json!([wanted, "source_replaced", [[10]]])
        );
    }
    assert_eq!(folder.shell(["check --recompute"])[0]["recomputed"], 2);
}

#[test]
fn a_value_that_outgrows_its_column_widens_it_only_when_asked() {
    let folder = Folder::with(&[
        ("a.csv", "id,n,day,price\n123,10,2024-01-01,1.5\n9,1,2024-01-01,2\n"),
        ("wide.csv", "id,n,day,price\n2,10.50,2024-01-02 09:30:00,12345.678\n"),
        ("cents.csv", "id,n,day,price\n2,10.50,,\n"),
        ("code.csv", "id,n,day,price\n0123,99,,\n"),
        ("renamed.csv", "id,units,day,price\n1,1,,\n"),
    ]);
    let create = |table: &str| format!("import p.{table} a.csv --pk id --type 'price=DECIMAL(4,2)'");
    let [_, _, _, narrow, widened, given, code, also_code, as_text, as_number, renamed, a, b, c] = folder.shell([
        &create("a"),
        &create("b"),
        &create("c"),
        "import p.a wide.csv --mode upsert",
        "import p.a wide.csv --mode upsert --add-columns",
        "import p.b cents.csv --mode upsert --type 'n=DECIMAL(9,2)'",
        "import p.b code.csv --mode upsert",
        "import p.b code.csv --mode upsert --add-columns",
        "import p.b code.csv --mode upsert --type id=TEXT",
        "import p.c code.csv --mode upsert --type id=INT",
        "import p.c renamed.csv --mode upsert",
        "query 'FROM p.a WHERE id <> 9 ORDER BY id'",
        "query 'SELECT id, n::DOUBLE FROM p.b ORDER BY id'",
        "query 'SELECT id, n FROM p.c ORDER BY id'",
    ]);
    assert_error(&narrow, "data", "line 2: column n: \"10.50\" is not a value of BIGINT");
    [code, also_code].iter().for_each(|reply| assert_error(reply, "data", "line 2: column id: \"0123\""));
    assert_error(&renamed, "plan", "no column units, and the rows lack n;");
    let changed = [types(&widened), types(&given), types(&as_text)].concat();
    assert_eq!(changed, ["n DOUBLE", "day TIMESTAMP", "price DECIMAL(8, 3)", "n DECIMAL(9, 2)", "id TEXT"]);
    assert_eq!(a["rows"], json!([[2, 10.5, "2024-01-02T09:30:00", 12345.678], [123, 10.0, "2024-01-01T00:00:00", 1.5]]));
    assert_eq!(b["rows"], json!([["0123", 99.0], ["123", 10.0], ["2", 10.5], ["9", 1.0]]));
    assert_eq!(json!([as_number["columns"], c["rows"]]), json!([null, [[9, 1], [123, 99]]]));
}

#[test]
fn an_object_gains_a_key_only_when_asked() {
    let (first, second) =
        (r#"{"id":1,"ctx":{"os":"x","all":[{"n":1}]}}"#, r#"{"id":2,"ctx":{"lang":"no","all":[{"n":0.5,"m":true}]}}"#);
    let [_, refused, _, rows] = Folder::with(&[("a.jsonl", first), ("b.jsonl", second)]).shell([
        "import p.t a.jsonl --pk id",
        "import p.t b.jsonl --mode upsert",
        "import p.t b.jsonl --mode upsert --add-columns",
        "query 'SELECT ctx FROM p.t ORDER BY id'",
    ]);
    assert_error(&refused, "data", "--add-columns");
    let first = json!({"os": "x", "lang": null, "all": [{"n": 1.0, "m": null}]});
    assert_eq!(rows["rows"], json!([[first], [{"os": null, "lang": "no", "all": [{"n": 0.5, "m": true}]}]]));
}

#[test]
fn a_file_with_no_rows_empties_a_table_only_when_allowed() {
    let folder = Folder::with(&[("a.csv", "id,n\n1,10\n"), ("names.csv", "id,n\n"), ("none.jsonl", "")]);
    for (file, mode) in [("names.csv", "merge"), ("names.csv", "overwrite"), ("none.jsonl", "overwrite")] {
        let import = format!("import p.t {file} --mode {mode}");
        let [_, _, refused, allowed] = folder.shell([
            "execute 'DROP TABLE IF EXISTS p.t'",
            "import p.t a.csv --pk id",
            &import,
            &format!("{import} --allow-empty"),
        ]);
        assert_error(&refused, "data", "--allow-empty");
        assert_eq!(json!([allowed["writes"][0]["retracted"], allowed["warnings"]]), json!([1, []]));
    }
    let [created, filled, idle] =
        folder.shell(["import p.u names.csv --pk id", "import p.u a.csv --mode upsert", "import p.u names.csv --mode upsert"]);
    assert_eq!([types(&created), types(&filled)].concat(), ["id ?", "n ?", "id BIGINT", "n BIGINT"]);
    assert_eq!(idle["status"], "passed");
}

#[test]
fn a_first_line_is_not_lost_for_want_of_names() {
    let folder = Folder::with(&[("a.csv", "1001,2024-01-01,x\n1002,2024-01-02,y\n"), ("years.csv", "land,2020,2021\nNO,5,6\n")]);
    let [refused, unnamed, named, again, as_names, years] = folder.shell([
        "import p.a a.csv",
        "import p.a a.csv --no-header",
        "import p.b a.csv --columns id,day,note --pk id",
        "import p.b a.csv --no-header --mode merge",
        "import p.c a.csv --header",
        "import p.d years.csv",
    ]);
    assert_error(&refused, "data", "pass --no-header");
    assert_eq!(
        [types(&unnamed), types(&named)].concat(),
        ["column1 BIGINT", "column2 DATE", "column3 TEXT", "id BIGINT", "day DATE", "note TEXT"]
    );
    assert_eq!(
        json!([named["writes"][0]["added"], again["status"], types(&as_names)[0], types(&years)[1]]),
        json!([2, "passed", "1001 BIGINT", "2020 BIGINT"])
    );
}

#[test]
fn escapes_and_trailing_separators_are_read() {
    let dump = "id,x\n1,\"say \\\"hi\\\", ok\"\n2,a\\,b\\\\\n3,\\N\n4,\"l\\\nm\\tn\"\n5,C:\\dir\n".to_owned();
    let replies = first_imports(
        "csv",
        &[
            (dump.clone(), "--escape '\\'"),
            (dump, ""),
            ("id,x\n1,a,\n2,,\n".to_owned(), ""),
            ("id,x\n1,a,\n2,b\n".to_owned(), ""),
        ],
    );
    assert_eq!(
        json!([replies[0].1, replies[2].1]),
        json!([["say \"hi\", ok", "a,b\\", null, "l\nm\tn", "C:\\dir"], ["a", null]])
    );
    assert_error(&replies[1].0, "data", "--escape");
    assert_error(&replies[3].0, "data", "line 3: the row has 2 fields");
}

#[test]
fn hive_folders_are_columns() {
    let folder = Folder::with(&[
        ("d/month=01/shop=A%2FB/part.csv", "n\n1\n"),
        ("d/month=10/shop=__HIVE_DEFAULT_PARTITION__/part.csv", "n\n1\n"),
        ("d/_SUCCESS", ""),
        ("e/month=02/shop=007/part.jsonl", "{\"n\": 2}"),
        ("f/month=soon/shop=x/part.csv", "n\n1\n"),
        ("delta/_delta_log/0.json", "{}"),
    ]);
    std::fs::create_dir_all(folder.0.path().join("g/month=3/shop=x")).unwrap();
    let [created, .., misfit, delta, rows] = folder.shell([
        "import p.t d --pk month,shop",
        "import p.t 'e/*/*/*.jsonl' --mode upsert",
        "query 'SELECT 3 AS n' --output g/month=3/shop=x/a.parquet",
        "import p.t g --mode upsert",
        "import p.t f --mode upsert",
        "import p.u delta",
        "query 'FROM p.t ORDER BY month'",
    ]);
    assert_eq!(types(&created), ["n BIGINT", "month BIGINT", "shop TEXT"]);
    assert_error(&misfit, "data", "month=soon/shop=x/part.csv: column month");
    assert_error(&delta, "plan", "external source");
    assert_eq!(rows["rows"], json!([[1, 1, "A/B"], [2, 2, "007"], [3, 3, "x"], [1, 10, null]]));
}

#[test]
fn standard_input_is_a_file() {
    let folder = Folder::with(&[]);
    let import = |text: &str| folder.run(&["import", "p.t", "-", "--mode", "upsert", "--pk", "id"], text);
    assert!(String::from_utf8(import("id;n\n1;10\n").stdout).unwrap().ends_with("\n  column id: BIGINT\n  column n: BIGINT\n"));
    assert!(import("{\"id\": 2}\nnull\n{\"id\": 3, \"n\": 30}").status.success());
    assert!(String::from_utf8(import("id,n\n4,x\n").stderr).unwrap().contains("standard input: line 2: column n"));
    let mut piped = folder.command(std::path::Path::new(env!("CARGO_BIN_EXE_millpond")));
    let mut export = folder.start(&["query", "SELECT 4 AS id, 40 AS n", "--format", "parquet"]);
    assert!(
        piped
            .args(["import", "p.t", "-", "--mode", "upsert"])
            .stdin(export.stdout.take().unwrap())
            .output()
            .unwrap()
            .status
            .success()
    );
    assert!(export.wait().unwrap().success());
    let [rows, in_shell] = folder.shell(["query 'FROM p.t ORDER BY id'", "import p.t - --mode upsert"]);
    assert_eq!(rows["rows"], json!([[1, 10], [2, null], [3, 30], [4, 40]]));
    assert_error(&in_shell, "plan", "standard input");
}

#[test]
fn a_file_is_taken_once() {
    let folder = Folder::with(&[("drop/1.csv", "n\n1\n")]);
    let nightly = |from: &str| folder.shell([&format!("import p.t {from} --mode append --new-files-only")])[0].clone();
    let added = |from: &str| nightly(from)["writes"][0]["added"].as_u64().unwrap();
    folder.shell(["import p.t drop/1.csv --mode append"]);
    folder.write("drop/2.csv", "n\n2\n");
    folder.write("drop/3.csv", "n\nbad\n");
    assert_error(&nightly("drop"), "data", "3.csv");
    // Another night may bring the same bytes.
    folder.write("drop/3.csv", "n\n1\n");
    assert_eq!([added("drop"), added("'./drop/*.csv'")], [2, 0]);
    std::fs::rename(folder.0.path().join("drop"), folder.0.path().join("moved")).unwrap();
    assert_eq!(nightly("moved")["status"], "passed");

    let [again, _, tidied] = folder.shell([
        "import p.t moved/2.csv --mode append",
        "restore p 1",
        "checkpoint --delete-older-than 0s --expire-older-than 0s",
    ]);
    assert_warning(&again, "moved/2.csv has been imported before");
    assert_eq!((tidied["error"].is_null(), added("moved")), (true, 2), "a restore takes the record back with the rows");
    folder.write("moved/3.csv", "n\n4\n");
    assert_warning(&nightly("moved"), "with other contents");
    folder.write("moved/5.csv", "n\n5\n");
    let [partial, _] = folder.shell(["import p.t moved --mode overwrite --new-files-only", "execute 'DROP TABLE p.t'"]);
    assert_error(&partial, "plan", "would then remove their rows");
    assert_eq!(added("moved"), 4);
}

#[test]
fn new_files_are_upserted_as_if_each_came_alone() {
    let folder = Folder::with(&[("drop/1.csv", "ID,N\n1,1\n2,1\n"), ("drop/2.csv", "id,n\n2,2\n3,2\n")]);
    let view = "view p.v 'SELECT sum(n) AS n FROM t' --p 1";
    folder.shell(["import p.t drop --pk id --new-files-only", "execute 'DELETE FROM p.t WHERE id = 1'", view]);
    folder.write("drop/3.csv", "id,n\n3,30\n4,30\n");
    folder.write("drop/4.csv", "id,n\n4,400\n");
    let [_, refreshed, rows, total] = folder.shell([
        "import p.t drop --mode upsert --new-files-only",
        view,
        "query 'FROM p.t ORDER BY id'",
        "query 'FROM p.v'",
    ]);
    assert_eq!(rows["rows"], json!([[2, 2], [3, 30], [4, 400]]));
    assert_eq!(json!([refreshed["writes"][0]["strategy"], total["rows"]]), json!(["incremental", [[432]]]));
}

#[test]
fn a_file_that_is_changed_back_is_imported_again() {
    for mode in ["upsert", "merge --within 'id = 1'"] {
        let (folder, import) = (Folder::with(&[]), format!("import p.t a.csv --pk id --new-files-only --mode {mode}"));
        // A file that is copied back may keep its old time.
        for (n, second) in [(1, 10), (2, 20), (1, 10), (2, 30), (3, 5), (2, 5)] {
            folder.write("a.csv", &format!("id,n\n1,{n}\n"));
            let file = std::fs::File::options().write(true).open(folder.0.path().join("a.csv")).unwrap();
            file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(second)).unwrap();
            let [first, again, rows] = folder.shell([&import, &import, "query 'FROM p.t'"]);
            assert_eq!(json!([first["warnings"], again["status"], rows["rows"]]), json!([[], "passed", [[1, n]]]), "{mode}");
        }
    }
}

#[test]
fn a_file_that_is_sent_again_after_newer_ones_is_reported() {
    let folder = Folder::with(&[("drop/1.csv", "id,n\n1,10\n"), ("drop/2.csv", "id,n\n1,20\n")]);
    let import = "import p.t drop --pk id --mode upsert --new-files-only";
    folder.shell([import]);
    folder.write("drop/1.csv", "id,n\n1,10\n2,5\n");
    let [resent, _, rows] = folder.shell([import, "import p.t drop/2.csv --mode upsert", "query 'FROM p.t ORDER BY id'"]);
    assert_warning(&resent, "drop/1.csv has changed since it was imported");
    assert_eq!(rows["rows"], json!([[1, 20], [2, 5]]));
}
