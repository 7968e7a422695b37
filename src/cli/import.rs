//! `import`: files into a table.

use arrow::datatypes::Schema;

use super::arguments::{self, Import};
use crate::definition::Reference;
use crate::error::{ErrorKind, Result, fail};
use crate::pond::read_files;
use crate::run::{KeyChoice, Mode};
use crate::task::blocking;
use crate::{Catchment, Pond, Report};

pub(super) async fn import(catchment: &Catchment, arguments: Import) -> Result<Report> {
    let (pond, _) = Reference::qualified(&arguments.table)?;
    Ok(catchment.reported(&pond, move |pond| write(pond, arguments)).await?.1)
}

async fn write(pond: Pond, arguments: Import) -> Result<()> {
    let Import { table, files, mode, fail_on_conflict, separator, options } = arguments;
    let choices = options.choices(KeyChoice::Unstated);
    let stored = match pond.run.read(&Reference::parse(&table)?).await {
        Ok(input) => Some(input.table.layout.visible()),
        Err(error) if error.kind() == ErrorKind::Missing => None,
        Err(error) => return Err(error),
    };
    let mode = match mode {
        Some(arguments::Mode::Overwrite) => Mode::Overwrite,
        Some(arguments::Mode::Append) => Mode::Append,
        Some(arguments::Mode::Merge) => Mode::Merge,
        Some(arguments::Mode::Upsert) => Mode::Upsert,
        Some(arguments::Mode::Zset) => Mode::ZSet,
        None if stored.is_some() => fail!(Plan, "{table} exists, so say what to do with --mode: a guess could delete rows"),
        None if !matches!(choices.key, KeyChoice::Unstated) => Mode::Merge,
        None => Mode::Overwrite,
    };
    let known = stored.filter(|_| mode != Mode::Overwrite).unwrap_or_else(|| Schema::empty().into());
    let rows = blocking(move || read_files(files, &known, separator)).await?;
    let mut write = pond.write(mode, table, rows).fail_on_conflict(fail_on_conflict);
    write.request.choices = choices;
    write.await.map(drop)
}
