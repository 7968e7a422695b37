//! Intervals. Months, days and time are kept apart, since neither a month nor a day has a fixed length.

use std::fmt;

use arrow::datatypes::IntervalMonthDayNano;
use chrono::{Months, NaiveDateTime, TimeDelta};
use datafusion::error::{DataFusionError, Result};

use super::{DAY, HOUR, MINUTE, SECOND, Unit, Zone, ordinary, out_of_range, show_time};
use crate::error::{excerpt, invalid};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Span {
    pub(crate) months: i64,
    pub(crate) days: i64,
    pub(crate) micros: i64,
}

impl From<IntervalMonthDayNano> for Span {
    fn from(IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano) -> Self {
        Self { months: months.into(), days: days.into(), micros: nanoseconds / 1000 }
    }
}

impl TryFrom<Span> for IntervalMonthDayNano {
    type Error = DataFusionError;

    fn try_from(Span { months, days, micros }: Span) -> Result<Self> {
        let parts = || Some(Self::new(months.try_into().ok()?, days.try_into().ok()?, micros.checked_mul(1000)?));
        parts().ok_or_else(out_of_range)
    }
}

impl Span {
    /// Whole days and the rest, as the difference of two timestamps has them.
    pub(crate) fn of_micros(micros: i64) -> Self {
        Self { months: 0, days: micros / DAY, micros: micros % DAY }
    }

    /// In microseconds, with 30 days to a month. Intervals are compared by this.
    pub(crate) fn length(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * i128::from(DAY) + i128::from(self.micros)
    }

    pub(crate) fn plus(self, other: Self) -> Result<Self> {
        let sum = |a: i64, b| a.checked_add(b).ok_or_else(out_of_range);
        Ok(Self {
            months: sum(self.months, other.months)?,
            days: sum(self.days, other.days)?,
            micros: sum(self.micros, other.micros)?,
        })
    }

    pub(crate) fn negated(self) -> Self {
        Self { months: -self.months, days: -self.days, micros: -self.micros }
    }

    /// Applies a product or a quotient to each part. A fraction of a month becomes days, and one of a day becomes time.
    pub(crate) fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        let whole = |value: f64| if value.abs() < 9e18 { Ok(value as i64) } else { Err(out_of_range()) };
        if self.months == 0 && self.days == 0 {
            return Ok(Self { micros: whole(scale(self.micros as f64).round_ties_even())?, ..self });
        }
        let tidy = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months as f64), scale(self.days as f64));
        let spare_days = tidy(months.fract() * 30.0);
        let seconds = tidy((days.fract() + spare_days.fract()) * 86_400.0);
        let days = days.trunc() + spare_days.trunc() + (seconds / 86_400.0).trunc();
        let micros = (scale(self.micros as f64) + seconds % 86_400.0 * 1e6).round_ties_even();
        Ok(Self { months: whole(months)?, days: whole(days)?, micros: whole(micros)? })
    }

    /// The length, if it is the same wherever in the zone's calendar it starts, and is [ordinary].
    pub(crate) fn fixed_length(self, zone: Zone) -> Option<i64> {
        let is_fixed = self.months == 0 && (self.days == 0 || matches!(zone, Zone::Fixed(_)));
        self.length().try_into().ok().and_then(ordinary).filter(|_| is_fixed)
    }

    /// Months and days are added on the zone's calendar, and time as it passes.
    pub(crate) fn after(self, mut instant: NaiveDateTime, zone: Zone) -> Result<NaiveDateTime> {
        if self.months != 0 {
            let (local, months) = (zone.local(instant)?, self.months.unsigned_abs().try_into().map_err(|_| out_of_range())?);
            let add = if self.months > 0 { NaiveDateTime::checked_add_months } else { NaiveDateTime::checked_sub_months };
            instant = zone.instant(add(local, Months::new(months)).ok_or_else(out_of_range)?)?;
        }
        if self.days != 0 {
            let local = zone.local(instant)?;
            instant = zone.instant(
                TimeDelta::try_days(self.days).and_then(|days| local.checked_add_signed(days)).ok_or_else(out_of_range)?,
            )?;
        }
        instant.checked_add_signed(TimeDelta::microseconds(self.micros)).ok_or_else(out_of_range)
    }

    /// `1 day 2:30`, `-1.5 hours`, `3 mons ago`, `1-6` or `P1Y2DT3H`. A bare number is of `unit`.
    pub(crate) fn read(text: &str, unit: Unit) -> Result<Self> {
        let lowercase = text.trim().to_ascii_lowercase();
        let span = lowercase.strip_prefix('p').map_or_else(|| Self::in_words(&lowercase, unit), Self::in_letters);
        span.ok_or_else(|| invalid!("'{}' is not an interval", excerpt(text)))
    }

    fn in_words(text: &str, bare: Unit) -> Option<Self> {
        let (text, is_ago) = text.strip_suffix("ago").map_or((text, false), |text| (text, true));
        let (mut rest, mut total) = (text.trim_start_matches('@').trim(), None);
        while !rest.is_empty() {
            let (sign, unsigned) = (if rest.starts_with('-') { -1 } else { 1 }, rest.strip_prefix(['+', '-']).unwrap_or(rest));
            let (number, after) = split_while(unsigned.trim_start(), |c| c.is_ascii_digit() || ".:-".contains(c));
            let (word, after) = split_while(after.trim_start(), char::is_alphabetic);
            rest = after.trim_start_matches([' ', ',']);
            let part = match (number.split_once('-'), number.contains(':')) {
                (Some((years, months)), _) => Self::of(years, Unit::Year)?.plus(Self::of(months, Unit::Month)?).ok()?,
                (_, true) => (number.splitn(3, ':').zip([Unit::Hour, Unit::Minute, Unit::Second]))
                    .try_fold(Self::default(), |time, (number, unit)| time.plus(Self::of(number, unit)?).ok())?,
                // A number before a time is of days.
                _ if word.is_empty() => Self::of(number, if rest.is_empty() { bare } else { Unit::Day })?,
                _ => Self::of(number, Unit::named(word).ok()?)?,
            };
            total = Some(total.unwrap_or(Self::default()).plus(if sign < 0 { part.negated() } else { part }).ok()?);
        }
        total.map(|total| if is_ago { total.negated() } else { total })
    }

    fn in_letters(text: &str) -> Option<Self> {
        let (date, time) = text.split_once('t').unwrap_or((text, ""));
        let parts = [(date, Unit::Month), (time, Unit::Minute)].into_iter();
        parts.flat_map(|(text, m)| text.split_inclusive(char::is_alphabetic).map(move |part| (part, m))).try_fold(
            Self::default(),
            |total, (part, m)| {
                let (number, letter) = part.split_at_checked(part.len() - 1)?;
                total.plus(Self::of(number, if letter == "m" { m } else { Unit::named(letter).ok()? })?).ok()
            },
        )
    }

    fn of(number: &str, unit: Unit) -> Option<Self> {
        let (one, count) = (unit.span()?, number.parse::<f64>().ok()?);
        match one.months {
            12.. => Self { months: 1, ..one }.scaled(|part| (part * one.months as f64 * count).round_ties_even()).ok(),
            _ => one.scaled(|part| part * count).ok(),
        }
    }

    /// Its hours, minutes and microseconds.
    pub(crate) fn clock(self) -> [i64; 3] {
        [self.micros / HOUR, self.micros % HOUR / MINUTE, self.micros % MINUTE]
    }

    /// In microseconds, with 365.25 days to a year.
    pub(crate) fn epoch(self) -> i128 {
        Self { months: self.months % 12, ..self }.length() + i128::from(self.months / 12) * 31_557_600 * i128::from(SECOND)
    }
}

pub(super) fn split_while(text: &str, holds: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !holds(c)).unwrap_or(text.len()))
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // After a negative part, a positive one shows its sign.
        let (mut parts, mut plus) = (Vec::new(), "");
        for (count, unit) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if count != 0 {
                parts.push(format!("{}{count} {unit}{}", if count > 0 { plus } else { "" }, if count == 1 { "" } else { "s" }));
                plus = if count < 0 { "+" } else { "" };
            }
        }
        if self.micros != 0 || parts.is_empty() {
            parts.push(format!("{}{}", if self.micros < 0 { "-" } else { plus }, show_time(self.micros.unsigned_abs().into())));
        }
        formatter.write_str(&parts.join(" "))
    }
}
