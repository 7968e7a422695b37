//! `query --output`: rows to a file, or to standard output.

use std::io;
use std::io::ErrorKind::BrokenPipe;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use datafusion::dataframe::DataFrame;

use super::print::mistake;
use super::reply::Reply;
use crate::{Catchment, Exported, Format, Result};

#[derive(Args, Clone)]
pub(super) struct ExportFlags {
    /// Write the rows to a .csv, .tsv, .jsonl or .parquet file, or with - to standard output.
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the rows in this format, by default to standard output. [default: the file's extension, or csv]
    #[arg(long)]
    format: Option<Format>,
    /// In CSV or TSV, write text exactly. Without it, a ' goes before any that a spreadsheet would run as a formula.
    #[arg(long)]
    raw: bool,
}

impl ExportFlags {
    pub(super) fn is_asked(&self) -> bool {
        self.output.is_some() || self.format.is_some()
    }

    pub(super) async fn write(self, catchment: &Catchment, rows: DataFrame) -> Result<Reply> {
        let path = self.output.filter(|path| path.as_os_str() != "-" && path.as_os_str() != "/dev/stdout");
        let extension = |path: &PathBuf| Format::from_str(&path.extension().unwrap_or_default().to_string_lossy(), true);
        let format = self.format.map_or_else(|| path.as_ref().map_or(Ok(Format::Csv), extension), Ok);
        let format = format.map_err(|_| mistake("the output must end in .csv, .tsv, .jsonl or .parquet, or have a --format"))?;
        let export = catchment.export(rows, format).raw(self.raw);
        let Some(path) = path else {
            let mut out = Stdout { is_closed: false };
            return match export.to_writer(&mut out).await {
                Err(error) if !out.is_closed => Err(error),
                exported => Ok(Reply::Piped(exported.unwrap_or_default().warnings)),
            };
        };
        let Exported { rows, warnings, .. } = export.to_file(&path).await?;
        Ok(Reply::Exported { path, rows, warnings })
    }
}

/// Notes a broken pipe, since a reader that closes it, as `head` does, is no failure.
struct Stdout {
    is_closed: bool,
}

impl Stdout {
    fn noting<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.is_closed |= error.kind() == BrokenPipe)
    }
}

impl io::Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.noting(io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.noting(io::stdout().flush())
    }
}
