//! A run's reads and writes of objects.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use super::{Run, Use};
use crate::definition::Reference;
use crate::error::{Error, Result, error, fail};
use crate::storage::{Content, Object, put_object};
use crate::task::blocking;

/// The objects that a run has read by path, each copied to a temporary folder that lasts as long as the run.
#[derive(Default)]
pub(super) struct Copies(tokio::sync::Mutex<HashMap<Arc<Object>, TempDir>>);

/// Parses the name of one of the pond's own objects. A dot is part of the name, with or without backticks.
fn own_name(text: &str) -> Result<String> {
    let name = text.strip_prefix('`').and_then(|name| name.strip_suffix('`')).unwrap_or(text);
    let is_part = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
    if !name.split('.').all(is_part) || name.starts_with(char::is_numeric) {
        fail!(
            Plan,
            "{text:?} cannot name an object: use letters, digits and '_', with single dots between parts, and no digit first"
        );
    }
    Ok(Reference::parse(&format!("`{name}`"))?.table)
}

impl Run {
    /// Returns whether the object has changed.
    pub(crate) async fn write_object(&self, name: &str, content: Content) -> Result<bool> {
        let name = own_name(name)?;
        self.note(Use::Write, "object", &name)?;
        let old = self.staged()?.state.objects.get(&name).cloned();
        let new = put_object(&self.io(), &self.line.folder, content, old.as_deref()).await;
        let Some(new) = new.map_err(|error| error.within(format_args!("the object {name}")))? else { return Ok(false) };
        self.staged()?.state.objects.insert(name, Arc::new(new));
        Ok(true)
    }

    pub(crate) fn delete_object(&self, name: &str) -> Result<()> {
        let name = own_name(name)?;
        self.note(Use::Write, "object", &name)?;
        let deleted = self.staged()?.state.objects.remove(&name);
        deleted.map(drop).ok_or_else(|| error!(Missing, "{} has no object {name}", self.line.pond))
    }

    async fn object(&self, reference: &Reference) -> Result<Arc<Object>> {
        if self.source_of(reference).is_none() {
            self.note(Use::Read, "object", &reference.table)?;
        }
        self.pinned(reference).await?.object(&reference.table)
    }

    pub(crate) async fn object_bytes(&self, reference: &str) -> Result<Vec<u8>> {
        let object = self.object(&Reference::parse(reference)?).await?;
        self.engine.storage.object_bytes(&object).await.map_err(|error| error.within(format_args!("the object {reference}")))
    }

    pub(crate) async fn object_path(&self, reference: &str) -> Result<PathBuf> {
        let reference = Reference::parse(reference)?;
        let (object, mut copies) = (self.object(&reference).await?, self.shared.copies.0.lock().await);
        if !copies.contains_key(&object) {
            let folder = blocking(|| tempfile::tempdir().map_err(Error::from)).await?;
            self.engine.storage.save_object(&object, folder.path().join(&reference.table)).await?;
            copies.insert(object.clone(), folder);
        }
        Ok(copies[&object].path().join(&reference.table))
    }
}
