//! Consolidates a change of any size. A sort that spills brings equal rows together, and they come out in slices that fit.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Scanner, TableChanges, sorted};
use crate::error::Result;
use crate::storage::{Io, Layout, Streamed, Table};
use crate::zset::{Flat, Order, ZSet, batch, bytes_of, concat, runs_of, under, with_weight};

pub(crate) type Slices = BoxStream<'static, Result<ZSet>>;

/// The sum of `terms`, in slices that share no row and no key of the table. If it is small it is one, and is not consolidated.
pub(crate) fn in_slices(io: &Io, layout: &Layout, schema: &SchemaRef, terms: Slices) -> Slices {
    let (io, schema, order) = (io.clone(), schema.clone(), Order::ascending(layout.key.iter().flatten().copied()));
    let slices = async move {
        let (mut terms, mut held, mut bytes) = (terms, Vec::new(), 0);
        while let Some(term) = terms.try_next().await? {
            bytes += term.bytes();
            held.push(term);
            if bytes > io.storage.pool.step_bytes() / 2 {
                return Ok(netted(&io, &schema, stream::iter(held).map(Ok).chain(terms).boxed(), &order));
            }
        }
        io.admit(bytes).map(|()| stream::iter([ZSet::together(&schema, &held)]).boxed())
    };
    stream::once(slices).try_flatten().boxed()
}

/// The sum of `terms`, as consolidated slices sorted by `order`. Rows that tie in that order are in the same slice.
pub(crate) fn netted(io: &Io, schema: &SchemaRef, terms: Slices, order: &Order) -> Slices {
    let hash = schema.fields().len() + 1;
    let hashed =
        Arc::new(Schema::new([&with_weight(schema).fields()[..], &[Field::new("", DataType::UInt64, true).into()]].concat()));
    let with_hashes = {
        let hashed = hashed.clone();
        move |term: Result<ZSet>| {
            let term = term?.consolidate()?;
            let hashes = Arc::new(UInt64Array::from(Flat::new(term.rows().columns())?.hashes(term.len())));
            batch(&hashed, [term.to_batch()?.columns(), &[hashes]].concat(), term.len())
        }
    };
    let order = if order.0.is_empty() { Order::ascending([hash]) } else { order.clone() };
    let (rows, io) = (sorted(io, &hashed, terms.map(with_hashes).boxed(), &order, None).fuse(), io.clone());
    let slices = stream::try_unfold((rows, Some(RecordBatch::new_empty(hashed))), move |(mut rows, held)| {
        let (io, by) = (io.clone(), order.columns());
        async move {
            let Some(held) = held else { return Ok(None) };
            let (schema, mut bytes, mut parts, mut is_last) = (held.schema(), 0, vec![held], false);
            while !is_last && bytes <= io.storage.pool.piece_bytes() {
                let next = rows.try_next().await?;
                (is_last, bytes) = (next.is_none(), bytes + next.as_ref().map_or(0, bytes_of));
                parts.extend(next);
            }
            let all = concat(&schema, parts)?;
            let cut = runs_of(&all, &by)?.last().filter(|_| !is_last).map_or(all.num_rows(), |ties| ties.start);
            let (mut slice, rest) = (all.slice(0, cut), all.slice(cut, all.num_rows() - cut));
            io.admit(bytes_of(&rest))?;
            slice.remove_column(hash);
            Result::<_>::Ok(Some((ZSet::from_batch(slice)?.consolidate()?, (rows, (!is_last).then_some(rest)))))
        }
    });
    slices.boxed()
}

impl TableChanges {
    /// The table's rows after the change, including the expired rows that it spares.
    pub(crate) fn rows_after(&self, io: &Io) -> Result<Arc<dyn TableProvider>> {
        if self.spares_any() { self.rows(io, false) } else { Ok(Scanner::provider(&io.storage, &self.table)) }
    }

    /// The table's rows before the change.
    pub(crate) fn rows_before(&self, io: &Io) -> Result<Arc<dyn TableProvider>> {
        if self.is_empty() { self.rows_after(io) } else { self.rows(io, true) }
    }

    fn rows(&self, io: &Io, undoes: bool) -> Result<Arc<dyn TableProvider>> {
        let (changes, io, layout) = (self.clone(), io.clone(), self.table.layout.clone());
        let open = move || {
            let columns = layout.visible_columns();
            let others = changes.terms(&io, &columns).map_ok(move |(term, spared)| {
                let spared = spared.map(|rows| ZSet::uniform(rows, 1));
                stream::iter(spared.into_iter().chain(undoes.then(|| term.negate()))).map(Ok)
            });
            let stored = io
                .scan(&Table { layout: changes.layout.clone(), ..(*changes.table).clone() })
                .map(move |rows| Ok(ZSet::uniform(rows?.project(&columns)?, 1)));
            let terms = stored.chain(others.try_flatten()).boxed();
            let terms = if undoes { netted(&io, &layout.visible(), terms, &Order(vec![])) } else { terms };
            let schema = layout.visible();
            terms.map(move |slice| under(&schema, &slice?.expand(1)?)).boxed()
        };
        Streamed::new(self.table.layout.visible(), open).provider()
    }
}
