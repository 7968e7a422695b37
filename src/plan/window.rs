//! SQL's window functions.
//!
//! A change looks up each partition that it touches, and evaluates it as it was and as it is. NULL is a partition like
//! any other. The operator keeps no state.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan, WindowFunctionDefinition};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_planner::create_window_expr_with_name;
use futures::{StreamExt, TryStreamExt, stream};

use super::columns::{arrow_schema, order_of, position};
use super::pass::Pass;
use super::rewrite::Untied;
use super::tree::NodeId;
use crate::error::Result;
use crate::storage::{Batches, Io};
use crate::zset::{KeySet, Order, ZSet, batch, bytes_of, columns_at, concat, runs_of};

pub(super) struct Window {
    pub(super) by: Vec<usize>,
    /// By partition, and then within each. Only equal rows tie in it.
    pub(super) order: Order,
    calls: Vec<Arc<dyn WindowExpr>>,
    /// The child's columns, and then the results.
    pub(super) schema: SchemaRef,
}

impl Window {
    /// `None` unless the plan is a window whose ties are settled.
    pub(super) fn new(plan: &LogicalPlan, session: &SessionState) -> Result<Option<Self>> {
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

    /// Whole partitions, in order, with their results.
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

    pub(super) async fn change(&self, pass: &Pass<'_>, child: NodeId, change: &ZSet) -> Result<ZSet> {
        let now = pass.lookup(child, &self.by, &KeySet::new(&columns_at(change.rows(), &self.by), change.len())?, None).await?;
        let before = ZSet::sum(&now.schema(), &[ZSet::uniform(now.clone(), 1), change.negate()])?.expand(1)?;
        let term =
            |rows: &RecordBatch, weight| Ok::<_, crate::Error>(ZSet::uniform(self.evaluate(&self.order.sort(rows)?)?, weight));
        ZSet::sum(&self.schema, &[term(&before, -1)?, term(&now, 1)?])
    }

    /// All the rows with their results, given them in order. Each partition is held back until it ends.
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
