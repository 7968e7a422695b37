//! Moves each condition that cannot fail as far down as it goes.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{split_binary, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, Operator, TableProviderFilterPushDown, TableScan, lit};

use super::Effort;
use super::failing::can_fail;
use super::joins::is_key_within;
use crate::nodes::{as_projection, columns_of, filter, with_inputs};
use crate::stack::with_stack;
use crate::types::{again, all_of, any_of};

pub(super) struct Mover(pub(super) Effort);

/// The conditions that all have to hold. One that each branch of an `OR` has is one of them, since it may be a join's key.
pub(super) fn conjuncts(predicate: Expr) -> Vec<Expr> {
    let mut all = Vec::new();
    for condition in split_conjunction_owned(predicate) {
        let branches = Vec::from_iter(split_binary(&condition, Operator::Or).into_iter().map(split_conjunction));
        let is_shared = |part: &&Expr| !part.is_volatile() && branches.iter().all(|branch| branch.contains(part));
        if branches.len() < 2 || !branches[0].iter().any(is_shared) {
            all.push(condition);
            continue;
        }
        let rest =
            branches.iter().map(|branch| all_of(branch.iter().copied().filter(|part| !is_shared(part)).cloned().collect()));
        all.extend(branches[0].iter().copied().filter(is_shared).cloned().chain([any_of(rest.collect())]));
    }
    all.retain(|condition| *condition != lit(true));
    all
}

/// A condition with each column replaced. `None` if one has no replacement.
pub(super) fn replaced(condition: &Expr, value_of: &dyn Fn(&Column) -> Option<Expr>) -> Option<Expr> {
    let mut is_whole = true;
    let replace = |part: Expr| {
        let value = part.try_as_col().map(value_of);
        is_whole &= !matches!(value, Some(None));
        Ok(value.flatten().map_or(Transformed::no(part), Transformed::yes))
    };
    let condition = condition.clone().transform_up(replace).data().ok()?;
    again(&condition).ok().filter(|_| is_whole)
}

/// The rows that meet some conditions. One that can fail is tried only on the rows that those before it leave.
pub(super) fn filtered(plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    let (failing, safe): (Vec<_>, _) = conditions.into_iter().partition(|condition| can_fail(condition, plan.schema()));
    failing.into_iter().try_fold(filter(plan, safe)?, |rows, condition| filter(rows, vec![condition]))
}

impl Mover {
    pub(super) fn may_move(&self, condition: &Expr, schema: &DFSchema) -> bool {
        self.0 == Effort::Full && !can_fail(condition, schema)
    }

    /// The rows of a plan that meet some conditions, each of which may move, or is the key of a join just beneath.
    pub(super) fn push(&self, plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
        with_stack(|| self.push_into(plan, conditions))
    }

    fn push_into(&self, plan: LogicalPlan, mut conditions: Vec<Expr>) -> Result<LogicalPlan> {
        let copies = |input: &LogicalPlan, is_copied: &dyn Fn(&Expr) -> bool| {
            let own = |column: Column| input.schema().has_column(&column).then_some(Expr::Column(column));
            Vec::from_iter(plan.schema().columns().into_iter().map(|column| own(column).filter(is_copied)))
        };
        // For each of its columns, what a condition can go by beneath it.
        let beneath: Vec<Option<Expr>> = match &plan {
            LogicalPlan::Filter(step) => {
                let own = conjuncts(step.predicate.clone());
                let is_never = |condition: &Expr| condition.as_literal().is_some_and(|value| *value != ScalarValue::from(true));
                if self.0 == Effort::Full && own.iter().any(is_never) {
                    return Ok(LogicalPlan::EmptyRelation(EmptyRelation {
                        produce_one_row: false,
                        schema: plan.schema().clone(),
                    }));
                }
                let moves = |condition: &Expr| self.may_move(condition, plan.schema()) || is_key_within(condition, &step.input);
                let (moving, staying): (Vec<_>, _) = own.into_iter().partition(moves);
                conditions.splice(..0, moving);
                return filtered(self.push((*step.input).clone(), conditions)?, staying);
            }
            LogicalPlan::Join(join) => return self.push_into_join(join.clone(), conditions),
            LogicalPlan::TableScan(scan) => return filter(told_of(scan, &conditions)?, conditions),
            LogicalPlan::Union(union) => {
                let branch = |input: &Arc<LogicalPlan>| {
                    let columns = columns_of(input);
                    let own = |column: &Column| columns.get(plan.schema().maybe_index_of_column(column)?).cloned();
                    conditions.iter().map(|condition| replaced(condition, &own)).collect::<Option<Vec<_>>>()
                };
                let each = union.inputs.iter().map(branch).collect::<Option<Vec<_>>>();
                let staying = if each.is_some() { vec![] } else { conditions };
                let each = each.unwrap_or_else(|| vec![vec![]; union.inputs.len()]);
                let inputs = union.inputs.iter().zip(each).map(|(input, own)| self.push((**input).clone(), own));
                return filter(with_inputs(&plan, inputs.collect::<Result<Vec<_>>>()?)?, staying);
            }
            _ if conditions.is_empty() => vec![],
            _ if let Some((list, _)) = as_projection(&plan) => list.into_iter().map(|value| Some(value.unalias())).collect(),
            LogicalPlan::Aggregate(step) => step.group_expr.iter().map(|group| Some(group.clone().unalias())).collect(),
            LogicalPlan::Sort(step) if step.fetch.is_none() => copies(&step.input, &|_| true),
            LogicalPlan::Unnest(step) => {
                copies(&step.input, &|own| own.try_as_col().is_some_and(|own| !step.exec_columns.contains(own)))
            }
            LogicalPlan::Window(step) => copies(&step.input, &|own| {
                let has_it = |call: &Expr| matches!(call.clone().unalias(), Expr::WindowFunction(call) if call.params.partition_by.contains(own));
                step.window_expr.iter().all(has_it)
            }),
            _ => vec![],
        };
        let (mut moving, mut staying) = (Vec::new(), Vec::new());
        for condition in conditions {
            // One with no column stays too, since an aggregate with no groups has its row regardless.
            let own = replaced(&condition, &|column| beneath.get(plan.schema().maybe_index_of_column(column)?)?.clone());
            match own.filter(|own| condition.any_column_refs() && self.may_move(own, plan.inputs()[0].schema())) {
                Some(own) => moving.extend(conjuncts(own)),
                None => staying.push(condition),
            }
        }
        filter(plan.map_children(|input| self.push(input, std::mem::take(&mut moving)).map(Transformed::yes)).data()?, staying)
    }
}

/// A scan that may skip the files in which no row meets the conditions.
fn told_of(scan: &TableScan, conditions: &[Expr]) -> Result<LogicalPlan> {
    let mut scan = scan.clone();
    let uses = scan.source.supports_filters_pushdown(&Vec::from_iter(conditions))?;
    for (condition, used) in conditions.iter().cloned().zip(uses) {
        if used != TableProviderFilterPushDown::Unsupported && scan.fetch.is_none() && !scan.filters.contains(&condition) {
            scan.filters.push(condition);
        }
    }
    Ok(LogicalPlan::TableScan(scan))
}
