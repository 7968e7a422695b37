//! Files as people save them: the same rows as from a clean file, or an error that names the cause.

use std::io::Write;

use flate2::write::GzEncoder;
use millpond::ErrorKind::{Data, Limit, Plan};
use millpond::arrow::datatypes::{DataType, Field, Schema};
use millpond::prelude::*;
use millpond::{Files, WriteReport};

use crate::lake::{Lake, lines, refused};

const CLEAN: &str = "id,full_name,day,price\n1,\"Zoë, \"\"Z\"\"\",2024-03-04,1234.5\n2,,2024-01-25,\n";
const ROWS: [&str; 2] = ["1 Zoë, \"Z\" 2024-03-04 1234.5", "2 NULL 2024-01-25 NULL"];

type Options = fn(Files) -> Files;
const PLAIN: Options = |files| files;

/// Makes a file the whole of the table `t`.
async fn import(lake: &Lake, name: &str, bytes: impl AsRef<[u8]>, options: Options) -> Result<WriteReport> {
    std::fs::write(lake.path(name), bytes).unwrap();
    lake.refresh(|pond| pond.merge_table("t", options(pond.read_files(lake.path(name)))).pk("id")).await
}

async fn clean_table() -> Lake {
    let lake = Lake::new().await;
    import(&lake, "clean.csv", CLEAN, PLAIN).await.unwrap();
    assert_eq!(lake.rows("FROM p.t").await, ROWS);
    lake
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
}

#[tokio::test]
async fn an_untidy_file_reads_as_the_clean_one() {
    let json = "{\"PRICE\": 1.2345e3, \"id\": 1.0, \"full_name\": \"Zo\\u00eb, \\\"Z\\\"\", \"day\": \"2024-03-04\"}\r\n \n{\"id\": \"2\", \"day\": \"2024-01-25\"}";
    let german = "Preise\n\nid;Full Name;day;price\n1;\"Zoë, \"\"Z\"\"\";04.03.2024;1.234,50\n2;k.A.;25.01.2024;k.A.\n";
    let cases: [(&str, Vec<u8>, Options); 14] = [
        ("bom.csv", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n\r\n")).into(), PLAIN),
        ("cr.CSV", CLEAN.replace('\n', "\r").trim_end().into(), PLAIN),
        (
            "blank.txt",
            format!("\n{},,,\n  \n", CLEAN.replace('\n', ",\n").replace("id,full_name", "ID ,FULL_NAME")).into(),
            PLAIN,
        ),
        (
            "tabs [1].tsv",
            "price\tid\tday\tfull_name\n1234.5\t1\t2024-03-04\t\"Zoë, \"\"Z\"\"\"\n\t2\t2024-01-25\t\"\"\n".into(),
            PLAIN,
        ),
        ("padded.csv", "id; full_name; day; price\n1; \"Zoë, \"\"Z\"\"\"; 2024-03-04; 1234.5\n2; ; 2024-01-25; \n".into(), PLAIN),
        ("utf16.csv", format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect(), PLAIN),
        ("latin.csv", CLEAN.chars().map(|c| c as u8).collect(), |files| files.encoding("windows-1252")),
        ("zipped.csv.gz", [gzip(&CLEAN[..30]), gzip(&CLEAN[30..])].concat(), PLAIN),
        ("marked.csv", format!("\u{feff}{CLEAN}").into(), |files| files.encoding("windows-1252")),
        ("titled.csv", format!("A title\r\n\r{}", CLEAN.replace('\n', "\r")).into(), |files| files.skip_rows(2)),
        ("raw.tsv", "id\tfull_name\tday\tprice\n1\tZoë, \"Z\"\t1709510400\t1234.5\n2\t\t2024-01-25\t".into(), |files| {
            files.no_quotes().date_format("%s")
        }),
        ("events.jsonl", json.into(), PLAIN),
        ("events.ndjson.gz", gzip(json), PLAIN),
        ("german.csv", german.into(), |files| {
            files.skip_rows(2).date_format("%d.%m.%Y").decimal_comma().thousands('.').null_text("k.A.")
        }),
    ];
    let lake = clean_table().await;
    for (name, bytes, options) in cases {
        let report = import(&lake, name, bytes, options).await.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!((report.added, report.retracted), (0, 0), "{name}");
    }
}

#[tokio::test]
async fn an_overwrite_keeps_the_order_and_the_types_of_the_table() {
    let lake = Lake::new().await;
    for (text, is_change) in [("zip,n\n01,1.5\n", true), ("zip,n\n10,1\n", true), ("N,zip\n1.0,10\n", false)] {
        std::fs::write(lake.path("t.csv"), text).unwrap();
        let report = lake.refresh(|pond| pond.write_table("t", pond.read_files(lake.path("t.csv")))).await.unwrap();
        assert_eq!((report.added == 1, lake.columns("t").await), (is_change, vec!["zip Utf8".into(), "n Float64".into()]));
    }
}

#[tokio::test]
async fn a_file_that_would_be_misread_is_refused_with_the_cause() {
    let with = |row: &str| format!("{CLEAN}\n{row}\n").replace('\n', "\r\n").into_bytes();
    let cases: [(Vec<u8>, Options, &str); 22] = [
        (
            with("3,a,03/04/2024,1"),
            PLAIN,
            "t.csv: line 5: column day: \"03/04/2024\" is not a value of DATE; dates are YYYY-MM-DD unless --date-format",
        ),
        (with("3,a,03/04/24,1"), |files| files.date_format("%d/%m/%Y"), "line 5: column day"),
        (with("3,a,2024-01-01 10:00:00,1"), PLAIN, "time of day"),
        (
            with("3,\"a\nb\",2024-01-01,1\n4,a,2024-01-01,NA"),
            PLAIN,
            "line 7: column price: \"NA\" is not a value of DOUBLE; if it stands for no value, name it with --null-text",
        ),
        (with("3,a,2024-01-01,\"1,5\""), PLAIN, "--decimal-comma"),
        (with("3,a,2024-01-01,\"1,5\""), |files| files.thousands(','), "line 5: column price"),
        (with("3,a,2024-01-01,1e999"), PLAIN, "would lose precision"),
        (with("3.5,a,2024-01-01,1"), PLAIN, "would lose precision"),
        (with("3.000,a,2024-01-01,1"), PLAIN, "line 5: column id"),
        (with("3,\"a,2024-01-01,1\n4,\"b\",2024-01-01,2"), PLAIN, "line 5: a quoted field goes on after its closing quote"),
        (with("3,a,b,2024-01-01,"), PLAIN, "line 5: the row has 5 fields"),
        ("id, full_name, day\n1, \"a, b\"\n".into(), PLAIN, "only if no space comes before it"),
        (
            [CLEAN.as_bytes(), b"3,\x81 ,,"].concat(),
            |files| files.encoding("shift_jis"),
            "line 4: column full_name: its bytes are not text in shift_jis",
        ),
        (with("3,a,01/01/2024 9,1"), |files| files.date_format("%d/%m/%Y %-H"), "line 5: column day"),
        (with("3,a"), PLAIN, "line 5: the row has 2 fields"),
        (with("3,a,2024-01-01,\"1\n4,b,2024-01-01,2"), PLAIN, "line 5: a quote is never closed"),
        (format!("Prices,,,\n\n{CLEAN}").into(), PLAIN, "on line 3; pass --skip-rows 2"),
        (format!("Prices\n{}", CLEAN.replace(',', ";")).into(), PLAIN, "--skip-rows 1"),
        (CLEAN.replace(',', ";").into(), |files| files.separator(','), "one column full of ';'; pass --separator"),
        (CLEAN.chars().map(|c| c as u8).collect(), PLAIN, "line 2: it is not UTF-8; name its encoding, as in --encoding"),
        (CLEAN.replace("price", "ID").into(), PLAIN, "id and ID name the same column"),
        (vec![], PLAIN, "the file is empty"),
    ];
    let lake = clean_table().await;
    for (bytes, options, words) in cases {
        refused(import(&lake, "t.csv", bytes, options).await, Data, words);
    }
    for (text, words) in [
        ("{\"id\": 1}\n\n{\"id\": 1.5}", "t.jsonl: line 3: column id"),
        ("[{\"id\": 1}]", "no array around them"),
        ("{\"id\": 1, \"price\": NaN}", "put it in quotes"),
        ("{\"id\": 1, \"id\": 2}", "the key id twice"),
        ("\n", "the file is empty"),
        ("{\"price\": 1}", "no file has the column id"),
    ] {
        refused(import(&lake, "t.jsonl", text, PLAIN).await, Data, words);
    }
    refused(import(&lake, "t.csv.gz", &gzip(CLEAN)[..40], PLAIN).await, Data, "t.csv.gz");
    refused(import(&lake, "t.csv", CLEAN, |files| files.encoding("klingon")).await, Plan, "not an encoding");
    refused(import(&lake, "t.csv", CLEAN, |files| files.date_format("%F %Z")).await, Plan, "only an offset");
    refused(import(&lake, "t.jsonl", "{}", Files::decimal_comma).await, Plan, "JSON has one number format");
    refused(import(&lake, "t.csv", "x,".repeat(20000), PLAIN).await, Limit, "10000 columns");
    assert_eq!(lake.rows("FROM p.t").await, ROWS);
    refused(import(&Lake::new().await, "t.csv", "Prices of March\nid;price\n1;2\n", PLAIN).await, Data, "--skip-rows 1");
}

#[tokio::test]
async fn a_type_is_one_that_holds_the_last_row_too() {
    let rows: String = (0..30000).map(|id| format!("{id},{id},{id},2024-01-01\n")).collect();
    let (lake, text) = (Lake::new().await, format!("id,x,code,at\n{rows}"));
    import(&lake, "t.csv", format!("{text}-1,0.5,007,2024-01-01 10:00:00"), PLAIN).await.unwrap();
    assert_eq!(lake.columns("t").await, ["id Int64", "x Float64", "code Utf8", "at Timestamp(µs)"]);
    assert_eq!(
        lake.rows("SELECT * FROM p.t WHERE id < 1").await,
        ["-1 0.5 007 2024-01-01T10:00:00", "0 0.0 0 2024-01-01T00:00:00"]
    );
    refused(import(&lake, "t.csv", format!("{text}0.5,1,1,"), PLAIN).await, Data, "line 30002: column id");
}

#[tokio::test]
async fn no_type_is_guessed_that_would_lose_a_part_of_a_value() {
    let (lake, deep) = (Lake::new().await, format!("{}1{}", "[".repeat(100), "]".repeat(100)));
    let text = format!(
        r#"{{"id": 1, "long": 12345678901234567.89, "float": 0.30000000000000004, "at": "2024-01-01T00:00:00Z", "deep": {deep}, "end": "9999-12-31"}}"#
    );
    let options: Options =
        |files| files.date_format("%s").schema(&Schema::new(vec![Field::new("end", "Timestamp(ns)".parse().unwrap(), true)]));
    import(&lake, "t.jsonl", text, options).await.unwrap();
    assert_eq!(
        lake.columns("t").await,
        ["id Int64", "long Utf8", "float Float64", "at Timestamp(µs, \"UTC\")", "deep Utf8", "end Timestamp(µs)"]
    );
    refused(import(&Lake::new().await, "t.csv", ",id,b\nx,y,z\n", PLAIN).await, Data, "column 1 holds \"x\" but has no name");
}

#[tokio::test]
async fn json_keeps_its_order_its_nesting_and_its_strings() {
    let text = r#"{"id": 1, "zip": "123", "tags": ["a"], "at": {"y": 1, "x": null}, "any": 1, "big": 18446744073709551615, "empty": ""}
                  {"id": 2, "tags": [], "at": {"y": 2.5, "z": [true]}, "any": {"k": 1}, "none": null}"#;
    let lake = Lake::new().await;
    import(&lake, "t.jsonl", text, PLAIN).await.unwrap();
    let rows = [
        "1 123 [a] {x: NULL, y: 1.0, z: NULL} 1 18446744073709551615  NULL",
        "2 NULL [] {x: NULL, y: 2.5, z: [true]} {\"k\": 1} NULL NULL NULL",
    ];
    assert_eq!((lake.rows("FROM p.t").await, &*lake.columns("t").await[1]), (rows.map(String::from).to_vec(), "zip Utf8"));
    refused(
        import(&lake, "t.jsonl", "{\"id\": 1}\n{\"id\": 2, \"at\": {\"y\": \"far\"}}", PLAIN).await,
        Data,
        "line 2: column at: y:",
    );
    refused(import(&lake, "t.jsonl", "{\"id\": 1, \"at\": {\"w\": 1}}", PLAIN).await, Data, "line 1: column at:");
}

#[tokio::test]
async fn a_pattern_reads_its_files_as_one_frame_with_the_given_types() {
    let lake = Lake::new().await;
    for (name, text) in [
        ("a.csv", "zip,price\n123,1.50\n"),
        ("b.csv", "PRICE;ZIP\n2e-1;456\n"),
        ("c.txt", "zip\n789\n"),
        ("d.tsv", "zip\tprice\n1\t1e-3\n"),
    ] {
        std::fs::write(lake.path(name), text).unwrap();
    }
    let given = &Schema::new(vec![Field::new("price", DataType::Decimal128(5, 2), true)]);
    let read = |pattern: &'static str| {
        let pattern = lake.path(pattern);
        lake.catchment.transaction("p", move |pond| async move {
            let rows = pond.read_files(pattern).schema(given).await?;
            rows.clone().collect().await?;
            Ok(lines(rows).await)
        })
    };
    assert_eq!(read("*.csv").await.unwrap(), ["123 1.50", "456 0.20"]);
    refused(read("[ac].*").await, Data, "c.txt: it lacks the column price");
    refused(read("c.txt").await, Data, "the column price, which no file has");
    refused(read("d.tsv").await, Data, "would lose precision");
    refused(read("*.jsonl").await, Data, "there is no file");
}
