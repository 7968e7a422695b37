//! Runs whole catchments on one thread, over a disk and an object store that fail, so that a seed repeats every step.
//!
//! The real stores run on top of them, and so their syncs are tested too. After each fault the files are copied as a power cut
//! would leave them, and each copy is later opened, compared with a model, and used further.

mod actors;
mod bucket;
mod files;
mod groups;
mod kills;
mod oracle;
mod rules;
mod trials;
mod workload;
mod world;

use fastrand::Rng;

use crate::task::TIMING;

fn simulate<T>(seed: u64, work: impl Future<Output = T>) -> T {
    TIMING.set(Some(Rng::with_seed(seed)));
    let outcome = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work);
    TIMING.set(None);
    outcome
}

/// The second if `MILLPOND_LONG` is set.
pub(crate) fn effort<T>(quick: T, long: T) -> T {
    if std::env::var_os("MILLPOND_LONG").is_some() { long } else { quick }
}
