//! Dates and times by a format: PostgreSQL's templates, such as `YYYY-MM-DD`, and C's, such as `%Y-%m-%d`.

use std::fmt::Write;

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Weekday};
use datafusion::error::Result;

use super::span::split_while;
use super::{DAY, MONTHS, SECOND, Span, WEEKDAYS, Zone, micros_of, out_of_range, show_offset};
use crate::error::{excerpt, invalid};

/// A longer one comes before any that it starts with.
const PATTERNS: [&str; 41] = [
    "HH24", "HH12", "HH", "MI", "SSSSS", "SSSS", "SS", "MS", "US", "FF3", "FF6", "AM", "PM", "YYYY", "YYY", "YY", "Y", "IYYY",
    "IW", "ID", "MONTH", "MON", "MM", "DAY", "DY", "DDD", "DD", "D", "WW", "W", "Q", "CC", "J", "TZH", "TZM", "TZ", "OF", "FM",
    "TH", "AD", "BC",
];

enum Piece<'a> {
    /// One of [`PATTERNS`], and how it is written.
    Pattern(&'static str, &'a str),
    Text(&'a str),
}

fn pieces(mut template: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some(first) = template.chars().next() {
        let is_next = |pattern: &&str| template.get(..pattern.len()).is_some_and(|start| start.eq_ignore_ascii_case(pattern));
        let (piece, rest) = match PATTERNS.into_iter().find(is_next) {
            Some(pattern) => (Piece::Pattern(pattern, &template[..pattern.len()]), &template[pattern.len()..]),
            None if first == '"' => {
                let (text, rest) = template[1..].split_once('"').unwrap_or((&template[1..], ""));
                (Piece::Text(text), rest)
            }
            None => (Piece::Text(&template[..first.len_utf8()]), &template[first.len_utf8()..]),
        };
        pieces.push(piece);
        template = rest;
    }
    pieces
}

/// What a pattern shows: a number with its least count of digits, or a word with its least length.
enum Shown {
    Number(i64, usize),
    Word(String, usize),
}

fn clock(pattern: &str, span: Span) -> Option<Shown> {
    let [hours, minutes, micros] = span.clock();
    Some(match pattern {
        "HH24" => Shown::Number(hours, 2),
        "HH" | "HH12" => Shown::Number((hours + 11) % 12 + 1, 2),
        "MI" => Shown::Number(minutes, 2),
        "SS" => Shown::Number(micros / SECOND, 2),
        "SSSS" | "SSSSS" => Shown::Number(span.micros / SECOND, 1),
        "MS" | "FF3" => Shown::Number(micros % SECOND / 1000, 3),
        "US" | "FF6" => Shown::Number(micros % SECOND, 6),
        "AM" | "PM" => Shown::Word(if hours % 24 < 12 { "AM" } else { "PM" }.to_owned(), 0),
        _ => return None,
    })
}

fn format(template: &str, show: &dyn Fn(&str) -> Option<Shown>) -> Result<String> {
    let (mut text, mut is_padded, mut last) = (String::new(), true, None);
    for piece in pieces(template) {
        let (pattern, written) = match piece {
            Piece::Text(own) => ("", own),
            Piece::Pattern("FM", _) => {
                is_padded = false;
                continue;
            }
            Piece::Pattern(pattern, written) => (pattern, written),
        };
        let shown = match (pattern, last.take()) {
            ("TH", Some(number)) => Shown::Word(ordinal(number).to_owned(), 0),
            ("" | "TH", _) => {
                text.push_str(written);
                continue;
            }
            _ => show(pattern).ok_or_else(|| invalid!("the pattern {written} does not apply to this value"))?,
        };
        match shown {
            Shown::Number(number, width) => {
                let width = if is_padded { width + usize::from(number < 0) } else { 0 };
                text.push_str(&format!("{number:0width$}"));
                last = Some(number);
            }
            Shown::Word(word, width) => {
                let word = match written.chars().filter(char::is_ascii_uppercase).count() {
                    0 => word.to_lowercase(),
                    1 => word,
                    _ => word.to_uppercase(),
                };
                text.push_str(&format!("{word:0$}", if is_padded { width } else { 0 }));
            }
        }
        is_padded = true;
    }
    Ok(text)
}

fn ordinal(number: i64) -> &'static str {
    match (number.abs() % 100, number.abs() % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    }
}

/// `offset` is that of its zone, if it has one.
pub(crate) fn format_moment(local: NaiveDateTime, offset: Option<i32>, template: &str) -> Result<String> {
    let ((is_common, year), seconds) = (local.year_ce(), offset.unwrap_or(0));
    let (month, weekday) = (MONTHS[local.month0() as usize], WEEKDAYS[local.weekday().num_days_from_sunday() as usize]);
    let (number, word) =
        (|number: u32, width| Shown::Number(number.into(), width), |word: &str, width| Shown::Word(word.into(), width));
    format(template, &|pattern| {
        Some(match pattern {
            "YYYY" => number(year, 4),
            "YYY" | "YY" | "Y" => number(year % 10u32.pow(pattern.len() as u32), pattern.len()),
            "IYYY" => Shown::Number(local.iso_week().year().into(), 4),
            "IW" => number(local.iso_week().week(), 2),
            "ID" => number(local.weekday().number_from_monday(), 1),
            "MONTH" => word(month, 9),
            "MON" => word(&month[..3], 0),
            "MM" => number(local.month(), 2),
            "DAY" => word(weekday, 9),
            "DY" => word(&weekday[..3], 0),
            "DDD" => number(local.ordinal(), 3),
            "DD" => number(local.day(), 2),
            "D" => number(local.weekday().number_from_sunday(), 1),
            "WW" => number(local.ordinal0() / 7 + 1, 2),
            "W" => number(local.day0() / 7 + 1, 1),
            "Q" => number(local.quarter(), 1),
            "CC" => number(year.div_ceil(100), 2),
            "J" => Shown::Number(i64::from(local.date().to_epoch_days()) + 2_440_588, 1),
            "AD" | "BC" => word(if is_common { "AD" } else { "BC" }, 0),
            "TZ" => word(&offset.map_or(String::new(), |own| if own == 0 { "UTC".to_owned() } else { show_offset(own) }), 0),
            "OF" => word(&show_offset(seconds), 0),
            "TZH" => word(&show_offset(seconds)[..3], 0),
            "TZM" => number(seconds.unsigned_abs() / 60 % 60, 2),
            _ => return clock(pattern, Span { micros: micros_of(local).rem_euclid(DAY), ..Span::default() }),
        })
    })
}

pub(crate) fn format_span(span: Span, template: &str) -> Result<String> {
    format(template, &|pattern| match pattern {
        "YYYY" | "YYY" | "YY" | "Y" => Some(Shown::Number(span.months / 12, pattern.len())),
        "MM" => Some(Shown::Number(span.months % 12, 2)),
        "DD" => Some(Shown::Number(span.days, 2)),
        _ => clock(pattern, span),
    })
}

/// A local time by a template, and the zone that the text gives.
pub(crate) fn scan(text: &str, template: &str) -> Result<(NaiveDateTime, Option<Zone>)> {
    scanned(text, &pieces(template)).ok_or_else(|| mismatch(text, template))
}

fn mismatch(text: &str, format: &str) -> datafusion::error::DataFusionError {
    invalid!("'{}' is not a date or a time in the format '{}'", excerpt(text), excerpt(format))
}

fn scanned(mut text: &str, pieces: &[Piece]) -> Option<(NaiveDateTime, Option<Zone>)> {
    let (mut year, mut month, mut day, mut ordinal, mut iso) = (1, 1, 1, None, [None, None, None]);
    let (mut time, mut micros, mut half, mut offset) = ([0; 3], 0, None, None::<(i32, i32)>);
    for (at, piece) in pieces.iter().enumerate() {
        let pattern = match *piece {
            Piece::Pattern("FM", _) => continue,
            Piece::Pattern(pattern, _) => pattern,
            // A letter stands for any character, and a separator for any separator.
            Piece::Text(own) => {
                for expected in own.chars() {
                    let fits = |c: char| expected.is_alphanumeric() || !c.is_alphanumeric();
                    let is_sign = matches!(pieces.get(at + 1), Some(Piece::Pattern("TZH", _))) && text.starts_with(['+', '-']);
                    text = text.strip_prefix(fits).filter(|_| !is_sign).unwrap_or(text);
                }
                continue;
            }
        };
        text = text.trim_start();
        if text.is_empty() {
            break;
        }
        if matches!(pattern, "MONTH" | "MON" | "DAY" | "DY" | "AM" | "PM" | "TH") {
            let (names, len): (&[&str], _) = match pattern {
                "MONTH" | "MON" => (&MONTHS, if pattern == "MON" { 3 } else { 9 }),
                "DAY" | "DY" => (&WEEKDAYS, if pattern == "DY" { 3 } else { 9 }),
                "TH" => (&["st", "nd", "rd", "th"], 2),
                _ => (&["AM", "PM"], 2),
            };
            let len = |name: &str| name.len().min(len);
            let found = names
                .iter()
                .position(|name| text.get(..len(name)).is_some_and(|own| own.eq_ignore_ascii_case(&name[..len(name)])))?;
            text = &text[len(names[found])..];
            match pattern {
                "MONTH" | "MON" => month = found as u32 + 1,
                "AM" | "PM" => half = Some(found as u32),
                _ => {}
            }
            continue;
        }
        let sign = if text.starts_with('-') { -1 } else { 1 };
        text = if pattern == "TZH" { text.trim_start_matches(['+', '-']) } else { text };
        // A number that another follows at once has a fixed width.
        let width = match (pattern, pieces.get(at + 1)) {
            (_, None | Some(Piece::Text(_))) => usize::MAX,
            ("YYYY" | "IYYY", _) => 4,
            ("DDD" | "MS" | "FF3", _) => 3,
            ("US" | "FF6", _) => 6,
            ("ID" | "D" | "Q", _) => 1,
            _ => 2,
        };
        let digits = split_while(text, |c| c.is_ascii_digit()).0;
        let digits = &digits[..digits.len().min(width)];
        let number: u32 = digits.parse().ok()?;
        text = &text[digits.len()..];
        match pattern {
            "YY" if number < 100 => year = number + if number < 70 { 2000 } else { 1900 },
            "YYYY" | "YY" => year = number,
            "MM" => month = number.max(1),
            "DD" => day = number.max(1),
            "DDD" => ordinal = Some(number),
            "IYYY" | "IW" | "ID" => iso[["IYYY", "IW", "ID"].iter().position(|own| *own == pattern)?] = Some(number),
            "HH" | "HH12" => (time[0], half) = (Some(number).filter(|hour| (1..=12).contains(hour))?, half.or(Some(0))),
            "HH24" => time[0] = number,
            "MI" => time[1] = number,
            "SS" => time[2] = number,
            "MS" | "US" | "FF3" | "FF6" => micros = number * 10u32.pow(6u32.checked_sub(digits.len() as u32)?),
            "TZH" if number < 24 => offset = Some((sign, number as i32 * 3600)),
            "TZM" if number < 60 => offset = offset.map(|(sign, seconds)| (sign, seconds + number as i32 * 60)),
            "D" | "Q" => {}
            _ => return None,
        }
    }
    let date = match (iso, ordinal) {
        ([Some(year), week, day], _) => {
            let weekday = Weekday::try_from(u8::try_from(day.unwrap_or(1).checked_sub(1)?).ok()?).ok()?;
            NaiveDate::from_isoywd_opt(year.try_into().ok()?, week.unwrap_or(1), weekday)?
        }
        (_, Some(ordinal)) => NaiveDate::from_yo_opt(year.try_into().ok()?, ordinal)?,
        _ => NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)?,
    };
    let hour = half.map_or(time[0], |half| time[0] % 12 + 12 * half);
    Some((date.and_hms_micro_opt(hour, time[1], time[2], micros)?, offset.map(|(sign, seconds)| Zone::Fixed(sign * seconds))))
}

pub(crate) fn strftime(local: NaiveDateTime, offset: i32, format: &str) -> Result<String> {
    let (mut text, zone) = (String::new(), FixedOffset::east_opt(offset).ok_or_else(out_of_range)?);
    let moment = local.and_local_timezone(zone).single().ok_or_else(out_of_range)?;
    write!(text, "{}", moment.format(format)).map_err(|_| invalid!("'{}' is not a format for a date", excerpt(format)))?;
    Ok(text)
}

/// A local time by a format, and the zone that the text gives. What the format lacks is as in 1900-01-01 00:00:00.
pub(crate) fn strptime(text: &str, format: &str) -> Result<(NaiveDateTime, Option<Zone>)> {
    let mut parts = Parsed::new();
    let read = parse(&mut parts, text.trim(), StrftimeItems::new(format)).ok().and_then(|()| {
        if let Some(seconds) = parts.timestamp() {
            return NaiveDateTime::default().checked_add_signed(TimeDelta::try_seconds(seconds)?);
        }
        let has_week = parts.isoweek().or(parts.week_from_mon()).or(parts.week_from_sun()).is_some();
        if parts.year().or(parts.year_mod_100()).or(parts.isoyear()).is_none() {
            parts.set_year(1900).ok()?;
        }
        if parts.ordinal().is_none() && !has_week {
            parts.set_month(parts.month().unwrap_or(1).into()).and(parts.set_day(parts.day().unwrap_or(1).into())).ok()?;
        }
        let hour = parts.hour_div_12().unwrap_or(0) * 12 + parts.hour_mod_12().unwrap_or(0);
        let [minute, second, nanos] = [parts.minute(), parts.second(), parts.nanosecond()].map(Option::unwrap_or_default);
        Some(parts.to_naive_date().ok()?.and_time(NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)?))
    });
    Ok((read.ok_or_else(|| mismatch(text, format))?, parts.offset().map(Zone::Fixed)))
}
