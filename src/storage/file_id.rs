//! The id in the name of each file that a run writes.
//!
//! Its first 48 bits are the number that the run will claim. That tells a file which a run in progress may yet publish from one
//! that was abandoned.

use uuid::Uuid;

pub(super) fn new_id(sequence: u64) -> Uuid {
    let mut bytes = Uuid::new_v4().into_bytes();
    bytes[..6].copy_from_slice(&sequence.to_be_bytes()[2..]);
    Uuid::from_bytes(bytes)
}

pub(super) fn sequence_of(id: Uuid) -> u64 {
    id.as_u64_pair().0 >> 16
}

/// `None` for a file that no run wrote.
pub(super) fn id_in(path: &str) -> Option<Uuid> {
    let after = |start: &str| path.rsplit_once(start)?.1.split_once('.').filter(|(_, ending)| !ending.contains('/'));
    ["/part-", "/cdc-", "/deletion_vector_", "/_objects/"].into_iter().find_map(|start| Uuid::try_parse(after(start)?.0).ok())
}
