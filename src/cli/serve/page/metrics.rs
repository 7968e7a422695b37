//! `/metrics`: the library's, and a few gauges of the server's.

use std::convert::Infallible;
use std::time::Duration;

use metrics::{Key, Label, Level, Metadata, Recorder};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

use crate::cli::serve::Server;
use crate::cli::serve::health::State;

const SECONDS: [f64; 14] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0];
const COUNTS: [f64; 8] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0];

/// `None` if the program has a recorder of its own.
#[derive(Clone)]
pub(in crate::cli::serve) struct Metrics(Option<PrometheusHandle>);

impl Metrics {
    pub(in crate::cli::serve) fn install() -> Self {
        let builder = PrometheusBuilder::new().set_buckets(&COUNTS);
        let builder = builder.and_then(|builder| builder.set_buckets_for_metric(Matcher::Suffix("_seconds".into()), &SECONDS));
        Self(builder.and_then(PrometheusBuilder::install_recorder).ok())
    }

    /// The recorder holds each sample until this or a scrape counts it.
    pub(in crate::cli::serve) async fn tend(&self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            self.0.iter().for_each(PrometheusHandle::run_upkeep);
        }
    }

    /// The gauges go to a new recorder each time, so that a pond which is gone is gone from them too.
    pub(super) async fn render(&self, server: &Server) -> String {
        let ponds = server.health.standings(&server.catchment).await.map(|all| all.by_pond()).unwrap_or_default();
        let now = PrometheusBuilder::new().build_recorder();
        let set = |name: &'static str, labels: Vec<Label>, value: f64| {
            now.register_gauge(&Key::from_parts(name, labels), &Metadata::new(module_path!(), Level::INFO, None)).set(value)
        };
        set("millpond_connections", vec![], server.clients.count() as f64);
        // A read-only server refreshes nothing, so it cannot know that a pond is well.
        for (pond, standing) in ponds.into_iter().filter(|_| !server.is_read_only) {
            let labels = || vec![Label::new("pond", pond.clone())];
            set("millpond_pond_lag_seconds", labels(), standing.lag.as_secs_f64());
            set("millpond_pond_failing", labels(), u8::from(standing.state == State::Failed).into());
        }
        self.0.iter().chain([&now.handle()]).map(PrometheusHandle::render).collect()
    }
}
