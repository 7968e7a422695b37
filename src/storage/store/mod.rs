//! Where bytes are kept, and when they are durable. Paths are relative to the catchment.

mod disk;
mod interface;
mod local;
mod objects;
#[cfg(feature = "postgres")]
mod postgres;
mod read_only;

#[cfg(test)]
pub(crate) use disk::Disk;
pub(super) use interface::ROOT;
pub(crate) use interface::{Documents, Durability, Identity, Store};
pub(crate) use local::Local;
pub(super) use objects::if_found;
pub(crate) use objects::{Objects, object_path};
#[cfg(feature = "postgres")]
pub(crate) use postgres::Postgres;
pub(super) use read_only::ReadOnly;
