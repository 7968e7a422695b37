//! Lowers a recursive query, and implements `Operator` for it and for the rounds that its step reads.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder, ident};
use millpond_sql::nodes::{as_projection, columns_of, filter, project};

use super::recompute::{bound, state_rows};
use crate::error::{Result, fail};
use crate::operators::{Lookup, Lowering, NodeId, Operator, OperatorNode, Pass, Recompute, StateTable, Stop, Tree};
use crate::plan::{arrow_schema, is_linear, reads_work_table};
use crate::storage::Batches;
use crate::task::with_stack;
use crate::zset::ZSet;

/// Its children are the first term, and the step with the round of the row that it started from as a last column.
pub(in crate::operators) struct Recursion {
    /// The query's columns, a round, the count and the copies. The columns and the round are its key.
    pub(super) state: StateTable,
    pub(super) is_distinct: bool,
    /// The node of the earlier rounds, and each node of the step that they flow through, in order.
    pub(super) path: Vec<NodeId>,
}

/// The step's work table: all the stored rounds, as they were before this pass. Each row has its round as a last column.
pub(in crate::operators) struct EarlierRounds {
    pub(in crate::operators) state: StateTable,
}

impl Tree {
    pub(crate) fn has_recursion(&self) -> bool {
        self.nodes.iter().any(|node| node.is::<Recursion>().is_some())
    }
}

/// The step over `rounds` in place of its work table, with their last column carried along under this name.
fn with_round(step: &LogicalPlan, rounds: &LogicalPlan, name: &str) -> Result<LogicalPlan> {
    if !reads_work_table(step) {
        return Ok(step.clone());
    }
    let inputs = step.inputs().into_iter().map(|input| with_stack(|| with_round(input, rounds, name)));
    Ok(match (step, &inputs.collect::<Result<Vec<_>>>()?[..]) {
        (LogicalPlan::TableScan(scan), _) => {
            let mut all = columns_of(rounds);
            let round = all.pop().map(|round| round.alias(name));
            let read = scan.projection.as_ref().map_or(all.clone(), |read| read.iter().map(|&at| all[at].clone()).collect());
            let named =
                read.into_iter().zip(step.schema().columns()).map(|(value, own)| value.alias_qualified(own.relation, own.name));
            project(rounds.clone(), named.chain(round).collect::<Vec<Expr>>())?
        }
        (_, [input]) if let Some((list, _)) = as_projection(step) => project(input.clone(), [list, vec![ident(name)]].concat())?,
        (LogicalPlan::Filter(own), [input]) => filter(input.clone(), vec![own.predicate.clone()])?,
        (LogicalPlan::Unnest(own), [input]) => unnest_with_options(input.clone(), own.exec_columns.clone(), own.options.clone())?,
        (LogicalPlan::Join(join), [left, right]) => {
            let Join { on, filter, join_type, join_constraint, null_equality, null_aware, .. } = join.clone();
            let [left, right] = [left, right].map(|side| side.clone().into());
            LogicalPlan::Join(Join::try_new(left, right, on, filter, join_type, join_constraint, null_equality, null_aware)?)
        }
        _ => fail!(Internal, "{} is not linear", step.display()),
    })
}

#[async_trait]
impl Operator for Recursion {
    fn lower(lowering: &mut Lowering<'_>, plan: &LogicalPlan) -> Result<Option<NodeId>, Stop> {
        let LogicalPlan::RecursiveQuery(query) = plan else { return Ok(None) };
        if !is_linear(&query.recursive_term) {
            let name = &query.name;
            return Err(Stop::NotIncremental(format!(
                "the recursive CTE {name}, whose step does more than join, filter and compute,"
            )));
        }
        let (width, types) = (plan.schema().fields().len(), plan.schema().fields().iter().map(|field| field.data_type().clone()));
        let state = StateTable::new(plan, types.chain(vec![DataType::Int64; 3]), Some(width + 1));
        let state = StateTable { copies: Some(width + 2), ..state };
        let first = lowering.plan(&query.static_term)?;

        let (name, columns) = (format!("round of {}", state.name), Arc::new(state.schema.project(&Vec::from_iter(0..=width))?));
        let rounds =
            LogicalPlanBuilder::scan(name.as_str(), provider_as_source(Arc::new(CteWorkTable::new(&name, columns))), None)?
                .build()?;
        let earlier =
            lowering.push(EarlierRounds { state: state.clone() }, vec![], arrow_schema(rounds.schema()), query.name.clone());
        lowering.lowered.push((rounds.clone(), earlier));
        let (step, mut path) = (lowering.plan(&with_round(&query.recursive_term, &rounds, &name)?)?, vec![earlier]);
        for node in earlier + 1..=step {
            path.extend(lowering.tree.nodes[node].children.iter().any(|child| path.contains(child)).then_some(node));
        }
        lowering.add(plan, Self { state, is_distinct: query.is_distinct, path }, vec![first, step]).map(Some)
    }

    async fn recompute(recompute: &Recompute<'_>, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let LogicalPlan::RecursiveQuery(query) = plan else { return Ok(None) };
        bound(recompute, plan, query, recompute.operator_of(plan)?).await.map(Some)
    }

    fn describe(&self) -> [&'static str; 3] {
        ["Recursion", "takes the change through its step, round by round", "a row for each row and each round that derives it"]
    }

    async fn change(&self, pass: &Pass<'_>, node: &OperatorNode, changes: &[ZSet]) -> Result<ZSet> {
        self.change_of(pass, &node.schema, &changes[0], &changes[1]).await
    }

    async fn lookup(&self, pass: &Pass<'_>, node: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        self.state.lookup(pass, node, lookup).await
    }

    fn state(&self) -> Option<&StateTable> {
        Some(&self.state)
    }

    async fn state_from_stage(&self, recompute: &Recompute<'_>, stage: &LogicalPlan, _: &str) -> Result<Batches> {
        let LogicalPlan::RecursiveQuery(query) = stage else { fail!(Plan, "the job's last stage is not its recursive query") };
        state_rows(recompute, query, self).await
    }
}

#[async_trait]
impl Operator for EarlierRounds {
    fn describe(&self) -> [&'static str; 3] {
        ["Rounds of", "are looked up in the recursion's state", ""]
    }

    async fn change(&self, _: &Pass<'_>, node: &OperatorNode, _: &[ZSet]) -> Result<ZSet> {
        Ok(ZSet::empty(&node.schema))
    }

    async fn lookup(&self, pass: &Pass<'_>, node: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        self.state.lookup(pass, node, lookup).await
    }
}
