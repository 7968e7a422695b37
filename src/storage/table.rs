//! A snapshot of one table. These types are stored in run records, so their fields are part of the format.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::file::{DataFile, File};
use super::io::Io;
use super::layout::{Kind, Layout, Shape};
use super::options::Options;
use super::position::Position;
use super::types::holds_naive_timestamps;

/// The size of a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) added: u64,
    pub(crate) retracted: u64,
    /// An update counts once.
    pub(crate) keys: u64,
}

impl Tally {
    pub(crate) fn is_empty(&self) -> bool {
        self.added == 0 && self.retracted == 0
    }
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { added: self.added + other.added, retracted: self.retracted + other.retracted, keys: self.keys + other.keys }
    }
}

/// What one run did to a table. Versions chain backwards through the run records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    /// The Delta version. Compaction raises it, and leaves the rest as it is.
    pub(crate) number: u64,
    pub(crate) position: Position,
    pub(super) previous: Option<Position>,
    /// The run's time, in microseconds.
    pub(super) f: i64,
    /// In an append table: a row that the feed retracts has expired, if its stamp is before this.
    pub(super) expired_before: Option<i64>,
    /// The files that hold the change from `previous`.
    pub(super) feed: Vec<File>,
    pub(super) tally: Tally,
    /// How many writes the feed and the tally add up. They are net only for one.
    pub(super) writes: u32,
    /// Whether its Delta protocol keeps other programs from writing. In format 1 it did not.
    #[serde(default)]
    pub(super) is_guarded: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Table {
    pub(crate) layout: Arc<Layout>,
    pub(crate) version: Arc<Version>,
    pub(super) files: Vec<Arc<DataFile>>,
}

impl Version {
    fn first(generation: Uuid, io: &Io) -> Self {
        Self { f: io.f, number: 0, ..Self::foreign(Position { generation, run: io.sequence, stamp: Uuid::new_v4() }) }
    }

    /// One of which only the position is known.
    pub(super) fn foreign(position: Position) -> Self {
        let (number, tally) = (position.run, Tally::default());
        Self { number, position, previous: None, f: 0, expired_before: None, feed: vec![], tally, writes: 0, is_guarded: true }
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

    /// With more columns, which are NULL in its rows so far. It keeps its files and its history.
    pub(crate) fn widened(&self, schema: SchemaRef, io: &Io) -> Self {
        let naive_timestamps = self.layout.naive_timestamps || holds_naive_timestamps(&schema);
        let layout = Arc::new(Layout { generation: Uuid::new_v4(), schema, naive_timestamps, ..(*self.layout).clone() });
        let table = Self { layout, ..self.clone() };
        Self { version: Arc::new(table.next_version(io)), ..table }
    }

    /// Only the files that an earlier state of it lacks.
    pub(crate) fn files_beyond(&self, earlier: &Self) -> Self {
        let old = HashSet::<_>::from_iter(earlier.files.iter().map(|file| file.file.id));
        Self { files: self.files.iter().filter(|file| !old.contains(&file.file.id)).cloned().collect(), ..self.clone() }
    }

    pub(crate) fn with_key(&self, key: Option<Vec<usize>>) -> Self {
        Self { layout: Arc::new(Layout { key, ..(*self.layout).clone() }), ..self.clone() }
    }

    /// With the key and the options of a later state of the same generation.
    pub(crate) fn laid_out_as(&self, later: &Self) -> Self {
        Self { layout: later.layout.clone(), ..self.clone() }
    }

    /// `None` if its files would have to be written again.
    pub(crate) fn with_options(&self, options: &Options) -> Option<Self> {
        let layout = Arc::new(Layout { options: options.clone(), ..(*self.layout).clone() });
        (layout.uses_vectors() == self.layout.uses_vectors() && options.partition_by == self.layout.options.partition_by)
            .then(|| Self { layout, ..self.clone() })
    }

    /// The version that a further write by this run adds to. A run's writes make one Delta version between them.
    pub(super) fn next_version(&self, io: &Io) -> Version {
        let first = Version::first(self.layout.generation, io);
        if self.position().run == io.sequence {
            return Version { position: first.position, ..(*self.version).clone() };
        }
        Version { number: self.version.number + 1, previous: Some(self.position()), ..first }
    }

    /// Whether it takes a further Delta version to keep other programs from writing it.
    pub(crate) fn is_unguarded(&self) -> bool {
        self.layout.kind != Kind::State && !self.version.is_guarded
    }

    /// Whether it has the same rows and options, in whichever files.
    pub(crate) fn is_as(&self, other: &Self) -> bool {
        self.position() == other.position() && self.layout == other.layout
    }

    /// As a run with another number would have left it.
    pub(crate) fn in_run(&self, run: u64) -> Self {
        let version = Version { position: Position { run, ..self.position() }, ..(*self.version).clone() };
        Self { version: Arc::new(version), ..self.clone() }
    }

    /// Those of its data files and deletion vectors.
    pub(super) fn paths(&self) -> impl Iterator<Item = String> {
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

    /// The size of its data files.
    pub(crate) fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.file.bytes).sum()
    }

    /// One of so many shares of its files, which between them have each file once.
    pub(crate) fn share(&self, share: usize, shares: usize) -> Self {
        Self { files: self.files.iter().skip(share).step_by(shares).cloned().collect(), ..self.clone() }
    }

    pub(crate) fn file_count(&self) -> usize {
        self.files.len()
    }
}
