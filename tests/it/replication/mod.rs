//! A pond's tables as replicas of a PostgreSQL server's.

mod changes;
mod kills;
mod setup;
mod types;

use millpond::{Catchment, CatchmentBuilder, Replication, ReplicationReport};
use tempfile::TempDir;

use crate::cast::rows;
use crate::cluster::Cluster;

/// A server, and a catchment whose pond `r` replicates it.
struct Pair {
    server: Cluster,
    catchment: Catchment,
    folder: TempDir,
}

impl Pair {
    async fn with(settings: CatchmentBuilder, server: Cluster, sql: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        server.sql(sql).await;
        Self { server, catchment: settings.open(folder.path()).await.unwrap(), folder }
    }

    async fn new(sql: &str) -> Self {
        Self::with(Catchment::builder(), Cluster::new(), sql).await
    }

    fn request(&self, tables: &[&str]) -> Replication {
        tables.iter().fold(self.catchment.replicate("r", &self.server.url()), |request, table| request.table(table))
    }

    async fn add(&self, tables: &[&str]) -> ReplicationReport {
        self.request(tables).catch_up().await.unwrap()
    }

    /// Runs each statement by itself, and catches up. Returns the tables that had to be copied.
    async fn after(&self, statements: &[&str]) -> Vec<String> {
        for sql in statements {
            self.server.sql(sql).await;
        }
        Vec::from_iter(self.add(&[]).await.copied)
    }

    /// The query names its tables as `r.table`.
    async fn assert_agree(&self, query: &str) {
        assert_eq!(rows(&self.catchment, query).await, self.server.rows(&query.replace(" r.", " ")).await, "{query}");
    }

    /// The server's slots and publications.
    async fn created(&self) -> Vec<String> {
        self.server.rows("SELECT 'slot' FROM pg_replication_slots UNION ALL SELECT 'publication' FROM pg_publication").await
    }
}

/// Waits until something holds.
async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = std::time::Instant::now();
    while !holds().await {
        assert!(began.elapsed().as_secs() < 90, "never: {what}");
        tokio::time::sleep(std::time::Duration::from_millis(25)).await;
    }
}
