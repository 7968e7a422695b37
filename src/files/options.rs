//! The options for reading files.

use std::path::{Path, PathBuf};

use arrow::datatypes::{Field, Schema, SchemaRef};

use crate::arguments::Names;
use crate::error::Result;
use crate::pond::Pond;

/// CSV, JSON Lines or Parquet files, from [`Pond::read_files`]. Give them to a write as its rows, or await them for a
/// [`DataFrame`](datafusion::dataframe::DataFrame).
///
/// A column of text gets the type that is [given](Self::schema), or else that the written table stores, or else the first that
/// all of its values spell without loss, so that `00123` is text. What looks wrong but is stored is in the write's
/// [`warning`](crate::WriteReport::warning).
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
    pub(super) pond: Pond,
    pub(super) patterns: Vec<PathBuf>,
    /// A copy of standard input, for the pattern `-`.
    pub(super) piped: Option<PathBuf>,
    pub(super) skips_taken: bool,
    pub(super) dialect: Dialect,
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
    pub(super) header: Header,
    /// If it is not stated, the last row is checked for totals.
    pub(super) footer_rows: Option<usize>,
    pub(super) escape: Option<char>,
    pub(super) allows_empty: bool,
}

/// Whether the first line of a CSV file names its columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Header {
    /// The default, which is checked against the first rows.
    #[default]
    Likely,
    Sure,
    /// There is no header. Holds the column names, if they are given.
    Absent(Option<Vec<String>>),
}

impl Files {
    pub(crate) fn new(pond: &Pond, pattern: &Path) -> Self {
        Self {
            pond: pond.clone(),
            patterns: vec![pattern.to_owned()],
            piped: None,
            skips_taken: false,
            dialect: Dialect::default(),
        }
    }

    /// Adds the files that another path or pattern names, after these.
    pub fn and(mut self, pattern: impl AsRef<Path>) -> Self {
        self.patterns.push(pattern.as_ref().to_owned());
        self
    }

    /// Makes the pattern `-` mean this copy of standard input, whose format is told from its first bytes.
    pub fn standard_input(self, copy: impl AsRef<Path>) -> Self {
        Self { piped: Some(copy.as_ref().to_owned()), ..self }
    }

    /// Adds one column to the [`schema`](Self::schema), with its type as SQL spells it. An unknown type is a `plan` error.
    pub fn sql_type(self, column: &str, sql_type: &str) -> Result<Self> {
        let field = Field::new(column, millpond_sql::parse_type(&self.pond.run.engine.session, sql_type)?, true);
        let fields = self.dialect.given.iter().flat_map(|given| given.fields().iter().cloned()).chain([field.into()]);
        let schema = Schema::new(Vec::from_iter(fields));
        Ok(self.schema(&schema))
    }

    /// The types of some or all of the columns. A type that is wider than the stored one, or is text, becomes the table's type.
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

    /// Says that a CSV file starts with a row. Its fields are the table's columns in their order, or else `column1` and so on.
    pub fn no_header(mut self) -> Self {
        self.dialect.header = Header::Absent(None);
        self
    }

    /// As [`no_header`](Self::no_header), with the names of the fields.
    pub fn columns(mut self, names: impl Into<Names>) -> Self {
        self.dialect.header = Header::Absent(Some(names.into().0));
        self
    }

    /// Says that the first line of a CSV file names its columns, however much it looks like a row or a title.
    pub fn header(mut self) -> Self {
        self.dialect.header = Header::Sure;
        self
    }

    /// How many rows at the end of each CSV file are not part of its table. With 0, a last row that looks like totals is data.
    pub fn skip_footer(mut self, rows: usize) -> Self {
        self.dialect.footer_rows = Some(rows);
        self
    }

    /// The character that makes the next one text, as `\` does in MySQL's and PostgreSQL's dumps. With it, `\N` is NULL, and
    /// `\n`, `\r`, `\t` and `\0` are what they are in Rust.
    pub fn escape(mut self, escape: char) -> Self {
        self.dialect.escape = Some(escape);
        self
    }

    /// Lets text files with no rows remove a table's rows. By default they are refused, since a failed export leaves such a file.
    pub fn allow_empty(mut self) -> Self {
        self.dialect.allows_empty = true;
        self
    }

    /// Skips each file that the written table has taken before, from the same path and with the same bytes. An upsert takes the
    /// others in turn, so a later file's row replaces an earlier one's.
    pub fn new_files_only(mut self) -> Self {
        self.skips_taken = true;
        self
    }

    /// The files' encoding, such as `windows-1252` or `shift_jis`. The default is UTF-8, and a byte-order mark overrides either.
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
}
