//! `serve`: keeps the catchment fresh, and answers PostgreSQL's clients and browsers.

mod access;
mod alerts;
mod catalog;
mod folders;
mod health;
mod lanes;
mod lobby;
mod page;
mod wire;

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use futures::FutureExt;
use futures::future::{BoxFuture, join};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::access::{Access, USER};
use self::alerts::Alerts;
use self::folders::Folders;
use self::health::Health;
use self::lanes::Lane;
use self::lobby::Lobby;
use super::arguments::period;
use super::interrupt::signalled;
use super::print::{Style, mistake};
use super::reply::Reply;
use crate::{Catchment, Error, Program, Result};

const LONGEST_LOGIN: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(super) struct ServeFlags {
    /// Folders of SQL models to keep up to date. An edit is picked up within a second or two.
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The address for PostgreSQL clients. Any address but loopback needs TLS.
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:5433")]
    listen: String,
    /// The address of the status page, /metrics and /health.
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:8433")]
    http: String,
    /// How far a view or a pond may fall behind its inputs.
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = period)]
    lag: Duration,
    /// Post JSON here when a pond fails, falls behind or recovers.
    #[arg(long, value_name = "URL")]
    alert: Option<url::Url>,
    /// A certificate chain, in PEM. With it, the page is served over HTTPS.
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM.
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// How many clients may be logged in at once.
    #[arg(long, value_name = "N", default_value = "100", value_parser = clap::value_parser!(u16).range(1..))]
    max_connections: u16,
}

/// What all connections share.
struct Server {
    catchment: Catchment,
    is_read_only: bool,
    access: Access,
    /// Whether only this machine can reach the port for PostgreSQL's clients.
    wire_is_local: bool,
    clients: wire::Clients,
    catalog: catalog::Catalog,
    health: Health,
    reads: Lane,
    writes: Lane,
    stopping: CancellationToken,
}

/// A line for whoever watches the server's output.
fn log(line: impl std::fmt::Display) {
    writeln!(std::io::stderr(), "{} {line}", chrono::Utc::now().format("%FT%TZ")).ok();
}

async fn listen(flag: &str, address: &str, has_tls: bool) -> Result<(TcpListener, SocketAddr)> {
    let at_fault = |error: std::io::Error| mistake(format!("{flag} {address}: {error}"));
    let addresses = Vec::from_iter(tokio::net::lookup_host(address).await.map_err(at_fault)?);
    if !has_tls && !addresses.iter().all(is_local) {
        return Err(mistake(format!(
            "{flag} {address} can be reached from other machines, so it needs --tls-cert and --tls-key"
        )));
    }
    let listener = TcpListener::bind(&addresses[..]).await.map_err(at_fault)?;
    listener.local_addr().map(|address| (listener, address)).map_err(Error::from)
}

fn is_local(address: &SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

/// Runs until a signal. `open` is awaited once the flags are known to be sound.
pub(super) fn serve<'a>(
    flags: ServeFlags,
    open: BoxFuture<'a, Result<Catchment>>,
    is_read_only: bool,
    held: &'a Program,
    style: Style,
) -> BoxFuture<'a, Result<()>> {
    let serve = async move {
        let ServeFlags { folders, listen: address, http, lag, alert, tls_cert, tls_key, max_connections } = flags;
        if is_read_only && !folders.is_empty() {
            return Err(mistake("with --read-only nothing is refreshed, so no folder can be given"));
        }
        let (access, made_up) = Access::new(tls_cert.as_deref().zip(tls_key.as_deref()))?;
        let (wire_listener, address) = listen("--listen", &address, tls_cert.is_some()).await?;
        let (http_listener, http) = listen("--http", &http, tls_cert.is_some()).await?;
        let (alerts, metrics) = (Alerts::new(alert)?, page::Metrics::install());
        let catchment = open.await?;
        let mut folders = Folders::new(folders, if is_read_only { Program::default() } else { held.clone() });
        folders.deploy(&catchment).await?;

        // With more threads than cores, a few long queries leave some for the short ones.
        let (reads, writes) = (Lane::new("reads", 4)?, Lane::new("writes", 1)?);
        let server = Arc::new(Server {
            health: Health::new(writes.run(async { (!is_read_only).then(|| catchment.keep_fresh(lag)) }).await),
            reads,
            writes,
            catchment,
            is_read_only,
            access,
            wire_is_local: is_local(&address),
            clients: wire::Clients::new(max_connections.into()),
            catalog: catalog::Catalog::default(),
            stopping: CancellationToken::new(),
        });
        let mut signal = Box::pin(signalled().then(async |status| {
            if status.is_none() {
                std::future::pending().await
            }
        }));
        // The first poll installs the handlers, before anyone is told that the server is there.
        (&mut signal).now_or_never();
        style.print(Ok(greeting(address, http, tls_cert.is_some(), made_up)));

        let site = page::Site::new(server.clone(), metrics.clone());
        let clients = Lobby::new(LONGEST_LOGIN, &server.stopping)
            .run(wire_listener, |socket, ticket| wire::serve(server.clone(), socket, ticket));
        let browsers =
            Lobby::new(LONGEST_REQUEST, &server.stopping).run(http_listener, |socket, ticket| site.clone().serve(socket, ticket));
        let stop = async {
            tokio::select! {
                () = signal => {}
                never = folders.follow(&server) => match never {},
                never = alerts.watch(&server) => match never {},
                never = metrics.tend() => match never {},
            }
            log("stopping, once the commits in progress are done");
            server.stopping.cancel();
            server.health.stop();
            signalled().await;
        };
        // A second signal ends the wait.
        tokio::select! {
            _ = join(clients, browsers) => {}
            () = stop => {}
        }
        Ok(())
    };
    Box::pin(async { Lane::new("network", 1)?.run(serve).await })
}

fn greeting(address: SocketAddr, http: SocketAddr, has_tls: bool, made_up: Option<String>) -> Reply {
    let (url, page) =
        (format!("postgresql://{USER}@{address}/millpond"), format!("http{}://{http}/", if has_tls { "s" } else { "" }));
    let password = made_up.as_ref().map_or("that in MILLPOND_PASSWORD".to_owned(), |own| {
        format!("{own} (generated for this run; set MILLPOND_PASSWORD to keep one)")
    });
    let text = format!("SQL:      {url}\nPage:     {page}\nUser:     {USER}\nPassword: {password}");
    Reply::Shown(text, json!({"url": url, "page": page, "user": USER, "password": made_up}))
}
