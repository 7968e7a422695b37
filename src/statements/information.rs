//! What SQL can ask about the catchment itself: `DESCRIBE`, `SHOW TABLES` and `information_schema`.

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema};
use datafusion::dataframe::DataFrame;
use futures::future::BoxFuture;
use millpond_sql::{CATALOG, Reading, Relation, Statement, type_name};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::planner::scan_of;
use super::tables::kind_name;
use super::{Planner, explain};
use crate::condition::{Constraint, Rule};
use crate::definition::Reference;
use crate::error::{ErrorKind, Result, fail};
use crate::run::{Survey, ViewName};
use crate::storage::{Layout, Snapshot};
use crate::write::Rows;

pub(super) const INFORMATION_SCHEMA: &str = "information_schema";

/// A batch of these columns, from an iterator of tuples.
macro_rules! rows {
    ($($column:ident: $type:ty),+; $rows:expr) => {{
        #[derive(Serialize, Deserialize)]
        struct Row {
            $($column: $type),+
        }
        batch_of(Vec::from_iter($rows.into_iter().map(|($($column,)+)| Row { $($column: $column.into()),+ })))
    }};
}

fn batch_of<T: Serialize + DeserializeOwned>(rows: Vec<T>) -> Result<RecordBatch> {
    Rows::from_structs(&rows).in_hand(None)
}

struct Column {
    name: String,
    sql_type: Option<String>,
    is_nullable: &'static str,
    key: Option<String>,
    default: Option<String>,
}

fn described(schema: &Schema, layout: Option<&Layout>) -> Vec<Column> {
    let (options, key) = (layout.map(|own| &own.options), layout.and_then(Layout::key_names).unwrap_or_default());
    let has = |rule: Rule| options.iter().flat_map(|own| &own.constraints).any(|own| own.rule == rule);
    let column = |field: &FieldRef| {
        let name = field.name().clone();
        let role = key.contains(&name).then_some("PRI").or(has(Rule::Unique(vec![name.clone()])).then_some("UNI"));
        Column {
            sql_type: (!field.data_type().is_null()).then(|| type_name(field.data_type())),
            is_nullable: if has(Rule::NotNull(name.clone())) { "NO" } else { "YES" },
            key: role.map(str::to_owned),
            default: options.and_then(|own| own.defaults.get(&name).cloned()),
            name,
        }
    };
    schema.fields().iter().map(column).collect()
}

/// The tables and views of every line, in order.
fn relations(survey: &Survey) -> Vec<(ViewName, Relation, &Snapshot)> {
    let mut all = Vec::new();
    for own in &survey.lines {
        let names = own.state.shown().map(|(name, _)| name).chain(own.state.views.keys());
        all.extend(std::collections::BTreeSet::from_iter(names).into_iter().map(|table| {
            let kind =
                own.state.views.get(table).map_or(Relation::Table, |view| {
                    if view.is_materialized { Relation::MaterializedView } else { Relation::View }
                });
            (ViewName { pond: own.name.clone(), table: table.clone() }, kind, &*own.state)
        }));
    }
    all
}

/// Each table's key, `UNIQUE` and `CHECK` constraints: its name, its type and its rule.
fn constraints(survey: &Survey) -> Vec<(ViewName, String, &'static str, Rule)> {
    let mut all = Vec::new();
    for (name, _, state) in relations(survey) {
        let Some(table) = state.tables.get(&name.table) else { continue };
        let key = table.layout.key_names().filter(|key| !key.is_empty());
        all.extend(key.map(|key| (name.clone(), format!("{}_pkey", name.table), "PRIMARY KEY", Rule::Unique(key))));
        for Constraint { name: own, rule } in
            table.layout.options.constraints.iter().filter(|own| !matches!(own.rule, Rule::NotNull(_)))
        {
            all.push((name.clone(), own.clone(), if matches!(rule, Rule::Check(_)) { "CHECK" } else { "UNIQUE" }, rule.clone()));
        }
    }
    all
}

impl Planner {
    /// Any statement that only reads, but for the `EXPLAIN` of a write, which needs a run.
    pub(crate) fn read(mut self, reading: Reading) -> BoxFuture<'static, Result<DataFrame>> {
        Box::pin(async move {
            let columns = match reading {
                Reading::Query(query) => return self.frame(&query).await,
                Reading::Explain { subject, analyzes } => {
                    let Statement::Read(subject) = *subject else { fail!(Plan, "only a run can explain that statement") };
                    let session = self.session.clone();
                    return Ok(DataFrame::new(
                        session,
                        lines_of(&explain::of_query(self.read(subject).await?, analyzes).await?)?,
                    ));
                }
                Reading::Tables(pond) => {
                    let survey = self.survey().await?;
                    let only = pond.map(|pond| survey.line_meant_by(&pond).map_or(pond.clone(), |own| own.name.clone()));
                    let all =
                        relations(&survey).into_iter().filter(|(name, ..)| only.as_ref().is_none_or(|only| *only == name.pond));
                    let rows = rows!(pond: String, name: String, kind: String; all.map(|(name, kind, _)| (name.pond, name.table, kind_name(kind))));
                    return Ok(self.into_frame(scan_of(rows?)?));
                }
                Reading::DescribeQuery(query) => described(self.plan(&query, &[], None).await?.schema().as_arrow(), None),
                Reading::Describe(written) => {
                    let reference = self.meant_by(Reference::from(&written)).await?;
                    let (schema, pinned) = (self.columns(&reference).await?, self.pin(&reference).await?);
                    described(&schema, pinned.state.tables.get(&reference.table).map(|table| &*table.layout))
                }
            };
            let columns = columns.into_iter().map(|own| (own.name, own.sql_type, own.is_nullable, own.key, own.default));
            let rows = rows!(column_name: String, column_type: Option<String>, null: String, key: Option<String>, default: Option<String>; columns);
            Ok(self.into_frame(scan_of(rows?)?))
        })
    }

    /// A row for each line of a plan.
    pub(crate) fn lines(self, text: &str) -> Result<DataFrame> {
        Ok(self.into_frame(lines_of(text)?))
    }

    /// One of the tables of `information_schema`.
    pub(super) fn information<'a>(&'a self, table: &'a str) -> BoxFuture<'a, Result<RecordBatch>> {
        Box::pin(async move {
            let survey = self.survey().await?;
            let (all, declared) = (relations(&survey).into_iter(), || constraints(&survey).into_iter());
            match &*table.to_lowercase() {
                "schemata" => {
                    rows!(catalog_name: String, schema_name: String; survey.lines.iter().map(|own| (CATALOG, own.name.clone())))
                }
                "tables" => {
                    let kind_of =
                        |kind| if kind == Relation::Table { "BASE TABLE".to_owned() } else { kind_name(kind).to_uppercase() };
                    let all = all.map(|(name, kind, _)| (CATALOG, name.pond, name.table, kind_of(kind)));
                    rows!(table_catalog: String, table_schema: String, table_name: String, table_type: String; all)
                }
                "views" => {
                    let all = survey
                        .views()
                        .map(|(name, view)| (CATALOG, name.pond, name.table, view.sql.clone(), view.is_materialized));
                    rows!(table_catalog: String, table_schema: String, table_name: String, view_definition: String, is_materialized: bool; all)
                }
                "view_table_usage" => {
                    let reads = |(view, _): (ViewName, _)| {
                        let sources = std::collections::BTreeSet::from_iter(survey.sources(&view)).into_iter();
                        sources.map(move |source| (view.pond.clone(), view.table.clone(), source.pond, source.table))
                    };
                    rows!(view_schema: String, view_name: String, table_schema: String, table_name: String; survey.views().flat_map(reads))
                }
                "columns" => {
                    let all = self.all_columns(&survey).await?.into_iter();
                    let all = all.map(|(name, at, own)| {
                        (CATALOG, name.pond, name.table, own.name, at, own.default, own.is_nullable, own.sql_type)
                    });
                    rows!(table_catalog: String, table_schema: String, table_name: String, column_name: String, ordinal_position: i64,
                        column_default: Option<String>, is_nullable: String, data_type: Option<String>; all)
                }
                "table_constraints" => {
                    let all = declared().map(|(name, own, kind, _)| (name.pond.clone(), own, name.pond, name.table, kind));
                    rows!(constraint_schema: String, constraint_name: String, table_schema: String, table_name: String, constraint_type: String; all)
                }
                "key_column_usage" => {
                    let all = declared().flat_map(|(name, own, _, rule)| {
                        let columns = rule.columns().to_vec().into_iter().zip(1_i64..);
                        columns.map(move |(column, at)| {
                            (name.pond.clone(), own.clone(), name.pond.clone(), name.table.clone(), column, at)
                        })
                    });
                    rows!(constraint_schema: String, constraint_name: String, table_schema: String, table_name: String, column_name: String,
                        ordinal_position: i64; all)
                }
                "check_constraints" => {
                    let all = declared().filter_map(|(name, own, _, rule)| {
                        if let Rule::Check(check) = rule {
                            Some((name.pond.clone(), own, check, name.pond, name.table))
                        } else {
                            None
                        }
                    });
                    rows!(constraint_schema: String, constraint_name: String, check_clause: String, table_schema: String, table_name: String; all)
                }
                _ => fail!(
                    Plan,
                    "{INFORMATION_SCHEMA} has no {table}, only schemata, tables, views, view_table_usage, columns, table_constraints, \
                     key_column_usage and check_constraints"
                ),
            }
        })
    }

    /// A view that does not plan has none.
    async fn all_columns(&self, survey: &Survey) -> Result<Vec<(ViewName, i64, Column)>> {
        let mut all = Vec::new();
        for (name, _, state) in relations(survey) {
            let layout = state.tables.get(&name.table).map(|table| &*table.layout);
            let schema = match (layout, state.views.get(&name.table)) {
                (Some(layout), _) => crate::write::columns_of(layout),
                (None, None) => continue,
                (None, Some(view)) => {
                    match Self::outside(&self.engine, survey.pins(&self.engine)).view(view, Some(&name.pond)).await {
                        Err(error) if matches!(error.kind(), ErrorKind::Plan | ErrorKind::Missing | ErrorKind::Limit) => continue,
                        plan => plan?.schema().inner().clone(),
                    }
                }
            };
            all.extend((1..).zip(described(&schema, layout)).map(|(at, column)| (name.clone(), at, column)));
        }
        Ok(all)
    }
}

fn lines_of(text: &str) -> Result<datafusion::logical_expr::LogicalPlan> {
    scan_of(rows!(plan: String; text.lines().map(|line| (line,)))?)
}
