//! Delta tables and the log of runs that publishes them.
//!
//! Files never change once written, so whatever is learnt of one is cached by its name. A [`Table`] is an immutable
//! snapshot: a write returns a new one, which nobody else sees until a run record holds it.

mod cache;
mod checkpoint;
mod delta;
mod feed;
mod index;
mod io;
mod log;
mod lookup;
mod read;
mod scan;
mod stats;
mod store;
mod table;
mod types;
mod vectors;
mod write;

pub(crate) use feed::Changes;
pub(crate) use io::{Io, Storage};
pub(crate) use log::{Catalog, Cursor, Deployment, Line, Outcome, Record, State};
pub(crate) use scan::Snapshot;
pub(crate) use store::{Local, Objects};
pub(crate) use table::{Kind, Layout, Position, STAMP, Table, Tally};
pub(crate) use types::{RESERVED, conform, position_of, stored_schema};
pub(crate) use write::{Batches, Edit, Edited, Retractions, Unmatched};
