//! The page of options agrees with the command, with `pond.toml` and with the public API.

use std::collections::BTreeSet;

use millpond::Options;
use pulldown_cmark::{Event, Tag, TagEnd};

use super::page::Page;
use crate::cli::Folder;

/// What is set as code in one column of the table under a heading.
fn column(heading: &str, place: usize) -> Vec<String> {
    let whole = Page::read("docs/reference/options.md");
    let text = whole.text.split("\n## ").find(|section| section.starts_with(heading)).unwrap().to_owned();
    let (mut cell, mut spans) = (None, vec![]);
    for event in (Page { text, ..whole }).events() {
        match event {
            Event::Start(Tag::TableRow) => cell = Some(0),
            Event::End(TagEnd::TableRow) => cell = None,
            Event::End(TagEnd::TableCell) => cell = cell.map(|cell| cell + 1),
            Event::Code(code) if cell == Some(place) => spans.push(code.to_string()),
            _ => {}
        }
    }
    assert!(!spans.is_empty());
    spans
}

fn flags<'a>(lines: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
    let firsts = lines.filter_map(|line| line.split_whitespace().next());
    firsts.filter(|word| word.starts_with("--")).map(str::to_owned).collect()
}

#[test]
fn the_flags_are_those_of_the_commands() {
    let listed = ["Tables and views", "Reading files", "Catchments"].map(|heading| column(heading, 1)).concat();
    let folder = Folder::with(&[]);
    let help =
        ["import", "view", "checkpoint"].map(|command| String::from_utf8(folder.run(&[command, "--help"], "").stdout).unwrap());
    let (listed, real) = (flags(listed.iter().map(String::as_str)), flags(help.iter().flat_map(|help| help.lines())));
    assert_eq!(listed.difference(&real).collect::<Vec<_>>(), ["--cluster"], "only millpond-ballista has that");
    let page = Page::read("docs/reference/cli.md").text;
    let unlisted: Vec<_> = real.difference(&listed).filter(|flag| !page.contains(&format!("`{flag}"))).collect();
    assert!(unlisted.is_empty(), "{unlisted:?}");
}

#[test]
fn the_keys_are_those_of_a_models_options() {
    let listed = column("Tables and views", 2);
    let mut table: toml::Table = listed.join("\n").parse().unwrap();
    for key in ["kind", "p"] {
        table.remove(key).unwrap(); // They belong to the model's query, and not to its table.
    }
    table.clone().try_into::<Options>().unwrap();

    let refusal = toml::from_str::<Options>("absent = 1").unwrap_err();
    let known = refusal.message().split('`').skip(3).step_by(2);
    assert_eq!(known.filter(|key| !table.contains_key(*key)).collect::<Vec<_>>(), ["table"], "only a plan has that");
}

#[test]
fn the_methods_are_public() {
    let api = Page::read("api/millpond.txt").text;
    for call in ["Tables and views", "Reading files", "Ponds", "Catchments"].map(|heading| column(heading, 0)).concat() {
        let name = call.split('(').next().unwrap();
        assert!(["(", "<"].iter().any(|next| api.contains(&format!("::{name}{next}"))), "{call}");
    }
}
