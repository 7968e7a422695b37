//! SQL over the catchment's tables: as a plain query, and as a step of a trickle.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::dataframe::DataFrame;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection};
use millpond_sql::{Query, Table, TableName};

use super::compile::Setting;
use super::{Reference, Relation, Scope};
use crate::error::{Result, fail};
use crate::plan::{keys, scan_input};
use crate::storage::{Kind, Layout, STAMP, Stamps};

impl From<&TableName> for Reference {
    fn from(TableName { pond, table }: &TableName) -> Self {
        Self { pond: pond.clone(), table: table.clone() }
    }
}

/// The tables that a query names, as it spells them.
pub(crate) fn references(query: &Query) -> Vec<Reference> {
    query.tables().iter().map(Reference::from).collect()
}

/// An append table's stamps are hidden from a query that does not name them.
pub(crate) fn stamps(query: &Query) -> Stamps {
    if query.names_column(STAMP) { Stamps::Shown } else { Stamps::Hidden }
}

/// A table's key, if every write enforces it.
pub(crate) fn checked_key(layout: &Layout) -> Option<Vec<usize>> {
    layout.key.clone().filter(|_| layout.kind == Kind::Merge)
}

/// A table's rows, and its [`checked_key`].
type KeyedSource = (Arc<dyn TableProvider>, Option<Vec<usize>>);

/// `tables` are those of [`references`], in order.
pub(crate) fn plan_query(query: &Query, session: SessionState, tables: Vec<KeyedSource>) -> Result<DataFrame> {
    let table = |(rows, key)| Ok(Table { plan: LogicalPlanBuilder::scan("rows", provider_as_source(rows), None)?.build()?, key });
    let plan = query.plan(&session, &tables.into_iter().map(table).collect::<Result<Vec<_>>>()?, 0)?;
    Ok(DataFrame::new(session, plan))
}

impl<'a> Relation<'a> {
    /// `earlier` is the output of the preceding steps, with the alias by which the query names it. `first` is the position among
    /// the inputs of the first table that the query names.
    pub(super) fn query(setting: &'a Setting<'a>, sql: &str, earlier: Option<(&str, Self)>, first: usize) -> Result<Self> {
        let (query, mut tables, mut next) = (Query::parse(setting.session, sql, &[])?, Vec::new(), first);
        if let Some((alias, _)) =
            earlier.as_ref().filter(|(alias, _)| !references(&query).iter().any(|name| name.is_alias(alias)))
        {
            fail!(Plan, "the query does not read the rows so far, which are called {alias}");
        }
        for name in references(&query) {
            tables.push(match &earlier {
                Some((alias, rows)) if name.is_alias(alias) => Table { plan: rows.under_own_names()?, key: None },
                _ => {
                    let layout = &setting.inputs[next].1;
                    next += 1;
                    Table { plan: scan_input(next - 1, layout)?, key: checked_key(layout) }
                }
            });
        }
        let plan = query.plan(setting.session, &tables, setting.queries.replace(setting.queries.get() + 1))?;
        let (names, unique) = (plan.schema().columns(), keys(&plan));
        let tables = earlier.map_or(0, |(_, rows)| rows.scope.tables) + next - first;
        let rows = Self {
            session: setting.session,
            ids: &setting.ids,
            plan,
            scope: Scope { columns: vec![], keys: vec![], keys_are_checked: false, tables },
        };
        let columns = names.into_iter().map(|name| (rows.new_column(&name.name, vec![]), Expr::Column(name))).collect();
        let mut rows = rows.project(columns)?;
        rows.scope.keys =
            unique.iter().map(|key| key.iter().map(|&column| rows.scope.columns[column].id.clone()).collect()).collect();
        Ok(rows)
    }

    fn under_own_names(&self) -> Result<LogicalPlan> {
        self.scope.check_names()?;
        let list = self.scope.visible().map(|column| column.expr().alias(&column.name)).collect();
        Ok(LogicalPlan::Projection(Projection::try_new(list, self.plan.clone().into())?))
    }
}
