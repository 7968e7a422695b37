//! Replication over one pair of connections: one that streams and copies, and one that reads the server's catalog.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::connection::Connection;
use super::copy::ServerSnapshot;
use super::gather::{Gathered, Until, gather};
use super::known::{Known, Update, latest};
use super::setup::{NEW_SNAPSHOT, Publication, Server, ServerSlot, drop_slot, in_use, lock, position_in};
use super::source::{Source, TableNames, describe, prepare};
use super::stream::ChangeStream;
use super::{Replication, ReplicationReport, Stop};
use crate::error::{Result, error};
use crate::postgres::Settings;
use crate::storage::{Io, Slot};

/// A backlog is read for as long as the last run took, within these, so that runs grow until they keep up.
const SHORTEST_BACKLOG: Duration = Duration::from_millis(20);
const LONGEST_BACKLOG: Duration = Duration::from_secs(2);

pub(super) struct Session<'a> {
    request: &'a mut Replication,
    control: Connection,
    server: Server,
    slot: String,
    names: TableNames,
    known: Known,
    io: Io,
}

/// The tables as a snapshot has them, and the rows of those that the log cannot bring up to it.
struct Copied {
    position: u64,
    tables: BTreeMap<String, Source>,
    rows: BTreeMap<String, Update>,
}

impl<'a> Session<'a> {
    /// Connects, and takes the slot's lock.
    pub(super) async fn open(request: &'a mut Replication, settings: &Settings) -> Result<Self> {
        let state = latest(&request.catchment, &request.pond).await?;
        let slot = request.slot_name(&Known::of(&state))?;
        let mut control = Connection::open(settings, None).await?;
        let server = Server::ask(&mut control).await?;
        // This comes before the lock, or a process that has waited for it would add again a table that was dropped meanwhile.
        if request.table_names(&mut control, &state).await?.keys().all(|name| state.replicas.contains_key(name)) {
            request.forget_tables();
        }
        lock(&mut control, &slot).await?;
        // Read again, since the lock's last holder may have committed meanwhile.
        let (state, engine) = (latest(&request.catchment, &request.pond).await?, &request.catchment.engine);
        let io = Io::reading(engine.storage.clone(), engine.context.clone());
        let names = request.table_names(&mut control, &state).await?;
        Ok(Self { request, control, server, slot, names, known: Known::of(&state), io })
    }

    /// Drops the slot and the publication, and makes the tables ordinary ones. Returns any warning.
    pub(super) async fn end_for_good(mut self) -> Result<Option<String>, Stop> {
        let slot = ServerSlot::ask(&mut self.control, &self.slot).await?;
        let publication = Publication::ask(&mut self.control, &self.slot).await?;
        if self.known.slot.is_none() && slot.is_none() && publication.is_none() {
            return Err(error!(Missing, "{} has no replication slot", self.request.pond).into());
        }
        drop_slot(&mut self.control, &self.slot).await?;
        let warning = match publication {
            Some(publication) => publication.drop(&mut self.control, &self.slot).await?,
            None => None,
        };
        self.known.advance(self.request.pond(), Known::default(), &BTreeMap::new()).await?;
        Ok(warning.or_else(|| slot.is_none().then(|| format!("this server had no slot {}", self.slot))))
    }

    /// Replicates for ever, or if it is to catch up, until the pond has all that was committed when it began.
    pub(super) async fn run(
        mut self,
        settings: &Settings,
        catches_up: bool,
        tell: &mut (dyn FnMut(ReplicationReport) + Send),
    ) -> Result<(), Stop> {
        self.server.check()?;
        let mut sender = Connection::open(settings, Some(&self.server.role)).await?;
        let system = sender.run("IDENTIFY_SYSTEM").await?.into_iter().next().unwrap_or_default();
        let identity = format!("{system}/{}", self.server.database_id);
        let needs_copy = self.set_up(&identity).await?;
        // The message is committed and flushed, so the stream is sure to reach it.
        let mark = "SELECT pg_logical_emit_message(true, 'millpond', '')";
        let end = if catches_up { Some(position_in(self.control.run(mark).await?.first())?) } else { None };
        let mut copied = if needs_copy { Some(self.copy(&mut sender).await?) } else { None };
        if let Some(first) = copied.take_if(|_| self.known.position().is_none()) {
            tell(self.commit_first(first).await?);
        }
        let mut stream = ChangeStream::start(sender, &self.slot, self.position()).await?;
        // The server would silently start from the slot's own position if that were later. Nobody else can move it now.
        self.check_slot(&identity).await?;
        let outcome = match copied {
            Some(copied) => self.commit_copied(&mut stream, copied, end, tell).await,
            None => self.follow(&mut stream, end, tell).await,
        };
        if !matches!(outcome, Err(Stop::Failed(_))) {
            stream.close().await;
        }
        outcome
    }

    fn position(&self) -> u64 {
        self.known.position().unwrap_or(0)
    }

    /// Commits a new state of the slot, and nothing else.
    async fn record(&mut self, slot: Slot) -> Result<(), Stop> {
        let next = Known { slot: Some((self.slot.clone(), slot)), tables: self.known.tables.clone() };
        self.known.advance(self.request.pond(), next, &BTreeMap::new()).await.map(drop)
    }

    async fn check_slot(&mut self, identity: &str) -> Result<Option<ServerSlot>, Stop> {
        let slot = ServerSlot::ask(&mut self.control, &self.slot).await?;
        // A log that has gone back is recorded as another server's, since it will soon have grown past the position again.
        if let Some((slot, (_, recorded))) = slot.as_ref().zip(self.known.slot.as_ref())
            && recorded.server == identity
            && Some(slot.end()?) < recorded.position
        {
            self.record(Slot { server: String::new(), position: recorded.position }).await?;
        }
        let name = &self.slot;
        match &self.known.slot {
            _ if self.request.starts_afresh => {}
            Some((_, recorded)) => ServerSlot::check(slot.as_ref(), identity, name, recorded)?,
            None if slot.is_some() => {
                return Err(error!(
                    Plan,
                    "the server has a slot {name} that the pond has no record of; name another with --slot, or {NEW_SNAPSHOT}"
                )
                .into());
            }
            None => {}
        }
        Ok(slot)
    }

    async fn describe(&mut self) -> Result<BTreeMap<String, Source>> {
        describe(&mut self.control, &self.server, &self.slot, &self.names).await
    }

    fn needs_copy(&self, name: &str, now: &Source) -> bool {
        let is_followed = self.known.tables.get(name).is_some_and(|then| now.replica.follows_from(then));
        self.known.position().is_none() || !is_followed || self.request.outdated.contains_key(name)
    }

    /// Checks everything, and then records the slot and publishes the tables. Returns whether any has to be copied.
    async fn set_up(&mut self, identity: &str) -> Result<bool, Stop> {
        if self.names.is_empty() {
            return Err(
                error!(Plan, "{} replicates no table yet; name one, as in --table public.orders", self.request.pond).into()
            );
        }
        ServerSnapshot::end_any(&mut self.control, &self.slot).await?;
        prepare(&mut self.control).await?;
        let (tables, slot) = (self.describe().await?, self.check_slot(identity).await?);
        let (is_first, publication) = (
            self.request.starts_afresh || self.known.position().is_none(),
            Publication::ask(&mut self.control, &self.slot).await?,
        );
        if slot.as_ref().is_some_and(|slot| slot.is_active) {
            return Err(in_use(&self.slot).into());
        } else if publication.is_none() && !is_first {
            return Err(error!(Plan, "the server has lost the publication {}; {NEW_SNAPSHOT}", self.slot).into());
        }
        let statements = Publication::statements(publication.as_ref(), &self.server, &self.slot, &tables)?;
        let needs_copy = is_first || tables.iter().any(|(name, table)| self.needs_copy(name, table));
        self.server.check_room_for(u32::from(needs_copy) + u32::from(slot.is_none()))?;

        if is_first {
            self.record(Slot { server: identity.to_owned(), position: None }).await?;
            self.request.starts_afresh = false;
            drop_slot(&mut self.control, &self.slot).await?;
        }
        if !statements.is_empty() {
            self.control.run(&statements.join("; ")).await?;
        }
        Ok(needs_copy)
    }

    async fn copy(&mut self, sender: &mut Connection) -> Result<Copied, Stop> {
        prepare(sender).await?;
        let mut snapshot = ServerSnapshot::take(sender, &self.slot).await?;
        let mut tables = describe(snapshot.connection, &self.server, &self.slot, &self.names).await?;
        let wanted =
            Vec::from_iter(tables.iter().filter(|(name, table)| self.needs_copy(name, table)).map(|(name, _)| name.clone()));
        for name in &wanted {
            snapshot.lock(&tables[name]).await?;
        }
        let now = self.describe().await?;
        if wanted.iter().any(|name| now[name].replica != tables[name].replica || now[name].replica.membership.is_none()) {
            return Err(Stop::Outdated);
        }
        let mut rows = BTreeMap::new();
        for (name, table) in &mut tables {
            let recorded = self.known.tables.get(name).map(|table| &**table).filter(|_| self.known.position().is_some());
            table.replica.keep_forms_of(self.request.outdated.get(name).or(recorded));
            if wanted.contains(name) {
                rows.insert(name.clone(), Update::Copy(snapshot.copy(&self.io, table, wanted.len()).await?));
            }
        }
        let position = snapshot.position;
        snapshot.end(self.known.position().is_none().then_some(&self.slot)).await?;
        for (name, table) in tables.iter().filter(|(name, _)| wanted.contains(name)) {
            self.request.warnings.extend(ReplicationReport::warnings_of(table, &now[name].replica));
        }
        Ok(Copied { position, tables, rows })
    }

    /// If the run fails, the new slot is dropped, so that it does not hold the server's log.
    async fn commit_first(&mut self, Copied { position, tables, rows }: Copied) -> Result<ReplicationReport, Stop> {
        let gathered = Gathered { position, updates: rows, outdated: BTreeMap::new(), transactions: 0, oldest: None };
        let outcome = self.commit(gathered, tables).await;
        if matches!(&outcome, Err(Stop::Failed(error)) if error.kind() != crate::ErrorKind::UnknownOutcome) {
            drop_slot(&mut self.control, &self.slot).await.ok();
        }
        outcome
    }

    /// Commits copied tables, and brings the others to the snapshot's position in the same run, so that no reader sees them apart.
    ///
    /// The session ends there. A server of an older minor release that has decoded the moment at which a table was added to the
    /// publication can go on leaving that table out, until the connection is made again.
    async fn commit_copied(
        &mut self,
        stream: &mut ChangeStream,
        Copied { position, tables, mut rows }: Copied,
        end: Option<u64>,
        tell: &mut (dyn FnMut(ReplicationReport) + Send),
    ) -> Result<(), Stop> {
        let others = tables.iter().filter(|(name, _)| !rows.contains_key(*name)).map(|(name, table)| (name, &table.replica));
        let mut gathered = gather(stream, &self.io, Vec::from_iter(others), self.position(), Until::Exactly(position)).await?;
        gathered.updates.append(&mut rows);
        tell(stream.during(self.commit(gathered, tables)).await?);
        stream.confirm(self.position()).await?;
        if end.is_some_and(|end| self.position() >= end) { Ok(()) } else { Err(Stop::Outdated) }
    }

    async fn follow(
        &mut self,
        stream: &mut ChangeStream,
        end: Option<u64>,
        tell: &mut (dyn FnMut(ReplicationReport) + Send),
    ) -> Result<(), Stop> {
        stream.confirm(self.position()).await?;
        tell(ReplicationReport::idle(&self.request.pond, self.position()));
        let (mut earliest, mut longest) = (Instant::now(), SHORTEST_BACKLOG);
        while end.is_none_or(|end| self.position() < end) {
            let tables = Vec::from_iter(self.known.tables.iter().map(|(name, table)| (name, &**table)));
            let gathered = gather(stream, &self.io, tables, self.position(), Until::Due { earliest, longest, end }).await?;
            let began = Instant::now();
            let report = stream.during(self.commit_logged(gathered)).await?;
            if report.transactions > 0 {
                (earliest, longest) = (began + self.request.interval, began.elapsed().clamp(SHORTEST_BACKLOG, LONGEST_BACKLOG));
            }
            tell(report);
            stream.confirm(self.position()).await?;
        }
        Ok(())
    }

    async fn commit_logged(&mut self, mut gathered: Gathered) -> Result<ReplicationReport, Stop> {
        let mut tables = self.describe().await?;
        for (name, table) in &mut tables {
            let recorded = self.known.tables.get(name).map(|table| &**table);
            table.replica.keep_forms_of(recorded);
            if self.needs_copy(name, table) {
                gathered.outdated.entry(name.clone()).or_insert_with(|| table.replica.clone());
            }
        }
        self.commit(gathered, tables).await
    }

    async fn commit(&mut self, mut gathered: Gathered, tables: BTreeMap<String, Source>) -> Result<ReplicationReport, Stop> {
        if !gathered.outdated.is_empty() {
            self.request.outdated.append(&mut gathered.outdated);
            return Err(Stop::Outdated);
        }
        let tables = tables.into_iter().map(|(name, table)| (name, Arc::new(table.replica))).collect();
        let next = Known { tables, slot: self.known.slot.clone() }.at(gathered.position);
        let run = self.known.advance(self.request.pond(), next, &gathered.updates).await?;
        self.request.outdated.clear();
        self.request.forget_tables();
        Ok(ReplicationReport::of(&self.request.pond, &gathered, &run, std::mem::take(&mut self.request.warnings)))
    }
}
