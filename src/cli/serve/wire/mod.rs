//! PostgreSQL's protocol. A message comes through these layers, from the top:
//!
//! | Module | Does |
//! |---|---|
//! | `socket`, `login` | Frames messages within limits, and checks the password. |
//! | `connection` | Answers simple and extended queries, with `prepared` statements and each `portal` of theirs. |
//! | `command` | Says what kind of statement a text is. The library parses those that are its own. |
//! | `session`, `settings` | Runs a command on the catchment, or in the open transaction. |
//! | `rows`, `values`, `copy` | Spells values as text and in binary. |
//!
//! pgwire gives the messages, TLS and SCRAM. Its own loop is not used, since that has no place for our limits, for the implicit
//! transaction of a pipeline, or for a cancellation that lets a commit finish.

mod command;
mod connection;
mod copy;
mod copy_format;
mod login;
mod portal;
mod prepared;
mod rows;
mod session;
mod settings;
mod socket;
mod stop;
mod subscription;
mod values;
mod words;

pub(super) use copy::quote;
pub(super) use login::{Clients, serve};
pub(super) use settings::Settings;
pub(super) use values::{numeric_modifier, pg_type};

use crate::{Error, ErrorKind};

/// An error of the server's own. Only its code and its message reach the client.
pub(super) fn refusal(sqlstate: &str, message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Plan, message).with_sqlstate(sqlstate)
}

fn unsupported(message: impl Into<String>) -> Error {
    refusal("0A000", message)
}

fn violation(message: impl std::fmt::Display) -> Error {
    refusal("08P01", format!("the client has broken the protocol: {message}"))
}

/// Whether the connection ends with this error.
fn is_fatal(error: &Error) -> bool {
    matches!(error.sqlstate(), "08006" | "08P01" | "25P03" | "57P01")
}
