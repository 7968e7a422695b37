//! The manual's examples, but for its Rust, which runs as doctests.

use std::mem::discriminant;
use std::path::Path;

use millpond::{Catchment, Pond, PondCode, Ripple};
use serde_json::Value;

use crate::cli::Folder;
use crate::pipeline::example;

fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = page.replace("\r\n", "\n");
    page.split(&format!("```{language}\n")).skip(1).map(|block| block.split("```").next().unwrap().to_owned()).collect()
}

/// Each file that the page's sessions show is written, and each command prints what they show. Returns how many it ran.
fn walk_in(folder: &Folder, page: &str) -> usize {
    let (sessions, mut commands) = (format!("\n{}", blocks(page, "console").concat()), 0);
    for step in sessions.split("\n$ ").skip(1) {
        let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
        let words = shlex::split(line).unwrap();
        let program = match words[0].as_str() {
            "cat" => {
                folder.write(&words[1], &format!("{}\n", shown.trim_end()));
                continue;
            }
            "millpond" => Path::new(env!("CARGO_BIN_EXE_millpond")).to_owned(),
            "psql" => "psql".into(),
            name => example(name),
        };
        let output = folder.command(&program).args(&words[1..]).output().unwrap();
        assert_eq!(output.status.success(), !shown.contains(" error: "), "{line}: {output:?}");
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        shown.split(['…', '\n']).fold(printed.as_str(), |rest, piece| {
            rest.split_once(piece).unwrap_or_else(|| panic!("{line} did not print {piece:?}:\n{printed}")).1
        });
        commands += 1;
    }
    commands
}

fn walk(page: &str) -> usize {
    walk_in(&Folder::with(&[]), page)
}

fn shop() -> Folder {
    let folder = Folder::with(&[]);
    folder.shell([
        "execute 'CREATE TABLE shop.line (PRIMARY KEY (id)) AS SELECT 1 AS id, 7 AS product, 2 AS units, 31 AS day'",
        "execute \"CREATE TABLE shop.product (PRIMARY KEY (id)) AS SELECT 7 AS id, 'tea' AS category, 4 AS price\"",
    ]);
    folder
}

#[test]
fn a_table_fed_by_change_events() {
    assert_eq!(walk(include_str!("../../docs/jobs/events.md")), 4);
}

#[test]
fn a_nightly_drop_of_csv_files() {
    assert_eq!(walk(include_str!("../../docs/jobs/csv.md")), 7);
}

#[test]
fn sql_models_over_outside_tables() {
    assert_eq!(walk(include_str!("../../docs/jobs/models.md")), 5);
}

#[cfg(feature = "postgres")]
#[test]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
fn a_view_over_a_postgresql_table() {
    let server = crate::cluster::Cluster::new();
    assert_eq!(walk(&include_str!("../../docs/jobs/postgres.md").replace("postgres://app@db/shop", &server.url())), 9);
}

#[test]
fn a_pipeline_of_three_ponds() {
    let (folder, page) = (Folder::with(&[]), include_str!("../../docs/pipeline.md"));
    assert_eq!(walk_in(&folder, page), 12);
    let object = std::fs::read_to_string(folder.0.path().join("revenue.md")).unwrap();
    assert_eq!(object, "# Revenue by category\n\n- tea: 300\n- cake: 90\n");
    let source = include_str!("../../examples/pipeline/sales.rs");
    assert!(blocks(page, "rust,ignore")[0].lines().all(|line| source.contains(line)));
}

#[test]
fn a_broken_condition_and_an_explained_query() {
    assert_eq!(walk(include_str!("../../docs/conditions.md")), 2);
    assert_eq!(walk_in(&shop(), include_str!("../../docs/sql.md")), 1);
}

#[test]
fn a_plan() {
    let folder = shop();
    folder.write("plan.json", &blocks(include_str!("../../docs/cli.md"), "json")[0]);
    let [_, daily] = folder.shell(["run plan.json", "query 'FROM marts.daily'"]);
    assert_eq!(daily["rows"], serde_json::json!([[31, 8]]));
}

#[tokio::test]
async fn the_manifests() {
    let [whole, tables] = &blocks(include_str!("../../docs/ponds.md"), "toml")[..] else { panic!("there are two") };
    let idle = Ripple::new("idle", |_: Pond| async { millpond::Result::<()>::Ok(()) });
    Catchment::in_memory().deploy(PondCode::from_toml(whole).with_ripple(idle)).await.unwrap();
    assert_eq!(
        blocks(include_str!("../../README.md"), "toml")[1..],
        [include_str!("../../pond.toml").split_once("\n\n").unwrap().1]
    );

    let folder = shop();
    folder.write("m/pond.toml", &format!("[pond]\nname = 'm'\nversion = '1.0.0'\n[sources]\nshop = '1.0.0'\n{tables}"));
    folder.write("m/daily.sql", "SELECT day, count(*) AS n FROM shop.line GROUP BY day");
    folder.write("m/ledger.sql", "FROM shop.line");
    let [_, listed] = folder.shell(["run m", "tables"]);
    assert_eq!([&listed["tables"][0]["kind"], &listed["tables"][1]["kind"]], ["merge", "append"]);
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
    let block = &blocks(include_str!("../../docs/cli.md"), "jsonc")[0];
    let text: String = block.lines().filter(|line| !line.starts_with("//")).collect();
    let examples: Vec<Value> = serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect();
    assert_eq!(examples.len(), replies.len());
    for (reply, example) in replies.iter().zip(&examples) {
        assert!(has_fields(reply, example), "{reply} is not like {example}");
    }
}
