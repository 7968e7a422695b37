//! Describes a tree of operators, with the places where a change makes one read a whole table.

use std::collections::BTreeSet;
use std::fmt::Write;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{self as logical, BinaryExpr, Expr, LogicalPlan, binary_expr, ident};
use millpond_sql::nodes::columns_of;
use millpond_sql::readings::reading_of;
use millpond_sql::rewrite::{unchecked, unwrap_fitted, unwrap_normalised, unwrap_null_safe};

use super::aggregate::Aggregate;
use super::join::{Join, Unpaired};
use super::recursion::{EarlierRounds, Recursion};
use super::{Clock, NodeId, Project, Scan, Stored, Top, Tree};
use crate::error::Result;
use crate::plan::{OwnNode, Role, calls_of};
use crate::task::with_stack;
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
            _ if let Some(value) = reading_of(&expr) => ident(readable(value)),
            Expr::ScalarFunction(call) if let Some(arithmetic) = unchecked(call) => arithmetic,
            Expr::BinaryExpr(BinaryExpr { left, right, .. })
                if let (Some(left), Some(right)) = (unwrap_null_safe(left), unwrap_null_safe(right)) =>
            {
                binary_expr(left.clone(), logical::Operator::IsNotDistinctFrom, right.clone())
            }
            _ => unwrap_normalised(&expr).or(unwrap_fitted(&expr)).unwrap_or(&expr).clone(),
        }))
    });
    // DataFusion would show a function's argument as `Int64(3)`.
    let shown = simpler.and_then(|simpler| {
        simpler.data.transform_up(|expr| match &expr {
            Expr::Literal(value, _) if let Some(Some(text)) = value.try_as_str() => {
                Ok(Transformed::yes(ident(format!("'{text}'"))))
            }
            Expr::Literal(value, _) => Ok(Transformed::yes(ident(value.to_string()))),
            _ => Ok(Transformed::no(expr)),
        })
    });
    shown.as_ref().map_or(expr, |shown| &shown.data).human_display().to_string()
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// Lists the columns that a projection computes, leaving out those that it only copies.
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
        LogicalPlan::RecursiveQuery(query) => format!("{} by UNION{}", query.name, if query.is_distinct { "" } else { " ALL" }),
        _ if let Some(OwnNode { role: Role::Top { by: keys, order, skip, fetch }, input }) = OwnNode::of(plan) => {
            let order = order.iter().map(|sort| format!("{}{}", readable(&sort.expr), if sort.asc { "" } else { " DESC" }));
            let (skip, by) = (if *skip > 0 { format!(" after {skip}") } else { String::new() }, by(&columns_of(input)[..*keys]));
            format!("{fetch}{skip}{by} in order of {}", list(order))
        }
        _ => String::new(),
    }
}

impl Tree {
    /// A line for each operator, above its children, and one for each full scan that it can cause. `inputs` names the tables.
    pub(crate) fn explain(&self, inputs: &[&str]) -> String {
        let (mut text, mut is_shown) = (String::new(), vec![false; self.nodes.len()]);
        let mut pending: Vec<(NodeId, usize)> = vec![(self.root(), 0)];
        while let Some((id, depth)) = pending.pop() {
            let node = &self.nodes[id];
            let [name, way, state] = node.operator.describe();
            let only_copies = node.is::<Project>().is_some() && node.detail.is_empty();
            let is_repeat = !only_copies && std::mem::replace(&mut is_shown[id], true);
            if !only_copies {
                let table = node.is::<Scan>().map_or("", |scan| inputs[scan.input]);
                let words: Vec<_> = [name, table, node.detail.trim()].into_iter().filter(|word| !word.is_empty()).collect();
                let state = if state.is_empty() { String::new() } else { format!("; keeps {state}") };
                let account = if is_repeat { "shared with the same node above".to_owned() } else { format!("{way}{state}") };
                writeln!(text, "{}{}: {account}", "  ".repeat(depth), words.join(" ")).expect("a string takes any text");
                for scan in self.scans(id, inputs).iter().filter(|_| !is_repeat) {
                    writeln!(text, "{}! {scan}", "  ".repeat(depth + 1)).expect("a string takes any text");
                }
            }
            let children = node.children.iter().copied().rev().filter(|_| !is_repeat);
            pending.extend(children.map(|child| (child, depth + usize::from(!only_copies))));
        }
        text
    }
}

/// Tables that are read whole: `Ok` is an input, `Err` a node's hidden table. The flag is set if only NULL keys cause the scan.
type Scans = BTreeSet<(Result<usize, NodeId>, bool)>;

impl Tree {
    /// A line for each way in which a node's own lookups become full scans, saying of which tables and when.
    pub(super) fn scans(&self, node: NodeId, inputs: &[&str]) -> Vec<String> {
        let mut lookups = Vec::new();
        let node = &self.nodes[node];
        lookups.extend(node.operator.rereads().map(|(when, by)| (when.to_owned(), node.children[0], by, true)));
        if let Some(Join { sides: [left, right], null_safe, .. }) = node.is() {
            for (side, other, name) in [(left, right, "right"), (right, left, "left")] {
                let when = match self.can_change(other.node) {
                    _ if side.ranges.is_some() => continue,
                    true => format!("when the {name} side changes"),
                    false if other.alone != Unpaired::Never => "when it changes".to_owned(),
                    false => continue,
                };
                lookups.push((when, side.node, side.keys.clone(), null_safe.contains(&true)));
            }
        }
        let mut lines = Vec::new();
        for (when, child, by, nulls) in lookups {
            let mut scans = Scans::new();
            self.follow(child, &by, nulls, false, &mut scans);
            let name = |table: &Result<usize, NodeId>| match table {
                Ok(input) => inputs[*input].to_owned(),
                Err(node) => format!("the state of the {} below", self.nodes[*node].operator.describe()[0]),
            };
            for (only_for_nulls, suffix) in [(false, ""), (true, ", if a key is NULL")] {
                let is_listed =
                    |(table, flag): &&(_, bool)| *flag == only_for_nulls && !(only_for_nulls && scans.contains(&(*table, false)));
                let names: BTreeSet<_> = scans.iter().filter(is_listed).map(|(table, _)| name(table)).collect();
                lines.extend((!names.is_empty()).then(|| format!("scans {} {when}{suffix}", Vec::from_iter(names).join(", "))));
            }
        }
        lines
    }

    fn can_change(&self, node: NodeId) -> bool {
        let node = &self.nodes[node];
        node.is::<Scan>().is_some()
            || node.is::<Clock>().is_some()
            || node.rows_state().is_some() && node.children.is_empty()
            || node.children.iter().any(|&child| with_stack(|| self.can_change(child)))
    }

    /// Collects the full scans that a lookup causes. `nulls`: its keys may be NULL. `only_for_nulls`: it runs only for those.
    fn follow(&self, node: NodeId, by: &[usize], nulls: bool, only_for_nulls: bool, scans: &mut Scans) {
        let mut follow =
            |child, by: &[usize], nulls, only_for_nulls| with_stack(|| self.follow(child, by, nulls, only_for_nulls, scans));
        match &self.nodes[node] {
            here if let Some(by) = here.operator.columns_below(by) => {
                here.sources().iter().for_each(|&child| follow(child, &by, nulls, only_for_nulls))
            }
            here if let Some(join) = here.is::<Join>() => {
                let columns = [0, 1].map(|side| join.split(by, side).1);
                let first = usize::from(columns[0].is_empty() && !columns[1].is_empty());
                follow(join.sides[first].node, &columns[first], nulls, only_for_nulls);
                let other = &join.sides[1 - first];
                follow(other.node, if by.is_empty() { &[] } else { &other.keys }, join.null_safe.contains(&true), only_for_nulls);
                if nulls && other.alone != Unpaired::Never && columns[1 - first].is_empty() && !by.is_empty() {
                    follow(other.node, &[], false, true);
                }
            }
            _ if !by.is_empty() => {}
            here if let Some(scan) = here.is::<Scan>() => scans.extend([(Ok(scan.input), only_for_nulls)]),
            here if here.is::<Stored>().is_some()
                || here.is::<Recursion>().is_some()
                || here.is::<EarlierRounds>().is_some()
                || here.is::<Top>().is_some_and(|top| top.by > 0)
                || here.is::<Aggregate>().is_some_and(|aggregate| aggregate.groups > 0) =>
            {
                scans.insert((Err(node), only_for_nulls));
            }
            _ => {}
        }
    }
}
