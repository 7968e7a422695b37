//! Each type, from a snapshot and from the log.

use super::Pair;
use crate::cast::rows;

/// The server's type and value, and then the pond's.
const CASES: [[&str; 4]; 36] = [
    ["boolean", "true", "BOOLEAN", "true"],
    ["smallint", "-32768", "SMALLINT", "-32768"],
    ["bigint", "9223372036854775807", "BIGINT", "9223372036854775807"],
    ["real", "'-Infinity'", "REAL", "-inf"],
    ["float8", "0.1::float8 + 0.2", "DOUBLE", "0.30000000000000004"],
    ["float8", "'NaN'", "DOUBLE", "NaN"],
    ["numeric(10, 2)", "-0.5", "DECIMAL(10, 2)", "-0.50"],
    ["numeric", "12.3400000000000", "DECIMAL(38, 9)", "12.340000000"],
    ["numeric(65, 30)", "1.5", "DECIMAL(38, 9)", "1.500000000"],
    ["numeric", "1 / 3.0", "DECIMAL(38, 20)", "0.33333333333333333333"],
    ["numeric", "1e30", "TEXT", "1000000000000000000000000000000"],
    ["numeric(5, 1)", "'NaN'", "TEXT", "NaN"],
    ["price", "4", "DECIMAL(6, 1)", "4.0"],
    ["uuid", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", "TEXT", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    ["jsonb", r#"'{"a":[1,"é"]}'"#, "TEXT", r#"{"a": [1, "é"]}"#],
    ["char(5)", "'ab'", "TEXT", "ab"],
    ["mood", "'so so'", "TEXT", "so so"],
    ["bytea", r"'\x00ff'", "BYTEA", "00ff"],
    ["date", "'2024-02-29'", "DATE", "2024-02-29"],
    ["date", "'infinity'", "DATE", "9999-12-31"],
    ["date", "'0044-03-15 BC'", "DATE", "-0043-03-15"],
    ["date", "'300000-01-01'", "TEXT", "300000-01-01"],
    ["time", "'23:59:59.5'", "TIME", "23:59:59.500"],
    ["time", "'24:00'", "TEXT", "24:00:00"],
    ["timetz", "'10:00+02'", "TEXT", "10:00:00+02"],
    ["timestamp", "'-infinity'", "TIMESTAMP", "0001-01-01T00:00:00"],
    ["timestamp", "'12024-01-02 03:04:05.000006'", "TIMESTAMP", "+12024-01-02T03:04:05.000006"],
    ["timestamptz", "'2024-01-02 03:04:05+02'", "TIMESTAMPTZ", "2024-01-02T01:04:05Z"],
    ["timestamptz", "'infinity'", "TIMESTAMPTZ", "9999-12-31T23:59:59.999999Z"],
    ["interval", "'1 year -3 days -00:01:00.5'", "INTERVAL", "12 mons -3 days -1 mins -0.500000000 secs"],
    ["int[]", "'{1,NULL}'", "INTEGER[]", "[1, NULL]"],
    ["int[]", "'{}'", "INTEGER[]", "[]"],
    ["text[]", r#"ARRAY['a,"b\', '', '{}', 'c']"#, "TEXT[]", r#"[a,"b\, , {}, c]"#],
    ["mood[]", "'{so so}'", "TEXT[]", "[so so]"],
    ["price[]", "'{1.25}'", "DECIMAL(6, 1)[]", "[1.3]"],
    ["int[]", "'{{1},{2}}'", "TEXT", "{{1},{2}}"],
];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn every_value_is_kept_whatever_the_servers_own_spelling() {
    let columns = Vec::from_iter(CASES.iter().enumerate().map(|(at, [own, ..])| format!("c{at} {own}"))).join(", ");
    let insert = |table: &str, id: u32| format!("INSERT INTO {table} VALUES ({id}, {})", CASES.map(|case| case[1]).join(", "));
    let pair = Pair::new(&format!(
        "CREATE TYPE mood AS ENUM ('so so'); CREATE DOMAIN price AS numeric(6, 1);
         CREATE TABLE copied (id int PRIMARY KEY, {columns}, twice int GENERATED ALWAYS AS (2 * id) STORED); {};
         CREATE TABLE logged (id int, {columns}); ALTER TABLE logged REPLICA IDENTITY FULL;
         ALTER ROLE admin SET DateStyle = 'SQL, DMY'; ALTER ROLE admin SET TimeZone = 'Asia/Tokyo';
         ALTER ROLE admin SET bytea_output = escape; ALTER ROLE admin SET extra_float_digits = 0",
        insert("copied", 1)
    ))
    .await;
    let warnings = pair.add(&["copied", "logged"]).await.warnings;
    assert_eq!(warnings.len(), 7, "{warnings:?}");
    assert!(warnings.iter().any(|warning| warning.contains("twice is a generated column")));
    // Values that outgrow their columns take one copy, and after it come through the log.
    assert_eq!(pair.after(&[&insert("logged", 1)]).await, ["logged"]);
    let more =
        [&insert("logged", 2), &insert("copied", 2), "UPDATE logged SET id = 3 WHERE id = 1", "INSERT INTO logged VALUES (0)"];
    assert!(pair.after(&more).await.is_empty());
    for table in ["copied", "logged"] {
        let columns = pair.catchment.transaction("r", |pond| async move { pond.columns(table).await }).await.unwrap();
        let types = Vec::from_iter(columns.into_iter().skip(1).map(|column| column.sql_type.unwrap()));
        assert_eq!(types, CASES.map(|case| case[2]));
        let values = rows(&pair.catchment, &format!("SELECT * EXCLUDE (id) FROM r.{table} WHERE id > 0")).await;
        assert_eq!(values, vec![CASES.map(|case| case[3]).join(" "); 2]);
    }
    assert_eq!(rows(&pair.catchment, "SELECT * EXCLUDE (id) FROM r.logged WHERE id = 0").await, [["NULL"; 36].join(" ")]);
}
