//! Millpond's errors as `millpond.Error`.

use millpond::{Error, ErrorKind};
use pyo3::PyErr;

mod exception {
    pyo3::import_exception!(millpond._errors, Error);
}

pub(crate) fn raised(error: Error) -> PyErr {
    exception::Error::new_err((error.to_string(), error.kind().to_string()))
}

pub(crate) fn mistake(error: impl ToString) -> PyErr {
    raised(Error::new(ErrorKind::Plan, error.to_string()))
}

pub(crate) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the call was interrupted")
}
