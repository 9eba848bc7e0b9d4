//! Whether a server's certificate is trusted.
//!
//! webpki refuses three things that libpq takes and that PostgreSQL's manual tells users to make:
//! version 1, a server's certificate that is marked as an authority, and a name that is only the
//! common name. Each is taken here, but only against the user's own file of roots.

use std::{
    error::Error,
    sync::{Arc, OnceLock},
};

use rustls::{
    CertificateError, DigitallySignedStruct, OtherError, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{
        CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
        UnixTime,
    },
};
use webpki::{
    CertRevocationList, EndEntityCert, ExpirationPolicy, KeyUsage, RawPublicKeyEntity,
    RevocationOptionsBuilder,
};
use x509_cert::{
    Certificate, Version,
    der::{Decode, Encode, oid::db::rfc4519::COMMON_NAME},
    ext::pkix::{NameConstraints, SubjectAltName, name::GeneralName},
};

type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

#[derive(Debug)]
pub(super) enum Trust {
    /// Any certificate whose key the server holds.
    Anyone,
    /// The name is always checked, since anyone can get some certificate from these authorities.
    System(&'static rustls_platform_verifier::Verifier),
    Roots(Roots),
}

impl Trust {
    pub(super) fn system(provider: &Arc<CryptoProvider>) -> Result<Self, rustls::Error> {
        static LOADED: OnceLock<rustls_platform_verifier::Verifier> = OnceLock::new();
        if let Some(verifier) = LOADED.get() {
            return Ok(Self::System(verifier));
        }
        let verifier = rustls_platform_verifier::Verifier::new(provider.clone())?;
        Ok(Self::System(LOADED.get_or_init(|| verifier)))
    }
}

#[derive(Debug)]
pub(super) struct Roots {
    pub(super) certificates: Vec<CertificateDer<'static>>,
    pub(super) revocations: Vec<CertRevocationList<'static>>,
    pub(super) checks_name: bool,
}

impl Roots {
    fn check_chain(
        &self,
        server: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
        algorithms: Algorithms,
    ) -> Result<(), String> {
        // Only webpki reads revocation lists, so with any there is no way around it.
        if self.revocations.is_empty()
            && let Ok(parsed) = Certificate::from_der(server)
            && (self.certificates.contains(server) || self.signed_version_1(&parsed, algorithms))
        {
            let validity = parsed.tbs_certificate.validity;
            let [from, until] =
                [validity.not_before, validity.not_after].map(|it| it.to_unix_duration().as_secs());
            let is_valid = (from..=until).contains(&now.as_secs());
            return if is_valid { Ok(()) } else { Err(OUT_OF_DATE.into()) };
        }
        let anchors = self.certificates.iter().map(webpki::anchor_from_trusted_cert);
        let anchors: Vec<_> = anchors.filter_map(Result::ok).collect();
        let lists: Vec<_> = self.revocations.iter().collect();
        // The builder fails only when there is no list.
        let revocation = RevocationOptionsBuilder::new(&lists)
            .ok()
            .map(|it| it.with_expiration_policy(ExpirationPolicy::Enforce).build());
        let usage = KeyUsage::server_auth();
        EndEntityCert::try_from(server)
            .map_err(explain)?
            .verify_for_usage(algorithms, &anchors, intermediates, now, usage, revocation, None)
            .map(drop)
            .map_err(explain)
    }

    /// Version 1 has no extensions, so its issuer's signature and its dates are all there is to check.
    fn signed_version_1(&self, server: &Certificate, algorithms: Algorithms) -> bool {
        let body = &server.tbs_certificate;
        let (Version::V1, None, Ok(signed), Some(signature)) =
            (body.version, &body.extensions, body.to_der(), server.signature.as_bytes())
        else {
            return false;
        };
        let is_issuer = |root: &&CertificateDer| {
            Certificate::from_der(root).is_ok_and(|it| it.tbs_certificate.subject == body.issuer)
        };
        self.certificates
            .iter()
            .filter(is_issuer)
            .filter(|root| is_unconstrained(root))
            .filter_map(public_key)
            .any(|key| has_signed(&key, algorithms, &signed, signature))
    }

    fn check_name(
        &self,
        server: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
    ) -> Result<(), String> {
        let is_alternative_name = EndEntityCert::try_from(server)
            .is_ok_and(|it| it.verify_is_valid_for_subject_name(name).is_ok());
        // webpki does not hold a common name to an authority's name constraints.
        let is_common_name = || {
            self.certificates.iter().chain(intermediates).all(is_unconstrained)
                && common_name(server, name).is_some_and(|it| covers(&it, name))
        };
        if is_alternative_name || is_common_name() {
            return Ok(());
        }
        Err(format!("it is not for the name {}", name.to_str()))
    }
}

const OUT_OF_DATE: &str = "it has expired, or is not valid yet";

fn explain(error: webpki::Error) -> String {
    use webpki::Error::*;
    match error {
        UnknownIssuer => "no certificate in `sslrootcert` has signed it",
        CertExpired { .. } | CertNotValidYet { .. } => OUT_OF_DATE,
        CertRevoked => "it was revoked",
        UnknownRevocationStatus => "there is no revocation list of one of its issuers",
        CrlExpired { .. } => "the revocation list has expired",
        UnsupportedCertVersion => {
            "one of version 1 must be signed directly by one in `sslrootcert`, with no `sslcrl`"
        }
        CaUsedAsEndEntity => "an authority's own must itself be in `sslrootcert`, with no `sslcrl`",
        other => return other.to_string(),
    }
    .into()
}

fn is_unconstrained(authority: &CertificateDer) -> bool {
    Certificate::from_der(authority)
        .is_ok_and(|it| matches!(it.tbs_certificate.get::<NameConstraints>(), Ok(None)))
}

/// As in libpq, it counts only if there is no alternative name of the host's kind.
fn common_name(server: &CertificateDer, host: &ServerName) -> Option<String> {
    let body = Certificate::from_der(server).ok()?.tbs_certificate;
    let is_of_kind = |name: &GeneralName| match host {
        ServerName::IpAddress(_) => matches!(name, GeneralName::IpAddress(_)),
        _ => matches!(name, GeneralName::DnsName(_)),
    };
    if body.get::<SubjectAltName>().ok()?.is_some_and(|(_, names)| names.0.iter().any(is_of_kind)) {
        return None;
    }
    let mut attributes = body.subject.0.iter().flat_map(|part| part.0.iter());
    String::from_utf8(attributes.find(|it| it.oid == COMMON_NAME)?.value.value().into()).ok()
}

/// A leading `*` stands for one label.
fn covers(pattern: &str, host: &ServerName) -> bool {
    let name = host.to_str();
    match (pattern.strip_prefix("*."), host) {
        (Some(domain), ServerName::DnsName(_)) => {
            name.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain))
        }
        _ => pattern.eq_ignore_ascii_case(&name),
    }
}

/// The key in a certificate of any version.
pub(super) fn public_key(certificate: &CertificateDer) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let body = Certificate::from_der(certificate).ok()?.tbs_certificate;
    Some(body.subject_public_key_info.to_der().ok()?.into())
}

fn has_signed(
    key: &SubjectPublicKeyInfoDer,
    algorithms: Algorithms,
    message: &[u8],
    signature: &[u8],
) -> bool {
    RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        algorithms.iter().any(|it| key.verify_signature(*it, message, signature).is_ok())
    })
}

#[derive(Debug)]
pub(super) struct Verifier {
    pub(super) trust: Trust,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let refuse = |why: String| {
            CertificateError::Other(OtherError(Box::<dyn Error + Send + Sync>::from(why).into()))
        };
        match &self.trust {
            Trust::Anyone => {}
            Trust::System(system) => {
                system.verify_server_cert(server, intermediates, name, ocsp, now)?;
            }
            Trust::Roots(roots) => {
                roots
                    .check_chain(server, intermediates, now, self.algorithms.all)
                    .map_err(refuse)?;
                if roots.checks_name {
                    roots.check_name(server, intermediates, name).map_err(refuse)?;
                }
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(key) = public_key(server) else {
            return crypto::verify_tls12_signature(message, server, signed, &self.algorithms);
        };
        let mut offered = self.algorithms.mapping.iter();
        match offered.find(|(scheme, _)| *scheme == signed.scheme) {
            Some((_, algorithms)) if has_signed(&key, algorithms, message, signed.signature()) => {
                Ok(HandshakeSignatureValid::assertion())
            }
            _ => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match public_key(server) {
            Some(key) => {
                crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
            }
            None => crypto::verify_tls13_signature(message, server, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
