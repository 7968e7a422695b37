//! A metric whose result has the type that SQL gives it.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use super::{Fold, Groups};
use crate::error::{Error, ErrorKind, Result};
use crate::zset::cast_strictly;

#[derive(Debug)]
pub(super) struct Typed(pub(super) Arc<dyn Fold>, pub(super) DataType);

impl Fold for Typed {
    fn output_type(&self) -> DataType {
        self.1.clone()
    }

    fn state_type(&self) -> DataType {
        self.0.state_type()
    }

    fn goes_stale(&self) -> bool {
        self.0.goes_stale()
    }

    fn groups(&self) -> Result<Box<dyn Groups>> {
        self.0.groups()
    }

    fn finish(&self, states: &ArrayRef) -> Result<ArrayRef> {
        let results = cast_strictly(&self.0.finish_as(states, &self.1)?, &self.1);
        results.map_err(|error| Error::caused(ErrorKind::Data, error).within("overflow"))
    }
}
