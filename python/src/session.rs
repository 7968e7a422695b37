//! A catchment, or one open transaction of it. Both take the same calls.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow_pyarrow::{PyArrowType, Table};
use futures::FutureExt;
use futures::future::BoxFuture;
use millpond::{Catchment, CatchmentBuilder, Error, ErrorKind, Pond, Reference, Report, Result, WriteReport};
use pyo3::prelude::*;
use serde::Serialize;

use crate::changes::Watch;
use crate::error::{mistake, raised};
use crate::frame::{Frame, table_of};
use crate::rows::Given;
use crate::sql::{Past, Sql, Value, scalars};
use crate::transaction::{Open, run};
use crate::waiting::{Stop, Waiter, until};
use crate::write::{Request, parsed};

#[pyclass(frozen, module = "millpond._native")]
pub(crate) struct Session {
    catchment: Catchment,
    waiter: Arc<Waiter>,
    /// Both are `None` outside a transaction.
    pond: Option<Pond>,
    open: Mutex<Option<Open>>,
}

/// The report of a call: of its run, or within a transaction, of its write.
enum Done {
    Run(Box<Report>),
    Write(Box<WriteReport>),
}

/// A report's JSON, its text, the rows that it affected, and those that it returned.
type Told = (String, String, Option<u64>, Option<PyArrowType<Table>>);

fn json(report: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(report).map_err(|error| raised(Error::caused(ErrorKind::Internal, error)))
}

impl Done {
    fn told(self) -> PyResult<Told> {
        let (json, text, affected, returned) = match self {
            Self::Run(run) => (json(&run)?, run.to_string(), run.writes.iter().find_map(|own| own.affected), run.returned),
            Self::Write(write) => (json(&write)?, String::new(), write.affected, write.returned),
        };
        Ok((json, text, affected, returned.map(table_of).transpose()?))
    }
}

/// The keywords of `millpond.open`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    root: Option<PathBuf>,
    catalog: Option<PathBuf>,
    read_only: bool,
    memory_limit: Option<String>,
}

impl Session {
    fn handles(&self) -> (Catchment, Option<Pond>) {
        (self.catchment.clone(), self.pond.clone())
    }

    fn end(&self) -> PyResult<Open> {
        self.open.lock().ok().and_then(|mut open| open.take()).ok_or_else(|| mistake("the transaction has ended"))
    }
}

/// A write to a table, in the open transaction or else in a run of its own.
async fn write_to(
    (catchment, open): (Catchment, Option<Pond>),
    table: &str,
    stop: Stop,
    body: impl FnOnce(Pond) -> BoxFuture<'static, Result<Option<WriteReport>>> + Clone,
) -> Result<Done> {
    Ok(match open {
        Some(pond) => Done::Write(until(stop, body(pond)).await?.unwrap_or_default().into()),
        None => Done::Run(run(catchment, Reference::qualified(table)?.0, stop, body).await?.1.into()),
    })
}

#[pymethods]
impl Session {
    #[new]
    fn open(py: Python<'_>, settings: Settings, bars: Option<Py<PyAny>>) -> PyResult<Self> {
        let limit = settings.memory_limit.map(|size| size.parse::<bytesize::ByteSize>()).transpose().map_err(mistake)?;
        let mut builder = if settings.read_only { Catchment::builder().read_only() } else { Catchment::builder() };
        builder = settings.catalog.into_iter().fold(builder, CatchmentBuilder::catalog);
        builder = limit
            .map(|size| size.as_u64().try_into().unwrap_or(usize::MAX))
            .into_iter()
            .fold(builder, CatchmentBuilder::memory_limit);
        let catchment = Waiter::default().wait(py, async move {
            match settings.root {
                Some(root) => builder.open(root).await,
                None => Ok(builder.in_memory()),
            }
        })?;
        Ok(Self { waiter: Waiter::showing(&catchment, bars).into(), catchment, pond: None, open: Mutex::default() })
    }

    fn query(&self, py: Python<'_>, sql: Sql, pasts: Vec<(String, Past)>) -> PyResult<Frame> {
        let statement = self.pond.as_ref().map_or_else(|| self.catchment.query(&sql.text), |pond| pond.query(&sql.text));
        let rows = self.waiter.wait(py, async move {
            let statement = sql.bound(statement).await?;
            pasts.into_iter().try_fold(statement, |own, (pond, past)| past.moment().map(|past| own.as_of(pond, past)))?.await
        })?;
        Ok(Frame { rows, waiter: self.waiter.clone() })
    }

    fn execute(&self, py: Python<'_>, sql: Sql) -> PyResult<Told> {
        let ((catchment, pond), text) = (self.handles(), sql.text.clone());
        let execute = |stop: Stop| async move {
            Ok(match pond {
                Some(pond) => Done::Write(until(stop.clone(), sql.bound(pond.execute(&text))).await?.until(stop).await?.into()),
                None => Done::Run(until(stop.clone(), sql.bound(catchment.execute(&text))).await?.until(stop).await?.into()),
            })
        };
        self.waiter.wait_stoppable(py, |stop| execute(stop).boxed())?.told()
    }

    /// `request` is a [`Request`] as JSON.
    fn write(&self, py: Python<'_>, request: &str, rows: Given) -> PyResult<Told> {
        let (request, handles, source) = (parsed::<Request>(request).map_err(raised)?, self.handles(), rows.open());
        let write = |stop: Stop| async move {
            let (table, source) = (request.table.clone(), until(stop.clone(), source).await?);
            write_to(handles, &table, stop, move |pond| request.write(pond, source).boxed()).await
        };
        self.waiter.wait_stoppable(py, |stop| write(stop).boxed())?.told()
    }

    /// Discards a materialized view's rows and state, and builds it again.
    fn rebuild(&self, py: Python<'_>, view: String) -> PyResult<Told> {
        let (handles, name) = (self.handles(), view.clone());
        let rebuild = move |pond: Pond| {
            async move {
                let table = Reference::qualified(&name)?.1;
                pond.rebuild(&name).await?;
                pond.execute("REFRESH MATERIALIZED VIEW $1.$2")
                    .bind_identifier(pond.name())
                    .bind_identifier(table)
                    .await
                    .map(Some)
            }
            .boxed()
        };
        self.waiter.wait_stoppable(py, |stop| async move { write_to(handles, &view, stop, rebuild).await }.boxed())?.told()
    }

    fn get(&self, py: Python<'_>, table: String, key: Vec<Value>) -> PyResult<PyArrowType<Table>> {
        let ((catchment, pond), keys) = (self.handles(), vec![scalars(key).map_err(raised)?]);
        table_of(self.waiter.wait(py, async move {
            match pond {
                Some(pond) => pond.get_batch(&table, keys).await,
                None => catchment.get_batch(&table, keys).await,
            }
        })?)
    }

    fn refresh(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Vec<Told>> {
        let catchment = self.catchment.clone();
        let refresh =
            async move { if names.is_empty() { catchment.refresh().await } else { catchment.refresh_views(names).await } };
        self.waiter.wait(py, refresh)?.into_iter().map(|report| Done::Run(report.into()).told()).collect()
    }

    fn watch(&self, py: Python<'_>, table: String, after: Option<&str>) -> PyResult<Watch> {
        let (catchment, after) = (self.catchment.clone(), after.map(str::parse).transpose().map_err(raised)?);
        let changes = self.waiter.wait(py, async move { catchment.watch(&table, after).await })?;
        Ok(Watch { changes: Arc::new(changes.into()), waiter: self.waiter.clone() })
    }

    fn begin(&self, py: Python<'_>, pond: String) -> PyResult<Self> {
        let (pond, open) = self.waiter.wait(py, Open::begin(self.catchment.clone(), pond))?;
        Ok(Self { catchment: self.catchment.clone(), waiter: self.waiter.clone(), pond: Some(pond), open: Some(open).into() })
    }

    fn commit(&self, py: Python<'_>) -> PyResult<Told> {
        let open = self.end()?;
        Done::Run(self.waiter.wait_stoppable(py, |_| open.commit().boxed())?.into()).told()
    }

    fn roll_back(&self, py: Python<'_>) -> PyResult<()> {
        let open = self.end()?;
        self.waiter.wait_stoppable(py, |_| open.roll_back().map(Ok).boxed())
    }

    fn interrupt(&self) {
        self.waiter.interrupt();
    }

    /// Waits for background work.
    fn settle(&self, py: Python<'_>) -> PyResult<()> {
        let catchment = self.catchment.clone();
        self.waiter.wait_idly(py, async move { catchment.settled().map(Ok).await })
    }
}
