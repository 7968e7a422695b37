//! What a command answers: a table for people, or a line of JSON for programs.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use chrono::{DateTime, SecondsFormat, Utc};
use serde::Serialize;
use serde_json::{Value, json};

use super::import::Imported;
use super::summary::summarised;
use crate::{Error, ObjectInfo, PondStatus, Report, Result, TableInfo, json_rows};

pub(super) enum Reply {
    Run(Box<Report>),
    Imported(Box<Imported>),
    Hydrated(Vec<Report>),
    Refreshed(Vec<Report>),
    History(Vec<Report>),
    Status(Vec<PondStatus>),
    Tables(Vec<TableInfo>),
    Objects(Vec<ObjectInfo>),
    /// The part of an [answer with rows](super::rows::Answer) that is yet to be printed, and the error that cut it short.
    Rest(String, Option<Error>),
    /// As text, and as JSON.
    Shown(String, Value),
    /// A reply with warnings, such as one for each pond that a listing lacks.
    Partial(Box<Self>, Vec<String>),
    Exported {
        path: PathBuf,
        rows: usize,
        warnings: Vec<String>,
    },
    /// The rows have gone to standard output, where nothing else may follow them. Holds the warnings.
    Piped(Vec<String>),
    Help(String),
}

impl Reply {
    pub(super) fn run(report: Report) -> Self {
        Self::Run(report.into())
    }

    pub(super) fn report(report: impl Display + Serialize) -> Self {
        Self::Shown(report.to_string(), json!(report))
    }

    pub(super) fn warnings(&self) -> &[String] {
        match self {
            Self::Imported(imported) => &imported.warnings,
            Self::Exported { warnings, .. } | Self::Piped(warnings) | Self::Partial(_, warnings) => warnings,
            _ => &[],
        }
    }

    pub(super) fn text(&self) -> Result<String> {
        match self {
            Self::Run(report) => match &report.returned {
                Some(rows) if report.pond.is_empty() => grid(std::slice::from_ref(rows)),
                Some(rows) => Ok(format!("{}\n{report}", grid(std::slice::from_ref(rows))?)),
                None => Ok(summarised(std::slice::from_ref(report))),
            },
            Self::Imported(imported) => Ok(imported.to_string()),
            Self::Piped(_) => Ok(String::new()),
            Self::Hydrated(reports) if reports.is_empty() => Ok("the pond has no puddles".to_owned()),
            Self::Refreshed(reports) if reports.is_empty() => Ok("there is no materialized view".to_owned()),
            Self::Hydrated(reports) | Self::Refreshed(reports) => Ok(summarised(reports)),
            Self::Rest(rest, _) => Ok(rest.clone()),
            Self::Partial(listing, _) => listing.text(),
            Self::Shown(text, _) | Self::Help(text) => Ok(text.trim_end().to_owned()),
            Self::Exported { path, rows, .. } => Ok(format!("wrote {rows} rows to {}", path.display())),
            Self::Tables(tables) => listing(
                tables,
                &[
                    ("table", |info| format!("{}.{}", info.pond, info.table)),
                    ("kind", |info| info.kind.to_string()),
                    ("pk", |info| info.pk.as_deref().unwrap_or_default().join(", ")),
                    ("rows", |info| info.rows.to_string()),
                    ("version", |info| info.version.to_string()),
                    ("location", |info| info.location.clone()),
                ],
            ),
            Self::Objects(objects) => listing(
                objects,
                &[
                    ("pond", |info| info.pond.clone()),
                    ("object", |info| info.name.clone()),
                    ("kind", |info| if info.is_folder { "folder" } else { "file" }.to_owned()),
                    ("bytes", |info| info.bytes.to_string()),
                ],
            ),
            Self::Status(statuses) => listing(
                statuses,
                &[
                    ("pond", |status| status.pond.clone()),
                    ("version", |status| or_blank(&status.version)),
                    ("served", |status| if status.served { "yes" } else { "" }.to_owned()),
                    ("state", |status| status.state.to_string()),
                    ("fresh as of", |status| status.fresh.map(time).unwrap_or_default()),
                    ("last published", |status| status.published.map(time).unwrap_or_default()),
                    ("error", |status| or_blank(&status.cause)),
                ],
            ),
            Self::History(runs) => listing(
                runs,
                &[
                    ("time", |run| time(run.f)),
                    ("run", |run| or_blank(&run.run)),
                    ("version", |run| or_blank(&run.version)),
                    ("status", |run| run.status.to_string()),
                    ("added", |run| run.writes.iter().map(|write| write.added).sum::<u64>().to_string()),
                    ("retracted", |run| run.writes.iter().map(|write| write.retracted).sum::<u64>().to_string()),
                    ("ms", |run| format!("{:.1}", run.elapsed.as_secs_f64() * 1000.0)),
                    ("error", |run| or_blank(&run.cause)),
                ],
            ),
        }
    }

    pub(super) fn json(&self) -> Result<String> {
        Ok(match self {
            Self::Run(report) if let Some(rows) = &report.returned => {
                let names = Vec::from_iter(rows.schema_ref().fields().iter().map(|field| field.name()));
                format!(
                    r#"{{"columns":{},"rows":[{}],{}"#,
                    json!(names),
                    json_rows(rows)?.join(","),
                    &json!(report).to_string()[1..]
                )
            }
            Self::Run(report) => json!(report).to_string(),
            Self::Imported(imported) => json!(imported).to_string(),
            Self::Piped(_) => String::new(),
            Self::Shown(_, json) => json.to_string(),
            Self::Hydrated(runs) | Self::Refreshed(runs) | Self::History(runs) => json!({"runs": runs}).to_string(),
            Self::Status(statuses) => json!({"ponds": statuses}).to_string(),
            Self::Objects(objects) => json!({"objects": objects}).to_string(),
            Self::Tables(tables) => json!({"tables": tables}).to_string(),
            Self::Exported { path, rows, warnings } => {
                json!({"output": path.display().to_string(), "rows": rows, "warnings": warnings}).to_string()
            }
            Self::Help(text) => json!({"help": text}).to_string(),
            Self::Partial(listing, warnings) => format!(r#"{{"warnings":{},{}"#, json!(warnings), &listing.json()?[1..]),
            Self::Rest(rest, None) => format!("{rest}}}"),
            Self::Rest(rest, Some(error)) => format!(r#"{rest},"error":{}}}"#, json_of(error)),
        })
    }
}

pub(super) fn grid(batches: &[RecordBatch]) -> Result<String> {
    Ok(pretty_format_batches_with_options(batches, &FormatOptions::new().with_null("NULL"))?.to_string())
}

pub(super) fn json_of(error: &Error) -> Value {
    json!({"kind": error.kind(), "message": error.to_string()})
}

/// A heading, and an item's cell under it.
type ListColumn<T> = (&'static str, fn(&T) -> String);

fn listing<T>(items: &[T], columns: &[ListColumn<T>]) -> Result<String> {
    let cells =
        |(heading, cell): &ListColumn<T>| (*heading, Arc::new(StringArray::from_iter_values(items.iter().map(cell))) as ArrayRef);
    grid(&[RecordBatch::try_from_iter(columns.iter().map(cells))?])
}

fn or_blank(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}
