//! The run log: the numbered records that say what a pond holds. Creating the next one is the commit point.

mod audit;
mod backup;
mod catalog;
mod collect;
mod commit;
mod copies;
mod deployments;
mod difference;
mod document;
mod expiry;
mod inventory;
mod journal;
mod line;
mod losses;
mod record;
mod release;
mod replica;
mod retention;
mod series;
mod snapshot;
mod summary;
mod time;
mod turn;
mod validate;

pub(crate) use audit::Audit;
pub(crate) use backup::Backup;
pub(crate) use catalog::Catalog;
pub(crate) use commit::CommitOutcome;
pub(crate) use deployments::{Deployment, Deployments, Lifecycle, Pin, split_major, with_major};
use document::RESTORE;
#[cfg(any(test, fuzzing))]
pub(crate) use document::decode;
pub(crate) use document::encode;
pub(super) use document::read_document;
pub(crate) use expiry::STEP;
use line::RECORDS_AT_ONCE;
pub(crate) use line::{LONE_TABLE, Line};
pub(super) use losses::{damaged, read_ranges};
pub(crate) use record::{Author, Record, RecordHeader};
pub(crate) use release::Collected;
#[cfg(feature = "postgres")]
pub(crate) use replica::{Form, Scalar, SourceColumn};
pub(crate) use replica::{Replica, Slot};
pub(crate) use retention::Retention;
use series::{BLOCK, NumberedFiles, Tombstone};
pub(crate) use snapshot::{
    Cursor, DIALECT, Origin, OutsideReads, PromisedColumns, Recipe, RunInputs, Snapshot, StoredView, Timing, Timings, Validity,
    ViewSource,
};
pub(crate) use turn::{Claim, Queued, Turn, inheriting};
