//! Errors for a file of a table or an object that is missing or damaged.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::{ObjectStore, ObjectStoreExt};

use super::Line;
use crate::error::{Error, Result, error, fail};
use crate::storage::store::{if_found, object_path};
use crate::storage::{Storage, id_in, sequence_of};

pub(in crate::storage) fn damaged(location: &str, how: impl std::fmt::Display) -> Error {
    error!(Corrupt, "{location} {how}; restore it from a backup, or else rebuild or drop what needs it")
}

/// Byte ranges of a file, or `None` if it is absent. A store may answer a range past the end with an error or fewer bytes.
pub(in crate::storage) async fn read_ranges(
    objects: &dyn ObjectStore,
    path: &str,
    ranges: &[Range<u64>],
) -> Result<Option<Vec<Bytes>>> {
    let (object, is_whole) =
        (object_path(path)?, |(part, range): (&Bytes, &Range<u64>)| part.len() as u64 == range.end - range.start);
    let failure = match if_found(objects.get_ranges(&object, ranges).await) {
        Ok(Some(parts)) if !parts.iter().zip(ranges).all(is_whole) => error!(Storage, "a read of {path} was cut short"),
        Err(error) => error,
        read => return read,
    };
    match objects.head(&object).await {
        Ok(file) if ranges.iter().any(|range| range.end > file.size) => Err(damaged(path, "is cut short")),
        _ => Err(failure),
    }
}

impl Storage {
    /// As [`read_ranges`], for one of the catchment's own files.
    pub(in crate::storage) async fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Option<Vec<Bytes>>> {
        let bytes = ranges.iter().map(|range| range.end - range.start).sum();
        self.meter.bytes_read.add(bytes);
        crate::telemetry::read(bytes);
        self.unwritten.wait_for(path).await?;
        match self.store.read_at_hand(path, ranges) {
            Some(parts) => Ok(Some(parts)),
            None => read_ranges(self.store.objects(), path, ranges).await,
        }
    }

    /// The error for a missing file: a `conflict` if it has expired and been collected, or else `corrupt`.
    pub(in crate::storage) async fn absence(self: &Arc<Self>, path: &str) -> Error {
        let lost = damaged(&self.store.location(path), "is missing");
        let mut parts = path.split('/');
        let (pond, major) = (parts.next(), parts.next().and_then(|major| major.strip_prefix('v')?.parse().ok()));
        let (Some(pond), Some(major), Some(id)) = (pond, major, id_in(path)) else { return lost };
        let line = Line::new(self.clone(), pond, major);
        let is_needed = async {
            if self.catalog.may_lag().await? {
                fail!(Conflict, "{path} is missing, and the catalog is a standby, which may not yet know that it was deleted");
            }
            let (head, sequence) = (line.latest().await?, sequence_of(id));
            if sequence > head.checkpointed.max(head.earliest) || head.paths().any(|other| other == path) {
                return Ok(true);
            }
            // A run that has lost a race commits at a later number than the one in its files' ids.
            let mut is_needed = line.state_at(head.earliest).await?.paths().any(|other| other == path);
            for later in (head.earliest + 1).max(sequence)..=head.sequence {
                is_needed = is_needed || line.kept_record(later).await?.written().any(|other| other == path);
            }
            Result::<_>::Ok(is_needed)
        };
        is_needed.await.map_or_else(|error| error, |is_needed| if is_needed { lost } else { line.overtaken() })
    }
}
