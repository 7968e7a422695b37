//! SQL's window functions.
//!
//! A change looks up each partition that it touches, and evaluates it before and after the change. NULL is a partition like
//! any other. The operator keeps no state.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan, WindowFunctionDefinition};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_planner::create_window_expr_with_name;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Lowering, NodeId, Operator, OperatorNode, Pass, Recompute, Stop, in_place_of};
use crate::error::Result;
use crate::plan::{Untied, arrow_schema, order_of, position};
use crate::storage::{Batches, Io, Streamed};
use crate::zset::{KeySet, Order, ZSet, batch, bytes_of, columns_at, concat, runs_of};

pub(crate) struct Window {
    pub(crate) by: Vec<usize>,
    /// The order by partition, and then within each partition. Only equal rows tie.
    pub(crate) order: Order,
    calls: Vec<Arc<dyn WindowExpr>>,
    /// The child's columns, and then the results.
    pub(crate) schema: SchemaRef,
}

impl Window {
    /// `None` unless the plan is a window whose functions have their tie-breaking columns, as `Untied` calls.
    pub(crate) fn new(plan: &LogicalPlan, session: &SessionState) -> Result<Option<Self>> {
        let LogicalPlan::Window(logical::Window { input, window_expr, schema }) = plan else { return Ok(None) };
        let (from, mut window) =
            (input.schema(), Self { by: vec![], order: Order(vec![]), calls: vec![], schema: arrow_schema(schema) });
        // A padded or a stored column can be NULL, whatever the plan says.
        let lenient = datafusion::common::DFSchema::from_field_specific_qualified_schema(
            from.iter().map(|(name, _)| name.cloned()).collect(),
            &arrow_schema(from),
        )?;
        for expr in window_expr {
            let Expr::WindowFunction(mut call) = expr.clone().unalias_nested().data else { return Ok(None) };
            let WindowFunctionDefinition::WindowUDF(function) = call.fun.clone() else { return Ok(None) };
            let Some(untied) = function.inner().downcast_ref::<Untied>() else { return Ok(None) };
            let ties = call.params.args.split_off(untied.arity).into_iter().filter(|tie| tie.as_literal().is_none());
            let within: Vec<_> = call.params.order_by.iter().cloned().chain(ties.map(|tie| tie.sort(true, false))).collect();
            window.by = call.params.partition_by.iter().map(|expr| position(expr, from)).collect::<Result<_, _>>()?;
            window.order = Order([Order::ascending(window.by.clone()).0, order_of(&within, from)?.0].concat());
            call.fun = untied.function.clone();
            let call = Expr::WindowFunction(call);
            window.calls.push(create_window_expr_with_name(
                &call,
                "window",
                &lenient,
                session.execution_props(),
                &Default::default(),
            )?);
        }
        Ok(Some(window))
    }

    /// Appends the result columns to `rows`, which are whole partitions in order.
    fn evaluate(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let partitions: Vec<_> = runs_of(rows, &self.by)?.into_iter().map(|run| rows.slice(run.start, run.len())).collect();
        if partitions.is_empty() {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let mut columns = rows.columns().to_vec();
        for call in &self.calls {
            let results = partitions.iter().map(|partition| call.evaluate(partition)).collect::<Result<Vec<_>, _>>()?;
            columns.push(arrow::compute::concat(&results.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?);
        }
        batch(&self.schema, columns, rows.num_rows())
    }

    /// Evaluates a sorted stream. Each partition is buffered until it ends.
    pub(super) fn stream(self, io: Io, sorted: Batches) -> Batches {
        let evaluated = stream::try_unfold(
            (self, io, sorted.fuse(), Vec::<RecordBatch>::new()),
            |(window, io, mut rows, mut held)| async move {
                let mut bytes = 0;
                let ended = loop {
                    let Some(piece) = rows.try_next().await? else { break std::mem::take(&mut held) };
                    let Some(last) = runs_of(&piece, &window.by)?.pop() else { continue };
                    if last.start > 0 {
                        held.push(piece.slice(0, last.start));
                        break std::mem::replace(&mut held, vec![piece.slice(last.start, last.len())]);
                    }
                    bytes += bytes_of(&piece);
                    io.admit(bytes)?;
                    held.push(piece);
                };
                let Some(schema) = ended.first().map(RecordBatch::schema) else { return Ok(None) };
                Ok(Some((window.evaluate(&concat(&schema, ended)?)?, (window, io, rows, held))))
            },
        );
        evaluated.boxed()
    }
}

#[async_trait]
impl Operator for Window {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        Self::new(plan, lowering.session)?.map_or(Ok(None), |window| lowering.add_above_input(plan, window))
    }

    async fn recompute(recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let Some(window) = Self::new(plan, recompute.session)? else { return Ok(None) };
        let (schema, rows) = (window.schema.clone(), recompute.sorted(plan, &window.order, None).await?);
        in_place_of(plan, Streamed::once(schema, window.stream(recompute.io.clone(), rows)).provider()?).map(Some)
    }

    fn describe(&self) -> [&'static str; 3] {
        ["Window", "recomputes each touched partition", ""]
    }

    fn divides_by(&self, _: usize) -> Vec<usize> {
        self.by.clone()
    }

    async fn change(&self, pass: &Pass<'_>, node: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        let touched = KeySet::new(&columns_at(changes[0].rows(), &self.by), changes[0].len())?;
        let now = pass.lookup(node.children[0], &self.by, &touched, None).await?;
        let evaluate = |rows: &RecordBatch| self.evaluate(&self.order.sort(rows)?);
        ZSet::between(evaluate(&changes[0].undo(&now)?)?, evaluate(&now)?)
    }

    fn rereads(&self) -> Option<(&'static str, Vec<usize>)> {
        Some(("on any change", self.by.clone()))
    }
}
