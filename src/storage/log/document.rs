//! The envelope of every JSON file in the log: a format version, which a reader checks before anything else, and a checksum.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::storage::Storage;
use crate::storage::store::DocumentStore;

/// Each format only adds to the one before, so one set of types reads them all.
const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Document<'a> {
    format: u32,
    /// The checksum of the body's text.
    crc32: u32,
    #[serde(borrow)]
    body: &'a RawValue,
}

pub(crate) fn encode(body: &impl Serialize) -> Result<Bytes> {
    let unwritable = |error| Error::caused(ErrorKind::Plan, error);
    let body = &*to_raw_value(body).map_err(unwritable)?;
    let document = Document { format: FORMAT, crc32: crc32fast::hash(body.get().as_bytes()), body };
    Ok(serde_json::to_vec(&document).map_err(unwritable)?.into())
}

/// `place` names the file in an error.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], place: impl Fn() -> String) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let damaged = |cause: &dyn std::fmt::Display| error!(Corrupt, "{} is damaged ({cause}); {RESTORE}", place());
    match serde_json::from_slice(bytes) {
        Ok(Document { format: 1..=FORMAT, crc32, body }) if crc32 == crc32fast::hash(body.get().as_bytes()) => {
            serde_json::from_str(body.get()).map_err(|error| damaged(&error))
        }
        parsed => match (serde_json::from_slice::<Header>(bytes).map_err(|error| damaged(&error))?.format, parsed) {
            (1..=FORMAT, Ok(_)) => Err(damaged(&"its checksum is wrong")),
            (1..=FORMAT, Err(error)) => Err(damaged(&error)),
            (format, _) => {
                fail!(Corrupt, "{} has format {format}, but this Millpond reads up to format {FORMAT}; upgrade it", place())
            }
        },
    }
}

/// The remedy that an error suggests when a file of the catalog is lost or damaged.
pub(super) const RESTORE: &str = "restore it from a backup, or do without it as docs/reference/recovery.md says";

pub(in crate::storage) async fn read_document<T: DeserializeOwned>(
    documents: &dyn DocumentStore,
    path: &str,
) -> Result<Option<T>> {
    documents.read(path).await?.map(|bytes| decode(&bytes, || documents.location(path))).transpose()
}

impl Storage {
    pub(super) async fn read_document<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        read_document(&*self.catalog, path).await
    }

    /// The error for a missing file of the catalog that other files show to have existed.
    pub(super) fn lost(&self, path: &str) -> Error {
        error!(Corrupt, "{} is missing; {RESTORE}", self.catalog.location(path))
    }
}
