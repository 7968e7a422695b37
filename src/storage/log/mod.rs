//! The run log: the numbered records that say what a pond holds. Creating the next one is the commit point.

mod catalog;
mod collect;
mod commit;
mod deployments;
mod document;
mod journal;
mod line;
mod past;
mod record;
mod retention;
mod series;
mod state;
mod summary;
mod wipe;

pub(crate) use catalog::Catalog;
pub(crate) use commit::Outcome;
pub(crate) use deployments::{Deployment, Deployments, Life, Pin, split_major};
pub(super) use document::{encode, read_document};
pub(crate) use line::{LONE_TABLE, Line};
pub(crate) use record::{Author, Heading, Record};
pub(crate) use retention::Retention;
pub(crate) use state::{Basis, Columns, Cursor, Origin, OutsideReads, State};
