//! A catalog in PostgreSQL: a row for each file. The primary key settles a race to create one.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use deadpool_postgres::tokio_postgres::config::TargetSessionAttrs;
use deadpool_postgres::tokio_postgres::types::{ToSql, Type};
use deadpool_postgres::tokio_postgres::{Error as DriverError, Row};
use deadpool_postgres::{Client, Manager, Pool, PoolError, Runtime};
use tokio::time::timeout;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{DocumentStore, Durability};
use crate::error::{Error, Result, error, fail};
use crate::postgres::{Settings, refusal, remedy};

const SERVER: &str = "the PostgreSQL catalog";
const CONNECTIONS: usize = 4;
/// A statement may take this many times as long as a connection. The driver would wait for ever.
const STATEMENT_TIMEOUT: u32 = 6;

/// The `WHERE` clause makes the server flush this commit before it answers, even if `synchronous_commit` is off.
const INSERT: &str = "
    INSERT INTO millpond_catalog SELECT $1, $2, $3, $4
    WHERE current_setting('synchronous_commit') <> 'off' OR set_config('synchronous_commit', 'on', true) = 'on'
    ON CONFLICT (pond, folder, name)";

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

type Value<'a> = (&'a (dyn ToSql + Sync), Type);

#[derive(derive_more::Debug)]
#[debug("Postgres")]
pub(crate) struct Postgres {
    pool: Pool,
    patience: Duration,
}

impl Postgres {
    pub(crate) async fn open(connection: &str, read_only: bool) -> Result<Self> {
        let Settings { mut config, tls, connect_timeout: each_host } = Settings::parse(SERVER, connection).await?;
        if !read_only {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        // The driver's own limit is for one host's socket, and leaves out the handshake.
        let all_hosts = each_host.saturating_mul(config.get_hosts().len().max(1) as u32);
        let pool = Pool::builder(Manager::new(config, MakeRustlsConnect::new(tls))).max_size(CONNECTIONS);
        let pool = pool.runtime(Runtime::Tokio1).create_timeout(Some(all_hosts)).build().map_err(failed)?;
        let catalog = Self { pool, patience: each_host.saturating_mul(STATEMENT_TIMEOUT) };
        if catalog.query("SELECT WHERE to_regclass('millpond_catalog') IS NOT NULL", &[]).await?.is_empty() {
            if read_only {
                fail!(Missing, "the PostgreSQL database has no table millpond_catalog yet");
            }
            let client = catalog.client().await?;
            let answer = timeout(catalog.patience, client.batch_execute(CREATE_TABLE)).await;
            catalog.answered(client, answer.ok())?;
        }
        Ok(catalog)
    }

    async fn client(&self) -> Result<Client> {
        self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error.code().map(|state| refusal(SERVER, state.code())).unwrap_or_else(|| failed(error)),
            PoolError::Timeout(_) => error!(Storage, "the PostgreSQL catalog did not answer within connect_timeout"),
            error => failed(error),
        })
    }

    /// A connection that gave no answer is not used again.
    fn answered<T>(&self, client: Client, answer: Option<Result<T, DriverError>>) -> Result<T> {
        let Some(answer) = answer else {
            drop(Client::take(client));
            fail!(Storage, "the PostgreSQL catalog did not answer within {} s", self.patience.as_secs());
        };
        answer.map_err(failed)
    }

    /// Prepares no statement, since a pooler may hand each one to another session.
    async fn query(&self, sql: &str, values: &[Value<'_>]) -> Result<Vec<Row>> {
        let client = self.client().await?;
        let answer = timeout(self.patience, client.query_typed(sql, values)).await;
        self.answered(client, answer.ok())
    }

    async fn texts(&self, sql: &str, values: &[Value<'_>]) -> Result<Vec<String>> {
        self.query(sql, values).await?.iter().map(|row| row.try_get(0).map_err(failed)).collect()
    }

    async fn put(&self, on_conflict: &str, path: &str, bytes: &[u8]) -> Result<Vec<Row>> {
        let key = key(path);
        let [pond, folder, name] = typed(&key, &Type::TEXT);
        self.query(&format!("{INSERT} {on_conflict}"), &[pond, folder, name, (&bytes, Type::BYTEA)]).await
    }
}

fn typed<'a, const N: usize>(values: &'a [impl ToSql + Sync; N], of: &Type) -> [Value<'a>; N] {
    values.each_ref().map(|value| (value as _, of.clone()))
}

/// Adds the error's cause, since the driver's own message is only a heading, such as "db error".
fn failed(error: impl std::error::Error + 'static) -> Error {
    let cause = error.source().map_or_else(String::new, |cause| format!(": {cause}"));
    error!(Storage, "{SERVER}: {error}{cause}{}", remedy(&error))
}

/// A path's first folder, all of its folders, and its name.
fn key(path: &str) -> [&str; 3] {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    [folder.split_once('/').map_or(folder, |(pond, _)| pond), folder, name]
}

#[async_trait]
impl DocumentStore for Postgres {
    fn location(&self, path: &str) -> String {
        format!("millpond_catalog/{path}")
    }

    async fn may_lag(&self) -> Result<bool> {
        Ok(!self.query("SELECT WHERE pg_is_in_recovery()", &[]).await?.is_empty())
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let sql = "SELECT body FROM millpond_catalog WHERE (pond, folder, name) = ($1, $2, $3)";
        let row = self.query(sql, &typed(&key(path), &Type::TEXT)).await?.pop();
        row.map(|row| row.try_get::<_, Vec<u8>>(0).map(Bytes::from).map_err(failed)).transpose()
    }

    async fn folders(&self) -> Result<Vec<String>> {
        self.texts(PONDS, &[]).await
    }

    async fn names(&self, folder: &str) -> Result<Vec<String>> {
        let path = format!("{folder}/");
        let [pond, folder, _] = key(&path);
        self.texts("SELECT name FROM millpond_catalog WHERE (pond, folder) = ($1, $2)", &typed(&[pond, folder], &Type::TEXT))
            .await
    }

    async fn create(&self, path: &str, bytes: Bytes, _: Durability) -> Result<bool> {
        Ok(!self.put("DO NOTHING RETURNING 1", path, &bytes).await?.is_empty())
    }

    async fn replace(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.put("DO UPDATE SET body = $4", path, &bytes).await.map(drop)
    }

    async fn delete(&self, paths: Vec<String>) -> Result<()> {
        let sql = "DELETE FROM millpond_catalog WHERE (pond, folder, name) IN (SELECT * FROM unnest($1::text[], $2::text[], $3::text[]))";
        let keys = [0, 1, 2].map(|part| Vec::from_iter(paths.iter().map(|path| key(path)[part])));
        self.query(sql, &typed(&keys, &Type::TEXT_ARRAY)).await.map(drop)
    }
}
