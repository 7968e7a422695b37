//! A statement, with all that Python has bound to it.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_pyarrow::PyArrowType;
use futures::TryStreamExt;
use millpond::arrow::array::{ArrayData, make_array};
use millpond::arrow::ffi_stream::ArrowArrayStreamReader;
use millpond::chrono::DateTime;
use millpond::datafusion::catalog::MemTable;
use millpond::datafusion::common::ScalarValue;
use millpond::{Error, ErrorKind, Moment, Result, Statement};
use pyo3::prelude::*;

use crate::rows::batches;

#[derive(FromPyObject)]
enum Parameter {
    Names {
        names: Vec<String>,
    },
    /// An array of one row for each, since each may have a type of its own.
    Values(Vec<Value>),
}

pub(crate) type Value = PyArrowType<ArrayData>;

pub(crate) fn scalars(values: Vec<Value>) -> Result<Vec<ScalarValue>> {
    values.into_iter().map(|value| Ok(ScalarValue::try_from_array(&make_array(value.0), 0)?)).collect()
}

/// `millpond._sql.Sql`.
#[derive(FromPyObject)]
pub(crate) struct Sql {
    pub(crate) text: String,
    parameters: Vec<Parameter>,
    tables: Vec<(String, PyArrowType<ArrowArrayStreamReader>)>,
    delta_tables: Vec<(String, PathBuf, Vec<String>)>,
    may_break_views: bool,
}

impl Sql {
    pub(crate) async fn bound<T>(self, mut statement: Statement<T>) -> Result<Statement<T>> {
        for parameter in self.parameters {
            statement = match parameter {
                Parameter::Names { names } => statement.bind_identifiers(names),
                Parameter::Values(values) => statement.bind_list(scalars(values)?),
            };
        }
        for (name, reader) in self.tables {
            let rows = batches(reader.0);
            statement = statement.table(&name, Arc::new(MemTable::try_new(rows.schema(), vec![rows.try_collect().await?])?));
        }
        for (name, address, pk) in self.delta_tables {
            statement = statement.delta_table(&name, address, pk);
        }
        Ok(if self.may_break_views { statement.may_break_views() } else { statement })
    }
}

/// The number of a run, or a time in RFC 3339.
#[derive(FromPyObject)]
pub(crate) enum Past {
    Run(u64),
    Time(String),
}

impl Past {
    pub(crate) fn moment(self) -> Result<Moment> {
        match self {
            Self::Run(run) => Ok(run.into()),
            Self::Time(time) => match DateTime::parse_from_rfc3339(&time) {
                Ok(time) => Ok(time.to_utc().into()),
                Err(error) => Err(Error::new(ErrorKind::Plan, format!("{time} is no time: {error}"))),
            },
        }
    }
}
