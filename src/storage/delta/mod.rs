//! What the Delta protocol keeps beside a table's data files: log entries, checkpoints and deletion vectors.

mod checkpoint;
mod entry;
pub(super) mod vectors;

pub(super) use checkpoint::{POINTER, is_sound, is_whole, pointer_path};
pub(super) use entry::{CHECKPOINT, RecordId, actions_of, log_entry, log_folder, log_path, not_in, run_of, version_in};
pub(super) use vectors::{Inline, write_vectors};
