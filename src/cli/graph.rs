//! `graph`: which tables are made from which.

use std::collections::{BTreeMap, BTreeSet};

use super::arguments::GraphFormat;
use crate::TableInfo;
use crate::definition::Reference;

/// Each table, with those that it reads.
pub(super) struct Lineage(pub(super) BTreeMap<String, Vec<String>>);

impl Lineage {
    pub(super) fn of(tables: Vec<TableInfo>) -> Self {
        let named = |info: TableInfo| (Reference { pond: Some(info.pond), table: info.table }.to_string(), info.reads);
        Self(tables.into_iter().map(named).collect())
    }

    pub(super) fn draw(&self, format: GraphFormat) -> String {
        // Nodes go by number, so that a name is only ever a quoted label.
        let names = Vec::from_iter(self.0.keys().chain(self.0.values().flatten()).collect::<BTreeSet<_>>());
        let number = |name: &String| names.partition_point(|other| *other < name);
        let edges = self.0.iter().flat_map(|(table, reads)| reads.iter().map(move |read| (number(read), number(table))));
        let nodes = names.iter().enumerate();
        let lines: Vec<String> = match format {
            GraphFormat::Text => {
                let line = |(table, reads): (&String, &Vec<String>)| match reads.is_empty() {
                    true => table.clone(),
                    false => format!("{table} <- {}", reads.join(", ")),
                };
                self.0.iter().map(line).collect()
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
}

/// Mermaid reads quotes, HTML and Markdown in a label.
fn with_entities(name: &str) -> String {
    name.chars()
        .map(|c| if c.is_alphanumeric() || "._- ".contains(c) { c.into() } else { format!("#{};", u32::from(c)) })
        .collect()
}
