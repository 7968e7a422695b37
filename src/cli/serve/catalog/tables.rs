//! The system tables.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Int32Type, Schema};
use arrow::json::ReaderBuilder;
use datafusion::catalog::{CatalogProviderList, MemTable, MemoryCatalogProviderList, TableProvider};
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::pg_catalog::{
    ArrowTable, PG_CATALOG_TABLES, PgCatalogSchemaProvider, PgCatalogStaticTables, PgCatalogTable,
};
use serde_json::{Value, json};

use super::functions::{Context, type_name};
use super::model::{Column, Constraint, DATABASE_NUMBER, PUBLIC, Relation};
use crate::Result;
use crate::cli::serve::access::USER;

pub(super) const DATABASE: &str = "millpond";
pub(super) const OWNER: u32 = 10;
const HEAP: u32 = 2;
const BTREE: u32 = 403;

/// The tables whose rows are as in any PostgreSQL. The others that have no rows of ours are empty.
const AS_THEY_ARE: [&str; 9] =
    ["pg_type", "pg_am", "pg_collation", "pg_opclass", "pg_language", "pg_range", "pg_tablespace", "pg_cast", "pg_get_keywords"];
const OF_THE_CATCHMENT: [&str; 11] = [
    "pg_namespace",
    "pg_class",
    "pg_attribute",
    "pg_attrdef",
    "pg_constraint",
    "pg_index",
    "pg_tables",
    "pg_views",
    "pg_matviews",
    "pg_indexes",
    "information_schema.columns",
];
const OF_THE_SERVER: [&str; 4] = ["pg_database", "pg_roles", "pg_user", "pg_settings"];

/// The columns that the crate lacks, by table: those of text, of numbers and of flags.
const ADDED: [(&str, [&str; 3]); 5] = [
    ("pg_class", ["relacl reloptions", "", ""]),
    ("pg_tables", ["", "", "hasindexes"]),
    ("pg_indexes", ["schemaname tablename indexname tablespace indexdef", "", ""]),
    ("pg_user", ["usename", "usesysid", "usecreatedb usesuper userepl usebypassrls"]),
    // The library's own has the dialect's names for types, and lacks what tools look for beside them.
    (
        "information_schema.columns",
        [
            "table_catalog table_schema table_name column_name column_default is_nullable data_type collation_name domain_name \
             udt_catalog udt_schema udt_name is_identity is_generated is_updatable",
            "ordinal_position character_maximum_length character_octet_length numeric_precision numeric_precision_radix \
             numeric_scale datetime_precision",
            "",
        ],
    ),
];

/// PostgreSQL's own system tables.
pub(super) struct Builtin {
    tables: BTreeMap<&'static str, (Vec<Field>, Vec<RecordBatch>)>,
    /// The number of each of its types, by name.
    pub(super) types: HashMap<String, u32>,
}

/// The crate keeps most arrays as text.
fn column(name: &str, data_type: &DataType) -> Field {
    let data_type = match name {
        "conkey" | "confkey" | "indkey" | "indclass" | "indcollation" => DataType::new_list(DataType::Int32, true),
        _ if name.ends_with("acl") || name.ends_with("options") => DataType::new_list(DataType::Utf8, true),
        _ => data_type.clone(),
    };
    Field::new(name, data_type, true)
}

impl Builtin {
    pub(super) fn load() -> Result<Self> {
        let (all, none) = (Arc::new(PgCatalogStaticTables::try_new()?), Arc::new(MemoryCatalogProviderList::new()));
        let provider = PgCatalogSchemaProvider::try_new(none as Arc<dyn CatalogProviderList>, all.clone(), EmptyContextProvider)?;
        let whole = |table: &ArrowTable| {
            (Vec::from_iter(table.schema().fields().iter().map(|own| (**own).clone())), table.data().to_vec())
        };
        let mut tables = BTreeMap::from([("pg_get_keywords", whole(&all.pg_get_keywords))]);
        for &name in PG_CATALOG_TABLES.iter().chain(&OF_THE_CATCHMENT).chain(&OF_THE_SERVER) {
            let own = match provider.build_table_by_name(name)? {
                Some(PgCatalogTable::Static(table)) if AS_THEY_ARE.contains(&name) => whole(&table),
                Some(table) => (table.schema().fields().iter().map(|own| column(own.name(), own.data_type())).collect(), vec![]),
                None => Default::default(),
            };
            tables.entry(name).or_insert(own);
        }
        for (name, added) in ADDED {
            let columns = added.into_iter().zip([DataType::Utf8, DataType::Int32, DataType::Boolean]);
            let columns = columns.flat_map(|(names, own)| names.split_whitespace().map(move |name| column(name, &own)));
            tables.entry(name).or_default().0.extend(columns);
        }
        let types = |rows: &RecordBatch| {
            let (oids, names) = (rows.column(0).as_primitive_opt::<Int32Type>()?, rows.column(1).as_string_opt::<i32>()?);
            Some(Vec::from_iter((0..names.len()).map(|row| (names.value(row).to_owned(), oids.value(row).cast_unsigned()))))
        };
        Ok(Self { tables, types: all.pg_type.data().iter().filter_map(types).flatten().collect() })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.tables.contains_key(name)
    }

    /// Each table with a number, by which a query may ask for its comment.
    pub(super) fn classes(&self) -> impl Iterator<Item = (u32, &str)> {
        (1..).zip(self.tables.keys().copied())
    }

    pub(super) fn is_always_empty(&self, name: &str) -> bool {
        self.has(name) && !describes_the_catchment(name) && !OF_THE_SERVER.contains(&name) && !AS_THEY_ARE.contains(&name)
    }
}

pub(super) fn describes_the_catchment(name: &str) -> bool {
    OF_THE_CATCHMENT.contains(&name)
}

pub(super) fn table(name: &str, context: &Context) -> Result<Arc<dyn TableProvider>> {
    let ((fields, mut batches), mut rows) = (context.builtin.tables.get(name).cloned().unwrap_or_default(), rows(name, context));
    // A number or a flag that a row leaves out is zero or false.
    for field in fields.iter().filter(|field| field.data_type().is_numeric() || *field.data_type() == DataType::Boolean) {
        for row in rows.iter_mut().filter(|row| row.get(field.name()).is_none()) {
            row[field.name()] = if field.data_type().is_numeric() { json!(0) } else { json!(false) };
        }
    }
    let schema = Arc::new(Schema::new(fields));
    let mut decoder = ReaderBuilder::new(schema.clone()).with_batch_size(rows.len().max(1)).build_decoder()?;
    decoder.serialize(&rows)?;
    batches.extend(decoder.flush()?);
    Ok(Arc::new(MemTable::try_new(schema, vec![batches])?))
}

fn standard_column((table, at, column): (&Relation, usize, &Column)) -> Value {
    let is_array = column.own_type.name().starts_with('_');
    json!({
        "table_catalog": DATABASE, "table_schema": table.schema, "table_name": table.name, "column_name": column.name,
        "ordinal_position": at, "column_default": column.default, "is_nullable": if column.is_nullable { "YES" } else { "NO" },
        "data_type": if is_array { "ARRAY".to_owned() } else { type_name(&column.own_type, -1) },
        "character_maximum_length": null, "character_octet_length": null, "datetime_precision": null,
        "numeric_precision": column.size.map(|size| size.0), "numeric_precision_radix": column.size.map(|_| 10),
        "numeric_scale": column.size.map(|size| size.1), "udt_catalog": DATABASE, "udt_schema": "pg_catalog",
        "udt_name": column.own_type.name(), "is_identity": "NO", "is_generated": "NEVER", "is_updatable": "YES",
    })
}

fn rows(name: &str, Context { model, settings, .. }: &Context) -> Vec<Value> {
    let schema_of = |relation: &Relation| model.schemas.get(&relation.schema).copied().unwrap_or(PUBLIC);
    let of_kind = |kind| model.relations.iter().filter(move |own| own.kind == kind);
    let class = |relation: &Relation, index: Option<&Constraint>| {
        let count = |kind| relation.constraints.iter().filter(|own| index.is_none() && (own.kind == 'c') == kind).count();
        json!({
            "oid": index.map_or(relation.oid, |own| own.oid), "relname": index.map_or(&relation.name, |own| &own.name),
            "relnamespace": schema_of(relation), "relowner": OWNER, "relkind": index.map_or(relation.kind, |_| 'i'),
            "relam": if index.is_some() { BTREE } else if relation.kind == 'v' { 0 } else { HEAP },
            "relnatts": index.map_or(relation.columns.len(), |own| own.columns.len()), "relchecks": count(true),
            "relhasindex": count(false) > 0, "reltuples": -1, "relpersistence": "p", "relispopulated": true,
            "relreplident": if index.is_none() && relation.kind != 'v' { "d" } else { "n" },
        })
    };
    let attribute = |owner: u32, at: usize, column: &Column| {
        json!({
            "attrelid": owner, "attname": column.name, "attnum": at, "atttypid": column.own_type.oid(), "attlen": -1,
            "atttypmod": column.modifier(), "attnotnull": !column.is_nullable, "atthasdef": column.default.is_some(),
            "attndims": u8::from(column.own_type.name().starts_with('_')), "attislocal": true, "attstattarget": -1,
            "attidentity": "", "attgenerated": "", "attcompression": "", "attstorage": "p", "attalign": "i",
        })
    };
    match name {
        "pg_namespace" => model.schemas.iter().map(|(name, oid)| json!({"oid": oid, "nspname": name, "nspowner": OWNER})).collect(),
        "pg_class" => {
            let indexes = model.indexes().map(|(table, index)| class(table, Some(index)));
            model.relations.iter().map(|relation| class(relation, None)).chain(indexes).collect()
        }
        "pg_attribute" => {
            let indexed = model.indexes().flat_map(|(table, index)| {
                (1..).zip(&index.columns).map(|(at, column)| attribute(index.oid, at, &table.columns[column - 1]))
            });
            model.columns().map(|(table, at, column)| attribute(table.oid, at, column)).chain(indexed).collect()
        }
        "pg_attrdef" => {
            let row = |(table, at, column): (&Relation, _, &Column)| Some(json!({"adrelid": table.oid, "adnum": at, "adbin": column.default.as_ref()?}));
            model.columns().filter_map(row).collect()
        }
        "pg_constraint" => Vec::from_iter(model.constraints().map(|(table, own)| {
            json!({
                "oid": own.oid, "conname": own.name, "connamespace": schema_of(table), "contype": own.kind, "conrelid": table.oid,
                "conindid": if own.kind == 'c' { 0 } else { own.oid }, "conkey": own.columns, "conbin": own.check,
                "convalidated": true, "conislocal": true,
            })
        })),
        "pg_index" => Vec::from_iter(model.indexes().map(|(table, own)| {
            let (count, zeros) = (own.columns.len(), vec![0; own.columns.len()]);
            json!({
                "indexrelid": own.oid, "indrelid": table.oid, "indnatts": count, "indnkeyatts": count, "indisunique": true,
                "indisprimary": own.kind == 'p', "indimmediate": true, "indisvalid": true, "indisready": true, "indislive": true,
                "indkey": own.columns, "indclass": zeros, "indcollation": zeros, "indoption": vec!["0"; count].join(" "),
            })
        })),
        "pg_tables" => Vec::from_iter(of_kind('r').map(|own| {
            let has_indexes = own.constraints.iter().any(|own| own.kind != 'c');
            json!({"schemaname": own.schema, "tablename": own.name, "tableowner": USER, "hasindexes": has_indexes})
        })),
        "pg_views" => {
            let row = |own: &Relation| json!({"schemaname": own.schema, "viewname": own.name, "viewowner": USER, "definition": own.query});
            of_kind('v').map(row).collect()
        }
        "pg_matviews" => Vec::from_iter(of_kind('m').map(|own| {
            json!({"schemaname": own.schema, "matviewname": own.name, "matviewowner": USER, "definition": own.query, "ispopulated": true})
        })),
        "pg_indexes" => Vec::from_iter(model.indexes().map(|(table, own)| {
            json!({"schemaname": table.schema, "tablename": table.name, "indexname": own.name, "indexdef": table.index_sql(own)})
        })),
        "information_schema.columns" => model.columns().map(standard_column).collect(),
        "pg_database" => vec![json!({
            "oid": DATABASE_NUMBER, "datname": DATABASE, "datdba": OWNER, "encoding": 6, "datlocprovider": "c", "datallowconn": true,
            "datconnlimit": -1, "dattablespace": 1663, "datcollate": "C", "datctype": "C",
        })],
        "pg_roles" => vec![json!({"oid": OWNER, "rolname": USER, "rolcanlogin": true, "rolinherit": true, "rolconnlimit": -1})],
        "pg_user" => vec![json!({"usename": USER, "usesysid": OWNER})],
        "pg_settings" => settings.all().map(|(name, value)| json!({"name": name, "setting": value})).collect(),
        _ => vec![],
    }
}
