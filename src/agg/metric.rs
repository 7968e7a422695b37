//! A metric as its user states it, before the types of its columns are known.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::{FAMILIES, Fold};
use crate::error::{Result, error, fail};

pub(super) struct Function {
    pub(super) name: &'static str,
    /// How many columns it takes.
    pub(super) arity: usize,
    /// Checks the columns' types.
    pub(super) bind: fn(&[DataType]) -> Result<Arc<dyn Fold>>,
}

impl Function {
    pub(super) fn of(&'static self, columns: impl IntoIterator<Item = String>) -> Metric {
        Metric { function: self, columns: columns.into_iter().collect(), alias: None }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// One column of an aggregate, made by a function of [`agg`](crate::agg).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Metric {
    pub(super) function: &'static Function,
    pub(crate) columns: Vec<String>,
    alias: Option<String>,
}

impl Metric {
    /// Names the column. Without this, `sum("price")` is `sum_price`.
    pub fn alias(self, name: impl Into<String>) -> Self {
        Self { alias: Some(name.into()), ..self }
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
