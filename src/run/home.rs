//! Where a table that is read lives.

use std::sync::Arc;

use crate::definition::DROPLOG;
use crate::error::{Result, fail};
use crate::storage::{Gap, Line, Origin, Position, Storage, Table, TableChanges};

#[derive(Clone)]
pub(crate) enum Home {
    Line(Arc<Line>),
    /// A folder of Delta tables that something else writes, by its name among the sources.
    Outside(String),
}

impl Home {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Line(line) => &line.pond,
            Self::Outside(source) => source,
        }
    }

    pub(crate) fn line(&self) -> Result<&Arc<Line>> {
        match self {
            Self::Line(line) => Ok(line),
            Self::Outside(source) => fail!(Plan, "{source} is a folder of Delta tables, so it has no runs and no objects"),
        }
    }

    pub(crate) async fn vouch_for(&self, table: &str) -> Result<()> {
        if let Self::Line(line) = self { line.vouch_for(table).await } else { Ok(()) }
    }

    pub(crate) fn origin(&self, table: &str) -> Origin {
        match self {
            Self::Line(line) => line.origin(table),
            Self::Outside(source) => Origin { pond: source.clone(), major: None, table: table.to_owned() },
        }
    }
}

/// A table as a run reads it.
#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) home: Home,
    pub(crate) name: String,
    pub(crate) table: Arc<Table>,
}

impl Input {
    /// Fails if the table's Delta log shows that its run log has lost its end, or that another program has written it.
    pub(crate) async fn vouch(self) -> Result<()> {
        self.home.vouch_for(self.name.strip_suffix(DROPLOG).unwrap_or(&self.name)).await
    }

    pub(crate) fn origin(&self) -> Origin {
        self.home.origin(&self.name)
    }

    pub(crate) async fn changes(&self, storage: &Arc<Storage>, since: Position) -> Result<Result<TableChanges, Gap>> {
        match &self.table.layout.foreign {
            Some(foreign) => Box::pin(foreign.changes(storage, &self.table, since)).await,
            None => self.home.line()?.changes(&self.name, &self.table, since).await,
        }
    }
}
