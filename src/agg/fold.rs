//! What a metric has to provide. A recompute and an incremental run use the same code, and so get the same bits.

use std::fmt::Debug;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use crate::error::Result;

/// A metric over columns of known types.
pub(crate) trait Fold: Debug + Send + Sync {
    fn output_type(&self) -> DataType;

    /// How a group's state is stored. This is part of the format.
    fn state_type(&self) -> DataType;

    fn groups(&self) -> Result<Box<dyn Groups>>;

    /// Whether a group can ever be [stale](Groups::is_stale).
    fn goes_stale(&self) -> bool {
        false
    }

    /// Each state's result.
    fn finish(&self, states: &ArrayRef) -> Result<ArrayRef>;

    /// As `finish`, for a result that is about to be cast to the given type.
    fn finish_as(&self, states: &ArrayRef, _: &DataType) -> Result<ArrayRef> {
        self.finish(states)
    }

    /// Whether the state is all of the group's rows, and so is never stored.
    fn is_holistic(&self) -> bool {
        false
    }
}

/// One metric's state for each of some groups, which are numbered from 0.
pub(crate) trait Groups: Debug + Send + Sync {
    /// Adds empty groups until there are `len`.
    fn grow(&mut self, len: usize);

    /// Folds each row into its group, with its weight or else 1. The caller passes additions before retractions.
    fn update(&mut self, inputs: &[ArrayRef], groups: &[usize], weights: Option<&[i64]>) -> Result<()>;

    /// Folds in stored or partial states.
    fn merge(&mut self, states: &ArrayRef, groups: &[usize]) -> Result<()>;

    /// Whether a retraction took away something that the state cannot do without.
    ///
    /// A stale group behaves as an empty one, and is given all of its rows again.
    fn is_stale(&self, _group: usize) -> bool {
        false
    }

    /// Removes the first `len` groups, and returns their states.
    fn emit(&mut self, len: usize) -> Result<ArrayRef>;

    /// The approximate size in bytes.
    fn size(&self) -> usize;
}

pub(super) fn weight(weights: Option<&[i64]>, row: usize) -> i64 {
    weights.map_or(1, |weights| weights[row])
}
