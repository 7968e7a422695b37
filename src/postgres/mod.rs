//! What the catalog and replication share in connecting to PostgreSQL.
//!
//! No part of a connection string is ever shown, since a badly quoted password can end up in any part.

mod settings;
mod tls;

pub(crate) use settings::Settings;

use crate::error::{Error, error};

/// Why a server refused a connection. Its own message would quote the user, the database or an option.
pub(crate) fn refusal(server: &str, state: &str) -> Error {
    let cause = match state {
        "28P01" => "password authentication failed",
        "28000" => "the user does not exist, or pg_hba.conf does not admit this connection",
        "3D000" => "the database does not exist",
        "53300" => "the server has too many connections; see its max_connections and max_wal_senders",
        "57P03" => "the server is starting up or shutting down",
        _ => "the server refused the connection, and its log says why",
    };
    error!(Storage, "{server}: {cause} (SQLSTATE {state})")
}

/// What to add to the message of an error that is a refused certificate.
pub(crate) fn remedy(error: &(dyn std::error::Error + 'static)) -> &'static str {
    let is_certificate = std::iter::successors(Some(error), |error| error.source()).any(|cause| {
        let inner = cause.downcast_ref::<std::io::Error>().and_then(|cause| cause.get_ref()?.downcast_ref());
        matches!(inner.or(cause.downcast_ref()), Some(rustls::Error::InvalidCertificate(_)))
    });
    if is_certificate { "; name its issuer in SSL_CERT_FILE or sslrootcert, or use sslmode=disable" } else { "" }
}
