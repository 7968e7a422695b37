//! Parquet files as other programs write them.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use millpond::ErrorKind::Data;
use millpond::WriteReport;
use millpond::prelude::*;
use parquet::data_type::{Int32Type, Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use crate::cli::{Folder, assert_error};
use crate::lake::{Lake, refused};

/// A date, and an INT96 of one second into it and a nanosecond more for each row before, for each count of days since 1970.
/// `notes` are Spark's, for the footer.
fn write_as_spark(path: &Path, days: &[i32], notes: &[(&str, &str)]) {
    const JULIAN_DAY_OF_1970: i32 = 2_440_588;
    let schema = parse_message_type("message spark_schema { required int32 d (DATE); required int96 ts; }").unwrap();
    let notes = notes.iter().map(|(name, value)| KeyValue::new(format!("org.apache.spark.{name}"), (*value).to_owned()));
    let properties = WriterProperties::builder().set_key_value_metadata(Some(notes.collect())).build();
    let mut file = SerializedFileWriter::new(File::create(path).unwrap(), Arc::new(schema), properties.into()).unwrap();
    let times = Vec::from_iter(
        days.iter().zip(1_000_000_000..).map(|(day, nanos)| Int96::from(vec![nanos, 0, (day + JULIAN_DAY_OF_1970) as u32])),
    );
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int32Type>().write_batch(days, None, None).and_then(|_| column.close()).unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&times, None, None).and_then(|_| column.close()).unwrap();
    group.close().and_then(|_| file.close()).unwrap();
}

async fn import(lake: &Lake, name: &str) -> Result<WriteReport> {
    lake.refresh(|pond| pond.write_table("t", pond.read_files(lake.path(name)))).await
}

const LEGACY: [(&str, &str); 4] = [("version", "3.5.1"), ("legacyDateTime", ""), ("legacyINT96", ""), ("timeZone", "UTC")];

#[tokio::test]
async fn spark_dates_are_those_that_spark_reads_back() {
    let lake = Lake::new().await;
    let rows = |days: &[&str]| Vec::from_iter(days.iter().map(|day| format!("{day} {day}T00:00:01")));
    let import = async |days: &[i32], notes: &[(&str, &str)]| {
        write_as_spark(&lake.path("a.parquet"), days, notes);
        import(&lake, "a.parquet").await?;
        Result::<_>::Ok(lake.rows("FROM p.t").await)
    };
    assert_eq!(import(&[-719_162, 2_932_896], &LEGACY[..1]).await.unwrap(), rows(&["0001-01-01", "9999-12-31"]));
    // The third is 29 February 1500, which only the Julian calendar has.
    let julian = [-719_164, -171_597, -171_596, -141_428, -141_427];
    assert_eq!(
        import(&julian, &LEGACY).await.unwrap(),
        rows(&["0001-01-01", "1500-02-28", "1500-03-01", "1582-10-04", "1582-10-15"])
    );
    assert_eq!(import(&[0], &[("version", "2.4.8")]).await.unwrap(), rows(&["1970-01-01"]));
    refused(
        import(&[0, -30_000], &[("version", "2.4.8")]).await,
        Data,
        "a.parquet: row 2: column ts: Spark wrote a timestamp before 1900",
    );
}

#[test]
fn an_outside_table_in_the_legacy_calendar_is_looked_up_by_its_true_dates() {
    let folder = Folder::with(&[]);
    fs::create_dir_all(folder.0.path().join("raw/t")).unwrap();
    let file = folder.0.path().join("raw/t/a.parquet");
    write_as_spark(&file, &[-719_164; 9000], &LEGACY);
    let field = |name: &str, kind: &str| json!({"name": name, "type": kind, "nullable": true, "metadata": {}});
    let schema = json!({"type": "struct", "fields": [field("d", "date"), field("ts", "timestamp")]}).to_string();
    let actions = [
        json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}),
        json!({"metaData": {"id": "1", "format": {"provider": "parquet", "options": {}}, "schemaString": schema, "partitionColumns": [], "configuration": {}}}),
        json!({"add": {"path": "a.parquet", "partitionValues": {}, "size": file.metadata().unwrap().len(), "modificationTime": 0, "dataChange": true}}),
    ];
    folder.write(&format!("raw/t/_delta_log/{:020}.json", 0), &actions.map(|action| action.to_string()).join("\n"));
    let join = json!({"op": "sql", "query": "SELECT d, min(ts) AS ts, count(*) AS n FROM wanted JOIN raw.t USING (d) GROUP BY d", "p": 1.0});
    let plan = json!({"format": 1, "pond": "m", "sources": {"raw": {"delta": "raw"}}, "trickles": [[join, {"op": "merge", "table": "o"}]]});
    folder.write("plan.json", &plan.to_string());
    folder.shell(["execute \"CREATE TABLE m.wanted (PRIMARY KEY (d)) AS SELECT DATE '2024-01-01' AS d\"", "run plan.json"]);
    let [_, run, rows] =
        folder.shell(["execute \"INSERT INTO m.wanted VALUES ('0001-01-01')\"", "run plan.json", "query 'FROM m.o'"]);
    assert_eq!(
        json!([run["writes"][0]["strategy"], rows["rows"]]),
        json!(["incremental", [["0001-01-01", "0001-01-01T00:00:01Z", 9000]]])
    );
}

#[test]
fn a_column_of_only_nulls_has_no_type_and_a_misfit_has_a_way_out() {
    let [.., created, misfit, widened, both, rows] = Folder::with(&[]).shell([
        "query 'SELECT 1 AS id, 1 AS n, NULL AS note' --output a.parquet",
        "query 'FROM (VALUES (2, 2::DOUBLE, 7), (3, 2.5, 8)) AS t(id, n, note)' --output b.parquet",
        "import p.t a.parquet --pk id",
        "import p.t b.parquet --mode upsert",
        "import p.t b.parquet --mode upsert --add-columns",
        "import p.u a.parquet b.parquet --type n=DOUBLE",
        "query 'FROM p.t INTERSECT FROM p.u ORDER BY id'",
    ]);
    assert_error(&misfit, "data", "b.parquet: row 2: column n: the value 2.5 does not fit");
    assert_eq!(json!([created["columns"][2]["type"], widened["columns"][0]["type"]]), json!([null, "DOUBLE"]));
    assert_eq!(
        (&both["columns"][2], &rows["rows"]),
        (&widened["columns"][1], &json!([[1, 1.0, null], [2, 2.0, 7], [3, 2.5, 8]]))
    );
}

/// The file has the one value `sound`, uncompressed. PyArrow wrote it, since this crate's Parquet writes no checksums.
#[tokio::test]
async fn a_page_that_fails_its_checksum_is_refused() {
    let (lake, mut bytes) = (Lake::new().await, include_bytes!("checksummed.parquet").to_vec());
    fs::write(lake.path("a.parquet"), &bytes).unwrap();
    import(&lake, "a.parquet").await.unwrap();
    let at = bytes.windows(5).position(|five| five == b"sound").unwrap();
    bytes[at] = b'w';
    fs::write(lake.path("a.parquet"), &bytes).unwrap();
    refused(import(&lake, "a.parquet").await, Data, "checksum");
    assert_eq!(lake.rows("FROM p.t").await, ["sound"]);
}

#[tokio::test]
async fn an_int96_dates_an_event_with_its_nanoseconds() {
    let lake = Lake::new().await;
    write_as_spark(&lake.path("a.parquet"), &[2_932_896; 3], &LEGACY[..1]);
    lake.refresh(|pond| pond.upsert("t", pond.read_files(lake.path("a.parquet"))).pk("d").latest_by("ts")).await.unwrap();
    for (nanos, wins) in [(1, false), (3, true)] {
        let event = format!("SELECT DATE '9999-12-31' AS d, '9999-12-31T00:00:01.00000000{nanos}' AS ts, 'x' AS v");
        let report = lake.write(&event, |pond, rows| pond.upsert("t", rows).add_columns()).await.unwrap();
        assert_eq!(report.added == 1, wins);
    }
}
