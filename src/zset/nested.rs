//! Walking the structs, lists and maps of a type or a column.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_array};
use arrow::datatypes::{DataType, FieldRef};

use crate::error::Result;

/// The fields directly inside a type. A map has one: a struct of its key and its value.
pub(crate) fn children(data_type: &DataType) -> &[FieldRef] {
    use DataType::*;
    match data_type {
        Struct(fields) => fields,
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) | Map(item, _) => {
            std::slice::from_ref(item)
        }
        _ => &[],
    }
}

/// The same type with the types of its [`children`] replaced. `child` gets each one's position and field.
pub(crate) fn with_children(data_type: &DataType, mut child: impl FnMut(usize, &FieldRef) -> DataType) -> DataType {
    use DataType::*;
    let mut field = |at: usize, field: &FieldRef| Arc::new((**field).clone().with_data_type(child(at, field)));
    match data_type {
        Struct(fields) => Struct(fields.iter().enumerate().map(|(at, own)| field(at, own)).collect()),
        List(item) => List(field(0, item)),
        LargeList(item) => LargeList(field(0, item)),
        FixedSizeList(item, len) => FixedSizeList(field(0, item), *len),
        ListView(item) => ListView(field(0, item)),
        LargeListView(item) => LargeListView(field(0, item)),
        Map(entries, is_sorted) => Map(field(0, entries), *is_sorted),
        other => other.clone(),
    }
}

/// The same type with each leaf, a type with no [`children`], replaced.
pub(crate) fn with_leaves(data_type: &DataType, leaf: &dyn Fn(&DataType) -> DataType) -> DataType {
    match children(data_type) {
        [] => leaf(data_type),
        _ => with_children(data_type, |_, field| with_leaves(field.data_type(), leaf)),
    }
}

pub(crate) fn any_leaf(data_type: &DataType, is_it: &dyn Fn(&DataType) -> bool) -> bool {
    match children(data_type) {
        [] => is_it(data_type),
        fields => fields.iter().any(|field| any_leaf(field.data_type(), is_it)),
    }
}

/// The values of one of a column's [`children`].
pub(crate) fn child_values(values: &ArrayRef, at: usize) -> Option<ArrayRef> {
    values.to_data().child_data().get(at).cloned().map(make_array)
}

/// As [`with_children`], for a column.
pub(crate) fn map_children(
    values: &ArrayRef,
    mut child: impl FnMut(usize, &FieldRef, &ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let (data, mut mapped) = (values.to_data(), Vec::new());
    for (at, (field, own)) in children(values.data_type()).iter().zip(data.child_data()).enumerate() {
        mapped.push(child(at, field, &make_array(own.clone()))?.to_data());
    }
    if mapped.is_empty() {
        return Ok(values.clone());
    }
    let data_type = with_children(values.data_type(), |at, _| mapped[at].data_type().clone());
    Ok(make_array(data.into_builder().data_type(data_type).child_data(mapped).build()?))
}

/// As [`with_leaves`], for a column.
pub(crate) fn map_leaves(values: &ArrayRef, leaf: &dyn Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<ArrayRef> {
    match children(values.data_type()) {
        [] => leaf(values),
        _ => map_children(values, |_, _, child| map_leaves(child, leaf)),
    }
}
