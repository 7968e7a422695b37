//! The record of the files that a table has ingested ("taken").
//!
//! A file counts as taken if the record has its path and contents. It also does if it has been moved: it has the same name,
//! contents and modification time, and nothing is at the old path. Two different exports may well have the same contents, so
//! contents alone do not count. Where rows replace earlier ones, only a path's latest contents count, so that a file can be
//! changed back.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::{Files, InputFile, bad_file};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::task::blocking;
use crate::write::{Destination, WriteMode};

/// A row of the record, whose key is `path` and `hash`.
#[derive(Serialize, Deserialize)]
struct FileEntry {
    path: String,
    /// BLAKE3, in hexadecimal.
    hash: String,
    bytes: i64,
    /// In nanoseconds since 1970. Where rows replace earlier ones, it is raised to follow the path's earlier entries.
    modified: i64,
}

#[derive(Default)]
struct TakenFiles {
    by_path: HashMap<String, Vec<Arc<FileEntry>>>,
    by_hash: HashMap<String, Vec<Arc<FileEntry>>>,
}

enum FileStatus {
    New,
    Taken,
    /// Holds whether other files have arrived since its earlier contents did.
    Changed(bool),
    /// The file has the same contents as the taken file at this path.
    Copy(String),
}

/// Skips or warns of the files that were already taken. Returns the files to read, and their rows for the record.
pub(super) async fn sift(
    files: &Files,
    inputs: Vec<InputFile>,
    destination: &Destination,
) -> Result<(Vec<InputFile>, RecordBatch)> {
    let (skips_taken, is_append, mut record) = (files.skips_taken, destination.mode == WriteMode::Append, TakenFiles::default());
    if let Some(table) = destination.files.as_ref().filter(|_| skips_taken || is_append) {
        let mut batches = files.pond.run.io().scan(table);
        while let Some(rows) = batches.try_next().await? {
            let entries: Vec<FileEntry> =
                serde_arrow::from_record_batch(&rows).map_err(|error| Error::caused(ErrorKind::Corrupt, error))?;
            entries.into_iter().for_each(|entry| record.add(entry));
        }
    }
    let (destination, replaces) = (destination.clone(), matches!(destination.mode, WriteMode::Upsert | WriteMode::Merge));
    let order_matters = destination.mode == WriteMode::Upsert && destination.dated_by.is_empty();
    blocking(move || {
        let (found, mut new, mut entries) = (inputs.len(), Vec::new(), BTreeMap::new());
        for input in inputs {
            let mut entry = record.entry_of(&input).map_err(|error| input.blame(error))?;
            let (standing, id) = (record.standing(&entry, replaces), (entry.path.clone(), entry.hash.clone()));
            if let Some(latest) = record.latest(&entry.path).filter(|latest| replaces && latest.hash != entry.hash) {
                entry.modified = entry.modified.max(latest.modified.saturating_add(1));
            }
            let warning = match if entries.contains_key(&id) { FileStatus::Taken } else { standing } {
                FileStatus::Taken if skips_taken => continue,
                FileStatus::Changed(true) if order_matters => Some(
                    "has changed since it was imported, and its rows now replace those of newer files; if the newer rows should \
                     win, import those files again without --new-files-only"
                        .to_owned(),
                ),
                _ if !is_append => None,
                FileStatus::Taken => {
                    Some("has been imported before, so its rows are now there twice; --new-files-only skips it".to_owned())
                }
                FileStatus::Changed(_) => Some("has been imported before with other contents, and those rows stay".to_owned()),
                FileStatus::Copy(path) => Some(format!("has the same contents as {path}, which has been imported before")),
                FileStatus::New => None,
            };
            warning.inspect(|warning| destination.warnings.add(format!("{} {warning}", input.name)));
            entries.insert(id, entry);
            new.push(input);
        }
        if destination.replaces_rows && (1..found).contains(&new.len()) {
            fail!(
                Plan,
                "--new-files-only would skip some of the files, and this mode would then remove their rows; append or upsert"
            );
        }
        let fields =
            [("path", DataType::Utf8), ("hash", DataType::Utf8), ("bytes", DataType::Int64), ("modified", DataType::Int64)];
        let fields = fields.map(|(name, data_type)| Arc::new(Field::new(name, data_type, true)));
        Ok((new, serde_arrow::to_record_batch(&fields, &Vec::from_iter(entries.into_values())).map_err(bad_file)?))
    })
    .await
}

impl TakenFiles {
    fn add(&mut self, entry: FileEntry) {
        let entry = Arc::new(entry);
        self.by_path.entry(entry.path.clone()).or_default().push(entry.clone());
        self.by_hash.entry(entry.hash.clone()).or_default().push(entry);
    }

    /// A file whose size and modification time match the record is not hashed again.
    fn entry_of(&self, input: &InputFile) -> Result<FileEntry> {
        let file = File::open(&input.path).map_err(bad_file)?;
        let modified = file.metadata().and_then(|own| own.modified()).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let (bytes, modified) = (input.bytes as i64, modified.map_or(0, |since| since.as_nanos() as i64));
        let path = match input.is_piped {
            true => input.name.clone(),
            false => input.path.canonicalize().map_err(bad_file)?.display().to_string(),
        };
        // A time in whole seconds is from a file system or an archive that is too coarse to show that a file is unchanged.
        let is_same = |old: &&Arc<FileEntry>| (old.bytes, old.modified) == (bytes, modified) && modified % 1_000_000_000 != 0;
        let hash = match self.by_path.get(&path).into_iter().flatten().find(is_same) {
            Some(old) => old.hash.clone(),
            None => blake3::Hasher::new().update_reader(file).map_err(bad_file)?.finalize().to_string(),
        };
        Ok(FileEntry { path, hash, bytes, modified })
    }

    /// Standard input has no path, and so no latest contents.
    fn latest(&self, path: &str) -> Option<&FileEntry> {
        let entries = self.by_path.get(path).filter(|_| Path::new(path).is_absolute())?;
        entries.iter().map(AsRef::as_ref).max_by_key(|entry| (entry.modified, &entry.hash))
    }

    fn standing(&self, entry: &FileEntry, replaces: bool) -> FileStatus {
        let twins = self.by_hash.get(&entry.hash).map_or(&[][..], Vec::as_slice);
        let has_moved = |old: &FileEntry| {
            let path = Path::new(&old.path);
            old.modified == entry.modified && path.file_name() == Path::new(&entry.path).file_name() && !path.exists()
        };
        let changed_from = |latest: &FileEntry| {
            let mut others = self.by_path.values().flatten().filter(|other| other.path != latest.path);
            FileStatus::Changed(others.any(|other| (other.modified, &other.path) > (latest.modified, &latest.path)))
        };
        match (twins.first(), self.latest(&entry.path)) {
            (_, Some(latest)) if replaces && latest.hash != entry.hash => changed_from(latest),
            _ if twins.iter().any(|old| old.path == entry.path || has_moved(old)) => FileStatus::Taken,
            (Some(old), _) => FileStatus::Copy(old.path.clone()),
            (None, Some(latest)) => changed_from(latest),
            (None, None) => FileStatus::New,
        }
    }
}
