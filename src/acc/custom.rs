//! A fold of the user's own, over serde types.

use std::any::TypeId;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, Fields};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use serde_arrow::utils::{Item, Items};

use super::metric::Implementation;
use super::running::{decode, encode, with_states};
use super::{Metric, Running};
use crate::error::{Error, ErrorKind, Result};
use crate::structs::structs_of;
use crate::task::panicked;

/// A running value of your own: `fold` is given the group's state and each row in turn, and returns the row's result.
///
/// The row is a struct whose fields name the columns that it reads. The state starts as `init`, and is stored between
/// runs. The fold must give the same results each time, and since a closure cannot be fingerprinted, a change to it
/// needs a new [`revision`](crate::Merge::revision).
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Reading { degrees: Option<f64> }
///
/// let frosty_days = millpond::acc::scan(0, |streak: &mut i64, reading: Reading| {
///     *streak = if reading.degrees.is_some_and(|degrees| degrees < 0.0) { *streak + 1 } else { 0 };
///     *streak
/// });
/// ```
pub fn scan<S, R, O, F>(init: S, fold: F) -> Metric
where
    S: Serialize + DeserializeOwned + 'static,
    R: DeserializeOwned + 'static,
    O: Serialize + DeserializeOwned + 'static,
    F: Fn(&mut S, R) -> O + Send + Sync + 'static,
{
    let run = move |bound: &BoundScan, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef| {
        let (rows, mut results) = (structs_of::<R>(&bound.inputs, inputs)?, Vec::new());
        let mut rows = rows.into_iter();
        let advance = |state: &mut S, group: Range<usize>| {
            let folding = || results.extend(rows.by_ref().take(group.len()).map(|row| fold(state, row)));
            catch_unwind(AssertUnwindSafe(folding)).map_err(panicked)
        };
        let states = with_states(groups, carried, || decode(&bound.init), advance)?;
        let results = serde_arrow::to_arrow(std::slice::from_ref(&bound.output), Items(&results));
        Ok((results.map_err(|error| Error::caused(ErrorKind::Data, error))?.remove(0), states))
    };
    let custom = Custom {
        columns: serde_aux::serde_introspection::serde_introspect::<R>(),
        init: encode(&init),
        output: field_of::<O>(),
        closure: TypeId::of::<F>(),
        captures: size_of::<F>() > 0,
        run: Arc::new(run),
    };
    Metric { kind: Implementation::Custom(Arc::new(custom)), alias: None }
}

fn field_of<T: DeserializeOwned>() -> Result<FieldRef> {
    let options = TracingOptions::default().enums_without_data_as_strings(true).map_as_struct(false);
    Vec::from_type::<Item<T>>(options).map(|mut fields| fields.remove(0)).map_err(|error| Error::caused(ErrorKind::Plan, error))
}

type ScanBody = dyn Fn(&BoundScan, &[ArrayRef], &[Range<usize>], &ArrayRef) -> Result<(ArrayRef, ArrayRef)> + Send + Sync;

#[derive(derive_more::Debug)]
#[debug("Scan {{ columns: {columns:?}, .. }}")]
pub(super) struct Custom {
    /// The fields of the row type. Empty for a map, which is given every column.
    pub(super) columns: &'static [&'static str],
    pub(super) init: Result<Vec<u8>>,
    output: Result<FieldRef>,
    pub(super) closure: TypeId,
    pub(super) captures: bool,
    run: Arc<ScanBody>,
}

impl Custom {
    pub(super) fn bind(&self, inputs: &Fields) -> Result<Arc<dyn Running>> {
        let output = self.output.clone().map_err(|error| error.within("its result has no Arrow type"))?;
        Ok(Arc::new(BoundScan { inputs: inputs.clone(), init: self.init.clone()?, output, run: self.run.clone() }))
    }
}

#[derive(derive_more::Debug)]
#[debug("Scan {{ inputs: {inputs:?}, .. }}")]
struct BoundScan {
    inputs: Fields,
    init: Vec<u8>,
    output: FieldRef,
    run: Arc<ScanBody>,
}

impl Running for BoundScan {
    fn output_type(&self) -> DataType {
        self.output.data_type().clone()
    }

    fn run(&self, inputs: &[ArrayRef], groups: &[Range<usize>], carried: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        (self.run)(self, inputs, groups, carried)
    }
}
