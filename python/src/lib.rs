//! `millpond._native`: Millpond's public API as blocking calls. The package around it has the names and keywords that users see.

mod changes;
mod error;
mod frame;
mod rows;
mod session;
mod sql;
mod transaction;
mod waiting;
mod write;

use std::ffi::OsString;

use pyo3::prelude::*;

/// The allocator that the memory limit is measured with.
#[cfg(unix)]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Runs the `millpond` command, and gives its exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
    let runtime = waiting::runtime()?;
    Ok(py.detach(|| runtime.block_on(Box::pin(millpond::cli::main_from(arguments)))))
}

/// The two parts of `pond.table`.
#[pyfunction]
fn qualified(name: &str) -> PyResult<(String, String)> {
    millpond::Reference::qualified(name).map_err(error::raised)
}

/// The statements of a script, each without the comments around it.
#[pyfunction]
fn split_script(script: &str) -> PyResult<Vec<&str>> {
    millpond::split_script(script).map_err(error::raised)
}

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(qualified, module)?)?;
    module.add_function(wrap_pyfunction!(split_script, module)?)?;
    module.add_class::<changes::Watch>()?;
    module.add_class::<changes::Change>()?;
    module.add_class::<frame::Frame>()?;
    module.add_class::<session::Session>()
}
