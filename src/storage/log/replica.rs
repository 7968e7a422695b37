//! What a pond records of the PostgreSQL tables that it replicates. Stored in records, so its fields are part of the format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A pond's replication slot. Its publication has the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slot {
    /// The server's system identifier, and the database's oid. Empty once that server's log was found to have gone back.
    pub(crate) server: String,
    /// The tables hold every transaction that commits before this place in the server's log, and no other. `None` while a first
    /// snapshot is under way: the slot is recorded before it is created, so that none is ever left that no pond knows of.
    pub(crate) position: Option<u64>,
}

/// The server's table that one of the pond's is a replica of, as the server's catalog last described it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Replica {
    pub(crate) schema: String,
    pub(crate) name: String,
    pub(crate) oid: u32,
    /// Changes if the table leaves the publication, or a partition leaves the table, or the publication is altered, even for a moment.
    pub(crate) membership: Option<String>,
    pub(crate) columns: Vec<SourceColumn>,
    pub(crate) key: Option<Vec<usize>>,
    pub(crate) is_partitioned: bool,
    /// The oid and the file number of the table, and of each partition.
    pub(crate) files: BTreeSet<(u32, u32)>,
    /// A hash that changes when an enum or a composite type within its columns is altered.
    pub(crate) types: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SourceColumn {
    pub(crate) name: String,
    pub(crate) number: i16,
    pub(crate) type_id: u32,
    pub(crate) modifier: i32,
    /// The transaction that last altered it.
    pub(crate) version: String,
    pub(crate) form: Form,
}

/// How a column's values are read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Form {
    pub(crate) scalar: Scalar,
    pub(crate) is_array: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scalar {
    Boolean,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    Decimal(u8, i8),
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
    Bytes,
    /// `char(n)`, whose trailing spaces mean nothing.
    Padded,
    Text,
}
