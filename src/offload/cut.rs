//! Cuts a plan into stages, each of which runs as many parts that share nothing.
//!
//! A stage ends wherever rows have to be shuffled: it partitions them by a hash of their keys, so that equal keys, NULL
//! included, come to the same part. A small table is read whole by every part instead. A node with no keys runs as one part.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{self as logical, Expr, ExprSchemable, JoinType, LogicalPlan};
use millpond_sql::nodes::{columns_of, project, renamed, with_inputs};
use millpond_sql::rewrite::normalised;

use crate::error::{Result, error};
use crate::operators::{Top, state_name};
use crate::plan::{OwnNode, Role, arrow_schema, folding, input_of, merging, scan_input};
use crate::storage::{Layout, Table};
use crate::task::with_stack;

/// The largest table that every part reads whole.
const SMALL_BYTES: u64 = 64 << 20;

pub(crate) struct StagePlan {
    /// The plan's input slots are the tables, and then the stages in order.
    pub(crate) plan: LogicalPlan,
    /// The earlier stages that this one reads.
    pub(crate) feeds: Vec<usize>,
    /// False if the stage runs as one part.
    pub(crate) is_split: bool,
    /// How many trailing columns are shuffle keys, and not output. `None` if all rows go to one part.
    pub(crate) keys: Option<usize>,
}

impl StagePlan {
    /// The output's schema, without the shuffle keys.
    pub(crate) fn schema(&self) -> SchemaRef {
        let schema = arrow_schema(self.plan.schema());
        Arc::new(arrow::datatypes::Schema::new(&schema.fields()[..schema.fields().len() - self.keys.unwrap_or(0)]))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spread {
    /// Any part can make all of the rows by itself.
    Small,
    Single,
    Split,
}

/// The top of a stage that has not ended yet.
struct OpenStage {
    plan: LogicalPlan,
    feeds: Vec<usize>,
    spread: Spread,
}

pub(crate) struct Cutting<'a> {
    pub(crate) tables: &'a [Arc<Table>],
    /// The slot of each hidden table that has already been written, by name.
    pub(crate) stored: &'a BTreeMap<String, usize>,
    pub(crate) parts: usize,
    /// Whether a subplan gives the same rows wherever it is run.
    pub(crate) is_repeatable: bool,
    pub(crate) stages: Vec<StagePlan>,
}

impl Cutting<'_> {
    /// Whether the parts of a split stage divide a table's files among them, instead of each reading it whole.
    pub(super) fn is_shared_out(&self, table: &Table) -> bool {
        let largest = self.tables.iter().map(|table| table.rows()).max().unwrap_or(0);
        let is_small = table.rows() <= 1 || table.rows().saturating_mul(self.parts as u64) <= largest;
        !(is_small && table.bytes() <= SMALL_BYTES)
    }

    /// The stages of the whole plan, or of the subplan whose node keeps the hidden table `state`.
    pub(crate) fn cut(mut self, plan: &LogicalPlan, state: Option<&str>) -> Result<Vec<StagePlan>> {
        let piece = match state.map(|name| node_of(plan, name)).transpose()? {
            Some(LogicalPlan::Aggregate(aggregate)) => self.fold_twice(aggregate)?,
            Some(node) => self.piece(node)?,
            None => self.piece(plan)?,
        };
        self.stages.push(StagePlan { plan: piece.plan, feeds: piece.feeds, is_split: piece.spread == Spread::Split, keys: None });
        Ok(self.stages)
    }

    /// Aggregates in two phases: each part folds its own rows, so that only states are shuffled.
    fn fold_twice(&mut self, aggregate: &logical::Aggregate) -> Result<OpenStage> {
        let input = self.piece(&aggregate.input)?;
        let states = OpenStage { plan: folding(aggregate, input.plan)?, ..input };
        if states.spread != Spread::Split {
            return Ok(states);
        }
        let groups = columns_of(&states.plan)[..aggregate.group_expr.len()].to_vec();
        let states = self.meet(states, groups)?;
        Ok(OpenStage { plan: merging(aggregate, states.plan)?, ..states })
    }

    fn piece(&mut self, plan: &LogicalPlan) -> Result<OpenStage> {
        with_stack(|| {
            let is_stored =
                matches!(plan, LogicalPlan::Aggregate(_)) || OwnNode::of(plan).is_some_and(|own| own.role == Role::Stored);
            if let Some(&slot) = is_stored.then(|| self.stored.get(&state_name(plan))).flatten() {
                return Ok(self.scan(renamed(scan_input(slot, &self.tables[slot].layout)?, plan.schema())?, slot));
            }
            let inputs = match plan {
                LogicalPlan::TableScan(scan) if let Some(slot) = input_of(scan) => return Ok(self.scan(plan.clone(), slot)),
                LogicalPlan::RecursiveQuery(_) => {
                    return Ok(OpenStage { plan: plan.clone(), feeds: vec![], spread: Spread::Single });
                }
                _ => self.inputs(plan)?,
            };
            let spread = inputs.iter().map(|input| input.spread).max().unwrap_or(self.unsplit());
            let feeds = inputs.iter().flat_map(|input| input.feeds.clone()).collect();
            Ok(OpenStage { plan: with_inputs(plan, inputs.into_iter().map(|input| input.plan))?, feeds, spread })
        })
    }

    fn unsplit(&self) -> Spread {
        if self.is_repeatable { Spread::Small } else { Spread::Single }
    }

    fn scan(&self, plan: LogicalPlan, slot: usize) -> OpenStage {
        OpenStage {
            plan,
            feeds: vec![],
            spread: if self.is_shared_out(&self.tables[slot]) { Spread::Split } else { self.unsplit() },
        }
    }

    /// Cuts a node's inputs, shuffling them so that the rows which the node has to see together are in one part.
    fn inputs(&mut self, plan: &LogicalPlan) -> Result<Vec<OpenStage>> {
        let mut inputs = plan.inputs().into_iter().map(|input| self.piece(input)).collect::<Result<Vec<_>>>()?;
        if inputs.iter().all(|input| input.spread != Spread::Split) {
            return Ok(inputs);
        }
        let keys = match plan {
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Unnest(_) => {
                return Ok(inputs);
            }
            LogicalPlan::Union(_) => {
                let once =
                    |input: OpenStage| if input.spread == Spread::Split { Ok(input) } else { self.end(input, Some(vec![])) };
                return inputs.into_iter().map(once).collect();
            }
            LogicalPlan::Join(join) if join.null_aware => vec![],
            LogicalPlan::Join(join)
                if (0..2).any(|side| inputs[side].spread == Spread::Small && only_matches(join.join_type, side)) =>
            {
                return Ok(inputs);
            }
            LogicalPlan::Join(join) => {
                let is_alike = |(left, right): &&(Expr, Expr)| {
                    left.get_type(join.left.schema()).ok() == right.get_type(join.right.schema()).ok()
                };
                let (left, right) = join.on.iter().filter(is_alike).cloned().unzip();
                vec![left, right]
            }
            LogicalPlan::Aggregate(aggregate) if !matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]) => {
                vec![aggregate.group_expr.clone()]
            }
            LogicalPlan::Window(window) => vec![shared_partition(window)],
            _ if let (Some(top), Some(OwnNode { role: Role::Top { order, .. }, .. })) = (Top::new(plan)?, OwnNode::of(plan)) => {
                let leaders = Role::Top { by: top.by, order: order.clone(), skip: 0, fetch: top.capacity().saturating_add(1) };
                inputs[0].plan = leaders.over(inputs[0].plan.clone());
                vec![columns_of(plan)[..top.by].to_vec()]
            }
            _ if OwnNode::of(plan).is_some() => return Ok(inputs),
            _ => vec![],
        };
        let is_steady = !keys.iter().flatten().any(Expr::is_volatile);
        let mut keys = keys.into_iter().filter(|_| is_steady);
        inputs.into_iter().map(|input| self.meet(input, keys.next().unwrap_or_default())).collect()
    }

    /// Shuffles rows with equal keys to one part. With no keys, it gathers all rows in one part.
    fn meet(&mut self, piece: OpenStage, keys: Vec<Expr>) -> Result<OpenStage> {
        match piece.spread {
            _ if !keys.is_empty() => self.end(piece, Some(keys)),
            Spread::Split => self.end(piece, None),
            _ => Ok(piece),
        }
    }

    /// Ends a stage, and starts the next with its rows.
    fn end(&mut self, OpenStage { plan, feeds, spread }: OpenStage, keys: Option<Vec<Expr>>) -> Result<OpenStage> {
        let (names, number) = (plan.schema().clone(), self.stages.len());
        let mut values = columns_of(&plan);
        for key in keys.iter().flatten() {
            values.push(normalised(key.clone().unalias(), &names)?);
        }
        let values = values.into_iter().enumerate().map(|(at, value)| value.alias(format!("c{at}"))).collect();
        let stage = StagePlan {
            plan: project(plan, values)?,
            feeds,
            is_split: spread == Spread::Split,
            keys: keys.as_ref().map(Vec::len),
        };
        let plan = renamed(scan_input(self.tables.len() + number, &Layout::unstored(&stage.schema()))?, &names)?;
        self.stages.push(stage);
        Ok(OpenStage { plan, feeds: vec![number], spread: if keys.is_some() { Spread::Split } else { Spread::Single } })
    }
}

/// Whether a side's rows affect the output only by matching the other side's, so that every part can be given all of them.
fn only_matches(join: JoinType, side: usize) -> bool {
    use JoinType::*;
    matches!(
        (join, side),
        (Inner, _) | (Left | LeftSemi | LeftAnti | LeftMark, 1) | (Right | RightSemi | RightAnti | RightMark, 0)
    )
}

/// The expressions that all of a window's functions partition by.
fn shared_partition(window: &logical::Window) -> Vec<Expr> {
    let partition = |expr: &Expr| match expr.clone().unalias_nested().data {
        Expr::WindowFunction(call) => call.params.partition_by,
        _ => vec![],
    };
    let shared = |all: Vec<Expr>, next: Vec<Expr>| all.into_iter().filter(|key| next.contains(key)).collect();
    window.window_expr.iter().map(partition).reduce(shared).unwrap_or_default()
}

fn node_of<'a>(plan: &'a LogicalPlan, state: &str) -> Result<&'a LogicalPlan> {
    let mut found = None;
    plan.apply(|node| {
        use LogicalPlan::{Aggregate, Extension, RecursiveQuery, Window};
        let has_state = matches!(node, Aggregate(_) | Extension(_) | Window(_) | RecursiveQuery(_));
        found = Some(node).filter(|node| has_state && state.starts_with(&state_name(node)));
        Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    found.ok_or_else(|| error!(Plan, "the plan has no state {state}"))
}
