//! The handle of a puddle: a small stand-in for a source, against which a pond is tried out.

use std::path::{Path, PathBuf};

use super::Pond;
use crate::definition::Reference;
use crate::error::{Result, fail};
use crate::files::paths;
use crate::task::blocking;
use crate::write::Rows;

/// What a [`#[puddle]`](macro@crate::puddle) is given. It is also the [`Pond`] of the source that it stands in for, so it can
/// write any table or object of that source.
#[derive(Clone, Debug, derive_more::Deref)]
pub struct Puddle {
    #[deref]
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

    /// Writes the [files](Pond::read_files) that a path or a pattern names.
    ///
    /// They become the puddle's table. In a puddle of a whole source, each becomes a table named after the file's stem.
    ///
    /// # Errors
    ///
    /// `data` if no file matches, or one cannot be read.
    pub async fn write_path(&self, pattern: impl AsRef<Path>) -> Result<()> {
        let pattern = pattern.as_ref().to_owned();
        let stem = |file: &Path| {
            let file = if file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz")) {
                &file.with_extension("")
            } else {
                file
            };
            file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
        };
        let tables = match &self.table {
            Some(table) => vec![(table.clone(), pattern)],
            None => blocking(move || paths(&pattern)).await?.into_iter().map(|file| (stem(&file), file)).collect(),
        };
        for (table, files) in tables {
            // Read as a `DataFrame`, so that the column types stored from an earlier sample do not constrain this one.
            self.replace(table, self.read_files(files).await?.into()).await?;
        }
        Ok(())
    }

    async fn replace(&self, table: String, rows: Rows) -> Result<()> {
        self.write_table(Reference { pond: None, table }.to_string(), rows).await.map(drop)
    }

    pub(crate) async fn sow(&self, seed: Seed) -> Result<()> {
        match (seed.0, self.table.clone()) {
            (SeedKind::Nothing, _) => Ok(()),
            (SeedKind::Files(pattern), _) => self.write_path(pattern).await,
            (SeedKind::Rows(rows), Some(table)) => self.replace(table, rows).await,
            (SeedKind::Rows(_), None) => fail!(Plan, "it returned rows, but names no table for them; write each table by name"),
        }
    }
}

/// What a puddle returns: its table's [rows](Rows), a [`PathBuf`] for [`write_path`](Puddle::write_path), or `()` if it has done
/// its own writing.
#[derive(Debug, derive_more::From)]
#[from(PathBuf)]
pub struct Seed(SeedKind);

#[derive(Debug, derive_more::From)]
enum SeedKind {
    Nothing,
    Rows(Rows),
    #[from]
    Files(PathBuf),
}

impl<T: Into<Rows>> From<T> for Seed {
    fn from(rows: T) -> Self {
        Self(SeedKind::Rows(rows.into()))
    }
}

impl From<()> for Seed {
    fn from((): ()) -> Self {
        Self(SeedKind::Nothing)
    }
}
