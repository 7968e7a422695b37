//! A plan's tree of operators, and how an optimised `LogicalPlan` is lowered to one.

use std::any::Any;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use super::recursion::EarlierRounds;
use super::{Filter, Operator, Project, Scalars, Scan, StateTable, detail, lower_any};
use crate::error::{Error, Result, fail};
use crate::plan::{arrow_schema, has_readings};
use crate::task::with_stack;
use crate::zset::under;

/// A position in [`Tree::nodes`].
pub(crate) type NodeId = usize;

pub(super) struct OperatorNode {
    pub(super) operator: Box<dyn Operator>,
    pub(super) children: Vec<NodeId>,
    pub(super) schema: SchemaRef,
    /// The node's expressions, as `explain` shows them.
    pub(super) detail: String,
}

impl OperatorNode {
    /// Downcasts the operator, for the shortcuts that hold only for some kinds.
    pub(super) fn is<O: Operator>(&self) -> Option<&O> {
        (&*self.operator as &dyn Any).downcast_ref()
    }

    /// The hidden table in which its rows are looked up.
    pub(super) fn rows_state(&self) -> Option<&StateTable> {
        self.operator.state().or(self.is::<EarlierRounds>().map(|earlier| &earlier.state))
    }

    /// The children whose rows become its own.
    pub(super) fn sources(&self) -> &[NodeId] {
        if self.is::<Scalars>().is_some() { &self.children[..1] } else { &self.children }
    }

    /// The start of the node's line in `explain`. `inputs` names the tables.
    pub(super) fn label(&self, inputs: &[&str]) -> String {
        const LONGEST: usize = 80;
        let detail = self.is::<Scan>().map_or(self.detail.trim(), |scan| inputs[scan.input]);
        let (shown, rest) = detail.split_at(detail.floor_char_boundary(LONGEST));
        format!("{} {shown}{}", self.operator.describe()[0], if rest.is_empty() { "" } else { "…" }).trim_end().to_owned()
    }
}

/// Each node comes after its children, so the last is the root. Equal subplans are one node.
#[derive(Default)]
pub(crate) struct Tree {
    pub(super) nodes: Vec<OperatorNode>,
}

impl Tree {
    pub(super) fn root(&self) -> NodeId {
        self.nodes.len() - 1
    }

    pub(super) fn keeper_of(&self, state: &str) -> Option<&OperatorNode> {
        self.nodes.iter().find(|node| node.operator.states().iter().any(|own| own.name == state))
    }

    /// The operators' hidden tables, from the bottom up.
    pub(crate) fn states(&self) -> impl Iterator<Item = &StateTable> {
        self.nodes.iter().flat_map(|node| node.operator.states())
    }

    /// Evaluates a plan of filters and projections with `rows` as its input, and returns its one boolean column. NULL is false.
    pub(crate) fn holds(&self, rows: &RecordBatch) -> Result<Vec<bool>> {
        let results = self.nodes.iter().try_fold(rows.clone(), |rows, node| match (node.is(), node.is(), node.is()) {
            (Some(Scan { columns, .. }), ..) => under(&node.schema, &rows.project(columns)?),
            (_, Some(filter @ Filter { .. }), _) => filter.apply(rows),
            (.., Some(project @ Project { .. })) => project.apply(&rows),
            _ => fail!(Plan, "it does not work on one row at a time"),
        })?;
        Ok(cast(results.column(0), &DataType::Boolean)?.as_boolean().iter().map(|result| result == Some(true)).collect())
    }
}

pub(super) enum Stop {
    /// Names a construct that no operator maintains.
    NotIncremental(String),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl Tree {
    /// The operators, or the name of a construct that cannot be maintained.
    pub(crate) fn lower(session: &SessionState, plan: &LogicalPlan) -> Result<Result<Self, String>> {
        let mut lowering = Lowering { session, tree: Self::default(), lowered: vec![] };
        match lowering.plan(plan) {
            Ok(_) => Ok(Ok(lowering.tree)),
            Err(Stop::NotIncremental(construct)) => Ok(Err(construct)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}

pub(super) struct Lowering<'a> {
    pub(super) session: &'a SessionState,
    pub(super) tree: Tree,
    /// The node of each subplan so far.
    pub(super) lowered: Vec<(LogicalPlan, NodeId)>,
}

impl Lowering<'_> {
    pub(super) fn push(&mut self, operator: impl Operator, children: Vec<NodeId>, schema: SchemaRef, detail: String) -> NodeId {
        self.tree.nodes.push(OperatorNode { operator: Box::new(operator), children, schema, detail });
        self.tree.root()
    }

    /// Adds the operator that stands for a plan's top node.
    pub(super) fn add(&mut self, plan: &LogicalPlan, operator: impl Operator, children: Vec<NodeId>) -> Result<NodeId, Stop> {
        if operator.states().iter().any(|state| self.tree.keeper_of(&state.name).is_some()) {
            return Err(Stop::NotIncremental("a step whose state table has the name of another step's".into()));
        }
        Ok(self.push(operator, children, arrow_schema(plan.schema()), detail(plan)))
    }

    /// As `add`, but first lowers the node's only input, as the operator's child.
    pub(super) fn add_above_input(&mut self, plan: &LogicalPlan, operator: impl Operator) -> Result<Option<NodeId>, Stop> {
        let child = self.plan(plan.inputs()[0])?;
        self.add(plan, operator, vec![child]).map(Some)
    }

    pub(super) fn schema(&self, node: NodeId) -> SchemaRef {
        self.tree.nodes[node].schema.clone()
    }

    pub(super) fn plan(&mut self, plan: &LogicalPlan) -> Result<NodeId, Stop> {
        if let Some((_, node)) = self.lowered.iter().find(|(seen, _)| seen == plan) {
            return Ok(*node);
        }
        let node = with_stack(|| match plan {
            LogicalPlan::SubqueryAlias(alias) => self.plan(&alias.input),
            LogicalPlan::Window(_) | LogicalPlan::Values(_) if has_readings(plan) => {
                Err(Stop::NotIncremental("the clock in VALUES or among a window's constants".into()))
            }
            _ => lower_any(self, plan)?.ok_or_else(|| Stop::NotIncremental(plan.display().to_string())),
        })?;
        self.lowered.push((plan.clone(), node));
        Ok(node)
    }
}
