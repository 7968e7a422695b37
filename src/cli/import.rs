//! `import`: files into a table.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::Serialize;
use tempfile::{NamedTempFile, TempPath};

use super::reply::Reply;
use super::writes::{self, Import, TextOptions};
use crate::definition::{Expression, Reference};
use crate::error::{ErrorKind, Result, fail};
use crate::run::{Choices, Handling, KeyChoice, Mode, Warnings, columns_of};
use crate::storage::position_of;
use crate::task::blocking;
use crate::{Catchment, Files, Pond, Report};

#[derive(Serialize)]
pub(super) struct Imported {
    #[serde(flatten)]
    report: Report,
    /// All of a table that it has created, and else those whose types it has set or changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<Column>,
    pub(super) warnings: Vec<String>,
}

#[derive(Serialize)]
struct Column {
    name: String,
    /// `None` if it has none yet.
    #[serde(rename = "type")]
    sql_type: Option<String>,
}

impl fmt::Display for Imported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.report)?;
        self.columns.iter().try_for_each(|Column { name, sql_type }| {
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
    let ((columns, warnings), mut report) = catchment.reported(&pond, move |pond| write(pond, arguments, piped)).await?;
    report.writes.iter_mut().for_each(|write| write.warning = None);
    Ok(Reply::Imported(Box::new(Imported { report, columns, warnings })))
}

/// Text may be read twice, and a run that loses a race starts again.
async fn copy_of_standard_input() -> Result<Arc<TempPath>> {
    // The path stays with this task, so that Ctrl-C deletes the file though the read goes on.
    let (mut file, path) = NamedTempFile::new()?.into_parts();
    blocking(move || Ok(std::io::copy(&mut std::io::stdin().lock(), &mut file)?)).await?;
    Ok(Arc::new(path))
}

async fn stored_columns(pond: &Pond, table: &str) -> Result<Option<SchemaRef>> {
    match pond.run.read(&Reference::parse(table)?).await {
        Err(error) if error.kind() == ErrorKind::Missing => Ok(None),
        found => Ok(Some(columns_of(&found?.table.layout))),
    }
}

async fn write(pond: Pond, arguments: Import, piped: Option<Arc<TempPath>>) -> Result<(Vec<Column>, Vec<String>)> {
    let Import {
        table,
        files,
        mode,
        fail_on_conflict,
        add_columns,
        new_files_only,
        allow_empty,
        within,
        latest_by,
        delete_when,
        text,
        options,
    } = arguments;
    let choices = Choices { latest_by, delete_when: delete_when.map(Expression::from), ..options.choices(KeyChoice::Unstated) };
    let before = stored_columns(&pond, &table).await?;
    let mode = match (mode, &choices.key) {
        (Some(writes::Mode::Overwrite), _) => Mode::Overwrite,
        (Some(writes::Mode::Append), _) => Mode::Append,
        (Some(writes::Mode::Merge), _) => Mode::Merge,
        (Some(writes::Mode::Upsert), _) => Mode::Upsert,
        (Some(writes::Mode::Zset), _) => Mode::ZSet,
        _ if before.is_some() => fail!(Plan, "{table} exists, so say what to do with --mode: a guess could delete rows"),
        _ if choices.latest_by.is_some() || choices.delete_when.is_some() => Mode::Upsert,
        (_, KeyChoice::Columns(_)) if new_files_only => Mode::Upsert,
        _ if new_files_only => Mode::Append,
        (_, KeyChoice::Unstated) => Mode::Overwrite,
        _ => Mode::Merge,
    };
    let mut rows = read_as(pond.read_files(""), &pond, text)?;
    (rows.patterns, rows.piped) = (files, piped);
    rows = if new_files_only { rows.new_files_only() } else { rows };
    let (mut write, warnings) =
        (pond.write(mode, &table, if allow_empty { rows.allow_empty() } else { rows }), Warnings::default());
    write.request.choices = choices;
    write.request.handling = Handling {
        allows_conflicts: !fail_on_conflict,
        adds_columns: add_columns,
        within: within.map(Expression::from),
        warnings: warnings.clone(),
    };
    write.await?;
    let after = stored_columns(&pond, &table).await?.unwrap_or_else(|| Schema::empty().into());
    // A file's header is easily wrong, so each column that came or went unasked is warned of.
    let only_in = |own: &Schema, other: &Schema, verb: &str| {
        let names = own.fields().iter().map(|field| field.name()).filter(|name| position_of(other, name).is_none());
        names.for_each(|name| warnings.add(format!("{table} has {verb} the column {name}")));
    };
    before.iter().for_each(|before| only_in(before, &after, "lost"));
    before.iter().filter(|_| !add_columns).for_each(|before| only_in(&after, before, "gained"));
    let is_new = |field: &&Arc<Field>| before.as_ref().is_none_or(|before| !before.fields().iter().any(|old| old == *field));
    let column = |field: &Arc<Field>| Column {
        name: field.name().clone(),
        sql_type: (*field.data_type() != DataType::Null).then(|| millpond_sql::type_name(field.data_type())),
    };
    Ok((after.fields().iter().filter(is_new).map(column).collect(), warnings.all()))
}

fn read_as(mut files: Files, pond: &Pond, options: TextOptions) -> Result<Files> {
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
    let field = |(name, sql): (String, String)| {
        let data_type = millpond_sql::parse_type(&pond.run.engine.session, &sql)
            .map_err(|error| crate::Error::from(error).within(format_args!("--type {name}")))?;
        Ok(Field::new(name, data_type, true))
    };
    let fields = options.types.into_iter().map(field).collect::<Result<Vec<_>>>()?;
    Ok(if fields.is_empty() { files } else { files.schema(&Schema::new(fields)) })
}
