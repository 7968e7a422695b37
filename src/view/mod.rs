//! One maintained table: its cursor, the choice between following its inputs' changes and a recompute, and both procedures.

mod append;
mod choice;
mod closing;
mod cost;
mod dialect;
mod history;
mod indexes;
mod recompute;
mod redefined;
mod refresh;
mod slices;
mod staging;
mod target;
mod verify;

use append::{Appending, OnConflict};
use refresh::{Refresh, Refreshed};
pub(crate) use staging::View;
use target::Target;
pub(crate) use verify::{Comparison, verify};
