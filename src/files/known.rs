//! The columns whose types the caller gives or the table stores, and how files may change those types.

use std::collections::{HashMap, HashSet};

use arrow::array::StringArray;
use arrow::datatypes::{DataType, Field, SchemaRef};

use super::looks::RowOffset;
use super::{Dialect, Guess};
use crate::error::Error;
use crate::storage::{is_code, stored_type};
use crate::write::{Destination, Growth, grown};
use crate::zset::any_leaf;

/// A name for loose matching: trimmed, in lower case, and with `_` for each space or hyphen.
pub(super) fn loosely(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

#[derive(Default)]
pub(super) struct KnownColumns {
    /// The stored columns in their order, and then the other given ones.
    pub(super) fields: Vec<Field>,
    exact: HashMap<String, usize>,
    loose: HashMap<String, usize>,
    given: HashSet<usize>,
    stored: Option<SchemaRef>,
    states_columns: bool,
    adds_columns: bool,
}

impl KnownColumns {
    pub(super) fn new(destination: &Destination, dialect: &Dialect) -> Self {
        let Destination { stored, states_columns, adds_columns, .. } = destination.clone();
        let mut known = Self { stored: stored.clone(), states_columns, adds_columns, ..Self::default() };
        stored.iter().flat_map(|stored| stored.fields()).for_each(|field| known.push(field));
        for field in dialect.given.iter().flat_map(|given| given.fields()) {
            // Read a temporal column in the type that will be stored, or a timestamp might have to fit in nanoseconds first.
            let stored = stored_type(field.data_type()).ok().filter(|_| field.data_type().is_temporal());
            let field = &Field::new(field.name(), stored.unwrap_or_else(|| field.data_type().clone()), true);
            known.given.insert(known.position(field.name()).unwrap_or(known.fields.len()));
            match known.position(field.name()) {
                Some(at) => known.fields[at].set_data_type(field.data_type().clone()),
                None => known.push(field),
            }
        }
        known
    }

    fn push(&mut self, field: &Field) {
        self.exact.insert(field.name().to_lowercase(), self.fields.len());
        self.loose.insert(loosely(field.name()), self.fields.len());
        self.fields.push(field.clone().with_nullable(true));
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.exact.get(&name.to_lowercase()).or_else(|| self.loose.get(&loosely(name))).copied()
    }

    pub(super) fn field(&self, name: &str) -> Option<&Field> {
        self.position(name).map(|at| &self.fields[at])
    }

    /// The column's type in the table, if the table has it.
    pub(super) fn stored(&self, name: &str) -> Option<&DataType> {
        Some(self.stored.as_ref()?.fields().get(self.position(name)?)?.data_type())
    }

    pub(super) fn is_given(&self, name: &str) -> bool {
        self.position(name).is_some_and(|at| self.given.contains(&at))
    }

    /// The name by which a column is matched across files.
    pub(super) fn id(&self, name: &str) -> String {
        self.field(name).map_or(name, |field| field.name()).to_lowercase()
    }

    /// Sorts fields into the table's order, with unstored ones last, so that a file's column order does not change the table.
    pub(super) fn in_order(&self, mut fields: Vec<Field>) -> Vec<Field> {
        fields.sort_by_cached_key(|field| self.stored(field.name()).and(self.position(field.name())).unwrap_or(usize::MAX));
        fields
    }

    /// Whether the column's type depends on its values.
    pub(super) fn is_open(&self, name: &str) -> bool {
        let may_grow = |own: &DataType| any_leaf(own, &DataType::is_null) || (self.adds_columns && !own.is_string());
        !self.is_given(name) && self.field(name).is_none_or(|field| may_grow(field.data_type()))
    }

    /// The column's stored type, if the files may extend it: by widening it, or by adding fields to a nested type.
    pub(super) fn widenable(&self, name: &str) -> Option<&DataType> {
        self.stored(name).filter(|own| own.is_nested() || (self.adds_columns && !own.is_null()))
    }

    /// The column's field once its values have been seen, and a warning if its type is doubtful.
    pub(super) fn settled(
        &self,
        name: &str,
        guess: Guess,
        dialect: &Dialect,
    ) -> Result<(Field, Option<String>), (RowOffset, Error)> {
        let (known, growth) = (self.field(name), if self.adds_columns { Growth::WiderTypes } else { Growth::FirstTypes });
        let name = known.map_or(name, |field| field.name());
        let (data_type, doubt) = match known.map(Field::data_type) {
            Some(own) if !self.is_open(name) => (own.clone(), None),
            None | Some(DataType::Null) => guess.finish(name, dialect)?,
            Some(own) => (grown(own, &guess.beyond(own), growth), None),
        };
        Ok((Field::new(name, data_type, true), doubt))
    }

    /// The type that a stored column changes to, if any. A given type that is no wider only says how to read the values.
    pub(super) fn imposed(&self, read: &Field) -> Option<Field> {
        let (stored, own) = (self.stored(read.name()).filter(|stored| *stored != read.data_type())?, read.data_type());
        let wider = grown(stored, own, Growth::WiderTypes);
        let data_type = match (stored, own) {
            _ if !self.is_given(read.name()) || (own.is_string() && !stored.is_nested()) => own,
            (DataType::Timestamp(_, None), DataType::Timestamp(_, Some(_))) => own,
            _ if wider == *stored || self.states_columns => return None,
            _ if stored.is_integer() => own,
            _ => &wider,
        };
        Some(read.clone().with_data_type(data_type.clone()))
    }

    /// Strips leading zeros in a column that the caller has given a numeric type, so that `007` is read as 7.
    pub(super) fn as_meant(&self, name: &str, text: &StringArray) -> StringArray {
        let is_number = self.is_given(name) && self.field(name).is_some_and(|field| field.data_type().is_numeric());
        if !is_number || !text.iter().flatten().any(|text| is_code(text.trim())) {
            return text.clone();
        }
        let number = |text: &str| match text.trim().parse::<i128>() {
            Ok(number) if is_code(text.trim()) => number.to_string(),
            _ => text.to_owned(),
        };
        text.iter().map(|text| text.map(number)).collect()
    }
}
