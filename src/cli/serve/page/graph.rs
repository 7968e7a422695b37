//! The graph of tables, from left to right.
//!
//! A table's column is one further than that of anything it reads. Each column is sorted by the mean height of its tables' sources,
//! and then of their readers, a few times over, which uncrosses most lines. Tables that are joined to no other go in a grid below.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Reversed, Walker};

use super::overview::{Kind, Overview};
use super::shortened;
use crate::cli::serve::health::State;

const WIDTH: usize = 192;
const HEIGHT: usize = 40;
const ACROSS: usize = WIDTH + 64;
const DOWN: usize = HEIGHT + 10;
/// Room for the thickest outline.
const MARGIN: usize = 2;
const LONGEST_NAME: usize = 24;
const SWEEPS: usize = 5;
const LEAST_COLUMNS: usize = 4;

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

/// The top left corner of each table.
fn arrange<'a>(graph: &Graph<'a>) -> BTreeMap<&'a str, (usize, usize)> {
    let is_alone = |name: &&str| graph.neighbors_directed(name, Incoming).chain(graph.neighbors(name)).next().is_none();
    let (mut depths, mut columns) = (BTreeMap::<&str, usize>::new(), Vec::<Vec<&str>>::new());
    // Tables that are written directly can read each other in a circle.
    for name in tarjan_scc(graph).into_iter().rev().flatten().filter(|name| !is_alone(name)) {
        let depth =
            graph.neighbors_directed(name, Incoming).filter_map(|source| Some(depths.get(source)? + 1)).max().unwrap_or(0);
        depths.insert(name, depth);
        columns.resize(columns.len().max(depth + 1), vec![]);
        columns[depth].push(name);
    }
    let (tallest, mut corners) = (columns.iter().map(Vec::len).max().unwrap_or(0), BTreeMap::<&str, (usize, usize)>::new());
    for side in [Incoming, Outgoing].into_iter().cycle().take(SWEEPS) {
        for step in 0..columns.len() {
            let at = if side == Incoming { step } else { columns.len() - 1 - step };
            let height = |name: &str| corners.get(name).map(|(_, y)| *y);
            columns[at].sort_by_cached_key(|name| {
                let heights = Vec::from_iter(graph.neighbors_directed(name, side).filter_map(height));
                (heights.iter().sum::<usize>().checked_div(heights.len()).or(height(name)), *name)
            });
            let top = (tallest - columns[at].len()) * DOWN / 2;
            corners.extend(columns[at].iter().enumerate().map(|(row, name)| (*name, (at * ACROSS, top + row * DOWN))));
        }
    }
    let (below, across) = (if tallest == 0 { 0 } else { tallest * DOWN + HEIGHT }, columns.len().max(LEAST_COLUMNS));
    let alone = BTreeSet::from_iter(graph.nodes().filter(is_alone)).into_iter().enumerate();
    corners.extend(alone.map(|(at, name)| (name, (at % across * ACROSS, below + at / across * DOWN))));
    corners
}

pub(super) fn draw(overview: &Overview, chosen: Option<&str>) -> Markup {
    let graph = graph_of(overview, chosen);
    let places = arrange(&graph);
    let corner = |name: &str| (MARGIN + places[name].0, MARGIN + places[name].1);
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
            svg width=(width + WIDTH + MARGIN) height=(height + HEIGHT + MARGIN) role="group" aria-label="Tables, each after those that it reads" {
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
