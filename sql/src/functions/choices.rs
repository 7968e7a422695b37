//! Functions that choose among their arguments, or that are about their types.

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Operator, lit, try_cast};

use super::Call;
use crate::error::{excerpt, mistake};
use crate::types::{INTERVAL, again, null, quoted, type_name};

pub(super) fn call(call: &Call) -> Result<Option<Expr>> {
    let typer = call.typer;
    Ok(Some(match (call.name, call.args.len()) {
        ("coalesce", 1..) | ("ifnull" | "nvl", 2) => typer.coalesce(text_as_numbers(call)?)?,
        ("nvl2", 3) => typer.case(vec![(call.arg(0).is_not_null(), call.arg(1))], Some(call.arg(2)))?,
        ("if" | "iif", 3) => typer.case(vec![(call.arg(0), call.arg(1))], Some(call.arg(2)))?,
        ("nullif", 2) => {
            let (values, common) = typer.unify(call.args.clone(), call.name)?;
            let same = typer.compare(again(&call.args[0])?, Operator::Eq, call.arg(1))?;
            let value = if call.types[0].is_floating() { call.arg(0) } else { values[0].clone() };
            typer.case(vec![(same, null(if call.types[0].is_floating() { &call.types[0] } else { &common })?)], Some(value))?
        }
        ("greatest" | "least", 1..) => match typer.unify(text_as_numbers(call)?, call.name)? {
            (_, DataType::Null) => null(&DataType::Null)?,
            (values, own) if own == INTERVAL => {
                let better = if call.name == "least" { Operator::Lt } else { Operator::Gt };
                values.into_iter().try_fold(null(&own)?, |best, next| {
                    let is_better = again(&best)?.is_null().or(typer.compare(again(&next)?, better, best.clone())?);
                    typer.case(vec![(is_better, next)], Some(best))
                })?
            }
            (values, _) => {
                call.datafusions(call.name, values.into_iter().map(|value| typer.settled(value)).collect::<Result<_>>()?)?
            }
        },
        ("typeof", 1) => lit(type_name(&call.types[0]).replace("TEXT", "VARCHAR").replace(", ", ",")),
        ("arrow_cast" | "arrow_try_cast", 2) => {
            let name = call.constant_text(1)?;
            let to = name.parse().map_err(|_| mistake!("Arrow has no type {}", excerpt(&name)))?;
            match call.name {
                _ if to == call.types[0] => call.arg(0),
                "arrow_cast" => typer.arrow_cast(call.arg(0), &to),
                _ => try_cast(call.arg(0), to),
            }
        }
        _ => return Ok(None),
    }))
}

/// Beside a number, a column of text is read as one, as it is in a comparison.
fn text_as_numbers(call: &Call) -> Result<Vec<Expr>> {
    let number = call
        .types
        .iter()
        .find(|own| own.is_numeric())
        .map(|own| if own.is_integer() { &DataType::Int64 } else { &DataType::Float64 });
    let read = |(arg, own): (&Expr, &DataType)| match number {
        Some(number) if *own == DataType::Utf8 && quoted(arg).is_none() => call.typer.cast(arg.clone(), number),
        _ => Ok(arg.clone()),
    };
    call.args.iter().zip(&call.types).map(read).collect()
}
