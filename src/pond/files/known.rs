//! The columns whose types are given or stored, and what files may change of those.

use std::collections::{HashMap, HashSet};

use arrow::array::StringArray;
use arrow::datatypes::{DataType, Field, SchemaRef};

use super::infer::Guess;
use super::looks::Place;
use super::options::Dialect;
use crate::error::Error;
use crate::run::{Destination, Growth, grown};
use crate::storage::from_text::is_code;
use crate::storage::stored_type;
use crate::zset::any_leaf;

/// A name without its letter case, and with one spelling of the gaps between its words.
pub(super) fn loosely(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

#[derive(Default)]
pub(super) struct Known {
    /// The stored ones come first, in their order.
    pub(super) fields: Vec<Field>,
    exact: HashMap<String, usize>,
    loose: HashMap<String, usize>,
    given: HashSet<usize>,
    stored: Option<SchemaRef>,
    states_columns: bool,
    adds_columns: bool,
}

impl Known {
    pub(super) fn new(destination: &Destination, dialect: &Dialect) -> Self {
        let Destination { stored, states_columns, adds_columns, .. } = destination.clone();
        let mut known = Self { stored: stored.clone(), states_columns, adds_columns, ..Self::default() };
        stored.iter().flat_map(|stored| stored.fields()).for_each(|field| known.push(field));
        for field in dialect.given.iter().flat_map(|given| given.fields()) {
            // As it will be stored, or a timestamp would have to fit in nanoseconds on its way.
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

    /// The type that the table has for it.
    pub(super) fn stored(&self, name: &str) -> Option<&DataType> {
        Some(self.stored.as_ref()?.fields().get(self.position(name)?)?.data_type())
    }

    pub(super) fn is_given(&self, name: &str) -> bool {
        self.position(name).is_some_and(|at| self.given.contains(&at))
    }

    /// What a file's column goes by, in every file.
    pub(super) fn id(&self, name: &str) -> String {
        self.field(name).map_or(name, |field| field.name()).to_lowercase()
    }

    /// Columns that a file has in another order are no change to the table.
    pub(super) fn in_order(&self, mut fields: Vec<Field>) -> Vec<Field> {
        fields.sort_by_cached_key(|field| self.stored(field.name()).and(self.position(field.name())).unwrap_or(usize::MAX));
        fields
    }

    /// Whether its type depends on its values.
    pub(super) fn is_open(&self, name: &str) -> bool {
        let may_grow = |own: &DataType| any_leaf(own, &DataType::is_null) || (self.adds_columns && !own.is_string());
        !self.is_given(name) && self.field(name).is_none_or(|field| may_grow(field.data_type()))
    }

    /// Its stored type, if values that do not fit that may widen it, or be its new fields' first.
    pub(super) fn widenable(&self, name: &str) -> Option<&DataType> {
        self.stored(name).filter(|own| own.is_nested() || (self.adds_columns && !own.is_null()))
    }

    /// A column as its values have it, with any doubt about that.
    pub(super) fn settled(&self, name: &str, guess: Guess, dialect: &Dialect) -> Result<(Field, Option<String>), (Place, Error)> {
        let (known, growth) = (self.field(name), if self.adds_columns { Growth::WiderTypes } else { Growth::FirstTypes });
        let name = known.map_or(name, |field| field.name());
        let (data_type, doubt) = match known.map(Field::data_type) {
            Some(own) if !self.is_open(name) => (own.clone(), None),
            None | Some(DataType::Null) => guess.finish(name, dialect)?,
            Some(own) => (grown(own, &guess.beyond(own), growth), None),
        };
        Ok((Field::new(name, data_type, true), doubt))
    }

    /// The new type of a stored column that is read in another. A given one that is no wider only says how to read the values.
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

    /// Whoever gives a column a number's type has said that `007` is 7.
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
