//! A catalog in PostgreSQL: a row for each file. The primary key settles a race to create one.
//!
//! No part of the connection string is ever shown, since a password that is badly quoted ends up in any of them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use deadpool_postgres::tokio_postgres::error::SqlState;
use deadpool_postgres::tokio_postgres::types::ToSql;
use deadpool_postgres::tokio_postgres::{Config, Row};
use deadpool_postgres::{Manager, Pool, PoolError};
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Documents, Durability};
use crate::error::{Error, Result, error, fail};
use crate::task::blocking;

const CONNECTIONS: usize = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The lock is there because `IF NOT EXISTS` fails when two sessions say it at once.
const CREATE_TABLE: &str = "
    SELECT pg_advisory_xact_lock(hashtext('millpond_catalog'));
    CREATE TABLE IF NOT EXISTS millpond_catalog (
        pond text, folder text, name text, body bytea NOT NULL, PRIMARY KEY (pond, folder, name))";

/// Steps through the index from one pond to the next, where `DISTINCT` would read every row.
const PONDS: &str = "
    WITH RECURSIVE ponds (pond) AS (
        VALUES (''::text)
        UNION ALL
        SELECT (SELECT min(c.pond) FROM millpond_catalog c WHERE c.pond > p.pond) FROM ponds p WHERE p.pond IS NOT NULL)
    SELECT pond FROM ponds WHERE pond > ''";

pub(crate) struct Postgres(Pool);

impl Postgres {
    pub(crate) async fn open(connection: &str, read_only: bool) -> Result<Self> {
        let manager = Manager::new(config(connection)?, blocking(tls).await?);
        let catalog = Self(Pool::builder(manager).max_size(CONNECTIONS).build().map_err(failed)?);
        if catalog.query("SELECT WHERE to_regclass('millpond_catalog') IS NOT NULL", &[]).await?.is_empty() {
            if read_only {
                fail!(Missing, "the PostgreSQL database has no table millpond_catalog yet");
            }
            catalog.client().await?.batch_execute(CREATE_TABLE).await.map_err(failed)?;
        }
        Ok(catalog)
    }

    async fn client(&self) -> Result<deadpool_postgres::Client> {
        self.0.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error.code().map(refusal).unwrap_or_else(|| failed(error)),
            error => failed(error),
        })
    }

    async fn query(&self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        let client = self.client().await?;
        client.query(&client.prepare_cached(sql).await.map_err(failed)?, values).await.map_err(failed)
    }

    async fn texts(&self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> Result<Vec<String>> {
        self.query(sql, values).await?.iter().map(|row| row.try_get(0).map_err(failed)).collect()
    }

    async fn put(&self, sql: &str, path: &str, bytes: &[u8]) -> Result<Vec<Row>> {
        let [pond, folder, name] = key(path);
        self.query(sql, &[&pond, &folder, &name, &bytes]).await
    }
}

fn config(connection: &str) -> Result<Config> {
    let connection = connection.strip_prefix("postgres:").filter(|rest| !rest.starts_with("//")).unwrap_or(connection);
    // The driver does not know this mode, but every TLS connection here is verified in full.
    let parsed = connection.replace("sslmode=verify-full", "sslmode=require").parse::<Config>();
    let Ok(mut config) = parsed else {
        fail!(
            Plan,
            "the catalog is not a connection string such as postgres://USER@HOST:5432/DATABASE?sslmode=require; \
             sslmode is disable, prefer, require or verify-full, and signs in a password are percent-encoded"
        );
    };
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
    Ok(config)
}

fn tls() -> Result<MakeRustlsConnect> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let config = config.with_safe_default_protocol_versions().map_err(failed)?;
    Ok(MakeRustlsConnect::new(config.with_root_certificates(roots).with_no_client_auth()))
}

/// Why the server turned a connection down. Its own words would quote the user, the database or an option.
fn refusal(state: &SqlState) -> Error {
    let cause = match *state {
        SqlState::INVALID_PASSWORD => "password authentication failed",
        SqlState::INVALID_AUTHORIZATION_SPECIFICATION => "the user does not exist, or pg_hba.conf does not admit this connection",
        SqlState::INVALID_CATALOG_NAME => "the database does not exist",
        SqlState::TOO_MANY_CONNECTIONS => "the server has too many connections",
        _ => "the server refused the connection, and its log says why",
    };
    error!(Storage, "the PostgreSQL catalog: {cause} (SQLSTATE {})", state.code())
}

/// The driver's own message is only a heading, such as "db error".
fn failed(error: impl std::error::Error) -> Error {
    let cause = error.source().map_or_else(String::new, |cause| format!(": {cause}"));
    let remedy = if cause.contains("certificate") { "; name its issuer in SSL_CERT_FILE, or use sslmode=disable" } else { "" };
    error!(Storage, "the PostgreSQL catalog: {error}{cause}{remedy}")
}

/// A path's first folder, all of its folders, and its name.
fn key(path: &str) -> [&str; 3] {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    [folder.split_once('/').map_or(folder, |(pond, _)| pond), folder, name]
}

impl fmt::Debug for Postgres {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Postgres")
    }
}

#[async_trait]
impl Documents for Postgres {
    fn location(&self, path: &str) -> String {
        format!("millpond_catalog/{path}")
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let (sql, [pond, folder, name]) =
            ("SELECT body FROM millpond_catalog WHERE (pond, folder, name) = ($1, $2, $3)", key(path));
        let row = self.query(sql, &[&pond, &folder, &name]).await?.pop();
        row.map(|row| row.try_get::<_, Vec<u8>>(0).map(Bytes::from).map_err(failed)).transpose()
    }

    async fn folders(&self) -> Result<Vec<String>> {
        self.texts(PONDS, &[]).await
    }

    async fn names(&self, folder: &str) -> Result<Vec<String>> {
        let path = format!("{folder}/");
        let [pond, folder, _] = key(&path);
        self.texts("SELECT name FROM millpond_catalog WHERE (pond, folder) = ($1, $2)", &[&pond, &folder]).await
    }

    async fn create(&self, path: &str, bytes: Bytes, _: Durability) -> Result<bool> {
        let sql = "INSERT INTO millpond_catalog VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING 1";
        Ok(!self.put(sql, path, &bytes).await?.is_empty())
    }

    async fn replace(&self, path: &str, bytes: Bytes) -> Result<()> {
        let sql = "INSERT INTO millpond_catalog VALUES ($1, $2, $3, $4) ON CONFLICT (pond, folder, name) DO UPDATE SET body = $4";
        self.put(sql, path, &bytes).await.map(drop)
    }

    async fn delete(&self, paths: Vec<String>) -> Result<()> {
        let sql = "DELETE FROM millpond_catalog WHERE (pond, folder, name) IN (SELECT * FROM unnest($1::text[], $2::text[], $3::text[]))";
        let [ponds, folders, names] = [0, 1, 2].map(|part| Vec::from_iter(paths.iter().map(|path| key(path)[part])));
        self.query(sql, &[&ponds, &folders, &names]).await.map(drop)
    }
}
