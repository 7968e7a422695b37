//! What a write has cost in reading, as a whole and by its parts.

use parking_lot::Mutex;

use super::progress::Counter;

#[derive(Clone, Copy, Debug, Default, PartialEq, derive_more::Add)]
pub(crate) struct Cost {
    /// The rows that scans and lookups returned.
    pub(crate) rows_read: u64,
    /// The rows that were decoded to find them. A row counts again if further columns of it are decoded later.
    pub(crate) rows_decoded: u64,
    pub(crate) bytes_read: u64,
}

impl Cost {
    pub(crate) fn beyond(self, earlier: Self) -> Self {
        Self {
            rows_read: self.rows_read.saturating_sub(earlier.rows_read),
            rows_decoded: self.rows_decoded.saturating_sub(earlier.rows_decoded),
            bytes_read: self.bytes_read.saturating_sub(earlier.bytes_read),
        }
    }

    /// Fills in the span's fields of the same names.
    pub(crate) fn record(self, span: &tracing::Span) {
        span.record("rows_read", self.rows_read).record("rows_decoded", self.rows_decoded).record("bytes_read", self.bytes_read);
    }
}

#[derive(Default)]
pub(crate) struct Meter {
    pub(crate) rows_read: Counter,
    pub(crate) rows_decoded: Counter,
    pub(crate) bytes_read: Counter,
    parts: Mutex<Vec<(String, Cost)>>,
}

impl Meter {
    pub(crate) fn cost(&self) -> Cost {
        Cost { rows_read: self.rows_read.get(), rows_decoded: self.rows_decoded.get(), bytes_read: self.bytes_read.get() }
    }

    /// Names a share of the cost that has been counted. A share of nothing is left out.
    pub(crate) fn attribute(&self, cost: Cost, name: impl FnOnce() -> String) {
        if cost == Cost::default() {
            return;
        }
        let (name, mut parts) = (name(), self.parts.lock());
        match parts.iter_mut().find(|(other, _)| *other == name) {
            Some((_, so_far)) => *so_far = *so_far + cost,
            None => parts.push((name, cost)),
        }
    }

    /// Attributes all that is counted during `work`, in the report and in a span. Nothing else may be reading meanwhile.
    pub(crate) async fn measure<T>(&self, name: impl Fn() -> String, work: impl Future<Output = T>) -> T {
        use tracing::field::Empty;
        let span =
            tracing::debug_span!("operator", operator = name(), rows_read = Empty, rows_decoded = Empty, bytes_read = Empty);
        let (before, outcome) = (self.cost(), tracing::Instrument::instrument(work, span.clone()).await);
        let cost = self.cost().beyond(before);
        cost.record(&span);
        self.attribute(cost, name);
        outcome
    }

    /// The named shares, and under the name `rest` what they leave.
    pub(crate) fn parts(&self, rest: &str) -> Vec<(String, Cost)> {
        let named = self.parts.lock().iter().fold(Cost::default(), |sum, (_, cost)| sum + *cost);
        self.attribute(self.cost().beyond(named), || rest.to_owned());
        self.parts.lock().clone()
    }
}
