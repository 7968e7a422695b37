//! The metrics of [`Trickle::aggregate`](crate::Trickle::aggregate).
//!
//! NULL inputs are skipped, and with no input left a metric is NULL, [`count`] aside. A result never depends on the
//! order in which rows came and went: sums are kept exactly and rounded once.
//!
//! ```
//! use millpond::agg;
//!
//! let metrics = [agg::count().alias("lines"), agg::sum("revenue").alias("revenue"), agg::max("price")];
//! ```

mod counts;
mod exact;
mod extremes;
mod fold;
mod metric;
mod sums;
mod udaf;

pub use counts::*;
pub use extremes::*;
pub(crate) use fold::{Fold, Groups};
pub use metric::Metric;
pub use sums::*;
pub(crate) use udaf::Udaf;

/// Each family's functions, by which a JSON plan finds one by name.
const FAMILIES: [&[&metric::Function]; 3] = [counts::FUNCTIONS, extremes::FUNCTIONS, sums::FUNCTIONS];
