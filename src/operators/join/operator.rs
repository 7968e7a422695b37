//! Lowers DataFusion's join node, and implements `Operator` for it.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::common::{DFSchema, JoinType, NullEquality};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan};
use millpond_sql::nodes::columns_of;
use millpond_sql::rewrite::unwrap_null_safe;

use super::band::Band;
use super::change::{LEFT, RIGHT, Side};
use super::{Join, JoinCondition, Unpaired};
use crate::error::Result;
use crate::operators::operator::{Lookup, Operator};
use crate::operators::pass::Pass;
use crate::operators::project::Project;
use crate::operators::ranges::RangeLookup;
use crate::operators::recompute::Recompute;
use crate::operators::tree::{Lowering, NodeId, OperatorNode, Stop};
use crate::plan::arrow_schema;
use crate::zset::ZSet;

/// One side's plan, and its columns with its computed keys after them, if it has any.
pub(super) type Operand<'a> = (&'a LogicalPlan, Option<Vec<Expr>>);

impl Join {
    /// The join that a plan's top node is, with no nodes for its sides yet.
    pub(super) fn new<'a>(session: &SessionState, plan: &'a LogicalPlan) -> Result<Option<(Self, [Operand<'a>; 2])>> {
        let LogicalPlan::Join(join @ logical::Join { null_equality: NullEquality::NullEqualsNothing, null_aware: false, .. }) =
            plan
        else {
            return Ok(None);
        };
        use Unpaired::{IfMatched, IfUnmatched, Never};
        let (pairs, alone, order) = match join.join_type {
            JoinType::Inner => (true, [Never, Never], [0, 1]),
            JoinType::Left => (true, [IfUnmatched, Never], [0, 1]),
            JoinType::Right => (true, [Never, IfUnmatched], [0, 1]),
            JoinType::Full => (true, [IfUnmatched, IfUnmatched], [0, 1]),
            JoinType::LeftSemi => (false, [IfMatched, Never], [0, 1]),
            JoinType::LeftAnti => (false, [IfUnmatched, Never], [0, 1]),
            JoinType::RightSemi => (false, [IfMatched, Never], [1, 0]),
            JoinType::RightAnti => (false, [IfUnmatched, Never], [1, 0]),
            JoinType::LeftMark | JoinType::RightMark => return Ok(None),
        };
        let (inputs, mut keys, mut null_safe) = (order.map(|side| [&*join.left, &*join.right][side]), [vec![], vec![]], vec![]);
        for (left, right) in &join.on {
            let unwrapped = unwrap_null_safe(left).zip(unwrap_null_safe(right));
            null_safe.push(unwrapped.is_some());
            let pair: [_; 2] = unwrapped.unwrap_or((left, right)).into();
            keys.iter_mut().zip(order).for_each(|(keys, side)| keys.push(pair[side]));
        }
        let [(left, first), (mut right, second)] = [LEFT, RIGHT].map(|at| side(inputs[at], &keys[at], alone[at]));
        right.width = if pairs { right.width } else { 0 };
        let condition = join.filter.as_ref().map(|predicate| condition(session, predicate, inputs)).transpose()?;
        Ok(Some((
            Self { sides: [left, right], null_safe, condition, pairs, schema: arrow_schema(plan.schema()) },
            [first, second],
        )))
    }
}

#[async_trait]
impl Operator for Join {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        let Some((mut join, operands)) = Self::new(lowering.session, plan)? else { return Ok(None) };
        let band = join.condition.as_ref().and_then(|condition| condition.band.as_ref());
        for (at, (side, (input, columns))) in join.sides.iter_mut().zip(operands).enumerate() {
            side.node = match columns {
                Some(columns) => Project::over(lowering, input, &columns)?,
                None => lowering.plan(input)?,
            };
            let ranges = band.map(|band| RangeLookup::new(lowering, side.node, &side.keys, band.measures[at].ends.clone()));
            side.ranges = ranges.transpose()?.filter(RangeLookup::has_route);
        }
        let children = join.sides.iter().map(|side| side.node).collect();
        lowering.add(plan, join, children).map(Some)
    }

    async fn recompute(recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        Self::by_ranges(recompute, plan).await
    }

    fn describe(&self) -> [&'static str; 3] {
        let rule = match (self.ranges().is_empty(), self.sides.iter().all(|side| side.alone == Unpaired::Never)) {
            (true, true) => "looks up the changed keys on the other side",
            (true, false) => "looks up the changed keys, and whether each still has a match",
            (false, true) => "looks up the changed ranges on the other side",
            (false, false) => "looks up the changed ranges, and whether each row there still has a match",
        };
        ["Join", rule, ""]
    }

    fn ranges(&self) -> Vec<&RangeLookup> {
        self.sides.iter().filter_map(|side| side.ranges.as_ref()).collect()
    }

    fn divides_by(&self, child: usize) -> Vec<usize> {
        self.sides[child].keys.clone()
    }

    async fn change(&self, pass: &Pass<'_>, node: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        let is_on_spine = pass.spine.iter().any(|&join| std::ptr::eq(&pass.tree.nodes[join], node));
        let right = if is_on_spine { &self.new_keys(&changes[RIGHT])? } else { &changes[RIGHT] };
        self.change_of(pass, [&changes[LEFT], right]).await
    }

    async fn lookup(&self, pass: &Pass<'_>, _: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        self.find(pass, lookup).await
    }

    fn distinct(&self, pass: &Pass<'_>, _: &OperatorNode, by: &[usize]) -> f64 {
        self.distinct_by_side(pass, by).into_iter().fold(0.0, f64::max)
    }
}

fn condition(session: &SessionState, predicate: &Expr, inputs: [&LogicalPlan; 2]) -> Result<JoinCondition> {
    let (used, mut columns, mut fields) = (predicate.column_refs(), Vec::new(), Vec::new());
    for (side, schema) in inputs.map(LogicalPlan::schema).into_iter().enumerate() {
        let own: BTreeSet<_> = used.iter().filter_map(|column| schema.maybe_index_of_column(column)).collect();
        columns.extend(own.iter().map(|&column| (side, column)));
        fields.extend(own.into_iter().map(|at| (schema.qualified_field(at).0.cloned(), schema.field(at).clone())));
    }
    let schema = DFSchema::new_with_metadata(fields, Default::default())?;
    Ok(JoinCondition {
        predicate: session.create_physical_expr(predicate.clone(), &schema)?,
        columns,
        schema: arrow_schema(&schema),
        band: Band::new(session, predicate, inputs.map(|input| &**input.schema()))?,
    })
}

/// A computed key becomes an extra column of its side.
fn side<'a>(plan: &'a LogicalPlan, key_exprs: &[&Expr], alone: Unpaired) -> (Side, Operand<'a>) {
    let mut exprs = columns_of(plan);
    let (width, mut keys) = (exprs.len(), Vec::new());
    for &key in key_exprs {
        keys.push(key.try_as_col().and_then(|column| plan.schema().maybe_index_of_column(column)).unwrap_or_else(|| {
            exprs.push(key.clone());
            exprs.len() - 1
        }));
    }
    (Side { node: 0, keys, width, alone, ranges: None }, (plan, (exprs.len() > width).then_some(exprs)))
}
