//! Deletion vectors: which rows of a data file are gone, in Delta's format.

use std::sync::Arc;

use roaring::{RoaringBitmap, RoaringTreemap};

use super::cache::Key;
use super::file::{DataFile, Vector};
use super::io::{Io, Storage};
use super::layout::Layout;
use super::log::{damaged, read_ranges};
use crate::error::{Result, error};

const FILE_VERSION: u8 = 1;
const MAGIC: [u8; 4] = 1_681_511_377_u32.to_le_bytes();

impl Storage {
    pub(super) async fn deleted(self: &Arc<Self>, layout: &Layout, file: &DataFile) -> Result<Arc<RoaringBitmap>> {
        let Some(vector) = file.deleted else { return Ok(Arc::default()) };
        let key = Key::Deleted(vector.id, vector.offset);
        if let Some(deleted) = self.cache.get(&key) {
            return Ok(deleted);
        }
        if let Some(foreign) = &layout.foreign {
            return Ok(self.cache.put(key, Arc::new(foreign.deleted(&file.file).await?)));
        }
        let (path, start) = (layout.path(&vector.name()), u64::from(vector.offset) + 4);
        let range = start..start + u64::from(vector.bytes) + 4;
        let Some(parts) = read_ranges(self.store.objects(), &path, &[range]).await? else {
            return Err(self.absence(&path).await);
        };
        let fits = |deleted: &RoaringBitmap| deleted.len() == u64::from(vector.rows) && deleted.max() < Some(file.file.rows);
        let deleted = decode(&parts.concat()).filter(fits).ok_or_else(|| damaged(&path, "is not as it was written"))?;
        Ok(self.cache.put(key, Arc::new(deleted)))
    }
}

/// From a vector's bytes and the checksum after them.
pub(super) fn decode(bytes: &[u8]) -> Option<RoaringBitmap> {
    let (body, checksum) = bytes.split_last_chunk()?;
    bitmap((crc32fast::hash(body) == u32::from_be_bytes(*checksum)).then_some(body)?)
}

pub(super) fn bitmap(body: &[u8]) -> Option<RoaringBitmap> {
    let rows = RoaringTreemap::deserialize_from(body.strip_prefix(&MAGIC)?).ok()?;
    rows.bitmaps().next().map(|(_, low)| low.clone())
}

impl Io {
    /// Writes some vectors into one file.
    pub(super) async fn write_vectors(&self, layout: &Layout, bitmaps: Vec<RoaringBitmap>) -> Result<Vec<Vector>> {
        let (id, mut bytes, mut vectors) = (self.file_id(), vec![FILE_VERSION], Vec::new());
        for bitmap in bitmaps {
            let mut body = MAGIC.to_vec();
            RoaringTreemap::from_bitmaps([(0, bitmap.clone())]).serialize_into(&mut body)?;
            let offset =
                i32::try_from(bytes.len()).map_err(|_| error!(Limit, "the deletion vectors of one write exceed 2 GiB"))?;
            let vector = Vector { id, offset: offset as u32, bytes: body.len() as u32, rows: bitmap.len() as u32, since: self.f };
            bytes.extend([&vector.bytes.to_be_bytes()[..], &body, &crc32fast::hash(&body).to_be_bytes()].concat());
            self.storage.cache.put(Key::Deleted(id, vector.offset), Arc::new(bitmap));
            vectors.push(vector);
        }
        if let Some(vector) = vectors.first() {
            self.drafts.write(layout.path(&vector.name()), bytes.into()).await?;
        }
        Ok(vectors)
    }
}
