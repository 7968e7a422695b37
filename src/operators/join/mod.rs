//! Joins. `change` has the rule, and `lookup` finds the current rows.

mod change;
mod descent;
mod lookup;
mod operator;
mod pairs;
mod spine;

pub(super) use change::{Join, Unpaired};
use pairs::{JoinCondition, KeyedRows, all_pairs, each_pair};
