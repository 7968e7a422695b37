//! Conditions on a table's rows: proving them of a plan, and checking those that are not proved.
//!
//! The prover is sound and not complete. It follows the same optimised plan that is run, and knows of each column whether it
//! can be NULL or NaN, and its range; of the rows, which predicates hold and which columns are unique.

mod arithmetic;
mod check;
mod declared;
mod facts;
mod prove;
mod stated;
mod values;

pub(crate) use check::Added;
pub(crate) use declared::{Constraint, Rule};
pub(crate) use prove::Proof;
pub(crate) use stated::BoundCondition;
use values::{Range, Values, float_of};
