//! What is known of any one row: for some terms, the values that each may take.
//!
//! A term is an expression over symbols. A symbol stands for a column, at the node where it enters the plan or is produced.

use std::cell::Cell;
use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::functions::core::coalesce;
use datafusion::functions::math::abs;
use datafusion::logical_expr::expr::{Case, InList, ScalarFunction};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit};
use millpond_sql::{constant, is_cast, operator_of};

use super::{Values, arithmetic};
use crate::plan::{checked_operators, unwrap_normalised};

#[derive(Clone)]
pub(super) struct Facts<'a> {
    known: HashMap<Expr, Values>,
    /// How much more work the proof may take. Once it is spent, nothing more is learnt.
    effort: &'a Cell<usize>,
}

pub(super) fn type_of(term: &Expr) -> DataType {
    term.get_type(&DFSchema::empty()).unwrap_or(DataType::Null)
}

fn is_comparison(operator: Operator) -> bool {
    matches!(operator, Operator::Eq | Operator::NotEq | Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)
}

fn is_arithmetic(operator: Operator) -> bool {
    matches!(operator, Operator::Plus | Operator::Minus | Operator::Multiply | Operator::Divide | Operator::Modulo)
}

impl<'a> Facts<'a> {
    pub(super) fn new(effort: &'a Cell<usize>) -> Self {
        Self { known: HashMap::new(), effort }
    }

    fn spend(&self, work: usize) -> bool {
        self.effort.replace(self.effort.get().saturating_sub(work)) > work
    }

    pub(super) fn learn(&mut self, term: &Expr, values: &Values) {
        self.known.entry(term.clone()).and_modify(|known| *known = known.and(values)).or_insert_with(|| values.clone());
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        other.known.iter().for_each(|(term, values)| self.learn(term, values));
    }

    fn assuming(&self, term: &Expr, truth: bool) -> Self {
        let mut facts = if self.spend(self.known.len()) { self.clone() } else { Self::new(self.effort) };
        facts.assume(term, truth);
        facts
    }

    /// The facts about a row for which `term` is not `truth`: it is either the opposite, or NULL.
    fn unless(&self, term: &Expr, truth: bool) -> Self {
        if self.values(term).null { self.clone() } else { self.assuming(term, !truth) }
    }

    /// Records that the predicate `term` has the value `truth`.
    pub(super) fn assume(&mut self, term: &Expr, truth: bool) {
        if !self.spend(1) {
            return;
        }
        match term {
            Expr::Not(inner) => self.assume(inner, !truth),
            Expr::IsTrue(inner) | Expr::IsFalse(inner) if truth => self.assume(inner, matches!(term, Expr::IsTrue(_))),
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => match truth == matches!(term, Expr::IsNull(_)) {
                true => self.learn(inner, &Values { null: true, ..Values::NONE }),
                false => self.assume_present(inner),
            },
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                if truth == (*op == Operator::And) {
                    self.assume(left, truth);
                    self.assume(right, truth);
                } else {
                    let (one, other) = (self.assuming(left, truth), self.assuming(right, truth));
                    for term in one.known.keys().chain(other.known.keys()) {
                        self.learn(term, &one.values(term).or(&other.values(term)));
                    }
                }
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => {
                let operator = if truth { Some(*op) } else { op.negate() };
                for (own, operator, other) in [(left, operator, right), (right, operator.and_then(|op| op.swap()), left)] {
                    self.assume_present(own);
                    operator.inspect(|&operator| self.learn(own, &self.values(other).admitted_by(operator)));
                }
            }
            Expr::InList(InList { expr, list, negated })
                if truth != *negated && list.iter().all(|item| type_of(item) == type_of(expr)) =>
            {
                self.assume_present(expr);
                self.learn(
                    expr,
                    &list.iter().fold(Values::NONE, |all, item| all.or(&self.values(item))).admitted_by(Operator::Eq),
                );
            }
            Expr::Like(like) => self.assume_present(&like.expr),
            _ => {}
        }
        self.learn(term, &Values::truth([!truth, truth], false));
    }

    /// Records that a term is not NULL, and so neither is any operand whose NULL would propagate to it.
    fn assume_present(&mut self, term: &Expr) {
        match term {
            Expr::Cast(cast) => self.assume_present(&cast.expr),
            Expr::Negative(inner) => self.assume_present(inner),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_arithmetic(*op) => {
                [left, right].into_iter().for_each(|part| self.assume_present(part))
            }
            Expr::ScalarFunction(call)
                if checked_operators(call).is_some()
                    || unwrap_normalised(term).is_some()
                    || is_cast(term)
                    || operator_of(term).is_some() =>
            {
                call.args.iter().for_each(|part| self.assume_present(part))
            }
            _ => {}
        }
        self.learn(term, &Values::NOT_NULL);
    }

    pub(super) fn values(&self, term: &Expr) -> Values {
        if !self.spend(1) {
            return Values { null: true, ..Values::NOT_NULL };
        }
        let worked_out = self.work_out(term, &type_of(term));
        self.known.get(term).map_or(worked_out.clone(), |known| known.and(&worked_out))
    }

    fn work_out(&self, term: &Expr, result: &DataType) -> Values {
        let test = |inner: &Expr, passes: fn(Option<bool>) -> bool| {
            let (inner, mut outcomes) = (self.values(inner), [false; 2]);
            let cases =
                [(None, inner.null), (Some(false), inner.has_nan() || inner.can_be(false)), (Some(true), inner.can_be(true))];
            cases.into_iter().for_each(|(case, can_be)| outcomes[usize::from(passes(case))] |= can_be);
            Values::truth(outcomes, false)
        };
        match term {
            Expr::Literal(value, _) => Values::only(value),
            Expr::Not(inner) => {
                let inner = self.values(inner);
                Values::truth([inner.can_be(true), inner.can_be(false)], inner.null)
            }
            Expr::IsNull(inner) => test(inner, |value| value.is_none()),
            Expr::IsNotNull(inner) => test(inner, |value| value.is_some()),
            Expr::IsTrue(inner) => test(inner, |value| value == Some(true)),
            Expr::IsFalse(inner) => test(inner, |value| value == Some(false)),
            Expr::IsNotTrue(inner) => test(inner, |value| value != Some(true)),
            Expr::IsNotFalse(inner) => test(inner, |value| value != Some(false)),
            Expr::Cast(cast) => arithmetic::cast((&self.values(&cast.expr), &type_of(&cast.expr)), result),
            Expr::Negative(inner) if !result.is_integer() => arithmetic::negated((&self.values(inner), result)),
            Expr::BinaryExpr(binary) => self.binary(binary, result),
            Expr::Case(case) => self.case(case),
            Expr::ScalarFunction(_) if let Some(inner) = unwrap_normalised(term) => self.values(inner).normalised(),
            Expr::ScalarFunction(call) if let (true, [inner]) = (is_cast(term), &call.args[..]) => {
                arithmetic::cast_by(&|end| result_of(call, vec![end]), (&self.values(inner), &type_of(inner)), result)
            }
            Expr::ScalarFunction(call) if let (Some(op), [left, right]) = (operator_of(term), &call.args[..]) => {
                let kernel = |a: &ScalarValue, b: &ScalarValue| result_of(call, vec![a.clone(), b.clone()]);
                arithmetic::binary_by(
                    &kernel,
                    (&self.values(left), &type_of(left)),
                    op,
                    (&self.values(right), &type_of(right)),
                    result,
                )
            }
            Expr::ScalarFunction(call) => self.call(call, result),
            Expr::InList(InList { expr, list, negated }) if list.iter().all(|item| type_of(item) == type_of(expr)) => {
                let value = self.values(expr);
                let equalities = Vec::from_iter(list.iter().map(|item| value.compare(Operator::Eq, &self.values(item))));
                let mut outcomes = [equalities.iter().all(|is| is.can_be(false)), equalities.iter().any(|is| is.can_be(true))];
                outcomes.rotate_left((*negated).into());
                Values::truth(outcomes, value.null || equalities.iter().any(|is| is.null))
            }
            _ => Values::any(result),
        }
    }

    fn binary(&self, BinaryExpr { left, op, right }: &BinaryExpr, result: &DataType) -> Values {
        let first = self.values(left);
        if let Operator::And | Operator::Or = op {
            // The right side matters only in a row where the left has not decided.
            let decides = *op == Operator::Or;
            let is_open = first.null || first.can_be(!decides);
            let second = if is_open { self.unless(left, decides).values(right) } else { Values::NONE };
            let mut outcomes =
                [first.can_be(!decides) && second.can_be(!decides), first.can_be(decides) || second.can_be(decides)];
            outcomes.rotate_left((!decides).into());
            return Values::truth(outcomes, second.null || (first.null && second.can_be(!decides)));
        }
        let (second, types) = (self.values(right), [type_of(left), type_of(right)]);
        match op {
            _ if is_comparison(*op) && types[0] == types[1] && !types[0].is_nested() => first.compare(*op, &second),
            // Unchecked integer arithmetic wraps around, so its result can be anything.
            Operator::Plus | Operator::Minus | Operator::Multiply if result.is_integer() => Values::any(result),
            _ if is_arithmetic(*op) => arithmetic::binary((&first, &types[0]), *op, (&second, &types[1]), result),
            _ => Values::any(result),
        }
    }

    fn case(&self, Case { expr, when_then_expr, else_expr }: &Case) -> Values {
        let (mut rest, mut all) = (self.clone(), Values::NONE);
        for (when, then) in when_then_expr {
            if expr.is_some() {
                all = all.or(&self.values(then));
                continue;
            }
            let taken = rest.values(when);
            all = if taken.can_be(true) { all.or(&rest.assuming(when, true).values(then)) } else { all };
            if !taken.null && !taken.can_be(false) {
                return all;
            }
            rest = rest.unless(when, true);
        }
        all.or(&else_expr.as_ref().map_or(Values { null: true, ..Values::NONE }, |otherwise| rest.values(otherwise)))
    }

    fn call(&self, call: &ScalarFunction, result: &DataType) -> Values {
        let mut arguments = call.args.iter().map(|argument| self.values(argument));
        let values = match checked_operators(call) {
            Some(operators) => arguments.next().map(|first| {
                operators
                    .iter()
                    .zip(arguments)
                    .fold(first, |left, (op, right)| arithmetic::binary((&left, result), *op, (&right, result), result))
            }),
            None if call.func == coalesce() => arguments.reduce(|a, b| Values { null: a.null && b.null, ..a.or(&b) }),
            None if call.func == abs() => arguments.next().map(|only| arithmetic::absolute((&only, result))),
            None => None,
        };
        values.unwrap_or_else(|| Values::any(result))
    }
}

/// What a call's function gives for these values, unless it fails.
fn result_of(call: &ScalarFunction, arguments: Vec<ScalarValue>) -> Option<ScalarValue> {
    constant(call.func.call(arguments.into_iter().map(lit).collect())).as_literal().filter(|value| !value.is_null()).cloned()
}
