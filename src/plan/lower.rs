//! Lowers an optimised `LogicalPlan` to operators.

use std::collections::BTreeSet;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::SchemaRef;
use datafusion::common::{DFSchema, JoinType, NullEquality};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, Expr, ExprSchemable, LogicalPlan};
use millpond_sql::nodes::columns_of;
use millpond_sql::rewrite::unwrap_null_safe;

use super::accumulate::Accumulate;
use super::aggregate::{Aggregate, calls_of};
use super::columns::arrow_schema;
use super::explain::{computed, detail, readable};
use super::extension::{Own, Role};
use super::hidden::Hidden;
use super::input::input_of;
use super::join::{Alone, Join, Side};
use super::map::{Computed, Filter, Project};
use super::origin::origins;
use super::pairs::Condition;
use super::rewrite::reads_an_input;
use super::top::Top;
use super::tree::{Node, NodeId, Operator, Tree};
use super::unnest::Unnest;
use super::window::Window;
use crate::error::{Error, Result};
use crate::task::with_stack;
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
        let mut lowering = Lowering { session, tree: Self::default(), lowered: vec![] };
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
    lowered: Vec<(LogicalPlan, NodeId)>,
}

impl Lowering<'_> {
    fn push(&mut self, operator: Operator, schema: SchemaRef, detail: String) -> NodeId {
        self.tree.nodes.push(Node { operator, schema, detail });
        self.tree.nodes.len() - 1
    }

    fn plan(&mut self, plan: &LogicalPlan) -> Result<NodeId, Stop> {
        if let Some((_, node)) = self.lowered.iter().find(|(seen, _)| seen == plan) {
            return Ok(*node);
        }
        let node = with_stack(|| self.new_node(plan))?;
        self.lowered.push((plan.clone(), node));
        Ok(node)
    }

    fn new_node(&mut self, plan: &LogicalPlan) -> Result<NodeId, Stop> {
        Ok(match plan {
            LogicalPlan::SubqueryAlias(alias) => self.plan(&alias.input)?,
            LogicalPlan::Filter(filter) => {
                let child = self.plan(&filter.input)?;
                self.filter(child, &filter.predicate, filter.input.schema())?
            }
            LogicalPlan::Projection(projection) => self.project(&projection.input, &projection.expr)?,
            _ => {
                let operator = self.operator(plan)?;
                if operator.state().is_some_and(|state| self.tree.keeper_of(&state.name).is_some()) {
                    return Err(Stop::NotIncremental("a step whose hidden table has the name of another step's".into()));
                }
                self.push(operator, arrow_schema(plan.schema()), detail(plan))
            }
        })
    }

    fn operator(&mut self, plan: &LogicalPlan) -> Result<Operator, Stop> {
        let schema = arrow_schema(plan.schema());
        let unsupported = || match plan {
            LogicalPlan::RecursiveQuery(query) => Stop::NotIncremental(format!("the recursive CTE {}", query.name)),
            _ => Stop::NotIncremental(plan.display().to_string()),
        };
        Ok(match plan {
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
                let columns = scan.projection.clone().unwrap_or_else(|| (0..schema.fields().len()).collect());
                Operator::Scan { input: input_of(scan).ok_or_else(unsupported)?, columns }
            }
            LogicalPlan::EmptyRelation(empty) => {
                let len = usize::from(empty.produce_one_row);
                let nulls = schema.fields().iter().map(|field| new_null_array(field.data_type(), len));
                Operator::Constant(batch(&schema, nulls.collect(), len)?)
            }
            LogicalPlan::Unnest(unnest) => Operator::Unnest(Unnest::new(unnest, self.plan(&unnest.input)?)),
            LogicalPlan::Union(union) => {
                Operator::Union(union.inputs.iter().map(|input| self.plan(input)).collect::<Result<_, _>>()?)
            }
            LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNothing && !join.null_aware => {
                Operator::Join(self.join(join, schema)?)
            }
            LogicalPlan::Aggregate(aggregate) => {
                let calls = calls_of(aggregate).ok_or_else(unsupported)?;
                let inputs = aggregate.group_expr.iter().chain(calls.iter().flat_map(|call| call.arguments));
                let child = self.project(&aggregate.input, &inputs.cloned().collect::<Vec<_>>())?;
                Operator::Aggregate(Aggregate::new(plan, child, &schema, calls.iter().map(|call| call.udaf))?)
            }
            _ if let Some(accumulate) = Accumulate::new(plan)? => Operator::Accumulate(self.plan(plan.inputs()[0])?, accumulate),
            _ if let Some(window) = Window::new(plan, self.session)? => Operator::Window(self.plan(plan.inputs()[0])?, window),
            _ if let Some(top) = Top::new(plan)? => Operator::Top(self.plan(plan.inputs()[0])?, top),
            _ if let Some(Own { role: Role::Stored, input }) = Own::of(plan) => {
                // Only its change is ever asked of the child.
                let still = |this: &mut Self| {
                    this.push(Operator::Constant(RecordBatch::new_empty(schema.clone())), schema.clone(), String::new())
                };
                Operator::Stored(if reads_an_input(input) { self.plan(input)? } else { still(self) }, Hidden::copy_of(plan))
            }
            _ => return Err(unsupported()),
        })
    }

    fn filter(&mut self, child: NodeId, predicate: &Expr, schema: &DFSchema) -> Result<NodeId, Stop> {
        let filter = Filter { child, predicate: self.session.create_physical_expr(predicate.clone(), schema)? };
        Ok(self.push(Operator::Filter(filter), arrow_schema(schema), readable(predicate)))
    }

    fn project(&mut self, input: &LogicalPlan, exprs: &[Expr]) -> Result<NodeId, Stop> {
        let (child, from) = (self.plan(input)?, input.schema());
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for expr in exprs {
            columns.push(Computed { expr: self.session.create_physical_expr(expr.clone(), from)?, origins: origins(expr, from) });
            fields.push(expr.to_field(from)?.1);
        }
        let schema = nullable(fields.iter().map(|field| (field.name(), field.data_type())));
        Ok(self.push(Operator::Project(Project { child, columns, schema: schema.clone() }), schema, computed(exprs)))
    }

    fn join(&mut self, join: &logical::Join, schema: SchemaRef) -> Result<Join, Stop> {
        use Alone::{IfMatched, IfUnmatched, Never};
        let (pairs, alone, order) = match join.join_type {
            JoinType::Inner => (true, [Never, Never], [0, 1]),
            JoinType::Left => (true, [IfUnmatched, Never], [0, 1]),
            JoinType::Right => (true, [Never, IfUnmatched], [0, 1]),
            JoinType::Full => (true, [IfUnmatched, IfUnmatched], [0, 1]),
            JoinType::LeftSemi => (false, [IfMatched, Never], [0, 1]),
            JoinType::LeftAnti => (false, [IfUnmatched, Never], [0, 1]),
            JoinType::RightSemi => (false, [IfMatched, Never], [1, 0]),
            JoinType::RightAnti => (false, [IfUnmatched, Never], [1, 0]),
            other => return Err(Stop::NotIncremental(format!("a {other} join"))),
        };
        let (inputs, mut keys, mut null_safe) = (order.map(|side| [&*join.left, &*join.right][side]), [vec![], vec![]], vec![]);
        for (left, right) in &join.on {
            let unwrapped = unwrap_null_safe(left).zip(unwrap_null_safe(right));
            null_safe.push(unwrapped.is_some());
            let pair: [_; 2] = unwrapped.unwrap_or((left, right)).into();
            keys.iter_mut().zip(order).for_each(|(keys, side)| keys.push(pair[side]));
        }
        let left = self.side(inputs[0], keys[0].iter().copied(), alone[0])?;
        let mut right = self.side(inputs[1], keys[1].iter().copied(), alone[1])?;
        right.width = if pairs { right.width } else { 0 };
        let condition = join.filter.as_ref().map(|predicate| self.condition(predicate, inputs)).transpose()?;
        Ok(Join { sides: [left, right], null_safe, condition, pairs, schema })
    }

    fn condition(&self, predicate: &Expr, inputs: [&LogicalPlan; 2]) -> Result<Condition, Stop> {
        let (used, mut columns, mut fields) = (predicate.column_refs(), Vec::new(), Vec::new());
        for (side, schema) in inputs.map(LogicalPlan::schema).into_iter().enumerate() {
            let own: BTreeSet<_> = used.iter().filter_map(|column| schema.maybe_index_of_column(column)).collect();
            columns.extend(own.iter().map(|&column| (side, column)));
            fields.extend(own.into_iter().map(|at| (schema.qualified_field(at).0.cloned(), schema.field(at).clone())));
        }
        let schema = DFSchema::new_with_metadata(fields, Default::default())?;
        Ok(Condition {
            predicate: self.session.create_physical_expr(predicate.clone(), &schema)?,
            columns,
            schema: arrow_schema(&schema),
        })
    }

    /// A computed key becomes one more column of its side.
    fn side<'k>(&mut self, plan: &LogicalPlan, key_exprs: impl Iterator<Item = &'k Expr>, alone: Alone) -> Result<Side, Stop> {
        let mut exprs = columns_of(plan);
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
