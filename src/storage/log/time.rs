//! The times of a pond's runs, protected against one wrong clock.
//!
//! A clock that is a year ahead looks the same as a pond that was idle for a year. So the snapshot remembers each long
//! gap between two runs, as a `Leap`, until later runs have confirmed it:
//!
//! - A clock that falls inside a gap shows that the runs since were ahead, and the pond's time goes back to it.
//! - Any other clock that is behind is itself the wrong one, and its run is put just after the last.
//! - A gap of over five weeks adds nothing to the age of rows and snapshots, until a day after it.

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::Snapshot;

/// A jump of the clock by no more than this is never corrected.
pub(super) const DAY: TimeDelta = TimeDelta::days(1);
/// Longer than the gap between the runs of a monthly job.
const LONG: TimeDelta = TimeDelta::weeks(5);
/// The start of 2025. A clock before it is wrong, so it cannot show that a pond's first run was ahead.
const EARLIEST_RIGHT_CLOCK: DateTime<Utc> = DateTime::from_timestamp_nanos(1_735_689_600_000_000_000);

/// A gap of over a day between two runs' times. Stored in summaries, so its fields are part of the format.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Leap {
    /// `None` before the first run.
    from: Option<DateTime<Utc>>,
    to: DateTime<Utc>,
}

impl Leap {
    fn start(&self) -> DateTime<Utc> {
        self.from.unwrap_or(EARLIEST_RIGHT_CLOCK)
    }

    fn length(&self) -> TimeDelta {
        self.to - self.start()
    }
}

impl Snapshot {
    /// The unconfirmed leaps. A leap is confirmed once runs have gone on after it for its own length, or for `LONG`.
    fn open_leaps(&self) -> impl Iterator<Item = Leap> {
        self.leaps.iter().copied().filter(|leap| self.f.is_some_and(|last| last - leap.to < leap.length().min(LONG)))
    }

    /// The unconfirmed leap that `clock` falls inside, which shows that the leap came from a wrong clock.
    fn false_leap(&self, clock: DateTime<Utc>) -> Option<Leap> {
        self.open_leaps().find(|leap| leap.start() < clock && leap.to - clock > DAY)
    }

    /// The pond's time: `clock`, or the last run's time if `clock` is behind that and shows no leap to be false.
    pub(crate) fn now(&self, clock: DateTime<Utc>) -> DateTime<Utc> {
        self.f.filter(|_| self.false_leap(clock).is_none()).map_or(clock, |last| last.max(clock))
    }

    /// The time of a run that follows this snapshot.
    pub(crate) fn next_f(&self, clock: DateTime<Utc>) -> DateTime<Utc> {
        let now = self.now(clock.trunc_subsecs(6));
        if Some(now) == self.f { now.checked_add_signed(TimeDelta::microseconds(1)).unwrap_or(now) } else { now }
    }

    /// Whether `time` is too far beyond a run's time `f` to have come from a correct clock.
    pub(crate) fn is_far_ahead(time: DateTime<Utc>, f: DateTime<Utc>) -> bool {
        time - f > DAY
    }

    /// The time of the last published run. If `f` shows a leap to be false, it is no later than the start of that leap.
    pub(crate) fn published_before(&self, f: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.false_leap(f).map_or(self.published_f, |leap| self.published_f.min(leap.from))
    }

    /// The time from which a run at `f` counts ages.
    pub(crate) fn ages_from(&self, f: DateTime<Utc>) -> DateTime<Utc> {
        let in_doubt = |Leap { from, to }| {
            from.filter(|from| to - *from > LONG && f - to < DAY).map(|from| from + (f - to).max(TimeDelta::zero()))
        };
        self.leaps_to(f).into_iter().find_map(in_doubt).unwrap_or(f)
    }

    /// The leaps to remember after a run at `f`.
    fn leaps_to(&self, f: DateTime<Utc>) -> Vec<Leap> {
        match self.false_leap(f) {
            Some(first) => self.open_leaps().take_while(|leap| leap.to < first.to).collect(),
            None => self.open_leaps().chain(Some(Leap { from: self.f, to: f }).filter(|new| new.length() > DAY)).collect(),
        }
    }

    /// Advances the snapshot's times for a run at `f`. A run that commits after one with a later time does not set them back.
    pub(super) fn reach(&mut self, f: DateTime<Utc>, is_published: bool) {
        let published = self.published_before(f).max(is_published.then_some(f));
        (self.leaps, self.f, self.published_f) = (self.leaps_to(f), Some(self.now(f)), published);
    }
}
