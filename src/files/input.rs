//! Finding the files, and opening one as text.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use walkdir::WalkDir;

use super::Dialect;
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::storage::{Counters, Storage};

pub(super) type Text = Box<dyn BufRead + Send>;
/// Batches that take blocking I/O to make.
pub(super) type Blocking = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;
pub(super) type Reading = Arc<dyn Fn(&InputFile) -> Result<Blocking> + Send + Sync>;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum FileFormat {
    #[default]
    Csv,
    JsonLines,
    Parquet,
}

#[derive(Clone, Default)]
pub(super) struct InputFile {
    pub(super) path: PathBuf,
    /// The file's name in messages.
    pub(super) name: String,
    /// Whether it is a copy of standard input.
    pub(super) is_piped: bool,
    pub(super) format: FileFormat,
    pub(super) bytes: u64,
    is_gzip: bool,
    pub(super) progress: Arc<Counters>,
    /// About the most that a batch of its rows should take.
    pub(super) batch_bytes: usize,
}

/// Makes any failure to read a file that the user named a `data` error, since only the user can fix it.
pub(super) fn bad_file(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::caused(ErrorKind::Data, error)
}

/// Expands a glob pattern. A path that exists is taken literally, whatever characters it has.
pub(crate) fn paths(pattern: &Path) -> Result<Vec<PathBuf>> {
    let Some(text) = pattern.to_str().filter(|_| !pattern.exists()) else { return Ok(vec![pattern.to_owned()]) };
    if text.contains("://") {
        fail!(Plan, "only local files can be read, not a URL");
    }
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let paths = glob::glob_with(text, options).into_iter().flatten().collect::<Result<Vec<_>, _>>().map_err(bad_file)?;
    if paths.is_empty() {
        fail!(Data, "there is no file {text}");
    }
    Ok(paths)
}

/// The file at `path`, or the files in and below a folder, less those that Spark and others hide with a leading `_` or `.`.
fn files_in(path: PathBuf) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path]);
    }
    let is_shown = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || name == "_delta_log"
            || !name.starts_with(['_', '.'])
            || (name.starts_with('_') && name.contains('='))
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(&path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(bad_file)?;
        if entry.file_name() == "_delta_log" {
            fail!(
                Plan,
                "{} holds a Delta table, whose files may have deleted rows; declare it as an external source instead",
                path.display()
            );
        }
        files.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    Ok(files)
}

impl InputFile {
    /// `piped` is the file that `-` stands for.
    pub(super) fn find(patterns: &[PathBuf], piped: Option<&Path>, storage: &Storage) -> Result<Vec<Self>> {
        let (mut inputs, progress) = (Vec::new(), &storage.progress);
        for pattern in patterns {
            if let Some(path) = piped.filter(|_| pattern.as_os_str() == "-") {
                inputs.push(Self::piped(path, progress)?);
                continue;
            }
            let files = paths(pattern)?.into_iter().map(files_in).collect::<Result<Vec<_>>>()?.concat();
            if files.is_empty() {
                fail!(Data, "there is no file in {}", pattern.display());
            }
            for path in files {
                inputs.push(Self::new(&path, progress).map_err(|error| error.within(path.display()))?);
            }
        }
        Ok(inputs.into_iter().map(|input| Self { batch_bytes: storage.pool.batch_bytes(), ..input }).collect())
    }

    /// A copy of standard input has no extension, so its format is detected from its first bytes.
    fn piped(path: &Path, progress: &Arc<Counters>) -> Result<Self> {
        let (name, bytes) = ("standard input".to_owned(), path.metadata()?.len());
        let mut input = Self { path: path.to_owned(), name, is_piped: true, bytes, ..Self::default() };
        let mut start = Vec::new();
        input.text(&Dialect::default())?.take(1024).read_to_end(&mut start)?;
        input.format = match start.trim_ascii_start() {
            [b'P', b'A', b'R', b'1', next, ..] if next.is_ascii_control() => FileFormat::Parquet,
            [b'{', ..] | [b'[', b'{' | b'\n' | b'\r', ..] => FileFormat::JsonLines,
            start if start.starts_with(b"null\n") => FileFormat::JsonLines,
            _ => FileFormat::Csv,
        };
        Ok(Self { progress: progress.clone(), ..input })
    }

    fn new(path: &Path, progress: &Arc<Counters>) -> Result<Self> {
        let name = path.to_string_lossy().to_lowercase();
        let (name, is_gzip) = name.strip_suffix(".gz").map_or((&*name, false), |name| (name, true));
        let format = match name.rsplit('.').next() {
            Some("csv" | "tsv" | "txt") => FileFormat::Csv,
            Some("jsonl" | "ndjson" | "json") => FileFormat::JsonLines,
            Some("parquet" | "pq") if !is_gzip => FileFormat::Parquet,
            _ => fail!(Plan, "a file's name has to end in .csv, .tsv, .txt or .jsonl, with or without .gz, or in .parquet"),
        };
        let (name, bytes) = (path.display().to_string(), path.metadata().map_err(bad_file)?.len());
        Ok(Self { path: path.to_owned(), name, format, bytes, is_gzip, progress: progress.clone(), ..Self::default() })
    }

    pub(super) fn expect_a_pass(&self) {
        self.progress.bytes_to_read.add(self.bytes);
    }

    /// The same file, for a read that does not count towards the reported progress.
    pub(super) fn uncounted(&self) -> Self {
        Self { progress: Arc::default(), ..self.clone() }
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        error.within(&self.name)
    }

    /// Opens the file as text: decompressed, decoded to UTF-8, and past any lines to skip.
    pub(super) fn text(&self, dialect: &Dialect) -> Result<Text> {
        let encoding = dialect.encoding.as_ref().map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes())
                .ok_or_else(|| error!(Plan, "{label} is not an encoding such as windows-1252, utf-16le or shift_jis"))
        });
        let file = Counted { file: File::open(&self.path).map_err(bad_file)?, progress: self.progress.clone() };
        let bytes: Box<dyn Read + Send> = if self.is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut bytes = BufReader::new(bytes);
        let has_mark = Encoding::for_bom(bytes.fill_buf().map_err(bad_file)?).is_some();
        // UTF-8 is passed through, so that an invalid byte is an error later instead of being replaced here.
        let (encoding, mut decoder) =
            (encoding.transpose()?.filter(|own| *own != UTF_8 && !has_mark), DecodeReaderBytesBuilder::new());
        let decoded = decoder.encoding(encoding).utf8_passthru(true).strip_bom(true).build(bytes);
        let (mut text, mut lines) = (BufReader::with_capacity(1 << 16, decoded), Lines::default());
        while lines.ended < dialect.skipped_lines
            && let Some(byte) = text.by_ref().bytes().next()
        {
            lines.pass(byte.map_err(bad_file)?);
        }
        if lines.last == b'\r' && text.fill_buf().map_err(bad_file)?.starts_with(b"\n") {
            text.consume(1);
        }
        Ok(Box::new(text))
    }

    /// The line number of the first row that starts at or after byte `start` of the [`text`](Self::text).
    pub(super) fn line_at(&self, dialect: &Dialect, start: u64) -> Result<u64> {
        let mut lines = Lines::default();
        for (at, byte) in (0..).zip(self.uncounted().text(dialect)?.bytes()) {
            match byte.map_err(bad_file)? {
                byte if at >= start && !b"\r\n".contains(&byte) => break,
                byte => lines.pass(byte),
            }
        }
        Ok(dialect.skipped_lines.saturating_add(lines.ended + 1))
    }
}

/// Counts lines that end with LF, CR or both.
#[derive(Default)]
struct Lines {
    ended: u64,
    last: u8,
}

impl Lines {
    fn pass(&mut self, byte: u8) {
        self.ended += u64::from(byte == b'\r' || (byte == b'\n' && self.last != b'\r'));
        self.last = byte;
    }
}

struct Counted {
    file: File,
    progress: Arc<Counters>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer).inspect(|&bytes| self.progress.bytes_read.add(bytes as u64))
    }
}
