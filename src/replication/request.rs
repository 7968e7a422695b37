//! What a caller asks to have replicated, and the sessions that it takes.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::connection::{Connection, literal};
use super::known::Known;
use super::session::Session;
use super::source::TableNames;
use super::{ReplicationReport, SERVER, Stop};
use crate::catchment::Catchment;
use crate::definition::Reference;
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::postgres::Settings;
use crate::storage::{Replica, Snapshot};

const INTERVAL: Duration = Duration::from_millis(250);
/// The waits between two sessions double from the one to the other.
const FIRST_WAIT: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// For how long a call that is to return goes on trying without progress.
const PATIENCE: Duration = Duration::from_secs(15);

/// Keeps a pond's tables equal to those of a PostgreSQL database. From [`Catchment::replicate`].
///
/// Each run holds whole transactions, across all the tables, and the position that they lead to. So dropping its future, or
/// killing the process, loses and repeats nothing. The pond remembers its tables, which nothing else may write.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> millpond::Result<()> {
/// let catchment = millpond::Catchment::open("./lake").await?;
/// let shop = catchment.replicate("shop", "postgres://app@db.example.com/shop").table("public.orders");
/// println!("{}", shop.clone().catch_up().await?);
/// let Err(error) = shop.follow(|news| println!("{news:?}")).await;
/// # Err(error) }
/// ```
///
/// # Errors
///
/// `plan`, with the statement to run, for a wrong `wal_level`, a missing right, a table with no replica identity, or a slot that
/// no longer has what the pond lacks; `missing` for a table that the server lacks; `storage` if the server cannot be reached;
/// `conflict` if another process is replicating the pond.
#[derive(Clone, derive_more::Debug)]
#[debug("Replication({pond:?})")]
#[must_use = "it does nothing until catch_up, follow or drop_slot is awaited"]
pub struct Replication {
    pub(super) catchment: Catchment,
    pub(super) pond: String,
    connection: String,
    /// Each as SQL names it, with any other name that it is to have in the pond.
    tables: Vec<(String, Option<String>)>,
    slot: Option<String>,
    pub(super) interval: Duration,
    /// Whether a new snapshot was asked for, and has yet to be begun.
    pub(super) starts_afresh: bool,
    /// Whether a replica may take the place of an ordinary table.
    replaces: bool,
    /// What one session leaves for the next: the tables to be copied, with their forms, and what is yet to be reported.
    pub(super) outdated: BTreeMap<String, Replica>,
    pub(super) warnings: BTreeSet<String>,
}

impl Catchment {
    /// Replicates tables of a PostgreSQL database into a pond, through logical replication.
    ///
    /// The connection string is as for a [catalog](crate::CatchmentBuilder::catalog). It is never stored or shown.
    pub fn replicate(&self, pond: &str, connection: &str) -> Replication {
        Replication {
            catchment: self.clone(),
            pond: pond.to_owned(),
            connection: connection.to_owned(),
            tables: vec![],
            slot: None,
            interval: INTERVAL,
            starts_afresh: false,
            replaces: false,
            outdated: BTreeMap::new(),
            warnings: BTreeSet::new(),
        }
    }
}

impl Replication {
    /// Adds a table, named as in the server's SQL: `public.orders`, or just `orders`. In the pond it is `orders`.
    pub fn table(mut self, table: &str) -> Self {
        self.tables.push((table.to_owned(), None));
        self
    }

    /// As [`table`](Self::table), with another name in the pond.
    pub fn table_as(mut self, table: &str, name: &str) -> Self {
        self.tables.push((table.to_owned(), Some(name.to_owned())));
        self
    }

    /// The name of the slot and of the publication. The default is made from the pond's name and the catchment's root.
    pub fn slot(self, name: &str) -> Self {
        Self { slot: Some(name.to_owned()), ..self }
    }

    /// The least time from the start of one run to that of the next. The default is 250 ms.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval: interval.min(Duration::from_secs(24 * 60 * 60)), ..self }
    }

    /// Starts from a new slot and a new snapshot, of which only the difference is written. It may replace ordinary tables.
    pub fn new_snapshot(self) -> Self {
        Self { starts_afresh: true, replaces: true, ..self }
    }

    /// Returns once the pond has every transaction that the server had committed.
    pub async fn catch_up(mut self) -> Result<ReplicationReport> {
        let mut total = ReplicationReport::default();
        self.persist(true, &mut |news| news.into_iter().for_each(|report| total.absorb(report))).await.map(|()| total)
    }

    /// Replicates until it is dropped, or fails in a way that needs a person.
    ///
    /// `news` is given a report on connecting and after each run, and each error after which it will connect again.
    pub async fn follow(mut self, mut news: impl FnMut(Result<ReplicationReport>) + Send) -> Result<Infallible> {
        loop {
            self.persist(false, &mut news).await?;
        }
    }

    /// Drops the slot and the publication, so that the server keeps no log for the pond. Its tables stay, as ordinary ones.
    ///
    /// Returns a warning for anything that it could not drop.
    pub async fn drop_slot(mut self) -> Result<Vec<String>> {
        let (settings, mut waits) = (Settings::parse(SERVER, &self.connection).await?, Waits::new());
        self.forget_tables();
        loop {
            match async { Session::open(&mut self, &settings).await?.end_for_good().await }.boxed().await {
                Ok(warning) => return Ok(Vec::from_iter(warning)),
                Err(Stop::Failed(error)) if error.kind() != ErrorKind::Conflict || waits.are_long() => return Err(error),
                Err(_) => waits.wait().await,
            }
        }
    }

    /// Runs one session after another. A server that was never reached is not waited for, since its address may be wrong.
    fn persist<'a>(
        &'a mut self,
        catches_up: bool,
        news: &'a mut (dyn FnMut(Result<ReplicationReport>) + Send),
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let settings = Settings::parse(SERVER, &self.connection).await?;
            let (mut waits, mut was_reached) = (Waits::new(), false);
            loop {
                let mut tell = |report: ReplicationReport| {
                    if !report.is_idle() {
                        waits = Waits::new();
                    }
                    news(Ok(report));
                };
                let session = async {
                    let session = Session::open(self, &settings).await?;
                    was_reached = true;
                    session.run(&settings, catches_up, &mut tell).await
                };
                let error = match session.await {
                    Ok(()) => return Ok(()),
                    Err(Stop::Outdated) => None,
                    Err(Stop::Failed(error)) => Some(error),
                };
                let is_passing = |error: &Error| match error.kind() {
                    ErrorKind::Conflict => true,
                    ErrorKind::Storage | ErrorKind::UnknownOutcome => was_reached,
                    _ => false,
                };
                match error {
                    Some(error) if !is_passing(&error) || (catches_up && waits.are_long()) => return Err(error),
                    Some(error) => {
                        tracing::warn!(%error, pond = self.pond, "replication will connect again");
                        news(Err(error));
                    }
                    None => {}
                }
                waits.wait().await;
            }
        })
    }

    /// Once the pond has recorded the tables, it alone says which there are, so that one can be dropped there.
    pub(super) fn forget_tables(&mut self) {
        self.tables.clear();
    }

    pub(super) fn pond(&self) -> (&Catchment, &str) {
        (&self.catchment, &self.pond)
    }

    pub(super) fn slot_name(&self, known: &Known) -> Result<String> {
        const LONGEST: usize = 63;
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        match (&self.slot, &known.slot) {
            (Some(name), Some((own, _))) if name != own => {
                fail!(Plan, "{} replicates through the slot {own}; drop that before it takes another", self.pond)
            }
            (Some(name), _) if name.is_empty() || name.len() > LONGEST || !name.chars().all(is_allowed) => {
                fail!(Plan, "a slot's name is up to {LONGEST} lower-case letters, digits and '_'")
            }
            (Some(name), _) | (None, Some((name, _))) => Ok(name.clone()),
            (None, None) => {
                let place = blake3::hash(format!("{}/{}", self.catchment.engine.storage.root(), self.pond).as_bytes());
                let pond: String = self.pond.to_lowercase().chars().filter(|c| is_allowed(*c)).take(40).collect();
                Ok(format!("millpond_{pond}_{}", &place.to_hex()[..8]))
            }
        }
    }

    /// The tables that the pond remembers, and those that are added. The server parses their names.
    pub(super) async fn table_names(&self, control: &mut Connection, state: &Snapshot) -> Result<TableNames> {
        let recorded = state.replicas.iter().map(|(own, table)| (own.clone(), (table.schema.clone(), table.name.clone())));
        let mut names = TableNames::from_iter(recorded);
        for (written, renamed) in &self.tables {
            let parts: Vec<String> = control.ask(&format!("SELECT to_json(parse_ident({}))", literal(written))).await?;
            let source = match &parts[..] {
                [name] => ("public".to_owned(), name.clone()),
                [schema, name] => (schema.clone(), name.clone()),
                _ => fail!(Plan, "{written} is not SCHEMA.TABLE"),
            };
            if renamed.is_none() && names.values().any(|other| *other == source) {
                continue;
            }
            let own = self.check_name(renamed.as_ref().unwrap_or(&source.1), state)?;
            let is_rival =
                |(other, of): &(&String, &(String, String))| other.to_lowercase() == own.to_lowercase() && **of != source;
            if let Some((_, (schema, name))) = names.iter().find(is_rival) {
                fail!(
                    Plan,
                    "{}.{own} is {schema}.{name}; give the other table another name, as in --table {written}=NAME",
                    self.pond
                );
            }
            names.insert(own, source);
        }
        Ok(names)
    }

    fn check_name(&self, name: &str, state: &Snapshot) -> Result<String> {
        let own = Reference::parse(&Reference { pond: None, table: name.to_owned() }.to_string())?;
        let is_ordinary = state.tables.contains_key(name) && !state.replicas.contains_key(name);
        if own.owner() != name || state.views.contains_key(name) || state.cursors.contains_key(name) {
            fail!(Plan, "the name {name} is reserved, or is a view's; give the table another, as in --table TABLE=NAME");
        } else if is_ordinary && !self.replaces {
            return Err(error!(
                Plan,
                "{}.{name} exists, and is not a replica; drop it, or replace its rows with --new-snapshot", self.pond
            ));
        }
        Ok(own.table)
    }
}

/// The waits between sessions that get nowhere.
struct Waits {
    spans: backon::ExponentialBackoff,
    since: Option<Instant>,
}

impl Waits {
    fn new() -> Self {
        let spans = ExponentialBuilder::new().with_min_delay(FIRST_WAIT).with_max_delay(LONGEST_WAIT).without_max_times().build();
        Self { spans, since: None }
    }

    fn are_long(&self) -> bool {
        self.since.is_some_and(|since| since.elapsed() > PATIENCE)
    }

    async fn wait(&mut self) {
        self.since.get_or_insert_with(Instant::now);
        tokio::time::sleep(self.spans.next().unwrap_or(LONGEST_WAIT)).await;
    }
}
