//! The integration tests, as one binary, since each binary links DataFusion anew.

mod cli;
mod cost;
mod delta;
mod lake;
mod log;
mod ponds;
mod queries;
mod tables;
mod trickles;
mod twin;
mod types;
