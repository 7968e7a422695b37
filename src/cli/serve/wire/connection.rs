//! A client's messages after its login: simple queries, and the steps of extended ones.

use std::time::Duration;

use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use futures::FutureExt;
use futures::future::OptionFuture;
use pgwire::api::Type;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, ParseComplete, PortalSuspended, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use tokio::time::sleep;

use super::command::{Command, Control, parse};
use super::portal::{Portal, Portals, State};
use super::prepared::{Prepared, Statements};
use super::rows::{Formats, Rows, description};
use super::session::{Session, Written};
use super::socket::{Inbox, Outbox, Received, hang_up};
use super::stop::{Stop, shutting_down};
use super::values::{null_of, parameter, pg_type};
use super::{is_fatal, refusal, violation};
use crate::Result;

/// How long a server that is stopping waits for the `Sync` after which a client takes its statement to be done.
const LAST_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Connection {
    pub(super) session: Session,
    pub(super) inbox: Inbox,
    pub(super) outbox: Outbox,
    prepared: Statements,
    portals: Portals,
    /// Whether a message has come since the client was last told that the server is ready.
    is_in_a_turn: bool,
}

impl Connection {
    pub(super) fn new(session: Session, inbox: Inbox, outbox: Outbox) -> Self {
        Self { session, inbox, outbox, prepared: Statements::default(), portals: Portals::default(), is_in_a_turn: false }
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
            let Received { request, is_utf8 } = self.receive().await?;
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
        self.is_in_a_turn = false;
        if status == TransactionStatus::Idle {
            self.portals.0.clear();
        }
        self.outbox.push(Reply::ReadyForQuery(ReadyForQuery::new(status)))?;
        self.outbox.flush().await
    }

    /// The next message. A client that is in a statement or a transaction has only so long for it.
    pub(super) async fn receive(&mut self) -> Result<Received> {
        let holds_any = self.is_in_a_turn || self.session.status() != TransactionStatus::Idle;
        let (patience, is_in_a_turn) = (self.session.settings.idle_timeout(), std::mem::replace(&mut self.is_in_a_turn, true));
        let stopped =
            self.session.server.stopping.cancelled().then(|()| OptionFuture::from(is_in_a_turn.then(|| sleep(LAST_WAIT))));
        tokio::select! {
            biased;
            _ = stopped => Err(shutting_down()),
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
            Request::Parse(parse) => {
                self.prepared.add(parse).and_then(|()| self.outbox.push(Reply::ParseComplete(ParseComplete::new())))
            }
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
                    TARGET_TYPE_BYTE_STATEMENT => self.prepared.remove(&name.unwrap_or_default()),
                    _ => drop(self.portals.0.remove(&name.unwrap_or_default())),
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

    /// Gives each parameter of a statement a type, and finds its columns under those.
    async fn described(&mut self, name: &str) -> Result<&Prepared> {
        let Prepared { command, parameters, columns, .. } = self.prepared.get(name)?;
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
            let own = self.prepared.get(name)?;
            (own.parameters, own.columns) = (parameters, columns);
        }
        Ok(self.prepared.get(name)?)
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
            Some(Command::Fetch(cursor, _)) => return Ok((vec![], Some(self.portals.cursor(cursor)?.schema.clone()))),
            _ => return Ok((vec![], None)),
        };
        self.session.check_alive()?;
        let description = self.session.describe(sql, query, values).await?;
        let columns = description.columns.filter(|_| !matches!(command, Some(Command::Declare(..))));
        Ok((description.parameters.iter().map(|own| own.as_ref().map(pg_type)).collect(), columns))
    }

    async fn bind(&mut self, bind: Bind) -> Result<()> {
        let (name, given) = (bind.statement_name.unwrap_or_default(), Formats(bind.parameter_format_codes));
        let (mut prepared, count) = (&*self.prepared.get(&name)?, bind.parameters.len());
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
        self.portals.add(bind.portal_name.unwrap_or_default(), portal, self.session.savepoints)?;
        self.outbox.push(Reply::BindComplete(BindComplete::new()))
    }

    async fn describe_portal(&mut self, name: String) -> Result<()> {
        let (mut portal, stop) = (self.portals.take(&name)?, self.session.stop());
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
        self.portals.0.insert(name, Portal { promised: columns, ..portal });
        Ok(())
    }

    async fn execute(&mut self, Execute { name, max_rows, .. }: Execute) -> Result<()> {
        let (name, mut tag) = (name.unwrap_or_default(), None);
        let mut portal = self.portals.take(&name)?;
        if portal.command.is_none() && !matches!(portal.state, State::Open(..)) {
            return self.outbox.push(Reply::EmptyQueryResponse(EmptyQueryResponse::new()));
        }
        // All that comes before a `Sync` is one transaction. A statement that comes alone needs none, and so can share its commit.
        if self.session.status() == TransactionStatus::Idle && !matches!(portal.command.as_deref(), Some(Command::Copy(_))) {
            let next = self.receive().await?;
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
        self.portals.0.insert(name, portal);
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
                let Written { affected, returned, warnings } = self.session.write(&write.sql, values, None, stop).await?;
                warnings.iter().try_for_each(|warning| self.outbox.notice(warning))?;
                let tag =
                    if write.counts() && returned.is_none() { format!("{} {affected}", write.tag) } else { write.tag.clone() };
                (returned.map(Rows::from), tag)
            }
            Command::Control(Control::Show(name)) => (Some(self.session.show(name)?.into()), "SHOW".to_owned()),
            Command::Control(control) => {
                if matches!(control, Control::Commit | Control::Rollback) {
                    self.portals.0.clear();
                }
                let tag = self.session.control(control).await?;
                if let (Control::RollbackTo(_), Some(number)) = (control, self.session.last_savepoint()) {
                    self.portals.0.retain(|_, portal| portal.savepoints < number);
                }
                (None, tag.to_owned())
            }
            Command::Copy(copy) => (None, format!("COPY {}", Box::pin(self.copy(copy, values, stop)).await?)),
            Command::Fetch(cursor, count) => (Some(self.portals.cursor(cursor)?.next_of(*count)), "FETCH".to_owned()),
            Command::Move(cursor, count) => {
                let moved = stop.unless(self.portals.cursor(cursor)?.next_of(*count).count()).await?;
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
                self.portals.add(
                    name.clone(),
                    Portal::new(None, State::Open(rows, "SELECT".to_owned())),
                    self.session.savepoints,
                )?;
                "DECLARE CURSOR"
            }
            Command::Close(Some(name)) => self.portals.take(name).map(|_| "CLOSE CURSOR")?,
            Command::Close(None) => {
                self.portals.0.clear();
                "CLOSE CURSOR ALL"
            }
            Command::Deallocate(Some(name)) => {
                self.prepared.get(name)?;
                self.prepared.remove(name);
                "DEALLOCATE"
            }
            Command::Deallocate(None) => {
                self.prepared = Statements::default();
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
