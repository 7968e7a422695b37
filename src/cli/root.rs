//! Opens the catchment at the first command that needs it, so that a command which only reads creates nothing.

use std::path::PathBuf;
use std::sync::Arc;

use object_store::memory::InMemory;
use tokio::sync::OnceCell;

use super::arguments::Command;
use crate::{Catchment, CatchmentBuilder, Error, ErrorKind, Result};

pub(super) struct Root {
    address: PathBuf,
    settings: CatchmentBuilder,
    /// A read-only catchment has to exist, and opening it creates nothing.
    is_read_only: bool,
    opened: OnceCell<Catchment>,
}

impl Root {
    pub(super) fn new(address: PathBuf, settings: CatchmentBuilder, is_read_only: bool) -> Self {
        let settings = if is_read_only { settings.read_only() } else { settings };
        Self { address, settings, is_read_only, opened: OnceCell::new() }
    }

    pub(super) async fn open_for(&self, command: &Command) -> Result<Catchment> {
        use Command::*;
        let needs_one = matches!(command, Check { .. } | Status { .. } | Backup { .. });
        let finds_nothing = matches!(
            command,
            Query { .. }
                | Refresh { .. }
                | Tables
                | Objects
                | Graph { .. }
                | Explain { .. }
                | Changes { .. }
                | History { .. }
                | GetObject { .. }
        );
        if (needs_one || finds_nothing && !self.is_read_only)
            && !self.opened.initialized()
            && !Catchment::exists(&self.address).await?
        {
            if needs_one {
                return Err(Error::new(
                    ErrorKind::Missing,
                    format!("there is no catchment at {}; check --root", self.address.display()),
                ));
            }
            // A catalog that is apart has its say first, since it may be out of reach, or know of data at another root.
            let nothing = Arc::new(InMemory::new());
            return match self.settings.clone().read_only().open_store(nothing, &self.address.display().to_string()).await {
                Err(error) if error.kind() != ErrorKind::Missing => Err(error),
                _ => Ok(self.settings.clone().in_memory()),
            };
        }
        self.open().await
    }

    pub(super) async fn open(&self) -> Result<Catchment> {
        self.opened.get_or_try_init(|| self.settings.clone().open(&self.address)).await.cloned()
    }

    /// Waits for background work, and until work that was dropped has cleaned up after itself.
    pub(super) async fn close(&self) {
        if let Some(catchment) = self.opened.get() {
            catchment.settled().await;
        }
    }
}
