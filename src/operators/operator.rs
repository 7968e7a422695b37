//! The `Operator` trait, and the list of its implementations.

use std::any::Any;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::logical_expr::LogicalPlan;

use super::aggregate::Aggregate;
use super::join::Join;
use super::ranges::RangeLookup;
use super::recursion::Recursion;
use super::union::Union;
use super::unnest::Unnest;
use super::window::Window;
use super::{Constant, Filter, Lowering, NodeId, OperatorNode, Pass, Project, Recompute, Scan, StateTable, Stop, Stored, Top};
use crate::error::{Result, fail};
use crate::storage::{Batches, Quota};
use crate::zset::{KeySet, ZSet};

/// A request for an operator's current rows: those whose columns `by` hold one of the keys. With no columns, that is a scan.
#[derive(Clone, Copy)]
pub(super) struct Lookup<'a> {
    pub(super) by: &'a [usize],
    pub(super) keys: &'a KeySet,
    /// Lets the operator stop reading a key's rows once it has the quota's number of them.
    pub(super) quota: Option<&'a Quota>,
}

/// The change rule of one kind of plan node. To add one, implement this in a file of its own, and list it below.
#[async_trait]
pub(super) trait Operator: Any + Send + Sync {
    /// Adds the operator to a tree, if the plan's top node is of its kind. An operator that only serves another has no such node.
    fn lower(_: &mut Lowering<'_>, _: &LogicalPlan) -> Result<Option<NodeId>, Stop>
    where
        Self: Sized,
    {
        Ok(None)
    }

    /// The plan that a recompute runs in place of such a node. `None` leaves the node to DataFusion.
    async fn recompute(_: &Recompute<'_>, _: &LogicalPlan) -> Result<Option<LogicalPlan>>
    where
        Self: Sized,
    {
        Ok(None)
    }

    /// For `explain`: the operator's name, how it follows a change, and the state that it keeps.
    fn describe(&self) -> [&'static str; 3];

    /// Whether its children's changes have to be consolidated first. If not, they may have a row twice, or rows that cancel.
    fn needs_net_changes(&self) -> bool {
        true
    }

    /// If rows that differ in some columns of this child never affect each other: those. A large change is then divided by them.
    fn divides_by(&self, _child: usize) -> Vec<usize> {
        vec![]
    }

    /// The operator's change, from its children's. Not called if it has children and all their changes are empty.
    async fn change(&self, pass: &Pass<'_>, node: &OperatorNode, changes: &[ZSet]) -> Result<ZSet>;

    /// The operator's rows, with this pass's change applied. If an operator cannot find its rows, the plan stores them instead.
    async fn lookup(&self, _: &Pass<'_>, _: &OperatorNode, _: Lookup<'_>) -> Result<RecordBatch> {
        fail!(Internal, "a window was looked up where it is not stored")
    }

    /// The hidden table that holds the operator's own rows, if one does.
    fn state(&self) -> Option<&StateTable> {
        None
    }

    /// All of its hidden tables.
    fn states(&self) -> Vec<&StateTable> {
        self.state().into_iter().collect()
    }

    /// The rows of the hidden table of this name, from the last stage that a cluster runs for that table.
    async fn state_from_stage(&self, recompute: &Recompute<'_>, stage: &LogicalPlan, _name: &str) -> Result<Batches> {
        recompute.run(stage).await
    }

    /// If the operator passes lookups on to its children: the children's columns that correspond to the given ones of its own.
    fn columns_below(&self, _: &[usize]) -> Option<Vec<usize>> {
        None
    }

    /// If a change can make the operator look up its child's rows: when (as text for `explain`), and by which columns.
    fn rereads(&self) -> Option<(&'static str, Vec<usize>)> {
        None
    }

    /// The range lookups that a change can make it do.
    fn ranges(&self) -> Vec<&RangeLookup> {
        vec![]
    }

    /// Estimates the distinct values in the columns `by`. A join uses this to pick the side that a lookup starts from.
    fn distinct(&self, pass: &Pass<'_>, node: &OperatorNode, by: &[usize]) -> f64 {
        match self.columns_below(by) {
            Some(by) => node.sources().iter().map(|&child| pass.distinct(child, &by)).sum(),
            None => self.state().and_then(|state| pass.state(state).ok()).map_or(1.0, |state| state.distinct(by)),
        }
    }
}

macro_rules! operators {
    ($($operator:ty),+) => {
        pub(super) fn lower_any(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
            [$(<$operator>::lower),+].into_iter().find_map(|lower| lower(lowering, plan).transpose()).transpose()
        }

        pub(super) async fn recompute_any(recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
            $(if let Some(bound) = <$operator>::recompute(recompute, plan).await? {
                return Ok(Some(bound));
            })+
            Ok(None)
        }
    };
}

operators!(Scan, Constant, Filter, Project, Unnest, Union, Join, Aggregate, Window, Top, Stored, Recursion);
