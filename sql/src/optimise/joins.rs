//! Conditions at a join: which are its keys, which go on to one side, and the order of a comma join's tables.

use std::sync::Arc;

use datafusion::common::JoinType::{self, Full, Inner, Left, LeftAnti, LeftSemi, Right, RightAnti, RightSemi};
use datafusion::common::{Column, DFSchema, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator};

use super::failing::can_fail;
use super::filters::{Mover, conjuncts, filtered, replaced};
use crate::nodes::{columns_of, join, project};
use crate::rewrite::{checked_operators, unwrap_normalised};
use crate::types::{all_of, any_of};

fn is_of(expr: &Expr, has: impl Fn(&Column) -> bool) -> bool {
    expr.any_column_refs() && expr.column_refs().into_iter().all(has)
}

/// The two values, if a condition equates one of each side.
pub(super) fn as_key(condition: &Expr, left: &dyn Fn(&Column) -> bool, right: &DFSchema) -> Option<(Expr, Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left: a, op: Operator::Eq, right: b }) = condition else { return None };
    let mut pairs = [(a, b), (b, a)].into_iter();
    let (ours, theirs) = pairs.find(|(ours, theirs)| is_of(ours, left) && is_of(theirs, |column| right.has_column(column)))?;
    (!condition.is_volatile()).then(|| ((**ours).clone(), (**theirs).clone()))
}

pub(super) fn as_inner(plan: &LogicalPlan) -> Option<&Join> {
    if let LogicalPlan::Join(join) = plan { Some(join).filter(|join| join.join_type == Inner && is_ordinary(join)) } else { None }
}

fn is_ordinary(join: &Join) -> bool {
    join.null_equality == NullEquality::NullEqualsNothing && !join.null_aware
}

/// The tables of a chain of inner joins, from the left, and those joins.
fn chain(mut plan: &LogicalPlan) -> (Vec<&LogicalPlan>, Vec<&Join>) {
    let mut joins = Vec::new();
    while let Some(join) = as_inner(plan) {
        joins.insert(0, join);
        plan = &join.left;
    }
    ([plan].into_iter().chain(joins.iter().map(|join| &*join.right)).collect(), joins)
}

/// Whether a condition can be the key of one of a chain of inner joins. It then has to move there, even if it can fail.
pub(super) fn is_key_within(condition: &Expr, plan: &LogicalPlan) -> bool {
    let others = |table: &LogicalPlan, column: &Column| plan.schema().has_column(column) && !table.schema().has_column(column);
    as_inner(plan).is_some()
        && chain(plan).0.into_iter().any(|table| as_key(condition, &|column| others(table, column), table.schema()).is_some())
}

pub(super) fn conditions_of(join: &Join) -> Vec<Expr> {
    let keys = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
    keys.chain(join.filter.clone().into_iter().flat_map(conjuncts)).collect()
}

/// Whether a condition is never true of a row that has only NULLs on one side.
fn rejects_padding(condition: &Expr, side: &DFSchema) -> bool {
    fn is_null(value: &Expr, side: &DFSchema) -> bool {
        match value {
            Expr::Column(column) => side.has_column(column),
            Expr::Cast(cast) => is_null(&cast.expr, side),
            Expr::ScalarFunction(call) if checked_operators(call).is_some() || unwrap_normalised(value).is_some() => {
                call.args.iter().any(|operand| is_null(operand, side))
            }
            _ => false,
        }
    }
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }) => {
            is_null(left, side) || is_null(right, side)
        }
        Expr::IsNotNull(value) => is_null(value, side),
        Expr::InList(list) => !list.list.is_empty() && is_null(&list.expr, side),
        Expr::Like(like) => is_null(&like.expr, side),
        other => is_null(other, side),
    }
}

/// An outer join pads no side whose padding a filter above it would remove.
fn narrowed(join: &Join, above: &[Expr]) -> JoinType {
    let [left, right] =
        [&join.left, &join.right].map(|side| above.iter().any(|condition| rejects_padding(condition, side.schema())));
    match (join.join_type, left, right) {
        (Left, _, true) | (Right, true, _) | (Full, true, true) => Inner,
        (Full, true, _) => Left,
        (Full, _, true) => Right,
        (own, ..) => own,
    }
}

/// What an `OR` over both sides asks of one: `(a = 1 AND b = 2) OR (a = 3 AND b = 4)` needs `a = 1 OR a = 3`.
fn implied(condition: &Expr, side: &DFSchema) -> Option<Expr> {
    let branches = Some(split_binary(condition, Operator::Or)).filter(|branches| branches.len() > 1)?;
    let own = |branch| {
        let parts = Vec::from_iter(
            split_conjunction(branch).into_iter().filter(|part| is_of(part, |column| side.has_column(column))).cloned(),
        );
        (!parts.is_empty()).then(|| all_of(parts))
    };
    branches.into_iter().map(own).collect::<Option<_>>().map(any_of)
}

impl Mover {
    pub(super) fn push_into_join(&self, mut step: Join, above: Vec<Expr>) -> Result<LogicalPlan> {
        if !is_ordinary(&step)
            || !matches!(step.join_type, Inner | Left | Right | Full | LeftSemi | LeftAnti | RightSemi | RightAnti)
        {
            [step.left, step.right] =
                [self.push((*step.left).clone(), vec![])?.into(), self.push((*step.right).clone(), vec![])?.into()];
            return filtered(LogicalPlan::Join(step), above);
        }
        step.join_type = narrowed(&step, &above);
        if let Some(plan) = self.reordered(&LogicalPlan::Join(step.clone()), &above)? {
            return Ok(plan);
        }
        let (how, schemas) = (step.join_type, [step.left.schema().clone(), step.right.schema().clone()]);
        let (both, inputs) = (schemas[0].join(&schemas[1])?, [&step.left, &step.right]);
        // The sides that a condition above the join can go on to, and those that one of its own can.
        let (passes, narrows) = match how {
            Inner => ([true; 2], [true; 2]),
            Left | LeftAnti => ([true, false], [false, true]),
            Right | RightAnti => ([false, true], [true, false]),
            LeftSemi => ([true, false], [true; 2]),
            RightSemi => ([false, true], [true; 2]),
            _ => ([false; 2], [false; 2]),
        };
        let (mut below, mut keys, mut residual, mut staying) = ([vec![], vec![]], Vec::new(), Vec::new(), Vec::new());
        let own = conditions_of(&step).into_iter().map(|condition| (condition, true));
        for (condition, is_own) in own.chain(above.into_iter().map(|condition| (condition, how == Inner))) {
            let (open, may_move) = (if is_own { narrows } else { passes }, self.may_move(&condition, &both));
            let goes_to = |&side: &usize| {
                let is_only_of_it = is_of(&condition, |column| schemas[side].has_column(column));
                open[side] && is_only_of_it && (may_move || is_key_within(&condition, inputs[side]))
            };
            if let Some(side) = (0..2).find(goes_to) {
                below[side].push(condition);
            } else if let Some(key) = as_key(&condition, &|column| schemas[0].has_column(column), &schemas[1]).filter(|_| is_own)
            {
                keys.extend((!keys.contains(&key)).then_some(key));
            } else {
                for side in (0..2).filter(|&side| open[side] && may_move) {
                    below[side].extend(implied(&condition, &schemas[side]));
                }
                if is_own { &mut residual } else { &mut staying }.push(condition);
            }
        }
        // What holds of one side's key holds of the other's in any pair.
        let copies = [0, 1].map(|to| {
            let twin = |column: &Column| {
                let pairs = keys.iter().map(|(left, right)| if to == 0 { (right, left) } else { (left, right) });
                pairs
                    .filter(|(ours, _)| ours.try_as_col() == Some(column))
                    .find_map(|(_, theirs)| theirs.try_as_col().cloned().map(Expr::Column))
            };
            let known = below[1 - to].iter().filter(|condition| narrows[to] && self.may_move(condition, &both));
            Vec::from_iter(known.filter_map(|condition| replaced(condition, &twin)).filter(|copy| !below[to].contains(copy)))
        });
        let [left, right] =
            [0, 1].map(|side| self.push((**inputs[side]).clone(), [&below[side][..], &copies[side]].concat()).map(Arc::new));
        residual.sort_by_key(|condition| can_fail(condition, &both));
        let filter = (!residual.is_empty()).then(|| all_of(residual));
        filtered(LogicalPlan::Join(Join { left: left?, right: right?, on: keys, filter, ..step }), staying)
    }

    /// A chain of inner joins in an order in which each has a key, where there is one. `None` if that is the order that it has.
    fn reordered(&self, plan: &LogicalPlan, above: &[Expr]) -> Result<Option<LogicalPlan>> {
        let (mut tables, joins) = chain(plan);
        if joins.len() < 2 || joins.iter().all(|join| !join.on.is_empty() || join.filter.is_some()) {
            return Ok(None);
        }
        let conditions = Vec::from_iter(joins.into_iter().flat_map(conditions_of).chain(above.iter().cloned()));
        let (mut rows, mut is_as_written) = (tables.remove(0).clone(), true);
        while !tables.is_empty() {
            let has_key = |table: &&LogicalPlan| {
                conditions
                    .iter()
                    .any(|condition| as_key(condition, &|column| rows.schema().has_column(column), table.schema()).is_some())
            };
            let next = tables.iter().position(has_key).unwrap_or(0);
            is_as_written &= next == 0;
            rows = join(rows, tables.remove(next).clone(), Inner, vec![])?;
        }
        if is_as_written {
            return Ok(None);
        }
        let moves = |condition: &Expr| self.may_move(condition, rows.schema()) || is_key_within(condition, &rows);
        let (moving, staying): (Vec<_>, _) = conditions.into_iter().partition(moves);
        project(filtered(self.push(rows, moving)?, staying)?, columns_of(plan)).map(Some)
    }
}
