//! Outputs that are not tables, such as a trained model or a rendered report.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::Pond;
use crate::error::Result;
use crate::storage::Content;

impl Pond {
    /// Replaces an object with some bytes, a file or a whole folder. It is copied now, and published with the run.
    ///
    /// A name is letters, digits and `_`, with single dots between its parts. A reference protects those dots with backticks.
    ///
    /// ```
    /// # use millpond::prelude::*;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// let catchment = Catchment::in_memory();
    /// catchment.transaction("site", |pond| async move { pond.write_object("index.html", b"<p>Open</p>").await }).await?;
    /// assert_eq!(catchment.read_object("site.`index.html`").await?, b"<p>Open</p>");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `plan` for a bad name; `data` for a file that cannot be read.
    pub async fn write_object(&self, name: &str, contents: impl Into<Contents>) -> Result<WrittenObject> {
        self.noting(Box::pin(self.run.write_object(name, contents.into().0)).await).map(|is_change| WrittenObject { is_change })
    }

    /// The bytes of the object `name` or `source.name`. The pond's own is as this run has left it.
    ///
    /// # Errors
    ///
    /// `missing` if it does not exist; `plan` for a folder; `limit` if it takes over a quarter of the memory limit.
    pub async fn read_object(&self, reference: &str) -> Result<Vec<u8>> {
        self.noting(Box::pin(self.run.object_bytes(reference)).await)
    }

    /// A copy of an object, file or folder, in the temporary folder. It is made once in a run, and deleted after it.
    ///
    /// # Errors
    ///
    /// `missing` if it does not exist.
    pub async fn object_path(&self, reference: &str) -> Result<PathBuf> {
        self.noting(Box::pin(self.run.object_path(reference)).await)
    }

    /// Deletes one of the pond's objects, or fails as `missing`.
    pub async fn delete_object(&self, name: &str) -> Result<()> {
        self.noting(self.run.delete_object(name))
    }
}

/// What an object is written from: bytes, the rest of an open file, or the [`Path`] of a file or a folder.
///
/// Text does not convert, since it could be either a path or the bytes.
#[derive(Debug, derive_more::From)]
#[from(Vec<u8>, &[u8], File, PathBuf, &Path)]
pub struct Contents(Content);

impl<const N: usize> From<&[u8; N]> for Contents {
    fn from(bytes: &[u8; N]) -> Self {
        bytes.to_vec().into()
    }
}

/// A finished [`write_object`](Pond::write_object).
#[derive(Clone, Copy, Debug)]
pub struct WrittenObject {
    is_change: bool,
}

impl WrittenObject {
    /// Whether the object differs from before the write. If not, nothing was stored.
    pub fn was_changed(&self) -> bool {
        self.is_change
    }
}
