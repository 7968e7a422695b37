//! The two directions of a connection, each with its limits.

use std::collections::VecDeque;
use std::io::Cursor;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures::StreamExt;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, PgWireBackendMessage as Reply, PgWireFrontendMessage as Request, ProtocolVersion};
use pgwire::tokio::server::MaybeTls;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Chain, ReadHalf, WriteHalf};
use tokio::time::{sleep, timeout};
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::sync::CancellationToken;

use super::{refusal, violation};
use crate::{Error, Result};

const LONGEST_MESSAGE: usize = 16 << 20;
const LONGEST_BEFORE_LOGIN: usize = 10_000;
/// How long a client may take to accept any more of an answer.
const LONGEST_STALL: Duration = Duration::from_secs(60);
/// How long it gets to read its last answer.
const LINGER: Duration = Duration::from_secs(2);
const SENT_AT_ONCE: usize = 64 << 10;
const MOST_READ_AHEAD: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Startup,
    Login,
    Session,
}

pub(super) struct Received {
    pub(super) request: Request,
    /// pgwire replaces any bytes that are not, and a statement must never be run in that form.
    pub(super) is_utf8: bool,
}

struct Frames(Phase);

impl Decoder for Frames {
    type Item = Received;
    type Error = Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Received>> {
        let tagged = usize::from(self.0 != Phase::Startup);
        let Some(length) = buffer.get(tagged..).and_then(|mut rest| rest.try_get_u32().ok()) else { return Ok(None) };
        let (length, limit) = (length as usize, if self.0 == Phase::Session { LONGEST_MESSAGE } else { LONGEST_BEFORE_LOGIN });
        if length > limit {
            return Err(refusal("08P01", format!("a message may take {limit} bytes, and this one takes {length}")));
        } else if length < 4 {
            return Err(violation("a message has no length"));
        } else if buffer.len() < tagged + length {
            return Ok(None);
        }
        let mut frame = buffer.split_to(tagged + length);
        let tag = (tagged == 1).then(|| frame[0]);
        let is_utf8 = check_shape(tag, &frame[tagged + 4..]).ok_or_else(|| violation("a message is cut short"))?;
        let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
        (context.awaiting_frontend_ssl, context.awaiting_frontend_startup) = (false, self.0 == Phase::Startup);
        let request = Request::decode(&mut frame, &context).map_err(violation)?;
        request.map(|request| Some(Received { request, is_utf8 })).ok_or_else(|| violation("a message is cut short"))
    }
}

/// `None` if a message lacks one of its fields, at which pgwire would panic. Otherwise, whether its text is UTF-8.
fn check_shape(tag: Option<u8>, mut body: &[u8]) -> Option<bool> {
    // A letter stands for a field: a string, some bytes of that number, or a counted list of those or of values.
    let fields = match tag {
        Some(b'Q' | b'f') => "s",
        Some(b'P') => "ssF",
        Some(b'B') => "ssTVT",
        Some(b'D' | b'C') => "1s",
        Some(b'E') => "s4",
        _ => "",
    };
    let mut is_utf8 = true;
    for field in fields.bytes() {
        let length = match field {
            b's' => {
                let end = body.iter().position(|byte| *byte == 0)?;
                is_utf8 &= str::from_utf8(&body[..end]).is_ok();
                end + 1
            }
            b'T' => 2 * usize::from(body.try_get_u16().ok()?),
            b'F' => 4 * usize::from(body.try_get_u16().ok()?),
            b'V' => {
                for _ in 0..body.try_get_u16().ok()? {
                    let length = usize::try_from(body.try_get_i32().ok()?).unwrap_or(0);
                    body = body.get(length..)?;
                }
                0
            }
            digit => usize::from(digit - b'0'),
        };
        body = body.get(length..)?;
    }
    Some(is_utf8)
}

fn gone() -> Error {
    refusal("08006", "the client has gone")
}

pub(super) struct Inbox {
    frames: FramedRead<Chain<Cursor<BytesMut>, ReadHalf<MaybeTls>>, Frames>,
    ahead: VecDeque<Result<Received>>,
}

impl Inbox {
    pub(super) fn enter(&mut self, phase: Phase) {
        self.frames.decoder_mut().0 = phase;
    }

    async fn read(&mut self) -> Result<Received> {
        match self.frames.next().await {
            Some(Err(error)) if error.sqlstate() == "08P01" => Err(error),
            Some(Ok(received)) => Ok(received),
            _ => Err(gone()),
        }
    }

    pub(super) async fn next(&mut self) -> Result<Received> {
        match self.ahead.pop_front() {
            Some(received) => received,
            None => self.read().await,
        }
    }

    /// Leaves a message for the next call of [`next`](Self::next).
    pub(super) fn put_back(&mut self, received: Received) {
        self.ahead.push_front(Ok(received));
    }

    /// Ends once the client is seen to have gone. It reads only a few messages ahead.
    pub(super) async fn closed(&mut self) -> Error {
        loop {
            match self.ahead.back() {
                Some(Err(error)) => return error.clone(),
                _ if self.ahead.len() >= MOST_READ_AHEAD => return std::future::pending().await,
                _ => {
                    let received = self.read().await;
                    self.ahead.push_back(received);
                }
            }
        }
    }
}

pub(super) struct Outbox {
    writer: WriteHalf<MaybeTls>,
    unsent: BytesMut,
    stopping: CancellationToken,
}

/// Neither a message nor a name may hold the byte that ends it.
pub(super) fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

fn fields(severity: &str, sqlstate: &str, message: &str) -> Vec<(u8, String)> {
    [(b'S', severity), (b'V', severity), (b'C', sqlstate), (b'M', message)].map(|(field, text)| (field, without_nul(text))).into()
}

impl Outbox {
    pub(super) fn push(&mut self, reply: Reply) -> Result<()> {
        let before = self.unsent.len();
        reply.encode(&mut self.unsent).map_err(|error| {
            self.unsent.truncate(before);
            refusal("54000", format!("the answer is too large for the protocol: {error}"))
        })
    }

    pub(super) fn error(&mut self, severity: &str, error: &Error) -> Result<()> {
        self.push(Reply::ErrorResponse(ErrorResponse::new(fields(severity, error.sqlstate(), &error.to_string()))))
    }

    pub(super) fn notice(&mut self, message: &str) -> Result<()> {
        self.push(Reply::NoticeResponse(NoticeResponse::new(fields("NOTICE", "00000", message))))
    }

    pub(super) async fn flush_if_full(&mut self) -> Result<()> {
        if self.unsent.len() < SENT_AT_ONCE { Ok(()) } else { self.flush().await }
    }

    pub(super) async fn flush(&mut self) -> Result<()> {
        let Self { writer, unsent, stopping } = self;
        let send = async {
            while !unsent.is_empty() {
                timeout(LONGEST_STALL, writer.write_buf(unsent)).await.ok()?.ok().filter(|sent| *sent > 0)?;
            }
            timeout(LONGEST_STALL, writer.flush()).await.ok()?.ok()
        };
        let too_late = async {
            stopping.cancelled().await;
            sleep(LINGER).await
        };
        tokio::select! {
            biased;
            sent = send => sent.ok_or_else(gone),
            () = too_late => Err(gone()),
        }
    }
}

/// `unread` is what has been read from the socket already.
pub(super) fn split(socket: MaybeTls, unread: BytesMut, stopping: CancellationToken) -> (Inbox, Outbox) {
    let (reader, writer) = tokio::io::split(socket);
    let frames = FramedRead::new(AsyncReadExt::chain(Cursor::new(unread), reader), Frames(Phase::Startup));
    (Inbox { frames, ahead: VecDeque::new() }, Outbox { writer, unsent: BytesMut::new(), stopping })
}

/// Ends a connection with an error. It reads on for a moment, since closing a socket with unread bytes can lose the answer.
pub(super) async fn hang_up(inbox: Inbox, mut outbox: Outbox, error: &Error) {
    let farewell = async {
        outbox.error("FATAL", error).ok()?;
        outbox.flush().await.ok()?;
        outbox.writer.shutdown().await.ok()?;
        tokio::io::copy(&mut inbox.frames.into_inner(), &mut tokio::io::sink()).await.ok()
    };
    timeout(LINGER, farewell).await.ok();
}
