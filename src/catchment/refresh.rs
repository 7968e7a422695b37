//! Refreshes the materialized views that SQL has stored, in dependency order and across ponds.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{BoxFuture, join_all};
use millpond_sql::spelling;

use super::Catchment;
use crate::definition::Reference;
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::pond::Pond;
use crate::run::{Report, Survey, ViewName, WriteReport};
use crate::statements::refresh_view;

/// What has come of refreshing some views.
#[derive(Default)]
pub(super) struct Round {
    pub(super) reports: Vec<Report>,
    /// A view that was held up by another's failure has none.
    pub(super) outcomes: BTreeMap<ViewName, Result<WriteReport>>,
}

/// Each view that is to be refreshed, with those among them that it reads.
type Needs = BTreeMap<ViewName, BTreeSet<ViewName>>;

/// With no names, all of them.
pub(super) async fn refresh(catchment: &Catchment, names: Option<Vec<String>>) -> Result<Vec<Report>> {
    let survey = Survey::of(&catchment.engine).await?;
    let Some(names) = names else {
        let reports = Round::of(catchment, &survey, survey.views().map(|(name, _)| name).collect()).await.whole()?;
        return survey.damaged.first().cloned().map_or(Ok(reports), Err);
    };
    let mut wanted = BTreeSet::new();
    for name in names {
        for view in named(&survey, &name)
            .map_err(|error| survey.damaged.first().cloned().filter(|_| error.kind() == ErrorKind::Missing).unwrap_or(error))?
        {
            wanted.extend(survey.upstream(&view, |_| true));
            wanted.insert(view);
        }
    }
    Round::of(catchment, &survey, wanted).await.whole()
}

pub(super) async fn refresh_upstream_of(catchment: &Catchment, pond: &str, written: &str) -> Result<()> {
    let survey = Survey::of(&catchment.engine).await?;
    let Some(own) = survey.line(pond) else { return Ok(()) };
    let view = ViewName { pond: own.name.clone(), table: spelling(written, own.state.views.keys()).to_owned() };
    Round::of(catchment, &survey, survey.upstream(&view, |_| true)).await.whole().map(drop)
}

/// A view, or all those of a pond.
fn named(survey: &Survey, name: &str) -> Result<Vec<ViewName>> {
    let Reference { pond, table } = Reference::parse(name)?;
    let own = survey
        .line_meant_by(pond.as_ref().unwrap_or(&table))
        .ok_or_else(|| error!(Missing, "there is no view or pond {name}"))?;
    let view = |table: &str| ViewName { pond: own.name.clone(), table: table.to_owned() };
    match spelling(&table, own.state.views.keys()) {
        _ if pond.is_none() => Ok(own.state.views.keys().map(|table| view(table)).collect()),
        table if own.state.views.contains_key(table) => Ok(vec![view(table)]),
        table if own.state.tables.contains_key(table) => {
            fail!(
                Plan,
                "{name} was not created by CREATE MATERIALIZED VIEW; to update it, run the model, command or program that writes it"
            )
        }
        _ => fail!(Missing, "the view {name} does not exist"),
    }
}

impl Round {
    /// Anything among `views` that is not a materialized view is passed over.
    pub(super) fn of<'a>(catchment: &'a Catchment, survey: &'a Survey, mut views: BTreeSet<ViewName>) -> BoxFuture<'a, Self> {
        views.retain(|name| survey.view(name).is_some_and(|view| view.is_materialized));
        let mut waiting = Needs::from_iter(views.iter().map(|name| (name.clone(), &survey.inputs(name) & &views)));
        Box::pin(async move {
            let mut round = Self::default();
            loop {
                let is_done = |name: &ViewName| round.outcomes.get(name).is_some_and(Result::is_ok);
                let Some((first, _)) = waiting.iter().find(|(_, needs)| needs.iter().all(is_done)) else { break };
                let (pond, done) =
                    (first.pond.clone(), BTreeSet::from_iter(round.outcomes.keys().filter(|name| is_done(name)).cloned()));
                let (first, own) = (first.clone(), (&waiting, &done));
                match catchment.transaction_with_report(&pond, |handle| in_one_run(handle, &pond, own)).await {
                    Ok((outcomes, report)) => {
                        round.outcomes.extend(outcomes);
                        round.reports.push(report);
                    }
                    Err(error) => drop(round.outcomes.insert(first, Err(error))),
                }
                waiting.retain(|name, _| !round.outcomes.contains_key(name));
            }
            // Two processes can each make half of a cycle at once.
            if round.outcomes.values().all(Result::is_ok) {
                round.outcomes.extend(
                    waiting
                        .into_keys()
                        .map(|name| (name.clone(), Err(error!(Plan, "{name} reads views that read each other in a cycle")))),
                );
            }
            round
        })
    }

    fn whole(self) -> Result<Vec<Report>> {
        let mut errors = self.outcomes.into_iter().filter_map(|(name, outcome)| Some((name, outcome.err()?)));
        let Some((_, first)) = errors.next() else { return Ok(self.reports) };
        match Vec::from_iter(errors.map(|(name, _)| name.to_string())).join(", ") {
            others if others.is_empty() => Err(first),
            others => Err(Error::new(first.kind(), format!("{first}; these failed too: {others}"))),
        }
    }
}

/// Refreshes each waiting view of one pond as soon as what it reads is `done`. Those that are ready together go side by side.
async fn in_one_run(
    pond: Pond,
    name: &str,
    (waiting, done): (&Needs, &BTreeSet<ViewName>),
) -> Result<BTreeMap<ViewName, Result<WriteReport>>> {
    let mut outcomes = BTreeMap::<_, Result<_>>::new();
    loop {
        let is_done = |need: &ViewName| done.contains(need) || outcomes.get(need).is_some_and(Result::is_ok);
        let is_ready = |(view, needs): &(&ViewName, &BTreeSet<_>)| {
            view.pond == name && !outcomes.contains_key(*view) && needs.iter().all(is_done)
        };
        let ready = Vec::from_iter(waiting.iter().filter(is_ready).map(|(view, _)| view.clone()));
        if ready.is_empty() {
            return Ok(outcomes);
        }
        let refreshed = join_all(Vec::from_iter(ready.iter().map(|view| refresh_view(&pond, &view.table)))).await;
        for (view, outcome) in ready.into_iter().zip(refreshed) {
            match outcome {
                Err(error) if error.kind() == ErrorKind::Conflict => return Err(error),
                // It has been dropped since the survey.
                Err(_) if !pond.run.staged()?.state.views.contains_key(&view.table) => {
                    outcomes.insert(view.clone(), Ok(WriteReport::idle(&view.table)))
                }
                outcome => outcomes.insert(view, outcome),
            };
        }
    }
}
