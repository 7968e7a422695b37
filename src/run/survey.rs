//! The latest snapshot of every line, and how the views that SQL has stored in them read each other.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use futures::future::try_join_all;

use super::{Engine, Pins};
use crate::definition::{Reference, pond_spelling};
use crate::error::{Error, Result, or_damage};
use crate::storage::{Line, Snapshot, StoredView};

#[derive(Clone, Default)]
pub(crate) struct Survey {
    /// In order of ponds and majors.
    pub(crate) lines: Vec<SurveyedLine>,
    /// The error of each pond that is left out because it is damaged.
    pub(crate) damaged: Vec<Error>,
}

#[derive(Clone)]
pub(crate) struct SurveyedLine {
    /// Its pond's name, which is as in `sales_v2` for a major that is not served.
    pub(crate) name: String,
    pub(crate) line: Arc<Line>,
    pub(crate) state: Arc<Snapshot>,
}

/// A table or a view, with the name that its line has in a survey.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ViewName {
    pub(crate) pond: String,
    pub(crate) table: String,
}

impl fmt::Display for ViewName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Reference { pond: Some(self.pond.clone()), table: self.table.clone() }.fmt(formatter)
    }
}

impl Survey {
    pub(crate) async fn of(Engine { catalog, .. }: &Engine) -> Result<Self> {
        let of_pond = |pond: String| async move {
            let found = async {
                let ((lines, deployments), mut found) = (catalog.lines(&pond).await?, Vec::new());
                for line in lines.into_iter().filter(|line| deployments.is_open(line.major)).collect::<Vec<_>>() {
                    found.push(SurveyedLine { name: deployments.name_of(&pond, line.major), state: line.latest().await?, line });
                }
                Ok(found)
            };
            or_damage(found.await)
        };
        let mut survey = Self::default();
        for found in try_join_all(Vec::from_iter(catalog.ponds().await?.into_iter().map(of_pond))).await? {
            match found {
                Ok(lines) => survey.lines.extend(lines),
                Err(error) => survey.damaged.push(error),
            }
        }
        Ok(survey)
    }

    /// As [`of`](Self::of), but no line lacks a commit of this process that came before one which another line has.
    pub(crate) async fn at_one_moment(engine: &Engine) -> Result<Self> {
        let mut survey = Self::of(engine).await?;
        while survey.catch_up() {}
        Ok(survey)
    }

    /// Takes in what this process has committed since, and returns whether there was anything.
    pub(crate) fn catch_up(&mut self) -> bool {
        let moves =
            |own: &mut SurveyedLine| std::mem::replace(&mut own.state, own.line.known_state()).sequence != own.state.sequence;
        self.lines.iter_mut().map(moves).filter(|has_moved| *has_moved).count() > 0
    }

    /// Gives a line another snapshot, and returns its name.
    pub(crate) fn set(&mut self, line: &Arc<Line>, state: Arc<Snapshot>) -> String {
        let own = self.lines.iter().position(|own| Arc::ptr_eq(&own.line, line));
        let name = own.map_or_else(|| line.short_name(), |at| self.lines.remove(at).name);
        let at = self.lines.partition_point(|other| (&other.line.pond, other.line.major) < (&line.pond, line.major));
        self.lines.insert(at, SurveyedLine { name: name.clone(), line: line.clone(), state });
        name
    }

    pub(crate) fn pins(&self, engine: &Arc<Engine>) -> Pins {
        Pins::at(engine, self.lines.iter().map(|own| (&*own.line, own.state.clone())))
    }

    /// The line of a name such as `sales` or `sales_v2`.
    pub(crate) fn line(&self, name: &str) -> Option<&SurveyedLine> {
        self.lines.iter().find(|own| own.name == name).or_else(|| self.lines.iter().find(|own| own.line.name() == name))
    }

    /// The same for a name in SQL, which may be in another letter case.
    pub(crate) fn line_meant_by(&self, written: &str) -> Option<&SurveyedLine> {
        self.line(&pond_spelling(written, self.lines.iter().map(|own| &own.line.pond)))
    }

    pub(crate) fn view(&self, name: &ViewName) -> Option<&Arc<StoredView>> {
        self.line(&name.pond)?.state.views.get(&name.table)
    }

    pub(crate) fn views(&self) -> impl Iterator<Item = (ViewName, &Arc<StoredView>)> {
        let named = |pond: &String, table: &String| ViewName { pond: pond.clone(), table: table.clone() };
        self.lines.iter().flat_map(move |own| own.state.views.iter().map(move |(table, view)| (named(&own.name, table), view)))
    }

    /// The tables and views that a view names, in order. A changelog counts as its table.
    pub(crate) fn sources(&self, name: &ViewName) -> Vec<ViewName> {
        let source = |reference: Reference| {
            let pond = reference.pond.as_deref().unwrap_or(&name.pond);
            ViewName { pond: self.line(pond).map_or(pond, |own| &own.name).to_owned(), table: reference.owner().to_owned() }
        };
        self.view(name).iter().flat_map(|view| &view.reads).map(|own| source(own.reference(None))).collect()
    }

    /// All that a view reads directly, or through views of which `passes` is true.
    pub(crate) fn upstream(&self, name: &ViewName, passes: impl Fn(&StoredView) -> bool) -> BTreeSet<ViewName> {
        let (mut found, mut waiting) = (BTreeSet::new(), self.sources(name));
        while let Some(source) = waiting.pop() {
            if found.insert(source.clone()) && self.view(&source).is_some_and(|view| passes(view)) {
                waiting.extend(self.sources(&source));
            }
        }
        found
    }

    /// What a refresh of a view reads: tables, materialized views, and the plain views that are inlined.
    pub(crate) fn inputs(&self, name: &ViewName) -> BTreeSet<ViewName> {
        self.upstream(name, |view| !view.is_materialized)
    }
}
