//! `import`: files into a table.

use arrow::datatypes::{Field, Schema, SchemaRef};

use super::reply::Reply;
use super::writes::{self, Import, TextOptions};
use crate::definition::{Expression, Reference};
use crate::error::{ErrorKind, Result, fail};
use crate::run::{Choices, Handling, KeyChoice, Mode};
use crate::storage::position_of;
use crate::{Catchment, Files, Pond};

pub(super) async fn import(catchment: &Catchment, arguments: Import) -> Result<Reply> {
    let (pond, _) = Reference::qualified(&arguments.table)?;
    let (warnings, report) = catchment.reported(&pond, move |pond| write(pond, arguments)).await?;
    Ok(Reply::Imported(report.into(), warnings))
}

async fn columns_of(pond: &Pond, table: &str) -> Result<Option<SchemaRef>> {
    match pond.run.read(&Reference::parse(table)?).await {
        Err(error) if error.kind() == ErrorKind::Missing => Ok(None),
        found => Ok(Some(found?.table.layout.visible())),
    }
}

/// Returns a warning for each column that came or went unasked, since a file's header is easily wrong.
async fn write(pond: Pond, arguments: Import) -> Result<Vec<String>> {
    let Import { table, files, mode, fail_on_conflict, add_columns, within, latest_by, delete_when, text, options } = arguments;
    let choices = Choices { latest_by, delete_when: delete_when.map(Expression::from), ..options.choices(KeyChoice::Unstated) };
    let before = columns_of(&pond, &table).await?;
    let mode = match mode {
        Some(writes::Mode::Overwrite) => Mode::Overwrite,
        Some(writes::Mode::Append) => Mode::Append,
        Some(writes::Mode::Merge) => Mode::Merge,
        Some(writes::Mode::Upsert) => Mode::Upsert,
        Some(writes::Mode::Zset) => Mode::ZSet,
        None if before.is_some() => fail!(Plan, "{table} exists, so say what to do with --mode: a guess could delete rows"),
        None if choices.latest_by.is_some() || choices.delete_when.is_some() => Mode::Upsert,
        None if !matches!(choices.key, KeyChoice::Unstated) => Mode::Merge,
        None => Mode::Overwrite,
    };
    let mut rows = read_as(pond.read_files(""), &pond, text)?;
    rows.patterns = files;
    let mut write = pond.write(mode, &table, rows);
    let handling =
        Handling { allows_conflicts: !fail_on_conflict, adds_columns: add_columns, within: within.map(Expression::from) };
    (write.request.choices, write.request.handling) = (choices, handling);
    write.await?;
    let Some((before, after)) = before.zip(columns_of(&pond, &table).await?) else { return Ok(vec![]) };
    let only_in = |own: &Schema, other: &Schema, verb: &str| {
        let names = own.fields().iter().map(|field| field.name()).filter(|name| position_of(other, name).is_none());
        Vec::from_iter(names.map(|name| format!("{table} has {verb} the column {name}")))
    };
    Ok([only_in(&before, &after, "lost"), if add_columns { vec![] } else { only_in(&after, &before, "gained") }].concat())
}

fn read_as(mut files: Files, pond: &Pond, options: TextOptions) -> Result<Files> {
    let TextOptions { separator, no_quotes, encoding, null_text, skip_rows, date_format, decimal_comma, thousands, types } =
        options;
    files = separator.into_iter().fold(files, Files::separator);
    files = encoding.into_iter().fold(files, Files::encoding);
    files = null_text.into_iter().fold(files, Files::null_text);
    files = date_format.into_iter().fold(files, Files::date_format);
    files = thousands.into_iter().fold(files, Files::thousands).skip_rows(skip_rows);
    files = if no_quotes { files.no_quotes() } else { files };
    files = if decimal_comma { files.decimal_comma() } else { files };
    let field = |(name, sql): (String, String)| {
        let data_type = millpond_sql::parse_type(&pond.run.engine.session, &sql)
            .map_err(|error| crate::Error::from(error).within(format_args!("--type {name}")))?;
        Ok(Field::new(name, data_type, true))
    };
    let fields = types.into_iter().map(field).collect::<Result<Vec<_>>>()?;
    Ok(if fields.is_empty() { files } else { files.schema(&Schema::new(fields)) })
}
