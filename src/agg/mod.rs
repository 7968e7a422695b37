//! The metrics of [`Trickle::aggregate`](crate::Trickle::aggregate).
//!
//! NULL inputs are skipped, and so are rows in which either of two columns is NULL. With no input left a metric is
//! NULL, the counts aside. A result never depends on the order in which rows came and went: sums are
//! kept exactly and rounded once.
//!
//! ```
//! use millpond::agg;
//!
//! let metrics = [agg::count().alias("lines"), agg::sum("revenue").alias("revenue"), agg::max("price")];
//! ```

mod best;
mod counts;
mod extremes;
mod fold;
mod holistic;
mod logic;
mod metric;
mod moments;
mod products;
mod reduce;
mod sums;
mod tally;
mod terms;
mod typed;
mod udaf;

pub use counts::*;
pub use extremes::*;
pub(crate) use fold::{Fold, Groups};
pub(crate) use holistic::Holistic;
pub use logic::*;
pub use metric::Metric;
pub use moments::*;
pub use products::*;
pub use reduce::reduce;
pub use sums::*;
pub(crate) use udaf::Udaf;

/// Each family's functions, so that a JSON plan can find one by name.
const FAMILIES: [&[&metric::Function]; 6] =
    [counts::FUNCTIONS, extremes::FUNCTIONS, logic::FUNCTIONS, moments::FUNCTIONS, products::FUNCTIONS, sums::FUNCTIONS];
