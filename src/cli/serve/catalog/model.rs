//! The catchment's schemas, tables, columns and constraints, each with a number.

use std::collections::{BTreeMap, HashMap};

use arrow::datatypes::DataType;
use datafusion::dataframe::DataFrame;
use parking_lot::Mutex;
use pgwire::api::Type;

use crate::cli::serve::wire::{numeric_modifier, pg_type, quote};
use crate::{Result, Statement, ToStructs};

pub(super) const DATABASE_NUMBER: u32 = 11;
const PG_CATALOG: u32 = 11;
pub(super) const PUBLIC: u32 = 2200;
const INFORMATION_SCHEMA: u32 = 13_283;
/// Those before it are PostgreSQL's own.
const FIRST_NUMBER: u32 = 16_384;

#[derive(Default)]
pub(super) struct Model {
    pub(super) schemas: BTreeMap<String, u32>,
    pub(super) relations: Vec<Relation>,
}

pub(super) struct Relation {
    pub(super) oid: u32,
    pub(super) schema: String,
    pub(super) name: String,
    /// `r` for a table, `v` for a view and `m` for a materialized one.
    pub(super) kind: char,
    pub(super) query: Option<String>,
    pub(super) columns: Vec<Column>,
    pub(super) constraints: Vec<Constraint>,
}

pub(super) struct Column {
    pub(super) name: String,
    pub(super) own_type: Type,
    /// The digits and the places of a decimal.
    pub(super) size: Option<(i32, i32)>,
    pub(super) is_nullable: bool,
    pub(super) default: Option<String>,
}

/// A key or a `UNIQUE` constraint is an index too, with the same number.
pub(super) struct Constraint {
    pub(super) oid: u32,
    pub(super) name: String,
    /// `p` for the key, `u` for `UNIQUE` and `c` for `CHECK`.
    pub(super) kind: char,
    /// Counted from 1.
    pub(super) columns: Vec<usize>,
    pub(super) check: Option<String>,
}

/// The type that a column has on the wire, from the name that `information_schema` gives it.
fn type_named(name: &str) -> (DataType, Option<(i32, i32)>) {
    use arrow::datatypes::TimeUnit::Microsecond;
    if let Some(item) = name.strip_suffix("[]") {
        let (item, size) = type_named(item);
        return (DataType::new_list(item, true), size);
    }
    let size = name.strip_prefix("DECIMAL(").and_then(|size| size.strip_suffix(')')?.split_once(", "));
    let data_type = match name {
        "BOOLEAN" => DataType::Boolean,
        "TINYINT" | "SMALLINT" => DataType::Int16,
        "INTEGER" => DataType::Int32,
        "BIGINT" => DataType::Int64,
        "REAL" => DataType::Float32,
        "DOUBLE" => DataType::Float64,
        "BYTEA" => DataType::Binary,
        "DATE" => DataType::Date32,
        "TIME" => DataType::Time64(Microsecond),
        "TIMESTAMP" => DataType::Timestamp(Microsecond, None),
        "TIMESTAMPTZ" => DataType::Timestamp(Microsecond, Some("UTC".into())),
        "INTERVAL" => DataType::Duration(Microsecond),
        _ if size.is_some() => DataType::Decimal128(38, 0),
        _ if name == "MAP" || name.starts_with("STRUCT") => DataType::Struct(Default::default()),
        _ => DataType::Utf8,
    };
    (data_type, size.and_then(|(digits, places)| digits.parse().ok().zip(places.parse().ok())))
}

impl Model {
    pub(super) async fn read(
        ask: &(dyn Fn(&str) -> Statement<DataFrame> + Sync),
        numbers: &Mutex<HashMap<[String; 3], u32>>,
    ) -> Result<Self> {
        let all = |columns: &str, table: &str| ask(&format!("SELECT {columns} FROM information_schema.{table}"));
        let number = |names: [&str; 3]| {
            let mut numbers = numbers.lock();
            let next = FIRST_NUMBER + numbers.len() as u32;
            *numbers.entry(names.map(str::to_owned)).or_insert(next)
        };
        let ponds: Vec<(String,)> = all("schema_name", "schemata").await?.to_structs().await?;
        let mut schemas = BTreeMap::from_iter(ponds.into_iter().map(|(pond,)| (pond.clone(), number([&pond, "", ""]))));
        let own = [("pg_catalog", PG_CATALOG), ("public", PUBLIC), ("information_schema", INFORMATION_SCHEMA)];
        schemas.extend(own.map(|(name, oid)| (name.to_owned(), oid)));

        let mut relations = BTreeMap::new();
        for (schema, name) in all("table_schema, table_name", "tables").await?.to_structs::<(String, String)>().await? {
            let (oid, key) = (number([&schema, &name, ""]), (schema.clone(), name.clone()));
            relations.insert(key, Relation { oid, schema, name, kind: 'r', query: None, columns: vec![], constraints: vec![] });
        }
        let views = all("table_schema, table_name, view_definition, is_materialized", "views").await?;
        for (schema, name, query, is_materialized) in views.to_structs::<(String, String, String, bool)>().await? {
            let kind = if is_materialized { 'm' } else { 'v' };
            relations.entry((schema, name)).and_modify(|view| (view.kind, view.query) = (kind, Some(query)));
        }
        let listed = "table_schema, table_name, column_name, coalesce(data_type, ''), is_nullable = 'YES', column_default";
        let columns = all(listed, "columns ORDER BY ordinal_position").await?;
        for (schema, table, name, own, is_nullable, default) in columns.to_structs::<(_, _, _, String, _, _)>().await? {
            let (own, size) = type_named(&own);
            let column = Column { name, own_type: pg_type(&own), size, is_nullable, default };
            relations.entry((schema, table)).and_modify(|relation| relation.columns.push(column));
        }
        let declared = all("table_schema, table_name, constraint_name, constraint_type", "table_constraints").await?;
        for (schema, table, name, kind) in declared.to_structs::<(String, String, String, String)>().await? {
            let (oid, kind) = (number([&schema, &table, &name]), kind.to_lowercase().chars().next().unwrap_or('c'));
            let constraint = Constraint { oid, name, kind, columns: vec![], check: None };
            relations.entry((schema, table)).and_modify(|relation| relation.constraints.push(constraint));
        }
        let keys =
            all("table_schema, table_name, constraint_name, column_name", "key_column_usage ORDER BY ordinal_position").await?;
        for (schema, table, name, column) in keys.to_structs::<(String, String, String, String)>().await? {
            let Some(Relation { columns, constraints, .. }) = relations.get_mut(&(schema, table)) else { continue };
            let at = columns.iter().position(|own| own.name == column).map(|at| at + 1);
            constraints.iter_mut().filter(|own| own.name == name).for_each(|own| own.columns.extend(at));
        }
        let checks = all("table_schema, table_name, constraint_name, check_clause", "check_constraints").await?;
        for (schema, table, name, check) in checks.to_structs::<(String, String, String, String)>().await? {
            let constraints = relations.get_mut(&(schema, table)).into_iter().flat_map(|relation| &mut relation.constraints);
            constraints.filter(|own| own.name == name).for_each(|own| own.check = Some(check.clone()));
        }
        Ok(Self { schemas, relations: relations.into_values().collect() })
    }

    pub(super) fn constraints(&self) -> impl Iterator<Item = (&Relation, &Constraint)> {
        self.relations.iter().flat_map(|relation| relation.constraints.iter().map(move |constraint| (relation, constraint)))
    }

    pub(super) fn indexes(&self) -> impl Iterator<Item = (&Relation, &Constraint)> {
        self.constraints().filter(|(_, constraint)| constraint.kind != 'c')
    }

    /// Each with its place, counted from 1.
    pub(super) fn columns(&self) -> impl Iterator<Item = (&Relation, usize, &Column)> {
        self.relations.iter().flat_map(|relation| (1..).zip(&relation.columns).map(move |(at, column)| (relation, at, column)))
    }

    /// The number, the schema and the name of each table, view and index.
    pub(super) fn classes(&self) -> impl Iterator<Item = (u32, &str, &str)> {
        let relations = self.relations.iter().map(|own| (own.oid, &*own.schema, &*own.name));
        relations.chain(self.indexes().map(|(table, index)| (index.oid, &*table.schema, &*index.name)))
    }
}

impl Column {
    pub(super) fn modifier(&self) -> i32 {
        self.size.map_or(-1, |(digits, places)| numeric_modifier(digits, places))
    }
}

/// As PostgreSQL's `quote_ident`, but for its keywords.
pub(super) fn quoted(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
    if is_plain && name.starts_with(|first: char| !first.is_ascii_digit()) { name.to_owned() } else { quote(name) }
}

impl Relation {
    fn listed(&self, constraint: &Constraint) -> String {
        Vec::from_iter(constraint.columns.iter().map(|at| quoted(&self.columns[at - 1].name))).join(", ")
    }

    pub(super) fn constraint_sql(&self, constraint: &Constraint) -> String {
        match constraint.kind {
            'p' => format!("PRIMARY KEY ({})", self.listed(constraint)),
            'u' => format!("UNIQUE ({})", self.listed(constraint)),
            _ => format!("CHECK ({})", constraint.check.as_deref().unwrap_or_default()),
        }
    }

    pub(super) fn index_sql(&self, index: &Constraint) -> String {
        let [name, schema, table] = [&index.name, &self.schema, &self.name].map(|name| quoted(name));
        format!("CREATE UNIQUE INDEX {name} ON {schema}.{table} USING btree ({})", self.listed(index))
    }
}
