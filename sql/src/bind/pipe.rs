//! The steps that follow `|>`. Each is a clause of a query over the rows so far.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    ExprWithAliasAndOrderBy, GroupByExpr, OrderByKind, PipeOperator, SelectItem, SetOperator, TableAlias,
};

use super::select::Select;
use super::{Binder, Rows};
use crate::error::{excerpt, refuse};

impl Binder<'_> {
    pub(super) fn piped(&mut self, rows: Rows, step: &PipeOperator) -> Result<Rows> {
        // A step that keeps the columns keeps their tables too.
        let keeping = |binder: &mut Self, select: Select| {
            let mut own = binder.selected(rows.clone(), &select)?;
            own.columns.iter_mut().zip(rows.visible()).for_each(|(own, before)| own.table.clone_from(&before.table));
            Ok(own)
        };
        let (operator, quantifier, queries) = match step {
            PipeOperator::Where { expr } => return keeping(self, Select { filter: Some(expr), ..Select::default() }),
            PipeOperator::OrderBy { exprs } => {
                return keeping(self, Select { order: Some(&OrderByKind::Expressions(exprs.clone())), ..Select::default() });
            }
            PipeOperator::Extend { exprs } => {
                return keeping(
                    self,
                    Select { items: &[&[SelectItem::Wildcard(Default::default())], &exprs[..]].concat(), ..Select::default() },
                );
            }
            PipeOperator::Select { exprs } => return self.selected(rows, &Select { items: exprs, ..Select::default() }),
            PipeOperator::Limit { expr, offset } => {
                let (skip, fetch) = (self.count(offset.as_ref())?, self.count(Some(expr))?);
                return self.limited(rows, skip, fetch);
            }
            PipeOperator::As { alias } => {
                return self.aliased(rows, Some(&TableAlias { explicit: true, name: alias.clone(), columns: vec![], at: None }));
            }
            PipeOperator::Aggregate { full_table_exprs, group_by_expr } => {
                let item = |item: &ExprWithAliasAndOrderBy| match item.expr.alias.clone() {
                    Some(alias) => SelectItem::ExprWithAlias { expr: item.expr.expr.clone(), alias },
                    None => SelectItem::UnnamedExpr(item.expr.expr.clone()),
                };
                let items = Vec::from_iter(group_by_expr.iter().chain(full_table_exprs).map(item));
                let groups = GroupByExpr::Expressions(group_by_expr.iter().map(|item| item.expr.expr.clone()).collect(), vec![]);
                return self.selected(rows, &Select { items: &items, groups: Some(&groups), ..Select::default() });
            }
            PipeOperator::Join(join) => return self.join(rows, join),
            PipeOperator::Union { set_quantifier, queries } => (SetOperator::Union, set_quantifier, queries),
            PipeOperator::Intersect { set_quantifier, queries } => (SetOperator::Intersect, set_quantifier, queries),
            PipeOperator::Except { set_quantifier, queries } => (SetOperator::Except, set_quantifier, queries),
            other => refuse!("|> {} is not supported", excerpt(other)),
        };
        queries.iter().try_fold(rows, |rows, query| {
            self.query(query).and_then(|other| self.combined(operator, *quantifier, vec![rows, other]))
        })
    }
}
