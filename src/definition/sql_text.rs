//! A query in a definition, with the plain views that it reads inlined.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use millpond_sql::{Query, Table};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Reference, references};
use crate::error::{Result, fail};
use crate::storage::{StoredView, ViewSource};

/// How many views one query may read, directly or not, and how many nodes its plan may have with them.
pub(crate) const MOST_INLINED: usize = 128;
const MOST_NODES: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SqlText {
    pub(crate) sql: String,
    /// The names that its first columns are given.
    pub(crate) columns: Vec<String>,
    /// For each of its [`references`]. It is empty if each means the table of that name, with all its columns.
    pub(crate) meanings: Vec<Meaning>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Meaning {
    /// In a stored view: the table as it is stored, and the only columns of it that the view sees.
    pub(crate) table: Option<(String, Vec<String>)>,
    /// If that is a plain view.
    pub(crate) view: Option<SqlText>,
}

/// Is given each table that is read, and whether SQL spells its name. It may give back the view that this turns out to be.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Reference, bool) -> Option<SqlText>;

impl From<String> for SqlText {
    fn from(sql: String) -> Self {
        Self { sql, ..Self::default() }
    }
}

impl ViewSource {
    /// `home` is what the reader calls the view's pond.
    pub(crate) fn reference(&self, home: Option<&str>) -> Reference {
        Reference { pond: self.pond.as_deref().or(home).map(str::to_owned), table: self.table.clone() }
    }
}

impl SqlText {
    pub(crate) fn of(view: &StoredView, home: Option<&str>) -> Self {
        let meaning =
            |own: &ViewSource| Meaning { table: Some((own.reference(home).to_string(), own.columns.clone())), view: None };
        Self { sql: view.sql.clone(), columns: view.columns.clone(), meanings: view.reads.iter().map(meaning).collect() }
    }

    pub(super) fn is_plain(&self) -> bool {
        self.columns.is_empty() && self.meanings.is_empty()
    }

    pub(super) fn forget_columns(&mut self) {
        for Meaning { table, view } in &mut self.meanings {
            table.iter_mut().for_each(|(_, columns)| columns.clear());
            view.iter_mut().for_each(Self::forget_columns);
        }
    }

    /// `alias` is the name of the rows so far, which are no table.
    pub(super) fn visit(&mut self, session: &SessionState, alias: Option<&str>, visit: Visit) -> Result<()> {
        let names = references(&Query::parse(session, &self.sql, &[])?);
        for (at, written) in names.iter().enumerate().filter(|(_, name)| !alias.is_some_and(|alias| name.is_alias(alias))) {
            let view = match self.meanings.get_mut(at) {
                Some(Meaning { view: Some(view), .. }) => view.visit(session, None, visit).map(|()| None)?,
                Some(Meaning { table: Some((name, _)), .. }) => visit(Reference::parse(name)?, false),
                _ => visit(written.clone(), true),
            };
            if view.is_some() {
                self.meanings.resize(names.len(), Meaning::default());
                self.meanings[at].view = view;
            }
        }
        Ok(())
    }

    /// Its part of a fingerprint.
    pub(super) fn canonical(&self, session: &SessionState) -> Result<Value> {
        let query = Query::parse(session, &self.sql, &[])?.to_string();
        if self.is_plain() {
            return Ok(query.into());
        }
        let meaning = |Meaning { table, view }: &Meaning| {
            Ok(json!([table, view.as_ref().map(|view| view.canonical(session)).transpose()?]))
        };
        Ok(json!([query, self.columns, self.meanings.iter().map(meaning).collect::<Result<Vec<_>>>()?]))
    }
}

/// A table with only those of its columns that have one of these names.
pub(crate) fn narrowed(table: Table, names: &[String]) -> Result<Table> {
    let (columns, is_among) =
        (table.plan.schema().columns(), |own: &str| names.iter().any(|name| name.to_lowercase() == own.to_lowercase()));
    let kept = Vec::from_iter((0..columns.len()).filter(|&at| is_among(&columns[at].name)));
    if kept.len() == columns.len() {
        return Ok(table);
    }
    let key = table.key.and_then(|key| key.iter().map(|column| kept.iter().position(|own| own == column)).collect());
    let list = kept.into_iter().map(|at| Expr::Column(columns[at].clone())).collect();
    Ok(Table { plan: LogicalPlan::Projection(Projection::try_new(list, table.plan.into())?), key })
}

/// A view's rows, with these names for its first columns.
pub(crate) fn named(plan: LogicalPlan, names: &[String]) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    if names.is_empty() {
        return Ok(plan);
    } else if names.len() > columns.len() {
        fail!(Plan, "the query has {} column(s), and is given {} names for them", columns.len(), names.len());
    }
    let item = |(at, column): (usize, datafusion::common::Column)| {
        Expr::Column(column.clone()).alias(names.get(at).unwrap_or(&column.name))
    };
    Ok(LogicalPlan::Projection(Projection::try_new(columns.into_iter().enumerate().map(item).collect(), plan.into())?))
}

/// A view that is read twice is planned once, so a plan can double with each view and still be quick to build.
pub(crate) fn check_size(plan: &LogicalPlan) -> Result<()> {
    let mut nodes = 0;
    let count = |_: &LogicalPlan| {
        nodes += 1;
        Ok(if nodes > MOST_NODES { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    if millpond_sql::with_ample_stack(|| plan.apply(count))? == TreeNodeRecursion::Stop {
        return Err(too_many_views());
    }
    Ok(())
}

pub(crate) fn too_many_views() -> crate::Error {
    crate::error::error!(Limit, "a query may inline at most {MOST_INLINED} views, with {MOST_NODES} steps; materialize some")
}
