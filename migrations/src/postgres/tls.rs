//! TLS as libpq has it: the server's certificate is checked only if the URL asks for that.

use std::{error::Error, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres_rustls::MakeRustlsConnect;

pub(super) fn connector(
    verify: bool,
    roots: Option<&str>,
) -> Result<MakeRustlsConnect, Box<dyn Error>> {
    #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
    let provider = crypto::ring::default_provider();
    let unchecked = Arc::new(Unchecked(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?;
    let builder = match roots {
        Some(file) => {
            let (mut store, unread) =
                (RootCertStore::empty(), |why| format!("cannot read {file}: {why}"));
            for certificate in CertificateDer::pem_file_iter(file).map_err(unread)? {
                store.add(certificate.map_err(unread)?)?;
            }
            builder.with_root_certificates(store)
        }
        None if verify => builder.with_platform_verifier()?,
        None => builder.dangerous().with_custom_certificate_verifier(unchecked),
    };
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}

/// It takes any certificate whose key the server holds.
#[derive(Debug)]
struct Unchecked(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Unchecked {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
