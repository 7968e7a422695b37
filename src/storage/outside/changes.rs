//! An outside table's change since an earlier version.
//!
//! Each commit gives its change files if it has any, and else the files that it adds and removes. A file that only gains a
//! deletion vector gives just those rows. One that was rewritten is read whole, twice, and the rows in common cancel.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::future::ready;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use roaring::RoaringBitmap;

use super::folder::{REQUESTS_AT_ONCE, identity_of};
use super::foreign::overtaken;
use super::{DeltaCommit, FileAction, Foreign, is_readable};
use crate::error::{ErrorKind, Result};
use crate::storage::read::{change_type_field, weighed};
use crate::storage::store::{if_found, object_path};
use crate::storage::{DataFile, Gap, Holds, Io, Layout, Position, Reader, Storage, Table, TableChanges, position_of};
use crate::zset::{Flat, ZSet};

/// Files that do not fit in memory are read again for each slice of their rows, but no more often than this.
const MOST_SLICES: u64 = 64;

/// Some rows of one file.
#[derive(Clone)]
struct Piece {
    reader: Reader,
    rows: RoaringBitmap,
    /// Positive for added rows, and negative for removed ones. A change file's rows have their own weights.
    weight: i64,
}

#[derive(Clone)]
pub(in crate::storage) struct Pieces(Vec<Piece>);

/// By file id: the file with each of its deletion vectors, and the count of its adds less its removes.
#[derive(Default)]
struct Balance(BTreeMap<uuid::Uuid, Vec<(DataFile, i64)>>);

impl Balance {
    fn add(&mut self, file: DataFile, weight: i64) {
        let states = self.0.entry(file.file.id).or_default();
        match states.iter().position(|(other, _)| other.identity() == file.identity()) {
            Some(at) => states[at].1 += weight,
            None => states.push((file, weight)),
        }
        states.retain(|(_, weight)| *weight != 0);
    }
}

fn changes_data(action: &FileAction) -> bool {
    action.data_change != Some(false)
}

impl Foreign {
    pub(crate) async fn changes(
        &self,
        storage: &Arc<Storage>,
        table: &Arc<Table>,
        since: Position,
    ) -> Result<Result<TableChanges, Gap>> {
        let now = table.position();
        if now.generation != since.generation || now.run < since.run {
            return Ok(Err(Gap::Replaced));
        }
        let commits = stream::iter(since.run + 1..=now.run).map(|version| DeltaCommit::read(&*self.objects, &self.root, version));
        let (mut commits, mut stamp, mut balance) =
            (commits.buffered(REQUESTS_AT_ONCE).boxed(), since.stamp.as_u128(), Balance::default());
        // The files that were added from the last overwrite on.
        let mut written: Option<HashSet<_>> = None;
        // Whether each file was last added or removed. A writer may repeat either.
        let mut is_live = HashMap::new();
        // A change file could not hold both its own column of that name and the table's.
        let reads_feed = position_of(table.schema(), change_type_field().name()).is_none();
        while let Some(commit) = commits.try_next().await? {
            let Some((mut commit, _)) = commit else { return Ok(Err(Gap::Expired)) };
            commit.feed.retain(|_| reads_feed);
            if commit.metadata.is_some_and(|metadata| metadata.generation().ok() != Some(now.generation)) {
                return Ok(Err(Gap::Replaced));
            }
            // A commit that only adds files with `dataChange` false restates files that are already live.
            if commit.removed.is_empty() && commit.feed.is_empty() && !commit.added.iter().any(changes_data) {
                continue;
            }
            written = (commit.overwrites && !commit.removed.is_empty()).then(HashSet::new).or(written);
            for (action, weight) in
                commit.removed.iter().map(|action| (action, -1)).chain(commit.added.iter().map(|action| (action, 1)))
            {
                let file = self.file(action, Holds::Rows)?;
                if is_live.insert(file.identity(), weight > 0) == Some(weight > 0) {
                    continue;
                }
                stamp ^= file.identity();
                written.iter_mut().for_each(|written| written.extend((weight > 0).then_some(file.file.id)));
                if commit.feed.is_empty() && changes_data(action) {
                    if action.partition_values.is_none() && !file.file.partition.is_empty() {
                        return Ok(Err(Gap::Expired));
                    }
                    balance.add(file, weight);
                }
            }
            for action in &commit.feed {
                balance.add(self.file(action, Holds::Changes)?, 1);
            }
        }
        // If the commits lead from the old files to the current ones, every file cancels out, and leaves the old row count plus one.
        // If not, they are another history, as after a restored backup.
        let Ok(counted) = u64::try_from(stamp ^ identity_of(&table.files)) else { return Ok(Err(Gap::Replaced)) };
        if written.is_some_and(|written| table.files.iter().all(|file| written.contains(&file.file.id))) {
            return Ok(Err(Gap::Replaced));
        }
        let pieces = stream::iter(balance.0.into_values()).map(|states| self.pieces(storage, &table.layout, states));
        let change = async {
            let pieces = Pieces(pieces.buffered(REQUESTS_AT_ONCE).boxed().try_concat().await?);
            pieces.net_rows().await.map(|net| (pieces, net))
        };
        let (pieces, net) = match change.await {
            Err(error) if error.kind() == ErrorKind::Conflict => return Ok(Err(Gap::Expired)),
            change => change?,
        };
        if let Some(before) = counted.checked_sub(1).filter(|before| before.checked_add_signed(net) != Some(table.rows())) {
            tracing::warn!(table = %self.root, before, net, after = table.rows(), "its change does not add up to its rows");
            return Ok(Err(Gap::Replaced));
        }
        Ok(Ok(TableChanges::of_pieces(table, pieces)))
    }

    /// The net change from one file's adds and removes. Gives a `conflict` error if the file has been vacuumed.
    async fn pieces(&self, storage: &Arc<Storage>, layout: &Arc<Layout>, states: Vec<(DataFile, i64)>) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for (mut state, weight) in states {
            let mut reader = Reader::new(storage, layout, &state.file);
            let found = if_found(self.objects.head(&object_path(&reader.path())?).await)?;
            reader.file.bytes = found.ok_or_else(overtaken)?.size;
            reader.file.rows = reader.count_rows().await?;
            state.file = reader.file.clone();
            pieces.push(Piece { rows: storage.live(layout, &state).await?, reader, weight });
        }
        if let [first, second] = &mut pieces[..]
            && first.weight == -second.weight
        {
            (first.rows, second.rows) = (&first.rows - &second.rows, &second.rows - &first.rows);
        }
        pieces.retain(|piece| !piece.rows.is_empty());
        Ok(pieces)
    }
}

impl Piece {
    fn read(&self, columns: &[usize]) -> impl futures::Stream<Item = Result<ZSet>> + use<> {
        let (is_feed, weight) = (self.reader.file.holds == Holds::Changes, self.weight);
        let kinds = is_feed.then_some(self.reader.layout.schema.fields().len());
        let weigh = move |rows: RecordBatch| if is_feed { weighed(rows) } else { Ok(ZSet::uniform(rows, weight)) };
        self.reader.batches(columns.iter().copied().chain(kinds).collect(), self.rows.clone()).map(move |rows| weigh(rows?))
    }
}

impl Pieces {
    pub(in crate::storage) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(in crate::storage) fn size(&self) -> u64 {
        self.0.iter().map(|piece| piece.rows.len()).sum()
    }

    /// The rows that it adds, less those that it removes. Of a change file, this reads the one column that tells which.
    async fn net_rows(&self) -> Result<i64> {
        let (feed, rows): (Vec<_>, _) = self.0.iter().cloned().partition(|piece| piece.reader.file.holds == Holds::Changes);
        let net = rows.iter().map(|piece| piece.weight * piece.rows.len() as i64).sum();
        Self(feed).terms(&[]).try_fold(net, |net, term| ready(Ok(net + term.weights().iter().sum::<i64>()))).await
    }

    /// How many rows its change files hold.
    pub(in crate::storage) fn stated(&self) -> u64 {
        self.0.iter().filter(|piece| piece.reader.file.holds == Holds::Changes).map(|piece| piece.rows.len()).sum()
    }

    pub(in crate::storage) fn terms(&self, columns: &[usize]) -> BoxStream<'static, Result<ZSet>> {
        stream::iter(Vec::from_iter(self.0.iter().map(|piece| piece.read(columns).boxed()))).flatten_unordered(4).boxed()
    }

    /// As [`TableChanges::exceed`]. With no key, an update is a row gained and a row lost.
    pub(in crate::storage) async fn exceed(&self, io: &Io, table: &Table, share: f64) -> Result<bool> {
        let too_many = |added: u64, retracted: u64| {
            let rows = table.rows().max((table.rows() + retracted).saturating_sub(added));
            added.max(retracted) as f64 / rows.max(1) as f64 > share
        };
        let has_feed = self.0.iter().any(|piece| piece.reader.file.holds == Holds::Changes);
        let total = |sign| self.0.iter().filter(|piece| piece.weight.signum() == sign).map(|piece| piece.rows.len()).sum::<u64>();
        let (added, retracted) = (total(1), total(-1));
        if share >= 1.0 || (added + retracted) as f64 <= share * table.rows() as f64 {
            return Ok(false);
        }
        if !has_feed && too_many(added.saturating_sub(retracted), retracted.saturating_sub(added)) {
            return Ok(true);
        }
        let (mut added, mut retracted) = (0, 0);
        let count = |slice: ZSet| {
            (added, retracted) = (added + slice.counts().0, retracted + slice.counts().1);
            Ok(())
        };
        let columns = Vec::from_iter(table.layout.columns().into_iter().filter(|&at| is_readable(table.schema().field(at))));
        self.slices(io, &table.layout, &columns, count).await?;
        Ok(too_many(added, retracted))
    }

    pub(in crate::storage) async fn read(&self, io: &Io, layout: &Layout, columns: &[usize]) -> Result<ZSet> {
        let (mut slices, mut bytes) = (Vec::new(), 0);
        let keep = |slice: ZSet| {
            bytes += slice.bytes();
            slices.push(slice);
            io.admit(bytes)
        };
        self.slices(io, layout, columns, keep).await?;
        ZSet::sum(&Arc::new(layout.schema.project(columns)?), &slices)
    }

    /// The net change, in slices that share no row. Rows are split by hash, and a slice that does not fit is halved.
    async fn slices(
        &self,
        io: &Io,
        layout: &Layout,
        columns: &[usize],
        mut each: impl FnMut(ZSet) -> Result<()> + Send,
    ) -> Result<()> {
        let (schema, mut waiting) = (Arc::new(layout.schema.project(columns)?), vec![(1, 0)]);
        'slices: while let Some((divisor, remainder)) = waiting.pop() {
            let (mut reads, mut terms, mut bytes) = (self.terms(columns), Vec::new(), 0);
            while let Some(term) = reads.try_next().await? {
                io.count_read(term.len());
                let hashes = Flat::new(term.rows().columns())?.hashes(term.len());
                let term = term.filter(|row, _| (hashes[row] >> 32) % divisor == remainder)?.consolidate()?;
                bytes += term.bytes();
                terms.push(term);
                match io.admit(bytes) {
                    Err(_) if divisor < MOST_SLICES => {
                        waiting.extend([(2 * divisor, remainder), (2 * divisor, remainder + divisor)]);
                        continue 'slices;
                    }
                    fits => fits?,
                }
            }
            each(ZSet::sum(&schema, &terms)?)?;
        }
        Ok(())
    }
}
