//! `import`: files into a table.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use tempfile::{NamedTempFile, TempPath};

use super::print::mistake;
use super::reply::Reply;
use super::writes::{Import, ModeFlag, TextFlags};
use crate::{Catchment, ColumnInfo, ErrorKind, Files, Pond, Reference, Report, Result, Write};

const MOST_WARNINGS: usize = 50;

#[derive(Serialize)]
pub(super) struct Imported {
    #[serde(flatten)]
    report: Report,
    /// Every column if the import created the table, and otherwise those whose types it set or changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<ColumnInfo>,
    pub(super) warnings: Vec<String>,
}

impl fmt::Display for Imported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.report)?;
        self.columns.iter().try_for_each(|ColumnInfo { name, sql_type, .. }| {
            write!(formatter, "\n  column {name}: {}", sql_type.as_deref().unwrap_or("no type yet"))
        })
    }
}

impl Import {
    pub(super) fn reads_standard_input(&self) -> bool {
        self.files.iter().any(|path| path.as_os_str() == "-")
    }
}

pub(super) async fn import(catchment: &Catchment, arguments: Import) -> Result<Reply> {
    let (pond, _) = Reference::qualified(&arguments.table)?;
    let piped = if arguments.reads_standard_input() { Some(copy_of_standard_input().await?) } else { None };
    let ((columns, warnings), mut report) =
        catchment.transaction_with_report(&pond, move |pond| write(pond, arguments, piped)).await?;
    report.writes.iter_mut().for_each(|write| write.warning = None);
    Ok(Reply::Imported(Box::new(Imported { report, columns, warnings })))
}

/// Standard input is copied to a file, since text may be read twice, and a run that loses a race starts again.
async fn copy_of_standard_input() -> Result<Arc<TempPath>> {
    // The path stays with this task, so that Ctrl-C deletes the file though the read goes on.
    let (mut file, path) = NamedTempFile::new()?.into_parts();
    tokio::task::spawn_blocking(move || std::io::copy(&mut std::io::stdin().lock(), &mut file))
        .await
        .map_err(std::io::Error::from)??;
    Ok(Arc::new(path))
}

async fn stored_columns(pond: &Pond, table: &str) -> Result<Option<Vec<ColumnInfo>>> {
    match pond.columns(table).await {
        Err(error) if error.kind() == ErrorKind::Missing => Ok(None),
        columns => columns.map(Some),
    }
}

async fn write(pond: Pond, import: Import, piped: Option<Arc<TempPath>>) -> Result<(Vec<ColumnInfo>, Vec<String>)> {
    let (table, mut options) = (&import.table, import.options.into_options());
    (options.latest_by, options.delete_when) = (import.latest_by, import.delete_when.map(Into::into));
    let before = stored_columns(&pond, table).await?;
    let mode = match import.mode {
        Some(mode) => mode,
        _ if before.is_some() => {
            return Err(mistake(format!(
                "{table} exists, so choose --mode upsert, merge, append or overwrite: a guess could delete rows"
            )));
        }
        _ if options.latest_by.is_some() || options.delete_when.is_some() => ModeFlag::Upsert,
        _ if import.new_files_only && options.pk.is_some() => ModeFlag::Upsert,
        _ if import.new_files_only => ModeFlag::Append,
        _ if options.pk.is_some() || options.keyless.is_some() => ModeFlag::Merge,
        _ => ModeFlag::Overwrite,
    };
    let mut rows = import.files[1..].iter().fold(pond.read_files(&import.files[0]), Files::and);
    rows = piped.iter().fold(read_as(rows, import.text)?, |rows, copy| rows.standard_input(&**copy));
    rows = if import.new_files_only { rows.new_files_only() } else { rows };
    rows = if import.allow_empty { rows.allow_empty() } else { rows };
    let write = match mode {
        ModeFlag::Overwrite => pond.write_table(table, rows),
        ModeFlag::Append => pond.append_table(table, rows),
        ModeFlag::Merge => pond.merge_table(table, rows),
        ModeFlag::Upsert => pond.upsert(table, rows),
        ModeFlag::Zset => pond.apply_zset(table, rows),
    };
    let write = import.within.into_iter().fold(write.options(options).fail_on_conflict(import.fail_on_conflict), Write::within);
    let mut warnings = if import.add_columns { write.add_columns() } else { write }.await?.warnings().to_vec();

    let mut after = stored_columns(&pond, table).await?.unwrap_or_default();
    // A file's header is easily wrong, so warn of each column that was lost, or gained without `--add-columns`.
    let mut only_in = |own: &[ColumnInfo], other: &[ColumnInfo], verb: &str| {
        let is_lacking = |own: &&ColumnInfo| !other.iter().any(|other| other.name.to_lowercase() == own.name.to_lowercase());
        warnings.extend(own.iter().filter(is_lacking).map(|column| format!("{table} has {verb} the column {}", column.name)));
    };
    before.iter().for_each(|before| only_in(before, &after, "lost"));
    before.iter().filter(|_| !import.add_columns).for_each(|before| only_in(&after, before, "gained"));
    after.retain(|column| !before.iter().flatten().any(|old| old == column));
    warnings.truncate(MOST_WARNINGS);
    Ok((after, warnings))
}

fn read_as(mut files: Files, options: TextFlags) -> Result<Files> {
    files = options.separator.into_iter().fold(files, Files::separator);
    files = options.escape.into_iter().fold(files, Files::escape);
    files = options.encoding.into_iter().fold(files, Files::encoding);
    files = options.null_text.into_iter().fold(files, Files::null_text);
    files = options.date_format.into_iter().fold(files, Files::date_format);
    files = options.thousands.into_iter().fold(files, Files::thousands).skip_rows(options.skip_rows);
    files = options.skip_footer.into_iter().fold(files, Files::skip_footer);
    files = if options.no_quotes { files.no_quotes() } else { files };
    files = if options.decimal_comma { files.decimal_comma() } else { files };
    files = if options.header { files.header() } else { files };
    files = if options.no_header { files.no_header() } else { files };
    files = options.columns.into_iter().fold(files, Files::columns);
    let typed = |files: Files, (name, sql): &(String, String)| {
        files.sql_type(name, sql).map_err(|error| error.within(format_args!("--type {name}")))
    };
    options.types.iter().try_fold(files, typed)
}
