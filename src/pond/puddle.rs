//! The handle of a puddle: a small stand-in for a source, against which a pond is tried out.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use arrow::datatypes::Schema;

use super::Pond;
use super::files::read_files;
use crate::definition::Reference;
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::run::Rows;
use crate::task::blocking;

/// What a [`#[puddle]`](macro@crate::puddle) is given. It is also the [`Pond`] of the source that it stands in for, so it can
/// write any table or object of that.
#[derive(Clone, Debug)]
pub struct Puddle {
    pond: Pond,
    table: Option<String>,
}

impl Puddle {
    pub(crate) fn new(pond: Pond, table: Option<String>) -> Self {
        Self { pond, table }
    }

    /// What it stands in for: `source.table`, or `source`.
    pub fn target(&self) -> String {
        match self.table.clone() {
            Some(table) => Reference { pond: Some(self.source().to_owned()), table }.to_string(),
            None => self.source().to_owned(),
        }
    }

    /// The source's name.
    pub fn source(&self) -> &str {
        self.pond.name()
    }

    /// The table's name, unless it stands in for the whole source.
    pub fn table(&self) -> Option<&str> {
        self.table.as_deref()
    }

    /// Writes the Parquet or CSV files that a path or a glob matches.
    ///
    /// They are the puddle's table. In a puddle of a whole source, each is the table that its name spells, less its extension.
    ///
    /// # Errors
    ///
    /// `data` if no file matches, or one cannot be read.
    pub async fn write_path(&self, pattern: impl AsRef<Path>) -> Result<()> {
        let pattern = pattern.as_ref().to_owned();
        let files = blocking(move || matching(pattern)).await?;
        let stem = |file: &PathBuf| file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let tables = match &self.table {
            Some(table) => vec![(table.clone(), files)],
            None => files.into_iter().map(|file| (stem(&file), vec![file])).collect(),
        };
        for (table, files) in tables {
            self.replace(table, blocking(move || read_files(files, &Schema::empty(), None)).await?).await?;
        }
        Ok(())
    }

    async fn replace(&self, table: String, rows: Rows) -> Result<()> {
        self.write_table(Reference { pond: None, table }.to_string(), rows).await.map(drop)
    }

    pub(crate) async fn sow(&self, seed: Seed) -> Result<()> {
        match (seed.0, self.table.clone()) {
            (Sown::Nothing, _) => Ok(()),
            (Sown::Files(pattern), _) => self.write_path(pattern).await,
            (Sown::Rows(rows), Some(table)) => self.replace(table, rows).await,
            (Sown::Rows(_), None) => fail!(Plan, "it returned rows, but names no table for them; write each table by name"),
        }
    }
}

impl Deref for Puddle {
    type Target = Pond;

    fn deref(&self) -> &Pond {
        &self.pond
    }
}

fn matching(pattern: PathBuf) -> Result<Vec<PathBuf>> {
    if pattern.is_file() {
        return Ok(vec![pattern]);
    }
    let files = glob::glob(&pattern.to_string_lossy()).map_err(|error| Error::caused(ErrorKind::Plan, error))?;
    let files: Vec<_> = files.collect::<Result<_, _>>().map_err(|error| Error::caused(ErrorKind::Data, error))?;
    (!files.is_empty()).then_some(files).ok_or_else(|| error!(Data, "no file matches {}", pattern.display()))
}

/// What a puddle returns: its table's [rows](Rows), a [`PathBuf`] for [`write_path`](Puddle::write_path), or `()` if it has done
/// its own writing.
#[derive(Debug)]
pub struct Seed(Sown);

#[derive(Debug)]
enum Sown {
    Nothing,
    Rows(Rows),
    Files(PathBuf),
}

impl From<()> for Seed {
    fn from((): ()) -> Self {
        Self(Sown::Nothing)
    }
}

impl<T: Into<Rows>> From<T> for Seed {
    fn from(rows: T) -> Self {
        Self(Sown::Rows(rows.into()))
    }
}

impl From<PathBuf> for Seed {
    fn from(pattern: PathBuf) -> Self {
        Self(Sown::Files(pattern))
    }
}
