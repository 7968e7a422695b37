//! The integration tests, as one binary, since each binary links DataFusion anew.

mod appends;
mod cli;
mod cost;
mod delta;
mod history;
mod lake;
mod layout;
mod log;
mod memory;
mod meter;
mod metrics;
mod ponds;
mod queries;
mod requests;
mod running;
mod settings;
mod sql;
mod steps;
mod tables;
mod trickles;
mod twin;
mod types;
