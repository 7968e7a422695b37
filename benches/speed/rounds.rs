//! Times work in rounds, each of which also does much that is not timed.

use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode};
use millpond::Result;

pub(crate) struct Rounds<'a>(BenchmarkGroup<'a, WallTime>);

impl<'a> Rounds<'a> {
    /// Each benchmark of the group takes this many samples, of one round each.
    pub(crate) fn new(criterion: &'a mut Criterion, name: &str, samples: usize) -> Self {
        let (mut group, no_time) = (criterion.benchmark_group(name), Duration::from_nanos(1));
        group.sampling_mode(SamplingMode::Flat).sample_size(samples).warm_up_time(no_time).measurement_time(no_time);
        Self(group)
    }

    /// The median in milliseconds, unless the command line leaves this benchmark out.
    pub(crate) fn time(&mut self, name: String, mut round: impl FnMut() -> Result<Duration>) -> Option<f64> {
        let mut times = Vec::new();
        self.0.bench_function(name, |bencher| {
            bencher.iter_custom(|rounds| {
                (0..rounds).map(|_| round().expect("a round failed")).inspect(|time| times.push(*time)).sum()
            });
        });
        median(times)
    }
}

pub(crate) fn median(mut times: Vec<Duration>) -> Option<f64> {
    times.sort();
    times.get(times.len() / 2).map(|time| time.as_secs_f64() * 1000.0)
}

/// Prints a table as Markdown, if it has rows.
pub(crate) fn print_table(header: &[&str], rows: &[String]) {
    if !rows.is_empty() {
        println!("| {} |\n|---|{}", header.join(" | "), "--:|".repeat(header.len() - 1));
        rows.iter().for_each(|row| println!("| {row} |"));
    }
}
