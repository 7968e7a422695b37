//! Takes a comparison apart into a quantity of each of two relations, so that either can be looked up by a range.
//!
//! `a.ts + INTERVAL '1 hour' > b.ts` is apart already. `now() - ts < INTERVAL '1 hour'` is not, and is rearranged as a sum: the
//! microseconds of `now()` against those of `ts` plus an hour's. Where a step rounds, the sum has *slack*: the most by which it
//! can be wrong. So a range that is worked out from the quantities may be too wide, and is never too narrow.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit};

use crate::calendar::{DAY, Span, Unit, Zone};
use crate::kernel::{Kernel, is_cast, operator_of};
use crate::optimise::unguarded;
use crate::rewrite::{unchecked, unwrap_fitted, unwrap_normalised};
use crate::types::{is_lossless, quoted, zone_of};

/// One side of a [`Comparison`].
#[derive(Clone, Debug)]
pub enum Quantity {
    /// A value of the same type as the other side's.
    Value(Expr),
    /// Values as numbers, each times a factor: a date counts days, and a timestamp microseconds.
    Sum {
        /// The values and their factors.
        terms: Vec<(Expr, f64)>,
        /// What is added to them.
        constant: f64,
        /// The most by which the true quantity can differ, apart from the rounding of floats.
        slack: f64,
    },
}

/// `sides[0] operator sides[1]`. Its truth depends on nothing but the values in the two quantities.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The quantity of the first relation, and that of the second.
    pub sides: [Quantity; 2],
    /// One of the six comparisons, or `IS [NOT] DISTINCT FROM`.
    pub operator: Operator,
    /// For each side, whether a NULL there satisfies the condition.
    pub passes_null: [bool; 2],
}

/// The columns of two relations.
pub struct Sides<'a> {
    /// Those of both.
    pub schema: &'a DFSchema,
    /// Whether a column is the second relation's.
    pub is_second: &'a dyn Fn(&Column) -> bool,
}

#[derive(Default)]
struct Sum {
    terms: [Vec<(Expr, f64)>; 2],
    constant: f64,
    slack: f64,
}

/// A generous bound on the relative error of a few operations on floats.
pub const ROUNDING: f64 = 1e-14;

impl Sides<'_> {
    /// The relation whose columns an expression reads. `None` if it reads both, or neither.
    pub fn of(&self, expr: &Expr) -> Option<usize> {
        let mut sides = expr.column_refs().into_iter().map(|column| usize::from((self.is_second)(column)));
        sides.next().filter(|first| sides.all(|side| side == *first))
    }

    /// Comparisons that are all true just if the expression is. There are none unless it is a comparison that can be taken apart.
    pub fn comparisons(&self, expr: &Expr) -> Vec<Comparison> {
        use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return vec![] };
        let (Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom, Some(swapped)) = (op, op.swap()) else {
            return vec![];
        };
        let direct = |first: &Expr, operator, second: &Expr| {
            let sides = [first, second].map(|value| Quantity::Value(value.clone()));
            vec![Comparison { sides, operator, passes_null: [false; 2] }]
        };
        let within = |value, operator, limit| {
            [1.0, -1.0].into_iter().map(|sign| self.rearranged((value, sign), operator, limit)).collect::<Option<_>>()
        };
        match (self.of(left), op, self.of(right)) {
            (Some(0), _, Some(1)) => direct(left, *op, right),
            (Some(1), _, Some(0)) => direct(right, swapped, left),
            (_, Lt | LtEq, _) if let Some(value) = unwrap_abs(left) => within(value, *op, right).unwrap_or_default(),
            (_, Gt | GtEq, _) if let Some(value) = unwrap_abs(right) => within(value, swapped, left).unwrap_or_default(),
            _ => Vec::from_iter(self.rearranged((left, 1.0), *op, right)),
        }
    }

    /// Comparisons that hold of every pair of rows of which a condition is true.
    pub fn implied_by(&self, condition: &Expr) -> Vec<Comparison> {
        let terms = |operator| unguarded(condition, operator).unwrap_or_else(|| split_binary(condition, operator));
        match (condition, &terms(Operator::And)[..], &terms(Operator::Or)[..]) {
            (_, all @ [_, _, ..], _) => all.iter().flat_map(|term| self.implied_by(term)).collect(),
            (_, _, [Expr::IsNull(value), other] | [other, Expr::IsNull(value)]) => {
                let or_null = |mut comparison: Comparison| {
                    let is_it = |side: &Quantity| matches!(side, Quantity::Value(own) if uncast(own) == uncast(value));
                    comparison.passes_null[comparison.sides.iter().position(is_it)?] = true;
                    Some(comparison)
                };
                self.comparisons(other).into_iter().filter_map(or_null).collect()
            }
            (Expr::IsNotTrue(inner), ..) if let [only] = &self.comparisons(inner)[..] => {
                let negated = |operator| Comparison { operator, passes_null: [true; 2], ..only.clone() };
                Vec::from_iter(only.operator.negate().map(negated))
            }
            _ => self.comparisons(condition),
        }
    }

    fn rearranged(&self, (left, sign): (&Expr, f64), operator: Operator, right: &Expr) -> Option<Comparison> {
        let mut sum = Sum::default();
        self.add(&mut sum, left, sign)?;
        self.add(&mut sum, right, -1.0)?;
        let Sum { terms: [first, second], constant, slack } = sum;
        let second = Vec::from_iter(second.into_iter().map(|(value, factor)| (value, -factor)));
        (!first.is_empty() && !second.is_empty() && slack.is_finite()).then_some(Comparison {
            sides: [
                Quantity::Sum { terms: first, constant: 0.0, slack: 0.0 },
                Quantity::Sum { terms: second, constant: -constant, slack },
            ],
            operator,
            passes_null: [false; 2],
        })
    }

    /// Adds a value times a factor to the sum. `None` if it is no sum of values that are each of one relation.
    fn add(&self, sum: &mut Sum, expr: &Expr, factor: f64) -> Option<()> {
        use Operator::{Divide, Minus, Multiply, Plus};
        // Beyond these a float on the way could overflow.
        let data_type = expr.get_type(self.schema).ok().filter(|_| (1e-30..1e30).contains(&factor.abs()))?;
        let step = match data_type {
            DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => 10f64.powi(-i32::from(scale)),
            DataType::Float32 | DataType::Float64 => 0.0,
            DataType::Date32 | DataType::Timestamp(..) => 1.0,
            _ if data_type.is_integer() => 1.0,
            _ => return None,
        };
        if let Some(value) = number(expr) {
            (sum.constant, sum.slack) = (sum.constant + value * factor, sum.slack + (value * factor).abs() * ROUNDING);
            return Some(());
        } else if let Some(side) = self.of(expr) {
            sum.terms[side].push((expr.clone(), factor));
            return Some(());
        }
        let (name, args) = match expr {
            _ if data_type == DataType::Float32 => return None,
            Expr::ScalarFunction(call) if let Some(plain) = unchecked(call) => return self.add(sum, &plain, factor),
            _ if let Some(inner) = unwrap_normalised(expr).or(unwrap_fitted(expr)) => return self.add(sum, inner, factor),
            Expr::Negative(inner) => return self.add(sum, inner, -factor),
            _ if let Some(inner) = unwrap_cast(expr) => {
                let from = inner.get_type(self.schema).ok().filter(|from| from.is_numeric() && data_type.is_numeric())?;
                sum.slack += if is_lossless(&from, &data_type) { 0.0 } else { step * factor.abs() };
                return self.add(sum, inner, factor);
            }
            _ if let Some((left, operator, right)) = arithmetic(expr).filter(|_| data_type.is_numeric()) => {
                sum.slack += if matches!(operator, Multiply | Divide) { step * factor.abs() } else { 0.0 };
                return match (operator, number(left), number(right)) {
                    (Plus, ..) => self.add(sum, left, factor).and(self.add(sum, right, factor)),
                    (Minus, ..) => self.add_difference(sum, left, right, factor),
                    (Multiply, Some(times), _) => self.add(sum, right, factor * times),
                    (Multiply, _, Some(times)) => self.add(sum, left, factor * times),
                    (Divide, _, Some(parts)) => self.add(sum, left, factor / parts),
                    _ => None,
                };
            }
            _ => kernel_call(expr)?,
        };
        let unit = || Unit::named(quoted(args.first()?)?).ok();
        let day = DAY as f64;
        match (name, args, args.last().and_then(kernel_call)) {
            ("days_between", [to, from], _) => self.add_difference(sum, to, from, factor),
            ("add_days", [date, days], _) => self.add(sum, date, factor).and(self.add(sum, days, factor)),
            ("add_interval", [moment, span], _) => {
                self.add_micros(sum, moment, factor).and(self.add_span(sum, span, zone_of(&data_type).ok()?, factor))
            }
            ("interval_length", _, Some(("time_between", [to, from]))) => self.add_micros_between(sum, to, from, factor),
            ("date_part", _, Some(("time_between", [to, from]))) => {
                let (micros, slack) = match unit()? {
                    Unit::Epoch => (1e6, 0.0),
                    Unit::Day => (day, 1.0),
                    _ => return None,
                };
                sum.slack += slack * factor.abs();
                self.add_micros_between(sum, to, from, factor / micros)
            }
            // An interval is measured in months of 30 days, and those of the calendar stray from their mean by a few days.
            ("interval_length", _, Some(("age", [to, from]))) => {
                sum.slack += 10.0 * day * factor.abs();
                self.add_micros_between(sum, to, from, factor * 360.0 / 365.2425)
            }
            ("date_part", _, Some(("age", [to, from]))) if unit()? == Unit::Year => {
                sum.slack += 1.1 * factor.abs();
                self.add_micros_between(sum, to, from, factor / 365.2425 / day)
            }
            ("date_diff" | "datediff", [name, from, to], _) if let Expr::ScalarFunction(call) = expr => {
                // Weeks are whole sevens of the days between, and any other unit counts the boundaries between.
                let (name, each) = if unit()? == Unit::Week { (lit("day"), 7.0) } else { (name.clone(), 1.0) };
                sum.slack += if each > 1.0 { factor.abs() } else { 0.0 };
                let since_1970 =
                    |moment: &Expr| call.func.call(vec![name.clone(), lit(ScalarValue::Date32(Some(0))), moment.clone()]);
                self.add_difference(sum, &since_1970(to), &since_1970(from), factor / each)
            }
            _ => None,
        }
    }

    fn add_micros(&self, sum: &mut Sum, moment: &Expr, factor: f64) -> Option<()> {
        match moment.get_type(self.schema).ok()? {
            DataType::Date32 => self.add(sum, moment, factor * DAY as f64),
            DataType::Timestamp(TimeUnit::Microsecond, _) => self.add(sum, moment, factor),
            _ => None,
        }
    }

    fn add_micros_between(&self, sum: &mut Sum, to: &Expr, from: &Expr, factor: f64) -> Option<()> {
        self.add_micros(sum, to, factor).and(self.add_micros(sum, from, -factor))
    }

    /// The microseconds of a number times a constant interval, if that has one length all through the zone's calendar.
    fn add_span(&self, sum: &mut Sum, span: &Expr, zone: Zone, factor: f64) -> Option<()> {
        match kernel_call(span)? {
            ("negate", [span]) => self.add_span(sum, span, zone, -factor),
            ("multiply", [Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(each)), _), times])
                if each.days == 0 || each.nanoseconds == 0 =>
            {
                sum.slack += 2.0 * factor.abs();
                self.add(sum, times, factor * Span::from(*each).fixed_length(zone)? as f64)
            }
            _ => None,
        }
    }

    fn add_difference(&self, sum: &mut Sum, left: &Expr, right: &Expr, factor: f64) -> Option<()> {
        self.add(sum, left, factor).and(self.add(sum, right, -factor))
    }
}

fn number(expr: &Expr) -> Option<f64> {
    match expr.as_literal().filter(|value| value.data_type().is_numeric())?.cast_to(&DataType::Float64) {
        Ok(ScalarValue::Float64(value)) => value,
        _ => None,
    }
}

pub(crate) fn kernel_call(expr: &Expr) -> Option<(&str, &[Expr])> {
    if let Expr::ScalarFunction(call) = expr { Kernel::of(expr).map(|_| (call.name(), &call.args[..])) } else { None }
}

pub(crate) fn arithmetic(expr: &Expr) -> Option<(&Expr, Operator, &Expr)> {
    match (expr, kernel_call(expr)) {
        (Expr::BinaryExpr(BinaryExpr { left, op, right }), _) => Some((left, *op, right)),
        (_, Some((_, [left, right]))) => Some((left, operator_of(expr)?, right)),
        _ => None,
    }
}

pub(crate) fn unwrap_cast(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::Cast(cast) => Some(&cast.expr),
        _ => kernel_call(expr).filter(|_| is_cast(expr))?.1.first(),
    }
}

/// A value that is NULL just where this one is.
fn uncast(expr: &Expr) -> &Expr {
    unwrap_cast(expr).or(unwrap_normalised(expr)).map_or(expr, uncast)
}

fn unwrap_abs(expr: &Expr) -> Option<&Expr> {
    match unwrap_normalised(expr).unwrap_or(expr) {
        Expr::ScalarFunction(call) if call.name() == "abs" && crate::functions::is_own(&call.func) => call.args.first(),
        _ => None,
    }
}
