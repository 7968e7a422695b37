//! Functions of numbers. An argument outside a function's domain is an error, and not NaN.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::*;
use arrow::datatypes::i256;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Operator, lit};

use super::Call;
use crate::error::invalid;
use crate::kernel::{Args, Kernel};
use crate::types::{again, decimal};

fn outside(function: &str, value: f64) -> datafusion::error::DataFusionError {
    invalid!("{function} is not defined for {value}")
}

fn logarithm(value: f64, of: fn(f64) -> f64) -> Result<f64> {
    if value <= 0.0 { Err(outside("a logarithm", value)) } else { Ok(of(value)) }
}

/// A result that is infinite only if an argument is.
fn finite(result: f64, arguments: [f64; 2]) -> Result<f64> {
    if result.is_infinite() && arguments.iter().all(|own| own.is_finite()) {
        Err(decimal::overflow(&Float64))
    } else {
        Ok(result)
    }
}

pub(super) fn call(call: &Call) -> Result<Option<Expr>> {
    let (typer, float) = (call.typer, |run| call.kernel(&[Float64], Float64, run));
    Ok(Some(match (call.name, &call.types[..]) {
        (
            "ceil" | "ceiling" | "floor" | "round" | "trunc",
            [Decimal128(..)] | [Decimal128(..) | Int8 | Int16 | Int32 | Int64, _],
        ) => to_places(call)?,
        ("ceil" | "ceiling", [_]) => call.total(&[Float64], Float64, |args| args.map(|row| Ok(row.float(0).ceil())))?,
        ("floor", [_]) => call.total(&[Float64], Float64, |args| args.map(|row| Ok(row.float(0).floor())))?,
        ("round", [_]) => call.total(&[Float64], Float64, |args| args.map(|row| Ok(row.float(0).round_ties_even())))?,
        ("round", [_, _]) => call.total(&[Float64, Int64], Float64, |args| floats_to_places(args, f64::round))?,
        ("round_even", [_, _]) => call.total(&[Float64, Int64], Float64, |args| floats_to_places(args, f64::round_ties_even))?,
        ("trunc", [_] | [_, _]) => call.total(&[Float64, Int64], Float64, |args| floats_to_places(args, f64::trunc))?,
        ("sign", [Decimal128(..)]) => {
            Kernel::total("sign", Decimal128(1, 0), |args| args.map(|row| Ok(row.decimal(0).0.signum()))).call(call.args.clone())
        }
        ("sign", [_]) => call.total(&[Float64], Float64, |args| {
            args.map(|row| Ok(f64::from(i8::from(row.float(0) > 0.0) - i8::from(row.float(0) < 0.0))))
        })?,
        ("mod", [_, _]) => typer.arithmetic(call.arg(0), Operator::Modulo, call.arg(1))?,
        ("divide", [_, _]) => typer.arithmetic(call.arg(0), Operator::Divide, call.arg(1))?,
        ("div", [a, b]) if decimal::shape(a).is_some() && decimal::shape(b).is_some() => {
            let rest = typer.arithmetic(again(&call.args[0])?, Operator::Modulo, again(&call.args[1])?)?;
            let quotient =
                typer.arithmetic(typer.arithmetic(call.arg(0), Operator::Minus, rest)?, Operator::Divide, call.arg(1))?;
            typer.cast(quotient, &Decimal128(decimal::DIGITS, 0))?
        }
        ("xor", [_, _]) => typer.arithmetic(call.arg(0), Operator::BitwiseXor, call.arg(1))?,
        ("power" | "pow", [_, _]) => float(|args| {
            args.map(|row| match (row.float(0), row.float(1)) {
                (base, exponent) if base == 0.0 && exponent < 0.0 => Err(outside("a negative power", base)),
                (base, exponent) if base < 0.0 && exponent.fract().abs() > 0.0 => Err(outside("a fractional power", base)),
                (base, exponent) => finite(base.powf(exponent), [base, exponent]),
            })
        })?,
        ("sqrt", [_]) => float(|args| {
            args.map(|row| if row.float(0) < 0.0 { Err(outside("a square root", row.float(0))) } else { Ok(row.float(0).sqrt()) })
        })?,
        ("exp", [_]) => float(|args| args.map(|row| finite(row.float(0).exp(), [row.float(0); 2])))?,
        ("ln", [_]) => float(|args| args.map(|row| logarithm(row.float(0), f64::ln)))?,
        ("log" | "log10", [_]) => float(|args| args.map(|row| logarithm(row.float(0), f64::log10)))?,
        ("log2", [_]) => float(|args| args.map(|row| logarithm(row.float(0), f64::log2)))?,
        ("log", [_, _]) => float(|args| {
            args.map(|row| {
                let of = if row.float(0) == 2.0 { f64::log2 } else { f64::log10 };
                let base = Some(logarithm(row.float(0), of)?).filter(|base| *base != 0.0);
                Ok(logarithm(row.float(1), of)? / base.ok_or_else(|| invalid!("a logarithm cannot have the base 1"))?)
            })
        })?,
        ("asin", [_]) => float(|args| args.map(|row| of_ratio(row.float(0), f64::asin)))?,
        ("acos", [_]) => float(|args| args.map(|row| of_ratio(row.float(0), f64::acos)))?,
        // DataFusion would work in single precision for an integer.
        (
            "cbrt" | "sin" | "cos" | "tan" | "cot" | "atan" | "atan2" | "sinh" | "cosh" | "tanh" | "degrees" | "radians"
            | "isnan",
            [_, ..],
        ) => call.datafusions(call.name, call.all_taken(&[Float64])?)?,
        ("isinf", [_]) => call.total(&[Float64], Boolean, |args| args.map(|row| Ok(row.float(0).is_infinite())))?,
        ("isfinite", [_]) => call.total(&[Float64], Boolean, |args| args.map(|row| Ok(row.float(0).is_finite())))?,
        ("width_bucket", [_, _, _, _]) => call.kernel(&[Float64, Float64, Float64, Int64], Int64, |args| {
            args.map(|row| {
                let (value, low, high, count) = (row.float(0), row.float(1), row.float(2), row.int(3));
                if count < 1 || low == high || value.is_nan() || !(high - low).is_finite() {
                    return Err(invalid!("width_bucket takes a number, two different finite bounds, and a positive count"));
                }
                Ok(((count as f64 * (value - low) / (high - low)).floor().clamp(-1.0, count as f64) as i64).saturating_add(1))
            })
        })?,
        ("to_char", [own, _]) if own.is_numeric() => {
            let exact = decimal::shape(own).map_or(Decimal128(38, 16), |(whole, scale)| decimal::holding(whole, scale));
            call.kernel(&[exact, Utf8], Utf8, |args| args.map(|row| super::picture::format(row.decimal(0), row.text(1))))?
        }
        ("to_number", [_, _]) => {
            let template = call.constant_text(1)?;
            let places = template.split_once(['.', 'D', 'd']).map_or(0, |(_, after)| after.matches(['9', '0']).count());
            let digits = call.total(&[Utf8], Utf8, |args| {
                args.map(|row| {
                    let sign = if row.text(0).contains(['-', '<']) { "-" } else { "" };
                    Ok(sign.to_owned() + &row.text(0).replace(|c: char| !c.is_ascii_digit() && c != '.', ""))
                })
            })?;
            typer.cast(digits, &decimal::holding(decimal::DIGITS.into(), places as i32))?
        }
        _ => return Ok(None),
    }))
}

fn of_ratio(value: f64, of: fn(f64) -> f64) -> Result<f64> {
    if value.abs() > 1.0 { Err(outside("an angle", value)) } else { Ok(of(value)) }
}

fn floats_to_places(args: &Args, whole: fn(f64) -> f64) -> Result<ArrayRef> {
    args.map(|row| {
        let (value, places) = (row.float(0), row.int(1).clamp(-308, 400) as i32);
        let unit = 10f64.powi(places.abs());
        let result = if places < 0 { whole(value / unit) * unit } else { whole(value * unit) / unit };
        Ok(if result.is_finite() { result } else { value })
    })
}

/// A decimal with no more than some places. If their number is a constant, it has just that many.
fn to_places(call: &Call) -> Result<Expr> {
    let (whole, scale) = decimal::shape(&call.types[0]).ok_or_else(|| call.misfit())?;
    let places = if call.args.len() == 2 { call.typer.folded(call.taken(1, &Int64)?) } else { lit(0i64) };
    let kept =
        if let Some(ScalarValue::Int64(Some(places))) = places.as_literal() { (*places).clamp(0, 38) as i32 } else { scale };
    let (value, result) = (call.taken(0, &decimal::holding(whole, scale))?, decimal::holding(whole + 1, kept));
    let kernel = if whole + kept < decimal::DIGITS.into() || kept < scale { Kernel::total } else { Kernel::new };
    let run: crate::kernel::Run = match call.name {
        "round" => |args| decimals_to_places(args, decimal::divided),
        "trunc" => |args| decimals_to_places(args, i256::checked_div),
        "floor" => |args| {
            decimals_to_places(args, |digits, unit| Some(digits / unit - i256::from(i32::from(digits % unit < i256::ZERO))))
        },
        _ => |args| {
            decimals_to_places(args, |digits, unit| Some(digits / unit + i256::from(i32::from(digits % unit > i256::ZERO))))
        },
    };
    Ok(kernel(call.name, result, run).call(vec![value, places]))
}

fn decimals_to_places(args: &Args, whole: fn(i256, i256) -> Option<i256>) -> Result<ArrayRef> {
    args.map(|row| {
        let (digits, scale) = row.decimal(0);
        let places = row.int(1).clamp(i64::from(scale) - 40, scale.into()) as i32;
        let cut = decimal::power(scale - places).and_then(|unit| whole(i256::from_i128(digits), unit));
        decimal::fitted(cut.and_then(|cut| decimal::shifted(cut, decimal::scale_of(args.result) - places)), args.result)
    })
}
