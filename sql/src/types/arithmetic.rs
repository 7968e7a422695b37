//! Arithmetic on numbers, dates, times and intervals.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::i256;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Operator::{self, Divide, Minus, Modulo, Multiply, Plus};
use datafusion::logical_expr::{Expr, binary_expr, lit};

use super::decimal::{self, DIGITS, PLACES};
use super::{INTERVAL, TIME, TIMESTAMP, Typer, common_type, null, quoted, type_name, zone_of};
use crate::calendar::{self, DAY, Span};
use crate::error::{invalid, refuse};
use crate::kernel::Kernel;

fn nonzero<T: PartialEq + Default>(divisor: T) -> Result<T> {
    if divisor == T::default() { Err(crate::error::coded("22012", invalid!("division by zero"))) } else { Ok(divisor) }
}

impl Typer<'_> {
    /// `+`, `-`, `*`, `/`, `%`, and the operators on an integer's bits.
    pub(crate) fn arithmetic(&self, left: Expr, operator: Operator, right: Expr) -> Result<Expr> {
        let ((left, a), (right, b)) = (self.plain(left)?, self.plain(right)?);
        let (left, right) = (self.operand(left, operator, &b)?, self.operand(right, operator, &a)?);
        let (a, b) = (self.type_of(&left)?, self.type_of(&right)?);
        let on_bits = !matches!(operator, Plus | Minus | Multiply | Divide | Modulo);
        let both = |left, right, own: &DataType| Ok(binary_expr(self.cast(left, own)?, operator, self.cast(right, own)?));
        match (&a, operator, &b) {
            _ if a.is_integer() && b.is_integer() => both(left, right, &common_type(&a, &b).unwrap_or(Int64)),
            _ if on_bits => refuse!("{operator} takes integers, not {} and {}", type_name(&a), type_name(&b)),
            _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => {
                let own = if a == b { &a } else { &Float64 };
                let is_safe = self.cast(right.clone(), &Float64)?.as_literal().is_some_and(|value| *value != 0f64.into());
                if operator != Divide || is_safe {
                    return both(left, right, own);
                }
                let quotient = Kernel::new("divide", Float64, |args| {
                    args.map(|row| Ok(if row.float(0).is_nan() { f64::NAN } else { row.float(0) / nonzero(row.float(1))? }))
                });
                self.cast(quotient.call(vec![self.cast(left, &Float64)?, self.cast(right, &Float64)?]), own)
            }
            _ if let Some((a, b)) = decimal::shape(&a).zip(decimal::shape(&b)) => {
                let exact = |value, (whole, scale)| self.cast(value, &decimal::holding(whole, scale));
                Ok(of_decimals([exact(left, a)?, exact(right, b)?], operator, a, b))
            }
            (Int8 | Int16 | Int32 | Int64 | Time64(_), Plus, Date32)
            | (Interval(_), Plus, Date32 | Timestamp(..) | Time64(_)) => self.arithmetic(right, operator, left),
            (_, Multiply, Interval(_)) if a.is_numeric() => self.arithmetic(right, operator, left),
            (Date32, Plus | Minus, _) if b.is_integer() => {
                let days = if operator == Minus { self.negative(right)? } else { right };
                let later = Kernel::new("add_days", Date32, |args| {
                    args.map(|row| calendar::date_of(row.int(0).saturating_add(row.int(1))))
                });
                Ok(later.call(vec![left, self.cast(days, &Int64)?]))
            }
            (Date32, Minus, Date32) => {
                Ok(Kernel::total("days_between", Int64, |args| args.map(|row| Ok(row.int(0) - row.int(1))))
                    .call(vec![left, right]))
            }
            (Date32 | Timestamp(..), Minus, Date32 | Timestamp(..)) => {
                let difference = Kernel::total("time_between", INTERVAL, |args| {
                    args.map(|row| Ok(Span::of_micros(row.int(0).saturating_sub(row.int(1)))))
                });
                Ok(difference.call(self.unify(vec![left, right], "-")?.0))
            }
            (Time64(_), Minus, Time64(_)) | (Date32 | Timestamp(..), Plus | Minus, Time64(_)) => {
                let left = if a == TIME { self.cast(left, &INTERVAL)? } else { left };
                self.arithmetic(left, operator, self.cast(right, &INTERVAL)?)
            }
            (Date32 | Timestamp(..) | Time64(_) | Interval(_), Minus, Interval(_)) => {
                self.arithmetic(left, Plus, self.negative(right)?)
            }
            (Date32 | Timestamp(..), Plus, Interval(_)) => {
                let later = Kernel::new("add_interval", if a == Date32 { TIMESTAMP } else { a }, |args| {
                    let zone = zone_of(args.result)?;
                    args.map(|row| match (row.micros(0), row.span(1).fixed_length(zone)) {
                        (Some(micros), Some(length)) => Ok(micros + length),
                        _ => row.span(1).after(row.moment(0)?, zone).map(crate::calendar::micros_of),
                    })
                });
                Ok(later.call(vec![left, right]))
            }
            (Time64(_), Plus, Interval(_)) => {
                let later = Kernel::total("add_interval", TIME, |args| {
                    args.map(|row| Ok((row.int(0) + row.span(1).micros).rem_euclid(DAY)))
                });
                Ok(later.call(vec![left, right]))
            }
            (Interval(_), Plus, Interval(_)) => {
                Ok(Kernel::new("add_interval", INTERVAL, |args| args.map(|row| row.span(0).plus(row.span(1))))
                    .call(vec![left, right]))
            }
            (Interval(_), Multiply, _) if b.is_numeric() => {
                let product =
                    Kernel::new("multiply", INTERVAL, |args| args.map(|row| row.span(0).scaled(|part| part * row.float(1))));
                Ok(product.call(vec![left, self.cast(right, &Float64)?]))
            }
            (Interval(_), Divide, _) if b.is_numeric() => {
                let quotient = Kernel::new("divide", INTERVAL, |args| {
                    args.map(|row| nonzero(row.float(1)).and_then(|divisor| row.span(0).scaled(|part| part / divisor)))
                });
                Ok(quotient.call(vec![left, self.cast(right, &Float64)?]))
            }
            _ => refuse!("there is no operator {} {operator} {}; cast one side", type_name(&a), type_name(&b)),
        }
    }

    /// Gives NULL or quoted text the type that it would have beside the other operand.
    fn operand(&self, expr: Expr, operator: Operator, other: &DataType) -> Result<Expr> {
        let is_null = self.type_of(&expr)? == Null;
        let own = match (other, operator) {
            _ if !is_null && quoted(&expr).is_none() => return Ok(expr),
            (Null | Utf8, _) if is_null => Int64,
            (Interval(_), Multiply | Divide) => Float64,
            (Date32, Plus) if is_null => Int64,
            (Date32 | Timestamp(..) | Time64(_), Plus) => INTERVAL,
            (Date32 | Timestamp(..), _) if quoted(&expr).is_some_and(|text| calendar::read_moment(text).is_none()) => INTERVAL,
            _ => other.clone(),
        };
        super::inference::note_cast(self.session, &expr, &own);
        if is_null { null(&own) } else { self.adopt(expr, &own) }
    }

    pub(crate) fn negative(&self, expr: Expr) -> Result<Expr> {
        let (expr, own) = self.plain(expr)?;
        match expr.as_literal().map(ScalarValue::arithmetic_negate) {
            Some(Ok(value)) if own.is_numeric() || own == INTERVAL => Ok(lit(value)),
            _ if own == INTERVAL => {
                Ok(Kernel::new("negate", INTERVAL, |args| args.map(|row| Ok(row.span(0).negated()))).call(vec![expr]))
            }
            _ if own.is_numeric() => Ok(Expr::Negative(expr.into())),
            _ if own == Null => null(&Int64),
            _ => refuse!("there is no operator -{}", type_name(&own)),
        }
    }
}

/// Each shape is the digits before the point and after it.
fn of_decimals([left, right]: [Expr; 2], operator: Operator, a: (i32, i32), b: (i32, i32)) -> Expr {
    let (room, own_places) = (i32::from(DIGITS), a.1.max(b.1));
    match operator {
        Divide => {
            let whole = a.0 + b.1;
            let quotient = Kernel::new(
                "divide",
                decimal::holding(whole, (room - whole).clamp(PLACES[0], PLACES[1]).max(own_places)),
                |args| {
                    args.map(|row| {
                        let ((above, from), (below, by)) = (row.decimal(0), row.decimal(1));
                        let (above, below) = (
                            decimal::shifted(i256::from_i128(above), decimal::scale_of(args.result) + by - from),
                            nonzero(below)?,
                        );
                        decimal::fitted(above.and_then(|above| decimal::divided(above, i256::from_i128(below))), args.result)
                    })
                },
            );
            quotient.call(vec![left, right])
        }
        // All of its places would leave a product too little room before the point.
        Multiply
            if let places = (room - a.0 - b.0).max(PLACES[1]).max(own_places)
                && places < a.1 + b.1 =>
        {
            let product = Kernel::new("multiply", decimal::holding(a.0 + b.0 + 1, places), |args| {
                args.map(|row| {
                    let ((left, a), (right, b)) = (row.decimal(0), row.decimal(1));
                    let product = i256::from_i128(left) * i256::from_i128(right);
                    decimal::fitted(decimal::shifted(product, decimal::scale_of(args.result) - a - b), args.result)
                })
            });
            product.call(vec![left, right])
        }
        _ => binary_expr(left, operator, right),
    }
}
