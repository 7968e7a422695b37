//! The units of the calendar: reading one off a moment, cutting a moment to one, and counting them between two.

use chrono::{Datelike, NaiveDate, NaiveDateTime};
use datafusion::error::{DataFusionError, Result};

use super::{DAY, HOUR, MINUTE, SECOND, Span, Zone, micros_of, moment_of, out_of_range};
use crate::error::{excerpt, invalid};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Unit {
    Nanosecond,
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    Dow,
    Isodow,
    Doy,
    Isoyear,
    Yearweek,
    Epoch,
}

use Unit::*;

impl Unit {
    pub(crate) fn named(word: &str) -> Result<Self> {
        let word = word.to_ascii_lowercase();
        Ok(match word.strip_suffix('s').filter(|stem| stem.len() > 1).unwrap_or(&word) {
            "nanosecond" => Nanosecond,
            "microsecond" | "usec" | "us" => Microsecond,
            "millisecond" | "msec" | "ms" => Millisecond,
            "second" | "sec" | "s" => Second,
            "minute" | "min" | "m" => Minute,
            "hour" | "hr" | "h" => Hour,
            "day" | "dayofmonth" | "d" => Day,
            "week" | "weekofyear" | "isoweek" | "w" => Week,
            "month" | "mon" => Month,
            "quarter" | "qtr" => Quarter,
            "year" | "yr" | "y" => Year,
            "decade" => Decade,
            "century" | "centurie" => Century,
            "millennium" | "millennia" => Millennium,
            "dow" | "dayofweek" | "weekday" => Dow,
            "isodow" => Isodow,
            "doy" | "dayofyear" => Doy,
            "isoyear" => Isoyear,
            "yearweek" => Yearweek,
            "epoch" => Epoch,
            _ => return Err(invalid!("{} is not a unit of time", excerpt(&word))),
        })
    }

    /// One of it, if it is a length of time.
    pub(crate) fn span(self) -> Option<Span> {
        let (months, days, micros) = match self {
            Microsecond => (0, 0, 1),
            Millisecond => (0, 0, 1000),
            Second => (0, 0, SECOND),
            Minute => (0, 0, MINUTE),
            Hour => (0, 0, HOUR),
            Day => (0, 1, 0),
            Week => (0, 7, 0),
            Month => (1, 0, 0),
            Quarter => (3, 0, 0),
            Year => (12, 0, 0),
            Decade => (120, 0, 0),
            Century => (1200, 0, 0),
            Millennium => (12_000, 0, 0),
            _ => return None,
        };
        Some(Span { months, days, micros })
    }

    /// How many digits of its value follow the point.
    pub(crate) fn scale(self) -> i8 {
        match self {
            Second | Epoch => 6,
            Millisecond => 3,
            _ => 0,
        }
    }

    fn unfit(self, what: &str) -> DataFusionError {
        invalid!("the unit {} does not apply to {what}", format!("{self:?}").to_lowercase())
    }

    /// The digits of its value.
    pub(crate) fn of_moment(self, moment: NaiveDateTime) -> Result<i128> {
        // There is no year 0.
        let year = i64::from(if moment.year() > 0 { moment.year() } else { moment.year() - 1 });
        let ordinal = |years: i64| year.signum() * ((year.abs() + years - 1) / years);
        Ok(i128::from(match self {
            Day => moment.day().into(),
            Week => moment.iso_week().week().into(),
            Month => moment.month().into(),
            Quarter => moment.quarter().into(),
            Year => year,
            Decade => moment.year().div_euclid(10).into(),
            Century => ordinal(100),
            Millennium => ordinal(1000),
            Dow => moment.weekday().num_days_from_sunday().into(),
            Isodow => moment.weekday().number_from_monday().into(),
            Doy => moment.ordinal().into(),
            Isoyear => moment.iso_week().year().into(),
            Yearweek => i64::from(moment.iso_week().year()) * 100 + i64::from(moment.iso_week().week()),
            Epoch => micros_of(moment),
            _ => return self.of_span(Span { micros: micros_of(moment).rem_euclid(DAY), ..Span::default() }),
        }))
    }

    pub(crate) fn of_span(self, span: Span) -> Result<i128> {
        let [hours, minutes, micros] = span.clock();
        Ok(i128::from(match self {
            Nanosecond => micros * 1000,
            Microsecond | Millisecond | Second => micros,
            Minute => minutes,
            Hour => hours,
            Day => span.days,
            Month => span.months % 12,
            Quarter => span.months % 12 / 3 + 1,
            Year | Decade | Century | Millennium => span.months / self.span().map_or(1, |one| one.months),
            Epoch => return Ok(span.epoch()),
            _ => return Err(self.unfit("an interval")),
        }))
    }

    /// The start of the one that holds a moment. Weeks start on Monday, and centuries in the year 1.
    pub(crate) fn start(self, moment: NaiveDateTime) -> Result<NaiveDateTime> {
        let origin = NaiveDate::from_yo_opt(if self == Decade { 0 } else { 1 }, 1).ok_or_else(out_of_range)?;
        bucket(self.span().ok_or_else(|| self.unfit("date_trunc"))?, moment, origin.into())
    }

    pub(crate) fn truncate(self, span: Span) -> Result<Span> {
        let one = self.span().filter(|_| self != Week).ok_or_else(|| self.unfit("an interval"))?;
        Ok(match (one.months, one.days) {
            (0, 0) => Span { micros: span.micros - span.micros % one.micros, ..span },
            (0, _) => Span { micros: 0, ..span },
            (months, _) => Span { months: span.months - span.months % months, days: 0, micros: 0 },
        })
    }

    /// How many of its boundaries lie between two moments. Weeks are whole ones.
    pub(crate) fn crossed(self, from: NaiveDateTime, to: NaiveDateTime) -> Result<i64> {
        let one = self.span().ok_or_else(|| self.unfit("a difference"))?;
        let number = |moment| match one.months {
            0 => micros_of(moment).div_euclid(if one.days > 0 { DAY } else { one.micros }),
            months => month_number(moment).div_euclid(months),
        };
        Ok(number(to).checked_sub(number(from)).ok_or_else(out_of_range)? / one.days.max(1))
    }

    /// How many whole ones lie between two moments.
    pub(crate) fn completed(self, from: NaiveDateTime, to: NaiveDateTime) -> Result<i64> {
        let one = self.span().ok_or_else(|| self.unfit("a difference"))?;
        if one.months == 0 {
            return Ok(((i128::from(micros_of(to)) - i128::from(micros_of(from))) / one.length()) as i64);
        }
        let (first, last, sign) = if from <= to { (from, to, 1) } else { (to, from, -1) };
        let months = month_number(last) - month_number(first);
        let is_short = Span { months, ..Span::default() }.after(first, Zone::Fixed(0))? > last;
        Ok(sign * (months - i64::from(is_short)) / one.months)
    }
}

fn month_number(moment: NaiveDateTime) -> i64 {
    i64::from(moment.year()) * 12 + i64::from(moment.month0())
}

/// The start of the stretch that holds a moment, of those of one width that start at `origin`.
pub(crate) fn bucket(width: Span, moment: NaiveDateTime, origin: NaiveDateTime) -> Result<NaiveDateTime> {
    match width {
        Span { months: 1.., days: 0, micros: 0 } => {
            let month = month_number(moment) - (month_number(moment) - month_number(origin)).rem_euclid(width.months);
            let year = month.div_euclid(12).try_into().map_err(|_| out_of_range())?;
            NaiveDate::from_ymd_opt(year, month.rem_euclid(12) as u32 + 1, 1).map(Into::into).ok_or_else(out_of_range)
        }
        Span { months: 0, .. } if width.length() > 0 => {
            let (micros, origin) = (i128::from(micros_of(moment)), i128::from(micros_of(origin)));
            moment_of((micros - (micros - origin).rem_euclid(width.length())).try_into().map_err(|_| out_of_range())?)
        }
        _ => Err(invalid!("the width of a bucket is positive, and is of months alone or has none; {width} is not")),
    }
}

/// A difference in months, days and time, as one would count on a calendar.
pub(crate) fn age(to: NaiveDateTime, from: NaiveDateTime) -> Span {
    if to < from {
        return age(from, to).negated();
    }
    let micros = micros_of(to).rem_euclid(DAY) - micros_of(from).rem_euclid(DAY);
    let days = i64::from(to.day()) - i64::from(from.day()) - i64::from(micros < 0);
    Span {
        months: month_number(to) - month_number(from) - i64::from(days < 0),
        days: if days < 0 { days + i64::from(from.num_days_in_month()) } else { days },
        micros: micros.rem_euclid(DAY),
    }
}
