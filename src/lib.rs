#![doc = include_str!("overview.md")]

pub mod acc;
pub mod agg;
mod arguments;
mod builder;
mod catchment;
#[cfg(feature = "cli")]
pub mod cli;
mod condition;
mod definition;
mod dependencies;
mod error;
mod exact;
mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod node;
pub mod offload;
mod operators;
mod options;
mod plan;
mod pond;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod replication;
mod run;
#[cfg(test)]
mod simulation;
mod statements;
mod storage;
mod structs;
mod task;
mod telemetry;
mod view;
mod write;
mod zset;

pub use arguments::{Condition, Expression, Expressions, Names, On, OrderBy, unique};
pub use arrow;
pub use builder::{Append, Grouped, Merge, Plan, Trickle, Written};
pub use catchment::{
    BackupReport, Catchment, CatchmentBuilder, Check, CheckReport, CheckpointReport, Derivation, Events, Freshness, KeepFresh,
    Listing, ObjectInfo, PondState, PondStatus, Program, TableInfo, TableKind, Transaction, Watch,
};
pub use chrono;
pub use datafusion;
pub use definition::Reference;
pub use deltalake;
pub use error::{Error, ErrorKind, Result};
pub use files::{Export, Exported, Files, Format, cast, json_rows};
pub use millpond_macros::{puddle, ripple};
pub use node::{Changes, DeltaSink, DeltaSource, MemorySource, Node, NodeStatus, Transform};
pub use object_store;
pub use options::Options;
pub use pond::{
    Bindable, Change, ColumnInfo, Contents, Key, Pond, PondCode, Puddle, Ripple, Seed, Statement, ToStructs, Write,
    WrittenObject, split_script,
};
#[cfg(feature = "postgres")]
pub use replication::{Replication, ReplicationReport};
pub use run::{Estimates, Moment, OperatorReport, Reason, Report, RippleReport, Status, Strategy, WriteReport};
pub use statements::Description;
pub use storage::{Position, Progress};
pub use write::Rows;

/// What a file of ripples or of nodes needs.
pub mod prelude {
    pub use crate::{
        Catchment, Changes, DeltaSink, DeltaSource, MemorySource, Pond, Puddle, Result, Rows, ToStructs, Transform, Trickle, acc,
        agg, puddle, ripple, unique,
    };
}

/// The pages whose Rust is run as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/guides/pipeline.md")]
    mod pipeline {}
    #[doc = include_str!("../docs/guides/rust-service.md")]
    mod rust_service {}
    #[doc = include_str!("../docs/reference/aggregates.md")]
    mod aggregates {}
    #[doc = include_str!("../docs/reference/dialect.md")]
    mod dialect {}
    #[doc = include_str!("../docs/reference/nodes.md")]
    mod nodes {}
    #[doc = include_str!("../docs/reference/statements.md")]
    mod statements {}
    #[doc = include_str!("../docs/reference/time.md")]
    mod time {}
    #[doc = include_str!("../docs/reference/transactions.md")]
    mod transactions {}
    #[doc = include_str!("../docs/reference/views.md")]
    mod views {}
}

/// For the macros' use. It is not covered by any promise of stability.
#[doc(hidden)]
pub mod __private {
    pub use inventory::submit;

    pub use crate::pond::Registration;
    pub use crate::pond::how::{ByDataFusion, ByMillpond};
}
