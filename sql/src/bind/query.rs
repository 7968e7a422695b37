//! A query: its common table expressions, its order and its limit.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, SortExpr, ident, lit};
use datafusion::sql::planner::NullOrdering;
use datafusion::sql::sqlparser::ast::{self, Cte, LimitClause, OrderByOptions, SetExpr, SetOperator, SetQuantifier};

use super::scope::Scope;
use super::select::Select;
use super::{Binder, Rows};
use crate::error::{mistake, refuse};
use crate::stack::with_stack;
use crate::syntax::is_named;
use crate::types::{common_type, decimal};

/// Each clause comes with whether it is there.
pub(super) fn refuse_any(clauses: &[(&str, bool)]) -> Result<()> {
    clauses.iter().find(|(_, is_there)| *is_there).map_or(Ok(()), |(clause, _)| Err(mistake!("{clause} is not supported")))
}

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Rows> {
        refuse_any(&[
            ("FOR JSON or FOR XML", query.for_clause.is_some()),
            ("FOR UPDATE or FOR SHARE", !query.locks.is_empty()),
            ("SETTINGS", query.settings.is_some()),
            ("FORMAT", query.format_clause.is_some()),
        ])?;
        let outer = self.ctes.len();
        let rows = with_stack(|| self.query_within(query));
        self.ctes.truncate(outer);
        rows
    }

    fn query_within(&mut self, query: &ast::Query) -> Result<Rows> {
        let outer = self.ctes.len();
        for (cte, is_recursive) in query.with.iter().flat_map(|with| with.cte_tables.iter().map(|cte| (cte, with.recursive))) {
            let name = &cte.alias.name.value;
            if self.ctes[outer..].iter().any(|(earlier, _)| earlier == name) {
                refuse!("two common table expressions are called {name}");
            }
            let rows = if is_recursive { self.recursive(cte)? } else { self.query(&cte.query)? };
            let rows = self.aliased(rows, Some(&cte.alias))?;
            self.ctes.push((name.clone(), rows));
        }
        let order = query.order_by.as_ref().map(|order| &order.kind);
        let rows = match &*query.body {
            SetExpr::Select(select) => self.select(select, order)?,
            body => {
                let rows = self.set(body)?;
                if order.is_some() { self.selected(rows, &Select { order, ..Select::default() })? } else { rows }
            }
        };
        let (skip, fetch) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit_by, .. }) if !limit_by.is_empty() => refuse!("LIMIT BY is not supported"),
            Some(LimitClause::LimitOffset { limit, offset, .. }) => (offset.as_ref().map(|offset| &offset.value), limit.as_ref()),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(offset), Some(limit)),
            None => (None, None),
        };
        let (skip, fetch) = (self.count(skip)?, self.count(fetch)?);
        let rows = match &query.fetch {
            None => self.limited(rows, skip, fetch)?,
            Some(ast::Fetch { percent: false, with_ties, quantity }) if fetch.is_none() => {
                let fetch = self.count(quantity.as_ref())?.unwrap_or(1);
                if *with_ties { self.with_ties(rows, skip, fetch)? } else { self.limited(rows, skip, Some(fetch))? }
            }
            Some(other) => refuse!("{other} is not supported here"),
        };
        query.pipe_operators.iter().try_fold(rows, |rows, step| self.piped(rows, step))
    }

    /// A number of rows. NULL is as if there were none.
    pub(super) fn count(&mut self, written: Option<&ast::Expr>) -> Result<Option<usize>> {
        let Some(written) = written else { return Ok(None) };
        let (value, _) = self.within(Scope::new(vec![], "LIMIT"), |binder| binder.expr(written))?;
        match self.typer.folded(self.typer.cast(value, &DataType::Int64)?).as_literal() {
            Some(ScalarValue::Int64(count)) if count.is_none_or(|count| count >= 0) => Ok(count.map(|count| count as usize)),
            _ => refuse!("LIMIT and OFFSET take constants that are not negative"),
        }
    }

    pub(super) fn limited(&self, rows: Rows, skip: Option<usize>, fetch: Option<usize>) -> Result<Rows> {
        if skip.or(fetch).is_none() {
            return Ok(rows);
        }
        Ok(Rows { plan: LogicalPlanBuilder::from(rows.sorted()).limit(skip.unwrap_or(0), fetch)?.build()?, ..rows })
    }

    /// The first rows, and any that are level with the last of them.
    fn with_ties(&mut self, rows: Rows, skip: Option<usize>, fetch: usize) -> Result<Rows> {
        if rows.order.is_empty() {
            refuse!("WITH TIES needs an ORDER BY");
        }
        let mut rank = WindowFunction::new(rank_udwf(), vec![]);
        rank.params.order_by = rows.order.clone();
        let (rank, last) = (Expr::from(rank), fetch.saturating_add(skip.unwrap_or(0)) as u64);
        let id = self.id_for("rank", &rank)?;
        let ranked = self.windowed(rows.plan, vec![(id.clone(), rank)])?;
        self.limited(Rows { plan: self.filter(ranked, Some(ident(id).lt_eq(lit(last))))?, ..rows }, skip, None)
    }

    /// NULL is above every value, unless the order or the session says otherwise.
    pub(super) fn sort(&self, value: Expr, options: &OrderByOptions) -> Result<SortExpr> {
        let is_ascending = options.asc != Some(false);
        let default = NullOrdering::from(self.typer.session.config_options().sql_parser.default_null_ordering.as_str());
        Ok(self.typer.key(value)?.sort(is_ascending, options.nulls_first.unwrap_or(default.nulls_first(is_ascending))))
    }

    /// One in a `WITH RECURSIVE`, which need not read itself.
    fn recursive(&mut self, cte: &Cte) -> Result<Rows> {
        let (name, query) = (&cte.alias.name.value, &cte.query);
        let is_bare = query.with.is_none() && query.order_by.is_none() && query.limit_clause.is_none();
        let (true, SetExpr::SetOperation { op: SetOperator::Union, left, right, set_quantifier }) = (is_bare, &*query.body)
        else {
            return self.query(query);
        };
        let first = self.set(left).and_then(|rows| self.aliased(rows, Some(&cte.alias)))?;
        let mut types = self.typer.types_of(&first.values())?;
        // The first term's types may be too narrow for what the second makes of them.
        for is_last_try in [false, true] {
            let first = self.cast_to(&Rows { order: vec![], ..first.clone() }, &types)?;
            let fields = first.plan.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
            let work = provider_as_source(Arc::new(CteWorkTable::new(name, Schema::new(Vec::from_iter(fields)).into())));
            let mut earlier = self.scanned(
                &LogicalPlanBuilder::scan(datafusion::common::TableReference::bare(name.as_str()), work.clone(), None)?
                    .build()?,
            )?;
            for (own, column) in earlier.columns.iter_mut().zip(&first.columns) {
                (own.name, own.table) = (column.name.clone(), column.table.clone());
            }
            self.ctes.push((name.clone(), earlier));
            let next = self.set(right);
            self.ctes.pop_if(|(own, _)| is_named(own, name));
            let next = Rows { order: vec![], ..next? };
            if !next.plan.exists(|node| Ok(matches!(node, LogicalPlan::TableScan(scan) if Arc::ptr_eq(&scan.source, &work))))? {
                return self.query(query);
            }
            let found = self.typer.types_of(&next.values())?;
            if found.len() != types.len() {
                refuse!("the two terms of {name} have {} and {} columns", types.len(), found.len());
            } else if found == types || is_last_try {
                let (next, is_distinct) = (self.cast_to(&next, &types)?.plan, *set_quantifier != SetQuantifier::All);
                return Ok(Rows {
                    plan: LogicalPlanBuilder::from(first.plan).to_recursive_query(name.clone(), next, is_distinct)?.build()?,
                    ..first
                });
            }
            types.iter_mut().zip(&found).filter(|(own, found)| own != found).for_each(|(own, found)| *own = widened(own, found));
        }
        refuse!("the types of {name} do not settle; cast its columns")
    }
}

/// A decimal that gains places in one round would gain more in each.
fn widened(first: &DataType, next: &DataType) -> DataType {
    match common_type(first, next) {
        Some(DataType::Decimal128(_, scale)) if i32::from(scale) > decimal::scale_of(first) => {
            decimal::holding(decimal::DIGITS.into(), decimal::PLACES[0].max(scale.into()))
        }
        Some(DataType::Decimal128(_, scale)) => DataType::Decimal128(decimal::DIGITS, scale),
        common => common.unwrap_or_else(|| first.clone()),
    }
}
