//! Functions of dates, times and intervals. They work on local times: an instant's is that in the session's zone.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{self, *};
use chrono::{Datelike, NaiveDate, NaiveDateTime};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Operator, lit};

use super::Call;
use crate::calendar::{self, DAY, HOUR, MINUTE, SECOND, Span, Unit, Zone, out_of_range};
use crate::error::{invalid, mistake, refuse};
use crate::kernel::{Args, Kernel, Row, Value};
use crate::types::{INTERVAL, TIME, TIMESTAMP, again, decimal, quoted, zone_of};

/// A result for each row, with whatever one of its arguments names. That is read once for as long as it stays the same.
fn naming<'a, N: Copy, T: Value>(
    args: &'a Args,
    at: usize,
    read: fn(&str) -> Result<N>,
    each: impl Fn(N, Row<'a, '_>) -> Result<T>,
) -> Result<ArrayRef> {
    let mut last: Option<(&str, N)> = None;
    args.map(|row| match last {
        Some((name, named)) if name == row.text(at) => each(named, row),
        _ => each(last.insert((row.text(at), read(row.text(at))?)).1, row),
    })
}

impl Call<'_> {
    /// The type of an argument that has to be a date or a timestamp.
    fn moment_type(&self, at: usize) -> Result<DataType> {
        match &self.types[at] {
            own @ (Date32 | Timestamp(..)) => Ok(own.clone()),
            Utf8 if quoted(&self.args[at]).and_then(calendar::read_moment).is_some_and(|(_, zone)| zone.is_some()) => {
                Ok(self.typer.zoned())
            }
            Utf8 | Null => Ok(TIMESTAMP),
            _ => Err(self.misfit()),
        }
    }

    fn moment(&self, at: usize) -> Result<Expr> {
        self.typer.cast(self.arg(at), &self.moment_type(at)?)
    }

    /// The local time of such an argument. A date stays as it is, since a kernel reads it as its midnight.
    fn local(&self, at: usize) -> Result<Expr> {
        if self.types[at] == Date32 { Ok(self.arg(at)) } else { self.typer.local(self.moment(at)?) }
    }

    fn unit(&self, at: usize) -> Result<Unit> {
        Unit::named(&self.constant_text(at)?).map_err(|error| mistake!("{}", error.message()))
    }

    /// A field of the last argument, as a decimal.
    fn field(&self, name: &str) -> Result<Expr> {
        let (at, unit) = (self.args.len() - 1, Unit::named(name).map_err(|error| mistake!("{}", error.message()))?);
        let result = decimal::holding(if matches!(unit, Unit::Epoch | Unit::Nanosecond) { 18 } else { 10 }, unit.scale().into());
        if self.types[at] == INTERVAL || self.types[at] == TIME {
            if self.types[at] == TIME && unit > Unit::Hour && unit != Unit::Epoch {
                refuse!("a time has no {name}");
            }
            let field =
                Kernel::new("date_part", result, |args| naming(args, 0, Unit::named, |unit, row| unit.of_span(row.span(1))));
            return Ok(field.call(vec![lit(name), self.typer.cast(self.arg(at), &INTERVAL)?]));
        }
        let field =
            Kernel::total("extract", result, |args| naming(args, 0, Unit::named, |unit, row| unit.of_moment(row.moment(1)?)));
        let field = field.call(vec![lit(name), if unit == Unit::Epoch { self.moment(at)? } else { self.local(at)? }]);
        if unit == Unit::Epoch && self.types[at] == DataType::Date32 {
            self.typer.cast(field, &decimal::holding(18, 0))
        } else {
            Ok(field)
        }
    }
}

pub(super) fn call(call: &Call) -> Result<Option<Expr>> {
    let typer = call.typer;
    let whole = |value| typer.cast(call.other("trunc", vec![value])?, &Int64);
    let times = |value, factor: i64| typer.arithmetic(value, Operator::Multiply, lit(factor));
    Ok(Some(match (call.name, &call.types[..]) {
        ("date_part" | "datepart", [_, _]) if call.unit(0)?.scale() > 0 => {
            typer.cast(call.field(&call.constant_text(0)?)?, &Float64)?
        }
        ("extract" | "date_part" | "datepart", [_, _]) => call.field(&call.constant_text(0)?)?,
        ("epoch", [_]) => typer.cast(call.field("epoch")?, &Float64)?,
        ("to_unixtime", [Date32 | Timestamp(..)]) => whole(call.field("epoch")?)?,
        ("epoch_ms", [own]) if !own.is_numeric() => whole(times(call.field("epoch")?, 1000)?)?,
        ("epoch_us", [_]) => whole(times(call.field("epoch")?, SECOND)?)?,
        (name, [_]) if name.len() > 2 && !name.ends_with('s') && Unit::named(name).is_ok() => whole(call.field(name)?)?,
        ("dayname", [_]) => call.other("to_char", vec![call.moment(0)?, lit("FMDay")])?,
        ("monthname", [_]) => call.other("to_char", vec![call.moment(0)?, lit("FMMonth")])?,
        ("date", [_]) => typer.cast(call.arg(0), &Date32)?,
        ("last_day", [_]) => Kernel::total("last_day", Date32, |args| {
            args.map(|row| {
                row.moment(0).and_then(|own| own.date().with_day(own.num_days_in_month().into()).ok_or_else(out_of_range))
            })
        })
        .call(vec![call.local(0)?]),

        ("date_trunc" | "datetrunc", [_, own]) if *own == INTERVAL || *own == TIME => {
            let cut =
                Kernel::new("date_trunc", INTERVAL, |args| naming(args, 0, Unit::named, |unit, row| unit.truncate(row.span(1))));
            typer.cast(cut.call(vec![call.taken(0, &Utf8)?, typer.cast(call.arg(1), &INTERVAL)?]), own)?
        }
        ("date_trunc" | "datetrunc", [_, _] | [_, _, _]) => truncated(call)?,
        ("date_bin", [_, _] | [_, _, _]) | ("time_bucket", [_, _] | [_, _, _]) => bucketed(call)?,
        ("date_diff" | "datediff" | "date_sub" | "datesub", [_, _, _]) => {
            let is_short = call.unit(0)? < Unit::Day;
            let end = |at| match &call.types[at] {
                Time64(_) => typer.arithmetic(lit(ScalarValue::Date32(Some(0))), Operator::Plus, call.arg(at)),
                _ if is_short => call.moment(at),
                _ => call.local(at),
            };
            let run: crate::kernel::Run = match call.name.ends_with("diff") {
                true => |args| naming(args, 0, Unit::named, |unit, row| unit.crossed(row.moment(1)?, row.moment(2)?)),
                false => |args| naming(args, 0, Unit::named, |unit, row| unit.completed(row.moment(1)?, row.moment(2)?)),
            };
            Kernel::new(call.name, Int64, run).call(vec![call.arg(0), end(1)?, end(2)?])
        }
        ("date_add", [_, _]) => typer.arithmetic(call.arg(0), Operator::Plus, call.arg(1))?,
        ("age", [_]) => call.other("age", vec![call.other("current_date", vec![])?, call.arg(0)])?,
        ("age", [_, _]) => Kernel::new("age", INTERVAL, |args| args.map(|row| Ok(calendar::age(row.moment(0)?, row.moment(1)?))))
            .call(vec![call.local(0)?, call.local(1)?]),
        ("timezone", [_, Timestamp(_, None)]) => {
            let instant = Kernel::new("from_local", typer.zoned(), |args| {
                naming(args, 0, Zone::posix, |zone, row| zone.instant(row.moment(1)?))
            });
            instant.call(vec![zone(call)?, call.arg(1)])
        }
        ("timezone", [_, _]) => {
            let local =
                Kernel::new("to_local", TIMESTAMP, |args| naming(args, 0, Zone::posix, |zone, row| zone.local(row.moment(1)?)));
            local.call(vec![zone(call)?, call.taken(1, &typer.zoned())?])
        }
        ("to_local_time", [_]) => typer.local(call.moment(0)?)?,

        ("make_date", [_, _, _]) => call.kernel(&[Int64], Date32, |args| args.map(date))?,
        ("make_time", [_, _, _]) => call.kernel(&[Int64, Int64, Float64], TIME, |args| args.map(|row| time(row, 0)))?,
        ("make_timestamp", [_]) => call.kernel(&[Int64], TIMESTAMP, |args| args.map(|row| calendar::moment_of(row.int(0))))?,
        ("epoch_ms", [_]) => call.other("make_timestamp", vec![times(call.taken(0, &Int64)?, 1000)?])?,
        ("make_timestamp", [_, _, _, _, _, _]) => {
            call.kernel(&[Int64, Int64, Int64, Int64, Int64, Float64], TIMESTAMP, |args| {
                args.map(|row| Ok(calendar::micros_of(date(row)?.into()) + time(row, 3)?))
            })?
        }
        ("make_timestamptz", [_, _, _, _, _, _, zone @ ..]) if zone.len() < 2 => {
            let local = call.other("make_timestamp", call.args[..6].to_vec())?;
            if zone.is_empty() { typer.cast(local, &typer.zoned())? } else { call.other("timezone", vec![call.arg(6), local])? }
        }
        ("make_interval", [_, _, _, _, _, _, _]) => {
            call.kernel(&[Int64, Int64, Int64, Int64, Int64, Int64, Float64], INTERVAL, |args| {
                args.map(|row| {
                    let sum =
                        |[high, low]: [usize; 2], ratio: i64| row.int(high).saturating_mul(ratio).saturating_add(row.int(low));
                    let micros =
                        sum([4, 5], 60).saturating_mul(MINUTE).saturating_add((row.float(6) * 1e6).round_ties_even() as i64);
                    Ok(Span { months: sum([0, 1], 12), days: sum([2, 3], 7), micros })
                })
            })?
        }
        (name, [_]) if let Some(one) = name.strip_prefix("to_").and_then(|unit| Unit::named(unit).ok()?.span()) => {
            typer.arithmetic(lit(ScalarValue::IntervalMonthDayNano(Some(one.try_into()?))), Operator::Multiply, call.arg(0))?
        }
        ("justify_hours", [_]) => {
            call.kernel(&[INTERVAL], INTERVAL, |args| args.map(|row| Ok(justified(row.span(0), [false, true]))))?
        }
        ("justify_days", [_]) => {
            call.kernel(&[INTERVAL], INTERVAL, |args| args.map(|row| Ok(justified(row.span(0), [true, false]))))?
        }
        ("justify_interval", [_]) => {
            call.kernel(&[INTERVAL], INTERVAL, |args| args.map(|row| Ok(justified(row.span(0), [true; 2]))))?
        }

        ("to_char" | "date_format", [own, _]) if *own == INTERVAL || *own == TIME => {
            Kernel::new("to_char_of_interval", Utf8, |args| {
                args.map(|row| match is_c_format(row.text(1)) {
                    true => calendar::strftime(calendar::moment_of(row.span(0).micros)?, 0, row.text(1)),
                    false => calendar::format_span(row.span(0), row.text(1)),
                })
            })
            .call(vec![typer.cast(call.arg(0), &INTERVAL)?, call.taken(1, &Utf8)?])
        }
        ("to_char" | "date_format", [_, _]) => Kernel::new("to_char", Utf8, |args| {
            shown(args, |local, offset, format| match is_c_format(format) {
                true => calendar::strftime(local, offset.unwrap_or(0), format),
                false => calendar::format_moment(local, offset, format),
            })
        })
        .call(vec![call.moment(0)?, call.taken(1, &Utf8)?]),
        ("strftime", [first, _]) => {
            let at = usize::from(*first == Utf8 && call.types[1] != Utf8);
            Kernel::new("strftime", Utf8, |args| {
                shown(args, |local, offset, format| {
                    calendar::strftime(
                        local,
                        offset.unwrap_or(0),
                        &duckdbs(format).replace("%z", &calendar::show_offset(offset.unwrap_or(0))),
                    )
                })
            })
            .call(vec![call.moment(at)?, call.taken(1 - at, &Utf8)?])
        }
        ("to_timestamp", [own]) if own.is_numeric() => {
            let micros = Kernel::new("to_timestamp", typer.zoned(), |args| {
                args.map(|row| calendar::moment_of(row.decimal(0).0.try_into().map_err(|_| out_of_range())?))
            });
            let seconds = if own.is_floating() {
                call.other("round", vec![times(call.arg(0), SECOND)?])?
            } else {
                times(call.arg(0), SECOND)?
            };
            micros.call(vec![
                typer.cast(if own.is_floating() { typer.cast(seconds, &Int64)? } else { seconds }, &Decimal128(38, 0))?,
            ])
        }
        ("to_timestamp", [_]) => typer.local(call.moment(0)?)?,
        ("to_date", [Utf8 | Date32 | Timestamp(..)]) => typer.cast(call.arg(0), &Date32)?,
        ("to_date", [_, _, ..]) => typer.cast(call.kernel(&[Utf8], TIMESTAMP, |args| scanned(args, str::to_owned))?, &Date32)?,
        ("to_timestamp", [_, _, ..]) => {
            let result = if quoted(&call.args[1]).is_some_and(is_c_format) { TIMESTAMP } else { typer.zoned() };
            call.kernel(&[Utf8], result, |args| scanned(args, str::to_owned))?
        }
        ("strptime" | "try_strptime", [_, _]) => {
            let result =
                if quoted(&call.args[1]).is_some_and(|format| format.contains("%z")) { typer.zoned() } else { TIMESTAMP };
            match call.name {
                "strptime" => call.kernel(&[Utf8], result, |args| scanned(args, duckdbs))?,
                _ => call.total(&[Utf8], result, |args| {
                    scanned(&Args { arrays: args.arrays.clone(), is_forgiving: true, ..*args }, duckdbs)
                })?,
            }
        }
        _ => return Ok(None),
    }))
}

/// The first argument of `timezone`. A constant is checked at once.
fn zone(call: &Call) -> Result<Expr> {
    let zone = call.typer.folded(call.taken(0, &Utf8)?);
    quoted(&zone).map(Zone::posix).transpose().map_err(|error| mistake!("{}", error.message()))?;
    Ok(zone)
}

fn truncated(call: &Call) -> Result<Expr> {
    let own = match call.moment_type(1)? {
        _ if call.args.len() == 3 => call.typer.zoned(),
        Date32 => TIMESTAMP,
        own => own,
    };
    let is_total = quoted(&call.args[0]).is_some() && call.unit(0)?.span().is_some() && call.args.len() == 2;
    let start = (if is_total { Kernel::total } else { Kernel::new })("date_trunc", own.clone(), |args| {
        let session = zone_of(args.result)?;
        naming(args, 0, Unit::named, |unit, row| {
            let (zone, instant) = (if row.len() == 3 { Zone::posix(row.text(2))? } else { session }, row.moment(1)?);
            // Of an hour that comes twice, each has its own start.
            let zone = if unit < Unit::Day { Zone::Fixed(zone.offset_at(instant)) } else { zone };
            zone.instant(unit.start(zone.local(instant)?)?)
        })
    });
    let mut args = vec![call.taken(0, &Utf8)?, call.typer.cast(call.arg(1), &own)?];
    args.extend((call.args.len() == 3).then(|| call.taken(2, &Utf8)).transpose()?);
    Ok(start.call(args))
}

/// `date_bin` counts from 1970, and `time_bucket` from the first month or the first Monday of 2000.
fn bucketed(call: &Call) -> Result<Expr> {
    let (typer, own) = (call.typer, call.moment_type(1)?);
    if call.types.get(2) == Some(&INTERVAL) {
        let earlier = typer.arithmetic(call.moment(1)?, Operator::Minus, again(&call.args[2])?)?;
        return typer
            .cast(typer.arithmetic(call.other(call.name, vec![call.arg(0), earlier])?, Operator::Plus, call.arg(2))?, &own);
    }
    let between = if own == Date32 { TIMESTAMP } else { own.clone() };
    let mut args = vec![call.taken(0, &INTERVAL)?, typer.cast(call.arg(1), &between)?];
    match (call.args.len(), call.name) {
        (3, _) => args.push(call.taken(2, &between)?),
        (_, "date_bin") => args.push(lit(ScalarValue::Date32(Some(0)))),
        _ => {}
    }
    let start = Kernel::new(call.name, between, |args| {
        args.map(|row| {
            let days_to_2000 = 10_957 + if row.span(0).months == 0 { 2 } else { 0 };
            let origin = if row.len() == 3 { row.micros(2) } else { Some(days_to_2000 * DAY) };
            if let (Some(width @ 1..), Some(micros), Some(origin)) =
                (row.span(0).fixed_length(Zone::Fixed(0)), row.micros(1), origin)
            {
                return Ok(micros - (micros - origin).rem_euclid(width));
            }
            let origin = if row.len() == 3 { row.moment(2)? } else { calendar::date_of(days_to_2000)?.into() };
            calendar::bucket(row.span(0), row.moment(1)?, origin).map(calendar::micros_of)
        })
    });
    if call.name == "time_bucket" { typer.cast(start.call(args), &own) } else { Ok(start.call(args)) }
}

fn date(row: Row) -> Result<NaiveDate> {
    let [year, month, day] = [0, 1, 2].map(|at| row.int(at));
    let date =
        || NaiveDate::from_ymd_opt((year + i64::from(year < 0)).try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?);
    date().filter(|_| year != 0).ok_or_else(|| invalid!("there is no date {year}-{month:02}-{day:02}"))
}

/// The microseconds of an hour, a minute and a second, from this argument on.
fn time(row: Row, at: usize) -> Result<i64> {
    match (row.int(at), row.int(at + 1), row.float(at + 2)) {
        (hour @ 0..24, minute @ 0..60, second @ 0.0..60.0) => {
            Ok(hour * HOUR + minute * MINUTE + (second * 1e6).round_ties_even() as i64)
        }
        (hour, minute, second) => Err(invalid!("there is no time {hour}:{minute:02}:{second:02}")),
    }
}

/// With each 30 days as a month, each 24 hours as a day, or both.
fn justified(span: Span, [to_months, to_days]: [bool; 2]) -> Span {
    let (day, month) = (i128::from(DAY), 30 * i128::from(DAY));
    let kept = Span { months: if to_months { 0 } else { span.months }, days: 0, micros: if to_days { 0 } else { span.micros } };
    let length = span.length() - kept.length();
    let months = if to_months { length / month } else { 0 };
    Span {
        months: kept.months + months as i64,
        days: ((length - months * month) / day) as i64,
        micros: kept.micros + (length % day) as i64,
    }
}

fn is_c_format(format: &str) -> bool {
    format.split('%').skip(1).any(|after| after.starts_with(|c: char| c.is_ascii_alphabetic() || "-+".contains(c)))
}

/// DuckDB's format as chrono spells it.
fn duckdbs(format: &str) -> String {
    let respell = |part: &str| {
        part.replace("%f", "%6f").replace("%g", "%3f").replace("%n", "%9f").replace("%c", "%F %T").replace("%x", "%F")
    };
    Vec::from_iter(format.split("%%").map(respell)).join("%%")
}

/// Each moment by its format, given its local time and the offset of any zone.
fn shown(args: &Args, show: fn(NaiveDateTime, Option<i32>, &str) -> Result<String>) -> Result<ArrayRef> {
    let (zone, is_zoned) = (zone_of(args.type_of(0))?, matches!(args.type_of(0), Timestamp(_, Some(_))));
    args.map(|row| row.moment(0).and_then(|own| show(zone.local(own)?, is_zoned.then(|| zone.offset_at(own)), row.text(1))))
}

/// Each text by the first of its formats that fits.
fn scanned(args: &Args, respell: fn(&str) -> String) -> Result<ArrayRef> {
    let session = zone_of(args.result)?;
    args.map(|row| {
        let read = |at| match is_c_format(row.text(at)) {
            true => calendar::strptime(row.text(0), &respell(row.text(at))),
            false => calendar::scan(row.text(0), row.text(at)),
        };
        let (local, zone) = (2..row.len()).fold(read(1), |first, at| first.or_else(|_| read(at)))?;
        zone.unwrap_or(session).instant(local)
    })
}
