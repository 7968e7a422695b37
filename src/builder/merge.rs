//! The terminal that stores a trickle as a merge table, and what every write returns.

use std::ops::Deref;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Trickle;
use crate::definition::Names;
use crate::error::Result;
use crate::pond::Pond;
use crate::run::{KeyChoice, Reference, Terminal, WriteReport};

/// A trickle's terminal, from [`Trickle::merge`]. Await it.
///
/// # Errors
///
/// `plan` for a mistake in a step, or for lack of a key. `missing` if an input does not exist. `data` for a duplicate
/// key, an overflow or an expression that fails. The table and its cursor are then as they were, so the next run
/// catches up.
#[derive(Debug)]
#[must_use = "a terminal does nothing until it is awaited"]
pub struct Merge {
    pond: Pond,
    terminal: Terminal,
}

impl Merge {
    pub(super) fn new(Trickle { pond, definition, shares }: Trickle, table: String) -> Self {
        Self {
            pond,
            terminal: Terminal {
                definition,
                shares,
                table,
                key: KeyChoice::Unstated,
                ivm: true,
                key_filter: true,
                strict: false,
            },
        }
    }

    /// The columns that are unique in the result.
    ///
    /// The table remembers them. Without any, the key is the group columns of an aggregate, or another that the steps
    /// keep unique.
    pub fn pk(mut self, columns: impl Into<Names>) -> Self {
        self.terminal.key = KeyChoice::Columns(columns.into().0);
        self
    }

    /// Stores a bag of rows, in which duplicates count.
    pub fn keyless(mut self) -> Self {
        self.terminal.key = KeyChoice::Keyless;
        self
    }

    /// `false` recomputes the table this time, and still writes only the difference.
    pub fn ivm(mut self, is_on: bool) -> Self {
        self.terminal.ivm = is_on;
        self
    }

    /// `false` still works from the changes, but reads each joined input whole instead of by key.
    pub fn key_filter(mut self, is_on: bool) -> Self {
        self.terminal.key_filter = is_on;
        self
    }

    /// Refuses a plan that cannot be maintained incrementally, with a `plan` error that names the construct.
    pub fn strict(mut self) -> Self {
        self.terminal.strict = true;
        self
    }
}

impl IntoFuture for Merge {
    type Output = Result<Written>;
    type IntoFuture = BoxFuture<'static, Result<Written>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { pond, terminal } = self;
        async move { Ok(Written::new(&pond, pond.noting(pond.run.maintain(terminal).await)?)) }.boxed()
    }
}

/// A finished write. It is also a [`Trickle`] over the table just written, so a chain can go on from it.
#[derive(Clone, Debug)]
pub struct Written {
    report: WriteReport,
    table: Trickle,
}

impl Written {
    pub(crate) fn new(pond: &Pond, report: WriteReport) -> Self {
        // The change is at hand, whatever its size.
        let table = pond.trickle(Reference { pond: None, table: report.table.clone() }.to_string()).p(1.0);
        Self { report, table }
    }

    /// Whether the table differs from before the write. Creating one is a change, even with no rows.
    pub fn was_changed(&self) -> bool {
        self.report.is_change
    }

    /// What the write did.
    pub fn report(&self) -> &WriteReport {
        &self.report
    }
}

impl Deref for Written {
    type Target = Trickle;

    fn deref(&self) -> &Trickle {
        &self.table
    }
}

impl From<Written> for Trickle {
    fn from(written: Written) -> Self {
        written.table
    }
}

impl From<&Written> for Trickle {
    fn from(written: &Written) -> Self {
        written.table.clone()
    }
}
