//! Tells of each pond that fails, falls behind or recovers: in the server's output, and at `--alert`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::future::join;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use url::Url;

use super::health::{Standing, State};
use super::{Server, log};
use crate::Result;
use crate::cli::print::mistake;

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const LONGEST_POST: Duration = Duration::from_secs(10);
const MOST_UNSENT: usize = 1000;

pub(super) struct Alerts(Option<(reqwest::Client, Url)>);

fn event(standing: &Standing) -> &'static str {
    match standing.state {
        State::Failed => "failed",
        State::Late => "behind",
        _ => "recovered",
    }
}

impl Alerts {
    pub(super) fn new(url: Option<Url>) -> Result<Self> {
        let Some(url) = url else { return Ok(Self(None)) };
        if !matches!(url.scheme(), "http" | "https") {
            return Err(mistake("--alert takes a URL that starts with http:// or https://"));
        }
        let client = reqwest::Client::builder().timeout(LONGEST_POST).redirect(reqwest::redirect::Policy::none()).build();
        Ok(Self(Some((client.map_err(|error| mistake(format!("--alert: {error}")))?, url))))
    }

    pub(super) async fn watch(&self, server: &Server) -> Infallible {
        let (sender, mut unsent) = mpsc::channel(MOST_UNSENT);
        let post = async {
            while let Some(alert) = unsent.recv().await {
                self.post(&alert).await;
            }
        };
        join(look(server, sender), post).await.0
    }

    async fn post(&self, alert: &Value) {
        let Some((client, url)) = &self.0 else { return };
        let request = || client.post(url.clone()).header(CONTENT_TYPE, "application/json").body(alert.to_string());
        let post = || async { request().send().await?.error_for_status() };
        if let Err(error) = post.retry(ExponentialBuilder::new().with_max_times(5)).await {
            // The URL of a webhook is its secret.
            log(format_args!("an alert could not be posted: {}", error.without_url()));
        }
    }
}

/// A state has to be seen twice in a row, so that one slow refresh raises no alarm.
async fn look(server: &Server, alerts: mpsc::Sender<Value>) -> Infallible {
    // By pond: the event that was last told, and the one that was last seen.
    let mut known = BTreeMap::<String, (&str, &str)>::new();
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        // The catchment itself is a pond with no name.
        let (mut ponds, trouble) = match server.health.standings(&server.catchment).await {
            Ok(standings) => (standings.by_pond(), Standing::default()),
            Err(error) => {
                (BTreeMap::new(), Standing { state: State::Failed, cause: Some(error.to_string()), ..Standing::default() })
            }
        };
        ponds.insert(String::new(), trouble);
        for (pond, standing) in ponds {
            let (event, (told, seen)) = (event(&standing), known.entry(pond.clone()).or_insert(("recovered", "recovered")));
            if std::mem::replace(seen, event) != event || std::mem::replace(told, event) == event {
                continue;
            }
            let (name, lag) = (if pond.is_empty() { "the catchment" } else { &pond }, standing.lag.as_secs_f64());
            let text = match (standing.state, &standing.cause) {
                (State::Failed, cause) => format!("{name} has failed: {}", cause.as_deref().unwrap_or_default()),
                (State::Late, _) => format!("{name} is {lag:.1} s behind"),
                _ => format!("{name} has recovered"),
            };
            log(&text);
            let (time, error) = (chrono::Utc::now(), standing.cause.filter(|_| standing.state == State::Failed));
            alerts
                .try_send(json!({"pond": pond, "event": event, "lag_seconds": lag, "error": error, "time": time, "text": text}))
                .ok();
        }
    }
}
