//! Filters and projections.
//!
//! Both are linear: the change of the output is the operator applied to the change of the input. A NULL predicate
//! drops its row. A lookup passes through a column that is a copy, a lossless cast or a `COALESCE` of such; by any
//! other column it filters whatever the remaining ones find, which with none left is a scan.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::physical_expr::PhysicalExpr;

use super::pass::{Pass, with_keys};
use super::tree::NodeId;
use crate::error::Result;
use crate::storage::Quota;
use crate::zset::{KeySet, ZSet, batch, concat};

/// Each combination of `COALESCE` arguments is a lookup of its own.
const MOST_LOOKUPS: usize = 16;

pub(super) struct Filter {
    pub(super) child: NodeId,
    pub(super) predicate: Arc<dyn PhysicalExpr>,
}

/// Whether a predicate is true of each row. A row that it fails on is an error, unless that row is forgiven.
pub(super) fn passes(
    predicate: &Arc<dyn PhysicalExpr>,
    rows: &RecordBatch,
    is_forgiven: &dyn Fn(usize) -> bool,
) -> Result<Vec<bool>> {
    let (len, half) = (rows.num_rows(), rows.num_rows() / 2);
    if len == 0 {
        return Ok(vec![]);
    }
    match predicate.evaluate(rows).and_then(|results| results.into_array(len)) {
        Ok(results) => Ok(cast(&results, &DataType::Boolean)?.as_boolean().iter().map(|result| result == Some(true)).collect()),
        Err(error) if !(0..len).any(is_forgiven) => Err(error.into()),
        Err(_) if len == 1 => Ok(vec![false]),
        Err(_) => {
            let first = passes(predicate, &rows.slice(0, half), is_forgiven)?;
            Ok([first, passes(predicate, &rows.slice(half, len - half), &|row| is_forgiven(half + row))?].concat())
        }
    }
}

impl Filter {
    /// It forgives retractions as [`forgiving_retractions`] does.
    pub(super) fn change(&self, change: &ZSet) -> Result<ZSet> {
        let passed = passes(&self.predicate, change.rows(), &|row| change.weights()[row] < 0)?;
        change.filter(|row, _| passed[row])
    }

    pub(super) async fn lookup(
        &self,
        pass: &Pass<'_>,
        by: &[usize],
        keys: &KeySet,
        quota: Option<&Quota>,
    ) -> Result<RecordBatch> {
        self.apply(pass.lookup(self.child, by, keys, quota).await?)
    }

    pub(super) fn apply(&self, rows: RecordBatch) -> Result<RecordBatch> {
        Ok(self.change(&ZSet::uniform(rows, 1))?.rows().clone())
    }
}

pub(super) struct Computed {
    pub(super) expr: Arc<dyn PhysicalExpr>,
    /// The input columns of which this is the first that is not NULL. Empty if it is anything else.
    pub(super) origins: Vec<usize>,
}

pub(super) struct Project {
    pub(super) child: NodeId,
    pub(super) columns: Vec<Computed>,
    pub(super) schema: SchemaRef,
}

/// One way in which a row can come to hold a key: the values that some input columns then have.
#[derive(Clone)]
struct Route {
    by: Vec<usize>,
    values: Vec<ArrayRef>,
    /// The keys that can come this way.
    open: Vec<bool>,
}

impl Project {
    pub(super) fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        if rows.num_rows() == 0 {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let columns = self.columns.iter().map(|column| column.expr.evaluate(rows)?.into_array(rows.num_rows()));
        batch(&self.schema, columns.collect::<Result<_, _>>()?, rows.num_rows())
    }

    pub(super) fn change(&self, change: &ZSet) -> Result<ZSet> {
        forgiving_retractions(change, &|change| Ok(change.with_rows(self.apply(change.rows())?)))?.consolidate()
    }

    pub(super) async fn lookup(
        &self,
        pass: &Pass<'_>,
        by: &[usize],
        keys: &KeySet,
        quota: Option<&Quota>,
    ) -> Result<RecordBatch> {
        if let Some(by) = self.copied(pass, by) {
            return self.apply(&pass.lookup(self.child, &by, keys, quota).await?);
        }
        // No two routes find the same row: they differ in whether some column is NULL.
        let mut found = Vec::new();
        for route in self.routes(pass.schema(self.child), by, keys)? {
            let (all, numbers) = KeySet::group(&route.values, keys.len())?;
            let mut is_wanted = vec![false; all.len()];
            numbers.iter().zip(route.open).for_each(|(&number, open)| is_wanted[number as usize] |= open);
            let rows = pass.lookup(self.child, &route.by, &all.filter(|key| is_wanted[key])?, quota).await?;
            found.push(with_keys(&self.apply(&rows)?, by, keys)?);
        }
        concat(&self.schema, found)
    }

    /// The child's columns, if these are all exact copies.
    pub(super) fn copied(&self, pass: &Pass<'_>, columns: &[usize]) -> Option<Vec<usize>> {
        let from = pass.schema(self.child);
        let is_copy = |&column: &usize| match self.columns[column].origins[..] {
            [origin] => (from.field(origin).data_type() == self.schema.field(column).data_type()).then_some(origin),
            _ => None,
        };
        columns.iter().map(is_copy).collect()
    }

    fn routes(&self, from: &SchemaRef, by: &[usize], keys: &KeySet) -> Result<Vec<Route>> {
        let mut routes = vec![Route { by: vec![], values: vec![], open: vec![true; keys.len()] }];
        let is_null = keys.nulls();
        for (part, &column) in by.iter().enumerate() {
            let origins = &self.columns[column].origins;
            if origins.is_empty() || routes.len() * origins.len() > MOST_LOOKUPS {
                continue;
            }
            let mut branches = Vec::new();
            for (choice, &origin) in origins.iter().enumerate() {
                // A key that the input's type cannot hold becomes NULL here, and matches no row.
                let values = cast(&keys.columns()[part], from.field(origin).data_type())?;
                let (lost, is_last) = (values.logical_nulls(), choice + 1 == origins.len());
                let is_open =
                    |key| if is_null(key, part) { is_last } else { lost.as_ref().is_none_or(|lost| lost.is_valid(key)) };
                for mut route in routes.iter().cloned() {
                    route.by.extend(&origins[..=choice]);
                    route.values.extend(
                        origins[..choice].iter().map(|&earlier| new_null_array(from.field(earlier).data_type(), keys.len())),
                    );
                    route.values.push(values.clone());
                    route.open.iter_mut().enumerate().for_each(|(key, open)| *open &= is_open(key));
                    branches.push(route);
                }
            }
            routes = branches;
        }
        Ok(routes)
    }
}

/// Applies a map to a change, leaving out the retracted rows that it fails on.
///
/// Such a row never reached the output, or an earlier run would have failed. It can be stored all the same, because
/// a recompute skips one side of a join when the other is empty, and it must be possible to delete it.
fn forgiving_retractions(change: &ZSet, map: &dyn Fn(&ZSet) -> Result<ZSet>) -> Result<ZSet> {
    fn survivors(change: &ZSet, map: &dyn Fn(&ZSet) -> Result<ZSet>) -> Result<Vec<ZSet>> {
        let half = change.len() / 2;
        match map(change) {
            Ok(mapped) => Ok(vec![mapped]),
            Err(_) if half == 0 => Ok(vec![]),
            Err(_) => Ok([
                survivors(&change.filter(|row, _| row < half)?, map)?,
                survivors(&change.filter(|row, _| row >= half)?, map)?,
            ]
            .concat()),
        }
    }
    map(change).or_else(|_| {
        let added = map(&change.filter(|_, weight| weight > 0)?)?;
        let retracted = survivors(&change.filter(|_, weight| weight < 0)?, map)?;
        ZSet::sum(&added.rows().schema(), &[vec![added], retracted].concat())
    })
}
