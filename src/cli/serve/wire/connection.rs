//! A client's messages after its login: simple queries, and the prepared statements and portals of extended ones.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use pgwire::api::Type;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete, PortalSuspended,
    TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use tokio::time::sleep;

use super::command::{Command, Control, parse};
use super::rows::{Formats, Rows, description};
use super::session::{Session, Written};
use super::socket::{Inbox, Outbox, Received, hang_up};
use super::stop::{Stop, shutting_down};
use super::values::{null_of, parameter, pg_type};
use super::{is_fatal, refusal, unsupported, violation};
use crate::Result;

const MOST_PREPARED: usize = 10_000;
const MOST_PREPARED_BYTES: usize = 64 << 20;
const MOST_PORTALS: usize = 100;

pub(super) struct Connection {
    pub(super) session: Session,
    pub(super) inbox: Inbox,
    pub(super) outbox: Outbox,
    /// By name, which is empty for the unnamed one.
    prepared: HashMap<String, Prepared>,
    /// Cursors are among them.
    portals: HashMap<String, Portal>,
}

struct Prepared {
    /// `None` for an empty text.
    command: Option<Arc<Command>>,
    bytes: usize,
    /// Those that the client has declared or been told.
    parameters: Vec<Option<Type>>,
    /// Those that the client has been told, and goes by from then on.
    columns: Option<Option<SchemaRef>>,
}

struct Portal {
    command: Option<Arc<Command>>,
    values: Vec<ScalarValue>,
    formats: Formats,
    promised: Option<SchemaRef>,
    state: State,
}

enum State {
    New,
    /// Its rows that are yet to be sent, and the start of its tag.
    Open(Rows, String),
    Done,
}

impl Portal {
    fn new(command: Option<Arc<Command>>, state: State) -> Self {
        Self { command, values: vec![], formats: Formats::default(), promised: None, state }
    }
}

fn has_same_types(ours: &SchemaRef, theirs: &SchemaRef) -> bool {
    let types = |schema: &SchemaRef| Vec::from_iter(schema.fields().iter().map(|field| pg_type(field.data_type())));
    types(ours) == types(theirs)
}

impl Connection {
    pub(super) fn new(session: Session, inbox: Inbox, outbox: Outbox) -> Self {
        Self { session, inbox, outbox, prepared: HashMap::new(), portals: HashMap::new() }
    }

    pub(super) async fn run(mut self) {
        let outcome = self.converse().await;
        let Self { session, inbox, outbox, portals, .. } = self;
        drop((session, portals));
        if let Err(error) = outcome {
            hang_up(inbox, outbox, &error).await;
        }
    }

    /// Any error is the connection's last.
    async fn converse(&mut self) -> Result<()> {
        // After an error in an extended query, everything up to the next `Sync` is passed over.
        let mut is_skipping = false;
        self.ready().await?;
        loop {
            let Received { request, is_utf8 } = self.receive(false).await?;
            let ends_a_turn = matches!(request, Request::Sync(_)) || (matches!(request, Request::Query(_)) && !is_skipping);
            let outcome = match request {
                Request::Terminate(_) => return Ok(()),
                Request::Sync(_) => self.session.end_implicit_block().await,
                _ if is_skipping => Ok(()),
                _ if !is_utf8 => Err(refusal("22021", "the statement is not UTF-8, which is the only client_encoding")),
                request => self.answer(request).await,
            };
            match outcome {
                Err(error) if is_fatal(&error) => return Err(error),
                Err(error) => {
                    self.session.fail();
                    self.outbox.error("ERROR", &error)?;
                    self.outbox.flush().await?;
                    is_skipping = true;
                }
                Ok(()) => self.outbox.flush_if_full().await?,
            }
            if ends_a_turn {
                is_skipping = false;
                self.ready().await?;
            }
        }
    }

    async fn ready(&mut self) -> Result<()> {
        let status = self.session.status();
        if status == TransactionStatus::Idle {
            self.portals.clear();
        }
        self.outbox.push(Reply::ReadyForQuery(ReadyForQuery::new(status)))?;
        self.outbox.flush().await
    }

    /// The next message. A client that is in a statement, a transaction or a result has only so long for it.
    pub(super) async fn receive(&mut self, is_in_a_statement: bool) -> Result<Received> {
        let holds_any = is_in_a_statement || self.session.status() != TransactionStatus::Idle || !self.portals.is_empty();
        let patience = self.session.settings.idle_timeout();
        tokio::select! {
            biased;
            () = self.session.server.stopping.cancelled() => Err(shutting_down()),
            received = self.inbox.next() => received,
            () = sleep(patience), if holds_any => {
                let patience = humantime::format_duration(patience);
                Err(refusal("25P03", format!("the transaction was idle for {patience}, and is rolled back")))
            }
        }
    }

    async fn answer(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Query(query) => self.simple_query(&query.query).await,
            Request::Parse(parse) => self.prepare(parse),
            Request::Bind(bind) => self.bind(bind).await,
            Request::Describe(Describe { target_type: TARGET_TYPE_BYTE_STATEMENT, name, .. }) => {
                let prepared = self.described(&name.unwrap_or_default()).await?;
                let types = prepared.parameters.iter().flatten().map(Type::oid).collect();
                let columns = prepared.columns.clone().flatten();
                self.outbox.push(Reply::ParameterDescription(ParameterDescription::new(types)))?;
                self.tell_columns(columns.as_ref(), &Formats::default())
            }
            Request::Describe(Describe { name, .. }) => self.describe_portal(name.unwrap_or_default()).await,
            Request::Execute(execute) => self.execute(execute).await,
            Request::Close(Close { target_type, name, .. }) => {
                match target_type {
                    TARGET_TYPE_BYTE_STATEMENT => drop(self.prepared.remove(&name.unwrap_or_default())),
                    _ => drop(self.portals.remove(&name.unwrap_or_default())),
                }
                self.outbox.push(Reply::CloseComplete(CloseComplete::new()))
            }
            Request::Flush(_) => self.outbox.flush().await,
            // The rest of a `COPY` that has failed.
            Request::CopyData(_) | Request::CopyDone(_) | Request::CopyFail(_) => Ok(()),
            _ => Err(violation("it has sent a message that belongs to a login")),
        }
    }

    /// Several statements are one transaction, as in PostgreSQL.
    async fn simple_query(&mut self, text: &str) -> Result<()> {
        let commands = parse(text)?;
        let count = commands.len();
        if count == 0 {
            return self.outbox.push(Reply::EmptyQueryResponse(EmptyQueryResponse::new()));
        }
        for (at, (command, _)) in commands.into_iter().enumerate() {
            if count > 1 {
                self.session.enter_block();
            }
            let (mut portal, stop) = (Portal::new(Some(command.into()), State::New), self.session.stop());
            let tag = match self.start(&mut portal, &stop).await? {
                Some(tag) => tag,
                None => {
                    let State::Open(rows, _) = &portal.state else { continue };
                    self.tell_columns(Some(&rows.schema.clone()), &portal.formats)?;
                    self.send(&mut portal, None, &stop).await?.unwrap_or_default()
                }
            };
            // A client is not told that its last statement is done until that is committed.
            if at + 1 == count {
                self.session.end_implicit_block().await?;
            }
            self.complete(tag)?;
        }
        Ok(())
    }

    fn complete(&mut self, tag: String) -> Result<()> {
        self.outbox.push(Reply::CommandComplete(CommandComplete::new(tag)))
    }

    fn tell_columns(&mut self, columns: Option<&SchemaRef>, formats: &Formats) -> Result<()> {
        self.outbox.push(match columns {
            Some(columns) => Reply::RowDescription(description(columns, formats)?),
            None => Reply::NoData(NoData::new()),
        })
    }

    fn prepare(&mut self, Parse { name, query, type_oids, .. }: Parse) -> Result<()> {
        let (name, mut commands) = (name.unwrap_or_default(), parse(&query)?);
        let bytes = || query.len() + self.prepared.values().map(|own| own.bytes).sum::<usize>();
        if commands.len() > 1 {
            return Err(refusal("42601", "a prepared statement is one statement"));
        } else if !name.is_empty() && self.prepared.contains_key(&name) {
            return Err(refusal("42P05", format!("the prepared statement {name} exists")));
        } else if !name.is_empty() && (self.prepared.len() >= MOST_PREPARED || bytes() > MOST_PREPARED_BYTES) {
            let limit = format!("{MOST_PREPARED} prepared statements, of {} MiB in all", MOST_PREPARED_BYTES >> 20);
            return Err(refusal("54000", format!("a connection may have {limit}")));
        }
        let (command, count) = commands.pop().map_or((None, 0), |(command, count)| (Some(command.into()), count));
        let declared = |at: usize| Type::from_oid(*type_oids.get(at)?).filter(|own| *own != Type::UNKNOWN);
        let parameters = (0..count.max(type_oids.len())).map(declared).collect();
        self.prepared.insert(name, Prepared { command, bytes: query.len(), parameters, columns: None });
        self.outbox.push(Reply::ParseComplete(ParseComplete::new()))
    }

    fn prepared(&self, name: &str) -> Result<&Prepared> {
        self.prepared.get(name).ok_or_else(|| refusal("26000", format!("there is no prepared statement {name:?}")))
    }

    /// Gives each parameter of a statement a type, and finds its columns under those.
    async fn described(&mut self, name: &str) -> Result<&Prepared> {
        let Prepared { command, parameters, columns, .. } = self.prepared(name)?;
        if columns.is_none() {
            let (command, mut parameters, stop) = (command.clone(), parameters.clone(), self.session.stop());
            let nulls = |types: &[Option<Type>]| Vec::from_iter(types.iter().map(|own| null_of(own.as_ref())));
            if parameters.contains(&None) {
                let inferred = stop.unless(self.description(command.as_deref(), &nulls(&parameters))).await?.0;
                for (at, own) in parameters.iter_mut().enumerate() {
                    own.get_or_insert_with(|| inferred.get(at).cloned().flatten().unwrap_or(Type::TEXT));
                }
            }
            let columns = Some(stop.unless(self.description(command.as_deref(), &nulls(&parameters))).await?.1);
            self.prepared.entry(name.to_owned()).and_modify(|own| (own.parameters, own.columns) = (parameters, columns));
        }
        self.prepared(name)
    }

    async fn description(
        &mut self,
        command: Option<&Command>,
        values: &[ScalarValue],
    ) -> Result<(Vec<Option<Type>>, Option<SchemaRef>)> {
        let (sql, query) = match command {
            Some(Command::Query(query) | Command::Declare(_, query)) => (&query.sql, Some(query)),
            Some(Command::Write(write)) if write.returns || values.contains(&ScalarValue::Null) => (&write.sql, None),
            Some(Command::Control(control)) => return Ok((vec![], self.session.columns_of(control)?)),
            Some(Command::Fetch(cursor, _)) => return Ok((vec![], Some(self.cursor(cursor)?.schema.clone()))),
            _ => return Ok((vec![], None)),
        };
        self.session.check_alive()?;
        let description = self.session.describe(sql, query, values).await?;
        let columns = description.columns.filter(|_| !matches!(command, Some(Command::Declare(..))));
        Ok((description.parameters.iter().map(|own| own.as_ref().map(pg_type)).collect(), columns))
    }

    async fn bind(&mut self, bind: Bind) -> Result<()> {
        let (name, given) = (bind.statement_name.unwrap_or_default(), Formats(bind.parameter_format_codes));
        let (mut prepared, count) = (self.prepared(&name)?, bind.parameters.len());
        if prepared.parameters.len() != count {
            return Err(refusal(
                "42P02",
                format!("the statement has {} parameters, and is given {count}", prepared.parameters.len()),
            ));
        }
        given.check(count)?;
        // Text of no type takes that of whatever it meets, but bytes mean nothing without one.
        if (0..count).any(|at| given.is_binary(at) && prepared.parameters[at].is_none() && bind.parameters[at].is_some()) {
            prepared = self.described(&name).await?;
        }
        let value = |at: usize| {
            let value = parameter(prepared.parameters[at].as_ref(), bind.parameters[at].as_deref(), given.is_binary(at));
            value.map_err(|error| error.within(format_args!("parameter ${}", at + 1)))
        };
        let portal = Portal {
            values: (0..count).map(value).collect::<Result<_>>()?,
            formats: Formats(bind.result_column_format_codes),
            promised: prepared.columns.clone().flatten(),
            ..Portal::new(prepared.command.clone(), State::New)
        };
        self.add_portal(bind.portal_name.unwrap_or_default(), portal)?;
        self.outbox.push(Reply::BindComplete(BindComplete::new()))
    }

    fn add_portal(&mut self, name: String, portal: Portal) -> Result<()> {
        if !name.is_empty() && self.portals.contains_key(&name) {
            return Err(refusal("42P03", format!("the cursor {name} exists")));
        } else if !name.is_empty() && self.portals.len() >= MOST_PORTALS {
            return Err(refusal("54000", format!("a connection may have {MOST_PORTALS} cursors open")));
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    fn take_portal(&mut self, name: &str) -> Result<Portal> {
        self.portals.remove(name).ok_or_else(|| refusal("34000", format!("there is no cursor {name:?}")))
    }

    fn cursor(&mut self, name: &str) -> Result<&mut Rows> {
        match self.portals.get_mut(name) {
            Some(Portal { state: State::Open(rows, _), .. }) => Ok(rows),
            _ => Err(refusal("34000", format!("there is no cursor {name:?}"))),
        }
    }

    async fn describe_portal(&mut self, name: String) -> Result<()> {
        let (mut portal, stop) = (self.take_portal(&name)?, self.session.stop());
        // A query is planned once, for this and for its rows. In a pipeline it joins the transaction of the statements before it.
        if let (State::New, Some(Command::Query(_))) = (&portal.state, portal.command.as_deref()) {
            self.start(&mut portal, &stop).await?;
        }
        let columns = match (&portal.state, portal.command.as_deref()) {
            (State::Open(rows, _), _) => Some(rows.schema.clone()),
            (_, Some(Command::Write(write))) if !write.returns => None,
            (_, command) => stop.unless(self.description(command, &portal.values)).await?.1,
        };
        self.tell_columns(columns.as_ref(), &portal.formats)?;
        self.portals.insert(name, Portal { promised: columns, ..portal });
        Ok(())
    }

    async fn execute(&mut self, Execute { name, max_rows, .. }: Execute) -> Result<()> {
        let (name, mut tag) = (name.unwrap_or_default(), None);
        let mut portal = self.take_portal(&name)?;
        if portal.command.is_none() && !matches!(portal.state, State::Open(..)) {
            return self.outbox.push(Reply::EmptyQueryResponse(EmptyQueryResponse::new()));
        }
        // All that comes before a `Sync` is one transaction. A write that comes alone needs none, and so can share its commit.
        if let (State::New, Some(Command::Write(_))) = (&portal.state, portal.command.as_deref())
            && self.session.status() == TransactionStatus::Idle
        {
            let next = self.receive(true).await?;
            if !matches!(next.request, Request::Sync(_)) {
                self.session.enter_block();
            }
            self.inbox.put_back(next);
        }
        let stop = self.session.stop();
        match portal.state {
            State::New => tag = self.start(&mut portal, &stop).await?,
            State::Open(..) => self.session.check_alive()?,
            State::Done => return Err(refusal("55000", "the portal has been run")),
        }
        if tag.is_none() {
            tag = self.send(&mut portal, u64::try_from(max_rows).ok().filter(|most| *most > 0), &stop).await?;
        }
        self.portals.insert(name, portal);
        match tag {
            Some(tag) => self.complete(tag),
            None => self.outbox.push(Reply::PortalSuspended(PortalSuspended::new())),
        }
    }

    /// Runs a portal's command, and gives its tag. If it has rows, it leaves the portal open instead.
    async fn start(&mut self, portal: &mut Portal, stop: &Stop) -> Result<Option<String>> {
        let (Some(command), values) = (portal.command.clone(), &portal.values) else { return Ok(Some(String::new())) };
        if !matches!(*command, Command::Control(Control::Commit | Control::Rollback | Control::RollbackTo(_))) {
            self.session.check_alive()?;
        }
        let (rows, tag) = match &*command {
            Command::Query(query) => (Some(stop.unless(self.session.query(query, values)).await?), "SELECT".to_owned()),
            Command::Write(write) => {
                // The client could not read the rows, and must not be told of an error in a statement that is committed.
                if portal.promised.is_some() {
                    let columns = stop.unless(self.description(Some(&command), values)).await?.1;
                    columns.iter().try_for_each(|columns| portal.check(columns))?;
                }
                let Written { affected, returned, warnings } = self.session.write(write, values, None, stop).await?;
                warnings.iter().try_for_each(|warning| self.outbox.notice(warning))?;
                let tag =
                    if write.counts() && returned.is_none() { format!("{} {affected}", write.tag) } else { write.tag.clone() };
                (returned.map(Rows::from), tag)
            }
            Command::Control(Control::Show(name)) => (Some(self.session.show(name)?.into()), "SHOW".to_owned()),
            Command::Control(control) => {
                if matches!(control, Control::Commit | Control::Rollback) {
                    self.portals.clear();
                }
                (None, self.session.control(control).await?.to_owned())
            }
            Command::Copy(copy) => (None, format!("COPY {}", Box::pin(self.copy(copy, values, stop)).await?)),
            Command::Fetch(cursor, count) => (Some(self.cursor(cursor)?.next_of(*count)), "FETCH".to_owned()),
            Command::Move(cursor, count) => {
                let moved = stop.unless(self.cursor(cursor)?.next_of(*count).count()).await?;
                (None, format!("MOVE {moved}"))
            }
            command => (None, self.manage(command, values, stop).await?.to_owned()),
        };
        let Some(rows) = rows else {
            portal.state = State::Done;
            return Ok(Some(tag));
        };
        portal.check(&rows.schema)?;
        portal.state = State::Open(rows, tag);
        Ok(None)
    }

    /// The statements about this connection's cursors and prepared statements.
    async fn manage(&mut self, command: &Command, values: &[ScalarValue], stop: &Stop) -> Result<&'static str> {
        Ok(match command {
            Command::Declare(..) if !self.session.is_in_explicit_block() => {
                return Err(refusal("25P01", "a cursor needs BEGIN first"));
            }
            Command::Declare(name, query) => {
                let rows = stop.unless(self.session.query(query, values)).await?;
                self.add_portal(name.clone(), Portal::new(None, State::Open(rows, "SELECT".to_owned())))?;
                "DECLARE CURSOR"
            }
            Command::Close(Some(name)) => self.take_portal(name).map(|_| "CLOSE CURSOR")?,
            Command::Close(None) => {
                self.portals.clear();
                "CLOSE CURSOR ALL"
            }
            Command::Deallocate(Some(name)) => {
                self.prepared(name)?;
                self.prepared.remove(name);
                "DEALLOCATE"
            }
            Command::Deallocate(None) => {
                self.prepared.clear();
                "DEALLOCATE ALL"
            }
            Command::Needless(tag, reason) => self.outbox.notice(reason).map(|()| *tag)?,
            _ => {
                (self.prepared, self.portals) = Default::default();
                self.session.control(&Control::ResetAll).await.map(|_| "DISCARD ALL")?
            }
        })
    }

    /// Sends up to `most` of a portal's rows. Gives its tag if those were the last.
    async fn send(&mut self, portal: &mut Portal, most: Option<u64>, stop: &Stop) -> Result<Option<String>> {
        let State::Open(rows, tag) = &mut portal.state else { return Ok(Some(String::new())) };
        // The rows of `RETURNING` are of a write that may be committed, so nothing cancels them.
        let stop = (!matches!(portal.command.as_deref(), Some(Command::Write(_)))).then_some(stop);
        let (rows, mut sent) = (rows.next_of(most), 0);
        while let Some(batch) = self.watching(stop, rows.next()).await? {
            for row in portal.formats.encode(&batch)?.data_rows() {
                self.outbox.push(Reply::DataRow(row?))?;
                self.outbox.flush_if_full().await?;
            }
            sent += batch.num_rows() as u64;
        }
        Ok((Some(sent) != most).then(|| if tag == "SHOW" { tag.clone() } else { format!("{tag} {sent}") }))
    }

    /// Waits for work that only reads, unless the statement is stopped or the client goes.
    pub(super) async fn watching<T>(&mut self, stop: Option<&Stop>, work: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(stop) = stop else { return work.await };
        // Rows that are always ready must not keep the thread from other connections.
        tokio::task::consume_budget().await;
        tokio::select! {
            biased;
            outcome = stop.unless(work) => outcome,
            error = self.inbox.closed() => Err(error),
        }
    }
}

impl Portal {
    fn check(&self, columns: &SchemaRef) -> Result<()> {
        if self.promised.as_ref().is_some_and(|promised| !has_same_types(promised, columns)) {
            // Drivers know these words, and prepare the statement again.
            return Err(unsupported("cached plan must not change result type"));
        }
        self.formats.check(columns.fields().len())
    }
}
