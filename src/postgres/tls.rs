//! Checks a server's certificate as `psql` does. That accepts two things which rustls alone refuses: a self-signed certificate
//! that is itself named as a root, and a host's name given only as the common name.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::{Certificate, TbsCertificate};

use crate::error::{Error, ErrorKind, Result, error};

/// With no file of `roots`, they are the system's, or those in `SSL_CERT_FILE`.
pub(super) fn client_config(roots: Option<&Path>, checks_name: bool) -> Result<ClientConfig> {
    let named = match roots {
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| error!(Plan, "the file that sslrootcert names cannot be read: {error}"))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let (mut roots, provider) = (RootCertStore::empty(), aws_lc_rs::default_provider());
    roots.add_parsable_certificates(named.iter().cloned());
    let verifier = Verifier { named, roots, checks_name, algorithms: provider.signature_verification_algorithms };
    let config = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let config = config.map_err(|error| Error::caused(ErrorKind::Internal, error))?;
    Ok(config.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

#[derive(Debug)]
struct Verifier {
    named: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

/// The common name counts only in a certificate that lists no other names.
fn is_commonly_named(certificate: &TbsCertificate, host: &str) -> bool {
    let names = certificate.subject.0.iter().flat_map(|part| part.0.iter()).filter(|part| part.oid == COMMON_NAME);
    let covers = |name: &[u8]| match name.strip_prefix(b"*.") {
        Some(domain) => host.split_once('.').is_some_and(|(_, rest)| rest.as_bytes().eq_ignore_ascii_case(domain)),
        None => name.eq_ignore_ascii_case(host.as_bytes()),
    };
    matches!(certificate.get::<SubjectAltName>(), Ok(None)) && names.take(1).any(|name| covers(name.value.value()))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(own)?;
        let fields = || Certificate::from_der(own).map(|own| own.tbs_certificate).map_err(|_| CertificateError::BadEncoding);
        if self.named.iter().any(|root| root == own) {
            let validity = fields()?.validity;
            if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
                return Err(CertificateError::NotValidYet.into());
            } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
                return Err(CertificateError::Expired.into());
            }
        } else {
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all)?;
        }
        // The library's own error would show the host, which is part of the connection string.
        if self.checks_name && verify_server_name(&parsed, host).is_err() && !is_commonly_named(&fields()?, &host.to_str()) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
