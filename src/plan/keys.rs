//! The sets of columns that a plan keeps unique, with NULL as a value like any other.

use datafusion::common::{DFSchema, JoinType};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator, WindowFunctionDefinition};
use millpond_sql::rewrite::unwrap_null_safe;

use super::input::InputSlot;
use super::{OwnNode, Role, Untied, origins, slot_of};
use crate::task::with_stack;

/// Joins multiply the candidate keys, so only this many of the shortest are kept.
const MOST_KEYS: usize = 6;

/// Unique keys as column positions, with the shortest key first.
type Keys = Vec<Vec<usize>>;

pub(crate) fn keys(plan: &LogicalPlan) -> Keys {
    of(plan, &|slot| slot.key.iter().cloned().collect())
}

/// The plan's keys that rely only on enforced input keys. A writer may have repeated any other key.
pub(super) fn checked_keys(plan: &LogicalPlan) -> Keys {
    keys_given(plan, &|_| vec![])
}

/// As `checked_keys`, with the extra keys that `given` returns for each input.
pub(crate) fn keys_given(plan: &LogicalPlan, given: &dyn Fn(usize) -> Keys) -> Keys {
    of(plan, &|slot| slot.key.iter().filter(|_| slot.is_checked).cloned().chain(given(slot.input)).collect())
}

/// The column of which an expression is a copy.
fn copied(expr: &Expr, schema: &DFSchema) -> Option<usize> {
    <[_; 1]>::try_from(origins(unwrap_null_safe(expr).unwrap_or(expr), schema)).ok().map(|[column]| column)
}

fn of(plan: &LogicalPlan, of_input: &dyn Fn(&InputSlot) -> Keys) -> Keys {
    let of = |input: &LogicalPlan| with_stack(|| of(input, of_input));
    let through = |keys: Keys, place: &dyn Fn(usize) -> Option<usize>| -> Keys {
        keys.iter().filter_map(|key| key.iter().map(|&column| place(column)).collect()).collect()
    };
    let mut keys = match plan {
        LogicalPlan::TableScan(scan) => {
            let place = |column| scan.projection.as_ref().map_or(Some(column), |kept| kept.iter().position(|&own| own == column));
            through(slot_of(scan).map(of_input).unwrap_or_default(), &place)
        }
        LogicalPlan::Projection(step) => {
            let copies: Vec<_> = step.expr.iter().map(|expr| copied(expr, step.input.schema())).collect();
            through(of(&step.input), &|column| copies.iter().position(|&copy| copy == Some(column)))
        }
        LogicalPlan::Filter(step) => {
            let pinned = split_conjunction(&step.predicate).into_iter().filter_map(|condition| match condition {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if right.as_literal().is_some() => {
                    copied(left, plan.schema())
                }
                _ => None,
            });
            let pinned: Vec<_> = pinned.collect();
            of(&step.input).into_iter().map(|key| key.into_iter().filter(|column| !pinned.contains(column)).collect()).collect()
        }
        LogicalPlan::Aggregate(step) if !matches!(step.group_expr[..], [Expr::GroupingSet(_)]) => {
            vec![(0..step.group_expr.len()).collect()]
        }
        LogicalPlan::Distinct(datafusion::logical_expr::Distinct::All(_)) => vec![(0..plan.schema().fields().len()).collect()],
        LogicalPlan::Window(step) => {
            let (width, mut keys) = (step.input.schema().fields().len(), of(&step.input));
            for (at, call) in step.window_expr.iter().enumerate() {
                if let Expr::WindowFunction(call) = call.clone().unalias()
                    && let WindowFunctionDefinition::WindowUDF(function) = &call.fun
                    && function.inner().is::<Untied>()
                    && function.name() == "row_number"
                {
                    let by = call.params.partition_by.iter().map(|expr| copied(expr, plan.schema()));
                    keys.extend(by.chain([Some(width + at)]).collect::<Option<_>>());
                }
            }
            keys
        }
        LogicalPlan::Join(join) => joined(join, [of(&join.left), of(&join.right)]),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => of(plan.inputs()[0]),
        _ if let Some(OwnNode { role: Role::Top { by: by @ 1.., fetch: 1, .. }, input }) = OwnNode::of(plan) => {
            [of(input), vec![(0..*by).collect()]].concat()
        }
        other => OwnNode::of(other).map_or_else(Vec::new, |own| of(&own.input)),
    };
    keys.sort_by_key(Vec::len);
    keys.dedup();
    keys.truncate(MOST_KEYS);
    keys
}

fn joined(join: &Join, [left, right]: [Keys; 2]) -> Keys {
    match join.join_type {
        JoinType::LeftSemi | JoinType::LeftAnti => return left,
        JoinType::RightSemi | JoinType::RightAnti => return right,
        _ => {}
    }
    let width = join.left.schema().fields().len();
    let right: Keys = right.into_iter().map(|key| key.into_iter().map(|column| width + column).collect()).collect();
    let pair = |(left, right): &(Expr, Expr)| {
        [copied(left, join.left.schema()), copied(right, join.right.schema()).map(|column| width + column)]
    };
    let pairs: Vec<_> = join.on.iter().map(pair).collect();
    let mut keys =
        joined_keys(join.join_type, [&left, &right], |side, &column| pairs.iter().any(|pair| pair[side] == Some(column)));
    // In an inner join either side's copy of a join column can serve in a key, and a query may select just one.
    for (key, side) in
        keys.clone().into_iter().filter(|_| join.join_type == JoinType::Inner).flat_map(|key| [(key.clone(), 0), (key, 1)])
    {
        let other_copy =
            |column| pairs.iter().find(|pair| pair[1 - side] == Some(column)).and_then(|pair| pair[side]).unwrap_or(column);
        let mut copy: Vec<_> = key.into_iter().map(other_copy).collect();
        copy.dedup();
        keys.extend((!keys.contains(&copy)).then_some(copy));
    }
    keys
}

/// The keys of a join's output: a key of one side, plus those columns of a key of the other that the join does not equate.
/// `is_settled` is given a side (0 is the left) and one of its columns, and says whether the join equates that column.
pub(crate) fn joined_keys<C: Clone>(how: JoinType, sides: [&[Vec<C>]; 2], is_settled: impl Fn(usize, &C) -> bool) -> Vec<Vec<C>> {
    let leads: &[usize] = match how {
        JoinType::Inner => &[0, 1],
        JoinType::Left => &[0],
        JoinType::Right => &[1],
        // Two padded rows, one from each side, can both have a key of NULLs.
        _ => &[],
    };
    let mut keys = Vec::new();
    for &lead in leads {
        for (own, other) in sides[lead].iter().flat_map(|own| sides[1 - lead].iter().map(move |other| (own, other))) {
            keys.push(own.iter().chain(other.iter().filter(|column| !is_settled(1 - lead, column))).cloned().collect());
        }
    }
    keys
}

/// The columns that break ties among rows that are equal in the `settled` columns: the other columns, from left to right, until
/// all of them together contain a key.
pub(crate) fn tie_breakers<C: Clone + PartialEq>(
    columns: impl Iterator<Item = C>,
    mut settled: Vec<C>,
    keys: &[Vec<C>],
) -> Vec<C> {
    let given = settled.len();
    for column in columns {
        if !settled.contains(&column) && !keys.iter().any(|key| key.iter().all(|column| settled.contains(column))) {
            settled.push(column);
        }
    }
    settled.split_off(given)
}
