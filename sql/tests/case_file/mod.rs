//! Reads the files in `cases/`. Each holds blocks with an empty line between them: comments, a statement, and what it gives.
//!
//! | Line | Means |
//! |---|---|
//! | `= a \| b` | A row, with each value as PostgreSQL's cast to text spells it |
//! | `> a \| b` | The same, where the rows' order counts |
//! | `(no rows)` | That |
//! | `! words` | An error, which has these words if there are any |
//! | `-- DuckDB` | PostgreSQL refuses the statement, and the answer is DuckDB's. All other answers are PostgreSQL's. |
//! | `-- Millpond` | The answer is one of the dialect's exceptions |
//! | `-- Metrics` | The answer rests on the main crate's exact aggregates, so only its tests run the statement |
//!
//! `CREATE TABLE name AS query` makes a table for the rest of its file. `CASES=time` runs only that file.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType;

/// What no message may show.
const INTERNALS: [&str; 8] =
    ["nternal error", "panicked", "Ident {", "Span(", "Did you mean", "did you mean", "bug in", "Field {"];

pub(crate) struct Case {
    pub(crate) place: String,
    pub(crate) sql: String,
    expected: Vec<String>,
}

/// Each file's cases. `package` is the folder of `millpond-sql`.
pub(crate) fn all(package: &str, has_metrics: bool) -> Vec<Vec<Case>> {
    let only = std::env::var("CASES").unwrap_or_default();
    let mut paths =
        Vec::from_iter(std::fs::read_dir(format!("{package}/tests/cases")).unwrap().map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.file_name().unwrap().to_string_lossy().contains(&only));
    paths.sort();
    assert!(!paths.is_empty());
    let cases = |path: &std::path::PathBuf| {
        let (text, mut number) = (std::fs::read_to_string(path).unwrap(), 1);
        let mut case = |block: &str| {
            let place = format!("{}:{number}", path.file_name().unwrap().display());
            number += block.lines().count() + 1;
            let is_expected = |line: &&str| line.starts_with(['=', '>', '!']) || *line == "(no rows)";
            let (expected, sql): (Vec<_>, Vec<_>) = block.lines().filter(|line| !line.starts_with("--")).partition(is_expected);
            let expected = expected.into_iter().map(|line| line.trim_end().to_owned()).collect();
            Case { place, sql: sql.join("\n"), expected }
        };
        text.split("\n\n")
            .map(|block| (block, case(block)))
            .filter(|(block, _)| has_metrics || !block.contains("-- Metrics"))
            .map(|(_, case)| case)
            .filter(|case| !case.sql.is_empty())
            .collect()
    };
    paths.iter().map(cases).collect()
}

impl Case {
    /// The name and the query, if it makes a table.
    pub(crate) fn table(&self) -> Option<(&str, &str)> {
        let (name, rest) = self.sql.strip_prefix("CREATE TABLE ")?.split_once(" AS")?;
        Some((name.trim_matches('"'), rest))
    }

    /// What is wrong with a result, if anything is.
    pub(crate) fn fault(&self, result: Result<Vec<RecordBatch>, String>) -> Option<String> {
        self.fault_of(result, self.expected.first().is_some_and(|line| line.starts_with('>')))
    }

    pub(crate) fn fault_of(&self, result: Result<Vec<RecordBatch>, String>, order_counts: bool) -> Option<String> {
        let (mut wanted, mut got) =
            (Vec::from_iter(self.expected.iter().filter_map(|line| line.strip_prefix(['=', '>'])).map(str::to_owned)), vec![]);
        let words = self.expected.first().and_then(|line| line.strip_prefix('!')).map(str::trim);
        match (&result, words) {
            (Err(error), Some(words)) if error.contains(words) && !INTERNALS.iter().any(|inner| error.contains(inner)) => {
                return None;
            }
            (Err(error), _) => got.push(format!(" ! {error}")),
            (Ok(batches), _) => got.extend(batches.iter().flat_map(lines)),
        }
        if !order_counts {
            got.sort();
            wanted.sort();
        }
        (words.is_some() || got != wanted).then(|| {
            format!(
                "{}: {}\n  wanted {:?}\n     got {got:?}",
                self.place,
                self.sql,
                if words.is_some() { &self.expected } else { &wanted }
            )
        })
    }
}

fn lines(batch: &RecordBatch) -> Vec<String> {
    let columns = Vec::from_iter(batch.columns().iter().map(|column| millpond_sql::convert(column, &DataType::Utf8).unwrap()));
    let line = |row| {
        let values = columns.iter().map(|column| column.as_string::<i32>().iter().nth(row).flatten().unwrap_or("NULL"));
        format!(" {}", Vec::from_iter(values).join(" | ")).trim_end().to_owned()
    };
    (0..batch.num_rows()).map(line).collect()
}
