//! `graph`: which tables are made from which.

use std::collections::{BTreeMap, BTreeSet};

use super::arguments::GraphFormat;
use super::reply::Reply;
use crate::{Reference, TableInfo};

pub(super) fn reply(tables: Vec<TableInfo>, format: GraphFormat) -> Reply {
    let named = |info: TableInfo| (Reference { pond: Some(info.pond), table: info.table }.to_string(), info.reads);
    let reads = tables.into_iter().map(named).collect();
    let graph = draw(&reads, format);
    Reply::Shown(graph.clone(), serde_json::json!({"reads": reads, "graph": graph}))
}

/// `tables` maps each table to those that it reads.
fn draw(tables: &BTreeMap<String, Vec<String>>, format: GraphFormat) -> String {
    // Nodes go by number, so that a name is only ever a quoted label.
    let names = Vec::from_iter(tables.keys().chain(tables.values().flatten()).collect::<BTreeSet<_>>());
    let number = |name: &String| names.partition_point(|other| *other < name);
    let edges = tables.iter().flat_map(|(table, reads)| reads.iter().map(move |read| (number(read), number(table))));
    let nodes = names.iter().enumerate();
    let lines: Vec<String> = match format {
        GraphFormat::Text => {
            let line = |(table, reads): (&String, &Vec<String>)| match reads.is_empty() {
                true => table.clone(),
                false => format!("{table} <- {}", reads.join(", ")),
            };
            tables.iter().map(line).collect()
        }
        GraphFormat::Mermaid => {
            let nodes = nodes.map(|(number, name)| format!("  t{number}[\"{}\"]", with_entities(name)));
            let edges = edges.map(|(from, to)| format!("  t{from} --> t{to}"));
            ["flowchart LR".to_owned()].into_iter().chain(nodes).chain(edges).collect()
        }
        GraphFormat::Dot => {
            // A table's name holds no backslash.
            let nodes = nodes.map(|(number, name)| format!("  t{number} [label=\"{}\"];", name.replace('"', "\\\"")));
            let edges = edges.map(|(from, to)| format!("  t{from} -> t{to};"));
            ["digraph {\n  rankdir=LR;".to_owned()].into_iter().chain(nodes).chain(edges).chain(["}".to_owned()]).collect()
        }
    };
    lines.join("\n")
}

/// Mermaid reads quotes, HTML and Markdown in a label.
fn with_entities(name: &str) -> String {
    name.chars()
        .map(|c| if c.is_alphanumeric() || "._- ".contains(c) { c.into() } else { format!("#{};", u32::from(c)) })
        .collect()
}
