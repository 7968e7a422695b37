//! The steps of a trickle.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::future::BoxFuture;

use super::{Append, Merge, Written};
use crate::arguments::{Expression, Expressions, Names, On, OrderBy};
use crate::definition::{Compiled, Definition, How, Start, Step};
use crate::error::{Result, error};
use crate::options::Options;
use crate::pond::Pond;
use crate::{acc, agg};

/// The query of a materialized view. It starts at [`Pond::trickle`], and ends with [`merge`](Self::merge) or [`append`](Self::append).
///
/// Up to 100 steps compose in any order and to any depth. Each returns a new trickle and never fails: a mistake is reported when
/// the result is awaited, before any write, as a `plan` error that names the step.
///
/// ```
/// # use millpond::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// Catchment::in_memory().transaction("shop", |pond| async move {
///     let lines = pond.sql("FROM (VALUES (1, 7, 2), (2, 7, 3)) AS t(line, product, quantity)").await?;
///     let products = pond.sql("FROM (VALUES (7, 'tea', 4)) AS t(product, category, price)").await?;
///     pond.merge_table("line", lines).pk("line").await?;
///     pond.merge_table("product", products).pk("product").await?;
///
///     let written = pond.trickle("line")
///         .join(pond.trickle("product"), "product")
///         .mutate([("revenue", "quantity * price")])
///         .aggregate("category", [agg::sum("revenue").alias("revenue")])
///         .merge("by_category")
///         .await?;
///     assert_eq!(written.report().added, 1);
///     Ok(())
/// }).await
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a trickle does nothing until its merge or append is awaited"]
pub struct Trickle {
    /// `None` in a transform.
    pub(crate) pond: Option<Pond>,
    pub(crate) definition: Definition,
    /// The `p` of each site (a start or a `sql` step), from left to right. `site` is the one that a call of `p` sets.
    pub(super) shares: Vec<Option<f64>>,
    site: usize,
    along: Vec<String>,
}

impl Trickle {
    /// Runs a terminal whose options come from a JSON plan or a manifest.
    pub(crate) fn store(&self, table: &str, appends: bool, options: Options) -> BoxFuture<'static, Result<Written>> {
        let merge = self.merge(table).options(options);
        if appends { merge.appending().into_future() } else { merge.into_future() }
    }

    pub(crate) fn new(pond: Pond, start: Start) -> Self {
        Self::of(Some(pond), Definition { start, steps: vec![] })
    }

    pub(crate) fn of(pond: Option<Pond>, definition: Definition) -> Self {
        Self { pond, definition, shares: vec![None], site: 0, along: vec![] }
    }

    /// These rows as the input that a transform knows by `name`.
    pub(crate) fn piped(&self, name: &str) -> Self {
        Self { along: vec![], ..self.then(Step::Pipe(name.to_owned())) }
    }

    pub(super) fn then(&self, step: Step) -> Self {
        let mut next = self.clone();
        next.definition.steps.push(step);
        next
    }

    pub(super) fn then_with(&self, step: Step, operand: Self) -> Self {
        // The terminal will refuse so long a definition. Nesting it further could overflow the stack first.
        if operand.definition.is_too_long() {
            return operand;
        }
        let mut next = self.then(step);
        next.shares.extend(operand.shares);
        next
    }

    /// Recomputes when more than this share of the trickle's first table has changed, and never for a smaller change of it.
    /// After a query, it applies to each table that the query names.
    ///
    /// Without it, the trickle takes the strategy that it [expects](crate::WriteReport::estimates) to be quicker. 1.0 never
    /// recomputes. The share is changed keys, over the larger of the table's old and new row counts.
    pub fn p(&self, fraction: f64) -> Self {
        let mut next = self.clone();
        next.shares[self.site] = Some(fraction);
        next
    }

    /// Names the rows so far, for `name.column`. Tables also go by their own names, and by `s0`, `s1`, … from the left.
    pub fn alias(&self, name: impl Into<String>) -> Self {
        self.then(Step::Alias(name.into()))
    }

    /// Pairs each row with those of `other` that have the same keys. NULL matches nothing.
    ///
    /// The left columns come first, then the right. A key that both sides name alike appears once; any other clash of
    /// names is an error unless a [`select`](Self::select) settles it.
    pub fn join(&self, other: impl Into<Self>, on: impl Into<On>) -> Self {
        self.join_as(How::Inner, other, on)
    }

    /// As [`join`](Self::join), and keeps each unmatched left row, with NULL for the right's columns.
    pub fn left_join(&self, other: impl Into<Self>, on: impl Into<On>) -> Self {
        self.join_as(How::Left, other, on)
    }

    /// As [`join`](Self::join), and keeps each unmatched right row, with NULL for the left's columns.
    pub fn right_join(&self, other: impl Into<Self>, on: impl Into<On>) -> Self {
        self.join_as(How::Right, other, on)
    }

    /// As [`join`](Self::join), and keeps the unmatched rows of both sides. A shared key holds whichever side has it.
    pub fn full_join(&self, other: impl Into<Self>, on: impl Into<On>) -> Self {
        self.join_as(How::Full, other, on)
    }

    /// Keeps the rows that have a match in `other`.
    pub fn semi_join(&self, other: impl Into<Self>, on: impl Into<On>) -> Self {
        self.join_as(How::Semi, other, on)
    }

    /// Keeps the rows that have no match in `other`, which includes those with a NULL key.
    pub fn anti_join(&self, other: impl Into<Self>, on: impl Into<On>) -> Self {
        self.join_as(How::Anti, other, on)
    }

    fn join_as(&self, how: How, other: impl Into<Self>, on: impl Into<On>) -> Self {
        let other = other.into();
        self.then_with(Step::Join { how, other: other.definition.clone(), on: on.into().0 }, other)
    }

    /// Keeps the rows for which the predicate is true. Later steps are never evaluated on the others.
    pub fn filter(&self, predicate: impl Into<Expression>) -> Self {
        self.then(Step::Filter(predicate.into()))
    }

    /// Adds columns, given as `(name, expression)`. One with the name of an existing column replaces it in place.
    ///
    /// The expressions of one call do not see each other's results.
    pub fn mutate(&self, columns: impl IntoIterator<Item = (impl Into<String>, impl Into<Expression>)>) -> Self {
        self.then(Step::Mutate(columns.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }

    /// Replaces the columns with a select list, which may hold `*`, `alias.*` and `* EXCLUDE (..)`.
    pub fn select(&self, list: impl Into<Expressions>) -> Self {
        self.then(Step::Select(list.into().0))
    }

    /// One row for each group: its columns, then its [metrics](crate::agg). An emptied group disappears.
    ///
    /// With `()` for `by`, there is always exactly one row.
    pub fn aggregate(&self, by: impl Into<Names>, metrics: impl IntoIterator<Item = agg::Metric>) -> Self {
        let metrics: Vec<_> = metrics.into_iter().collect();
        let along = if metrics.iter().any(|metric| metric.running.is_some()) { self.along.clone() } else { vec![] };
        self.then(Step::Aggregate { along, by: by.into().0, metrics })
    }

    /// The first half of [`aggregate`](Self::aggregate).
    pub fn group_by(&self, by: impl Into<Names>) -> Grouped {
        Grouped { rows: self.clone(), by: by.into() }
    }

    /// Sets the order for the [`accumulate`](Self::accumulate) and [`agg::reduce`] that follow.
    ///
    /// It is ascending, with NULLs last. Ties are broken by those steps' input columns, from left to right.
    pub fn along(&self, columns: impl Into<Names>) -> Self {
        Self { along: columns.into().0, ..self.clone() }
    }

    /// Adds [running values](crate::acc) to every row, within each group and in the order of [`along`](Self::along).
    ///
    /// Rows after a group's end continue from its state. Under [`merge`](Self::merge), any other change folds the group
    /// again. Under [`append`](Self::append), a new row that ties with its group's latest row is placed after it. An earlier one, or one
    /// with a NULL in `along`, is a `data` error.
    pub fn accumulate(&self, by: impl Into<Names>, metrics: impl IntoIterator<Item = acc::Metric>) -> Self {
        self.then(Step::Accumulate { along: self.along.clone(), by: by.into().0, metrics: metrics.into_iter().collect() })
    }

    /// Keeps one of each set of equal rows.
    pub fn distinct(&self) -> Self {
        self.then(Step::Distinct)
    }

    /// Adds the rows of `other`, which has columns of the same names, in any order.
    pub fn union_all(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.then_with(Step::UnionAll(other.definition.clone()), other)
    }

    /// Keeps the first `n` rows in an order. Ties are broken by the columns, from left to right.
    pub fn top(&self, n: usize, order: impl Into<OrderBy>) -> Self {
        self.then(Step::Top { n, order: order.into().0 })
    }

    /// Runs a query over the rows so far, which it calls by their [`alias`](Self::alias), and over any table.
    ///
    /// It is maintained as one in [`Pond::trickle_sql`] is.
    pub fn sql(&self, query: impl Into<String>) -> Self {
        let mut next = Self { site: self.shares.len(), ..self.then(Step::Sql(query.into().into())) };
        next.shares.push(None);
        next
    }

    /// The definition compiled against its inputs as they stand, and their names.
    pub(super) async fn compiled(&self) -> Result<(Arc<Compiled>, Vec<String>)> {
        let pond = in_run(&self.pond)?.planning();
        let compiled = async {
            let mut definition = self.definition.clone();
            let sources = pond.sources(&mut definition).await?;
            Ok((pond.run.compile(&definition, &sources).await?, sources.iter().map(|(name, _)| name.to_string()).collect()))
        };
        pond.noting(compiled.await)
    }

    /// The columns, as the view's table would store them.
    ///
    /// # Errors
    ///
    /// `plan` for a mistake in a step; `missing` if an input does not exist.
    pub async fn schema(&self) -> Result<SchemaRef> {
        Ok(self.compiled().await?.0.schema.clone())
    }

    /// The operators as an indented tree, each with how it handles a change and what state it keeps. A line
    /// that starts with `!` says when the operator above it reads a whole table.
    ///
    /// It fails as [`schema`](Self::schema) does.
    pub async fn explain(&self) -> Result<String> {
        let (compiled, inputs) = self.compiled().await?;
        Ok(compiled.explain(&inputs))
    }

    /// Adds this query's new rows to the append table `name`. Await it to bring the table up to date.
    pub fn append(&self, name: impl Into<String>) -> Append {
        self.merge(name).appending()
    }

    /// Keeps the merge table `name` equal to this query. Await it to bring the table up to date.
    pub fn merge(&self, name: impl Into<String>) -> Merge {
        Merge::new(self.clone(), name.into())
    }
}

pub(super) fn in_run(pond: &Option<Pond>) -> Result<&Pond> {
    pond.as_ref().ok_or_else(|| error!(Plan, "a transform only describes its steps; ask its node, or store that with write"))
}

impl From<&Self> for Trickle {
    fn from(trickle: &Self) -> Self {
        trickle.clone()
    }
}

/// A trickle with its groups chosen, from [`Trickle::group_by`].
#[derive(Clone, Debug)]
#[must_use = "groups do nothing without aggregate"]
pub struct Grouped {
    rows: Trickle,
    by: Names,
}

impl Grouped {
    /// The second half of [`Trickle::aggregate`].
    pub fn aggregate(&self, metrics: impl IntoIterator<Item = agg::Metric>) -> Trickle {
        self.rows.aggregate(self.by.clone(), metrics)
    }
}
