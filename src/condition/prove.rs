//! Propagates what is known of a plan's inputs up to its output.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, NullEquality};
use datafusion::logical_expr::{Aggregate, Expr, Join, LogicalPlan, TableScan};

use super::facts::{Facts, type_of};
use super::stated::Test;
use super::{BoundCondition, Values, arithmetic};
use crate::agg::Udaf;
use crate::definition::Compiled;
use crate::plan::{OwnNode, input_of, keys_given, normalised, unwrap_fitted, unwrap_normalised};
use crate::storage::is_lossless;
use crate::task::{with_ample_stack, with_stack};
use crate::zset::holds_floats;

/// The budget in steps of reasoning. The plan gets this much, and then each condition does.
const EFFORT: usize = 100_000;
/// A column whose term has more nodes than this gets a symbol of its own. Otherwise a term could double at every step.
const LARGEST_TERM: usize = 200;

/// The conditions that hold of one of a plan's inputs, besides its key.
type InputConditions = Vec<Arc<BoundCondition>>;

pub(crate) struct Proof {
    /// One flag for each condition, in order.
    pub(crate) is_proved: Vec<bool>,
    /// The shortest key that the output is sure to have.
    pub(crate) key: Option<Vec<usize>>,
}

impl Proof {
    /// Tries to prove `conditions` of the plan's output, as a table stores it.
    pub(crate) fn new(compiled: &Compiled, inputs: &[InputConditions], conditions: &[Arc<BoundCondition>]) -> Self {
        let (plan, stored) = (&compiled.plan, |column: usize| compiled.schema.field(column).data_type());
        let given = |input: usize| Vec::from_iter(inputs[input].iter().filter_map(|given| Some(given.unique()?.to_vec())));
        let mut keys = keys_given(plan, &given);
        // Timestamps that differ only in their nanoseconds are stored as one.
        keys.retain(|key| key.iter().all(|&column| is_lossless(plan.schema().field(column).data_type(), stored(column))));

        let prover = Prover { inputs, effort: Cell::new(EFFORT), symbols: Cell::new(0), read: RefCell::default() };
        let is_proved = with_ample_stack(|| {
            // No predicate is proved of a non-deterministic plan: two calls of `random()` are one term, but differ in value.
            let output = (!compiled.reads_clock).then(|| prover.stored(prover.rows(plan, None), compiled));
            let prove = |condition: &Arc<BoundCondition>| match (&condition.test, &output) {
                (Test::Row(predicate), Some(output)) => {
                    prover.effort.set(EFFORT);
                    let RowFacts { columns, facts } = prover.rows(&predicate.plan, Some(output));
                    let truth = facts.values(&columns[0]);
                    !truth.null && !truth.can_be(false)
                }
                _ => keys.iter().any(|key| condition.follows_from(key)),
            };
            conditions.iter().map(prove).collect()
        });
        Self { is_proved, key: keys.into_iter().next() }
    }
}

#[derive(Clone)]
struct RowFacts<'a> {
    /// The term of each column.
    columns: Vec<Expr>,
    facts: Facts<'a>,
}

struct Prover<'a> {
    inputs: &'a [InputConditions],
    effort: Cell<usize>,
    symbols: Cell<usize>,
    /// The symbols of the input tables' columns, whose floats are already normalised.
    read: RefCell<Vec<Expr>>,
}

impl Prover<'_> {
    fn symbol(&self, facts: &mut Facts, data_type: &DataType, values: &Values) -> Expr {
        let name = self.symbols.replace(self.symbols.get() + 1).to_string();
        let symbol = Expr::ScalarVariable(Arc::new(Field::new(&name, data_type.clone(), true)), vec![name]);
        facts.learn(&symbol, values);
        symbol
    }

    /// Adds a fresh symbol for each column of `schema` beyond those that `rows` already has.
    fn filled<'s>(&self, mut rows: RowFacts<'s>, schema: &DFSchema, values: impl Fn(usize, &DataType) -> Values) -> RowFacts<'s> {
        for (column, field) in schema.fields().iter().enumerate().skip(rows.columns.len()) {
            let symbol = self.symbol(&mut rows.facts, field.data_type(), &values(column, field.data_type()));
            rows.columns.push(symbol);
        }
        rows
    }

    fn fresh(&self, schema: &DFSchema, values: impl Fn(usize, &DataType) -> Values) -> RowFacts<'_> {
        self.filled(RowFacts { columns: vec![], facts: Facts::new(&self.effort) }, schema, values)
    }

    /// An expression over some rows' columns, as a term.
    fn term(&self, expr: &Expr, schema: &DFSchema, rows: &mut RowFacts) -> Expr {
        let replace = |part: Expr| match part {
            Expr::Column(column) => Ok(Transformed::yes(rows.columns[schema.index_of_column(&column)?].clone())),
            Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
            _ if let Some(decimal) = unwrap_fitted(&part) => Ok(Transformed::yes(decimal.clone())),
            _ if let Some(stored) = unwrap_normalised(&part).filter(|inner| self.read.borrow().contains(inner)) => {
                Ok(Transformed::yes(stored.clone()))
            }
            other => Ok(Transformed::no(other)),
        };
        match expr.clone().transform_up(replace) {
            Ok(term) => term.data,
            Err(_) => self.symbol(&mut rows.facts, &DataType::Null, &Values { null: true, ..Values::NOT_NULL }),
        }
    }

    fn project<'s>(&self, exprs: &[Expr], schema: &DFSchema, mut rows: RowFacts<'s>) -> RowFacts<'s> {
        let mut columns = Vec::new();
        for expr in exprs {
            let (term, mut parts) = (self.term(expr, schema, &mut rows), 0);
            let count = |_: &Expr| {
                parts += 1;
                Ok(TreeNodeRecursion::Continue)
            };
            let values = (term.apply(count).is_err() || parts > LARGEST_TERM).then(|| rows.facts.values(&term));
            columns.push(values.map(|values| self.symbol(&mut rows.facts, &type_of(&term), &values)).unwrap_or(term));
        }
        RowFacts { columns, ..rows }
    }

    /// The facts about a plan's output rows. For a condition's plan, `input` stands in for the table that it scans.
    fn rows<'s>(&'s self, plan: &LogicalPlan, input: Option<&RowFacts<'s>>) -> RowFacts<'s> {
        let (of, schema) = (|plan: &LogicalPlan| with_stack(|| self.rows(plan, input)), plan.schema());
        let unknown = |_, data_type: &DataType| Values::any(data_type);
        match plan {
            LogicalPlan::TableScan(scan) if let Some(number) = input_of(scan) => {
                let RowFacts { columns, facts } = input.cloned().unwrap_or_else(|| self.input(scan, &self.inputs[number]));
                RowFacts {
                    columns: scan
                        .projection
                        .as_ref()
                        .map_or(columns.clone(), |kept| kept.iter().map(|&at| columns[at].clone()).collect()),
                    facts,
                }
            }
            LogicalPlan::Filter(filter) => {
                let mut rows = of(&filter.input);
                let predicate = self.term(&filter.predicate, filter.input.schema(), &mut rows);
                rows.facts.assume(&predicate, true);
                rows
            }
            LogicalPlan::Projection(step) => self.project(&step.expr, step.input.schema(), of(&step.input)),
            LogicalPlan::Join(join) => self.join(join, of(&join.left), of(&join.right)),
            LogicalPlan::Aggregate(step) if !matches!(step.group_expr[..], [Expr::GroupingSet(_)]) => {
                self.aggregate(step, of(&step.input))
            }
            LogicalPlan::Union(union) => {
                let parts = Vec::from_iter(union.inputs.iter().map(|part| of(part)));
                let of_part = |part: &RowFacts, column: usize, data_type: &DataType| {
                    let term = &part.columns[column];
                    arithmetic::cast((&part.facts.values(term), &type_of(term)), data_type)
                };
                self.fresh(schema, |column, own| parts.iter().fold(Values::NONE, |all, part| all.or(&of_part(part, column, own))))
            }
            LogicalPlan::EmptyRelation(empty) if !empty.produce_one_row => self.fresh(schema, |_, _| Values::NONE),
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => of(plan.inputs()[0]),
            LogicalPlan::Window(step) => self.filled(self.kept(of(&step.input)), schema, unknown),
            other => OwnNode::of(other).map_or_else(|| self.fresh(schema, unknown), |_| self.kept(of(plan.inputs()[0]))),
        }
    }

    /// The facts about all of an input table's columns, given the conditions that hold of it.
    fn input(&self, scan: &TableScan, given: &InputConditions) -> RowFacts<'_> {
        let schema = DFSchema::try_from(scan.source.schema()).unwrap_or_else(|_| DFSchema::empty());
        let mut rows = self.fresh(&schema, |_, data_type| Values::any(data_type).normalised());
        self.read.borrow_mut().extend(rows.columns.clone());
        for condition in given {
            if let Test::Row(predicate) = &condition.test {
                let RowFacts { columns, facts } = self.rows(&predicate.plan, Some(&rows));
                rows.facts = facts;
                rows.facts.assume(&columns[0], true);
            }
        }
        rows
    }

    fn join<'s>(&'s self, join: &Join, mut left: RowFacts<'s>, mut right: RowFacts<'s>) -> RowFacts<'s> {
        let (mut conditions, sides) = (Vec::new(), [join.left.schema(), join.right.schema()]);
        let as_key = |term: Expr| normalised(term, &DFSchema::empty()).ok();
        for (a, b) in join.on.iter().filter(|_| join.null_equality == NullEquality::NullEqualsNothing) {
            let keys = as_key(self.term(a, sides[0], &mut left)).zip(as_key(self.term(b, sides[1], &mut right)));
            conditions.extend(keys.map(|(a, b)| a.eq(b)));
        }
        let mut pair = RowFacts { columns: [&left.columns[..], &right.columns].concat(), facts: left.facts.clone() };
        pair.facts.absorb(&right.facts);
        if let (Some(filter), Ok(schema)) = (&join.filter, sides[0].join(sides[1])) {
            conditions.push(self.term(filter, &schema, &mut pair));
        }
        conditions.iter().for_each(|condition| pair.facts.assume(condition, true));

        let padded = |values: Values| Values { null: true, ..values };
        let matched = |column: usize| padded(pair.facts.values(&pair.columns[column]));
        match join.join_type {
            JoinType::Inner => pair,
            JoinType::LeftSemi => RowFacts { columns: left.columns, ..pair },
            JoinType::RightSemi => RowFacts { columns: right.columns, ..pair },
            JoinType::LeftAnti => left,
            JoinType::RightAnti => right,
            JoinType::Left => self.filled(left, &join.schema, |column, _| matched(column)),
            JoinType::Right => {
                let mut rows = self.fresh(sides[0], |column, _| matched(column));
                rows.facts.absorb(&right.facts);
                RowFacts { columns: [rows.columns, right.columns].concat(), facts: rows.facts }
            }
            JoinType::Full => {
                let own = |column: usize| if column < left.columns.len() { &left.facts } else { &right.facts };
                self.fresh(&join.schema, |column, _| padded(own(column).values(&pair.columns[column])))
            }
            _ => self.fresh(&join.schema, |_, data_type| Values::any(data_type)),
        }
    }

    fn aggregate<'s>(&'s self, step: &Aggregate, mut input: RowFacts<'s>) -> RowFacts<'s> {
        let (schema, groups, mut totals) = (step.input.schema(), step.group_expr.len(), Vec::new());
        for (call, field) in step.aggr_expr.iter().zip(&step.schema.fields()[groups..]) {
            totals.push(match &call.clone().unalias_nested().data {
                Expr::AggregateFunction(call)
                    if let (Some(metric), [argument], None) =
                        (call.func.inner().downcast_ref::<Udaf>(), &call.params.args[..], &call.params.filter) =>
                {
                    let argument = self.term(argument, schema, &mut input);
                    arithmetic::total(
                        metric.kind(),
                        (&input.facts.values(&argument), &type_of(&argument)),
                        field.data_type(),
                        groups == 0,
                    )
                }
                _ => Values::any(field.data_type()),
            });
        }
        match groups {
            // With no group columns there is an output row even if the input's facts admit no row, so those facts are dropped.
            0 => self.fresh(&step.schema, |column, _| totals[column].clone()),
            _ => self
                .filled(self.project(&step.group_expr, schema, input), &step.schema, |column, _| totals[column - groups].clone()),
        }
    }

    fn may_change_if_stored(&self, term: &Expr) -> bool {
        holds_floats(&type_of(term)) && !self.read.borrow().contains(term) && unwrap_normalised(term).is_none()
    }

    /// Allows for an operator passing the rows through a hidden table, which normalises their floats.
    fn kept<'s>(&'s self, mut rows: RowFacts<'s>) -> RowFacts<'s> {
        for column in rows.columns.iter_mut().filter(|column| self.may_change_if_stored(column)) {
            let values = rows.facts.values(column);
            *column = self.symbol(&mut rows.facts, &type_of(column), &values.or(&values.normalised()));
        }
        rows
    }

    /// The facts about the rows once a table has stored them, which casts them and normalises their floats.
    fn stored<'s>(&'s self, mut rows: RowFacts<'s>, compiled: &Compiled) -> RowFacts<'s> {
        for (column, field) in rows.columns.iter_mut().zip(compiled.schema.fields()) {
            let (values, own) = (rows.facts.values(column), type_of(column));
            if own != *field.data_type() || self.may_change_if_stored(column) {
                let kept = if own == *field.data_type() { values } else { arithmetic::cast((&values, &own), field.data_type()) };
                *column = self.symbol(&mut rows.facts, field.data_type(), &kept.normalised());
            }
        }
        rows
    }
}
