//! A running value as its user states it, before the types of its columns are known.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use serde_json::{Value, json};

use super::custom::Custom;
use super::{FAMILIES, Running};
use crate::error::{Result, error, fail};

/// The numbers that some running values take. A JSON plan spells them the same.
#[derive(Clone, Debug, Default)]
pub(crate) struct Parameters {
    pub(crate) n: Option<usize>,
    pub(crate) kernel: Option<Vec<f64>>,
    pub(crate) alpha: Option<f64>,
    pub(crate) lam: Option<f64>,
}

impl Parameters {
    /// The name and the text of each parameter that is set.
    pub(crate) fn given(&self) -> Vec<(&'static str, String)> {
        fn text(value: &Option<impl fmt::Debug>) -> Option<String> {
            value.as_ref().map(|value| format!("{value:?}"))
        }
        let all = [("n", text(&self.n)), ("kernel", text(&self.kernel)), ("alpha", text(&self.alpha)), ("lam", text(&self.lam))];
        all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

/// Checks a running value's input types and parameters, and builds it.
type Bind = fn(&[DataType], &Parameters) -> Result<Arc<dyn Running>>;

#[derive(Debug)]
pub(super) struct Function {
    pub(super) name: &'static str,
    pub(super) arity: usize,
    pub(super) parameter: Option<&'static str>,
    /// Whether the function also reads the first column of `along`.
    pub(super) reads_along: bool,
    pub(super) bind: Bind,
}

impl Function {
    /// A function of one column.
    pub(super) const fn new(name: &'static str, bind: Bind) -> Self {
        Self { name, arity: 1, parameter: None, reads_along: false, bind }
    }

    pub(super) const fn taking(self, parameter: &'static str) -> Self {
        Self { parameter: Some(parameter), ..self }
    }

    pub(super) fn of(&'static self, columns: impl IntoIterator<Item = String>, parameters: Parameters) -> Metric {
        Metric { kind: Implementation::Builtin(self, columns.into_iter().collect(), parameters), alias: None }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Implementation {
    Builtin(&'static Function, Vec<String>, Parameters),
    Custom(Arc<Custom>),
}

/// One column of running values, made by a function of [`acc`](crate::acc).
#[derive(Clone, Debug)]
#[must_use]
pub struct Metric {
    pub(super) kind: Implementation,
    pub(super) alias: Option<String>,
}

impl Metric {
    /// Names the column. Without this, `sum("price")` is `sum_price`.
    pub fn alias(self, name: impl Into<String>) -> Self {
        Self { alias: Some(name.into()), ..self }
    }

    pub(crate) fn named(kind: &str, columns: Vec<String>, parameters: Parameters) -> Result<Self> {
        let functions = || FAMILIES.into_iter().flatten();
        let function = functions().find(|function| function.name == kind).ok_or_else(|| {
            let known: Vec<_> = functions().map(|function| function.name).collect();
            error!(Plan, "there is no running metric {kind}; there are {}", known.join(", "))
        })?;
        if columns.len() != function.arity {
            fail!(Plan, "the metric {kind} takes {} column(s), not {}", function.arity, columns.len());
        }
        if let Some((name, _)) = parameters.given().iter().find(|(name, _)| function.parameter != Some(name)) {
            fail!(Plan, "the metric {kind} takes no {name}");
        }
        Ok(function.of(columns, parameters))
    }

    pub(crate) fn kind(&self) -> &'static str {
        if let Implementation::Builtin(function, ..) = self.kind { function.name } else { "scan" }
    }

    pub(crate) fn name(&self) -> String {
        let columns = if let Implementation::Builtin(_, columns, _) = &self.kind { &columns[..] } else { &[] };
        let parts = || std::iter::once(self.kind()).chain(columns.iter().map(String::as_str));
        self.alias.clone().unwrap_or_else(|| parts().collect::<Vec<_>>().join("_"))
    }

    /// The columns and the parameters. `None` for a closure.
    pub(crate) fn arguments(&self) -> Option<(Vec<String>, Parameters)> {
        if let Implementation::Builtin(_, columns, parameters) = &self.kind {
            Some((columns.clone(), parameters.clone()))
        } else {
            None
        }
    }

    /// The columns that the metric reads, given the first column of `along`. `None` is the whole row.
    pub(crate) fn reads(&self, along: &[String]) -> Option<Vec<String>> {
        match &self.kind {
            Implementation::Builtin(function, columns, _) if function.reads_along => Some([&columns[..], along].concat()),
            Implementation::Builtin(_, columns, _) => Some(columns.clone()),
            Implementation::Custom(custom) if custom.columns.is_empty() => None,
            Implementation::Custom(custom) => Some(custom.columns.iter().map(ToString::to_string).collect()),
        }
    }

    pub(super) fn bind(&self, inputs: &Fields) -> Result<Arc<dyn Running>> {
        match &self.kind {
            Implementation::Builtin(function, _, parameters) => {
                (function.bind)(&inputs.iter().map(|field| field.data_type().clone()).collect::<Vec<_>>(), parameters)
            }
            Implementation::Custom(custom) => custom.bind(inputs),
        }
    }

    /// What a fingerprint covers of the metric: everything but a closure's code and captured values.
    pub(crate) fn canonical(&self) -> Value {
        match &self.kind {
            Implementation::Builtin(function, columns, parameters) => {
                json!([self.name(), function.name, columns, parameters.given()])
            }
            Implementation::Custom(custom) => json!([self.name(), "scan", custom.columns, custom.init.as_ref().ok()]),
        }
    }

    /// Whether it holds a closure with captured values, which may differ in the next run.
    pub(crate) fn captures(&self) -> bool {
        matches!(&self.kind, Implementation::Custom(custom) if custom.captures)
    }
}

impl PartialEq for Metric {
    fn eq(&self, other: &Self) -> bool {
        self.canonical() == other.canonical()
            && match (&self.kind, &other.kind) {
                (Implementation::Custom(a), Implementation::Custom(b)) => {
                    Arc::ptr_eq(a, b) || (a.closure == b.closure && !a.captures)
                }
                _ => true,
            }
    }
}

impl Eq for Metric {}

impl Hash for Metric {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}
