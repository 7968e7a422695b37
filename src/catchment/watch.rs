//! Following a table's changes as any process publishes them.
//!
//! A watcher only reads the log and the change feed, and holds its own place in them, so no writer knows of it.

use std::fmt;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::select;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, stream};

use super::Catchment;
use crate::definition::Reference;
use crate::error::{ErrorKind, Result};
use crate::plan::clock_at;
use crate::pond::Change;
use crate::run::{Pinned, Pins};
use crate::storage::{Changes, Io, Position, Table};
use crate::task::pause;
use crate::zset::ZSet;

/// A table's changes, from [`Catchment::watch`]. It is a [`Stream`] too, which never ends.
///
/// After an error it can be asked again, and goes on from the same place.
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

impl fmt::Debug for Watch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Watch").finish_non_exhaustive()
    }
}

impl Catchment {
    /// Follows `pond.table`: one [`Change`] for each run that alters it, by any process, each with the
    /// [position](Change::position) to give as `after` to resume.
    ///
    /// A change [is the whole table](Change::is_full) if there is no `after`, if the table was overwritten or dropped, or if the
    /// next change has expired or is over a quarter of the memory limit. A slow watcher never delays a writer.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> millpond::Result<()> {
    /// let catchment = millpond::Catchment::in_memory();
    /// catchment.execute("CREATE TABLE shop.stock (PRIMARY KEY (id)) AS SELECT 1 AS id, 5 AS units").await?;
    /// let mut watch = catchment.watch("shop.stock", None).await?;
    /// assert!(watch.recv().await?.is_full());
    /// catchment.execute("UPDATE shop.stock SET units = 4").await?;
    /// assert_eq!(watch.recv().await?.zset()?.count().await?, 2);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `missing` if the table does not exist, unless `after` is a position that it had and that has not expired.
    pub async fn watch(&self, reference: &str, after: Option<Position>) -> Result<Watch> {
        let next = |mut watcher: Watcher| async move { Some((watcher.next().await, watcher)) };
        Ok(Watch(stream::unfold(Watcher::new(self, reference, after).await?, next).boxed()))
    }
}

pub(crate) struct Watcher {
    catchment: Catchment,
    pond: String,
    name: String,
    /// The pond, and the table that was last found in it.
    seen: Pinned,
    table: Option<Arc<Table>>,
    position: Option<Position>,
    /// What lies between that position and what was seen, from the last. `None` is the whole table.
    backlog: Vec<(Position, Option<Changes>)>,
}

impl Watcher {
    pub(crate) async fn new(catchment: &Catchment, reference: &str, position: Option<Position>) -> Result<Self> {
        let (pond, name) = Reference::qualified(reference)?;
        let seen = Pins::any(&catchment.engine).pond(&pond).await?;
        seen.home.vouch_for(&name).await?;
        // A misspelt name must not pass for a table that was dropped.
        if let Err(missing) = seen.table(&name) {
            match position {
                Some(position) if position.is_absent() || seen.home.line()?.recorded(&name, position).await?.is_some() => {}
                _ => return Err(missing),
            }
        }
        let mut watcher = Self { catchment: catchment.clone(), table: None, pond, name, seen, position, backlog: vec![] };
        watcher.list().await.map(|()| watcher)
    }

    async fn next(&mut self) -> Result<Change> {
        loop {
            if let Some(change) = self.pending().await? {
                return Ok(change);
            }
            let (mut reached, seen) = (self.seen.home.line()?.reached.subscribe(), self.seen.state.sequence);
            let run_here = async { reached.wait_for(|reached| *reached > seen).await.map(drop) };
            select(pin!(run_here), pin!(pause(self.catchment.settings.poll_interval))).await;
            if let Err(error) = self.look().await {
                // Or a caller that asks again at once would spin.
                pause(self.catchment.settings.poll_interval).await;
                return Err(error);
            }
        }
    }

    async fn look(&mut self) -> Result<()> {
        self.seen = Pins::any(&self.catchment.engine).pond(&self.pond).await?;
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

    /// The next of the changes that it has found so far.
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
                let engine = &self.catchment.engine;
                let session = clock_at(&engine.session, (engine.clock)());
                return Ok(Some(Change::new(&engine.storage, session, self.table.clone(), position, change)));
            }
        }
        Ok(None)
    }

    async fn read(&self, changes: Changes) -> Result<ZSet> {
        let (engine, columns) = (&self.catchment.engine, changes.table.layout.visible_columns());
        let io = Io::reading(engine.storage.clone(), engine.context.clone());
        engine.workers.run(async move { changes.read(&io, &columns).await }).await
    }
}
