//! A connection's portals: statements with their values, and the rows that they have yet to send. A cursor is one too.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;

use super::command::Command;
use super::rows::{Formats, Rows};
use super::values::pg_type;
use super::{refusal, unsupported};
use crate::{Error, Result};

const MOST: usize = 100;

pub(super) struct Portal {
    /// `None` for an empty text, and for a cursor.
    pub(super) command: Option<Arc<Command>>,
    pub(super) values: Vec<ScalarValue>,
    pub(super) formats: Formats,
    /// The columns that the client has been told of.
    pub(super) promised: Option<SchemaRef>,
    pub(super) state: State,
    /// How many savepoints the session had made before it.
    pub(super) savepoints: u64,
}

pub(super) enum State {
    New,
    /// Its rows that are yet to be sent, and the start of its tag.
    Open(Rows, String),
    Done,
}

impl Portal {
    pub(super) fn new(command: Option<Arc<Command>>, state: State) -> Self {
        Self { command, values: vec![], formats: Formats::default(), promised: None, state, savepoints: 0 }
    }

    /// Fails unless the client could read rows with these columns.
    pub(super) fn check(&self, columns: &SchemaRef) -> Result<()> {
        let types = |schema: &SchemaRef| Vec::from_iter(schema.fields().iter().map(|field| pg_type(field.data_type())));
        if self.promised.as_ref().is_some_and(|promised| types(promised) != types(columns)) {
            // Drivers know these words, and prepare the statement again.
            return Err(unsupported("cached plan must not change result type"));
        }
        self.formats.check(columns.fields().len())
    }
}

/// By name, which is empty for the unnamed one.
#[derive(Default)]
pub(super) struct Portals(pub(super) HashMap<String, Portal>);

fn missing(name: &str) -> Error {
    refusal("34000", format!("there is no cursor {name:?}"))
}

impl Portals {
    pub(super) fn add(&mut self, name: String, portal: Portal, savepoints: u64) -> Result<()> {
        if !name.is_empty() && self.0.contains_key(&name) {
            return Err(refusal("42P03", format!("the cursor {name} exists")));
        } else if !name.is_empty() && self.0.len() >= MOST {
            return Err(refusal("54000", format!("a connection may have {MOST} cursors open")));
        }
        self.0.insert(name, Portal { savepoints, ..portal });
        Ok(())
    }

    pub(super) fn take(&mut self, name: &str) -> Result<Portal> {
        self.0.remove(name).ok_or_else(|| missing(name))
    }

    pub(super) fn cursor(&self, name: &str) -> Result<&Rows> {
        if let Some(Portal { state: State::Open(rows, _), .. }) = self.0.get(name) { Ok(rows) } else { Err(missing(name)) }
    }
}
