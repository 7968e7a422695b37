//! Lowers an optimised `LogicalPlan` to operators.

use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DFSchema, JoinType, NullEquality};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, Expr, ExprSchemable, LogicalPlan};

use super::aggregate::{Aggregate, calls_of};
use super::input::input_of;
use super::join::{Alone, Join, Side};
use super::map::{Computed, Filter, Project};
use super::origin::origins;
use super::tree::{Node, NodeId, Operator, Tree};
use crate::error::{Error, Result};
use crate::zset::{batch, nullable};

enum Stop {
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
        let mut lowering = Lowering { session, tree: Self::default() };
        match lowering.plan(plan) {
            Ok(_) => Ok(Ok(lowering.tree)),
            Err(Stop::NotIncremental(construct)) => Ok(Err(construct)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}

struct Lowering<'a> {
    session: &'a SessionState,
    tree: Tree,
}

fn arrow_schema(schema: &DFSchema) -> SchemaRef {
    nullable(schema.fields().iter().map(|field| (field.name(), field.data_type())))
}

impl Lowering<'_> {
    fn push(&mut self, operator: Operator, schema: SchemaRef) -> NodeId {
        self.tree.nodes.push(Node { operator, schema });
        self.tree.nodes.len() - 1
    }

    fn plan(&mut self, plan: &LogicalPlan) -> Result<NodeId, Stop> {
        let schema = arrow_schema(plan.schema());
        let unsupported = || Stop::NotIncremental(plan.display().to_string());
        match plan {
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
                let columns = scan.projection.clone().unwrap_or_else(|| (0..schema.fields().len()).collect());
                Ok(self.push(Operator::Scan { input: input_of(scan).ok_or_else(unsupported)?, columns }, schema))
            }
            LogicalPlan::EmptyRelation(empty) => {
                let len = usize::from(empty.produce_one_row);
                let rows =
                    batch(&schema, schema.fields().iter().map(|field| new_null_array(field.data_type(), len)).collect(), len)?;
                Ok(self.push(Operator::Constant(rows), schema))
            }
            LogicalPlan::SubqueryAlias(alias) => self.plan(&alias.input),
            LogicalPlan::Filter(filter) => {
                let child = self.plan(&filter.input)?;
                self.filter(child, &filter.predicate, filter.input.schema())
            }
            LogicalPlan::Projection(projection) => self.project(&projection.input, &projection.expr),
            LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNothing && !join.null_aware => {
                self.join(join, schema)
            }
            LogicalPlan::Aggregate(aggregate) => {
                let calls = calls_of(aggregate).ok_or_else(unsupported)?;
                let arguments = calls.iter().flat_map(|(_, arguments)| arguments.iter());
                let child =
                    self.project(&aggregate.input, &aggregate.group_expr.iter().chain(arguments).cloned().collect::<Vec<_>>())?;
                let operator = Aggregate::new(plan, child, &schema, calls.into_iter().map(|(udaf, _)| udaf))?;
                Ok(self.push(Operator::Aggregate(operator), schema))
            }
            _ => Err(unsupported()),
        }
    }

    fn filter(&mut self, child: NodeId, predicate: &Expr, schema: &DFSchema) -> Result<NodeId, Stop> {
        let predicate = self.session.create_physical_expr(predicate.clone(), schema)?;
        Ok(self.push(Operator::Filter(Filter { child, predicate }), arrow_schema(schema)))
    }

    fn project(&mut self, input: &LogicalPlan, exprs: &[Expr]) -> Result<NodeId, Stop> {
        let (child, from) = (self.plan(input)?, input.schema());
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for expr in exprs {
            columns.push(Computed { expr: self.session.create_physical_expr(expr.clone(), from)?, origins: origins(expr, from) });
            fields.push(expr.to_field(from)?.1);
        }
        let schema = nullable(fields.iter().map(|field| (field.name(), field.data_type())));
        Ok(self.push(Operator::Project(Project { child, columns, schema: schema.clone() }), schema))
    }

    fn join(&mut self, join: &logical::Join, schema: SchemaRef) -> Result<NodeId, Stop> {
        use Alone::{IfMatched, IfUnmatched, Never};
        let (pairs, left, right) = match join.join_type {
            JoinType::Inner => (true, Never, Never),
            _ if join.filter.is_some() => return Err(Stop::NotIncremental(format!("a condition on a {} join", join.join_type))),
            JoinType::Left => (true, IfUnmatched, Never),
            JoinType::Right => (true, Never, IfUnmatched),
            JoinType::Full => (true, IfUnmatched, IfUnmatched),
            JoinType::LeftSemi => (false, IfMatched, Never),
            JoinType::LeftAnti => (false, IfUnmatched, Never),
            other => return Err(Stop::NotIncremental(format!("a {other} join"))),
        };
        let left = self.side(&join.left, join.on.iter().map(|(key, _)| key), left)?;
        let mut right = self.side(&join.right, join.on.iter().map(|(_, key)| key), right)?;
        right.width = if pairs { right.width } else { 0 };
        let node = self.push(Operator::Join(Join { sides: [left, right], pairs, schema: Arc::clone(&schema) }), schema);
        match &join.filter {
            Some(condition) => self.filter(node, condition, &join.schema),
            None => Ok(node),
        }
    }

    /// A computed key becomes one more column of its side.
    fn side<'k>(&mut self, plan: &LogicalPlan, key_exprs: impl Iterator<Item = &'k Expr>, alone: Alone) -> Result<Side, Stop> {
        let mut exprs: Vec<_> = plan.schema().columns().into_iter().map(Expr::Column).collect();
        let (width, mut keys) = (exprs.len(), Vec::new());
        for key in key_exprs {
            keys.push(key.try_as_col().and_then(|column| plan.schema().maybe_index_of_column(column)).unwrap_or_else(|| {
                exprs.push(key.clone());
                exprs.len() - 1
            }));
        }
        let node = if exprs.len() == width { self.plan(plan)? } else { self.project(plan, &exprs)? };
        Ok(Side { node, keys, width, alone })
    }
}
