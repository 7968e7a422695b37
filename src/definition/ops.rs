//! A definition as the chain of a JSON plan, and back.

use serde::{Deserialize, Serialize};

use super::{Definition, How, SqlText, Start, Step};
use crate::acc::{self, Parameters};
use crate::agg;
use crate::arguments::{Expression, ExpressionSource, Sort};
use crate::error::{Error, ErrorKind, Result, error, fail};

/// One call of the builder. `T` holds a terminal's options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Op<T> {
    Source {
        table: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        p: Option<f64>,
    },
    Sql {
        query: String,
        /// Only in the recipe of a view that is stored in SQL, or that reads one.
        #[serde(skip_serializing_if = "Option::is_none")]
        meant: Option<SqlText>,
        #[serde(skip_serializing_if = "Option::is_none")]
        p: Option<f64>,
    },
    Alias {
        name: String,
    },
    Join {
        how: Option<How>,
        on: Vec<(String, String)>,
        with: Vec<Self>,
    },
    Filter {
        predicate: String,
    },
    Mutate {
        columns: Vec<(String, String)>,
    },
    Select {
        list: String,
    },
    Aggregate {
        by: Vec<String>,
        metrics: Vec<MetricJson>,
    },
    Accumulate {
        along: Vec<String>,
        by: Vec<String>,
        metrics: Vec<MetricJson>,
    },
    Distinct {},
    UnionAll {
        with: Vec<Self>,
    },
    Top {
        n: usize,
        order: String,
    },
    Merge(T),
    Append(T),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MetricJson {
    name: String,
    kind: String,
    #[serde(default)]
    columns: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    population: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    n: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    alpha: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lam: Option<f64>,
}

impl<T> Op<T> {
    fn sql(text: SqlText, p: Option<f64>) -> Self {
        Self::Sql { query: text.sql.clone(), meant: (!text.is_plain()).then_some(text), p }
    }

    /// Splits a chain into its start, that start's `p`, and the remaining calls.
    pub(crate) fn start(ops: &[Self]) -> Result<(Start, Option<f64>, &[Self])> {
        match ops.split_first() {
            Some((Self::Source { table, p }, rest)) => Ok((Start::Table(table.clone()), *p, rest)),
            Some((Self::Sql { query, meant, p }, rest)) => {
                Ok((Start::Sql(meant.clone().unwrap_or_else(|| query.clone().into())), *p, rest))
            }
            _ => fail!(Plan, "a chain starts with a source or with sql"),
        }
    }

    /// Converts the call to a step. `operand` converts the other chain of a join or a union.
    pub(crate) fn step(&self, operand: impl FnOnce(&[Self]) -> Result<Definition>) -> Result<Step> {
        Ok(match self {
            Self::Source { table, .. } => fail!(Plan, "the source {table} is not first in its chain; join it"),
            Self::Sql { query, meant, .. } => Step::Sql(meant.clone().unwrap_or_else(|| query.clone().into())),
            Self::Alias { name } => Step::Alias(name.clone()),
            Self::Join { with, on, how } => Step::Join { how: how.unwrap_or_default(), other: operand(with)?, on: on.clone() },
            Self::Filter { predicate } => Step::Filter(predicate.as_str().into()),
            Self::Mutate { columns } => {
                Step::Mutate(columns.iter().map(|(name, sql)| (name.clone(), sql.as_str().into())).collect())
            }
            Self::Select { list } => Step::Select(vec![list.as_str().into()]),
            Self::Aggregate { by, metrics } => Step::Aggregate {
                along: vec![],
                by: by.clone(),
                metrics: metrics.iter().map(MetricJson::total).collect::<Result<_>>()?,
            },
            Self::Accumulate { along, by, metrics } => {
                let metrics = metrics.iter().map(MetricJson::running).collect::<Result<_>>()?;
                Step::Accumulate { along: along.clone(), by: by.clone(), metrics }
            }
            Self::Distinct {} => Step::Distinct,
            Self::UnionAll { with } => Step::UnionAll(operand(with)?),
            Self::Top { n, order } => Step::Top { n: *n, order: vec![Sort::Sql(order.clone())] },
            Self::Merge(_) | Self::Append(_) => fail!(Plan, "merge and append have to come last in their chain"),
        })
    }
}

impl Definition {
    /// The chain must have no terminal.
    pub(crate) fn from_ops<T>(ops: &[Op<T>]) -> Result<Self> {
        let (start, _, ops) = Op::start(ops)?;
        Ok(Self { start, steps: ops.iter().map(|op| op.step(Self::from_ops)).collect::<Result<_>>()? })
    }

    /// The definition as a JSON chain without any `p`. `None` if it cannot be captured as one.
    pub(crate) fn to_json(&self) -> Option<serde_json::Value> {
        serde_json::to_value(self.to_ops::<()>(&mut std::iter::empty()).ok()?).ok()
    }

    pub(crate) fn from_json(chain: &serde_json::Value) -> Result<Self> {
        Self::from_ops(&Vec::<Op<()>>::deserialize(chain).map_err(|error| Error::caused(ErrorKind::Plan, error))?)
    }

    /// `shares` gives the `p` of each site (a start or a `sql` step), from left to right.
    pub(crate) fn to_ops<T>(&self, shares: &mut dyn Iterator<Item = Option<f64>>) -> Result<Vec<Op<T>>> {
        let mut ops = vec![match self.start.clone() {
            Start::Table(table) => Op::Source { table, p: shares.next().flatten() },
            Start::Sql(text) => Op::sql(text, shares.next().flatten()),
        }];
        for (at, step) in self.steps.iter().enumerate() {
            ops.push(op_of(step, shares).map_err(|error| error.within(format_args!("step {} ({})", at + 1, step.name())))?);
        }
        Ok(ops)
    }
}

fn op_of<T>(step: &Step, shares: &mut dyn Iterator<Item = Option<f64>>) -> Result<Op<T>> {
    Ok(match step.clone() {
        Step::Alias(name) => Op::Alias { name },
        Step::Pipe(_) => fail!(NonCapturable, "a plan has no transforms"),
        Step::Join { how, other, on } => Op::Join { how: Some(how), on, with: other.to_ops(shares)? },
        Step::Filter(predicate) => Op::Filter { predicate: text(predicate)? },
        Step::Mutate(columns) => {
            Op::Mutate { columns: columns.into_iter().map(|(name, value)| Ok((name, text(value)?))).collect::<Result<_>>()? }
        }
        Step::Select(items) => Op::Select { list: list(items.into_iter().map(text))? },
        Step::Aggregate { by, metrics, .. } => {
            Op::Aggregate { by, metrics: metrics.iter().map(MetricJson::of_total).collect::<Result<_>>()? }
        }
        Step::Accumulate { along, by, metrics } => {
            Op::Accumulate { along, by, metrics: metrics.iter().map(MetricJson::of_running).collect::<Result<_>>()? }
        }
        Step::Distinct => Op::Distinct {},
        Step::Sql(text) => Op::sql(text, shares.next().flatten()),
        Step::UnionAll(other) => Op::UnionAll { with: other.to_ops(shares)? },
        Step::Top { n, order } => {
            let items = order.into_iter().map(|sort| match sort {
                Sort::Sql(sql) => Ok(sql),
                Sort::Expr(sort) => text(sort.expr.into()),
            });
            Op::Top { n, order: list(items)? }
        }
    })
}

fn text(expression: Expression) -> Result<String> {
    match expression.0 {
        ExpressionSource::Sql(sql) => Ok(sql),
        ExpressionSource::Expr(expr) => {
            fail!(NonCapturable, "{expr}, or a later Expr of the trickle, has no exact equivalent in SQL; write it as SQL")
        }
    }
}

fn list(items: impl Iterator<Item = Result<String>>) -> Result<String> {
    let may_end_in_a_comment = |text: &str| text.lines().next_back().is_some_and(|line| line.contains("--"));
    let join = |list: String, item| format!("{list}{}, {item}", if may_end_in_a_comment(&list) { "\n" } else { "" });
    Ok(items.collect::<Result<Vec<_>>>()?.into_iter().reduce(join).unwrap_or_default())
}

fn holds_a_closure(name: &str) -> crate::Error {
    error!(NonCapturable, "the metric {name} is a closure, which a plan cannot store")
}

impl MetricJson {
    fn of_total(metric: &agg::Metric) -> Result<Self> {
        if metric.running.is_some() {
            return Err(holds_a_closure(&metric.name()));
        }
        let (name, kind, columns) = (metric.name(), metric.kind().to_owned(), metric.columns.clone());
        Ok(Self { name, kind, columns, population: metric.is_population, ..Self::default() })
    }

    fn of_running(metric: &acc::Metric) -> Result<Self> {
        let (columns, Parameters { n, kernel, alpha, lam }) =
            metric.arguments().ok_or_else(|| holds_a_closure(&metric.name()))?;
        Ok(Self { name: metric.name(), kind: metric.kind().to_owned(), columns, population: false, n, kernel, alpha, lam })
    }

    fn parameters(&self) -> Parameters {
        Parameters { n: self.n, kernel: self.kernel.clone(), alpha: self.alpha, lam: self.lam }
    }

    fn total(&self) -> Result<agg::Metric> {
        let metric = agg::Metric::named(&self.kind, self.columns.clone())?.alias(&self.name);
        if let Some((name, _)) = self.parameters().given().first() {
            fail!(Plan, "the metric {} takes no {name}", self.kind);
        }
        Ok(if self.population { metric.population() } else { metric })
    }

    fn running(&self) -> Result<acc::Metric> {
        if self.population {
            fail!(Plan, "the running metric {} takes no population", self.kind);
        }
        Ok(acc::Metric::named(&self.kind, self.columns.clone(), self.parameters())?.alias(&self.name))
    }
}
