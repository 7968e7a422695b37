//! From an accepted socket to a session: TLS, the password, and a seat among the clients.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use pgwire::api::auth::sasl::SCRAM_SHA_256_METHOD;
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::response::ErrorResponse;
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, ParameterStatus, PasswordMessageFamily, SecretKey, Startup,
};
use pgwire::messages::{Message, PgWireBackendMessage as Reply, PgWireFrontendMessage as Request, ProtocolVersion};
use pgwire::tokio::server::{MaybeTls, negotiate_tls};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::connection::Connection;
use super::session::Session;
use super::socket::{Inbox, Outbox, Phase, hang_up, split, without_nul};
use super::{Settings, refusal, violation};
use crate::Result;
use crate::cli::serve::Server;
use crate::cli::serve::access::USER;
use crate::cli::serve::lobby::Ticket;

/// The clients that have logged in, by their numbers.
pub(in crate::cli::serve) struct Clients {
    most: usize,
    seats: Mutex<HashMap<i32, (i32, CancellationToken)>>,
}

/// A client's place among those, which it gives up when this is dropped.
pub(super) struct Seat {
    server: Arc<Server>,
    pub(super) number: i32,
    secret: i32,
}

fn random() -> i32 {
    Uuid::new_v4().as_fields().0.cast_signed()
}

impl Clients {
    pub(in crate::cli::serve) fn new(most: usize) -> Self {
        Self { most, seats: Mutex::default() }
    }

    pub(in crate::cli::serve) fn count(&self) -> usize {
        self.seats.lock().len()
    }

    fn cancel(&self, CancelRequest { pid, secret_key, .. }: &CancelRequest) {
        let seats = self.seats.lock();
        seats.get(pid).filter(|(secret, _)| SecretKey::I32(*secret) == *secret_key).into_iter().for_each(|(_, own)| own.cancel());
    }
}

impl Seat {
    fn take(server: &Arc<Server>) -> Result<Self> {
        let (mut seats, most) = (server.clients.seats.lock(), server.clients.most);
        if seats.len() >= most {
            return Err(refusal("53300", format!("too many connections: the server takes {most}, as --max-connections says")));
        }
        let number = std::iter::repeat_with(|| random() & i32::MAX).find(|own| !seats.contains_key(own)).unwrap_or_default();
        let secret = seats.entry(number).or_insert((random(), CancellationToken::new())).0;
        Ok(Self { server: server.clone(), number, secret })
    }

    /// What a request to cancel will cancel, until the next call. So does the server's stopping.
    pub(super) fn arm(&self) -> CancellationToken {
        let token = self.server.stopping.child_token();
        self.server.clients.seats.lock().insert(self.number, (self.secret, token.clone()));
        token
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.server.clients.seats.lock().remove(&self.number);
    }
}

pub(in crate::cli::serve) async fn serve(server: Arc<Server>, socket: TcpStream, ticket: Ticket) {
    if let Err(reason) = ticket.within(socket.peek(&mut [0])).await {
        let (fields, mut answer) = ([(b'S', "FATAL"), (b'C', "53300"), (b'M', reason)], BytesMut::new());
        if ErrorResponse::new(fields.map(|(field, text)| (field, text.to_owned())).into()).encode(&mut answer).is_ok() {
            socket.try_write(&answer).ok();
        }
        return;
    }
    let Ok(Ok(Some(framed))) = ticket.within(negotiate_tls::<()>(socket, server.access.wire_tls.clone())).await else { return };
    let parts = framed.into_parts();
    let is_safe = server.wire_is_local || matches!(parts.io, MaybeTls::Tls(_));
    let (mut inbox, mut outbox) = split(parts.io, parts.read_buf, server.stopping.clone());
    let admitted = ticket.within(log_in(&server, &mut inbox, &mut outbox, is_safe)).await;
    match admitted.map_err(|reason| refusal("53300", reason)) {
        Ok(Ok(Some(session))) => {
            drop(ticket);
            Box::pin(Connection::new(session, inbox, outbox).run()).await
        }
        Ok(Ok(None)) => {}
        Ok(Err(error)) | Err(error) => drop(ticket.within(hang_up(inbox, outbox, &error)).await),
    }
}

/// `None` if the client came only to cancel a statement.
async fn log_in(server: &Arc<Server>, inbox: &mut Inbox, outbox: &mut Outbox, is_safe: bool) -> Result<Option<Session>> {
    let Startup { protocol_number_minor, parameters, .. } = match inbox.next().await?.request {
        Request::Startup(startup) => startup,
        Request::CancelRequest(request) => {
            server.clients.cancel(&request);
            return Ok(None);
        }
        _ => return Err(violation("it has sent no startup message")),
    };
    if !is_safe {
        return Err(refusal("28000", "this server takes only connections with TLS; connect with sslmode=verify-full"));
    }
    let extensions = Vec::from_iter(parameters.keys().filter(|name| name.starts_with("_pq_.")).cloned());
    if protocol_number_minor > 0 || !extensions.is_empty() {
        let ours = NegotiateProtocolVersion::new(ProtocolVersion::PROTOCOL3_0.into(), extensions);
        outbox.push(Reply::NegotiateProtocolVersion(ours))?;
    }
    inbox.enter(Phase::Login);
    let (proof, user) = (check_password(server, inbox, outbox).await?, parameters.get("user").map_or("", String::as_str));
    let Some(proof) = proof.filter(|_| user == USER) else {
        let remedy = if user == USER { "" } else { "; the user is millpond" };
        return Err(refusal("28P01", format!("password authentication failed for user \"{user}\"{remedy}")));
    };
    outbox.push(Reply::Authentication(Authentication::SASLFinal(proof.into())))?;
    outbox.push(Reply::Authentication(Authentication::Ok))?;
    let (seat, settings) = (Seat::take(server)?, Settings::at_startup(&parameters, server.is_read_only)?);
    for (name, value) in settings.reported() {
        outbox.push(Reply::ParameterStatus(ParameterStatus::new(name.to_owned(), without_nul(value))))?;
    }
    outbox.push(Reply::BackendKeyData(BackendKeyData::new(seat.number, SecretKey::I32(seat.secret))))?;
    inbox.enter(Phase::Session);
    Ok(Some(Session::new(server.clone(), seat, settings)))
}

/// SCRAM's exchange. If the client knows the password, it gives the server's proof of knowing it too.
async fn check_password(server: &Server, inbox: &mut Inbox, outbox: &mut Outbox) -> Result<Option<String>> {
    let mut ask = async |question| {
        outbox.push(Reply::Authentication(question))?;
        outbox.flush().await?;
        match inbox.next().await?.request {
            Request::PasswordMessageFamily(PasswordMessageFamily::Raw(answer)) => Ok(answer),
            _ => Err(violation("it has not logged in")),
        }
    };
    let mut first = ask(Authentication::SASL(vec![SCRAM_SHA_256_METHOD.to_owned()])).await?;
    // The method's name and its end, and then the length of the rest.
    let start = SCRAM_SHA_256_METHOD.len() + 1 + 4;
    if !first.starts_with(SCRAM_SHA_256_METHOD.as_bytes()) || first.len() < start {
        return Err(violation(format_args!("the only way to log in is {SCRAM_SHA_256_METHOD}")));
    }
    first.advance(start);
    let (challenge, waiting) =
        ScramServerAuth::new().on_client_first_message(&first, server.access.salted.clone()).map_err(violation)?;
    let last = ask(Authentication::SASLContinue(challenge.into())).await?;
    Ok(waiting.on_client_final_message(&last).ok())
}
