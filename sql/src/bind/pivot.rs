//! `PIVOT` with listed values, and `UNPIVOT`.

use std::collections::HashSet;

use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Operator, ident, lit};
use datafusion::sql::sqlparser::ast::{Expr as Sql, ExprWithAlias, Ident, NullInclusion, PivotValueSource};

use super::call::plain_arguments;
use super::expression::as_row;
use super::scope::{Allowed, Column, Scope};
use super::{Binder, Rows};
use crate::error::refuse;
use crate::syntax::{GROUP_BY, parts};
use crate::types::any_of;

/// The values of `(a, b)`, or the one value of anything else.
fn members(expr: &Sql) -> Vec<&Sql> {
    as_row(expr).unwrap_or(vec![expr])
}

/// A name for some constants, or some columns.
fn name_of(expr: &Sql) -> String {
    let one = |member: &Sql| match member {
        Sql::Nested(inner) => name_of(inner),
        Sql::Identifier(name) => name.value.clone(),
        Sql::Value(value) => value.value.clone().into_string().unwrap_or_else(|| value.to_string()),
        Sql::TypedString(typed) => typed.value.value.clone().into_string().unwrap_or_default(),
        other => other.to_string(),
    };
    Vec::from_iter(members(expr).into_iter().map(one)).join("_")
}

impl Binder<'_> {
    /// It groups by each column that it does not otherwise use, and has each aggregate once for each value.
    pub(super) fn pivot(&mut self, rows: Rows, calls: &[ExprWithAlias], by: &[Sql], values: &PivotValueSource) -> Result<Rows> {
        let PivotValueSource::List(values) = values else {
            refuse!("PIVOT needs its values listed, since they name its columns")
        };
        let listed = |call: &ExprWithAlias| matches!(&call.expr, Sql::Function(call) if parts(&call.name) == [GROUP_BY]);
        let (groups, calls): (Vec<_>, Vec<_>) = calls.iter().partition(|call| listed(call));
        let bind = |binder: &mut Self| {
            let (by, mut results) = (binder.exprs(by)?, Vec::new());
            for value in values {
                let wanted = binder.exprs(members(&value.expr))?;
                binder.scope().only_where = Some(binder.typer.compare_rows(by.clone(), Operator::IsNotDistinctFrom, wanted)?);
                for call in &calls {
                    let own =
                        call.alias.as_ref().map(|alias| alias.value.clone()).or((calls.len() > 1).then(|| call.expr.to_string()));
                    let name = [value.alias.as_ref().map_or_else(|| name_of(&value.expr), |alias| alias.value.clone())]
                        .into_iter()
                        .chain(own);
                    let result = binder.in_clause("PIVOT", Allowed { aggregates: true, ..Allowed::default() }, |binder| {
                        binder.expr(&call.expr)
                    })?;
                    results.push((Column::named(Vec::from_iter(name).join("_")), result));
                }
            }
            let used = HashSet::<String>::from_iter(
                binder.scope().aggregates.iter().flat_map(|(_, call)| call.column_refs()).map(|column| column.name.clone()),
            );
            let kept = match groups.first().map(|call| &call.expr) {
                Some(Sql::Function(call)) => {
                    let values = plain_arguments(&call.args).unwrap_or_default().into_iter().map(|value| binder.unnamed(value));
                    values.collect::<Result<Vec<_>>>()?.concat()
                }
                _ => Vec::from_iter(
                    rows.visible()
                        .filter(|column| !used.contains(&column.id))
                        .map(|column| (Column::named(&column.name), column.expr())),
                ),
            };
            let mut groups = binder.groups_of(kept.iter().map(|(_, value)| value.clone()).collect())?;
            for (_, result) in &mut results {
                *result = binder.over_groups(result.clone(), &mut groups)?;
            }
            let plan = binder.grouped(rows.plan.clone(), groups)?;
            binder.with_columns(&Rows { plan, columns: vec![], order: vec![] }, [kept, results].concat())
        };
        Ok(self.within(Scope::new(rows.columns.clone(), "PIVOT"), bind)?.0)
    }

    /// The names and the values are lists, which are unnested side by side.
    pub(super) fn unpivot(
        &mut self,
        rows: Rows,
        value: &Sql,
        name: &Ident,
        from: &[ExprWithAlias],
        nulls: Option<&NullInclusion>,
    ) -> Result<Rows> {
        let bind = |binder: &mut Self| from.iter().map(|item| binder.exprs(members(&item.expr))).collect::<Result<Vec<_>>>();
        let (sources, outputs) = (self.within(Scope::new(rows.columns.clone(), "UNPIVOT"), bind)?.0, members(value));
        if sources.iter().any(|source| source.len() != outputs.len()) {
            refuse!("each item of UNPIVOT needs {} column(s), one for each of {value}", outputs.len());
        }
        let spelt = |(item, source): (&ExprWithAlias, &Vec<Expr>)| {
            let own = source
                .iter()
                .map(|value| rows.columns.iter().find(|column| column.expr() == *value).map(|column| column.name.as_str()));
            let own = own.collect::<Option<Vec<_>>>().map_or_else(|| name_of(&item.expr), |names| names.join("_"));
            lit(item.alias.as_ref().map_or(own, |alias| alias.value.clone()))
        };
        let mut lists = vec![(name.value.clone(), Vec::from_iter(from.iter().zip(&sources).map(spelt)))];
        lists.extend(
            outputs
                .iter()
                .enumerate()
                .map(|(at, output)| (name_of(output), sources.iter().map(|source| source[at].clone()).collect())),
        );
        let is_kept = |column: &&Column| {
            !sources.iter().flatten().any(|source| source.column_refs().iter().any(|used| used.name == column.id))
        };
        let (mut columns, mut series) =
            (Vec::from_iter(rows.visible().filter(is_kept).map(|column| Column { table: None, ..column.clone() })), Vec::new());
        for (name, items) in lists {
            let (items, _) = self.typer.unify(items, "UNPIVOT")?;
            let id = self.id_for(&name, &items[0])?;
            series.push((id.clone(), self.typer.builtin("make_array", items, None)?));
            columns.push(Column { id, ..Column::named(name) });
        }
        let has_a_value = any_of(series[1..].iter().map(|(id, _)| ident(id).is_not_null()).collect());
        let plan = self.unnested(rows.plan, series)?;
        Ok(Rows {
            plan: self.filter(plan, (nulls != Some(&NullInclusion::IncludeNulls)).then_some(has_a_value))?,
            columns,
            order: vec![],
        })
    }
}
