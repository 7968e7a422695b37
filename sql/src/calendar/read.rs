//! Dates and times from text. A spelling that could mean two days, such as `03/04/2024`, is refused.

use chrono::{NaiveDate, NaiveDateTime, TimeDelta};

use super::span::split_while;
use super::{DAY, HOUR, MINUTE, MONTHS, SECOND, Zone};

/// A date with any time, and the zone that the text gives.
pub(crate) fn read_moment(text: &str) -> Option<(NaiveDateTime, Option<Zone>)> {
    let text = text.trim();
    if text.eq_ignore_ascii_case("epoch") {
        return Some((NaiveDateTime::default(), Some(Zone::Fixed(0))));
    }
    let (text, is_common) = text.strip_suffix(" BC").map_or((text, true), |text| (text, false));
    let ([year, month, day], rest) = date(text)?;
    let year = i32::try_from(year).ok().filter(|year| *year > 0)?;
    let date = NaiveDate::from_ymd_opt(if is_common { year } else { 1 - year }, month, day)?;
    let rest = rest.trim_start_matches([' ', 'T', 't', ',']);
    let (micros, rest) = if rest.starts_with(|c: char| c.is_ascii_digit()) { time(rest)? } else { (0, rest) };
    Some((NaiveDateTime::from(date).checked_add_signed(TimeDelta::microseconds(micros))?, zone(rest)?))
}

/// A date or a timestamp in ISO 8601, with its nanoseconds, and in UTC if it has a zone.
///
/// It is for text that may as well be something else, so it takes fewer spellings than a cast: none that could be a list of numbers,
/// a version or a serial number.
pub fn iso_moment(text: &str) -> Option<String> {
    let (_, rest) = date(text)?;
    let (day, has_time) = (&text[..text.len() - rest.len()], rest.contains(':'));
    let has_year = day.split(|c: char| !c.is_ascii_digit()).any(|number| number.len() == 4);
    let is_doubtful = day.contains([' ', ',']) || (day.contains('.') && day.len() < "2000.01.01".len());
    if !has_year || (is_doubtful && !day.contains(char::is_alphabetic)) || has_time == rest.is_empty() {
        return None;
    }
    let fraction = rest.find('.').map_or(text.len(), |point| day.len() + point + 1);
    let (nanos, after) = digits(text.get(fraction + digits(&text[fraction..]).0.len().min(6)..)?);
    let (local, zone) = read_moment(&[&text[..text.len() - nanos.len() - after.len()], after].concat())?;
    Some(match zone {
        Some(zone) => format!("{}{nanos}Z", zone.instant(local).ok()?.format("%FT%T%.6f")),
        None if has_time => format!("{}{nanos}", local.format("%FT%T%.6f")),
        None => local.date().to_string(),
    })
}

/// The microseconds since midnight.
pub(crate) fn read_time(text: &str) -> Option<i64> {
    match time(text.trim()) {
        Some((micros, rest)) => zone(rest).and(Some(micros).filter(|micros| *micros < DAY)),
        None => read_moment(text).filter(|_| text.contains(':')).map(|(moment, _)| super::micros_of(moment).rem_euclid(DAY)),
    }
}

fn zone(text: &str) -> Option<Option<Zone>> {
    if text.trim().is_empty() { Some(None) } else { Zone::of(text.trim()).ok().map(Some) }
}

fn digits(text: &str) -> (&str, &str) {
    split_while(text, |c| c.is_ascii_digit())
}

/// The year, the month and the day, and what follows them.
fn date(text: &str) -> Option<([u32; 3], &str)> {
    let (first, rest) = digits(text);
    if first.len() == 8 {
        return Some(([first[..4].parse().ok()?, first[4..6].parse().ok()?, first[6..].parse().ok()?], rest));
    }
    let (mut parts, mut rest) = ([""; 3], text);
    for part in &mut parts {
        let start = rest.trim_start_matches(['-', '/', '.', ' ', ',']);
        (*part, rest) =
            if start.starts_with(char::is_alphabetic) { split_while(start, char::is_alphabetic) } else { digits(start) };
    }
    let month = |word: &str| {
        let is_it = |name: &&str| word.len() >= 3 && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        MONTHS.iter().position(is_it).map(|month| month as u32 + 1)
    };
    let (year, month, day) = match parts {
        [year, middle, day] if first.len() >= 3 => (year, middle.parse().ok().or_else(|| month(middle))?, day),
        [day, name, year] if !first.is_empty() => (year, month(name)?, day),
        [name, day, year] => (year, month(name)?, day),
    };
    (year.len() >= 3).then_some(([year.parse().ok()?, month, day.parse().ok()?], rest))
}

/// The microseconds since midnight, and what follows them.
fn time(text: &str) -> Option<(i64, &str)> {
    let (hours, rest) = digits(text);
    let (minutes, rest) = digits(rest.strip_prefix(':')?);
    let (seconds, rest) =
        rest.strip_prefix(':').map_or(("0", rest), |rest| split_while(rest, |c| c.is_ascii_digit() || c == '.'));
    let (mut hours, minutes, seconds) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?, seconds.parse::<f64>().ok()?);
    let (word, after) = split_while(rest.trim_start(), char::is_alphabetic);
    let half = ["am", "pm"].iter().position(|half| half.eq_ignore_ascii_case(word)).filter(|_| hours <= 12);
    if let Some(half) = half {
        hours = hours % 12 + 12 * half as u8;
    }
    if minutes >= 60 || seconds >= 61.0 {
        return None;
    }
    let micros = i64::from(hours) * HOUR + i64::from(minutes) * MINUTE + (seconds * SECOND as f64).round_ties_even() as i64;
    (micros <= DAY).then_some((micros, if half.is_some() { after } else { rest }))
}
