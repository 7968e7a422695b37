//! Two small tables that share some names, with the values at which answers tend to part.

use fastrand::Rng;
use millpond::Catchment;

use crate::values::Type::{self, *};

const DECIMALS: &[&str] = &["4.11", "8.21", "19.99", "999.95", "-2.50", "0.50", "1.15", "0.00", "-0.01"];
const TEXTS: &[&str] = &["", "a", "Ab", "ab-12", "AB-1", " x ", "b%c", "日本", "7"];
pub(crate) const DATES: &[&str] =
    &["2024-01-31", "2024-02-29", "2023-12-31", "1969-12-31", "9999-12-31", "0100-03-01", "2024-03-10"];
/// Among them are the hours that New York skips and repeats.
pub(crate) const MOMENTS: &[&str] = &[
    "2024-03-10 02:30:00",
    "2024-03-10 07:00:00",
    "2024-11-03 01:30:00",
    "2024-11-03 06:30:00",
    "2024-01-31 23:59:59.5",
    "1969-12-31 23:59:59.999999",
    "9999-12-31 00:00:00",
    "2400-07-01 12:00:00",
];

/// Each column but `id`: its name, its type in SQL and here, and its values.
pub(crate) type Columns = &'static [(&'static str, &'static str, Type, &'static [&'static str])];

pub(crate) const TABLES: [(&str, Columns); 2] = [
    (
        "a",
        &[
            ("K", "INT", Integer, &["1", "2", "3"]),
            ("Qty", "INT", Integer, &["0", "1", "-3", "7", "20"]),
            ("price", "DECIMAL(9, 2)", Decimal, DECIMALS),
            ("rate", "DECIMAL(7, 4)", Decimal, &["0.0725", "1.5000", "-0.3333", "4.1100"]),
            ("x", "FLOAT8", Float, &["0.5", "1.5", "2.5", "-0.25", "0", "1024"]),
            ("odd", "FLOAT8", Odd, &["NaN", "Infinity", "-Infinity", "1", "0"]),
            ("Name", "TEXT", Text, TEXTS),
            ("flag", "BOOLEAN", Boolean, &["true", "false"]),
            ("due", "DATE", Date, DATES),
            ("Made", "TIMESTAMP", Timestamp, MOMENTS),
            ("seen", "TIMESTAMPTZ", Instant, MOMENTS),
            ("tags", "INT[]", List, &["{}", "{1}", "{2,1,2}", "{3,NULL}"]),
            ("geo", "", Struct, &["'Ely', 1", "'Ayr', NULL", "NULL, 3"]),
        ],
    ),
    (
        "b",
        &[
            ("k", "BIGINT", Integer, &["1", "2", "4"]),
            ("PRICE", "DECIMAL(12, 3)", Decimal, DECIMALS),
            ("name", "TEXT", Text, TEXTS),
            ("due", "DATE", Date, DATES),
            ("n", "INT", Integer, &["0", "1", "2", "7"]),
        ],
    ),
];

/// For each table and each id: the row's values, if it is there.
#[derive(Clone)]
pub(crate) struct Tables([Vec<Option<Vec<Option<&'static str>>>>; 2]);

fn row(random: &mut Rng, columns: Columns) -> Vec<Option<&'static str>> {
    columns.iter().map(|(.., values)| random.choice(*values).copied().filter(|_| random.u8(..6) > 0)).collect()
}

impl Tables {
    pub(crate) fn new(random: &mut Rng) -> Self {
        Self(TABLES.map(|(_, columns)| (0..8).map(|id| (id == 0 || random.u8(..4) > 0).then(|| row(random, columns))).collect()))
    }

    /// With some rows added, replaced and removed.
    pub(crate) fn changed(&self, random: &mut Rng) -> Self {
        let mut tables = self.clone();
        for (rows, (_, columns)) in tables.0.iter_mut().zip(TABLES) {
            for _ in 0..3 {
                rows[random.usize(1..8)] = (random.u8(..3) > 0).then(|| row(random, columns));
            }
        }
        tables
    }

    /// Each table's name and query. In PostgreSQL its names are in lowercase.
    fn queries(&self, is_postgresql: bool) -> impl Iterator<Item = (&'static str, String)> {
        self.0.iter().zip(TABLES).map(move |(rows, (table, columns))| {
            let value = |(value, (_, sql, ..)): (&Option<&str>, &(_, &str, _, _))| match (value, *sql) {
                (Some(fields), "") if is_postgresql => format!("ROW({fields})::pg_temp.place"),
                (None, "") if is_postgresql => "NULL::pg_temp.place".to_owned(),
                (_, "") => format!(
                    "CAST({} AS STRUCT<Town TEXT, n INT>)",
                    value.map_or("NULL".to_owned(), |fields| format!("({fields})"))
                ),
                _ => format!("CAST({} AS {sql})", value.map_or("NULL".to_owned(), |text| format!("'{text}'"))),
            };
            let line = |(id, row): (usize, &Option<Vec<_>>)| {
                Some(format!("({id}::BIGINT, {})", Vec::from_iter(row.as_ref()?.iter().zip(columns).map(value)).join(", ")))
            };
            let names = Vec::from_iter(columns.iter().map(|(name, ..)| *name)).join(", ");
            (
                table,
                format!(
                    "SELECT * FROM (VALUES {}) v(id, {names})",
                    Vec::from_iter(rows.iter().enumerate().filter_map(line)).join(", ")
                ),
            )
        })
    }

    pub(crate) async fn store(&self, lake: &Catchment) {
        for (table, query) in Vec::from_iter(self.queries(false)) {
            let merge =
                |pond: millpond::Pond| async move { pond.merge_table(table, pond.sql(&query).await?).pk("id").await.map(drop) };
            lake.transaction("p", merge).await.unwrap();
        }
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn in_postgresql(&self) -> String {
        let tables = self.queries(true).map(|(table, query)| format!("CREATE TEMP TABLE {table} AS {query};"));
        format!(
            "SET timezone = 'UTC'; SET jit = off; CREATE TYPE pg_temp.place AS (town TEXT, n INT); {}",
            String::from_iter(tables)
        )
    }
}
