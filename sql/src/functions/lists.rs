//! Functions of lists and structs.

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::DataType::{self, *};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, lit};

use super::Call;
use crate::error::{invalid, mistake, over_limit};
use crate::kernel::{Args, Kernel, LONGEST_VALUE};
use crate::types::{INTERVAL, TIMESTAMP, common_type, list_of, null, quoted, zone_of};

/// A field of each struct. Beneath a NULL struct, Arrow may hold any value.
pub(crate) fn field_of(structs: &StructArray, at: usize) -> Result<ArrayRef> {
    match structs.column(at) {
        field if structs.null_count() == 0 || field.data_type() == &Null => Ok(field.clone()),
        field => Ok(nullif(field, &is_null(structs)?)?),
    }
}

pub(super) fn call(call: &Call) -> Result<Option<Expr>> {
    let typer = call.typer;
    Ok(Some(match (call.name, &call.types[..]) {
        ("make_array" | "list_value" | "list_pack" | "array_value", _) => {
            call.datafusions("make_array", typer.unify(call.args.clone(), "a list")?.0)?
        }
        ("get_field", [_, _, _, ..]) => {
            call.args[1..].iter().try_fold(call.arg(0), |value, name| call.other("get_field", vec![value, name.clone()]))?
        }
        ("get_field" | "struct_extract", [Struct(fields), _]) => {
            let (written, names) = (call.constant_text(1)?, Vec::from_iter(fields.iter().map(|field| field.name().clone())));
            let found = fields.find(crate::syntax::spelling(&written, &names));
            let (_, field) = found.ok_or_else(|| mistake!("there is no field {written}; the fields are {}", names.join(", ")))?;
            let kernel = Kernel::total("field", field.data_type().clone(), |args| {
                let (structs, name) = (args.whole(0)?, args.arrays[1].as_string::<i32>().value(0));
                let at = structs.as_struct().fields().find(name).ok_or_else(|| invalid!("there is no field {name}"))?.0;
                field_of(structs.as_struct(), at)
            });
            kernel.call(vec![call.arg(0), lit(field.name())])
        }
        ("len_of_list" | "cardinality", [List(item)]) if call.name != "cardinality" || !item.data_type().is_list() => {
            Kernel::total("len", Int64, |args| args.map(|row| Ok(row.list(0).len() as i64))).call(call.args.clone())
        }
        ("array_length" | "array_upper", [List(_), _]) => {
            call.other("nullif", vec![call.datafusions("array_length", call.args.clone())?, lit(0i64)])?
        }
        ("array_to_string", [List(item), _, ..]) if !item.data_type().is_nested() => {
            Kernel::total("array_to_string", Utf8, |args| {
                args.map_all(&mut |row| {
                    let (items, filler) = (row.list(0), (row.len() > 2 && !row.is_null(2)).then(|| row.text(2)));
                    let items = Vec::from_iter(items.as_string::<i32>().iter().filter_map(|item| item.or(filler)));
                    Ok((!row.is_null(0) && !row.is_null(1)).then(|| items.join(row.text(1))))
                })
            })
            .call(call.all_taken(&[list_of(Utf8), Utf8])?)
        }
        ("array_append", [List(_), _]) => call.datafusions(call.name, alike(call)?.0)?,
        ("array_prepend", [_, List(_)]) => call.datafusions(call.name, alike(call)?.0)?,
        ("contains", [List(_), _]) => call.other("array_has", call.args.clone())?,
        ("array_has" | "array_position" | "array_positions" | "array_remove" | "array_replace", [List(_), _, ..])
            if call.args.len() == 2 || call.name == "array_replace" =>
        {
            // PostgreSQL's take every match, and can look for NULL.
            let name = if matches!(call.name, "array_remove" | "array_replace") {
                format!("{}_all", call.name)
            } else {
                call.name.into()
            };
            match alike(call)? {
                (args, _) if name == "array_remove_all" && args[1].as_literal().is_some_and(|value| value.is_null()) => {
                    call.datafusions("array_compact", vec![call.arg(0)])?
                }
                (args, _) => call.datafusions(&name, args)?,
            }
        }
        ("array_concat" | "array_has_all" | "array_has_any" | "array_union" | "array_intersect" | "array_except", [_, _, ..])
            if let Ok((lists, List(_))) = typer.unify(call.args.clone(), call.name) =>
        {
            call.datafusions(call.name, lists)?
        }
        ("list_distinct", [List(_)]) => {
            call.datafusions("array_distinct", vec![call.datafusions("array_compact", call.args.clone())?])?
        }
        ("list_unique", [List(_)]) => call.other("len_of_list", vec![call.other("list_distinct", call.args.clone())?])?,
        ("array_sort", [List(_), rest @ ..]) if rest.len() < 2 => {
            call.datafusions(call.name, vec![call.arg(0), call.args.get(1).cloned().unwrap_or(lit("ASC")), lit("NULLS LAST")])?
        }
        ("generate_series" | "range", [_, _, Interval(_) | Utf8]) => {
            let own = match typer.unify(call.args[..2].to_vec(), call.name)?.1 {
                zoned @ Timestamp(_, Some(_)) => zoned,
                _ => TIMESTAMP,
            };
            let run: crate::kernel::Run =
                if call.name == "range" { |args| moments(args, false) } else { |args| moments(args, true) };
            call.kernel(&[own.clone(), own.clone(), INTERVAL], list_of(own), run)?
        }
        ("generate_series" | "range", [_] | [_, _] | [_, _, _]) => {
            let scale = call.types.iter().map(crate::types::decimal::scale_of).max().unwrap_or(0);
            let own = if scale == 0 { Int64 } else { crate::types::decimal::holding(18, scale) };
            let mut args = call.all_taken(std::slice::from_ref(&own))?;
            args.splice(..0, (args.len() == 1).then(|| typer.cast(lit(0i64), &own)).transpose()?);
            args.extend((args.len() == 2).then(|| typer.cast(lit(1i64), &own)).transpose()?);
            let run: crate::kernel::Run =
                if call.name == "range" { |args| numbers(args, false) } else { |args| numbers(args, true) };
            Kernel::new(call.name, list_of(own), run).call(args)
        }
        ("generate_subscripts", [List(_), _]) => {
            call.other("generate_series", vec![lit(1i64), call.other("len_of_list", vec![call.arg(0)])?])?
        }
        ("array_length" | "cardinality" | "len_of_list", [Null, ..]) => null(&Int64)?,
        _ => return Ok(None),
    }))
}

/// A list and some items, with one type for all the items.
fn alike(call: &Call) -> Result<(Vec<Expr>, DataType)> {
    let list = call.types.iter().position(|own| matches!(own, List(_))).filter(|_| call.name != "array_prepend").unwrap_or(1);
    let List(item) = &call.types[list] else { return Err(call.misfit()) };
    let typed = (0..call.args.len()).filter(|&at| at != list && (quoted(&call.args[at]).is_none() || *item.data_type() == Null));
    let common = typed.into_iter().try_fold(item.data_type().clone(), |all, at| common_type(&all, &call.types[at]));
    let common = common.ok_or_else(|| call.misfit())?;
    let is_same = |at| at == list && common == *item.data_type();
    let cast = |at| {
        if is_same(at) {
            Ok(call.arg(at))
        } else {
            call.typer.cast(call.arg(at), &if at == list { list_of(common.clone()) } else { common.clone() })
        }
    };
    Ok(((0..call.args.len()).map(cast).collect::<Result<_>>()?, common))
}

/// The values from `start`, each made from the one before, that have not gone past `stop`. `room` is how many more a batch may have.
fn series<T: PartialOrd + Copy>(
    [start, stop]: [T; 2],
    includes_stop: bool,
    room: &mut usize,
    next: impl Fn(T) -> Option<T>,
) -> Result<Vec<Option<T>>> {
    let rises = match next(start) {
        Some(second) if second == start => return Err(invalid!("the step of a series cannot be zero")),
        second => second.map_or(start <= stop, |second| second > start),
    };
    let is_within = |value: &T| if *value == stop { includes_stop } else { (*value < stop) == rises };
    let values = || std::iter::successors(Some(start), |last| next(*last)).take_while(is_within);
    let too_long =
        || over_limit(format!("a batch's series may have at most {MOST_ITEMS} values, and have to fit the memory limit"));
    *room = room.checked_sub(values().take(*room + 1).count()).ok_or_else(too_long)?;
    Ok(values().map(Some).collect())
}

const MOST_ITEMS: usize = LONGEST_VALUE / 2;

fn most_items(args: &Args) -> usize {
    const BYTES_EACH: usize = 32;
    MOST_ITEMS.min(args.room / BYTES_EACH)
}

fn numbers(args: &Args, includes_stop: bool) -> Result<ArrayRef> {
    let mut room = most_items(args);
    match args.type_of(0) {
        Int64 => args.map(|row| series([row.int(0), row.int(1)], includes_stop, &mut room, |last| last.checked_add(row.int(2)))),
        _ => args.map(|row| {
            series([row.decimal(0).0, row.decimal(1).0], includes_stop, &mut room, |last| last.checked_add(row.decimal(2).0))
        }),
    }
}

fn moments(args: &Args, includes_stop: bool) -> Result<ArrayRef> {
    let (zone, mut room) = (zone_of(args.type_of(0))?, most_items(args));
    args.map(|row| series([row.moment(0)?, row.moment(1)?], includes_stop, &mut room, |last| row.span(2).after(last, zone).ok()))
}
