//! A connection's prepared statements.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use pgwire::api::Type;
use pgwire::messages::extendedquery::Parse;

use super::command::{Command, parse};
use super::refusal;
use crate::Result;

const MOST: usize = 10_000;
const MOST_BYTES: usize = 64 << 20;

pub(super) struct Prepared {
    /// `None` for an empty text.
    pub(super) command: Option<Arc<Command>>,
    /// Those that the client has declared or been told.
    pub(super) parameters: Vec<Option<Type>>,
    /// Those that the client has been told, and goes by from then on.
    pub(super) columns: Option<Option<SchemaRef>>,
    bytes: usize,
}

/// By name, which is empty for the unnamed one.
#[derive(Default)]
pub(super) struct Statements(HashMap<String, Prepared>);

impl Statements {
    pub(super) fn add(&mut self, Parse { name, query, type_oids, .. }: Parse) -> Result<()> {
        let (name, mut commands) = (name.unwrap_or_default(), parse(&query)?);
        let (command, count) = commands.pop().map_or((None, 0), |(command, count)| (Some(command.into()), count));
        let declared = |at: usize| Type::from_oid(*type_oids.get(at)?).filter(|own| *own != Type::UNKNOWN);
        let parameters = Vec::from_iter((0..count.max(type_oids.len())).map(declared));
        let bytes = name.len() + query.len() + size_of_val(&parameters[..]);
        let is_full = || self.0.len() >= MOST || bytes + self.0.values().map(|own| own.bytes).sum::<usize>() > MOST_BYTES;
        if !commands.is_empty() {
            return Err(refusal("42601", "a prepared statement is one statement"));
        } else if !name.is_empty() && self.0.contains_key(&name) {
            return Err(refusal("42P05", format!("the prepared statement {name} exists")));
        } else if !name.is_empty() && is_full() {
            return Err(refusal(
                "54000",
                format!("a connection may have {MOST} prepared statements, of {} MiB in all", MOST_BYTES >> 20),
            ));
        }
        self.0.insert(name, Prepared { command, parameters, columns: None, bytes });
        Ok(())
    }

    pub(super) fn get(&mut self, name: &str) -> Result<&mut Prepared> {
        self.0.get_mut(name).ok_or_else(|| refusal("26000", format!("there is no prepared statement {name:?}")))
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }
}
