//! HTTP: the page, `/metrics` and `/health`. Nothing here changes the catchment.
//!
//! The page is made on the server, where maud escapes every name and value. Its script only fetches it again, once a second.

mod graph;
mod metrics;
mod overview;
mod runs;
mod table;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use headers::authorization::Basic;
use headers::{Authorization, HeaderMapExt};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use maud::{DOCTYPE, Markup, html};
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio_util::either::Either;

pub(super) use self::metrics::Metrics;
use self::overview::Overview;
use self::runs::Histories;
use super::Server;
use super::lobby::Ticket;
use crate::Result;

const LONGEST_HEAD: usize = 32 << 10;
const POLICY: &str =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

#[derive(Clone)]
pub(super) struct Site {
    server: Arc<Server>,
    router: Router,
}

struct Shared {
    server: Arc<Server>,
    metrics: Metrics,
    histories: Histories,
}

#[derive(Deserialize)]
struct Choice {
    table: Option<String>,
}

impl Site {
    pub(super) fn new(server: Arc<Server>, metrics: Metrics) -> Self {
        let file = |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
        let router = Router::new()
            .route("/", get(page))
            .route("/page.css", file("text/css", include_str!("page.css")))
            .route("/page.js", file("text/javascript", include_str!("page.js")))
            .route("/metrics", get(async |State(shared): State<Arc<Shared>>| shared.metrics.render(&shared.server).await))
            .layer(from_fn_with_state(server.clone(), guard))
            .route("/health", get(async || "ok\n"))
            .with_state(Arc::new(Shared { server: server.clone(), metrics, histories: Histories::default() }));
        Self { server, router }
    }

    /// A connection is for one request, and so never leaves the lobby.
    pub(super) async fn serve(self, socket: TcpStream, ticket: Ticket) {
        let tls = &self.server.access.http_tls;
        if let Err(reason) = ticket.within(socket.peek(&mut [0])).await {
            let answer = format!("HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\r\n{reason}\n");
            return drop(tls.is_none().then(|| socket.try_write(answer.as_bytes())));
        }
        let answer = async {
            let stream = if let Some(tls) = tls { Either::Left(tls.accept(socket).await.ok()?) } else { Either::Right(socket) };
            let service = TowerToHyperService::new(self.router.clone());
            http1::Builder::new()
                .keep_alive(false)
                .max_buf_size(LONGEST_HEAD)
                .serve_connection(TokioIo::new(stream), service)
                .await
                .ok()
        };
        ticket.within(answer).await.ok();
    }
}

async fn guard(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let given = request.headers().typed_get::<Authorization<Basic>>();
    if !given.is_some_and(|given| server.access.admits(given.username(), given.password())) {
        let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="Millpond", charset="UTF-8""#)];
        return (StatusCode::UNAUTHORIZED, challenge, "Log in as millpond, with the server's password.\n").into_response();
    }
    let mut response = next.run(request).await;
    let headers = [(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn page(State(shared): State<Arc<Shared>>, Query(Choice { table }): Query<Choice>) -> (StatusCode, Markup) {
    let (status, main) = match shared.server.reads.run(content(&shared, table.as_deref())).await {
        Ok(Some(main)) => (StatusCode::OK, main),
        Ok(None) => {
            (StatusCode::NOT_FOUND, html! { p.problem { "There is no table " (table.as_deref().unwrap_or_default()) "." } })
        }
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, html! { p.problem { (error) } }),
    };
    let whole = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { @if let Some(table) = &table { (table) " · " } "Millpond" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="page.css";
                script type="module" src="page.js" {}
            }
            body {
                header {
                    a.home href="." { "Millpond" }
                    span #offline role="status" hidden { "The server does not answer. This is what it last said." }
                }
                main { (main) }
            }
        }
    };
    (status, whole)
}

async fn content(Shared { server, histories, .. }: &Shared, table: Option<&str>) -> Result<Option<Markup>> {
    let overview = Overview::of(server).await?;
    let Some(name) = table else { return Ok(Some(overview.show())) };
    let Some(chosen) = overview.tables.get(name) else { return Ok(None) };
    Ok(Some(html! { (graph::draw(&overview, Some(name))) (table::show(server, histories, chosen).await?) }))
}

/// With a comma between thousands.
fn count(number: u64) -> String {
    let digits = number.to_string();
    Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
}

fn span(duration: std::time::Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ ..0.01 => format!("{:.1} ms", seconds * 1000.0),
        seconds @ ..1.0 => format!("{:.0} ms", seconds * 1000.0),
        seconds @ ..100.0 => format!("{seconds:.1} s"),
        seconds @ ..6000.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}

/// At most `most` characters. It keeps the end, in which long names often differ.
fn shortened(text: &str, most: usize) -> String {
    let (count, end) = (text.chars().count(), most / 4);
    if count <= most {
        text.to_owned()
    } else {
        text.chars().take(most - end - 1).chain(['…']).chain(text.chars().skip(count - end)).collect()
    }
}
