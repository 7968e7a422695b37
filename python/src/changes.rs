//! A watch on a table, and the changes that it gives.

use std::sync::Arc;
use std::time::Duration;

use millpond::Result;
use millpond::datafusion::dataframe::DataFrame;
use pyo3::prelude::*;
use tokio::sync::Mutex;

use crate::error::{mistake, raised};
use crate::frame::Frame;
use crate::waiting::{Waiter, runtime};

#[pyclass(frozen, module = "millpond._native")]
pub(crate) struct Watch {
    pub(crate) changes: Arc<Mutex<millpond::Watch>>,
    pub(crate) waiter: Arc<Waiter>,
}

#[pymethods]
impl Watch {
    /// `None` if no change came within that many seconds.
    fn next(&self, py: Python<'_>, seconds: Option<f64>) -> PyResult<Option<Change>> {
        let patience = seconds.map_or(Ok(Duration::MAX), Duration::try_from_secs_f64).map_err(mistake)?;
        let changes = self.changes.clone();
        let next = async move { tokio::time::timeout(patience, changes.lock().await.recv()).await.ok().transpose() };
        Ok(self.waiter.wait_idly(py, next)?.map(|change| Change { change, waiter: self.waiter.clone() }))
    }
}

#[pyclass(frozen, module = "millpond._native")]
pub(crate) struct Change {
    change: millpond::Change,
    waiter: Arc<Waiter>,
}

impl Change {
    fn frame(&self, py: Python<'_>, rows: fn(&millpond::Change) -> Result<DataFrame>) -> PyResult<Frame> {
        let runtime = runtime()?;
        let rows = py.detach(|| {
            let _entered = runtime.enter();
            rows(&self.change)
        });
        Ok(Frame { rows: rows.map_err(raised)?, waiter: self.waiter.clone() })
    }
}

#[pymethods]
impl Change {
    fn position(&self) -> String {
        self.change.position().to_string()
    }

    fn is_full(&self) -> bool {
        self.change.is_full()
    }

    fn upserts(&self, py: Python<'_>) -> PyResult<Frame> {
        self.frame(py, millpond::Change::upserts)
    }

    fn deletes(&self, py: Python<'_>) -> PyResult<Frame> {
        self.frame(py, millpond::Change::deletes)
    }

    fn zset(&self, py: Python<'_>) -> PyResult<Frame> {
        self.frame(py, millpond::Change::zset)
    }
}
