//! Every table and view, with what it reads and how it stands; and the front page.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{count, graph, span};
use crate::cli::serve::Server;
use crate::cli::serve::health::{Standing, State};
use crate::{Reference, Result, TableInfo, ToStructs};

pub(super) struct Overview {
    /// By `pond.table`.
    pub(super) tables: BTreeMap<String, Table>,
    ponds: BTreeMap<String, Standing>,
}

pub(super) struct Table {
    pub(super) reference: Reference,
    pub(super) kind: Kind,
    /// `None` if it stores no rows here.
    pub(super) stored: Option<TableInfo>,
    pub(super) reads: Vec<String>,
    pub(super) standing: Standing,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Table,
    View,
    MaterializedView,
    /// It is read, and is not in the catchment.
    Outside,
}

impl State {
    /// The class of what is in this state.
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Unwatched => "unwatched",
            Self::Fresh => "fresh",
            Self::Updating => "updating",
            Self::Waiting => "waiting",
            Self::Late => "late",
            Self::Failed => "failed",
        }
    }
}

impl Standing {
    /// In words, since colour alone will not do.
    pub(super) fn label(&self) -> Option<String> {
        match self.state {
            State::Unwatched => None,
            State::Updating => Some(format!("{} behind", span(self.lag))),
            State::Late => Some(format!("late, {}", span(self.lag))),
            state => Some(state.class().to_owned()),
        }
    }
}

impl Table {
    pub(super) fn size(&self) -> String {
        match (self.stored.as_ref().map(|stored| stored.rows), self.kind) {
            (Some(1), _) => "1 row".to_owned(),
            (Some(rows), _) => format!("{} rows", count(rows)),
            (None, Kind::Outside) => "outside".to_owned(),
            (None, Kind::View) => "view".to_owned(),
            (None, _) => "not built".to_owned(),
        }
    }

    pub(super) fn link(&self) -> String {
        format!(
            "?{}",
            url::form_urlencoded::Serializer::new(String::new()).append_pair("table", &self.reference.to_string()).finish()
        )
    }
}

impl Overview {
    pub(super) async fn of(server: &Server) -> Result<Self> {
        let (catchment, mut tables) = (&server.catchment, BTreeMap::new());
        let (listing, standings) = (catchment.listing().await?, server.health.standings(catchment).await?);
        let bare = |pond, table, kind| Table {
            reference: Reference { pond: Some(pond), table },
            kind,
            stored: None,
            reads: vec![],
            standing: Standing::default(),
        };
        for info in listing.tables {
            let of_pond = standings.ponds.get(&info.pond).filter(|own| !info.reads.is_empty() || own.state == State::Failed);
            let (reads, standing) = (info.reads.clone(), of_pond.cloned().unwrap_or_default());
            let table = Table { reads, standing, stored: Some(info.clone()), ..bare(info.pond, info.table, Kind::Table) };
            tables.insert(table.reference.to_string(), table);
        }
        let views = catchment.query("SELECT table_schema, table_name, is_materialized FROM information_schema.views").await?;
        for (pond, name, is_materialized) in views.to_structs::<(String, String, bool)>().await? {
            let view = bare(pond, name, if is_materialized { Kind::MaterializedView } else { Kind::View });
            let (name, kind) = (view.reference.to_string(), view.kind);
            let view = tables.entry(name.clone()).or_insert(view);
            (view.kind, view.reads, view.standing) = (kind, vec![], standings.views.get(&name).cloned().unwrap_or_default());
        }
        let uses =
            catchment.query("SELECT view_schema, view_name, table_schema, table_name FROM information_schema.view_table_usage");
        for (pond, view, theirs, table) in uses.await?.to_structs::<(_, _, _, _)>().await? {
            let [view, read] = [(pond, view), (theirs, table)].map(|(pond, table)| Reference { pond, table }.to_string());
            tables.entry(view).and_modify(|view| view.reads.push(read));
        }
        for name in Vec::from_iter(tables.values().flat_map(|table| table.reads.clone())) {
            let (pond, table) = Reference::qualified(&name)?;
            tables.entry(name).or_insert_with(|| bare(pond, table, Kind::Outside));
        }
        Ok(Self { tables, ponds: standings.by_pond() })
    }

    pub(super) fn show(&self) -> Markup {
        let troubled = self.ponds.iter().filter(|(_, standing)| standing.state >= State::Waiting);
        html! {
            section.problems {
                @for (pond, standing) in troubled {
                    p.problem.(standing.state.class()) {
                        b { (pond) " · " (standing.label().unwrap_or_default()) } @if let Some(cause) = &standing.cause { " · " (cause) }
                    }
                }
            }
            @if self.tables.is_empty() {
                p.quiet { "There is no table yet. One that a client creates will appear here." }
            } @else {
                (graph::draw(self, None))
            }
        }
    }
}
