//! Following a table's changes as any process publishes them.
//!
//! A watcher only reads the log and the change feed, and keeps its own cursor, so writers need not know of it.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::select;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, stream};

use crate::definition::Reference;
use crate::error::{ErrorKind, Result};
use crate::plan::clock_at;
use crate::pond::Change;
use crate::run::{Engine, Pinned, Pins};
use crate::storage::{Io, Position, Table, TableChanges};
use crate::task::pause;
use crate::zset::ZSet;

/// A table's changes, from [`Catchment::watch`](crate::Catchment::watch). It is a [`Stream`] too, which never ends.
///
/// After an error it can be polled again, and continues from the same position.
///
/// ```
/// # use millpond::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// let catchment = Catchment::in_memory();
/// catchment.execute("CREATE TABLE shop.sale (id BIGINT PRIMARY KEY, amount BIGINT)").await?;
/// let mut watch = catchment.watch("shop.sale", None).await?;
/// assert!(watch.recv().await?.is_full()); // The first change is the whole table.
///
/// catchment.execute("INSERT INTO shop.sale VALUES (1, 50)").await?;
/// let change = watch.recv().await?;
/// assert_eq!(change.upserts()?.to_structs::<(i64, i64)>().await?, [(1, 50)]);
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug)]
#[debug("Watch")]
pub struct Watch(BoxStream<'static, Result<Change>>);

impl Watch {
    /// Waits for the next change. Dropping the future loses none.
    pub async fn recv(&mut self) -> Result<Change> {
        self.next().await.expect("a watch never ends")
    }
}

impl Stream for Watch {
    type Item = Result<Change>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

pub(crate) struct Watcher {
    engine: Arc<Engine>,
    pond: String,
    name: String,
    /// The pond's snapshot at the last look, and the table as it was last found.
    seen: Pinned,
    table: Option<Arc<Table>>,
    position: Option<Position>,
    /// The changes from `position` up to `seen`, the latest first. `None` stands for the whole table.
    backlog: Vec<(Position, Option<TableChanges>)>,
}

impl Watcher {
    pub(crate) async fn new(engine: &Arc<Engine>, reference: &str, position: Option<Position>) -> Result<Self> {
        let (pond, name) = Reference::qualified(reference)?;
        let seen = Pins::any(engine).pond(&pond).await?;
        seen.home.vouch_for(&name).await?;
        // A misspelt name must not pass for a table that was dropped.
        if let Err(missing) = seen.table(&name) {
            match position {
                Some(position) if position.is_absent() || seen.home.line()?.recorded(&name, position).await?.is_some() => {}
                _ => return Err(missing),
            }
        }
        let mut watcher = Self { engine: engine.clone(), table: None, pond, name, seen, position, backlog: vec![] };
        watcher.list().await.map(|()| watcher)
    }

    pub(super) fn into_watch(self, poll_interval: Duration) -> Watch {
        Watch(stream::unfold(self, move |mut watcher| async move { Some((watcher.next(poll_interval).await, watcher)) }).boxed())
    }

    async fn next(&mut self, poll_interval: Duration) -> Result<Change> {
        loop {
            if let Some(change) = self.pending().await? {
                return Ok(change);
            }
            let (mut reached, seen) = (self.seen.home.line()?.reached.subscribe(), self.seen.state.sequence);
            let run_here = async { reached.wait_for(|reached| *reached > seen).await.map(drop) };
            select(pin!(run_here), pin!(pause(poll_interval))).await;
            if let Err(error) = self.look().await {
                // Without a pause, a caller that retries at once would spin.
                pause(poll_interval).await;
                return Err(error);
            }
        }
    }

    async fn look(&mut self) -> Result<()> {
        self.seen = Pins::any(&self.engine).pond(&self.pond).await?;
        self.list().await
    }

    async fn list(&mut self) -> Result<()> {
        let Ok(table) = self.seen.table(&self.name) else {
            let is_news = self.position.is_none_or(|position| !position.is_absent());
            self.backlog = Vec::from_iter(is_news.then(|| (Position::absent(self.seen.state.sequence), None)));
            return Ok(());
        };
        let changes = match self.position {
            Some(since) => match self.seen.home.line()?.changes(&self.name, &table, since).await {
                Err(error) if error.kind() == ErrorKind::Conflict => None,
                changes => changes?.ok(),
            },
            None => None,
        };
        self.backlog = match changes {
            Some(changes) => changes.apart().into_iter().map(|(position, change)| (position, Some(change))).collect(),
            None => vec![(table.position(), None)],
        };
        self.table = Some(table);
        Ok(())
    }

    /// The next change that has already been found, without waiting.
    pub(crate) async fn pending(&mut self) -> Result<Option<Change>> {
        while let Some((position, changes)) = self.backlog.pop() {
            let change = match changes {
                None => None,
                Some(changes) => match self.read(changes).await {
                    Ok(change) => Some(change),
                    Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Limit) => {
                        (self.position, self.backlog) = (None, vec![]);
                        self.look().await?;
                        continue;
                    }
                    Err(error) => {
                        self.backlog.clear();
                        return Err(error);
                    }
                },
            };
            self.position = Some(position);
            if change.as_ref().is_none_or(|change| !change.is_empty()) {
                let engine = &self.engine;
                let session = clock_at(&engine.session, (engine.clock)());
                return Ok(Some(Change::new(&engine.storage, session, self.table.clone(), position, change)));
            }
        }
        Ok(None)
    }

    async fn read(&self, changes: TableChanges) -> Result<ZSet> {
        let (engine, columns) = (&self.engine, changes.table.layout.visible_columns());
        let io = Io::reading(engine.storage.clone(), engine.context.clone());
        engine.workers.run(async move { io.changes(&changes, &columns).await }).await
    }
}
