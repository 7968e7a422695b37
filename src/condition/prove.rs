//! Follows what is known of a plan's inputs up to its output.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, NullEquality};
use datafusion::logical_expr::{Aggregate, Expr, Join, LogicalPlan, TableScan};

use super::arithmetic;
use super::facts::{Facts, type_of};
use super::stated::{Bound, Test};
use super::values::Values;
use crate::agg::Udaf;
use crate::definition::Compiled;
use crate::plan::{Own, input_of, keys_given, normalised, unwrap_fitted, unwrap_normalised};
use crate::storage::is_lossless;
use crate::task::{with_ample_stack, with_stack};
use crate::zset::holds_floats;

/// In steps of reasoning, for the plan and then for each condition.
const EFFORT: usize = 100_000;
/// A column whose term has more parts than this gets a symbol of its own, or a term could double at every step.
const LARGEST_TERM: usize = 200;

/// What holds of one of a plan's inputs, besides its key.
type Given = Vec<Arc<Bound>>;

pub(crate) struct Proof {
    /// For each condition.
    pub(crate) is_proved: Vec<bool>,
    /// The shortest that the output is sure to have.
    pub(crate) key: Option<Vec<usize>>,
}

impl Proof {
    /// Of conditions on the plan's output, as that is stored.
    pub(crate) fn new(compiled: &Compiled, inputs: &[Given], conditions: &[Arc<Bound>]) -> Self {
        let (plan, stored) = (&compiled.plan, |column: usize| compiled.schema.field(column).data_type());
        let given = |input: usize| Vec::from_iter(inputs[input].iter().filter_map(|given| Some(given.unique()?.to_vec())));
        let mut keys = keys_given(plan, &given);
        // Timestamps that differ only in their nanoseconds are stored as one.
        keys.retain(|key| key.iter().all(|&column| is_lossless(plan.schema().field(column).data_type(), stored(column))));

        let prover = Prover { inputs, effort: Cell::new(EFFORT), symbols: Cell::new(0), read: RefCell::default() };
        let is_proved = with_ample_stack(|| {
            // The same call of `random()` in two places is not the same value.
            let output = (!compiled.reads_clock).then(|| prover.stored(prover.rows(plan, None), compiled));
            let prove = |condition: &Arc<Bound>| match (&condition.test, &output) {
                (Test::Row(predicate), Some(output)) => {
                    prover.effort.set(EFFORT);
                    let Rows { columns, facts } = prover.rows(&predicate.plan, Some(output));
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
struct Rows<'a> {
    /// A term for each.
    columns: Vec<Expr>,
    facts: Facts<'a>,
}

struct Prover<'a> {
    inputs: &'a [Given],
    effort: Cell<usize>,
    symbols: Cell<usize>,
    /// The symbols of the tables' columns, whose floats are as a table stores them already.
    read: RefCell<Vec<Expr>>,
}

impl Prover<'_> {
    fn symbol(&self, facts: &mut Facts, data_type: &DataType, values: &Values) -> Expr {
        let name = self.symbols.replace(self.symbols.get() + 1).to_string();
        let symbol = Expr::ScalarVariable(Arc::new(Field::new(&name, data_type.clone(), true)), vec![name]);
        facts.learn(&symbol, values);
        symbol
    }

    /// New symbols for the columns of a schema that come after those which the rows have.
    fn filled<'s>(&self, mut rows: Rows<'s>, schema: &DFSchema, values: impl Fn(usize, &DataType) -> Values) -> Rows<'s> {
        for (column, field) in schema.fields().iter().enumerate().skip(rows.columns.len()) {
            let symbol = self.symbol(&mut rows.facts, field.data_type(), &values(column, field.data_type()));
            rows.columns.push(symbol);
        }
        rows
    }

    fn fresh(&self, schema: &DFSchema, values: impl Fn(usize, &DataType) -> Values) -> Rows<'_> {
        self.filled(Rows { columns: vec![], facts: Facts::new(&self.effort) }, schema, values)
    }

    /// An expression over some rows' columns, as a term.
    fn term(&self, expr: &Expr, schema: &DFSchema, rows: &mut Rows) -> Expr {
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

    fn project<'s>(&self, exprs: &[Expr], schema: &DFSchema, mut rows: Rows<'s>) -> Rows<'s> {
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
        Rows { columns, ..rows }
    }

    /// `input` stands in for the plan's own, if it is a condition's.
    fn rows<'s>(&'s self, plan: &LogicalPlan, input: Option<&Rows<'s>>) -> Rows<'s> {
        let (of, schema) = (|plan: &LogicalPlan| with_stack(|| self.rows(plan, input)), plan.schema());
        let unknown = |_, data_type: &DataType| Values::any(data_type);
        match plan {
            LogicalPlan::TableScan(scan) if let Some(number) = input_of(scan) => {
                let Rows { columns, facts } = input.cloned().unwrap_or_else(|| self.input(scan, &self.inputs[number]));
                Rows {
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
                let of_part = |part: &Rows, column: usize, data_type: &DataType| {
                    let term = &part.columns[column];
                    arithmetic::cast((&part.facts.values(term), &type_of(term)), data_type)
                };
                self.fresh(schema, |column, own| parts.iter().fold(Values::NONE, |all, part| all.or(&of_part(part, column, own))))
            }
            LogicalPlan::EmptyRelation(empty) if !empty.produce_one_row => self.fresh(schema, |_, _| Values::NONE),
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => of(plan.inputs()[0]),
            LogicalPlan::Window(step) => self.filled(self.kept(of(&step.input)), schema, unknown),
            other => Own::of(other).map_or_else(|| self.fresh(schema, unknown), |_| self.kept(of(plan.inputs()[0]))),
        }
    }

    /// All of a table's columns.
    fn input(&self, scan: &TableScan, given: &Given) -> Rows<'_> {
        let schema = DFSchema::try_from(scan.source.schema()).unwrap_or_else(|_| DFSchema::empty());
        let mut rows = self.fresh(&schema, |_, data_type| Values::any(data_type).normalised());
        self.read.borrow_mut().extend(rows.columns.clone());
        for condition in given {
            if let Test::Row(predicate) = &condition.test {
                let Rows { columns, facts } = self.rows(&predicate.plan, Some(&rows));
                rows.facts = facts;
                rows.facts.assume(&columns[0], true);
            }
        }
        rows
    }

    fn join<'s>(&'s self, join: &Join, mut left: Rows<'s>, mut right: Rows<'s>) -> Rows<'s> {
        let (mut conditions, sides) = (Vec::new(), [join.left.schema(), join.right.schema()]);
        let as_key = |term: Expr| normalised(term, &DFSchema::empty()).ok();
        for (a, b) in join.on.iter().filter(|_| join.null_equality == NullEquality::NullEqualsNothing) {
            let keys = as_key(self.term(a, sides[0], &mut left)).zip(as_key(self.term(b, sides[1], &mut right)));
            conditions.extend(keys.map(|(a, b)| a.eq(b)));
        }
        let mut pair = Rows { columns: [&left.columns[..], &right.columns].concat(), facts: left.facts.clone() };
        pair.facts.absorb(&right.facts);
        if let (Some(filter), Ok(schema)) = (&join.filter, sides[0].join(sides[1])) {
            conditions.push(self.term(filter, &schema, &mut pair));
        }
        conditions.iter().for_each(|condition| pair.facts.assume(condition, true));

        let padded = |values: Values| Values { null: true, ..values };
        let matched = |column: usize| padded(pair.facts.values(&pair.columns[column]));
        match join.join_type {
            JoinType::Inner => pair,
            JoinType::LeftSemi => Rows { columns: left.columns, ..pair },
            JoinType::RightSemi => Rows { columns: right.columns, ..pair },
            JoinType::LeftAnti => left,
            JoinType::RightAnti => right,
            JoinType::Left => self.filled(left, &join.schema, |column, _| matched(column)),
            JoinType::Right => {
                let mut rows = self.fresh(sides[0], |column, _| matched(column));
                rows.facts.absorb(&right.facts);
                Rows { columns: [rows.columns, right.columns].concat(), facts: rows.facts }
            }
            JoinType::Full => {
                let own = |column: usize| if column < left.columns.len() { &left.facts } else { &right.facts };
                self.fresh(&join.schema, |column, _| padded(own(column).values(&pair.columns[column])))
            }
            _ => self.fresh(&join.schema, |_, data_type| Values::any(data_type)),
        }
    }

    fn aggregate<'s>(&'s self, step: &Aggregate, mut input: Rows<'s>) -> Rows<'s> {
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
            // Its one row is there even if no input row could be.
            0 => self.fresh(&step.schema, |column, _| totals[column].clone()),
            _ => self
                .filled(self.project(&step.group_expr, schema, input), &step.schema, |column, _| totals[column - groups].clone()),
        }
    }

    fn may_change_if_stored(&self, term: &Expr) -> bool {
        holds_floats(&type_of(term)) && !self.read.borrow().contains(term) && unwrap_normalised(term).is_none()
    }

    /// Rows that an operator may have taken through a hidden table.
    fn kept<'s>(&'s self, mut rows: Rows<'s>) -> Rows<'s> {
        for column in rows.columns.iter_mut().filter(|column| self.may_change_if_stored(column)) {
            let values = rows.facts.values(column);
            *column = self.symbol(&mut rows.facts, &type_of(column), &values.or(&values.normalised()));
        }
        rows
    }

    /// With the types and the floats that a table gives them.
    fn stored<'s>(&'s self, mut rows: Rows<'s>, compiled: &Compiled) -> Rows<'s> {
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
