//! The password and the certificate.

use std::path::Path;
use std::sync::Arc;

use pgwire::api::auth::Password;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, gen_salted_password};
use pgwire::tokio::TlsAcceptor;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use uuid::Uuid;

use crate::Result;
use crate::cli::print::mistake;

pub(super) const USER: &str = "millpond";
const VARIABLE: &str = "MILLPOND_PASSWORD";

pub(super) struct Access {
    /// The password as SCRAM uses it.
    pub(super) salted: Password,
    /// Two hashes are compared in constant time.
    hash: blake3::Hash,
    pub(super) wire_tls: Option<TlsAcceptor>,
    pub(super) http_tls: Option<TlsAcceptor>,
}

impl Access {
    /// Also gives the password, if it has made that up.
    pub(super) fn new(tls: Option<(&Path, &Path)>) -> Result<(Self, Option<String>)> {
        let given = std::env::var_os(VARIABLE).map(|given| given.into_string().ok().filter(|given| !given.is_empty()));
        let given =
            given.map(|given| given.ok_or_else(|| mistake(format!("{VARIABLE} is empty, or is not UTF-8")))).transpose()?;
        let (is_made_up, password) = (given.is_none(), given.unwrap_or_else(|| Uuid::new_v4().simple().to_string()));
        let (salt, config) = (Uuid::new_v4().into_bytes(), tls.map(|(certificate, key)| config(certificate, key)).transpose()?);
        let acceptor = |protocol: &str| {
            let mut config = config.clone()?;
            config.alpn_protocols = vec![protocol.into()];
            Some(TlsAcceptor::from(Arc::new(config)))
        };
        let access = Self {
            salted: Password::new(Some(salt.into()), gen_salted_password(&password, &salt, SCRAM_ITERATIONS)),
            hash: blake3::hash(password.as_bytes()),
            wire_tls: acceptor("postgresql"),
            http_tls: acceptor("http/1.1"),
        };
        Ok((access, is_made_up.then_some(password)))
    }

    pub(super) fn admits(&self, user: &str, password: &str) -> bool {
        (user == USER) & (blake3::hash(password.as_bytes()) == self.hash)
    }
}

fn config(certificate: &Path, key: &Path) -> Result<ServerConfig> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| mistake(format!("--tls-cert {}: {error}", certificate.display())))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| mistake(format!("--tls-key {}: {error}", key.display())))?;
    let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    config.map_err(|error| mistake(format!("--tls-cert and --tls-key cannot be used: {error}")))
}
