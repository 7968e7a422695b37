//! The manual's examples, but for its Rust and Python.

use std::mem::discriminant;

use serde_json::Value;

use super::page::{Block, Page};
use super::terminal::Terminal;
use crate::cli::Folder;
use crate::pipeline::example;

/// The pages whose commands need another program: the first has a test below, and the second one in `python/dbt`.
const WITH_OTHER_PROGRAMS: [&str; 2] = ["docs/guides/postgres.md", "docs/guides/dbt.md"];

fn shop() -> Folder {
    let folder = Folder::with(&[]);
    folder.shell([
        "execute 'CREATE TABLE shop.line (PRIMARY KEY (id)) AS SELECT 1 AS id, 7 AS product, 2 AS units, 31 AS day'",
        "execute \"CREATE TABLE shop.product (PRIMARY KEY (id)) AS SELECT 7 AS id, 'tea' AS category, 4 AS price\"",
    ]);
    folder
}

#[test]
fn the_commands_print_what_the_pages_show() {
    let pages = Page::all().into_iter().filter(|page| !WITH_OTHER_PROGRAMS.contains(&page.name.as_str()));
    let pages: Vec<_> = pages.filter(|page| page.text.contains("```console")).collect();
    assert!(pages.len() > 5);
    // A thread for each, so that one run reports every page that is wrong.
    std::thread::scope(|scope| {
        for page in &pages {
            scope.spawn(move || drop(Terminal::after(page)));
        }
    });
}

#[cfg(all(feature = "postgres", feature = "serve"))]
#[test]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
fn postgresql_to_a_dashboard() {
    let (server, page) = (crate::cluster::Cluster::new(), Page::read(WITH_OTHER_PROGRAMS[0]));
    let free = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [sql, http] = free.map(|listener| listener.local_addr().unwrap().to_string());
    let text = page.text.replace("127.0.0.1:5433", &sql).replace("127.0.0.1:8433", &http);
    let terminal = Terminal::after(&Page { text: text.replace("postgres://app@db/shop", &server.url()), ..page });
    let [total] = terminal.folder.shell(["query 'SELECT sum(total) FROM marts.by_region'"]);
    assert_eq!(total["rows"], serde_json::json!([[70015]]));
}

/// Whether some test runs the block, or it is no example.
fn is_accounted_for(page: &Page, block: &Block) -> bool {
    let named_in = |file: &str| Page::read(file).text.contains(page.name.trim_start_matches("src/"));
    let holds_it = |file: &str| {
        let source = Page::read(file).text;
        block.text.lines().all(|line| source.contains(line))
    };
    match block.language.as_str() {
        "console" => true,
        _ if block.file.is_some() => page.text.contains("```console"),
        "rust" | "rust,no_run" => ["src/lib.rs", "ballista/Cargo.toml"].into_iter().any(named_in),
        "rust,ignore" => holds_it("examples/pipeline/sales.rs"),
        "python" => named_in("python/tests/test_manual.py"),
        "yaml" => named_in("python/dbt/tests/test_projects.py"),
        "jsonc" => page.name == "docs/reference/json.md",
        "toml" => block.text.starts_with("[dependencies]") || holds_it("pond.toml"),
        "sh" => {
            block.text.lines().all(|line| line.starts_with("cargo ") || line.starts_with("pip "))
                || named_in("ballista/Cargo.toml")
        }
        language => language == "text",
    }
}

#[test]
fn no_example_goes_untested() {
    for page in Page::all() {
        for block in page.blocks() {
            assert!(is_accounted_for(&page, &block), "no test runs this block of {}:\n{}", page.name, block.text);
        }
    }
}

/// Whether a reply has each field of an example, with a value of the same type unless either is null.
fn has_fields(reply: &Value, example: &Value) -> bool {
    match (reply, example) {
        (Value::Object(reply), Value::Object(example)) if example.keys().all(|name| reply.contains_key(name)) => {
            example.iter().all(|(name, value)| has_fields(&reply[name], value))
        }
        (Value::Object(_), _) => false,
        (Value::Array(reply), Value::Array(example)) => {
            example.first().filter(|first| first.is_object()).is_none_or(|first| reply.iter().any(|item| has_fields(item, first)))
        }
        _ => reply.is_null() || example.is_null() || discriminant(reply) == discriminant(example),
    }
}

#[test]
fn the_json_replies() {
    let (folder, pipeline) = (shop(), Folder::with(&[]));
    assert!(pipeline.command(&example("pipeline")).args(["run", "reports"]).output().unwrap().status.success());
    let mut replies = folder.shell([
        "view marts.daily 'SELECT day, count(*) AS n FROM shop.line GROUP BY day'",
        "tables",
        "status",
        "objects",
        "graph",
        "query 'FROM marts.daily'",
        "changes marts.daily",
        "checkpoint",
        "check",
        "backup copy",
        "query 'FROM marts.absent'",
    ]);
    [replies[3]] = pipeline.shell(["objects"]);
    let block = Page::read("docs/reference/json.md").first("jsonc");
    let text: String = block.lines().filter(|line| !line.starts_with("//")).collect();
    let examples: Vec<Value> = serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect();
    assert_eq!(examples.len(), replies.len());
    for (reply, example) in replies.iter().zip(&examples) {
        assert!(has_fields(reply, example), "{reply} is not like {example}");
    }
}
