//! Estimates what following a change would take, and what a recompute would.
//!
//! A view remembers how long each has taken it, for a few sizes of change. The size is the sum of the shares of its inputs that
//! changed. An estimate comes from the nearest of those times, or else from a rule of thumb. A strategy that turns out slower
//! than the other's estimate loses to it next time. The one that is not taken is not timed, so too high an estimate of it stands.

use std::time::Duration;

use crate::run::Estimates;
use crate::storage::{TableChanges, Timing, Timings};

/// A change of fewer keys is always followed.
pub(super) const FEWEST_KEYS: u64 = 1000;
/// Over fewer rows, a run's fixed costs drown the others, so its time is not kept.
const FEWEST_ROWS: u64 = 10_000;
/// What a recompute that has never been timed is thought to take for each row of its inputs, in seconds.
const USUAL_PER_ROW: f64 = 100e-9;
/// Beyond what any change takes, following grows with this power of the share, since more rows share the pages that are read.
const GROWTH: f64 = 0.8;
/// A time says nothing about a share or a table that differs by more than this factor.
const NEAR: f64 = 12.0;
const MILLION: f64 = 1e6;

/// The size of the work before a view.
#[derive(Clone, Copy)]
pub(super) struct Load {
    /// Of all the inputs.
    rows: u64,
    /// Summed over the inputs, since each one's change is joined to the others.
    share: f64,
    /// The share at which the two strategies are thought to take as long.
    break_even: f64,
}

impl Load {
    /// For a first build, or any other recompute that follows no change.
    pub(super) fn of_build(rows: u64) -> Self {
        Self { rows, share: 0.0, break_even: 1.0 }
    }

    pub(super) fn new(changes: &[TableChanges], output_rows: u64) -> Self {
        let rows = changes.iter().map(|changes| changes.table.rows()).sum::<u64>();
        // An update is two rows of a change.
        let share = |changes: &TableChanges| (changes.size() as f64 / 2.0 / changes.table.rows().max(1) as f64).min(1.0);
        // A recompute has to be compared with all of the output.
        let break_even = 0.2 + 0.4 * (output_rows as f64 / rows.max(1) as f64).min(1.0);
        Self { rows, share: changes.iter().map(share).sum(), break_even }
    }

    pub(super) fn estimates(self, timings: &Timings) -> Estimates {
        let [followed, recomputed] = [&timings.followed, &timings.recomputed].map(|timings| self.comparable(timings));
        let recompute = self.between(&recomputed).or(self.nearest(&recomputed).map(|(_, seconds)| seconds));
        let recompute = recompute.unwrap_or(USUAL_PER_ROW * self.rows as f64);
        let near = self.nearest(&followed).filter(|(share, _)| distance(*share, self.share) <= NEAR);
        let growth = |from: f64| (self.share / from).powf(GROWTH);
        let scaled = |(share, seconds): (f64, f64)| {
            let fixed = (timings.least as f64 / MILLION).min(0.9 * seconds);
            fixed + (seconds - fixed) * growth(share)
        };
        let incremental = near.map(|near| self.between(&followed).unwrap_or(scaled(near)));
        let [incremental, recompute] = [incremental.unwrap_or(recompute * growth(self.break_even)), recompute]
            .map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        Estimates { incremental, recompute }
    }

    /// The shares and seconds of those timings that are of inputs like these, scaled to them. The shares ascend.
    fn comparable(self, timings: &[Timing]) -> Vec<(f64, f64)> {
        let alike = timings.iter().filter(|timing| distance(timing.rows as f64, self.rows as f64) <= NEAR);
        let scale = |timing: &Timing| self.rows as f64 / timing.rows as f64 / MILLION;
        alike.map(|timing| (share_of(timing), timing.micros as f64 * scale(timing))).collect()
    }

    fn nearest(self, times: &[(f64, f64)]) -> Option<(f64, f64)> {
        times.iter().copied().min_by(|a, b| distance(a.0, self.share).total_cmp(&distance(b.0, self.share)))
    }

    /// Interpolates between the times on either side of this share.
    fn between(self, times: &[(f64, f64)]) -> Option<f64> {
        let pair = times.windows(2).find(|pair| (pair[0].0..pair[1].0).contains(&self.share))?;
        Some(pair[0].1 + (pair[1].1 - pair[0].1) * (self.share - pair[0].0) / (pair[1].0 - pair[0].0))
    }

    /// Adds a time to those of one strategy. It is averaged with that of about the same share, which it replaces.
    pub(super) fn record(self, timings: &mut Vec<Timing>, elapsed: Duration) {
        if self.rows < FEWEST_ROWS {
            return;
        }
        let mut new = Timing { millionths: (self.share * MILLION) as u32, rows: self.rows, micros: elapsed.as_micros() as u64 };
        let (share, is_like) = (share_of(&new), |timing: &Timing| distance(timing.rows as f64, self.rows as f64) < 1.25);
        for old in timings.extract_if(.., |timing| distance(share_of(timing), share) < 2.0) {
            if distance(share_of(&old), share) < 1.25 && is_like(&old) {
                new.micros = damped(old.micros, new.micros);
            }
        }
        timings.insert(timings.partition_point(|timing| timing.millionths < new.millionths), new);
    }

    /// Notes the time of following a change of too few keys to leave a choice.
    pub(super) fn record_least(self, timings: &mut Timings, elapsed: Duration) {
        let micros = elapsed.as_micros() as u64;
        if self.rows >= FEWEST_ROWS {
            timings.least = if timings.least == 0 { micros } else { damped(timings.least, micros) };
        }
    }
}

impl Estimates {
    /// Where the two are close, following wins, since it reads less and leaves the cache as it is.
    pub(super) fn favour_a_recompute(&self) -> bool {
        self.incremental.saturating_sub(self.recompute) > self.recompute / 16 + Duration::from_millis(2)
    }
}

/// One slow run, as on a busy machine, must not rule a strategy out for good.
fn damped(old: u64, new: u64) -> u64 {
    new.min(new.midpoint(old))
}

fn share_of(timing: &Timing) -> f64 {
    f64::from(timing.millionths.max(1)) / MILLION
}

/// The factor between two numbers.
fn distance(a: f64, b: f64) -> f64 {
    (a / b).max(b / a)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The strategies of five runs at each share, where a recompute takes a second and following takes `following`.
    fn choices(shares: &[f64], following: impl Fn(f64) -> f64) -> Vec<String> {
        let mut timings = Timings::default();
        Load::of_build(1_000_000).record(&mut timings.recomputed, Duration::from_secs(1));
        let mut run = |share| {
            let load = Load { rows: 1_000_000, share, break_even: 0.12 };
            let (own, seconds, letter) = match load.estimates(&timings).favour_a_recompute() {
                true => (&mut timings.recomputed, 1.0, 'r'),
                false => (&mut timings.followed, following(share), 'f'),
            };
            load.record(own, Duration::from_secs_f64(seconds));
            letter
        };
        shares.iter().map(|&share| (0..5).map(|_| run(share)).collect()).collect()
    }

    #[test]
    fn a_view_learns_where_its_own_strategies_cross() {
        let shares = [0.001, 0.01, 0.1, 0.3, 1.0];
        assert_eq!(choices(&shares, |share| share * 8.0), ["fffff", "fffff", "fffff", "rrrrr", "rrrrr"]);
        assert_eq!(choices(&shares, |share| share * 0.5), ["fffff"; 5]);
        assert_eq!(choices(&shares, |_| 3.0), ["frrrr", "rrrrr", "frrrr", "rrrrr", "rrrrr"]);
    }

    #[test]
    fn what_even_a_small_change_takes_is_not_expected_to_grow() {
        let (mut timings, load) = (Timings::default(), |share| Load { rows: 1_000_000, share, break_even: 0.12 });
        load(0.0).record(&mut timings.recomputed, Duration::from_secs(1));
        load(0.01).record(&mut timings.followed, Duration::from_millis(450));
        assert!(load(0.1).estimates(&timings).favour_a_recompute());
        load(0.0).record_least(&mut timings, Duration::from_millis(400));
        assert!(!load(0.1).estimates(&timings).favour_a_recompute());
    }

    #[test]
    fn times_of_a_far_smaller_table_are_ignored() {
        let mut timings = Timings::default();
        Load::of_build(10_000).record(&mut timings.recomputed, Duration::from_secs(1));
        let recompute = |rows| Load { rows, share: 0.5, break_even: 0.12 }.estimates(&timings).recompute.as_secs_f64().round();
        assert_eq!([recompute(30_000), recompute(20_000_000)], [3.0, 2.0]);
    }
}
