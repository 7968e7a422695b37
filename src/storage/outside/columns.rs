//! The columns that an outside table's log declares, as Millpond shows them.

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::schema::{DataType as DeltaType, StructType};
use serde_json::json;
use uuid::Uuid;

use super::Metadata;
use super::mapping::{ID, PHYSICAL_NAME, id_of};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::storage::{RESERVED, as_text, stored_type};

/// Marks a column whose values cannot be read, and gives its type. It stays among the columns, so that `*` cannot skip it.
const UNREADABLE: &str = "millpond.unreadable";

pub(crate) fn is_readable(field: &Field) -> bool {
    !field.metadata().contains_key(UNREADABLE)
}

pub(in crate::storage) fn check_readable(schema: &Schema, columns: &[usize]) -> Result<()> {
    for field in columns.iter().filter_map(|&column| schema.fields().get(column)) {
        if let Some(kind) = field.metadata().get(UNREADABLE) {
            fail!(Plan, "the column {} holds {kind}, which Millpond cannot read; name only the other columns", field.name());
        }
    }
    Ok(())
}

fn holds_variant(data_type: &DeltaType) -> bool {
    match data_type {
        DeltaType::Variant(_) => true,
        DeltaType::Array(list) => holds_variant(list.element_type()),
        DeltaType::Map(map) => holds_variant(map.key_type()) || holds_variant(map.value_type()),
        DeltaType::Struct(fields) => fields.fields().any(|field| holds_variant(field.data_type())),
        DeltaType::Primitive(_) => false,
    }
}

impl Metadata {
    fn declared(&self) -> Result<(StructType, Schema)> {
        let delta: StructType =
            serde_json::from_str(&self.schema_string).map_err(|error| Error::caused(ErrorKind::Plan, error))?;
        let arrow = (&delta).try_into_arrow()?;
        Ok((delta, arrow))
    }

    /// Each column as it is declared, with metadata that says what the files call it, and as it is shown. A void is text.
    pub(super) fn columns(&self) -> Result<(Vec<FieldRef>, Vec<Field>)> {
        let (delta, arrow) = self.declared()?;
        let column = |(own, declared): (&delta_kernel::schema::StructField, &FieldRef)| {
            let unreadable =
                |kind| Field::new(declared.name(), DataType::Utf8, true).with_metadata([(UNREADABLE.into(), kind)].into());
            let shown = match stored_type(&as_text(declared.data_type())) {
                _ if holds_variant(own.data_type()) => unreadable("the type variant".to_owned()),
                Ok(stored) => Field::new(declared.name(), stored, true),
                Err(_) => unreadable(format!("the type {}", own.data_type())),
            };
            (declared.clone(), shown)
        };
        // Leave out reserved columns, such as the stamp of another catchment's append table.
        Ok(delta.fields().zip(arrow.fields()).filter(|(own, _)| !own.name().starts_with(RESERVED)).map(column).unzip())
    }

    /// A hash that changes with the table's id, columns and partitioning, but not with a comment or a property.
    pub(super) fn generation(&self) -> Result<Uuid> {
        let describe = |field: &Field| {
            let leaf = Some(field.data_type()).filter(|data_type| !data_type.is_nested()).map(DataType::to_string);
            json!([field.name(), leaf, field.metadata().get(PHYSICAL_NAME), field.metadata().get(ID)])
        };
        let fields = Vec::from_iter(self.declared()?.1.flattened_fields().into_iter().map(describe));
        Ok(id_of(json!([self.id, self.partition_columns, fields])))
    }
}
