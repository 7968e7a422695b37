//! The builder's calls, written down.

use super::Expression;
use super::arguments::Sort;
use crate::{acc, agg};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum How {
    #[default]
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Alias(String),
    Join {
        how: How,
        other: Definition,
        on: Vec<(String, String)>,
    },
    Filter(Expression),
    Mutate(Vec<(String, Expression)>),
    Select(Vec<Expression>),
    /// `along` is empty unless a metric depends on it.
    Aggregate {
        along: Vec<String>,
        by: Vec<String>,
        metrics: Vec<agg::Metric>,
    },
    Accumulate {
        along: Vec<String>,
        by: Vec<String>,
        metrics: Vec<acc::Metric>,
    },
    Distinct,
    UnionAll(Definition),
    Top {
        n: usize,
        order: Vec<Sort>,
    },
}

impl Step {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Alias(_) => "alias",
            Self::Join { .. } => "join",
            Self::Filter(_) => "filter",
            Self::Mutate(_) => "mutate",
            Self::Select(_) => "select",
            Self::Aggregate { .. } => "aggregate",
            Self::Accumulate { .. } => "accumulate",
            Self::Distinct => "distinct",
            Self::UnionAll(_) => "union_all",
            Self::Top { .. } => "top",
        }
    }
}

/// A table, and the steps that follow from it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Definition {
    pub(crate) source: String,
    pub(crate) steps: Vec<Step>,
}

impl Definition {
    /// The tables that it reads, from left to right. One that is joined to itself comes twice.
    pub(crate) fn sources(&self) -> Vec<&str> {
        std::iter::once(self.source.as_str()).chain(self.operands().flat_map(Self::sources)).collect()
    }

    /// How many steps it has, those of its operands included.
    pub(crate) fn size(&self) -> usize {
        self.steps.len() + self.operands().map(Self::size).sum::<usize>()
    }

    /// Whether a metric holds a closure with captured values.
    pub(crate) fn captures(&self) -> bool {
        let captures = |step: &Step| match step {
            Step::Aggregate { metrics, .. } => {
                metrics.iter().filter_map(|metric| metric.running.as_ref()).any(acc::Metric::captures)
            }
            Step::Accumulate { metrics, .. } => metrics.iter().any(acc::Metric::captures),
            _ => false,
        };
        self.steps.iter().any(captures) || self.operands().any(Self::captures)
    }

    fn operands(&self) -> impl Iterator<Item = &Self> {
        self.steps
            .iter()
            .filter_map(|step| if let Step::Join { other, .. } | Step::UnionAll(other) = step { Some(other) } else { None })
    }
}
