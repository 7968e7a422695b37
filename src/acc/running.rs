//! What a running value has to provide. Cutting a group's rows into pieces, and carrying the state from each to the
//! next, must not change any result.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, LargeBinaryBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorKind, Result};

/// A running value over columns of known types.
pub(crate) trait Running: Debug + Send + Sync {
    fn output_type(&self) -> DataType;

    /// How a group's state is stored. This is part of the format. NULL is the state before the first row.
    fn state_type(&self) -> DataType {
        DataType::LargeBinary
    }

    /// Each row's result, and each group's state after its last row.
    ///
    /// The rows are in order. `groups` cover them from first to last, and `carried` holds each one's state so far. A group may be
    /// empty.
    fn run(&self, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)>;
}

/// Calls `advance` on each group with its state, which is stored as CBOR, and returns the states that it leaves.
pub(super) fn with_states<S: Serialize + DeserializeOwned>(
    groups: &[Range<usize>],
    carried: &ArrayRef,
    first: impl Fn() -> Result<S>,
    mut advance: impl FnMut(&mut S, Range<usize>) -> Result<()>,
) -> Result<ArrayRef> {
    let mut states = LargeBinaryBuilder::new();
    for (rows, stored) in groups.iter().zip(carried.as_binary::<i64>()) {
        let mut state = stored.map_or_else(&first, decode)?;
        advance(&mut state, rows.clone())?;
        states.append_value(encode(&state)?);
    }
    Ok(Arc::new(states.finish()))
}

/// As `with_states`, for a float result that is computed one row at a time.
pub(super) fn float_by_float<S: Default + Serialize + DeserializeOwned>(
    groups: &[Range<usize>],
    carried: &ArrayRef,
    mut step: impl FnMut(&mut S, usize) -> Option<f64>,
) -> Result<(ArrayRef, ArrayRef)> {
    let mut results = Float64Array::builder(groups.last().map_or(0, |rows| rows.end));
    let advance = |state: &mut S, rows: Range<usize>| {
        results.extend(rows.map(|row| step(state, row)));
        Ok(())
    };
    let states = with_states(groups, carried, || Ok(S::default()), advance)?;
    Ok((crate::zset::normalise(&(Arc::new(results.finish()) as ArrayRef))?, states))
}

pub(super) fn floats(input: &ArrayRef) -> Result<Vec<Option<f64>>> {
    Ok(cast(input, &DataType::Float64)?.as_primitive::<Float64Type>().iter().collect())
}

pub(super) fn encode(state: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let encoded = ciborium::into_writer(state, &mut bytes);
    encoded.map(|()| bytes).map_err(|error| Error::caused(ErrorKind::Plan, error).within("its state cannot be stored"))
}

pub(super) fn decode<S: DeserializeOwned>(bytes: &[u8]) -> Result<S> {
    let place = "its stored state cannot be read; if the state's type has changed, give its merge or append a new revision";
    ciborium::from_reader(bytes).map_err(|error| Error::caused(ErrorKind::Plan, error).within(place))
}
