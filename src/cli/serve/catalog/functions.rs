//! The system functions. Each takes its arguments as JSON values, a row at a time.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::DataType::{self, Boolean, Int32, Utf8};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};
use pgwire::api::Type;
use serde_json::{Value, json};

use super::model::{Model, quoted};
use super::tables::{Builtin, DATABASE};
use crate::cli::serve::access::USER;
use crate::cli::serve::wire::{Settings, refusal};
use crate::{Error, ErrorKind, Result, cast, json_rows};

/// What the system tables and functions of one query are made from.
pub(super) struct Context {
    pub(super) model: Model,
    pub(super) builtin: Arc<Builtin>,
    pub(super) settings: Settings,
    pub(super) client: i32,
}

type Body = fn(&Context, &[Value]) -> Result<Value>;

/// The types that SQL has another name for.
const SQL_NAMES: [(&str, &str); 11] = [
    ("bool", "boolean"),
    ("int2", "smallint"),
    ("int4", "integer"),
    ("int8", "bigint"),
    ("float4", "real"),
    ("float8", "double precision"),
    ("varchar", "character varying"),
    ("bpchar", "character"),
    ("time", "time without time zone"),
    ("timestamp", "timestamp without time zone"),
    ("timestamptz", "timestamp with time zone"),
];

pub(super) fn type_name(own: &Type, modifier: i64) -> String {
    let (item, brackets) = own.name().strip_prefix('_').map_or((own.name(), ""), |item| (item, "[]"));
    let name = SQL_NAMES.iter().find(|(own, _)| *own == item).map_or(item, |(_, name)| name);
    let size = (item == "numeric" && modifier >= 4).then(|| format!("({},{})", (modifier - 4) >> 16, (modifier - 4) & 0xffff));
    format!("{name}{}{brackets}", size.unwrap_or_default())
}

fn text(arguments: &[Value], at: usize) -> Option<&str> {
    arguments.get(at)?.as_str()
}

/// A client may give a number in quotes.
fn number(arguments: &[Value], at: usize) -> Option<i64> {
    arguments.get(at)?.as_i64().or_else(|| text(arguments, at)?.parse().ok())
}

fn oid(arguments: &[Value]) -> Option<u32> {
    number(arguments, 0)?.try_into().ok()
}

impl Context {
    /// Whether its bare name means it.
    fn is_visible(&self, schema: &str, name: &str) -> bool {
        let has_it =
            |pond: &&String| self.model.classes().any(|(_, theirs, own)| theirs.eq_ignore_ascii_case(pond) && own == name);
        self.settings.search_path().iter().find(has_it).is_some_and(|first| first.eq_ignore_ascii_case(schema))
    }

    fn class_named(&self, arguments: &[Value]) -> Option<u32> {
        let written = text(arguments, 0).filter(|_| oid(arguments).is_none()).map(|written| written.replace('"', ""));
        let Some(written) = written else { return oid(arguments) };
        let is_it = |(_, schema, name): &(u32, &str, &str)| {
            format!("{schema}.{name}").eq_ignore_ascii_case(&written)
                || (name.eq_ignore_ascii_case(&written) && self.is_visible(schema, name))
        };
        let builtin = self.builtin.classes().find(|(_, name)| *name == written.trim_start_matches("pg_catalog."));
        builtin.map(|(oid, _)| oid).or_else(|| Some(self.model.classes().find(is_it)?.0))
    }

    fn class_name(&self, oid: u32) -> Option<String> {
        let Some((_, schema, name)) = self.model.classes().find(|(own, ..)| *own == oid) else {
            return Some(
                self.builtin.classes().find(|(own, _)| *own == oid).map_or(oid.to_string(), |(_, name)| name.to_owned()),
            );
        };
        Some(if self.is_visible(schema, name) { quoted(name) } else { format!("{}.{}", quoted(schema), quoted(name)) })
    }

    fn type_named(&self, arguments: &[Value]) -> Option<u32> {
        oid(arguments).or_else(|| {
            let written = text(arguments, 0)?.trim_start_matches("pg_catalog.").trim_matches('"').to_lowercase();
            let (item, prefix) = written.strip_suffix("[]").map_or((&*written, ""), |item| (item, "_"));
            let name = SQL_NAMES.iter().find(|(_, own)| *own == item).map_or(item, |(name, _)| name);
            self.builtin.types.get(&format!("{prefix}{name}")).copied()
        })
    }

    fn schema_named(&self, arguments: &[Value]) -> Option<u32> {
        oid(arguments).or_else(|| self.model.schemas.get(text(arguments, 0)?.trim_matches('"')).copied())
    }
}

/// A cast of a name that means nothing is an error, where `to_regclass` and the like give NULL.
fn found(oid: Option<u32>, arguments: &[Value], sqlstate: &str) -> Result<Value> {
    match (oid, text(arguments, 0)) {
        (None, Some(name)) => Err(refusal(sqlstate, format!("there is no {name}"))),
        _ => Ok(json!(oid)),
    }
}

/// The functions that need no table of the catchment's.
fn of_the_server(name: &str) -> Option<(DataType, Body)> {
    Some(match name {
        "version" => (Utf8, |own, _| Ok(json!(format!("PostgreSQL {}", own.settings.get("server_version")?)))),
        "current_user" | "session_user" | "pg_get_userbyid" => (Utf8, |_, _| Ok(json!(USER))),
        "current_database" | "current_catalog" => (Utf8, |_, _| Ok(json!(DATABASE))),
        "current_schema" => (Utf8, |own, _| Ok(json!(own.settings.search_path().first()))),
        "current_schemas" => (DataType::new_list(Utf8, true), |own, arguments| {
            let implicit = (arguments.first() == Some(&json!(true))).then(|| "pg_catalog".to_owned());
            Ok(json!(Vec::from_iter(implicit.into_iter().chain(own.settings.search_path()))))
        }),
        "current_setting" => (Utf8, |own, arguments| match text(arguments, 0).map(|name| own.settings.get(name)).transpose() {
            Err(_) if arguments.get(1) == Some(&json!(true)) => Ok(Value::Null),
            value => Ok(json!(value?)),
        }),
        "pg_backend_pid" => (Int32, |own, _| Ok(json!(own.client))),
        "pg_encoding_to_char" => (Utf8, |_, _| Ok(json!("UTF8"))),
        "pg_is_in_recovery" | "pg_is_other_temp_schema" | "pg_relation_is_publishable" => (Boolean, |_, _| Ok(json!(false))),
        "pg_my_temp_schema" => (Int32, |_, _| Ok(json!(0))),
        "pg_type_is_visible" | "pg_collation_is_visible" | "pg_function_is_visible" => (Boolean, |_, _| Ok(json!(true))),
        _ if name.starts_with("has_") && name.ends_with("_privilege") => (Boolean, |_, _| Ok(json!(true))),
        // There are no comments, sequences or partitions, and no size is given.
        "obj_description"
        | "col_description"
        | "shobj_description"
        | "pg_get_serial_sequence"
        | "pg_get_partkeydef"
        | "pg_size_pretty"
        | "pg_table_size"
        | "pg_relation_size"
        | "pg_total_relation_size"
        | "pg_database_size" => (Utf8, |_, _| Ok(Value::Null)),
        "pg_get_expr" => (Utf8, |_, arguments| Ok(json!(text(arguments, 0)))),
        "quote_ident" => (Utf8, |_, arguments| Ok(json!(text(arguments, 0).map(quoted)))),
        "format_type" | "regtype_name" => (Utf8, |_, arguments| {
            let name =
                |oid| Type::from_oid(oid).map_or("-".to_owned(), |own| type_name(&own, number(arguments, 1).unwrap_or(-1)));
            Ok(json!(oid(arguments).map(name)))
        }),
        "to_regtype" => (Int32, |own, arguments| Ok(json!(own.type_named(arguments)))),
        "regtype" => (Int32, |own, arguments| found(own.type_named(arguments), arguments, "42704")),
        "json_build_object" => (Utf8, |_, arguments| {
            let pairs = arguments
                .chunks_exact(2)
                .map(|pair| (pair[0].as_str().map_or(pair[0].to_string(), str::to_owned), pair[1].clone()));
            Ok(json!(Value::from_iter(pairs).to_string()))
        }),
        _ => return None,
    })
}

fn of_the_catchment(name: &str) -> Option<(DataType, Body)> {
    Some(match name {
        "pg_table_is_visible" => (Boolean, |own, arguments| {
            let class = own.model.classes().find(|(own, ..)| Some(*own) == oid(arguments));
            Ok(json!(class.map(|(_, schema, name)| own.is_visible(schema, name))))
        }),
        "to_regclass" => (Int32, |own, arguments| Ok(json!(own.class_named(arguments)))),
        "regclass" => (Int32, |own, arguments| found(own.class_named(arguments), arguments, "42P01")),
        "regclass_name" => (Utf8, |own, arguments| Ok(json!(oid(arguments).and_then(|oid| own.class_name(oid))))),
        "to_regnamespace" => (Int32, |own, arguments| Ok(json!(own.schema_named(arguments)))),
        "regnamespace" => (Int32, |own, arguments| found(own.schema_named(arguments), arguments, "3F000")),
        "regnamespace_name" => (Utf8, |own, arguments| {
            Ok(json!(own.model.schemas.iter().find(|(_, own)| Some(**own) == oid(arguments)).map(|(name, _)| quoted(name))))
        }),
        "pg_get_viewdef" => (Utf8, |own, arguments| {
            let oid = own.class_named(arguments);
            Ok(json!(own.model.relations.iter().find(|view| Some(view.oid) == oid).and_then(|view| view.query.as_ref())))
        }),
        "pg_get_constraintdef" => (Utf8, |own, arguments| {
            let found = own.model.constraints().find(|(_, own)| Some(own.oid) == oid(arguments));
            Ok(json!(found.map(|(table, constraint)| table.constraint_sql(constraint))))
        }),
        "pg_get_indexdef" => (Utf8, |own, arguments| {
            let found = own.model.indexes().find(|(_, own)| Some(own.oid) == oid(arguments));
            Ok(json!(found.and_then(|(table, index)| match number(arguments, 1).and_then(|at| usize::try_from(at - 1).ok()) {
                Some(at) => Some(quoted(&table.columns[index.columns.get(at)? - 1].name)),
                None => Some(table.index_sql(index)),
            })))
        }),
        _ => return None,
    })
}

pub(super) fn exists(name: &str) -> bool {
    // It is here for a client's query of the system tables, and is no part of the dialect.
    name != "json_build_object" && (of_the_server(name).is_some() || reads_the_model(name))
}

pub(super) fn reads_the_model(name: &str) -> bool {
    of_the_catchment(name).is_some()
}

pub(super) fn function(name: &str, context: &Arc<Context>) -> Option<ScalarUDF> {
    let (gives, body) = of_the_server(name).or_else(|| of_the_catchment(name))?;
    let signature = Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Stable);
    Some(Function { name: name.to_owned(), signature, gives, body, context: context.clone() }.into())
}

#[derive(derive_more::Debug)]
#[debug("{name}")]
struct Function {
    name: String,
    signature: Signature,
    gives: DataType,
    body: Body,
    context: Arc<Context>,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && Arc::ptr_eq(&self.context, &other.context)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Function {
    fn call(&self, arguments: Vec<ArrayRef>, count: usize) -> Result<ArrayRef> {
        let rows = match arguments.is_empty() {
            true => vec!["[]".to_owned(); count],
            false => json_rows(&RecordBatch::try_from_iter(arguments.into_iter().map(|values| ("", values)))?)?,
        };
        let result = |row: &String| {
            let arguments: Vec<Value> = serde_json::from_str(row).map_err(|error| Error::caused(ErrorKind::Internal, error))?;
            Ok(match (self.body)(&self.context, &arguments)? {
                Value::Null => None,
                Value::String(text) => Some(text),
                other => Some(other.to_string()),
            })
        };
        cast(&(Arc::new(rows.iter().map(result).collect::<Result<StringArray>>()?) as ArrayRef), &self.gives)
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.gives.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let arguments = call.args.iter().map(|values| values.to_array(call.number_rows)).collect::<Result<_, _>>()?;
        Ok(self.call(arguments, call.number_rows)?.into())
    }
}
