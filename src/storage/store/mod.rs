//! Where bytes are kept, and when they are durable. Paths are relative to the catchment.

mod address;
#[cfg(any(feature = "s3", feature = "azure", feature = "gcs"))]
mod cloud;
mod disk;
mod interface;
mod local;
mod objects;
mod pairing;
#[cfg(feature = "postgres")]
mod postgres;
mod read_only;

pub(crate) use address::{
    Access, catalog_at, check_public, data_at, holds_anything, outside_at, outside_url, store_at, untried_at,
};
#[cfg(test)]
pub(crate) use disk::Disk;
pub(crate) use interface::{DocumentStore, Store};
pub(super) use interface::{Durability, ROOT};
#[cfg(test)]
pub(crate) use local::Local;
pub(crate) use objects::Objects;
pub(super) use objects::{if_found, object_path};
pub(crate) use pairing::Stores;
pub(super) use pairing::holds_a_log;
