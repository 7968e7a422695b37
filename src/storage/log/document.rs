//! The envelope of every JSON file in the log: a format version, which a reader checks before anything else.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result, fail};
use crate::storage::io::Storage;
use crate::storage::store::Documents;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<T> {
    format: u32,
    body: T,
}

pub(in crate::storage) fn encode(body: &impl Serialize) -> Result<Bytes> {
    let bytes = serde_json::to_vec(&Document { format: FORMAT, body }).map_err(|error| Error::caused(ErrorKind::Plan, error))?;
    Ok(bytes.into())
}

pub(in crate::storage) async fn read_document<T: DeserializeOwned>(documents: &dyn Documents, path: &str) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let Some(bytes) = documents.read(path).await? else { return Ok(None) };
    let damaged =
        |error| Error::caused(ErrorKind::Corrupt, error).within(format_args!("{} is damaged", documents.location(path)));
    match serde_json::from_slice::<Document<T>>(&bytes) {
        Ok(Document { format: FORMAT, body }) => Ok(Some(body)),
        parsed => match (serde_json::from_slice::<Header>(&bytes).map_err(damaged)?.format, parsed) {
            (FORMAT, Err(error)) => Err(damaged(error)),
            (format, _) => fail!(Corrupt, "{path} has format {format}, but this Millpond reads format {FORMAT}; upgrade it"),
        },
    }
}

impl Storage {
    pub(super) async fn read_document<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        read_document(&*self.catalog, path).await
    }
}
