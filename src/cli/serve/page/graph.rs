//! The graph of tables, from left to right.
//!
//! A table's column is one further than that of anything it reads. In its column it is put as near as there is room to the middle
//! of what it reads, which keeps most lines short and few of them crossed. Tables that are joined to no other go in a grid below.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Reversed, Walker};

use super::overview::{Kind, Overview};
use super::shortened;
use crate::cli::serve::health::State;

const WIDTH: usize = 176;
const HEIGHT: usize = 40;
const ACROSS: usize = WIDTH + 56;
const DOWN: usize = HEIGHT + 10;
const LONGEST_NAME: usize = 24;
const LEAST_COLUMNS: usize = 5;

type Graph<'a> = DiGraphMap<&'a str, ()>;

/// With a table that is chosen, only it and all that is upstream or downstream of it.
fn graph_of<'a>(overview: &'a Overview, chosen: Option<&'a str>) -> Graph<'a> {
    let mut graph = Graph::new();
    for (name, table) in &overview.tables {
        graph.add_node(name);
        graph.extend(table.reads.iter().map(|read| (read.as_str(), name.as_str())));
    }
    if let Some(chosen) = chosen {
        let upstream = Dfs::new(Reversed(&graph), chosen).iter(Reversed(&graph));
        let kept = BTreeSet::from_iter(upstream.chain(Dfs::new(&graph, chosen).iter(&graph)));
        overview.tables.keys().filter(|name| !kept.contains(name.as_str())).for_each(|name| _ = graph.remove_node(name));
    }
    graph
}

/// The column and the row of each table.
fn arrange<'a>(graph: &Graph<'a>) -> BTreeMap<&'a str, (usize, usize)> {
    let sources = |name| graph.neighbors_directed(name, petgraph::Incoming);
    let (alone, joined): (BTreeSet<_>, BTreeSet<_>) =
        graph.nodes().partition(|name| sources(name).chain(graph.neighbors(name)).count() == 0);
    // Tables that are written directly can read each other in a circle.
    let mut depths = BTreeMap::<&str, usize>::new();
    for name in tarjan_scc(graph).into_iter().rev().flatten().filter(|name| joined.contains(name)) {
        depths.insert(name, sources(name).filter_map(|source| Some(depths.get(source)? + 1)).max().unwrap_or(0));
    }
    let (columns, mut places) = (depths.values().max().map_or(0, |last| last + 1), BTreeMap::<&str, (usize, usize)>::new());
    for column in 0..columns {
        let middle = |name| {
            let rows = Vec::from_iter(sources(name).filter_map(|source| Some(places.get(source)?.1)));
            (100 * rows.iter().sum::<usize>()).checked_div(rows.len()).unwrap_or(0)
        };
        let wanted = BTreeSet::from_iter(depths.iter().filter(|(_, own)| **own == column).map(|(name, _)| (middle(name), *name)));
        let mut free = 0;
        for (middle, name) in wanted {
            free = free.max(middle / 100) + 1;
            places.insert(name, (column, free - 1));
        }
    }
    let (below, across) = (places.values().map(|(_, row)| row + 2).max().unwrap_or(0), columns.max(LEAST_COLUMNS));
    places.extend(alone.into_iter().enumerate().map(|(at, name)| (name, (at % across, below + at / across))));
    places
}

pub(super) fn draw(overview: &Overview, chosen: Option<&str>) -> Markup {
    let graph = graph_of(overview, chosen);
    let places = arrange(&graph);
    let corner = |name: &str| (1 + places[name].0 * ACROSS, 1 + places[name].1 * DOWN);
    let (width, height) = places.keys().map(|name| corner(name)).fold((0, 0), |most, (x, y)| (most.0.max(x), most.1.max(y)));
    let line = |from: &str, to: &str| {
        let [(x1, y1), (x2, y2)] = [corner(from), corner(to)].map(|(x, y)| (x, y + HEIGHT / 2));
        let (x1, bend) = (x1 + WIDTH, (ACROSS - WIDTH) / 2);
        format!("M{x1} {y1}C{} {y1} {} {y2} {x2} {y2}", x1 + bend, x2.saturating_sub(bend))
    };
    let legend = [
        (State::Fresh, "up to date"),
        (State::Updating, "within its lag"),
        (State::Late, "late"),
        (State::Failed, "failed"),
        (State::Waiting, "waiting"),
        (State::Unwatched, "not refreshed here"),
    ];
    html! {
        section.graph.near[chosen.is_some()] {
            svg width=(width + WIDTH + 2) height=(height + HEIGHT + 2) role="group" aria-label="Tables, each after those that it reads" {
                @for (from, to, ()) in graph.all_edges() {
                    path.edge.chosen[[Some(from), Some(to)].contains(&chosen)] d=(line(from, to)) {}
                }
                @for (name, table) in overview.tables.iter().filter(|(name, _)| places.contains_key(name.as_str())) {
                    @let ((x, y), standing) = (corner(name), &table.standing);
                    a.node.(standing.state.class()).chosen[chosen == Some(name)].virtual[matches!(table.kind, Kind::View | Kind::Outside)]
                        href=(table.link()) transform={ "translate(" (x) " " (y) ")" } {
                        title { (name) }
                        rect width=(WIDTH) height=(HEIGHT) rx="5" {}
                        text.name x="9" y="17" { (shortened(name, LONGEST_NAME)) }
                        text.note x="9" y="32" { (table.size()) @if let Some(label) = standing.label() { " · " (label) } }
                    }
                }
            }
        }
        p.legend { @for (state, meaning) in legend { span.(state.class()) { (meaning) } } }
    }
}
