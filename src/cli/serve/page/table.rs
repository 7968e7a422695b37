//! All that the page says of one table.

use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType;
use maud::{Markup, html};

use super::overview::{Kind, Table};
use super::runs::{Histories, Runs};
use super::{count, shortened};
use crate::cli::print::mistake;
use crate::cli::serve::Server;
use crate::{Catchment, Derivation, OperatorReport, Result, cast};

const FIRST_ROWS: usize = 10;
const LONGEST_VALUE: usize = 120;
/// A view that stores no rows may take any time to give its first.
const LONGEST_QUERY: Duration = Duration::from_secs(2);

pub(super) async fn show(server: &Server, histories: &Histories, table: &Table) -> Result<Markup> {
    let (catchment, name, standing) = (&server.catchment, table.reference.to_string(), &table.standing);
    if table.kind == Kind::Outside {
        return Ok(html! { h1 { (name) } p.quiet { "It is read, but is not a table of this catchment." } });
    }
    let Derivation { sql, operators, .. } = catchment.derivation(&name).await?;
    let runs =
        Runs::of(&histories.of(catchment, table.reference.pond.as_deref().unwrap_or_default()).await?, &table.reference.table);
    let kind = match table.kind {
        Kind::View => None,
        Kind::MaterializedView => Some("materialized view".to_owned()),
        _ => table.stored.as_ref().map(|stored| format!("{} table", stored.kind)),
    };
    let (columns, rows) = (rows_of(catchment, "DESCRIBE $1.$2", table).await, format!("SELECT * FROM $1.$2 LIMIT {FIRST_ROWS}"));
    let rows = rows_of(catchment, &rows, table).await;
    Ok(html! {
        h1 { (name) @if let Some(label) = standing.label() { span.badge.(standing.state.class()) { (label) } } }
        p.quiet { @if let Some(kind) = kind { (kind) " · " } span #size { (table.size()) } }
        section.problems { @if let Some(cause) = &standing.cause { p.problem.(standing.state.class()) { (cause) } } }
        div.cards {
            @if table.kind != Kind::View { section #runs { h2 { "Recent runs" } (runs.show(server.health.failures_of(&name))) } }
            @if let Some(sql) = sql { section #sql { h2 { "SQL" } pre { (sql) } } }
            @if operators.is_some() || !runs.last_costs().is_empty() {
                section #operators .wide {
                    h2 { "Operators, with what each read in the last run" }
                    @if let Some(Err(error)) = &operators { p.problem { (error) } }
                    (costs(operators.and_then(Result::ok).as_deref().unwrap_or_default(), runs.last_costs()))
                }
            }
            section #columns { h2 { "Columns" } (columns) }
            section #rows { h2 { "First rows" } (rows) }
        }
    })
}

/// An error is shown in place of the rows.
async fn rows_of(catchment: &Catchment, sql: &str, table: &Table) -> Markup {
    let (pond, name) = (table.reference.pond.clone().unwrap_or_default(), &table.reference.table);
    let rows = async {
        let frame = catchment.query(sql).bind_identifier(pond).bind_identifier(name).await?;
        let fields = frame.schema().fields().clone();
        let as_text = |batch: &RecordBatch| batch.columns().iter().map(|values| cast(values, &DataType::Utf8)).collect();
        let batches: Vec<Vec<_>> = frame.collect().await?.iter().map(as_text).collect::<Result<_>>()?;
        Ok(html! { div.scrolls { table {
            tr { @for field in &fields { th.number[field.data_type().is_numeric()] { (field.name()) } } }
            @for columns in &batches { @for row in 0..columns.first().map_or(0, |values| values.len()) {
                tr { @for (values, field) in columns.iter().zip(&fields) {
                    td.number[field.data_type().is_numeric()].null[values.is_null(row)] {
                        @if values.is_valid(row) { (shortened(values.as_string::<i32>().value(row), LONGEST_VALUE)) }
                    }
                } }
            } }
        } } })
    };
    let rows = tokio::time::timeout(LONGEST_QUERY, rows).await.unwrap_or_else(|_| Err(mistake("They take too long to compute.")));
    rows.unwrap_or_else(|error| html! { p.problem { (error) } })
}

/// The lines of an `explain`, each with the report of its operator. The work that is no operator's comes after them.
fn costs(explained: &str, reports: &[OperatorReport]) -> Markup {
    let mut unmatched = Vec::from_iter(reports);
    let mut lines = Vec::from_iter(explained.lines().map(|line| {
        let is_its = |report: &&OperatorReport| line.trim_start().starts_with(report.operator.trim_end_matches('…'));
        let longest = unmatched.iter().enumerate().filter(|(_, own)| is_its(own)).max_by_key(|(_, own)| own.operator.len());
        (line, longest.map(|(at, _)| at).map(|at| unmatched.remove(at)))
    }));
    lines.extend(unmatched.into_iter().map(|report| (report.operator.as_str(), Some(report))));
    html! { div.scrolls { table {
        tr { th { "operator" } @for name in ["rows read", "rows decoded", "bytes read"] { th.number { (name) } } }
        @for (line, report) in lines {
            tr {
                td.operator { (line) }
                @for number in report.map_or([0; 3], |own| [own.rows_read, own.rows_decoded, own.bytes_read]) {
                    td.number.quiet[number == 0] { (count(number)) }
                }
            }
        }
    } } }
}
