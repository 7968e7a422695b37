//! What a trickle's table is to be: its plan, columns, key and options, checked before any row is read.

use std::sync::Arc;

use arrow::datatypes::Schema;

use super::refresh::Refresh;
use crate::definition::Compiled;
use crate::error::{Result, fail};
use crate::storage::{Kind, Shape, with_stamp};
use crate::write::{TableKey, TableWrite, describe_key, is_same_key, key_needed, options_after, remembered_key, stated_key};

/// What the terminal asks for.
pub(crate) struct Target {
    pub(crate) compiled: Arc<Compiled>,
    pub(super) fingerprint: String,
    pub(crate) shape: Shape,
    pub(super) key_was_given: bool,
    pub(super) proved: Vec<String>,
}

impl Refresh {
    pub(super) fn target(&self) -> Result<Target> {
        let Self { write, view, .. } = self;
        let compiled = write.run.plan(view.definition.clone(), view.appends, &self.inputs)?;
        if let (true, Err(construct)) = (view.options.strict == Some(true), &compiled.tree) {
            fail!(Plan, "it is strict, but {construct} cannot be maintained incrementally");
        }
        let (kind, schema) = match view.on_conflict() {
            Some(_) => (Kind::Append, with_stamp(&compiled.schema)),
            None => (Kind::Merge, compiled.schema.clone()),
        };
        let (key, key_was_given) = self.key(&compiled, kind)?;
        let (key, schema) = self.with_history(key, &schema)?;
        let visible = if kind == Kind::Append { &compiled.schema } else { &schema };
        self.check_takeover(kind, &key, visible)?;
        self.check_closing(&compiled)?;
        let options = options_after(&view.options, write.old.as_deref(), kind, visible)?;
        let revision = view.options.revision.as_ref().map_or_else(String::new, |revision| format!(" {revision}"));
        let fingerprint = format!("{}{revision}", compiled.fingerprint);
        let open = Vec::from_iter(options.conditions.iter().filter(|text| !view.proved.contains(text)).cloned());
        // A proof is of the query's rows, and says nothing of their earlier versions.
        let proved = match view.keeps_history() {
            true => vec![],
            false => {
                [write.run.engine.proved(&compiled, &self.inputs, &open, kind == Kind::Append)?, view.proved.clone()].concat()
            }
        };
        if let Some(text) = open.iter().find(|text| view.options.must_prove == Some(true) && !proved.contains(text)) {
            fail!(Plan, "the condition {text} must be proved, but does not follow from the steps and their inputs' conditions");
        }
        Ok(Target { compiled, fingerprint, shape: Shape { kind, key, schema, options }, key_was_given, proved })
    }

    /// The key that is stated, or else remembered, or else inferred; and `false` if it was inferred.
    fn key(&self, compiled: &Compiled, kind: Kind) -> Result<(TableKey, bool)> {
        let was_given = self.cursor.as_ref().is_none_or(|cursor| cursor.key_was_given);
        let old = self.write.old.as_ref().filter(|old| was_given && old.layout.kind == kind);
        let remembered =
            || self.key_of_history(&compiled.schema).map(Some).or_else(|| remembered_key(&old?.layout, &compiled.schema));
        match stated_key(&self.view.options, &compiled.schema)?.or_else(remembered) {
            Some(given) => Ok((given, true)),
            None if compiled.key.is_none() && kind == Kind::Merge && self.view.options.key_is_optional != Some(true) => {
                Err(key_needed())
            }
            None => Ok((compiled.key.clone(), false)),
        }
    }

    /// A table that no trickle wrote may be the only copy of its rows. So a trickle takes one over only if kind and key match,
    /// and the table is empty or (in a ripple) is one that the pond's ripples have written in every run.
    fn check_takeover(&self, kind: Kind, key: &TableKey, schema: &Schema) -> Result<()> {
        const REMEDY: &str = "give the view another name, or first discard the table with DROP TABLE";
        let (TableWrite { run, name, old, .. }, None) = (&self.write, &self.cursor) else { return Ok(()) };
        let is_always_written = run.ripple.is_some()
            && run
                .base
                .contracts
                .values()
                .rev()
                .find_map(|own| own.always_written.as_ref())
                .is_some_and(|own| own.contains(name));
        match old.as_ref().map(|old| (&old.layout, old.rows())) {
            Some((old, _)) if old.kind != kind => fail!(Plan, "its kind is {}, not {}; {REMEDY}", old.kind.name(), kind.name()),
            Some((old, _)) if !remembered_key(old, schema).is_some_and(|stored| is_same_key(&stored, key)) => {
                fail!(Plan, "it has {}; {REMEDY}", describe_key(old))
            }
            Some((_, rows @ 1..)) if !is_always_written => {
                fail!(Plan, "it holds {rows} rows that were written directly, not by a view; {REMEDY}")
            }
            _ => Ok(()),
        }
    }
}
