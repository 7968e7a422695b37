//! The tables of a `FROM`.

use datafusion::common::{JoinType, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{FunctionArg, ObjectName, Spanned, TableAlias, TableFactor, TableWithJoins};

use super::call::argument;
use super::query::refuse_any;
use super::scope::Column;
use super::series::one_row;
use super::{Binder, Rows};
use crate::error::{excerpt, located, mistake, refuse};
use crate::nodes::columns_of;
use crate::syntax::{TableName, closest, parts};

impl Binder<'_> {
    pub(super) fn from(&mut self, from: &[TableWithJoins]) -> Result<Rows> {
        let Some((first, others)) = from.split_first() else { return one_row() };
        others.iter().try_fold(self.joined(first)?, |left, tables| {
            let right = self.beside(&left, &tables.relation, |binder| binder.joined(tables))?;
            self.join_on(left, right, JoinType::Inner, vec![])
        })
    }

    pub(super) fn joined(&mut self, tables: &TableWithJoins) -> Result<Rows> {
        let first = self.factor(&tables.relation).map_err(|error| located(error, || tables.relation.span()))?;
        tables.joins.iter().try_fold(first, |left, join| self.join(left, join).map_err(|error| located(error, || join.span())))
    }

    pub(super) fn factor(&mut self, factor: &TableFactor) -> Result<Rows> {
        let (rows, alias) = match factor {
            TableFactor::Table { name, alias, args: Some(args), with_ordinality, .. } => {
                (self.called(name, &args.args, *with_ordinality, alias.as_ref())?, alias)
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. } => {
                (self.called(name, args, *with_ordinality, alias.as_ref())?, alias)
            }
            TableFactor::UNNEST { alias, array_exprs, with_offset: false, with_ordinality, .. } => {
                (self.table_function("unnest", &Vec::from_iter(array_exprs), *with_ordinality, alias.as_ref())?, alias)
            }
            TableFactor::Table { name, alias, with_hints, version, with_ordinality, partitions, json_path, sample, .. } => {
                refuse_any(&[
                    ("TABLESAMPLE", sample.is_some()),
                    ("a version after a table's name", version.is_some()),
                    ("PARTITION after a table's name", !partitions.is_empty()),
                    ("a path after a table's name", json_path.is_some()),
                    ("WITH after a table's name", !with_hints.is_empty() || *with_ordinality),
                ])?;
                (self.table(&TableName::of(name)?)?, alias)
            }
            TableFactor::Derived { subquery, alias, sample, .. } => {
                refuse_any(&[("TABLESAMPLE", sample.is_some())])?;
                (self.query(subquery)?, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => (self.joined(table_with_joins)?, alias),
            TableFactor::Pivot { table, aggregate_functions, value_column, value_source, default_on_null, alias } => {
                refuse_any(&[("DEFAULT ON NULL", default_on_null.is_some())])?;
                (self.factor(table).and_then(|rows| self.pivot(rows, aggregate_functions, value_column, value_source))?, alias)
            }
            TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } => {
                (self.factor(table).and_then(|rows| self.unpivot(rows, value, name, columns, null_inclusion.as_ref()))?, alias)
            }
            other => refuse!("{} is not supported in FROM", excerpt(other)),
        };
        self.aliased(rows, alias.as_ref())
    }

    fn called(&mut self, name: &ObjectName, args: &[FunctionArg], is_numbered: bool, alias: Option<&TableAlias>) -> Result<Rows> {
        let value = |written| match argument(written)? {
            Some((None, value)) => Ok(value),
            _ => refuse!("{} cannot be an argument here", excerpt(written)),
        };
        self.table_function(
            &parts(name).join(".").to_lowercase(),
            &args.iter().map(value).collect::<Result<Vec<_>>>()?,
            is_numbered,
            alias,
        )
    }

    fn table(&mut self, name: &TableName) -> Result<Rows> {
        let cte = closest(&name.table, self.ctes.iter().rev(), |(own, _)| own).first().map(|(_, rows)| rows.clone());
        if let Some(rows) = cte.filter(|_| name.pond.is_none()) {
            // Each use has ids of its own.
            return self.with_columns(&rows, rows.visible().map(|column| (column.clone(), column.expr())).collect());
        }
        let table =
            self.tables.iter().find(|(own, _)| *own == name).ok_or_else(|| mistake!("{} cannot be read here", name.table))?.1;
        let mut rows = self.scanned(&table.plan)?;
        let own = match &name.pond {
            Some(pond) => TableReference::partial(pond.as_str(), name.table.as_str()),
            None => TableReference::bare(name.table.as_str()),
        };
        rows.columns.iter_mut().for_each(|column| column.table = Some(own.clone()));
        let ids = Vec::from_iter(rows.columns.iter().map(|column| column.id.clone()));
        self.keys
            .extend(table.key.as_ref().map(|key| [key.iter().filter_map(|&at| ids.get(at).cloned()).collect(), ids.clone()]));
        Ok(rows)
    }

    /// The rows of a plan whose columns have their authors' names.
    pub(super) fn scanned(&mut self, plan: &LogicalPlan) -> Result<Rows> {
        let (mut list, mut columns) = (Vec::new(), Vec::new());
        for (value, field) in columns_of(plan).into_iter().zip(plan.schema().fields()) {
            let id = self.names.fresh(field.name());
            self.typer.declare(&id, field.data_type().clone());
            list.push(value.alias(&id));
            columns.push(Column { id, ..Column::named(field.name()) });
        }
        Ok(Rows { plan: self.project(plan.clone(), list)?, columns, order: vec![] })
    }

    pub(super) fn aliased(&self, mut rows: Rows, alias: Option<&TableAlias>) -> Result<Rows> {
        let Some(alias) = alias else { return Ok(rows) };
        rows.columns.retain(Column::is_visible);
        if alias.columns.len() > rows.visible().count() {
            refuse!(
                "{} has {} column(s), and is given {} names for them",
                alias.name,
                rows.visible().count(),
                alias.columns.len()
            );
        }
        let visible = rows.columns.iter_mut().filter(|column| column.is_visible());
        visible.zip(&alias.columns).for_each(|(column, own)| (column.name, column.synonyms) = (own.name.value.clone(), vec![]));
        rows.columns.iter_mut().for_each(|column| column.table = Some(TableReference::bare(alias.name.value.as_str())));
        Ok(rows)
    }
}
