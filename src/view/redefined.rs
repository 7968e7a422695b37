//! Keeps the redefinition of a stored view from recomputing the views that read it.
//!
//! The view keeps the history of the columns that it still has. A reader that is then replaced by its own query is the same view,
//! though its inputs have other columns now.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use futures::StreamExt;

use super::{Refresh, Target};
use crate::definition::Definition;
use crate::error::Result;
use crate::storage::{Cursor, Edited, Kind, Shape, Table, Unmatched, reconcile};

impl Refresh {
    /// Takes the definition for the last one if the two differ only in columns of their inputs that neither reads.
    pub(super) fn overlook_unread_columns(&mut self, target: &Target) -> Result<()> {
        let differs_only_in_words = |cursor: &&Cursor| {
            cursor.fingerprint != target.fingerprint && cursor.outline.as_ref() == Some(&target.compiled.outline.digest)
        };
        let cursor = self.cursor.as_deref().filter(differs_only_in_words).filter(|_| self.view.is_stored);
        let Some((cursor, steps)) = cursor.zip(self.recipe.as_ref().and_then(|recipe| recipe.steps.as_ref())) else {
            return Ok(());
        };
        let (last, session) = (Definition::from_json(steps)?, &*self.write.run.engine.session);
        let of = |definition: &Definition| definition.fingerprint(session, false);
        // The first comparison fails if a setting has changed since, or the last query no longer parses.
        if of(&last).is_ok_and(|last| last == cursor.fingerprint)
            && of(&last.over_any_columns())? == of(&target.compiled.definition.clone().over_any_columns())?
        {
            self.cursor = Some(Arc::new(Cursor { fingerprint: target.fingerprint.clone(), ..cursor.clone() }));
        }
        Ok(())
    }

    /// Makes a recomputed table with other columns follow on the old one, with the change to the columns that both have.
    ///
    /// The steps are those of a drop of columns, a merge and an addition of columns, all in one run.
    pub(super) async fn carry_history(&self, new: Edited) -> Result<Edited> {
        let (io, Some(old)) = (&self.write.io, self.write.old.as_ref().filter(|_| self.view.is_stored)) else { return Ok(new) };
        let (before, after) = (old.schema().fields(), new.table.schema().fields());
        let shared = (0..before.len()).filter_map(|at| Some((at, after.iter().position(|own| *own == before[at])?)));
        let (in_old, in_new): (Vec<_>, Vec<_>) = shared.unzip();
        let is_altered = |field: &&FieldRef| ![before, after].iter().all(|fields| fields[..].contains(field));
        let altered = Vec::from_iter(before.iter().chain(after).filter(is_altered).map(|field| field.name().clone()));
        let key_among = |table: &Table, columns: &[usize]| match &table.layout.key {
            Some(key) => key.iter().map(|column| columns.iter().position(|own| own == column)).collect::<Option<_>>().map(Some),
            None => Some(None),
        };
        // A reader's plan can rest on the key, which so has to hold of both tables.
        let key = key_among(old, &in_old).filter(|key| Some(key) == key_among(&new.table, &in_new).as_ref());
        let Some(key) = key.filter(|_| !altered.is_empty() && !in_old.is_empty() && old.layout.id == new.table.layout.id) else {
            return Ok(new);
        };
        let only = |table: &Table, columns: Vec<usize>| io.scan(table).map(move |rows| Ok(rows?.project(&columns)?)).boxed();
        let mut kept = old.clone();
        if in_old.len() < before.len() {
            let empty = self.write.fresh(Shape::new(Kind::Merge, key.clone(), old.schema().project(&in_old)?.into()))?;
            let narrowed = reconcile(io, &empty, key.clone(), only(old, in_old), Unmatched::Kept).await?;
            kept = Arc::new(narrowed.table.following(old, &altered, io));
        }
        let merged = reconcile(io, &kept, key, only(&new.table, in_new), Unmatched::Removed).await?;
        let added = if Arc::ptr_eq(&kept, old) { &altered[..] } else { &[] };
        Ok(Edited { table: Arc::new(new.table.following(&merged.table, added, io)), ..new })
    }
}
