//! Z-sets over Arrow, and the keys that rows are matched by. No I/O.
//!
//! A table's rows are a plain `RecordBatch`; only a change is a [`ZSet`].

mod change;
mod hash;
mod interner;
mod keys;
mod nested;
mod numbering;
mod order;
mod parts;
mod rows;
mod sorting;
mod spans;

pub(crate) use change::{WEIGHT, ZSet, with_weight};
pub(crate) use hash::{Digest, Flat, PREFETCHED, prefetch};
pub(crate) use interner::Interner;
pub(crate) use keys::{Encoded, KeySet, SortedKeys};
pub(crate) use millpond_sql::{holds_floats, normalise};
pub(crate) use nested::{any_leaf, child_values, children, map_children, map_leaves, with_children, with_leaves};
pub(crate) use order::{Order, bisect, runs_of};
pub(crate) use parts::Parts;
pub(crate) use rows::{
    batch, bytes_of, cast_strictly, columns_at, concat, first_failure, naming_row, nullable, rows_within, show_row, take_columns,
    take_rows, under, width_of,
};
pub(crate) use sorting::in_order;
pub(crate) use spans::{
    EVERYWHERE, End, Measure, NOWHERE, Ranges, Scale, Span, TableMeasure, column, has_ordinal, number_at, ordinal, overlap,
    places,
};
