//! How a column's type may grow: from none to a first one, by new fields, and to a wider one.
//!
//! Here `Null` stands for a column or a field that has had no value. Delta has no such type, so a table stores it as text, and
//! records [which those are](crate::options::StoredOptions::untyped).

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use millpond_sql::common_type;
use parking_lot::Mutex;

use crate::error::Result;
use crate::storage::{Layout, as_text, position_of, store_as, stored_schema, stored_type};
use crate::zset::{any_leaf, child_values, children, with_children, with_leaves};

/// What a stored type may adopt from an incoming one. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Growth {
    FirstTypes,
    NewFields,
    WiderTypes,
}

/// `own`, extended with what `growth` lets it adopt from `other`. The write checks whether every value then fits.
pub(crate) fn grown(own: &DataType, other: &DataType, growth: Growth) -> DataType {
    use DataType::*;
    match (own, other, children(own), children(other)) {
        (Null, ..) => other.clone(),
        (Struct(ours), Struct(theirs), ..) => {
            let twin = |fields: &Fields, name: &str| {
                fields
                    .iter()
                    .find(|field| field.name().to_lowercase() == name.to_lowercase())
                    .map(|field| field.data_type().clone())
            };
            let old =
                with_children(own, |_, field| grown(field.data_type(), &twin(theirs, field.name()).unwrap_or(Null), growth));
            let new = theirs.iter().filter(|field| growth >= Growth::NewFields && twin(ours, field.name()).is_none());
            Struct(children(&old).iter().chain(new).cloned().collect())
        }
        (Struct(_), ..) | (_, Struct(_), ..) => own.clone(),
        (.., [_], [theirs]) => with_children(own, |_, field| grown(field.data_type(), theirs.data_type(), growth)),
        _ if growth == Growth::WiderTypes => match stored_type(other) {
            Ok(other)
                if own.is_numeric() && other.is_numeric() && (own.is_floating() || other.is_floating()) && *own != other =>
            {
                Float64
            }
            Ok(other) if own.is_numeric() && other.is_numeric() => common_type(own, &other).unwrap_or_else(|| own.clone()),
            Ok(other @ Timestamp(..)) if *own == Date32 => other,
            _ => own.clone(),
        },
        _ => own.clone(),
    }
}

/// Each stored column that some incoming value does not fit, in a wider type. Batches are read only if a column could widen.
pub(crate) fn outgrown(
    stored: &Schema,
    incoming: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<Vec<Field>> {
    let candidate = |field: &Arc<Field>| {
        let old = stored.field(position_of(stored, field.name())?);
        let [kept, wider] =
            [Growth::NewFields, Growth::WiderTypes].map(|growth| grown(old.data_type(), field.data_type(), growth));
        (kept != wider).then(|| (old.clone().with_data_type(wider), kept))
    };
    let (mut waiting, mut wider, mut batches) =
        (Vec::from_iter(incoming.fields().iter().filter_map(candidate)), Vec::new(), batches);
    while !waiting.is_empty()
        && let Some(rows) = batches.next().transpose()?
    {
        let misfits = waiting.extract_if(.., |(field, kept)| {
            position_of(rows.schema_ref(), field.name()).is_some_and(|at| store_as(rows.column(at), &as_text(kept)).is_err())
        });
        wider.extend(misfits.map(|(field, _)| field));
    }
    Ok(wider)
}

/// The positions that lead from a table's columns, through [`children`], to a column or a field with no type yet.
pub(super) type Path = Vec<usize>;

/// A table's visible columns, with `Null` wherever there is no type yet.
pub(crate) fn columns_of(layout: &Layout) -> SchemaRef {
    fn cleared(data_type: &DataType, path: &[usize]) -> DataType {
        let Some((first, rest)) = path.split_first() else { return DataType::Null };
        with_children(
            data_type,
            |at, field| if at == *first { cleared(field.data_type(), rest) } else { field.data_type().clone() },
        )
    }
    if layout.options.untyped.is_empty() {
        return layout.visible();
    }
    let row = DataType::Struct(layout.visible().fields().clone());
    Schema::new(children(&layout.options.untyped.iter().fold(row, |row, path| cleared(&row, path))).to_vec()).into()
}

pub(super) struct Columns {
    pub(crate) schema: SchemaRef,
    /// The untyped columns and fields that have held only NULL so far, this write's rows included.
    untyped: Arc<Mutex<Vec<Path>>>,
}

impl Columns {
    pub(crate) fn new(fields: Vec<Field>) -> Result<Self> {
        fn paths(data_type: &DataType) -> Vec<Path> {
            let inner = children(data_type)
                .iter()
                .enumerate()
                .flat_map(|(at, field)| paths(field.data_type()).into_iter().map(move |path| [vec![at], path].concat()));
            if data_type.is_null() { vec![vec![]] } else { inner.collect() }
        }
        let stored = fields.iter().map(|field| field.clone().with_data_type(as_text(field.data_type())));
        let schema = stored_schema(&Schema::new(Vec::from_iter(stored)))?;
        Ok(Self { schema, untyped: Arc::new(paths(&DataType::Struct(fields.into())).into()) })
    }

    /// A table's own columns, unless one of them has no type yet.
    pub(super) fn unchanged(stored: &SchemaRef) -> Option<Self> {
        let is_typed = stored.fields().iter().all(|field| !any_leaf(field.data_type(), &DataType::is_null));
        is_typed.then(|| Self { schema: stored.clone(), untyped: Arc::default() })
    }

    /// The closure has to see every batch that is written. An untyped column that gets text is a text column from then on.
    pub(super) fn watcher(&self) -> impl Fn(&RecordBatch) + Send + use<> {
        let untyped = self.untyped.clone();
        move |rows| {
            let values = |path: &Path| -> Option<ArrayRef> {
                let (first, rest) = path.split_first()?;
                rest.iter().try_fold(rows.columns().get(*first)?.clone(), |values, &at| child_values(&values, at))
            };
            untyped.lock().retain(|path| values(path).is_some_and(|values| values.null_count() == values.len()));
        }
    }

    pub(super) fn untyped(&self) -> Vec<Path> {
        self.untyped.lock().clone()
    }
}

/// As `grown`, but incoming text gives no first type, since all its values may be NULL.
pub(super) fn grown_by_values(stored: &DataType, incoming: &DataType, growth: Growth) -> DataType {
    let blanked = || with_leaves(incoming, &|leaf| if leaf.is_string() { DataType::Null } else { leaf.clone() });
    if stored == incoming { stored.clone() } else { grown(stored, &blanked(), growth) }
}
