//! Joins. `change` has the rule, `band` narrows it by ranges, and `lookup` finds the current rows.

mod band;
mod change;
mod descent;
mod lookup;
mod operator;
mod pairs;
mod recompute;
mod spine;

pub(super) use change::{Join, Unpaired};
pub(super) use lookup::OutputsWanted;
use pairs::{JoinCondition, KeyedRows, all_pairs, each_pair};
