//! Changes the order of inner joins, where the one that was written would make far more rows on the way.
//!
//! It goes by the tables' sizes, so it is applied to a plan that is about to run, and never to one that is kept.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::failing::can_fail;
use super::joins::{as_inner, as_key, conditions_of};
use super::sizes::{Size, chance};
use crate::nodes::{columns_of, join, project};
use crate::stack::with_stack;

/// The estimates are rough, so the written order stands unless another is thought to be this many times better.
const WORTH_A_CHANGE: f64 = 1.5;
const FEWEST_ROWS: f64 = 100_000.0;
const MOST_TABLES: usize = u64::BITS as usize;

/// A set of a [`Graph`]'s tables, as bits.
type Tables = u64;

/// The inputs of some inner joins that lie directly on each other, and all their conditions.
#[derive(Default)]
struct Graph<'a> {
    tables: Vec<&'a LogicalPlan>,
    conditions: Vec<Expr>,
    /// The tables beneath each join, as it was written.
    joins: Vec<Range<usize>>,
}

pub(crate) fn order_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_down(|node| {
        let mut graph = Graph::default();
        if as_inner(&node).is_some() {
            graph.add(&node);
        }
        match graph.better_order() {
            Some(steps) => Ok(Transformed::new(graph.joined(&steps, &node)?, true, TreeNodeRecursion::Jump)),
            None => Ok(Transformed::no(node)),
        }
    })
    .data()
}

impl<'a> Graph<'a> {
    fn add(&mut self, plan: &'a LogicalPlan) {
        let step = match plan {
            LogicalPlan::Projection(step) if step.expr.iter().all(|value| value.try_as_col().is_some()) => as_inner(&step.input),
            other => as_inner(other),
        };
        // A condition that can fail has to meet the rows that it was written for.
        match step.filter(|step| !conditions_of(step).iter().any(|condition| can_fail(condition, &step.schema))) {
            Some(step) => {
                let start = self.tables.len();
                with_stack(|| [&step.left, &step.right].into_iter().for_each(|side| self.add(side)));
                self.conditions.extend(conditions_of(step));
                self.joins.push(start..self.tables.len());
            }
            None => self.tables.push(plan),
        }
    }

    fn tables_of(&self, expr: &Expr) -> Tables {
        let (columns, tables) = (expr.column_refs(), self.tables.iter().enumerate());
        tables.filter(|(_, table)| columns.iter().any(|column| table.schema().has_column(column))).map(|(at, _)| 1 << at).sum()
    }

    /// For each two tables that a key joins, the chance that two of their rows match.
    fn edges(&self, sizes: &[Size]) -> Vec<(Tables, f64)> {
        let pairs = (0..sizes.len()).flat_map(|right| (0..right).map(move |left| [left, right]));
        let edge = |pair: [usize; 2]| {
            let [left, right] = pair.map(|at| self.tables[at].schema());
            let keys =
                Vec::from_iter(self.conditions.iter().filter_map(|own| as_key(own, &|column| left.has_column(column), right)));
            let keys: [Vec<_>; 2] = keys.iter().map(|(left, right)| (left, right)).unzip().into();
            let sides = [0, 1].map(|side| (&sizes[pair[side]], self.tables[pair[side]], &keys[side][..]));
            (!keys[0].is_empty()).then(|| (1 << pair[0] | 1 << pair[1], chance(sides)))
        };
        pairs.filter_map(edge).collect()
    }

    /// The two sides of each join, the smaller first. Of the joins that have a key, the one that gives the fewest rows is next.
    fn better_order(&self) -> Option<Vec<[Tables; 2]>> {
        let mut names = HashSet::new();
        let is_named_once = self.tables.iter().flat_map(|table| table.schema().columns()).all(|column| names.insert(column));
        if !(3..=MOST_TABLES).contains(&self.tables.len()) || !is_named_once {
            return None;
        }
        let sizes = self.tables.iter().map(|table| Size::of(table)).collect::<Option<Vec<_>>>()?;
        let edges = self.edges(&sizes);
        let rows = |set: Tables| {
            let tables = sizes.iter().enumerate().filter(|(at, _)| set >> at & 1 == 1).map(|(_, size)| size.rows.ln());
            tables.chain(edges.iter().filter(|(pair, _)| set & pair == *pair).map(|(_, chance)| chance.ln())).sum::<f64>().exp()
        };
        let written = self.joins.iter().map(|tables| rows(tables.clone().map(|at| 1 << at).sum())).sum::<f64>();
        let (mut sets, mut steps, mut total) = (Vec::from_iter((0..sizes.len()).map(|at| 1 << at)), Vec::new(), 0.0);
        while sets.len() > 1 && written > FEWEST_ROWS {
            let linked = edges
                .iter()
                .filter_map(|(pair, _)| Vec::from_iter(sets.iter().copied().filter(|set| set & pair != 0)).try_into().ok());
            let (mut sides, size) = linked.map(|[a, b]: [Tables; 2]| ([a, b], rows(a | b))).min_by(|a, b| a.1.total_cmp(&b.1))?;
            sides.sort_by(|a, b| rows(*a).total_cmp(&rows(*b)));
            sets.retain(|set| !sides.contains(set));
            sets.push(sides[0] | sides[1]);
            steps.push(sides);
            total += size;
        }
        (sets.len() == 1 && total * WORTH_A_CHANGE < written).then_some(steps)
    }

    /// The same rows as `written`, by these steps. Each keeps only the columns that are still needed.
    fn joined(&self, steps: &[[Tables; 2]], written: &LogicalPlan) -> Result<LogicalPlan> {
        let tables = self.tables.iter().enumerate().map(|(at, table)| Ok((1 << at, order_joins((*table).clone())?)));
        let (mut plans, mut open) = (tables.collect::<Result<HashMap<Tables, _>>>()?, self.conditions.clone());
        let mut rows = written.clone();
        for sides @ [a, b] in steps {
            let [left, right] = sides.map(|side| plans[&side].clone());
            let (mut on, mut others) = (Vec::new(), Vec::new());
            for condition in open.extract_if(.., |condition| self.tables_of(condition) & !(a | b) == 0) {
                match as_key(&condition, &|column| left.schema().has_column(column), right.schema()) {
                    Some(key) => on.push(key),
                    None => others.push(condition),
                }
            }
            rows = join(left, right, JoinType::Inner, others)?;
            if let LogicalPlan::Join(step) = &mut rows {
                step.on = on;
            }
            let is_needed = |column: &Column| {
                written.schema().has_column(column) || open.iter().any(|condition| condition.column_refs().contains(column))
            };
            let needed = rows.schema().columns().into_iter().filter(is_needed).map(Expr::Column);
            plans.insert(a | b, project(rows.clone(), needed.collect())?);
        }
        project(rows, columns_of(written))
    }
}
