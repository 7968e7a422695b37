//! A slot's stream of changes, and the replies that keep it open.

use std::time::Duration;

use bytes::{BufMut, BytesMut};
use futures::FutureExt;
use pg_walstream::{LogicalReplicationMessage as Message, LogicalReplicationParser, format_lsn, parse_keepalive_message};
use pgwire::messages::copy::{CopyData, CopyDone};
use pgwire::messages::{PgWireBackendMessage as Answer, PgWireFrontendMessage as Request};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::connection::{Connection, SILENCE, garbled, literal, silent};
use crate::error::Result;

/// How often the server is told that the replica is alive. It gives up after a minute.
const HEARTBEAT: Duration = Duration::from_secs(5);
const NAP: Duration = Duration::from_millis(1);
/// The bytes before a message of `pgoutput`: a tag, two positions and a time.
const HEADER: usize = 25;

pub(super) enum Event {
    Message(Box<Message>),
    /// Every transaction that commits before `position` has been sent. A server that is shutting down waits until that is confirmed.
    Reached {
        position: u64,
        is_urgent: bool,
    },
}

pub(super) struct ChangeStream {
    connection: Connection,
    parser: LogicalReplicationParser,
    confirmed: u64,
    /// When the last status was sent.
    spoke: Instant,
    /// When the last message came, or reading began again after a run.
    heard: Instant,
}

impl ChangeStream {
    /// Streams the transactions that commit from `position` on, which the pond has recorded.
    pub(super) async fn start(mut connection: Connection, slot: &str, position: u64) -> Result<Self> {
        let (slot, from) = (millpond_sql::quoted(slot), format_lsn(position));
        let options = format!("proto_version '1', publication_names {}", literal(&slot));
        connection.run(&format!("START_REPLICATION SLOT {slot} LOGICAL {from} ({options})")).await?;
        let (parser, now) = (LogicalReplicationParser::with_protocol_version(1), Instant::now());
        Ok(Self { connection, parser, confirmed: position, spoke: now, heard: now })
    }

    /// `None` if nothing has come by the deadline.
    pub(super) async fn next(&mut self, deadline: Option<Instant>) -> Result<Option<Event>> {
        loop {
            tokio::task::coop::consume_budget().await;
            if self.spoke.elapsed() >= HEARTBEAT {
                self.report(true).await?;
            }
            let beat = self.spoke + HEARTBEAT;
            let Ok(answer) = timeout_at(deadline.map_or(beat, |deadline| deadline.min(beat)), self.receive()).await else {
                if self.heard.elapsed() > SILENCE {
                    return Err(silent());
                } else if deadline.is_some_and(|deadline| deadline <= beat) {
                    return Ok(None);
                }
                continue;
            };
            self.heard = Instant::now();
            match answer? {
                Answer::CopyData(CopyData { data, .. }) if data.first() == Some(&b'w') && data.len() > HEADER => {
                    let message = self.parser.parse_wal_message_bytes(data.slice(HEADER..)).map_err(garbled)?.message;
                    return Ok(Some(Event::Message(Box::new(message))));
                }
                Answer::CopyData(CopyData { data, .. }) => {
                    let keepalive = parse_keepalive_message(&data).map_err(garbled)?;
                    if keepalive.reply_requested {
                        self.report(false).await?;
                    }
                    return Ok(Some(Event::Reached { position: keepalive.wal_end, is_urgent: keepalive.reply_requested }));
                }
                _ => {}
            }
        }
    }

    /// A busy stream is left to fill for a moment, since waking for each message costs both sides more than the message does.
    async fn receive(&mut self) -> Result<Answer> {
        if let Some(answer) = tokio::task::coop::unconstrained(self.connection.receive()).now_or_never() {
            return answer;
        } else if self.heard.elapsed() < NAP {
            sleep(NAP).await;
        }
        self.connection.receive().await
    }

    /// Lets the server discard its log up to a position. The pond has to have recorded that first.
    pub(super) async fn confirm(&mut self, position: u64) -> Result<()> {
        self.confirmed = position;
        self.report(false).await
    }

    async fn report(&mut self, wants_reply: bool) -> Result<()> {
        let mut status = BytesMut::from(&b"r"[..]);
        // As written, as flushed and as applied.
        [self.confirmed; 3].into_iter().for_each(|position| status.put_u64(position));
        status.put_i64(pg_walstream::system_time_to_postgres_timestamp(std::time::SystemTime::now()));
        status.put_u8(wants_reply.into());
        self.spoke = Instant::now();
        self.connection.send(Request::CopyData(CopyData::new(status.freeze()))).await
    }

    /// Keeps the stream open during some work. If that fails the work goes on, and the next use of the stream gives the error.
    pub(super) async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                done = &mut work => {
                    self.heard = Instant::now();
                    return done;
                }
                () = sleep(HEARTBEAT) => drop(self.report(false).await),
            }
        }
    }

    /// Waits briefly for the server to take in the last confirmation, and to let go of the slot.
    pub(super) async fn close(mut self) {
        let closed = async {
            self.connection.send(Request::CopyDone(CopyDone::new())).await?;
            while !matches!(self.connection.receive().await?, Answer::ReadyForQuery(_)) {}
            Result::<_>::Ok(())
        };
        timeout(HEARTBEAT, closed).await.ok();
    }
}
