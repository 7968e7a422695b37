//! A definition: the recorded calls of the builder.

use datafusion::execution::SessionState;

use super::{Reference, SqlText};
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
    Sql(SqlText),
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
    Sql(SqlText),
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
        let mut sources = Vec::new();
        let mut list = |source| {
            sources.push(source);
            None
        };
        self.clone().visit(session, &mut 0, &mut list).map(|()| sources)
    }

    /// Puts views in the places of some [`sources`](Self::sources). There is an item for each of those.
    pub(crate) fn inline(&mut self, session: &SessionState, views: Vec<Option<SqlText>>) -> Result<()> {
        let mut views = views.into_iter();
        self.visit(session, &mut 0, &mut |_| views.next().flatten())
    }

    fn visit(
        &mut self,
        session: &SessionState,
        sites: &mut usize,
        visit: &mut dyn FnMut(Source) -> Option<SqlText>,
    ) -> Result<()> {
        let site = std::mem::replace(sites, *sites + 1);
        match &mut self.start {
            Start::Sql(text) => text.visit(session, None, &mut |name, is_from_sql| visit(Source { name, is_from_sql, site }))?,
            Start::Table(name) => {
                let name = Reference::parse(name)?;
                if let Some(view) = visit(Source { name: name.clone(), is_from_sql: false, site }) {
                    self.start = Start::Sql(view);
                    self.steps.insert(0, Step::Alias(name.table));
                }
            }
        }
        for at in 0..self.steps.len() {
            let alias = matches!(self.steps[at], Step::Sql(_)).then(|| self.alias_before(at).map(str::to_owned)).transpose();
            match &mut self.steps[at] {
                Step::Join { other, .. } | Step::UnionAll(other) => other.visit(session, sites, visit)?,
                Step::Sql(text) => {
                    let site = std::mem::replace(sites, *sites + 1);
                    let mut visit = |name, is_from_sql| visit(Source { name, is_from_sql, site });
                    let visited = alias.and_then(|alias| text.visit(session, alias.as_deref(), &mut visit));
                    visited.map_err(|error| error.within(format_args!("step {} (sql)", at + 1)))?;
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
            _ => fail!(Plan, "the query needs a name for the result of the earlier steps; give it one with alias"),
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
