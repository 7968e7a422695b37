//! Counters that rise during long work, for showing its progress.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, more: u64) {
        self.0.fetch_add(more, Ordering::Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    pub(crate) rows_written: Counter,
    pub(crate) bytes_read: Counter,
    pub(crate) bytes_to_read: Counter,
    /// The views that are being refreshed, in the order that they began.
    pub(crate) refreshing: Mutex<Vec<String>>,
}

/// Keeps a view among those that are being refreshed, until it is dropped.
pub(crate) struct Refreshing<'a>(&'a Counters, String);

impl Drop for Refreshing<'_> {
    fn drop(&mut self) {
        let mut views = self.0.refreshing.lock();
        if let Some(at) = views.iter().position(|view| *view == self.1) {
            views.remove(at);
        }
    }
}

/// What a catchment has done since it was opened, from [`Catchment::progress`](crate::Catchment::progress).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The rows written to tables and exports.
    pub rows_written: u64,
    /// The bytes read from imported files. A file that has to be read twice counts twice.
    pub bytes_read: u64,
    /// What `bytes_read` will be once the imports under way are done.
    pub bytes_to_read: u64,
}

impl Counters {
    pub(crate) fn begin_refresh(&self, view: String) -> Refreshing<'_> {
        self.refreshing.lock().push(view.clone());
        Refreshing(self, view)
    }

    pub(crate) fn now(&self) -> Progress {
        Progress {
            rows_written: self.rows_written.get(),
            bytes_read: self.bytes_read.get(),
            bytes_to_read: self.bytes_to_read.get(),
        }
    }
}
