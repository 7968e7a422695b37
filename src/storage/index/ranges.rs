//! Searches one file by a measure: through its range index, or row by row if the index would not fit in memory.

use std::sync::Arc;

use futures::TryStreamExt;
use roaring::RoaringBitmap;

use super::spans::{Entry, PAGE_BLOCKS, Sought, Summary, entries_of};
use super::{IndexSet, Indexed};
use crate::error::Result;
use crate::storage::{DataFile, Io, Reader};
use crate::task::aside_if_long;
use crate::zset::{EVERYWHERE, Span, TableMeasure, batch};

/// The entries of a file's rows that `keep` accepts, deleted ones included.
pub(super) async fn measured(reader: &Reader, by: &TableMeasure, mut keep: impl FnMut(&Entry) -> bool) -> Result<Vec<Entry>> {
    let len = reader.file.rows;
    if reader.is_small() {
        let columns = reader.stretch(&by.columns, 0..len as usize).await?;
        let rows = batch(&Arc::new(reader.layout.schema.project(&by.columns)?), columns, len as usize)?;
        return Ok(entries_of(&by.measure, &rows, 0)?.into_iter().filter(keep).collect());
    }
    let (mut all, mut entries, mut first) = (RoaringBitmap::new(), Vec::new(), 0);
    all.insert_range(0..len);
    let mut batches = reader.batches(by.columns.clone(), all);
    while let Some(rows) = batches.try_next().await? {
        entries.extend(entries_of(&by.measure, &rows, first)?.into_iter().filter(&mut keep));
        first += rows.num_rows() as u32;
        tokio::task::yield_now().await;
    }
    Ok(entries)
}

/// The rows of a file that overlap some range of their key's hash, in order. Some may be deleted.
pub(in crate::storage) async fn overlapping(
    io: &Io,
    (set, by): (&IndexSet, &TableMeasure),
    file: &DataFile,
    sought: &Arc<Sought>,
) -> Result<Vec<u32>> {
    let Some(indexed) = Indexed::if_it_fits(io, set, file) else {
        let reader = Reader::new(&io.storage, &set.layout, &file.file);
        let entries = measured(&reader, by, sought.test()).await?;
        return Ok(entries.iter().map(|entry| entry.row).collect());
    };
    let pages = indexed.chosen(|index| Ok((sought.pages(index), ()))).await?;
    let blocks = pages.numbers.iter().zip(&pages.blocks).flat_map(|(&page, bytes)| sought.blocks(&pages.index, page, bytes));
    let blocks = Vec::from_iter(blocks);
    let (chosen, sought) = (indexed.chosen(|_| Ok((blocks.clone(), ()))).await?, sought.clone());
    let rows = aside_if_long(chosen.numbers.len() * 256, move || {
        let mut rows = Vec::new();
        for (&number, block) in chosen.numbers.iter().zip(&chosen.blocks) {
            let Some(entries) = chosen.index.entries(number, block) else { return Ok(None) };
            rows.extend(entries.filter(sought.test()).map(|entry| entry.row));
        }
        rows.sort_unstable();
        Ok(Some(rows))
    });
    rows.await?.ok_or_else(|| indexed.unreadable())
}

/// For a measure with no key: the furthest end of the rows that start before an ordinal, and the first start of the others.
///
/// No live row reaches in between. Deleted rows may narrow that gap from below.
pub(in crate::storage) async fn gap_in(io: &Io, (set, by): (&IndexSet, &TableMeasure), file: &DataFile, at: i64) -> Result<Span> {
    let (deleted, mut gap) = (io.storage.deleted(&set.layout, file).await?, EVERYWHERE);
    let narrow = |gap: &mut Span, Entry { span: [start, end], row, .. }: &Entry| match *start < at {
        _ if deleted.contains(*row) => {}
        true => gap[0] = gap[0].max(*end),
        false => gap[1] = gap[1].min(*start),
    };
    let Some(indexed) = Indexed::if_it_fits(io, set, file) else {
        let visit = |entry: &Entry| {
            narrow(&mut gap, entry);
            false
        };
        measured(&Reader::new(&io.storage, &set.layout, &file.file), by, visit).await?;
        return Ok(gap);
    };
    // Passes over those that have only rows which start before the ordinal, and gives their number.
    let pass = |gap: &mut Span, summaries: &[Summary]| {
        let earlier = &summaries[..summaries.partition_point(|summary| summary.span[0] < at).saturating_sub(1)];
        gap[0] = earlier.iter().fold(gap[0], |end, summary| end.max(summary.span[1]));
        earlier.len()
    };
    let index = indexed.chosen(|_| Ok((vec![], ()))).await?.index;
    let indexed = &indexed;
    let read = |number| async move {
        indexed.chosen(|_| Ok((vec![number], ()))).await?.blocks.pop().ok_or_else(|| indexed.unreadable())
    };
    for page in pass(&mut gap, &index.summaries)..index.summaries.len() {
        let summaries = Vec::from_iter(Summary::all_in(&read(index.page(page)).await?));
        for (block, summary) in summaries.iter().enumerate().skip(pass(&mut gap, &summaries)) {
            let number = page * PAGE_BLOCKS + block;
            let entries = index.entries(number, &read(number).await?).ok_or_else(|| indexed.unreadable())?;
            entries.for_each(|entry| narrow(&mut gap, &entry));
            // Rows that are nowhere come last.
            if gap[1] < i64::MAX || summary.span[0] == i64::MAX {
                return Ok(gap);
            }
        }
    }
    Ok(gap)
}
