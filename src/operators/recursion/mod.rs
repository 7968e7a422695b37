//! Recursive CTEs, with `UNION` or `UNION ALL`, whose step is [linear](crate::plan::is_linear).
//!
//! Round 0 is the first term, and each later round is the step applied to the round before. A hidden table has a row for each row
//! and each round that derives it, with the *count* of those derivations and its *copies* in the result. Under `UNION ALL` the two
//! are equal. Under `UNION` a row has one copy, in the first round that derives it, and only that copy feeds the next round.
//!
//! A change to the step's other inputs is joined to the stored rounds, as any join's would be. What that and the first term's change
//! add and retract is then taken through the step, a round at a time in order, until nothing is left (`change`). Since a row is
//! supported only by the round before its own, no cycle can keep itself alive, and a delete needs no second pass to derive rows again.
//!
//! The step can thus meet a new row beside a stored one that a later round retracts. An error there need not be in the inputs.
//!
//! Say `a` reaches `b`, `b` and `c` reach each other, and `a` reaches `c` too. Under `UNION`, `b` and `c` have their copies in round 1,
//! and a count with no copy in round 2. Deleting the edge from `a` to `b` takes `b` out of round 1, so its copy moves to round 2,
//! and the result stays. Deleting the edge to `c` as well empties round 1, hence round 2, and both rows go.

mod change;
mod operator;
mod recompute;

pub(super) use operator::{EarlierRounds, Recursion};
