//! Arithmetic with no rounding, so that adding a value and retracting it leaves no trace.

mod ratio;
mod sum;
mod total;

pub(crate) use ratio::{Ratio, times_power_of_two};
pub(crate) use total::{Numeric, Sums, Total};
