//! A planned query, whose rows go to Python as Arrow.

use std::sync::Arc;

use arrow_pyarrow::{PyArrowType, Table};
use futures::StreamExt;
use millpond::arrow::array::{RecordBatch, RecordBatchReader};
use millpond::arrow::datatypes::{Schema, SchemaRef};
use millpond::arrow::error::ArrowError;
use millpond::datafusion::dataframe::DataFrame;
use millpond::datafusion::execution::SendableRecordBatchStream;
use millpond::{Error, Result};
use pyo3::prelude::*;
use tokio::runtime::Runtime;

use crate::error::raised;
use crate::waiting::{Waiter, runtime};

#[pyclass(frozen, module = "millpond._native")]
pub(crate) struct Frame {
    pub(crate) rows: DataFrame,
    pub(crate) waiter: Arc<Waiter>,
}

pub(crate) fn table_of(batch: RecordBatch) -> PyResult<PyArrowType<Table>> {
    table(batch.schema(), vec![batch]).map_err(raised)
}

/// The batches of one query can differ in which columns they call nullable.
fn table(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<PyArrowType<Table>> {
    let schema = nullable(&schema);
    let batches = batches.into_iter().map(|batch| batch.with_schema(schema.clone())).collect::<Result<_, _>>()?;
    Ok(PyArrowType(Table::try_new(batches, schema)?))
}

fn nullable(schema: &Schema) -> SchemaRef {
    let fields = Vec::from_iter(schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true)));
    Schema::new_with_metadata(fields, schema.metadata.clone()).into()
}

#[pymethods]
impl Frame {
    fn schema(&self) -> PyArrowType<Schema> {
        PyArrowType(Arc::unwrap_or_clone(nullable(self.rows.schema().as_arrow())))
    }

    fn collect(&self, py: Python<'_>, most: Option<usize>) -> PyResult<PyArrowType<Table>> {
        let rows = self.rows.clone();
        self.waiter.wait(py, async move {
            let stream = if most.is_some() { rows.limit(0, most)? } else { rows }.execute_stream().await?;
            table(stream.schema(), futures::TryStreamExt::try_collect(stream).await?)
        })
    }

    fn reader(&self, py: Python<'_>) -> PyResult<PyArrowType<Box<dyn RecordBatchReader + Send>>> {
        let rows = self.rows.clone();
        let stream = self.waiter.wait(py, async move { Ok(rows.execute_stream().await?) })?;
        Ok(PyArrowType(Box::new(Reader { runtime: runtime()?, schema: nullable(&stream.schema()), stream: Some(stream) })))
    }
}

/// Another library reads this on any of its threads, with or without the GIL.
struct Reader {
    runtime: &'static Runtime,
    schema: SchemaRef,
    stream: Option<SendableRecordBatchStream>,
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch;
        (batch, self.stream) = match futures::executor::block_on(self.runtime.spawn(self.stream.take()?.into_future())) {
            Ok((batch, rest)) => (batch?, Some(rest)),
            Err(panic) => return Some(Err(ArrowError::ExternalError(panic.into()))),
        };
        // The message has to be a C string.
        Some(batch.map_err(|error| ArrowError::ExternalError(Error::from(error).to_string().replace('\0', " ").into())))
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _entered = self.runtime.enter();
        self.stream = None;
    }
}
