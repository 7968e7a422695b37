//! SQL over the catchment's tables, as a step of a trickle.

use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use millpond_sql::{Query, Table, TableName};

use super::compile::Setting;
use super::{Reference, Relation, Scope, SqlText, check_size, named, narrowed};
use crate::error::{Error, Result, fail};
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

impl Setting<'_> {
    /// `next` is the position among the inputs of the next table that is read.
    fn plan(&self, text: &SqlText, earlier: Option<&(&str, Relation)>, next: &mut usize) -> Result<LogicalPlan> {
        let (query, mut tables) = (Query::parse(self.session, &text.sql, &[])?, Vec::new());
        if let Some((alias, _)) = earlier.filter(|(alias, _)| !references(&query).iter().any(|name| name.is_alias(alias))) {
            fail!(Plan, "the query does not read {alias}, the result of the earlier steps");
        }
        let mut unseen = Vec::new();
        for (at, name) in references(&query).iter().enumerate() {
            let meaning = text.meanings.get(at);
            let table = match (earlier, meaning.and_then(|meaning| meaning.view.as_ref())) {
                (Some((alias, rows)), _) if name.is_alias(alias) => Table { plan: rows.under_own_names()?, key: None },
                (_, Some(view)) => {
                    let in_view =
                        |error: Error| error.within(format_args!("the view {name}")).at_line(Some(query.table_lines()[at]));
                    Table { plan: self.plan(view, None, next).map_err(in_view)?, key: None }
                }
                _ => {
                    let input = std::mem::replace(next, *next + 1);
                    Table { plan: scan_input(input, &self.inputs[input].1)?, key: checked_key(&self.inputs[input].1) }
                }
            };
            let whole = table.plan.schema().clone();
            let seen = meaning.and_then(|own| own.table.as_ref());
            let table = seen.into_iter().try_fold(table, |table, (_, seen)| narrowed(table, seen))?;
            let names = whole.fields().iter().map(|field| field.name());
            unseen.extend(names.filter(|own| !table.plan.schema().has_column_with_unqualified_name(own)).cloned());
            tables.push(table);
        }
        let plan =
            query.plan(self.session, &tables, self.queries.replace(self.queries.get() + 1)).map_err(
                |error| match Error::from(error) {
                    error if error.sqlstate() == "42703" && !unseen.is_empty() => error.followed_by(format_args!(
                        "; to read a column that is newer than the view ({}), replace the view",
                        unseen.join(", ")
                    )),
                    error => error,
                },
            )?;
        if text.meanings.iter().any(|meaning| meaning.view.is_some()) {
            check_size(&plan)?;
        }
        named(plan, &text.columns)
    }
}

impl<'a> Relation<'a> {
    /// `earlier` is the output of the preceding steps, with the alias by which the query names it. `first` is the position among
    /// the inputs of the first table that the query names.
    pub(super) fn query(setting: &'a Setting<'a>, text: &SqlText, earlier: Option<(&str, Self)>, first: usize) -> Result<Self> {
        let mut next = first;
        let plan = setting.plan(text, earlier.as_ref(), &mut next)?;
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
