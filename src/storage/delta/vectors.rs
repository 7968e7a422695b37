//! Deletion vectors: which rows of a data file are gone, in Delta's format.
//!
//! A vector is made inline. Its run's commit moves it to a file if it is large.

use std::sync::Arc;

use delta_kernel::actions::deletion_vector_writer::{DeletionVector, StreamingDeletionVectorWriter};
use roaring::{RoaringBitmap, RoaringTreemap};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::error::{Result, error};
use crate::storage::log::damaged;
use crate::storage::{CacheKey, DataFile, Io, Layout, Storage, Vector};

const MAGIC: [u8; 4] = 1_681_511_377_u32.to_le_bytes();
/// Each change to an inline vector repeats it in a record, and twice in a Delta log entry.
const MOST_INLINE_BYTES: u32 = 512;

/// The rows of a vector that is in no file. It is stored as Delta stores one: padded to four bytes, in Z85.
#[derive(Clone, derive_more::Debug)]
#[debug("Inline")]
pub(crate) struct Inline(pub(in crate::storage) Arc<RoaringBitmap>);

/// A vector's id tells what it holds.
impl PartialEq for Inline {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Inline {
    /// What comes before the bitmap: a count of one bitmap, and the high half of its rows.
    const START: [u8; 12] = [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

    pub(super) fn text(&self) -> String {
        let mut bytes = [&MAGIC[..], &Self::START].concat();
        self.0.serialize_into(&mut bytes).expect("a Vec takes any bytes");
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        z85::encode(bytes)
    }
}

impl Serialize for Inline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text())
    }
}

impl<'de> Deserialize<'de> for Inline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let rows = z85::decode(String::deserialize(deserializer)?).ok().and_then(|body| bitmap(&body));
        rows.map(|rows| Self(rows.into())).ok_or_else(|| de::Error::custom("a deletion vector cannot be read"))
    }
}

impl Vector {
    pub(in crate::storage) fn new(io: &Io, deleted: RoaringBitmap, since: i64) -> Self {
        let (bytes, rows) = ((MAGIC.len() + Inline::START.len() + deleted.serialized_size()) as u32, deleted.len() as u32);
        Self { id: io.file_id(), offset: 0, bytes, rows, since, inline: Some(Inline(deleted.into())) }
    }
}

impl Storage {
    pub(in crate::storage) async fn deleted(self: &Arc<Self>, layout: &Layout, file: &DataFile) -> Result<Arc<RoaringBitmap>> {
        let Some(vector) = &file.deleted else { return Ok(Arc::default()) };
        if let Some(rows) = vector.rows_inline() {
            return Ok(rows.clone());
        }
        let read = || async {
            if let Some(foreign) = &layout.foreign {
                self.meter.bytes_read.add(file.file.foreign.as_ref().map_or(0, |file| file.vector_bytes()));
                return foreign.deleted(&file.file).await.map(Arc::new);
            }
            let (path, start) = (layout.path(&vector.name()), u64::from(vector.offset) + 4);
            let range = start..start + u64::from(vector.bytes) + 4;
            let Some(parts) = self.read_ranges(&path, &[range]).await? else {
                return Err(self.absence(&path).await);
            };
            let fits = |deleted: &RoaringBitmap| deleted.len() == u64::from(vector.rows) && deleted.max() < Some(file.file.rows);
            decode(&parts.concat()).filter(fits).map(Arc::new).ok_or_else(|| damaged(&path, "is not as it was written"))
        };
        self.cache.or_load(CacheKey::Deleted(vector.id, vector.offset), read).await
    }
}

/// Decodes a deletion vector that is followed by its checksum. `None` if it is damaged.
pub(in crate::storage) fn decode(bytes: &[u8]) -> Option<RoaringBitmap> {
    let (body, checksum) = bytes.split_last_chunk()?;
    bitmap((crc32fast::hash(body) == u32::from_be_bytes(*checksum)).then_some(body)?)
}

pub(in crate::storage) fn bitmap(body: &[u8]) -> Option<RoaringBitmap> {
    let rows = RoaringTreemap::deserialize_from(body.strip_prefix(&MAGIC)?).ok()?;
    rows.bitmaps().next().map(|(_, low)| low.clone())
}

/// Serialises a bitmap as it is. The kernel's own vector would insert every deleted row again, one at a time, at each write.
struct Marked(RoaringTreemap);

impl DeletionVector for Marked {
    type IndexIterator = roaring::treemap::IntoIter;

    fn into_iter(self) -> Self::IndexIterator {
        self.0.into_iter()
    }

    fn cardinality(&self) -> u64 {
        self.0.len()
    }

    fn serialize(self) -> delta_kernel::DeltaResult<bytes::Bytes> {
        let mut bytes = Vec::new();
        Ok(self.0.serialize_into(&mut bytes).map(|()| bytes.into())?)
    }
}

/// Moves the large inline vectors of some data files to one file.
pub(in crate::storage) async fn write_vectors(io: &Io, layout: &Layout, files: &mut [Arc<DataFile>]) -> Result<()> {
    let (id, mut bytes, mut name) = (io.file_id(), Vec::new(), None);
    let mut writer = StreamingDeletionVectorWriter::new(&mut bytes);
    for file in files {
        let Some(vector) = file.deleted.as_ref().filter(|vector| vector.bytes > MOST_INLINE_BYTES) else { continue };
        let Some(rows) = vector.rows_inline().cloned() else { continue };
        let written = writer.write_deletion_vector(Marked(RoaringTreemap::from_bitmaps([(0, (*rows).clone())])));
        let written = written.map_err(|_| error!(Limit, "the deletion vectors of one run exceed 2 GiB"))?;
        let vector = Vector { id, offset: written.offset as u32, bytes: written.size_in_bytes as u32, inline: None, ..*vector };
        io.storage.cache.put(CacheKey::Deleted(id, vector.offset), rows);
        name.get_or_insert_with(|| vector.name());
        Arc::make_mut(file).deleted = Some(vector);
    }
    match name {
        Some(name) => io.drafts.write_behind(layout.path(&name), bytes.into()).await,
        None => Ok(()),
    }
}
