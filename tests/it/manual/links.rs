//! Every link leads to a file of the repository, and to a heading that the file has.

use std::collections::BTreeSet;
use std::path::Path;

use pulldown_cmark::{Event, Tag, TagEnd};

use super::page::{Page, REPOSITORY, text_until_end};

fn links(page: &Page) -> Vec<String> {
    let target = |event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url.to_string()),
        _ => None,
    };
    page.events().into_iter().filter_map(target).collect()
}

/// As GitHub derives them from the headings.
fn anchors(page: &Page) -> Vec<String> {
    let events = page.events();
    let anchor = |at: usize| {
        let Event::Start(Tag::Heading { level, .. }) = events[at] else { return None };
        let heading = text_until_end(&events[at..], TagEnd::Heading(level)).to_lowercase().replace(' ', "-");
        Some(heading.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect())
    };
    (0..events.len()).filter_map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let pages = Page::all();
    let leads_somewhere = |from: &Page, link: &str| {
        let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
        let path = if path.is_empty() { from.path() } else { from.path().with_file_name(path) };
        let Ok(path) = path.canonicalize() else { return false };
        let has_anchor = |to: &Page| to.path().canonicalize().unwrap() == path && anchors(to).iter().any(|own| own == anchor);
        anchor.is_empty() || pages.iter().any(has_anchor)
    };
    // rustdoc checks the links of the page in `src`, which name items.
    let all: Vec<_> = (pages.iter().filter(|page| !page.name.starts_with("src/")))
        .flat_map(|page| links(page).into_iter().map(move |link| (page, link)))
        .filter(|(_, link)| !link.starts_with("https://"))
        .collect();
    let broken: Vec<_> =
        all.iter().filter(|(page, link)| !leads_somewhere(page, link)).map(|(page, link)| (&page.name, link)).collect();
    assert!(broken.is_empty() && all.len() > 100, "{broken:#?}");
}

#[test]
fn the_index_lists_every_page() {
    let listed: BTreeSet<_> = links(&Page::read("docs/README.md")).iter().map(|link| format!("docs/{link}")).collect();
    let pages = Page::all().into_iter().map(|page| page.name).filter(|name| name.starts_with("docs/"));
    assert_eq!(pages.filter(|name| !listed.contains(name)).collect::<Vec<_>>(), ["docs/README.md"]);
}

#[test]
fn the_pages_that_comments_name_exist() {
    let root = glob::Pattern::escape(REPOSITORY);
    let patterns = ["src/**/*.rs", "src/*.md", "examples/**/*.rs", "*/src/*.rs", "scripts/*", "python/**/README.md"];
    let mut named = 0;
    for file in patterns.iter().flat_map(|pattern| glob::glob(&format!("{root}/{pattern}")).unwrap().map(Result::unwrap)) {
        let text = std::fs::read_to_string(&file).unwrap();
        for page in text.split([' ', '`', '\n']).filter(|word| word.starts_with("docs/") && word.contains(".md")) {
            let page = page.trim_end_matches(['.', ',']);
            assert!(Path::new(REPOSITORY).join(page).exists(), "{} names {page}", file.display());
            named += 1;
        }
    }
    assert!(named > 0);
}
