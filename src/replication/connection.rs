//! One connection to the server: simple queries, whose values are text, and the messages of a replication stream.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use deadpool_postgres::tokio_postgres::config::{ChannelBinding, Host, SslMode};
use futures::{Sink, SinkExt, Stream, StreamExt};
use pgwire::api::client::auth::{DefaultStartupHandler, StartupHandler};
use pgwire::api::client::{ClientInfo, Config, ServerInformation};
use pgwire::error::{ErrorInfo, PgWireClientError, PgWireClientResult, PgWireResult};
use pgwire::messages::response::ReadyForQuery;
use pgwire::messages::simplequery::Query;
use pgwire::messages::startup::{Authentication, BackendKeyData, Startup};
use pgwire::messages::{PgWireBackendMessage as Answer, PgWireFrontendMessage as Request};
use pgwire::tokio::client::PgWireClient;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::SERVER;
use crate::error::{Error, Result, error, fail};
use crate::postgres::{Settings, refusal, remedy};

/// A server that says nothing for this long, when it ought to, is taken to be gone.
pub(super) const SILENCE: Duration = Duration::from_secs(120);
const NO_RIGHT: &str = "42501";

/// Values come in one spelling, whatever the server's or the role's defaults, and a policy cannot hide rows without an error.
const SESSION: &str = "
    SELECT pg_catalog.set_config(name, value, false) FROM pg_catalog.pg_settings JOIN (VALUES
        ('search_path', ''), ('standard_conforming_strings', 'on'), ('row_security', 'off'), ('jit', 'off'),
        ('DateStyle', 'ISO'), ('IntervalStyle', 'iso_8601'), ('TimeZone', 'UTC'), ('extra_float_digits', '3'),
        ('bytea_output', 'hex'), ('synchronous_commit', 'local'), ('default_transaction_read_only', 'off'),
        ('statement_timeout', '0'), ('transaction_timeout', '0'), ('idle_session_timeout', '0'),
        ('idle_in_transaction_session_timeout', '0'), ('wal_sender_timeout', '60s'),
        ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '3')
    ) AS wanted (name, value) USING (name)";

pub(super) struct Connection(PgWireClient);

pub(super) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Connection {
    /// With a `role`, as SQL names it, this is a replication connection, which also takes SQL.
    pub(super) async fn open(settings: &Settings, role: Option<&str>) -> Result<Self> {
        let login = Login { usual: DefaultStartupHandler::new(), replicates: role.is_some() };
        let client = PgWireClient::connect(Arc::new(config_of(settings)?), login, Some(Arc::new(settings.tls.clone()).into()));
        let client = timeout(settings.connect_timeout, client).await;
        let client = client.map_err(|_| error!(Storage, "{SERVER} did not answer within connect_timeout"))?;
        let mut connection = Self(client.map_err(|error| match (error, role) {
            (PgWireClientError::RemoteError(refused), Some(role)) if refused.code == NO_RIGHT => {
                error!(Plan, "the user may not replicate; as a superuser, run: ALTER ROLE {role} REPLICATION")
            }
            (PgWireClientError::RemoteError(refused), _) => refusal(SERVER, &refused.code),
            (PgWireClientError::IoError(error), _) => error!(Storage, "{SERVER}: {error}{}", remedy(&error)),
            (PgWireClientError::UnexpectedMessage(message), _) => match *message {
                Answer::ErrorResponse(refused) => refusal(SERVER, &ErrorInfo::from(refused).code),
                _ => garbled("its answer to the login"),
            },
            (error, _) => lost(error),
        })?);
        connection.run(SESSION).await.map(|_| connection)
    }

    pub(super) async fn send(&mut self, request: Request) -> Result<()> {
        timeout(SILENCE, self.0.send(request)).await.map_err(|_| silent())?.map_err(lost)
    }

    /// The next message, however long that takes. It is safe to cancel.
    pub(super) async fn receive(&mut self) -> Result<Answer> {
        match self.0.next().await.ok_or_else(|| lost("the server has closed the connection"))?.map_err(lost)? {
            Answer::ErrorResponse(response) => {
                let ErrorInfo { code, message, .. } = response.into();
                // A broken connection, a deadlock, a lack of resources, a slot in use, a lock, or a shutdown.
                match ["08", "40", "53", "55006", "55P03", "57", "58"].iter().any(|class| code.starts_with(class)) {
                    true => fail!(Storage, "{SERVER}: {message} (SQLSTATE {code})"),
                    false => fail!(Plan, "{SERVER}: {message} (SQLSTATE {code})"),
                }
            }
            answer => Ok(answer),
        }
    }

    /// Runs some SQL, until it ends or has begun to stream. After an error the connection is of no more use.
    pub(super) async fn each_row(
        &mut self,
        sql: &str,
        patience: Duration,
        mut each: impl FnMut(&[Option<&str>]) -> Result<()>,
    ) -> Result<()> {
        self.send(Request::Query(Query::new(sql.to_owned()))).await?;
        loop {
            match timeout(patience, self.receive()).await.map_err(|_| silent())?? {
                Answer::DataRow(row) => each(&fields(&row.data).ok_or_else(|| garbled("a row"))?)?,
                Answer::ReadyForQuery(_) | Answer::CopyBothResponse(_) => return Ok(()),
                _ => {}
            }
        }
    }

    /// Runs some SQL, and gives its last row, in which NULL is empty.
    pub(super) async fn run(&mut self, sql: &str) -> Result<Vec<String>> {
        self.run_within(sql, SILENCE).await
    }

    pub(super) async fn run_within(&mut self, sql: &str, patience: Duration) -> Result<Vec<String>> {
        let mut last = Vec::new();
        let keep = |row: &[Option<&str>]| {
            last = Vec::from_iter(row.iter().map(|value| value.unwrap_or_default().to_owned()));
            Ok(())
        };
        self.each_row(sql, patience, keep).await.map(|()| last)
    }

    /// Runs a query that gives one value, in JSON. No row is as `null`.
    pub(super) async fn ask<T: DeserializeOwned>(&mut self, sql: &str) -> Result<T> {
        let value = self.run(sql).await?.pop().filter(|value| !value.is_empty());
        serde_json::from_str(value.as_deref().unwrap_or("null")).map_err(garbled)
    }
}

fn fields(mut data: &[u8]) -> Option<Vec<Option<&str>>> {
    let mut fields = Vec::new();
    while let Some((len, rest)) = data.split_first_chunk() {
        let len = usize::try_from(i32::from_be_bytes(*len)).ok();
        let (value, rest) = rest.split_at_checked(len.unwrap_or(0))?;
        fields.push(len.map(|_| str::from_utf8(value)).transpose().ok()?);
        data = rest;
    }
    Some(fields)
}

fn lost(cause: impl std::fmt::Display) -> Error {
    error!(Storage, "{SERVER}: {cause}")
}

pub(super) fn silent() -> Error {
    error!(Storage, "{SERVER} has stopped answering")
}

pub(super) fn garbled(what: impl std::fmt::Display) -> Error {
    error!(Internal, "{SERVER} has sent what cannot be read: {what}")
}

fn config_of(Settings { config: given, .. }: &Settings) -> Result<Config> {
    // The library has no public name for the mode's type.
    let mode = match given.get_ssl_mode() {
        SslMode::Disable => "sslmode=disable",
        SslMode::Prefer => "sslmode=prefer",
        _ => "sslmode=require",
    };
    let mut config: Config = mode.parse().map_err(garbled)?;
    match (given.get_hosts(), given.get_hostaddrs()) {
        ([Host::Tcp(host)], [] | [_]) => config.host(host),
        #[cfg(unix)]
        ([Host::Unix(folder)], []) => config.host_path(folder),
        ([], [address]) => config.host(address.to_string()),
        _ => fail!(Plan, "{SERVER} has to name one host, since a replication slot is on one server"),
    };
    if given.get_channel_binding() == ChannelBinding::Require {
        fail!(Plan, "{SERVER}: replication cannot bind its channel; leave out channel_binding, and use sslmode=verify-full");
    }
    let user =
        given.get_user().map(str::to_owned).or_else(|| ["PGUSER", "USER"].iter().find_map(|name| std::env::var(name).ok()));
    let user = user.ok_or_else(|| error!(Plan, "{SERVER} has to name a user, as in postgres://USER@HOST/DATABASE"))?;
    config.dbname(given.get_dbname().unwrap_or(&user)).user(&user).password(given.get_password().unwrap_or_default());
    config.application_name(given.get_application_name().unwrap_or("millpond")).options(given.get_options().unwrap_or_default());
    given.get_hostaddrs().iter().for_each(|address| _ = config.hostaddr(*address));
    config.port(given.get_ports().first().copied().unwrap_or(5432));
    Ok(config)
}

/// The usual login, but for its first message, which there cannot ask for replication.
struct Login {
    usual: DefaultStartupHandler,
    replicates: bool,
}

#[async_trait]
impl StartupHandler for Login {
    async fn startup<C>(&mut self, client: &mut C) -> PgWireClientResult<()>
    where
        C: ClientInfo + Sink<Request> + Unpin + Send,
        PgWireClientError: From<C::Error>,
    {
        let (config, mut startup) = (client.config(), Startup::new());
        let parameters = [
            ("user", config.get_user()),
            ("database", config.get_dbname()),
            ("application_name", config.get_application_name()),
            ("options", config.get_options().filter(|options| !options.is_empty())),
            ("client_encoding", Some("UTF8")),
            ("replication", self.replicates.then_some("database")),
        ];
        (startup.protocol_number_major, startup.protocol_number_minor) = config.get_protocol_version().version_number();
        startup.parameters.extend(parameters.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned()))));
        Ok(client.send(Request::Startup(startup)).await?)
    }

    async fn on_authentication<C>(&mut self, client: &mut C, message: Authentication) -> PgWireClientResult<()>
    where
        C: ClientInfo + Stream<Item = PgWireResult<Answer>> + Sink<Request> + Unpin + Send,
        PgWireClientError: From<<C as Sink<Request>>::Error>,
    {
        self.usual.on_authentication(client, message).await
    }

    async fn on_backend_key<C>(&mut self, client: &mut C, message: BackendKeyData) -> PgWireClientResult<()>
    where
        C: ClientInfo + Sink<Request> + Unpin + Send,
        PgWireClientError: From<C::Error>,
    {
        self.usual.on_backend_key(client, message).await
    }

    async fn on_ready_for_query<C>(&mut self, client: &mut C, message: ReadyForQuery) -> PgWireClientResult<ServerInformation>
    where
        C: ClientInfo + Sink<Request> + Unpin + Send,
        PgWireClientError: From<C::Error>,
    {
        self.usual.on_ready_for_query(client, message).await
    }
}
