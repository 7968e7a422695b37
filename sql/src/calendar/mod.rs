//! Dates, times, zones and intervals as PostgreSQL has them, to the microsecond. Nothing here knows of plans.

mod fields;
mod read;
mod span;
mod template;
mod zone;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime};
use datafusion::error::{DataFusionError, Result};

pub(crate) use fields::{Unit, age, bucket};
pub use read::iso_moment;
pub(crate) use read::{read_moment, read_time};
pub(crate) use span::Span;
pub(crate) use template::{format_moment, format_span, scan, strftime, strptime};
pub(crate) use zone::Zone;

use crate::error::invalid;

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

const MONTHS: [&str; 12] =
    ["January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November", "December"];
const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

pub(crate) fn out_of_range() -> DataFusionError {
    invalid!("a date, a time or an interval is out of range")
}

/// From the days since 1970.
pub(crate) fn date_of(days: i64) -> Result<NaiveDate> {
    days.try_into().ok().and_then(NaiveDate::from_epoch_days).ok_or_else(out_of_range)
}

/// From the microseconds since 1970.
pub(crate) fn moment_of(micros: i64) -> Result<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|moment| moment.naive_utc()).ok_or_else(out_of_range)
}

/// Microseconds so few that the calendar has room for any sum of three.
pub(crate) fn ordinary(micros: i64) -> Option<i64> {
    (micros.unsigned_abs() < 1 << 61).then_some(micros)
}

pub(crate) fn micros_of(moment: NaiveDateTime) -> i64 {
    moment.and_utc().timestamp_micros()
}

/// Hours, minutes and seconds, with no more of a fraction than there is.
pub(crate) fn show_time(micros: u128) -> String {
    let (seconds, fraction) = (micros / SECOND as u128, micros % SECOND as u128);
    let fraction = format!(".{fraction:06}");
    format!(
        "{:02}:{:02}:{:02}{}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60,
        fraction.trim_end_matches('0').trim_end_matches('.')
    )
}

/// A date, with `time` between it and its era.
fn show_date_and(date: NaiveDate, time: &str) -> String {
    let (is_common, year) = date.year_ce();
    format!("{year:04}-{:02}-{:02}{time}{}", date.month(), date.day(), if is_common { "" } else { " BC" })
}

pub(crate) fn show_date(date: NaiveDate) -> String {
    show_date_and(date, "")
}

/// A local time, and how many seconds its zone is east of Greenwich, if it has one.
pub(crate) fn show_moment(local: NaiveDateTime, offset: Option<i32>) -> String {
    let time = show_time(micros_of(local).rem_euclid(DAY) as u128);
    show_date_and(local.date(), &format!(" {time}{}", offset.map(show_offset).unwrap_or_default()))
}

pub(crate) fn show_offset(seconds: i32) -> String {
    let time = show_time(u128::from(seconds.unsigned_abs()) * SECOND as u128);
    format!("{}{}", if seconds < 0 { '-' } else { '+' }, time.trim_end_matches(":00"))
}
