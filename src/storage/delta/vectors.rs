//! Deletion vectors: which rows of a data file are gone, in Delta's format.

use std::sync::Arc;

use delta_kernel::actions::deletion_vector_writer::{DeletionVector, StreamingDeletionVectorWriter};
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::error::{Result, error};
use crate::storage::log::damaged;
use crate::storage::{CacheKey, DataFile, Io, Layout, Storage, Vector};

const MAGIC: [u8; 4] = 1_681_511_377_u32.to_le_bytes();

impl Storage {
    pub(in crate::storage) async fn deleted(self: &Arc<Self>, layout: &Layout, file: &DataFile) -> Result<Arc<RoaringBitmap>> {
        let Some(vector) = file.deleted else { return Ok(Arc::default()) };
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

/// Writes some vectors into one file.
pub(in crate::storage) async fn write_vectors(io: &Io, layout: &Layout, bitmaps: Vec<RoaringBitmap>) -> Result<Vec<Vector>> {
    let (id, mut bytes, mut vectors) = (io.file_id(), Vec::new(), Vec::new());
    let mut writer = StreamingDeletionVectorWriter::new(&mut bytes);
    for bitmap in bitmaps {
        let written = writer.write_deletion_vector(Marked(RoaringTreemap::from_bitmaps([(0, bitmap.clone())])));
        let written = written.map_err(|_| error!(Limit, "the deletion vectors of one write exceed 2 GiB"))?;
        let vector = Vector {
            id,
            offset: written.offset as u32,
            bytes: written.size_in_bytes as u32,
            rows: bitmap.len() as u32,
            since: io.f,
        };
        io.storage.cache.put(CacheKey::Deleted(id, vector.offset), Arc::new(bitmap));
        vectors.push(vector);
    }
    if let Some(vector) = vectors.first() {
        io.drafts.write_behind(layout.path(&vector.name()), bytes.into()).await?;
    }
    Ok(vectors)
}
