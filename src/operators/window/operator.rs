//! Makes a window from a node of a plan, and implements `Operator` for it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan};
use futures::{StreamExt, TryStreamExt, stream};

use super::calls::{Call, Carried, Peers, Reach};
use super::chunks::Chunks;
use crate::error::Result;
use crate::operators::ranges::RangeLookup;
use crate::operators::{Lowering, NodeId, Operator, OperatorNode, Pass, Recompute, StateTable, Stop, in_place_of};
use crate::plan::{OwnNode, Role, arrow_schema, order_of, position, running_calls, sql_calls};
use crate::storage::{Batches, Edit, Streamed, Table, one_batch};
use crate::zset::{End, Order, Scale, TableMeasure, ZSet, column, has_ordinal};

#[derive(Clone)]
pub(in crate::operators) struct Window {
    pub(super) by: Vec<usize>,
    /// The order within a partition. Only equal rows tie.
    pub(super) order: Order,
    /// If any call goes by peers: how many of the order's columns are those of the `ORDER BY`.
    pub(super) peers: Option<usize>,
    pub(super) calls: Vec<Call>,
    /// Whether it is the builder's `accumulate`.
    is_step: bool,
    /// Under an append terminal: how many of the order's columns are those of `along`.
    pub(super) appends_along: Option<usize>,
    /// The child's columns, and then the results.
    pub(super) schema: SchemaRef,
    /// For each partition: its key, its last row's sort key, each carried call's state, and how many rows its last chunk has.
    pub(super) ends: StateTable,
    /// If not, `ends` only gives the columns of such rows.
    pub(super) keeps_ends: bool,
    pub(super) chunks: Option<Chunks>,
}

impl Window {
    /// `None` unless the plan is a window of running values, or of SQL's functions with their ties settled.
    fn new(plan: &LogicalPlan, session: &SessionState) -> Result<Option<Self>> {
        let LogicalPlan::Window(logical::Window { input, schema, .. }) = plan else { return Ok(None) };
        let (from, running, sql) = (input.schema(), running_calls(plan), sql_calls(plan));
        let positions = |exprs: &[Expr]| exprs.iter().map(|expr| position(expr, from)).collect::<Result<Vec<_>, _>>();
        let (shared, order, calls) = match (running.first(), sql.first()) {
            (Some(&(_, shared)), _) => {
                let calls = running.iter().map(|(udwf, call)| {
                    let inputs = positions(&call.args)?.into_iter().map(column).collect();
                    Ok(Call::Carried(Carried { running: udwf.running.clone(), inputs, peers: Peers::Apart }))
                });
                (shared, &shared.order_by, calls.collect::<Result<Vec<_>>>()?)
            }
            (_, Some(first)) => (
                &first.call.params,
                &first.order,
                sql.iter().map(|call| Call::of_sql(session, call, from)).collect::<Result<_>>()?,
            ),
            _ => return Ok(None),
        };
        let (by, order, schema) = (positions(&shared.partition_by)?, order_of(order, from)?, arrow_schema(schema));
        let type_of = |column: &usize| schema.field(*column).data_type().clone();
        let states = Vec::from_iter(calls.iter().filter_map(Call::carried).map(|call| call.running.state_type()));
        let last_row = [by.clone(), order.columns()].concat();
        let ends =
            StateTable::new(plan, last_row.iter().map(type_of).chain(states.clone()).chain([DataType::Int64]), Some(by.len()));
        let appends_along = running.first().and_then(|(udwf, _)| udwf.appends_along);

        // There is always a row before a change to take the states from.
        let reach = calls.iter().try_fold(Reach { rows: 1, ..Reach::default() }, |reach, call| match call {
            Call::Carried(_) => Some(reach),
            Call::Framed(_, own) => Some(reach.or((*own)?)),
        });
        let has_peers = calls.iter().filter_map(Call::carried).any(|call| call.peers != Peers::Apart);
        let is_cut = |reach: &Reach| {
            let splits_peers = shared.order_by.is_empty() && (has_peers || reach.groups > 0);
            !splits_peers && order.0.first().is_some_and(|(column, _)| has_ordinal(&type_of(column)))
        };
        let is_stateful = !is_short(input);
        let reach = reach.filter(|reach| is_stateful && appends_along.is_none() && is_cut(reach));
        Ok(Some(Self {
            chunks: reach.map(|reach| Chunks::new(plan, by.iter().map(type_of).collect(), states.clone(), reach)),
            keeps_ends: is_stateful && states.len() == calls.len(),
            peers: has_peers.then_some(shared.order_by.len()),
            is_step: !running.is_empty(),
            by,
            order,
            calls,
            appends_along,
            schema,
            ends,
        }))
    }

    /// Under an append terminal: the order in which rows must arrive.
    pub(in crate::operators) fn along(&self) -> Option<Order> {
        self.appends_along.map(|columns| Order(self.order.0[..columns].to_vec()))
    }

    /// The order by partition, and then within each.
    pub(super) fn whole_order(&self) -> Order {
        Order([Order::ascending(self.by.clone()).0, self.order.0.clone()].concat())
    }

    pub(super) fn carried(&self) -> impl Iterator<Item = &Carried> {
        self.calls.iter().filter_map(Call::carried)
    }

    /// The tables that it looks up by ranges, once some partition is long.
    pub(in crate::operators) fn range_lookups(&self, pass: &Pass<'_>) -> Vec<(Arc<Table>, Arc<TableMeasure>)> {
        let lookups = |chunks: &Chunks| {
            let own = (pass.state(&chunks.state).ok().filter(|table| table.rows() > 0)?, chunks.measure.clone());
            Some([vec![own], chunks.rows.as_ref()?.tables(pass)?].concat())
        };
        self.chunks.as_ref().and_then(lookups).unwrap_or_default()
    }
}

/// Whether a `top` for each key has left every partition a few rows.
fn is_short(input: &LogicalPlan) -> bool {
    matches!(input, LogicalPlan::Projection(step)
        if matches!(OwnNode::of(&step.input), Some(OwnNode { role: Role::Top { by: 1.., fetch: ..=64, .. }, .. })))
}

#[async_trait]
impl Operator for Window {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        let Some(mut window) = Self::new(plan, lowering.session)? else { return Ok(None) };
        let child = lowering.plan(plan.inputs()[0])?;
        if let Some(chunks) = window.chunks.take() {
            let (first, options) = window.order.0[0];
            let place = End { values: vec![column(first)], scale: Scale::Sorted(options) };
            let rows = RangeLookup::new(lowering, child, &window.by, [place.clone(), place])?;
            window.chunks = rows.has_route().then(|| Chunks { rows: Some(rows.into()), ..chunks });
        }
        lowering.add(plan, window, vec![child]).map(Some)
    }

    /// Evaluates the rows as they stream past, and writes each partition's end as it comes.
    async fn recompute(recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let Some(mut window) = Self::new(plan, recompute.session)? else { return Ok(None) };
        let (io, schema, rows) =
            (recompute.io, window.schema.clone(), recompute.sorted(plan, &window.whole_order(), None).await?);
        let is_kept = |state: &StateTable| recompute.tree.is_some_and(|tree| tree.keeper_of(&state.name).is_some());
        window.chunks.take_if(|chunks| !is_kept(&chunks.state));
        let edit = |state: &StateTable| (state.name.clone(), Edit::new(io, &state.empty(io, recompute.folder)));
        let ends = is_kept(&window.ends).then(|| edit(&window.ends));
        let chunks = window.chunks.clone().map(|chunks| (edit(&chunks.state), chunks, Vec::new()));
        let start = (window.stream(io.clone(), rows), ends, chunks, recompute.states.clone());
        let folded = stream::try_unfold(start, |(mut rows, mut ends, mut chunks, states)| async move {
            if let Some(advanced) = rows.try_next().await? {
                if let Some((_, edit)) = &mut ends {
                    edit.add(advanced.ends, |_| false).await?;
                }
                chunks.iter_mut().for_each(|(.., cuts)| cuts.extend(advanced.cuts.clone()));
                return Ok(Some((advanced.rows, (rows, ends, chunks, states))));
            }
            let mut edits = Vec::from_iter(ends);
            if let Some(((name, mut edit), chunks, cuts)) = chunks {
                edit.add(chunks.tiled(cuts)?, |_| false).await?;
                edits.push((name, edit));
            }
            for (name, edit) in edits {
                let table = edit.finish().await?.table;
                states.lock().insert(name, table);
            }
            Ok(None)
        });
        in_place_of(plan, Streamed::once(schema, folded.boxed()).provider()?).map(Some)
    }

    fn describe(&self) -> [&'static str; 3] {
        let [rule, state] = match (self.keeps_ends, self.chunks.is_some()) {
            _ if self.appends_along.is_some() => ["continues from each group's end", "a row for each group"],
            (true, true) => [
                "continues from a group's end, or rereads it from the changed row on",
                "a row for each group, and for each chunk of a long one",
            ],
            (true, false) => ["continues from a group's end, and rereads it for any other change", "a row for each group"],
            (false, true) if self.carried().next().is_some() => {
                ["rereads a group from the changed row on", "a row for each chunk of a long group"]
            }
            (false, true) => ["rereads the rows around the change", "a row for each chunk of a long group"],
            (false, false) => ["rereads each touched group", ""],
        };
        [if self.is_step { "Accumulate" } else { "Window" }, rule, state]
    }

    fn divides_by(&self, _: usize) -> Vec<usize> {
        self.by.clone()
    }

    async fn change(&self, pass: &Pass<'_>, node: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        self.change_of(pass, node.children[0], &changes[0]).await
    }

    fn states(&self) -> Vec<&StateTable> {
        self.keeps_ends.then_some(&self.ends).into_iter().chain(self.chunks.as_ref().map(|chunks| &chunks.state)).collect()
    }

    async fn state_from_stage(&self, recompute: &Recompute<'_>, stage: &LogicalPlan, name: &str) -> Result<Batches> {
        let advanced = self.clone().stream(recompute.io.clone(), recompute.sorted(stage, &self.whole_order(), None).await?);
        match self.chunks.as_ref().filter(|chunks| chunks.state.name == name) {
            Some(chunks) => {
                let cuts: Vec<RecordBatch> = advanced.map_ok(|advanced| advanced.cuts).try_concat().await?;
                Ok(one_batch(chunks.tiled(cuts)?))
            }
            None => Ok(advanced.map_ok(|advanced| advanced.ends).boxed()),
        }
    }

    fn rereads(&self) -> Option<(&'static str, Vec<usize>)> {
        let when = if self.keeps_ends { "for a change before a group's end" } else { "on any change" };
        // With no partitions, a table is either short or has chunks.
        let is_by_ranges = self.by.is_empty() && self.chunks.is_some();
        (self.appends_along.is_none() && !is_by_ranges).then(|| (when, self.by.clone()))
    }
}
