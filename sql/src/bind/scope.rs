//! What a name means.
//!
//! It is looked for among the columns of its own query, then among those of each query around that, and last among the aliases
//! of its own select list. In each place it matches in any letter case, unless something there has just its spelling.

use datafusion::common::ExprSchema;
use datafusion::common::TableReference;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, SortExpr, ident};
use datafusion::sql::sqlparser::ast::{self, Ident, NamedWindowDefinition};

use super::Binder;
use crate::error::{excerpt, mistake, over_limit, refuse};
use crate::syntax::{closest, is_named};

#[derive(Clone)]
pub(super) struct Column {
    pub(super) name: String,
    pub(super) id: String,
    /// What can stand before its name.
    pub(super) table: Option<TableReference>,
    /// The table that a query's result shows it as being from.
    pub(super) label: Option<TableReference>,
    /// What PostgreSQL would call it, if its author gave it no name. It goes by these too.
    pub(super) synonyms: Vec<String>,
    /// One side's copy of a key that a join shows once, which only a qualified name reaches.
    pub(super) is_hidden: bool,
}

impl Column {
    /// One that is yet to be given its id.
    pub(super) fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), id: String::new(), table: None, label: None, synonyms: vec![], is_hidden: false }
    }

    pub(super) fn expr(&self) -> Expr {
        ident(&self.id)
    }

    pub(super) fn is_visible(&self) -> bool {
        !self.is_hidden
    }

    pub(super) fn qualified(&self) -> String {
        self.table.as_ref().map_or_else(|| self.name.clone(), |table| format!("{}.{}", table.table(), self.name))
    }
}

/// The columns of the table that these names, or this one, mean.
pub(super) fn of_table<'c>(columns: &'c [Column], path: &[&str]) -> Vec<&'c Column> {
    let (pond, table) = match path {
        [table] => (None, table),
        [pond, table] => (Some(pond), table),
        _ => return vec![],
    };
    let is_in_pond = |own: &TableReference| pond.is_none_or(|pond| own.schema().is_some_and(|own| is_named(pond, own)));
    let candidates = columns.iter().filter(|column| column.table.as_ref().is_some_and(is_in_pond));
    closest(table, candidates, |column| column.table.as_ref().map_or("", TableReference::table))
}

/// The one of some columns that has a name.
pub(super) fn only<'c>(name: &str, columns: impl IntoIterator<Item = &'c Column>) -> Result<Option<&'c Column>> {
    let columns = Vec::from_iter(columns);
    let mut found = closest(name, columns.iter().copied(), |column| &column.name);
    if found.is_empty() {
        found.extend(columns.into_iter().filter(|column| column.synonyms.iter().any(|own| is_named(name, own))));
    }
    found.dedup_by_key(|column| &column.id);
    match found[..] {
        [] => Ok(None),
        [column] => Ok(Some(column)),
        [first, second, ..] => {
            refuse!("the column {name} is ambiguous: it could be {} or {}", first.qualified(), second.qualified())
        }
    }
}

/// The one of some columns that a bare name means.
pub(super) fn bare<'c>(name: &str, columns: &'c [Column]) -> Result<Option<&'c Column>> {
    only(name, columns.iter().filter(|column| column.is_visible()))
}

pub(super) fn unknown<'c>(name: &str, columns: impl IntoIterator<Item = &'c Column>) -> DataFusionError {
    const MOST_LISTED: usize = 30;
    let mut known = Vec::from_iter(columns.into_iter().filter(|column| column.is_visible()).map(Column::qualified));
    known.splice(known.len().min(MOST_LISTED).., (known.len() > MOST_LISTED).then(|| "and more".to_owned()));
    let error = match known.is_empty() {
        true => mistake!("there is no column {}; text is written in single quotes", excerpt(name)),
        false => mistake!("there is no column {}; the columns are {}", excerpt(name), known.join(", ")),
    };
    crate::error::coded("42703", error)
}

/// The calls that span rows, and that a clause may hold.
#[derive(Clone, Copy, Default)]
pub(super) struct Allowed {
    pub(super) aggregates: bool,
    pub(super) windows: bool,
    pub(super) series: bool,
}

/// One `SELECT`, or the tables to the left of one in its `FROM`.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) columns: Vec<Column>,
    /// Whether a subquery has referred to one of its columns.
    pub(super) is_used: bool,
    /// Whether every other scope comes first, as for a table's neighbours without `LATERAL`.
    pub(super) is_last_resort: bool,
    pub(super) aliases: Vec<(String, Option<ast::Expr>)>,
    /// Whether an alias hides a column here, outside any aggregate.
    pub(super) prefers_aliases: bool,
    pub(super) named_windows: Vec<NamedWindowDefinition>,
    /// The order of the rows that it reads.
    pub(super) order: Vec<SortExpr>,
    /// Whether it has a `GROUP BY`, after which that order is lost.
    pub(super) is_grouped: bool,
    /// The clause that is being bound, for a message.
    pub(super) clause: &'static str,
    pub(super) allowed: Allowed,
    /// A condition on the rows of every aggregate.
    pub(super) only_where: Option<Expr>,
    /// The calls that have been met so far. Each is under the id of the column that has taken its place.
    pub(super) aggregates: Vec<(String, Expr)>,
    pub(super) groupings: Vec<(String, Vec<Expr>)>,
    pub(super) windows: Vec<(String, Expr)>,
    /// Lists, whose items are to become rows.
    pub(super) series: Vec<(String, Expr)>,
}

impl Scope {
    pub(super) fn new(columns: Vec<Column>, clause: &'static str) -> Self {
        Self { columns, clause, ..Self::default() }
    }

    /// The column that a path starts with, and how many of its names that took.
    pub(super) fn find(&self, path: &[&str]) -> Result<Option<(&Column, usize)>> {
        for qualifiers in [2, 1].into_iter().filter(|qualifiers| *qualifiers < path.len()) {
            if let Some(column) = only(path[qualifiers], of_table(&self.columns, &path[..qualifiers]))? {
                return Ok(Some((column, qualifiers + 1)));
            }
        }
        Ok(bare(path[0], &self.columns)?.map(|column| (column, 1)))
    }
}

impl Binder<'_> {
    pub(super) fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("an expression is bound within a scope")
    }

    /// Does some binding within a scope, and gives that back.
    pub(super) fn within<T>(&mut self, scope: Scope, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Scope)> {
        self.scopes.push(scope);
        let (bound, scope) = (bind(self), self.scopes.pop());
        Ok((bound?, scope.unwrap_or_default()))
    }

    /// Does some binding for one clause of the innermost scope.
    pub(super) fn in_clause<T>(
        &mut self,
        clause: &'static str,
        allowed: Allowed,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let before = (std::mem::replace(&mut self.scope().clause, clause), std::mem::replace(&mut self.scope().allowed, allowed));
        let bound = bind(self);
        (self.scope().clause, self.scope().allowed) = before;
        bound
    }

    /// The value that the first names of a path mean, and how many of them that took.
    pub(super) fn resolve(&mut self, written: &[Ident]) -> Result<(Expr, usize)> {
        let path = Vec::from_iter(written.iter().map(|name| name.value.as_str()));
        if let Some((_, variable)) = self.variables.iter().rfind(|(name, _)| is_named(name, path[0])) {
            return Ok((variable.clone(), 1));
        } else if let Some(resolve) = self.resolver {
            return resolve(written).map(|(id, used)| (ident(id), used));
        } else if self.scope().prefers_aliases
            && self.scope().allowed.aggregates
            && let Some(value) = self.alias(path[0])?
        {
            return Ok((value, 1));
        }
        let (own, mut levels) = (self.scopes.len() - 1, Vec::from_iter((0..self.scopes.len()).rev()));
        levels.sort_by_key(|&level| self.scopes[level].is_last_resort);
        for level in levels {
            if let Some((column, used)) = self.scopes[level].find(&path)? {
                let column = datafusion::common::Column::new_unqualified(&column.id);
                self.scopes[level].is_used |= level != own;
                let field = self.typer.field_from_column(&column)?.clone();
                return Ok((if level == own { Expr::Column(column) } else { Expr::OuterReferenceColumn(field, column) }, used));
            }
        }
        let value = self.alias(path[0])?;
        Ok((value.ok_or_else(|| unknown(&path.join("."), self.scopes.iter().rev().flat_map(|scope| &scope.columns)))?, 1))
    }

    /// The value of an item of the select list. Within that item its alias means nothing.
    fn alias(&mut self, name: &str) -> Result<Option<Expr>> {
        const MOST_REPEATED: usize = 20_000;
        let known = self.scope().aliases.iter().enumerate().filter(|(_, (_, expr))| expr.is_some());
        let Some(at) = closest(name, known, |(_, (alias, _))| alias).first().map(|(at, _)| *at) else { return Ok(None) };
        self.repeated += 1;
        if self.repeated > MOST_REPEATED {
            return Err(over_limit(format!("a query may use its aliases at most {MOST_REPEATED} times in all; use a subquery")));
        }
        let (written, preferred) = (self.scope().aliases[at].1.take(), std::mem::take(&mut self.scope().prefers_aliases));
        let value = written.as_ref().map(|written| self.expr(written)).transpose();
        (self.scope().aliases[at].1, self.scope().prefers_aliases) = (written, preferred);
        if let Ok(Some(value)) = &value
            && value.is_volatile()
        {
            refuse!("the alias {name} cannot be used again, since its value would differ; use a subquery");
        }
        value
    }
}
