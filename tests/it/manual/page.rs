//! The repository's Markdown pages, and what they hold.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub(super) const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub(super) struct Page {
    /// From the repository's root.
    pub(super) name: String,
    pub(super) text: String,
}

pub(super) struct Block {
    pub(super) language: String,
    pub(super) text: String,
    /// Where the reader is to save it. The paragraph above says so by ending in a path, as code, and a colon.
    pub(super) file: Option<String>,
}

impl Page {
    pub(super) fn read(name: &str) -> Self {
        let text = std::fs::read_to_string(Path::new(REPOSITORY).join(name)).unwrap_or_else(|error| panic!("{name}: {error}"));
        Self { name: name.to_owned(), text: text.replace("\r\n", "\n") }
    }

    pub(super) fn all() -> Vec<Self> {
        let patterns = ["*.md", "docs/**/*.md", "src/*.md", "python/README.md", "python/dbt/README.md"];
        let root = glob::Pattern::escape(REPOSITORY);
        let paths = patterns.iter().flat_map(|pattern| glob::glob(&format!("{root}/{pattern}")).unwrap().map(Result::unwrap));
        paths.map(|path| Self::read(&path.strip_prefix(REPOSITORY).unwrap().to_str().unwrap().replace('\\', "/"))).collect()
    }

    pub(super) fn path(&self) -> PathBuf {
        Path::new(REPOSITORY).join(&self.name)
    }

    pub(super) fn events(&self) -> Vec<Event<'_>> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES).collect()
    }

    pub(super) fn blocks(&self) -> Vec<Block> {
        let events = self.events();
        let block = |at: usize| {
            let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = &events[at] else { return None };
            let file = match &events[..at] {
                [.., Event::Code(path), Event::Text(colon), Event::End(TagEnd::Paragraph)] if &**colon == ":" => {
                    Path::new(&**path).extension().map(|_| path.to_string())
                }
                _ => None,
            };
            Some(Block { language: language.to_string(), text: text_until_end(&events[at + 1..], TagEnd::CodeBlock), file })
        };
        (0..events.len()).filter_map(block).collect()
    }

    pub(super) fn first(&self, language: &str) -> String {
        self.blocks().into_iter().find(|block| block.language == language).unwrap().text
    }
}

pub(super) fn text_until_end(events: &[Event<'_>], end: TagEnd) -> String {
    let inside = events.iter().take_while(|event| **event != Event::End(end));
    inside.filter_map(|event| if let Event::Text(text) | Event::Code(text) = event { Some(&**text) } else { None }).collect()
}
