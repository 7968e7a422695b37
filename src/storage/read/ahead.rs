//! On a remote store, fetches in one round trip what a refresh would otherwise ask for one request after another.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};

use crate::storage::index::Indexed;
use crate::storage::{IndexSet, Io, Reader, Table, TableChanges};

pub(super) const REQUESTS_AT_ONCE: usize = 128;
/// The most that is fetched ahead of one table, or of one change. Of a larger one, most would go unused.
const MOST_BYTES: u64 = 4 << 20;

/// Caches the change files of the inputs, and the footers, deletion vectors and indexes of tables that may be looked up by the
/// given columns. An error is left for the read that needs the file.
pub(crate) async fn read_ahead(io: &Io, inputs: &[TableChanges], lookups: &[(Arc<Table>, Vec<usize>)]) {
    let fit = |readers: &[Reader]| {
        let bytes = readers.iter().map(Reader::tail_range).map(|range| range.end - range.start).sum::<u64>();
        bytes <= MOST_BYTES && readers.len() <= REQUESTS_AT_ONCE
    };
    let tail = |reader: Reader| async move { drop(reader.tail().await) }.boxed();
    let sets = Vec::from_iter(lookups.iter().map(|(table, by)| IndexSet::needed(&table.layout, by)));
    let mut reads: Vec<BoxFuture<'_, ()>> = Vec::new();
    for input in inputs {
        let readers = Vec::from_iter(input.feed(io).map(|(reader, _)| reader));
        if fit(&readers) {
            reads.extend(readers.into_iter().filter(|reader| !reader.is_at_hand()).map(tail));
        }
    }
    for ((table, _), indexes) in lookups.iter().zip(&sets) {
        let readers = Vec::from_iter(table.files.iter().map(|file| Reader::new(&io.storage, &table.layout, &file.file)));
        if !fit(&readers) {
            continue;
        }
        reads.extend(readers.into_iter().filter(|reader| !reader.is_at_hand()).map(tail));

        for file in &table.files {
            reads
                .extend(file.stored_vector().map(|_| async move { drop(io.storage.deleted(&table.layout, file).await) }.boxed()));
            let index = indexes.as_ref().and_then(|set| Indexed::new(io, set, file));
            reads.extend(index.map(|index| async move { index.read_ahead().await }.boxed()));
        }
    }
    stream::iter(reads).buffer_unordered(REQUESTS_AT_ONCE).collect::<()>().boxed().await
}
