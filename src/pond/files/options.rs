//! What a caller says of some files.

use std::path::PathBuf;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::dataframe::DataFrame;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::input::{Blocking, Format, Input, Reading};
use super::{parquet, text};
use crate::error::{Result, error, fail};
use crate::pond::Pond;
use crate::pond::read::frame;
use crate::run::{Destination, Rows};
use crate::storage::{Batches, Streamed};
use crate::task::blocking;

impl Pond {
    /// The local files that a path or a pattern such as `drop/*.csv.gz` names, in the order of their names.
    pub fn read_files(&self, pattern: impl Into<PathBuf>) -> Files {
        Files { pond: self.clone(), patterns: vec![pattern.into()], dialect: Dialect::default() }
    }
}

/// CSV, JSON Lines or Parquet files, from [`Pond::read_files`]. Give them to a write as its rows, or await them for a [`DataFrame`].
///
/// A column of text gets the type that is [given](Self::schema), or else that the written table stores, or else the first that all
/// of its values spell without loss, so that `00123` is text.
///
/// ```
/// # use millpond::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let pattern = folder.path().join("*.csv");
/// # std::fs::write(folder.path().join("a.csv"), "id;price\n1;2,50\n2;NA\n")?;
/// Catchment::in_memory().transaction("vendor", |pond| async move {
///     pond.upsert("price", pond.read_files(pattern).null_text("NA").decimal_comma()).pk("id").await?;
///     assert_eq!(pond.sql("SELECT id FROM price WHERE price = 2.5").await?.count().await?, 1);
///     Ok(())
/// }).await
/// # }
/// ```
///
/// # Errors
///
/// `data`, with the file, the line and the column, for a value that does not fit, and for a file that would otherwise be
/// misread. `limit` for a row of over 64 MiB or 10,000 columns.
#[derive(Clone, Debug)]
#[must_use = "files are not read until they are awaited or written"]
pub struct Files {
    pond: Pond,
    pub(crate) patterns: Vec<PathBuf>,
    dialect: Dialect,
}

/// How text is to be read.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Dialect {
    pub(super) given: Option<SchemaRef>,
    pub(super) separator: Option<char>,
    pub(super) ignores_quotes: bool,
    pub(super) encoding: Option<String>,
    pub(super) null_texts: Vec<String>,
    pub(super) skipped_lines: u64,
    pub(super) date_formats: Vec<String>,
    pub(super) has_decimal_comma: bool,
    pub(super) thousands: Option<char>,
}

impl Files {
    /// The types of some or all of the columns.
    pub fn schema(mut self, schema: &Schema) -> Self {
        self.dialect.given = Some(schema.clone().into());
        self
    }

    /// The character between a CSV file's fields. The default is whichever of `,` `;` `|` and tab splits its first line most.
    pub fn separator(mut self, separator: char) -> Self {
        self.dialect.separator = Some(separator);
        self
    }

    /// Reads a CSV file's quotes as text like any other, as some tab-separated files need.
    pub fn no_quotes(mut self) -> Self {
        self.dialect.ignores_quotes = true;
        self
    }

    /// A label such as `windows-1252` or `shift_jis`. The default is UTF-8, and a byte-order mark overrides either.
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.dialect.encoding = Some(label.into());
        self
    }

    /// Adds a text that stands for NULL, such as `NA`. An empty CSV field always does.
    pub fn null_text(mut self, text: impl Into<String>) -> Self {
        self.dialect.null_texts.push(text.into());
        self
    }

    /// How many lines at the top of each file are not part of its table.
    pub fn skip_rows(mut self, lines: u64) -> Self {
        self.dialect.skipped_lines = lines;
        self
    }

    /// Adds a spelling of dates or timestamps, such as `%d/%m/%Y`, in the notation of `strftime`. ISO 8601 is always read.
    pub fn date_format(mut self, format: impl Into<String>) -> Self {
        self.dialect.date_formats.push(format.into());
        self
    }

    /// Reads `12,5` as twelve and a half.
    pub fn decimal_comma(mut self) -> Self {
        self.dialect.has_decimal_comma = true;
        self
    }

    /// The character between a number's groups of three digits. A space stands for any kind of space.
    pub fn thousands(mut self, separator: char) -> Self {
        self.dialect.thousands = Some(separator);
        self
    }

    /// Finds the files and their columns. Each call of what it returns reads the rows anew.
    async fn open(self, destination: Destination) -> Result<(SchemaRef, impl Fn() -> Batches + Send + Sync + 'static)> {
        let Self { pond, patterns, dialect } = self;
        blocking(move || {
            drop(pond.run.staged()?);
            let inputs = Input::find(&patterns, &pond.run.engine.storage.progress)?;
            inputs.iter().for_each(Input::expect_a_pass);
            let (schema, read) = match inputs.iter().filter(|input| input.format == Format::Parquet).count() {
                0 => text::open(&inputs, dialect, &destination)?,
                some if some < inputs.len() => fail!(Plan, "the files that are read together are all Parquet, or all text"),
                _ if dialect != Dialect::default() => {
                    fail!(Plan, "a Parquet file has its types, so it takes no option for reading text")
                }
                _ => parquet::open(inputs.first().ok_or_else(|| error!(Plan, "no file is named"))?, &destination)?,
            };
            Ok((schema, move || {
                let (inputs, read) = (inputs.clone(), read.clone());
                stream::iter(inputs).map(move |input| aside(input, read.clone())).flatten().boxed()
            }))
        })
        .await
    }
}

/// A file's batches, each made on another thread while the one before is used.
fn aside(input: Input, read: Reading) -> Batches {
    let step = |mut batches: Blocking| blocking(move || Ok((batches.next().transpose()?, batches))).boxed();
    let first = async move {
        let first = step(blocking(move || read(&input)).await?);
        Result::<_>::Ok(stream::try_unfold(first, move |next| async move {
            let (batch, rest) = next.await?;
            Ok(batch.map(|batch| (batch, step(rest))))
        }))
    };
    stream::once(first).try_flatten().boxed()
}

impl From<Files> for Rows {
    fn from(files: Files) -> Self {
        Self::untyped(|destination| async { files.open(destination).await.map(|(schema, read)| (schema, read())) })
    }
}

impl IntoFuture for Files {
    type Output = Result<DataFrame>;
    type IntoFuture = BoxFuture<'static, Result<DataFrame>>;

    fn into_future(self) -> Self::IntoFuture {
        let pond = self.pond.clone();
        let read = async move {
            let (session, (schema, read)) = (self.pond.run.session(), self.open(Destination::default()).await?);
            frame(session, Streamed::new(schema, read).provider()?)
        };
        read.map(move |rows| pond.noting(rows)).boxed()
    }
}
