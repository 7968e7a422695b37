//! The running values of [`Trickle::accumulate`](crate::Trickle::accumulate).
//!
//! Each is worked out for every row, from that row and those before it in its group.
//!
//! ```
//! use millpond::acc;
//!
//! let metrics = [acc::sum("amount").alias("balance"), acc::ema("price", 0.3).alias("trend"), acc::prev("price")];
//! ```

mod buffers;
mod custom;
mod extremes;
mod metric;
mod running;
mod smoothing;
pub(crate) mod sql;
mod totals;
mod udwf;

pub use buffers::*;
pub use custom::scan;
pub use extremes::*;
pub use metric::Metric;
pub(crate) use metric::Parameters;
pub(crate) use running::Running;
pub use smoothing::*;
pub use totals::*;
pub(crate) use udwf::Udwf;

/// Each family's functions, so that a JSON plan can find one by name.
const FAMILIES: [&[&metric::Function]; 4] = [buffers::FUNCTIONS, extremes::FUNCTIONS, smoothing::FUNCTIONS, totals::FUNCTIONS];
