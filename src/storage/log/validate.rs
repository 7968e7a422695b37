//! What has to hold of a record or a summary before anything acts on it.

use std::sync::Arc;

use super::{Author, Record, Snapshot};
use crate::error::{Result, fail};
use crate::storage::{DataFile, Held, Kind, Layout, Object, SMALL_ROWS, Vector, Version, is_large};

/// No real count reaches this, so adding to a validated count cannot overflow.
const OUT_OF_REACH: u64 = 1 << 46;

impl Record {
    /// `line` is the folder of the line whose log holds the record.
    pub(super) fn validate(&self, line: &str) -> Result<()> {
        check_count(self.sequence)?;
        if let Author::Checkpoint { earliest, .. } = self.author
            && earliest > self.sequence
        {
            fail!(Corrupt, "it expires run {earliest}, which comes after it");
        }
        self.scratch.iter().try_for_each(|path| check_path(path, line))?;
        for update in self.tables.values().flatten() {
            update.layout.iter().try_for_each(|layout| check_layout(layout, line))?;
            check_version(&update.version).and(check_files(&update.added))?;
            update.entries.iter().map(|entry| &entry.path).chain(&update.written).try_for_each(|path| check_path(path, line))?;
        }
        self.changes.objects.values().flatten().try_for_each(|object| check_object(object, line))
    }
}

impl Snapshot {
    pub(super) fn validate(&self, line: &str) -> Result<()> {
        check_count(self.sequence).and(check_count(self.earliest))?;
        self.tables.values().try_for_each(|table| check_layout(&table.layout, line).and(check_version(&table.version)))?;
        self.tables.values().try_for_each(|table| check_files(&table.files))?;
        self.objects.values().try_for_each(|object| check_object(object, line))
    }
}

/// Refuses a path outside the line's folder. A pond that is copied under another name would otherwise write to the original.
fn check_path(path: &str, line: &str) -> Result<()> {
    match path.strip_prefix(line) {
        Some(rest) if (rest.is_empty() || rest.starts_with('/')) && !rest.contains("..") && !rest.contains('\\') => Ok(()),
        _ => fail!(Corrupt, "it names {path}, which is outside {line}; a pond's folder has to keep its name, so give that back"),
    }
}

fn check_count(count: u64) -> Result<()> {
    if count >= OUT_OF_REACH {
        fail!(Corrupt, "it holds the impossible count {count}");
    }
    Ok(())
}

fn check_layout(layout: &Layout, line: &str) -> Result<()> {
    let visible = layout.schema.fields().len().checked_sub(usize::from(layout.kind == Kind::Append));
    if visible.is_none_or(|visible| layout.key.iter().flatten().any(|&column| column >= visible)) {
        fail!(Corrupt, "the table in {} lacks a column that it needs", layout.folder);
    }
    check_path(&layout.folder, line)
}

fn check_version(version: &Version) -> Result<()> {
    [version.number, version.tally.added, version.tally.retracted, version.tally.keys].into_iter().try_for_each(check_count)
}

fn check_files(files: &[Arc<DataFile>]) -> Result<()> {
    for DataFile { file, deleted, .. } in files.iter().map(Arc::as_ref) {
        let fits = |vector: &Vector| {
            vector.rows_inline().is_none_or(|rows| rows.len() == u64::from(vector.rows) && rows.max() < Some(file.rows))
        };
        let has_rows = |held: &Arc<Held>| file.rows <= SMALL_ROWS && !is_large(file.bytes) && held.has_rows(file.rows);
        if !deleted.iter().all(fits) || !file.held.iter().all(has_rows) {
            fail!(Corrupt, "it miscounts the rows of the file {}", file.id);
        }
    }
    Ok(())
}

fn check_object(object: &Object, line: &str) -> Result<()> {
    check_count(object.bytes).and(object.parts().take(1).try_for_each(|path| check_path(&path, line)))
}
