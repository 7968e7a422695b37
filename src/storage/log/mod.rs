//! The run log: the numbered records that say what a pond holds. Creating the next one is the commit point.

mod audit;
mod backup;
mod catalog;
mod collect;
mod commit;
mod copies;
mod deployments;
mod document;
mod expiry;
mod inventory;
mod journal;
mod line;
mod losses;
mod past;
mod record;
mod release;
mod retention;
mod series;
mod slots;
mod state;
mod summary;
mod time;
mod turn;
mod validate;
mod wipe;

pub(crate) use audit::Audit;
pub(crate) use backup::Backup;
pub(crate) use catalog::Catalog;
pub(crate) use commit::Outcome;
pub(crate) use deployments::{Deployment, Deployments, Life, Pin, split_major, with_major};
#[cfg(any(test, fuzzing))]
pub(crate) use document::decode;
pub(crate) use document::encode;
pub(super) use document::read_document;
pub(crate) use expiry::STEP;
pub(crate) use line::{LONE_TABLE, Line};
pub(super) use losses::{damaged, read_ranges};
pub(crate) use record::{Author, Heading, Record};
pub(crate) use release::Collected;
pub(crate) use retention::Retention;
pub(crate) use state::{Basis, Columns, Cursor, DIALECT, Origin, OutsideReads, Recipe, State};
pub(crate) use turn::{Claim, Turn, inheriting};
