//! The run log: the numbered records that say what a pond holds. Creating the next one is the commit point.

mod catalog;
mod commit;
mod deployments;
mod document;
mod journal;
mod line;
mod record;
mod state;
mod summary;
mod wipe;

pub(crate) use catalog::Catalog;
pub(crate) use commit::Outcome;
pub(crate) use deployments::{Deployment, Deployments, Life, Pin, split_major};
pub(crate) use line::Line;
pub(crate) use record::{Author, Heading, Record};
pub(crate) use state::{Basis, Columns, Contract, Cursor, Origin, State};
