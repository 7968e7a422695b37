//! A tree as text: what each operator does, how it follows a change, and what it keeps.

use std::fmt::Write;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{self as logical, BinaryExpr, Expr, LogicalPlan, binary_expr, ident};
use millpond_sql::rewrite::{unchecked, unwrap_fitted, unwrap_normalised, unwrap_null_safe};

use super::aggregate::calls_of;
use super::extension::{Own, Role};
use super::join::Alone;
use super::tree::{NodeId, Operator, Tree};
use crate::error::Result;
use crate::zset::{nullable, under};

/// A column's name without the number that sets it apart in the plan.
fn plain(name: &str) -> &str {
    name.rsplit_once(['#', '@'])
        .filter(|(_, number)| number.parse::<usize>().is_ok())
        .map_or(name, |(name, _)| name.trim_end_matches('@'))
}

pub(super) fn plain_names(rows: &RecordBatch) -> Result<RecordBatch> {
    let schema = nullable(rows.schema_ref().fields().iter().map(|field| (plain(field.name()), field.data_type())));
    under(&schema, rows)
}

/// An expression much as its author wrote it.
pub(super) fn readable(expr: &Expr) -> String {
    let simpler = expr.clone().transform_up(|expr| {
        Ok(Transformed::yes(match &expr {
            Expr::Column(column) => ident(plain(&column.name)),
            Expr::Alias(alias) => (*alias.expr).clone(),
            Expr::ScalarFunction(call) if let Some(arithmetic) = unchecked(call) => arithmetic,
            Expr::BinaryExpr(BinaryExpr { left, right, .. })
                if let (Some(left), Some(right)) = (unwrap_null_safe(left), unwrap_null_safe(right)) =>
            {
                binary_expr(left.clone(), logical::Operator::IsNotDistinctFrom, right.clone())
            }
            _ => unwrap_normalised(&expr).or(unwrap_fitted(&expr)).unwrap_or(&expr).clone(),
        }))
    });
    simpler.as_ref().map_or(expr, |simpler| &simpler.data).human_display().to_string()
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// The columns that a projection works out, as opposed to copying.
pub(super) fn computed(exprs: &[Expr]) -> String {
    let shown = exprs.iter().filter(|expr| (*expr).clone().unalias().try_as_col().is_none()).filter_map(|expr| {
        let (value, name) = (readable(expr), expr.qualified_name().1);
        (value != plain(&name)).then(|| if let Expr::Alias(_) = expr { format!("{value} AS {}", plain(&name)) } else { value })
    });
    list(shown)
}

/// What a node of a plan does, beyond its operator's name.
pub(super) fn detail(plan: &LogicalPlan) -> String {
    let by = |exprs: &[Expr]| if exprs.is_empty() { String::new() } else { format!(" by {}", list(exprs.iter().map(readable))) };
    match plan {
        LogicalPlan::TableScan(_) => {
            format!("({})", list(plan.schema().fields().iter().map(|field| plain(field.name()).to_owned())))
        }
        LogicalPlan::Join(join) => {
            let on = join.on.iter().map(|(left, right)| left.clone().eq(right.clone())).chain(join.filter.clone());
            let on = list(on.map(|condition| readable(&condition)));
            format!("{}{}{on}", join.join_type.to_string().to_lowercase(), if on.is_empty() { "" } else { " on " })
        }
        LogicalPlan::Aggregate(aggregate) => {
            let calls = calls_of(aggregate).unwrap_or_default();
            let calls = calls.iter().map(|call| format!("{}({})", call.udaf.kind(), list(call.arguments.iter().map(readable))));
            format!("{}{}", list(calls), by(&aggregate.group_expr))
        }
        LogicalPlan::Window(window) => match window.window_expr.first().map(|call| call.clone().unalias()) {
            Some(Expr::WindowFunction(call)) => {
                let order = list(call.params.order_by.iter().map(|sort| readable(&sort.expr)));
                let order = if order.is_empty() { order } else { format!(", in order of {order}") };
                let calls = window.window_expr.iter().filter_map(|call| {
                    if let Expr::WindowFunction(call) = call.clone().unalias() { Some(call.fun.name().to_owned()) } else { None }
                });
                format!("{}{}{order}", list(calls).replace("millpond_", ""), by(&call.params.partition_by))
            }
            _ => String::new(),
        },
        _ if let Some(Own { role: Role::Top { order, skip, fetch }, .. }) = Own::of(plan) => {
            let order = order.iter().map(|sort| format!("{}{}", readable(&sort.expr), if sort.asc { "" } else { " DESC" }));
            format!("{fetch}{} in order of {}", if *skip > 0 { format!(" after {skip}") } else { String::new() }, list(order))
        }
        _ => String::new(),
    }
}

impl Operator {
    /// Its name, how it follows a change, and its state.
    pub(super) fn account(&self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Scan { .. } => ("Scan", "reads the table's change feed", ""),
            Self::Constant(_) => ("Constant", "never changes", ""),
            Self::Filter(_) => ("Filter", "applies to the change", ""),
            Self::Project(_) => ("Compute", "applies to the change", ""),
            Self::Unnest(_) => ("Unnest", "applies to the change", ""),
            Self::Window(..) => ("Window", "recomputes each touched partition", ""),
            Self::Union(_) => ("Union", "adds up the changes", ""),
            Self::Join(join) if join.sides.iter().all(|side| side.alone == Alone::Never) => {
                ("Join", "looks up the changed keys on the other side", "")
            }
            Self::Join(_) => ("Join", "looks up the changed keys, and whether each still has a match", ""),
            Self::Aggregate(aggregate) if aggregate.is_holistic() => {
                ("Aggregate", "rereads each touched group", "a row for each group")
            }
            Self::Aggregate(aggregate) if aggregate.goes_stale() => {
                ("Aggregate", "folds the change in, and rereads a group that loses its extreme", "a row for each group")
            }
            Self::Aggregate(_) => ("Aggregate", "folds the change in", "a row for each group"),
            Self::Accumulate(_, accumulate) if accumulate.appends_along.is_some() => {
                ("Accumulate", "continues from each group's end", "a row for each group")
            }
            Self::Accumulate(..) => {
                ("Accumulate", "continues from a group's end, and refolds it for any other change", "a row for each group")
            }
            Self::Top(..) => ("Top", "applies the change", "the first rows and a reserve"),
            Self::Stored(..) => ("Store", "applies the change, for lookups from above", "every row"),
        }
    }
}

impl Tree {
    /// A line for each operator, above its children, and one for each scan that it can cause. `inputs` are the names of the tables.
    pub(crate) fn explain(&self, inputs: &[&str]) -> String {
        let (mut text, mut is_shown) = (String::new(), vec![false; self.nodes.len()]);
        let mut pending: Vec<(NodeId, usize)> = vec![(self.root(), 0)];
        while let Some((id, depth)) = pending.pop() {
            let node = &self.nodes[id];
            let (name, way, state) = node.operator.account();
            let only_copies = matches!(node.operator, Operator::Project(_)) && node.detail.is_empty();
            let is_repeat = !only_copies && std::mem::replace(&mut is_shown[id], true);
            if !only_copies {
                let table = if let Operator::Scan { input, .. } = node.operator { inputs[input] } else { "" };
                let words: Vec<_> = [name, table, node.detail.trim()].into_iter().filter(|word| !word.is_empty()).collect();
                let state = if state.is_empty() { String::new() } else { format!("; keeps {state}") };
                let account = if is_repeat { "shared with the same node above".to_owned() } else { format!("{way}{state}") };
                writeln!(text, "{}{}: {account}", "  ".repeat(depth), words.join(" ")).expect("a string takes any text");
                for scan in self.scans(id, inputs).iter().filter(|_| !is_repeat) {
                    writeln!(text, "{}! {scan}", "  ".repeat(depth + 1)).expect("a string takes any text");
                }
            }
            let children = node.operator.children().into_iter().rev().filter(|_| !is_repeat);
            pending.extend(children.map(|child| (child, depth + usize::from(!only_copies))));
        }
        text
    }
}
