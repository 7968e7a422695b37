//! One version of one table. These types are stored in run records, so their fields are part of the format.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::types::holds_naive_timestamps;
use super::{DataFile, File, Kind, Layout, Position, Shape};
use crate::options::StoredOptions;
use crate::storage::Io;

/// The size of a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, derive_more::Add)]
pub(crate) struct ChangeCounts {
    pub(crate) added: u64,
    pub(crate) retracted: u64,
    /// How many keys changed. An update counts once.
    pub(crate) keys: u64,
}

impl ChangeCounts {
    pub(crate) fn is_empty(&self) -> bool {
        self.added == 0 && self.retracted == 0
    }
}

/// What one run did to a table. Versions chain backwards through the run records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    /// The Delta version. Compaction raises it, and leaves the position and the feed as they are.
    pub(crate) number: u64,
    pub(crate) position: Position,
    pub(in crate::storage) previous: Option<Position>,
    /// The run's time, in microseconds.
    pub(in crate::storage) f: i64,
    /// In an append table: a row that the feed retracts counts as expired if its stamp is before this.
    pub(in crate::storage) expired_before: Option<i64>,
    /// The files that hold the change from `previous`.
    pub(in crate::storage) feed: Vec<File>,
    pub(in crate::storage) tally: ChangeCounts,
    /// How many writes `feed` and `tally` cover. With more than one, they may hold changes that cancel.
    pub(in crate::storage) writes: u32,
    /// Whether the table's Delta protocol keeps other programs from writing. In format 1 it did not.
    #[serde(default)]
    pub(in crate::storage) is_guarded: bool,
    /// The columns, in lower case, that have come, gone or changed by a rewrite of the table. The others keep their history.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::storage) altered: Vec<String>,
    /// Until this version is committed: the previous one, which may be in no record either.
    #[serde(skip)]
    pub(in crate::storage) earlier: Option<Arc<Version>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Table {
    /// It is first, since it tells two tables apart soonest.
    pub(crate) version: Arc<Version>,
    pub(crate) layout: Arc<Layout>,
    pub(in crate::storage) files: Vec<Arc<DataFile>>,
}

impl Version {
    fn first(generation: Uuid, io: &Io) -> Self {
        Self { f: io.f, number: 0, ..Self::foreign(Position { generation, run: io.sequence, stamp: Uuid::new_v4() }) }
    }

    /// A version of which only the position is known, as for an outside table.
    pub(in crate::storage) fn foreign(position: Position) -> Self {
        let (number, (previous, f, expired_before, feed, tally, writes, altered, earlier)) = (position.run, Default::default());
        Self { number, position, previous, f, expired_before, feed, tally, writes, is_guarded: true, altered, earlier }
    }
}

impl Table {
    /// A table with no rows.
    pub(crate) fn create(layout: Layout, io: &Io) -> Self {
        if layout.kind == Kind::State {
            io.drafts.add_folder(&layout.folder);
        }
        Self { version: Arc::new(Version::first(layout.generation, io)), layout: Arc::new(layout), files: vec![] }
    }

    /// The next generation in the same folder, with no rows yet. `None` if the shape needs a folder of its own: it is of
    /// another kind, or must not declare deletion vectors, which a Delta table cannot take back.
    pub(crate) fn emptied(&self, shape: Shape, io: &Io) -> Option<Self> {
        let mut layout = Layout { id: self.layout.id, ..Layout::new(self.layout.folder.clone(), shape) };
        if layout.kind != self.layout.kind || (self.layout.uses_vectors() && !layout.uses_vectors()) {
            return None;
        }
        layout.naive_timestamps |= self.layout.naive_timestamps;
        let mut table = Self::create(layout, io);
        Arc::make_mut(&mut table.version).number = self.next_version(io).number;
        Some(table)
    }

    /// The table with more columns, which are NULL in the existing rows. It keeps its files and its history.
    pub(crate) fn widened(&self, schema: SchemaRef, io: &Io) -> Self {
        let naive_timestamps = self.layout.naive_timestamps || holds_naive_timestamps(&schema);
        let layout = Arc::new(Layout { generation: Uuid::new_v4(), schema, naive_timestamps, ..(*self.layout).clone() });
        let table = Self { layout, ..self.clone() };
        Self { version: Arc::new(table.next_version(io)), ..table }
    }

    /// The rows of this rewrite of `old`, as a version that follows on it: no row has changed in any but the `altered` columns.
    pub(crate) fn following(&self, old: &Self, altered: &[String], io: &Io) -> Self {
        let mut version = Self { layout: self.layout.clone(), ..old.clone() }.next_version(io);
        version.altered.extend(altered.iter().map(|name| name.to_lowercase()));
        if self.layout.id == old.layout.id { Self { version: Arc::new(version), ..self.clone() } } else { self.clone() }
    }

    /// The table with only the files that `earlier` lacks.
    pub(crate) fn files_beyond(&self, earlier: &Self) -> Self {
        let old = ahash::HashSet::from_iter(earlier.files.iter().map(|file| file.file.id));
        let files = self.files.iter().filter(|file| !old.contains(&file.file.id)).cloned().collect();
        Self { files, layout: self.layout.clone(), version: self.version.clone() }
    }

    /// Whether a column is known to have no NULL, with nothing to read for that.
    pub(crate) fn is_filled(&self, column: usize) -> bool {
        let values = |file: &DataFile| file.file.held.as_ref()?.column(self.schema().field(column).name());
        self.files.iter().all(|file| values(file).is_some_and(|block| block.values.null_count() == 0))
    }

    pub(crate) fn with_key(&self, key: Option<Vec<usize>>) -> Self {
        let layout =
            if key == self.layout.key { self.layout.clone() } else { Arc::new(Layout { key, ..(*self.layout).clone() }) };
        Self { layout, ..self.clone() }
    }

    /// The table with the key and the options of `later`, a later version of the same generation.
    pub(crate) fn laid_out_as(&self, later: &Self) -> Self {
        Self { layout: later.layout.clone(), ..self.clone() }
    }

    /// The table with other options, or `None` if they require its files to be rewritten.
    pub(crate) fn with_options(&self, options: &StoredOptions) -> Option<Self> {
        let layout = Arc::new(Layout { options: options.clone(), ..(*self.layout).clone() });
        (layout.uses_vectors() == self.layout.uses_vectors() && options.partition_by == self.layout.options.partition_by)
            .then(|| Self { layout, ..self.clone() })
    }

    /// The version that a further write by this run adds to. A run's writes make one Delta version between them.
    pub(in crate::storage) fn next_version(&self, io: &Io) -> Version {
        let first = Version::first(self.layout.generation, io);
        if self.position().run == io.sequence {
            return Version { position: first.position, ..(*self.version).clone() };
        }
        Version { number: self.version.number + 1, previous: Some(self.position()), earlier: Some(self.version.clone()), ..first }
    }

    /// Whether the table lacks the Delta writer feature that keeps other programs from writing it, as in format 1.
    pub(crate) fn is_unguarded(&self) -> bool {
        self.layout.kind != Kind::State && !self.version.is_guarded
    }

    /// Whether the two have the same rows and layout, even if compaction has moved the rows to other files.
    pub(crate) fn is_as(&self, other: &Self) -> bool {
        self.position() == other.position() && self.layout == other.layout
    }

    /// The table with its position renumbered, for a run that commits at a later number than it meant to.
    pub(crate) fn in_run(&self, run: u64) -> Self {
        let version = Version { position: Position { run, ..self.position() }, ..(*self.version).clone() };
        Self { version: Arc::new(version), ..self.clone() }
    }

    /// This version and the one before it as one, of that one's run. `None` unless it is a plain write that follows on `earlier`.
    pub(crate) fn joined_to(&self, earlier: &Self) -> Option<Self> {
        let (own, first) = (&*self.version, &*earlier.version);
        (own.previous == Some(first.position) && self.layout.generation == earlier.layout.generation).then(|| {
            let version = Version {
                position: Position { run: first.position.run, ..own.position },
                f: own.f,
                expired_before: own.expired_before.max(first.expired_before),
                feed: [&first.feed[..], &own.feed].concat(),
                tally: first.tally + own.tally,
                writes: first.writes + own.writes,
                ..first.clone()
            };
            Self { version: Arc::new(version), ..self.clone() }
        })
    }

    /// This table, which was made from `staged`, as if it had been made from `stored`: the same version with its files written.
    pub(crate) fn rebuilt_on(&self, staged: &Self, stored: &Self) -> Self {
        let by_id = |table: &Self| HashMap::<_, _>::from_iter(table.files.iter().map(|file| (file.file.id, file.clone())));
        let (staged, stored) = (by_id(staged), by_id(stored));
        let file = |own: &Arc<DataFile>| match staged.get(&own.file.id).zip(stored.get(&own.file.id)) {
            Some((staged, stored)) if staged.deleted == own.deleted => stored.clone(),
            Some((_, stored)) => Arc::new(DataFile { deleted: own.deleted.clone(), ..(**stored).clone() }),
            None => own.clone(),
        };
        Self { files: self.files.iter().map(file).collect(), ..self.clone() }
    }

    /// The paths of the table's data files and deletion vectors.
    pub(in crate::storage) fn paths(&self) -> impl Iterator<Item = String> {
        self.files.iter().flat_map(|file| file.names()).map(|name| self.layout.path(&name))
    }

    pub(crate) fn position(&self) -> Position {
        self.version.position
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        &self.layout.schema
    }

    pub(crate) fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.live_rows()).sum()
    }

    /// The size of the table's data files.
    pub(crate) fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.file.bytes).sum()
    }

    /// The table with only part `share` of its files, out of `shares` parts. Each file is in exactly one part.
    pub(crate) fn share(&self, share: usize, shares: usize) -> Self {
        Self { files: self.files.iter().skip(share).step_by(shares).cloned().collect(), ..self.clone() }
    }

    pub(crate) fn file_count(&self) -> usize {
        self.files.len()
    }
}
