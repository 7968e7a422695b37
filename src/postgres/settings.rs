//! A connection string, with the settings that the driver does not know and those from the environment.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use deadpool_postgres::tokio_postgres::Config;
use deadpool_postgres::tokio_postgres::config::SslMode;
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use rustls::ClientConfig;

use super::tls::client_config;
use crate::error::{Result, error, fail};
use crate::task::blocking;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The settings that are read here, and not by the driver.
const OWN: [&str; 2] = ["sslmode", "sslrootcert"];

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) config: Config,
    pub(crate) tls: ClientConfig,
    /// For each host.
    pub(crate) connect_timeout: Duration,
}

impl Settings {
    /// `server` is what messages call it.
    pub(crate) async fn parse(server: &str, connection: &str) -> Result<Self> {
        let (rest, mut own) =
            split(connection.strip_prefix("postgres:").filter(|rest| !rest.starts_with("//")).unwrap_or(connection));
        let mut setting =
            |key, variable| own.remove(key).or_else(|| std::env::var(variable).ok()).filter(|value| !value.is_empty());
        let (mode, roots) = (setting("sslmode", "PGSSLMODE"), setting("sslrootcert", "PGSSLROOTCERT"));
        let mut config = rest.parse::<Config>().map_err(|_| {
            error!(
                Plan,
                "{server} is not a connection string such as postgres://USER@HOST:5432/DATABASE?sslmode=require; \
                 special characters in a password have to be percent-encoded"
            )
        })?;
        let is_system = roots.as_deref() == Some("system");
        let mode = mode.unwrap_or_else(|| if is_system { "verify-full" } else { "prefer" }.to_owned());
        config.ssl_mode(match mode.as_str() {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => fail!(Plan, "{server}: sslmode, or PGSSLMODE, is disable, allow, prefer, require, verify-ca or verify-full"),
        });
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let connect_timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        config.connect_timeout(connect_timeout);
        let tls = blocking(move || {
            let usual = || std::env::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|file| file.exists());
            let roots = roots.map(PathBuf::from).or_else(usual).filter(|_| !is_system && mode != "disable");
            // Anybody can get a certificate from one of the system's issuers, so with those the name is always checked.
            client_config(roots.as_deref(), roots.is_none() || mode == "verify-full")
        });
        Ok(Self { config, connect_timeout, tls: tls.await.map_err(|error| error.within(server))? })
    }
}

/// The string without the settings that are read here, and those settings.
fn split(connection: &str) -> (String, BTreeMap<String, String>) {
    static PAIR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|\S)*))").expect("it is valid"));
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)\\(.)").expect("it is valid"));
    let mut own = BTreeMap::new();
    let mut takes = |key: &str, value: &str| OWN.contains(&key).then(|| own.insert(key.to_owned(), value.to_owned())).is_some();
    let rest = if connection.starts_with("postgres://") || connection.starts_with("postgresql://") {
        let host = connection.find('@').unwrap_or(0);
        let (start, query) = connection.split_at(connection[host..].find('?').map_or(connection.len(), |at| host + at + 1));
        let is_kept = |pair: &&str| {
            !pair.split_once('=').is_some_and(|(key, value)| takes(key, &percent_decode_str(value).decode_utf8_lossy()))
        };
        format!("{start}{}", Vec::from_iter(query.split('&').filter(is_kept)).join("&"))
    } else {
        let kept = |pair: &Captures| {
            let value = ESCAPE.replace_all(pair.get(2).or(pair.get(3)).map_or("", |value| value.as_str()), "$1");
            if takes(&pair[1], &value) { String::new() } else { pair[0].to_owned() }
        };
        PAIR.replace_all(connection, kept).into_owned()
    };
    (rest, own)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tls_settings_are_taken_out_of_either_form_and_never_out_of_a_password() {
        for connection in [
            "postgres://me:a%20sslmode%3Ddisable@host/db?sslmode=verify-ca&port=1&sslrootcert=/a%20b/it's.crt",
            r"sslmode = verify-ca password='a sslmode=disable' sslrootcert='/a b/it\'s.crt' host=host",
            r"password=a\ sslmode=disable sslrootcert=/a\ b/it's.crt sslmode=verify-ca",
        ] {
            let (rest, own) = split(connection);
            assert_eq!(Vec::from_iter(own.into_values()), ["verify-ca", "/a b/it's.crt"], "{connection}");
            assert_eq!(rest.parse::<Config>().unwrap().get_password(), Some(&b"a sslmode=disable"[..]));
        }
    }
}
