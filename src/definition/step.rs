//! A definition: the recorded calls of the builder.

use datafusion::execution::SessionState;
use millpond_sql::Query;

use super::{Reference, references};
use crate::arguments::{Expression, Sort};
use crate::error::{Result, fail};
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
    /// Converts the rows so far to what a table of this name would return after storing them.
    Pipe(String),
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
    Sql(String),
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
            Self::Pipe(_) => "pipe",
            Self::Join { .. } => "join",
            Self::Filter(_) => "filter",
            Self::Mutate(_) => "mutate",
            Self::Select(_) => "select",
            Self::Aggregate { .. } => "aggregate",
            Self::Accumulate { .. } => "accumulate",
            Self::Sql(_) => "sql",
            Self::Distinct => "distinct",
            Self::UnionAll(_) => "union_all",
            Self::Top { .. } => "top",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Start {
    Table(String),
    Sql(String),
}

/// A table or a query, and the steps that follow from it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Definition {
    pub(crate) start: Start,
    pub(crate) steps: Vec<Step>,
}

/// A table that a definition reads.
pub(crate) struct Source {
    pub(crate) name: Reference,
    /// Whether SQL named the table, so that the name may be in another letter case.
    pub(crate) is_from_sql: bool,
    /// The site that names the table. Each start and each `sql` step is a site with its own `p`, numbered from the left.
    pub(crate) site: usize,
}

impl Definition {
    /// The tables that the definition reads, from left to right. A table that two sites name is listed twice.
    pub(crate) fn sources(&self, session: &SessionState) -> Result<Vec<Source>> {
        let mut sites = Vec::new();
        self.list_sites(session, &mut sites)?;
        let sources = |(site, (names, is_from_sql)): (usize, (Vec<_>, bool))| {
            names.into_iter().map(move |name| Source { name, is_from_sql, site })
        };
        Ok(sites.into_iter().enumerate().flat_map(sources).collect())
    }

    fn list_sites(&self, session: &SessionState, sites: &mut Vec<(Vec<Reference>, bool)>) -> Result<()> {
        sites.push(match &self.start {
            Start::Table(name) => (vec![Reference::parse(name)?], false),
            Start::Sql(sql) => (references(&Query::parse(session, sql, &[])?), true),
        });
        for (at, step) in self.steps.iter().enumerate() {
            match step {
                Step::Join { other, .. } | Step::UnionAll(other) => other.list_sites(session, sites)?,
                Step::Sql(sql) => {
                    let parsed = self.alias_before(at).and_then(|alias| Ok((alias, Query::parse(session, sql, &[])?)));
                    let (alias, query) = parsed.map_err(|error| error.within(format_args!("step {} (sql)", at + 1)))?;
                    sites.push((references(&query).into_iter().filter(|name| !name.is_alias(alias)).collect(), true));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The alias that covers all the rows going into `step`. It is an error if there is none.
    pub(super) fn alias_before(&self, step: usize) -> Result<&str> {
        let names_or_adds =
            |step: &&Step| matches!(step, Step::Alias(_) | Step::Pipe(_) | Step::Join { .. } | Step::UnionAll(_) | Step::Sql(_));
        match self.steps[..step].iter().rfind(names_or_adds) {
            Some(Step::Alias(alias) | Step::Pipe(alias)) => Ok(alias),
            _ => fail!(Plan, "the query needs a name for the rows so far; give them one with alias"),
        }
    }

    /// The number of steps, including those of join and union operands.
    pub(super) fn size(&self) -> usize {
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
