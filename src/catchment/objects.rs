//! Reading objects from outside any run.

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::Catchment;
use crate::definition::Reference;
use crate::error::Result;
use crate::run::Pins;
use crate::storage::{Line, Object};

/// One object, as [`Catchment::objects`] lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ObjectInfo {
    /// Its pond's name, which is as in `sales_v2` for a major that is not served.
    pub pond: String,
    /// Its name in the pond.
    pub name: String,
    /// Whether it is a folder, and not one file.
    pub is_folder: bool,
    /// Its size as it is stored.
    pub bytes: u64,
}

impl Catchment {
    /// The bytes of the object `pond.name`. It fails as [`Pond::read_object`](crate::Pond::read_object) does.
    pub async fn read_object(&self, reference: &str) -> Result<Vec<u8>> {
        let object = self.object(reference).await?;
        self.engine.storage.object_bytes(&object).await.map_err(|error| error.within(format_args!("the object {reference}")))
    }

    /// Copies the object `pond.name` to a path, where it appears whole. A file replaces any that is there.
    ///
    /// # Errors
    ///
    /// `missing` if the object does not exist; `storage` if the path cannot be written, or is a folder with anything in it.
    pub async fn save_object(&self, reference: &str, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref().to_owned();
        self.engine.storage.save_object(&*self.object(reference).await?, path).await
    }

    /// Every object, in order of their ponds, majors and names. It fails as [`tables`](Self::tables) does.
    pub async fn objects(&self) -> Result<Vec<ObjectInfo>> {
        Ok(Self::objects_of(self.open_lines(&mut Err).await?))
    }

    pub(crate) fn objects_of(lines: Vec<(String, Arc<Line>)>) -> Vec<ObjectInfo> {
        let mut objects = Vec::new();
        for (pond, line) in lines {
            objects.extend(line.known_state().objects.iter().map(|(name, object)| ObjectInfo {
                pond: pond.clone(),
                name: name.clone(),
                is_folder: object.is_folder,
                bytes: object.bytes,
            }));
        }
        objects
    }

    async fn object(&self, reference: &str) -> Result<Arc<Object>> {
        let (pond, name) = Reference::qualified(reference)?;
        Pins::any(&self.engine).pond(&pond).await?.object(&name)
    }
}
