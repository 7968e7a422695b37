//! What a cast does to its values, where Arrow's would do something else.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray};
use arrow::compute::{CastOptions, can_cast_types, cast_with_options};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Fields, Float32Type, TimeUnit};
use datafusion::error::{DataFusionError, Result};

use super::{INTERVAL, TIME, TIMESTAMP, decimal, list_of, type_name};
use crate::calendar::{self, Span, Unit, Zone};
use crate::error::{coded, excerpt, invalid, refuse};
use crate::kernel::{Args, Row};

/// The zone in which a type's values have their local time.
pub(crate) fn zone_of(data_type: &DataType) -> Result<Zone> {
    if let Timestamp(_, Some(zone)) = data_type { Zone::of(zone) } else { Ok(Zone::Fixed(0)) }
}

fn is_utc(data_type: &DataType) -> bool {
    zone_of(data_type).is_ok_and(|zone| zone == Zone::Fixed(0))
}

/// Whether Arrow's own cast gives SQL's answer. Only such a cast can be seen through, by a lookup or to skip a file.
pub(super) fn is_arrows(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        _ if from == to => true,
        (Null, _) | (Timestamp(_, Some(_)), Timestamp(_, Some(_))) => true,
        (List(from), List(to)) => is_arrows(from.data_type(), to.data_type()),
        (Struct(_), _) | (List(_) | Map(..), Utf8) => false,
        (Utf8, _) => to.is_string() || to.is_unsigned_integer() || *to == Boolean,
        (_, Utf8) => from.is_integer() || from.is_decimal() || from.is_string() || *from == Boolean,
        (Float32 | Float64, _) => to.is_floating() || *to == Boolean,
        (Decimal128(_, scale), _) => to.is_decimal() || (*scale == 0 && to.is_integer()),
        (Time64(_), Interval(_)) | (Interval(_), Time64(_)) => false,
        _ => is_utc(from) && is_utc(to),
    }
}

pub(super) fn can_convert(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (Null, _) | (_, Utf8) | (Time64(_), Interval(_)) | (Interval(_), Time64(_)) | (Decimal128(..), Boolean) => true,
        (Utf8, List(item)) => !item.data_type().is_nested(),
        (List(from), List(to)) => can_convert(from.data_type(), to.data_type()),
        (Struct(from), Struct(to)) => sources(from, to)
            .is_some_and(|sources| sources.iter().zip(to).all(|(&at, to)| can_convert(from[at].data_type(), to.data_type()))),
        (Map(..), Map(..)) => can_cast_types(from, to),
        // Arrow would take a number for a count of whatever unit it keeps the type in.
        _ if (from.is_numeric() && to.is_temporal()) || (from.is_temporal() && to.is_numeric()) => false,
        _ => !from.is_nested() && !to.is_nested() && can_cast_types(from, to),
    }
}

/// Where each field comes from: that of its name, or else the one in its place.
fn sources(from: &Fields, to: &Fields) -> Option<Vec<usize>> {
    let by_name = to.iter().map(|field| from.iter().position(|own| own.name().eq_ignore_ascii_case(field.name())));
    by_name.collect::<Option<_>>().or_else(|| (from.len() == to.len()).then(|| (0..to.len()).collect()))
}

/// Values as `INSERT` and `UPDATE` give them to a column: text is read, and numbers are rounded. Others stay as they are.
pub fn assign(values: &ArrayRef, column: &DataType) -> Result<ArrayRef> {
    fn is_assigned(from: &DataType, to: &DataType) -> bool {
        match (from, to) {
            (List(from), List(to)) => is_assigned(from.data_type(), to.data_type()),
            (Struct(ours), Struct(theirs)) => ours.len() == theirs.len() && sources(ours, theirs).is_some(),
            (Date32 | Timestamp(..), Date32 | Timestamp(..)) => true,
            _ => from.is_string() || (*to == Utf8 && !from.is_nested()) || (from.is_numeric() && to.is_numeric()),
        }
    }
    let from = values.data_type();
    if is_assigned(from, column) && can_convert(from, column) { convert(values, column) } else { Ok(values.clone()) }
}

/// Values as `CAST` gives them.
pub fn convert(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    converted(values, to, false)
}

/// With `is_forgiving`, a value that has no such form is NULL.
pub(super) fn converted(values: &ArrayRef, to: &DataType, is_forgiving: bool) -> Result<ArrayRef> {
    let (from, options) = (values.data_type(), CastOptions { safe: is_forgiving, ..CastOptions::default() });
    let arrows = |values: &ArrayRef, to: &DataType| Ok::<_, DataFusionError>(cast_with_options(values, to, &options)?);
    let by_way_of = |between: &DataType| converted(&converted(values, between, is_forgiving)?, to, is_forgiving);
    let args = Args { arrays: vec![values.clone()], len: values.len(), result: to, is_forgiving, room: usize::MAX };
    let micros = |zone: &Option<Arc<str>>| Timestamp(TimeUnit::Microsecond, zone.clone());
    match (from, to) {
        (LargeUtf8 | Utf8View, _) => converted(&arrows(values, &Utf8)?, to, is_forgiving),
        _ if is_arrows(from, to) => arrows(values, to),
        (Timestamp(unit, zone), _) if *unit != TimeUnit::Microsecond => {
            converted(&arrows(values, &micros(zone))?, to, is_forgiving)
        }
        (_, Timestamp(unit, zone)) if *unit != TimeUnit::Microsecond => by_way_of(&micros(zone)),
        (List(_), List(item)) => {
            let (_, offsets, items, nulls) = compacted(values.as_list())?.into_parts();
            Ok(Arc::new(ListArray::try_new(item.clone(), offsets, converted(&items, item.data_type(), is_forgiving)?, nulls)?))
        }
        (Struct(own), Struct(fields)) if let Some(sources) = sources(own, fields) => {
            let field = |(&at, field): (&usize, &arrow::datatypes::FieldRef)| {
                converted(&crate::functions::field_of(values.as_struct(), at)?, field.data_type(), is_forgiving)
            };
            let columns = sources.iter().zip(fields).map(field).collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), columns, values.nulls().cloned())?))
        }
        (Utf8, List(item)) if *item.data_type() != Utf8 => by_way_of(&list_of(Utf8)),
        (Utf8, Int8 | Int16 | Int32) | (Float32 | Float64 | Decimal128(..), Int8 | Int16 | Int32) => by_way_of(&Int64),
        (Utf8, Float32) | (Decimal128(..), Float32 | Boolean) | (Float32, Int64) => by_way_of(&Float64),
        (Utf8, _) => from_text(&args),
        (_, Utf8) => to_text(&args),
        (Float64, Int64) => args.map(|row| {
            let rounded = row.float(0).round_ties_even();
            (-(2f64.powi(63))..2f64.powi(63)).contains(&rounded).then_some(rounded as i64).ok_or_else(|| decimal::overflow(to))
        }),
        // As many digits as the float is sure of.
        (Float64, Decimal128(..)) => args.map(|row| read_decimal(&format!("{:.14e}", row.float(0)), to)),
        (Float32, Decimal128(..)) => args.map(|row| read_decimal(&format!("{:.5e}", single(row)), to)),
        (Decimal128(..), Float64) => args.map(|row| Ok(decimal::to_float(row.decimal(0)))),
        (Decimal128(..), Int64) => args.map(|row| {
            let (digits, scale) = row.decimal(0);
            let whole = decimal::shifted(arrow::datatypes::i256::from_i128(digits), -scale).and_then(|whole| whole.to_i128());
            whole.and_then(|whole| i64::try_from(whole).ok()).ok_or_else(|| decimal::overflow(to))
        }),
        (Float32 | Float64 | Decimal128(..), _) if to.is_unsigned_integer() => by_way_of(&Decimal128(20, 0)),
        (Time64(_), Interval(_)) => args.map(|row| Ok(Span { micros: row.int(0), ..Span::default() })),
        (Interval(_), Time64(_)) => args.map(|row| Ok(row.span(0).micros.rem_euclid(calendar::DAY))),
        (Timestamp(_, Some(_)), Timestamp(_, None)) => {
            let zone = zone_of(from)?;
            args.map(|row| zone.local(row.moment(0)?))
        }
        (Date32 | Timestamp(_, None), Timestamp(..)) => {
            let zone = zone_of(to)?;
            args.map(|row| zone.instant(row.moment(0)?))
        }
        (Timestamp(_, Some(_)), _) => by_way_of(&TIMESTAMP),
        _ => arrows(values, to),
    }
}

/// Without the items of NULL lists, or those that a slice leaves out: they are no values, and must cause no error.
fn compacted(lists: &ListArray) -> Result<ListArray> {
    let all = arrow::array::UInt32Array::from_iter_values(0..lists.len() as u32);
    Ok(arrow::compute::take(lists, &all, None)?.as_list().clone())
}

fn single(row: Row) -> f32 {
    let (values, at) = row.any(0);
    values.as_primitive::<Float32Type>().value(at)
}

fn unreadable(text: &str, to: &DataType) -> DataFusionError {
    coded("22P02", invalid!("'{}' cannot be read as {}", excerpt(text), type_name(to)))
}

fn read_decimal(text: &str, to: &DataType) -> Result<i128> {
    let (digits, scale) = decimal::read(text.trim()).ok_or_else(|| unreadable(text, to))?;
    decimal::fitted(decimal::shifted(digits, decimal::scale_of(to) - scale), to)
}

fn from_text(args: &Args) -> Result<ArrayRef> {
    let (to, zone) = (args.result, zone_of(args.result)?);
    let moment = |row: Row| calendar::read_moment(row.text(0)).ok_or_else(|| unreadable(row.text(0), to));
    match to {
        // `TRY_CAST` is DuckDB's, which rounds.
        Int64 if args.is_forgiving => args.map(|row| {
            let rounded = || i64::try_from(read_decimal(row.text(0), &Decimal128(20, 0))?).map_err(|_| decimal::overflow(to));
            row.text(0).parse().or_else(|_| rounded())
        }),
        Int64 => args.map(|row| row.text(0).trim().parse::<i64>().map_err(|_| unreadable(row.text(0), to))),
        Float64 => args.map(|row| {
            let is_in_range = |float: &f64| !float.is_infinite() || !row.text(0).contains(|c: char| c.is_ascii_digit());
            let float = row.text(0).trim().parse().ok().filter(is_in_range).ok_or_else(|| unreadable(row.text(0), to))?;
            Ok(if float.is_nan() { f64::NAN } else { float })
        }),
        Decimal128(..) => args.map(|row| read_decimal(row.text(0), to)),
        Date32 => args.map(|row| Ok(moment(row)?.0.date())),
        Timestamp(_, None) => args.map(|row| Ok(moment(row)?.0)),
        Timestamp(..) => args.map(|row| moment(row).and_then(|(local, own)| own.unwrap_or(zone).instant(local))),
        _ if *to == TIME => args.map(|row| calendar::read_time(row.text(0)).ok_or_else(|| unreadable(row.text(0), to))),
        _ if *to == INTERVAL => args.map(|row| Span::read(row.text(0), Unit::Second)),
        Binary => args.map(|row| read_bytes(row.text(0)).ok_or_else(|| unreadable(row.text(0), to))),
        List(_) => args.map(|row| read_list(row.text(0)).ok_or_else(|| unreadable(row.text(0), to))),
        _ => Ok(cast_with_options(&args.arrays[0], to, &CastOptions { safe: args.is_forgiving, ..CastOptions::default() })?),
    }
}

/// Hexadecimal digits after `\x`, or else the text's own bytes.
fn read_bytes(text: &str) -> Option<Vec<u8>> {
    let Some(digits) = text.strip_prefix("\\x") else { return Some(text.into()) };
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok()).collect()
}

/// `{a, "b c", NULL}`, or the same in square brackets.
fn read_list(text: &str) -> Option<Vec<Option<String>>> {
    let inner = text.trim().strip_prefix(['{', '['])?.strip_suffix(['}', ']'])?.trim();
    let (mut items, mut item, mut is_quoted, mut characters) = (Vec::new(), String::new(), false, inner.chars());
    let mut is_inside = false;
    loop {
        match characters.next() {
            None if is_inside => return None,
            None if inner.is_empty() => return Some(items),
            end @ (None | Some(',')) if !is_inside => {
                let text = if is_quoted { item.as_str() } else { item.trim() };
                items.push((is_quoted || !text.eq_ignore_ascii_case("null")).then(|| text.to_owned()));
                (item, is_quoted) = (String::new(), false);
                if end.is_none() {
                    return Some(items);
                }
            }
            Some('\\') => item.push(characters.next()?),
            Some('"') => (is_inside, is_quoted) = (!is_inside, true),
            Some(' ') if !is_inside && (is_quoted || item.is_empty()) => {}
            other => item.extend(other),
        }
    }
}

/// The shortest digits that give the float back, with an exponent if it is tiny or has `most` digits before the point.
fn show_float(float: impl std::fmt::Display + std::fmt::LowerExp, most: i32) -> String {
    let scientific = format!("{float:e}");
    match scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse().unwrap_or(0))) {
        None => scientific.replace("inf", "Infinity"),
        Some((_, exponent)) if (-4..most).contains(&exponent) => float.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
    }
}

fn to_text(args: &Args) -> Result<ArrayRef> {
    const SPECIAL: [char; 11] = ['{', '}', ',', '"', '\\', ' ', '\t', '\n', '\r', '\x0b', '\x0c'];
    let (values, zone) = (&args.arrays[0], zone_of(args.type_of(0))?);
    match args.type_of(0) {
        Float64 => args.map(|row| Ok(show_float(row.float(0), 15))),
        Float32 => args.map(|row| Ok(show_float(single(row), 6))),
        Date32 => args.map(|row| Ok(calendar::show_date(row.moment(0)?.date()))),
        Timestamp(_, None) => args.map(|row| Ok(calendar::show_moment(row.moment(0)?, None))),
        Timestamp(..) => {
            args.map(|row| Ok(calendar::show_moment(zone.local(row.moment(0)?)?, Some(zone.offset_at(row.moment(0)?)))))
        }
        own if *own == TIME => args.map(|row| Ok(calendar::show_time(row.int(0).unsigned_abs().into()))),
        own if *own == INTERVAL => args.map(|row| Ok(row.span(0).to_string())),
        Binary => args.map(|row| {
            let bytes = values.as_binary::<i32>().value(row.any(0).1);
            Ok(format!("\\x{}", String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")))))
        }),
        List(item) => args.map(|row| {
            let items = convert(&row.list(0), &Utf8)?;
            let show = |text: Option<&str>| match text {
                None => "NULL".to_owned(),
                Some(text) if matches!(item.data_type(), List(_)) => text.to_owned(),
                Some(text) if *item.data_type() == Boolean => text[..1].to_owned(),
                Some(text) if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(SPECIAL) => {
                    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
                }
                Some(text) => text.to_owned(),
            };
            Ok(format!("{{{}}}", Vec::from_iter(items.as_string::<i32>().iter().map(show)).join(",")))
        }),
        own if can_cast_types(own, &Utf8) => Ok(arrow::compute::cast(values, &Utf8)?),
        own if own.is_nested() => {
            let shown = arrow::util::display::ArrayFormatter::try_new(
                values,
                &arrow::util::display::FormatOptions::new().with_null("NULL"),
            )?;
            args.map(|row| Ok(shown.value(row.any(0).1).try_to_string()?))
        }
        own => refuse!("{} cannot be cast to TEXT", type_name(own)),
    }
}
