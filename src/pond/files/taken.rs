//! The record of the files that a table has taken.
//!
//! A file is the one that was taken if it has the same path and bytes. It is also that one if it has been moved: it has the same
//! name, bytes and time of modification, and nothing is at the old path. Two nights' files may well have the same bytes, so those
//! alone do not count.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::input::{Input, bad_file};
use super::options::Files;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::run::{Destination, Mode};
use crate::task::blocking;

/// A row of the record, whose key is the first two.
#[derive(Serialize, Deserialize)]
struct Entry {
    path: String,
    /// BLAKE3, in hexadecimal.
    hash: String,
    bytes: i64,
    /// In nanoseconds since 1970.
    modified: i64,
}

#[derive(Default)]
struct Record {
    by_path: HashMap<String, Vec<Arc<Entry>>>,
    by_hash: HashMap<String, Vec<Arc<Entry>>>,
}

enum Standing {
    New,
    Taken,
    Changed,
    /// Of the file with this path.
    Copy(String),
}

/// The files to read, and their rows for the record.
pub(super) async fn sift(files: &Files, inputs: Vec<Input>, destination: &Destination) -> Result<(Vec<Input>, RecordBatch)> {
    let (skips_taken, is_append, mut record) = (files.skips_taken, destination.mode == Mode::Append, Record::default());
    if let Some(table) = destination.files.as_ref().filter(|_| skips_taken || is_append) {
        let mut batches = files.pond.run.io().stream(table);
        while let Some(rows) = batches.try_next().await? {
            let entries: Vec<Entry> =
                serde_arrow::from_record_batch(&rows).map_err(|error| Error::caused(ErrorKind::Corrupt, error))?;
            entries.into_iter().for_each(|entry| record.add(entry));
        }
    }
    let destination = destination.clone();
    blocking(move || {
        let (found, mut new, mut entries) = (inputs.len(), Vec::new(), BTreeMap::new());
        for input in inputs {
            let entry = record.entry_of(&input).map_err(|error| input.blame(error))?;
            let (standing, id) = (record.standing(&entry), (entry.path.clone(), entry.hash.clone()));
            let warning = match if entries.contains_key(&id) { Standing::Taken } else { standing } {
                Standing::Taken if skips_taken => continue,
                Standing::Taken => {
                    Some("has been taken before, so its rows are now there twice; --new-files-only skips it".to_owned())
                }
                Standing::Changed => Some("has been taken before with other contents, and those rows stay".to_owned()),
                Standing::Copy(path) => Some(format!("has the same contents as {path}, which has been taken before")),
                Standing::New => None,
            };
            warning.filter(|_| is_append).inspect(|warning| destination.warnings.add(format!("{} {warning}", input.name)));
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

impl Record {
    fn add(&mut self, entry: Entry) {
        let entry = Arc::new(entry);
        self.by_path.entry(entry.path.clone()).or_default().push(entry.clone());
        self.by_hash.entry(entry.hash.clone()).or_default().push(entry);
    }

    /// A file that has the size and the time that are on record is not read again.
    fn entry_of(&self, input: &Input) -> Result<Entry> {
        let file = File::open(&input.path).map_err(bad_file)?;
        let modified = file.metadata().and_then(|own| own.modified()).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let (bytes, modified) = (input.bytes as i64, modified.map_or(0, |since| since.as_nanos() as i64));
        let path = match input.is_piped {
            true => input.name.clone(),
            false => input.path.canonicalize().map_err(bad_file)?.display().to_string(),
        };
        // A time in whole seconds is from a file system, or an archive, that keeps too little of it to go by.
        let is_same = |old: &&Arc<Entry>| (old.bytes, old.modified) == (bytes, modified) && modified % 1_000_000_000 != 0;
        let hash = match self.by_path.get(&path).into_iter().flatten().find(is_same) {
            Some(old) => old.hash.clone(),
            None => blake3::Hasher::new().update_reader(file).map_err(bad_file)?.finalize().to_string(),
        };
        Ok(Entry { path, hash, bytes, modified })
    }

    fn standing(&self, entry: &Entry) -> Standing {
        let twins = self.by_hash.get(&entry.hash).map_or(&[][..], Vec::as_slice);
        let has_moved = |old: &Entry| {
            let path = Path::new(&old.path);
            old.modified == entry.modified && path.file_name() == Path::new(&entry.path).file_name() && !path.exists()
        };
        match twins.first() {
            _ if twins.iter().any(|old| old.path == entry.path || has_moved(old)) => Standing::Taken,
            Some(old) => Standing::Copy(old.path.clone()),
            None if Path::new(&entry.path).is_absolute() && self.by_path.contains_key(&entry.path) => Standing::Changed,
            None => Standing::New,
        }
    }
}
