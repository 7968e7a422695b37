//! From the columns of an outside table's files to those of the table: other names, other types, and some not there at all.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, Fields};
use delta_kernel::table_features::ColumnMappingMode;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use uuid::Uuid;

use crate::error::Result;
use crate::zset::cast_strictly;

pub(super) const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
pub(super) const ID: &str = "delta.columnMapping.id";

/// An id that the same parts always give.
pub(super) fn id_of(parts: serde_json::Value) -> Uuid {
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&blake3::hash(parts.to_string().as_bytes()).as_bytes()[..16]);
    Uuid::from_bytes(bytes)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Mapping(pub(super) ColumnMappingMode);

impl Mapping {
    pub(super) fn physical_name(self, field: &Field) -> &String {
        field.metadata().get(PHYSICAL_NAME).filter(|_| self.0 != ColumnMappingMode::None).unwrap_or(field.name())
    }

    /// Where one of the table's fields is among a file's.
    pub(super) fn find(self, field: &Field, in_file: &Fields) -> Option<usize> {
        let ids = || in_file.iter().map(|other| other.metadata().get(PARQUET_FIELD_ID_META_KEY));
        match field.metadata().get(ID).filter(|_| self.0 == ColumnMappingMode::Id && ids().any(|id| id.is_some())) {
            Some(id) => ids().position(|other| other == Some(id)),
            None => {
                let name = self.physical_name(field);
                let exact = in_file.find(name).map(|(at, _)| at);
                exact.or_else(|| in_file.iter().position(|other| other.name().to_lowercase() == name.to_lowercase()))
            }
        }
    }

    /// Converts a file's values to `stored`, which is Millpond's form of the type that the log has `declared`.
    pub(super) fn convert(self, values: &ArrayRef, declared: &DataType, stored: &DataType) -> Result<ArrayRef> {
        use DataType::{List, Map, Struct};
        Ok(match (values.data_type(), declared, stored) {
            (Struct(in_file), Struct(declared), Struct(stored)) => {
                let child = |(declared, stored): (&Arc<Field>, &Arc<Field>)| match self.find(declared, in_file) {
                    Some(at) => self.convert(values.as_struct().column(at), declared.data_type(), stored.data_type()),
                    None => Ok(new_null_array(stored.data_type(), values.len())),
                };
                let children = declared.iter().zip(stored).map(child).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new(stored.clone(), children, values.nulls().cloned())?)
            }
            (List(_), List(declared), List(stored)) => {
                let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
                let items = self.convert(&items, declared.data_type(), stored.data_type())?;
                Arc::new(ListArray::try_new(stored.clone(), offsets, items, nulls)?)
            }
            (Map(..), Map(declared, _), Map(entries, _))
                if let (Struct(declared), Struct(stored)) = (declared.data_type(), entries.data_type()) =>
            {
                let (_, offsets, pairs, nulls, _) = values.as_map().clone().into_parts();
                let parts = pairs.columns().iter().zip(declared).zip(stored);
                let parts = parts.map(|((part, declared), stored)| self.convert(part, declared.data_type(), stored.data_type()));
                let pairs = StructArray::try_new(stored.clone(), parts.collect::<Result<_>>()?, None)?;
                Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, nulls, false)?)
            }
            _ => cast_strictly(values, stored)?,
        })
    }
}
