//! The run log: the numbered records that say what a pond holds. Creating the next one is the commit point.

mod catalog;
mod commit;
mod document;
mod line;
mod record;
mod state;
mod summary;

pub(crate) use catalog::{Catalog, Deployment};
pub(crate) use commit::Outcome;
pub(crate) use line::Line;
pub(crate) use record::Record;
pub(crate) use state::{Cursor, State};
