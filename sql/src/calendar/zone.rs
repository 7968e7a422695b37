//! Time zones.

use chrono::{Datelike, FixedOffset, LocalResult, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use datafusion::error::Result;

use super::out_of_range;
use crate::error::{excerpt, invalid};

/// With their hours east of Greenwich. Each is fixed, even where a zone of that name has summer time.
const ABBREVIATIONS: [(&str, i32); 19] = [
    ("Z", 0),
    ("UTC", 0),
    ("GMT", 0),
    ("WET", 0),
    ("BST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("JST", 9),
    ("AEST", 10),
    ("EDT", -4),
    ("EST", -5),
    ("CDT", -5),
    ("CST", -6),
    ("MDT", -6),
    ("MST", -7),
    ("PDT", -7),
    ("PST", -8),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Zone {
    /// Seconds east of Greenwich.
    Fixed(i32),
    Named(Tz),
}

impl Zone {
    /// As a timestamp's text or Arrow's type gives it, where `+02` is east of Greenwich.
    pub(crate) fn of(text: &str) -> Result<Self> {
        let fixed = ABBREVIATIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, hours)| hours * 3600);
        let named = || text.parse().ok().or_else(|| TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(text)));
        let zone = fixed.or_else(|| offset(text)).map(Self::Fixed).or_else(|| named().map(Self::Named));
        zone.ok_or_else(|| invalid!("there is no time zone {}", excerpt(text)))
    }

    /// As `AT TIME ZONE` takes it, where `+02` and `UTC+2` are west of Greenwich, as in POSIX.
    pub(crate) fn posix(text: &str) -> Result<Self> {
        offset(text.trim_start_matches(char::is_alphabetic)).map_or_else(|| Self::of(text), |west| Ok(Self::Fixed(-west)))
    }

    /// Seconds east of Greenwich, at an instant.
    pub(crate) fn offset_at(self, instant: NaiveDateTime) -> i32 {
        match self {
            Self::Fixed(seconds) => seconds,
            Self::Named(zone) => zone.offset_from_utc_datetime(&within_rules(instant)).fix().local_minus_utc(),
        }
    }

    pub(crate) fn local(self, instant: NaiveDateTime) -> Result<NaiveDateTime> {
        shifted(instant, self.offset_at(instant))
    }

    /// A time that comes twice is the later, and one that is skipped goes by the offset before the gap.
    pub(crate) fn instant(self, local: NaiveDateTime) -> Result<NaiveDateTime> {
        let offset = match self {
            Self::Fixed(seconds) => seconds,
            Self::Named(zone) => match zone.offset_from_local_datetime(&within_rules(local)) {
                LocalResult::Single(offset) | LocalResult::Ambiguous(_, offset) => offset.fix().local_minus_utc(),
                LocalResult::None => self.offset_at(shifted(local, -24 * 3600)?),
            },
        };
        shifted(local, -offset)
    }
}

fn shifted(moment: NaiveDateTime, seconds: i32) -> Result<NaiveDateTime> {
    moment.checked_add_signed(TimeDelta::seconds(seconds.into())).ok_or_else(out_of_range)
}

/// The zones' rules end with 2099. A later year goes by one before then that has the same calendar.
fn within_rules(moment: NaiveDateTime) -> NaiveDateTime {
    const LAST_YEAR: i32 = 2099;
    let calendar = |year| NaiveDate::from_yo_opt(year, 1).map(|first| (first.weekday(), first.leap_year()));
    let twin = || (LAST_YEAR - 28..LAST_YEAR).find(|&year| calendar(year) == calendar(moment.year()));
    (moment.year() > LAST_YEAR).then(|| moment.with_year(twin()?)).flatten().unwrap_or(moment)
}

/// The seconds of `+2`, `-0530` or `+05:30:15`.
fn offset(text: &str) -> Option<i32> {
    let (sign, digits) = (if text.starts_with('-') { -1 } else { 1 }, text.strip_prefix(['+', '-'])?);
    let parts: Vec<_> = match digits.split_at_checked(2) {
        Some((hours, minutes)) if digits.len() == 4 && !digits.contains(':') => vec![hours, minutes],
        _ => digits.splitn(3, ':').collect(),
    };
    let seconds = parts.iter().zip([3600, 60, 1]).map(|(part, unit)| part.parse::<u8>().ok().map(|part| i32::from(part) * unit));
    FixedOffset::east_opt(sign * seconds.sum::<Option<i32>>()?).map(|offset| offset.local_minus_utc())
}
