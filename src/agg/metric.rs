//! A metric as its user states it, before the types of its columns are known.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::{FAMILIES, Fold};
use crate::error::{Result, error, fail};

/// Checks the types of a metric's columns, and builds its fold.
type Bind = fn(&[DataType]) -> Result<Arc<dyn Fold>>;

#[derive(derive_more::Debug)]
#[debug("{name}")]
pub(super) struct Function {
    pub(super) name: &'static str,
    pub(super) arity: usize,
    pub(super) bind: Bind,
    pub(super) population: Option<Bind>,
    /// Whether the fold is given only a group's distinct values.
    pub(super) is_distinct: bool,
}

impl Function {
    pub(super) const fn new(name: &'static str, arity: usize, bind: Bind) -> Self {
        Self { name, arity, bind, population: None, is_distinct: false }
    }

    pub(super) const fn or_population(self, bind: Bind) -> Self {
        Self { population: Some(bind), ..self }
    }

    pub(super) fn of(&'static self, columns: impl IntoIterator<Item = String>) -> Metric {
        Metric { function: self, columns: columns.into_iter().collect(), alias: None, is_population: false, running: None }
    }
}

millpond_sql::identified_by!(Function: name);

/// One column of an aggregate, made by a function of [`agg`](crate::agg).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Metric {
    pub(super) function: &'static Function,
    pub(crate) columns: Vec<String>,
    pub(super) alias: Option<String>,
    pub(crate) is_population: bool,
    /// The running value behind a `reduce`. The metric then reads that value and a row number, in place of any columns.
    pub(crate) running: Option<crate::acc::Metric>,
}

impl Metric {
    /// Names the column. Without this, `sum("price")` is `sum_price`.
    pub fn alias(self, name: impl Into<String>) -> Self {
        Self { alias: Some(name.into()), ..self }
    }

    /// Makes a [`var`](super::var), [`stddev`](super::stddev) or [`covariance`](super::covariance) the population statistic
    /// instead of the sample one.
    pub fn population(self) -> Self {
        Self { is_population: true, ..self }
    }

    pub(super) fn bind(&self, types: &[DataType]) -> Result<Arc<dyn Fold>> {
        let bind = if self.is_population { self.function.population } else { Some(self.function.bind) };
        bind.ok_or_else(|| error!(Plan, "it has no form for a population"))?(types)
    }

    pub(crate) fn is_distinct(&self) -> bool {
        self.function.is_distinct
    }

    pub(crate) fn named(kind: &str, columns: Vec<String>) -> Result<Self> {
        let functions = || FAMILIES.into_iter().flatten();
        let function = functions().find(|function| function.name == kind).ok_or_else(|| {
            let known: Vec<_> = functions().map(|function| function.name).collect();
            error!(Plan, "there is no metric {kind}; there are {}", known.join(", "))
        })?;
        if columns.len() != function.arity {
            fail!(Plan, "the metric {kind} takes {} column(s), not {}", function.arity, columns.len());
        }
        Ok(function.of(columns))
    }

    pub(crate) fn kind(&self) -> &'static str {
        self.function.name
    }

    pub(crate) fn name(&self) -> String {
        let parts = || std::iter::once(self.kind()).chain(self.columns.iter().map(String::as_str));
        self.alias.clone().unwrap_or_else(|| parts().collect::<Vec<_>>().join("_"))
    }
}
