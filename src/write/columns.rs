//! The columns that a table has after a direct write, and the conversion of its existing rows to those columns.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use futures::StreamExt;

use super::growth::{Columns, grown_by_values};
use super::{Destination, Growth, Incoming, TableWrite, WriteMode, grown};
use crate::error::{Error, Result, error};
use crate::run::Retyped;
use crate::storage::{
    Kind, Shape, Table, Unmatched, append_rows, as_text, conform, is_lossless, position_of, reconcile, stored_schema, stored_type,
};
use crate::zset::WEIGHT;

impl Destination {
    /// The table's columns after the write, without system columns.
    pub(super) fn columns(&self, incoming: &Incoming) -> Result<Columns> {
        let is_as_stored = |stored: &&SchemaRef| stored.fields() == incoming.schema.fields() && incoming.imposed.is_empty();
        if let Some(columns) = self.stored.as_ref().filter(is_as_stored).and_then(Columns::unchanged) {
            return Ok(columns);
        }
        let fields = incoming.schema.fields().iter().filter(|field| self.mode != WriteMode::ZSet || field.name() != WEIGHT);
        let stored = self.stored.clone().unwrap_or_else(|| Schema::empty().into());
        let (mut kept, mut stated, mut new) =
            (Vec::from_iter(stored.fields().iter().map(|field| (**field).clone())), vec![], vec![]);
        for field in fields {
            let at = position_of(&stored, field.name());
            if !incoming.may_be_untyped && (at.is_none() || self.mode == WriteMode::Overwrite) {
                stored_schema(&Schema::new([field.clone()]))?;
            }
            match at {
                Some(at) => kept[at] = self.column(stored.field(at), field, incoming),
                None => new.push((**field).clone()),
            }
            stated.push((at, at.map_or_else(|| (**field).clone(), |at| kept[at].clone())));
        }
        if self.states_columns || self.stored.is_none() {
            if self.mode == WriteMode::Merge && new.is_empty() {
                stated.sort_by_key(|(at, _)| *at);
            }
            return Columns::new(stated.into_iter().map(|(_, field)| field).collect());
        }
        match new.first() {
            Some(first) if !self.adds_columns => Err(unknown(first.name(), &stored, incoming)),
            _ => Columns::new([kept, new].concat()),
        }
    }

    /// The resulting field of a column that both the table and the incoming rows have.
    fn column(&self, old: &Field, own: &Field, incoming: &Incoming) -> Field {
        let filled = || grown(own.data_type(), old.data_type(), Growth::FirstTypes);
        let growth = if self.adds_columns { Growth::NewFields } else { Growth::FirstTypes };
        let kept = || grown_by_values(old.data_type(), own.data_type(), growth);
        // A rewrite is costly, so a column stays as it is stored whenever that can hold the incoming type.
        let is_held = || stored_type(&as_text(&filled())).is_ok_and(|own| is_lossless(&own, &as_text(&kept())));
        let data_type = match incoming.imposed.iter().find(|field| field.name() == old.name()) {
            Some(imposed) => imposed.data_type().clone(),
            None if self.mode == WriteMode::Overwrite || (self.states_columns && !is_held()) => filled(),
            None => kept(),
        };
        Field::new(if self.mode == WriteMode::Overwrite { own.name() } else { old.name() }, data_type, true)
    }
}

fn unknown(name: &str, stored: &Schema, incoming: &Incoming) -> Error {
    let is_lacking = |name: &&String| position_of(&incoming.schema, name).is_none() || incoming.absent.contains(name);
    let lacking = Vec::from_iter(stored.fields().iter().map(|field| field.name()).filter(is_lacking).take(5).cloned()).join(", ");
    let remedy = "--add-columns, or add_columns in Rust, adds it";
    match lacking.as_str() {
        "" => error!(Plan, "the table has no column {name}; {remedy}"),
        _ => error!(
            Plan,
            "the table has no column {name}, and the rows lack {lacking}; if it was renamed, rename it back; {remedy}, and leaves \
             {lacking} NULL in these rows"
        ),
    }
}

impl TableWrite {
    /// The existing table in `shape`, or an empty one if there is none. Adding columns is free; changing a type rewrites it.
    pub(super) async fn old_or_new(&self, shape: Shape) -> Result<Arc<Table>> {
        let Some(old) = &self.old else { return self.fresh(shape) };
        if *old.schema() == shape.schema {
            return Ok(old.clone());
        }
        let changes = Retyped::between(old.schema(), &shape.schema);
        if changes.is_empty() {
            return Ok(Arc::new(old.widened(shape.schema, &self.io)));
        }
        let (schema, key) = (shape.schema.clone(), shape.key.clone());
        let sources =
            Vec::from_iter(schema.fields().iter().map(|field| position_of(old.schema(), field.name()).unwrap_or(usize::MAX)));
        let rows = self.io.scan(old).map(move |rows| {
            conform(&rows?, &sources, &schema).map_err(|error| error.within("a stored row does not fit its column's new --type"))
        });
        let empty = self.fresh(shape)?;
        Ok(match empty.layout.kind {
            Kind::Merge => reconcile(&self.io, &empty, key, rows.boxed(), Unmatched::Kept).await?.table,
            _ => append_rows(&self.io, &empty, rows.boxed()).await?.table,
        })
    }

    /// An untyped column promised readers nothing, so the pond's contract accepts its first type.
    pub(super) fn accept_first_types(&self, schema: &Schema) -> Result<()> {
        let Some(old) = self.old.as_ref().filter(|old| !old.layout.options.untyped.is_empty()) else { return Ok(()) };
        let known = super::growth::columns_of(&old.layout);
        let is_first = |change: &Retyped| {
            known
                .field_with_name(&change.column)
                .is_ok_and(|field| grown(field.data_type(), &change.to, Growth::FirstTypes) == change.to)
        };
        let changes = Retyped::between(old.schema(), schema).into_iter().filter(is_first);
        self.run.staged()?.retyped.extend(changes.map(|change| (self.name.clone(), change)));
        Ok(())
    }
}
