//! Computed columns. They are linear, as a filter is.
//!
//! A lookup passes through a column that is a copy, a lossless cast or a `COALESCE` of such. Any other lookup column only
//! filters the rows that the rest find, so a lookup by such columns alone is a scan.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::physical_expr::PhysicalExpr;

use super::scalars::Beneath;
use super::{Lookup, Lowering, NodeId, Operator, OperatorNode, Pass, Scalars, Stop, computed, with_keys};
use crate::error::Result;
use crate::plan::origins;
use crate::zset::{KeySet, ZSet, batch, concat, nullable};

/// Limits the lookups in the child, where each combination of `COALESCE` arguments needs its own.
const MOST_LOOKUPS: usize = 16;

pub(super) struct Computed {
    pub(crate) expr: Arc<dyn PhysicalExpr>,
    /// The input columns that this column coalesces: just one for a copy, and none for any other expression.
    pub(crate) origins: Vec<usize>,
}

pub(super) struct Project {
    from: SchemaRef,
    pub(crate) columns: Vec<Computed>,
    pub(crate) schema: SchemaRef,
}

/// One lookup in the child, for one choice of `COALESCE` arguments: the input columns, and their values for each key.
#[derive(Clone)]
struct Route {
    by: Vec<usize>,
    values: Vec<ArrayRef>,
    /// For each key, whether this route can produce it.
    open: Vec<bool>,
}

impl Project {
    pub(super) fn over(lowering: &mut Lowering<'_>, input: &LogicalPlan, exprs: &[Expr]) -> Result<NodeId, Stop> {
        let beneath = match Scalars::of_subquery(lowering, input, exprs)? {
            Some(beneath) => beneath,
            None => Scalars::of_clock(lowering, input, exprs)?,
        };
        Self::of(lowering, beneath, computed(exprs))
    }

    pub(super) fn of(lowering: &mut Lowering<'_>, beneath: Beneath, detail: String) -> Result<NodeId, Stop> {
        let Beneath { node: child, schema: ref from, ref exprs } = beneath;
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for expr in exprs {
            columns.push(Computed {
                expr: lowering.session.create_physical_expr(expr.clone(), from)?,
                origins: origins(expr, from),
            });
            fields.push(expr.to_field(from)?.1);
        }
        let schema = nullable(fields.iter().map(|field| (field.name(), field.data_type())));
        Ok(lowering.push(Self { columns, from: lowering.schema(child), schema: schema.clone() }, vec![child], schema, detail))
    }

    pub(crate) fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        if rows.num_rows() == 0 {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let columns = self.columns.iter().map(|column| column.expr.evaluate(rows)?.into_array(rows.num_rows()));
        batch(&self.schema, columns.collect::<Result<_, _>>()?, rows.num_rows())
    }

    /// The child's columns that `columns` copy. `None` unless all are exact copies.
    pub(crate) fn copied(&self, columns: &[usize]) -> Option<Vec<usize>> {
        let is_copy = |&column: &usize| match self.columns[column].origins[..] {
            [origin] => (self.from.field(origin).data_type() == self.schema.field(column).data_type()).then_some(origin),
            _ => None,
        };
        columns.iter().map(is_copy).collect()
    }

    fn routes(&self, by: &[usize], keys: &KeySet) -> Result<Vec<Route>> {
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
                let values = cast(&keys.columns()[part], self.from.field(origin).data_type())?;
                let (lost, is_last) = (values.logical_nulls(), choice + 1 == origins.len());
                let is_open =
                    |key| if is_null(key, part) { is_last } else { lost.as_ref().is_none_or(|lost| lost.is_valid(key)) };
                for mut route in routes.iter().cloned() {
                    route.by.extend(&origins[..=choice]);
                    route.values.extend(
                        origins[..choice].iter().map(|&earlier| new_null_array(self.from.field(earlier).data_type(), keys.len())),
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

#[async_trait]
impl Operator for Project {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        let LogicalPlan::Projection(projection) = plan else { return Ok(None) };
        Self::over(lowering, &projection.input, &projection.expr).map(Some)
    }

    fn describe(&self) -> [&'static str; 3] {
        ["Compute", "applies to the change", ""]
    }

    fn needs_net_changes(&self) -> bool {
        false
    }

    async fn change(&self, _: &Pass<'_>, _: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        let map = |change: &ZSet| Ok(change.with_rows(self.apply(change.rows())?));
        // A row on which it fails may cancel out.
        map(&changes[0]).or_else(|_| forgiving_retractions(&changes[0].consolidate()?, &map))
    }

    async fn lookup(&self, pass: &Pass<'_>, node: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        let (child, Lookup { by, keys, quota }) = (node.children[0], lookup);
        if let Some(by) = self.copied(by) {
            return self.apply(&pass.lookup(child, &by, keys, quota).await?);
        }
        // No two routes find the same row: they differ in whether some column is NULL.
        let mut found = Vec::new();
        for route in self.routes(by, keys)? {
            let (all, numbers) = KeySet::group(&route.values, keys.len())?;
            let mut is_wanted = vec![false; all.len()];
            numbers.iter().zip(route.open).for_each(|(&number, open)| is_wanted[number as usize] |= open);
            let rows = pass.lookup(child, &route.by, &all.filter(|key| is_wanted[key])?, quota).await?;
            found.push(with_keys(&self.apply(&rows)?, by, keys)?);
        }
        concat(&self.schema, found)
    }

    fn columns_below(&self, by: &[usize]) -> Option<Vec<usize>> {
        Some(by.iter().flat_map(|&column| self.columns[column].origins.iter().copied()).collect())
    }

    fn distinct(&self, pass: &Pass<'_>, node: &OperatorNode, by: &[usize]) -> f64 {
        pass.distinct(node.children[0], &Vec::from_iter(by.iter().filter_map(|&at| self.columns[at].origins.first().copied())))
    }
}
