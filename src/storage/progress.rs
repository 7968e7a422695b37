//! Counts that rise while long work goes on, for whoever shows its progress.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Debug, Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    pub(crate) fn add(&self, more: u64) {
        self.0.fetch_add(more, Ordering::Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub(crate) rows_written: Count,
    /// Of the files that are imported. One that has to be read twice counts twice.
    pub(crate) bytes_read: Count,
    pub(crate) bytes_to_read: Count,
}
