//! The client's side of TLS, from libpq's `ssl` parameters and the files that they name.

use std::{
    error::Error,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig, SupportedProtocolVersion,
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use tokio_postgres_rustls::MakeRustlsConnect;
use webpki::{CertRevocationList, OwnedCertRevocationList};

use super::{
    settings::Settings,
    target::Mode,
    trust::{self, Roots, Trust, Verifier},
};

type Loaded<T> = Result<T, Box<dyn Error>>;

pub(super) struct Tls {
    /// `None` stands for the system's.
    roots: Option<PathBuf>,
    revocations: Option<PathBuf>,
    revocation_folder: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
}

impl Tls {
    pub(super) fn new(settings: &Settings) -> Result<Self, String> {
        let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        let least = settings.choice("ssl_min_protocol_version", &minors)?.unwrap_or(2);
        let most = settings.choice("ssl_max_protocol_version", &minors)?.unwrap_or(3);
        let versions: Vec<_> = [(3, &TLS13), (2, &TLS12)]
            .into_iter()
            .filter(|(minor, _)| (least..=most).contains(minor))
            .map(|(_, version)| version)
            .collect();
        if versions.is_empty() {
            let label = settings.label("ssl_max_protocol_version");
            return Err(format!("{label} must be at least TLSv1.2, and at least the minimum"));
        }
        let file = |name| settings.get(name).map(PathBuf::from);
        Ok(Self {
            roots: file("sslrootcert").filter(|it| it != Path::new("system")),
            revocations: file("sslcrl"),
            revocation_folder: file("sslcrldir"),
            certificate: file("sslcert").filter(|_| settings.get("sslcertmode") != Some("disable")),
            key: file("sslkey"),
            versions,
            sends_name: settings.choice("sslsni", &[("0", false), ("1", true)])?.unwrap_or(true),
        })
    }

    /// Reads the files. One that cannot be used is an error, where libpq would often go on without it.
    pub(super) fn connector(&self, mode: Mode) -> Loaded<Option<MakeRustlsConnect>> {
        if mode == Mode::Disable {
            return Ok(None);
        }
        #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier = Verifier {
            trust: self.trust(mode, &provider)?,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&self.versions)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.certificate {
            Some(file) => {
                let identity = SingleCertAndKey::from(self.identity(file, &provider)?);
                builder.with_client_cert_resolver(Arc::new(identity))
            }
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.sends_name;
        // A server takes `sslnegotiation=direct` only with this.
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(Some(MakeRustlsConnect::new(config)))
    }

    fn trust(&self, mode: Mode, provider: &Arc<CryptoProvider>) -> Loaded<Trust> {
        let revocations = self.revocation_lists()?;
        match &self.roots {
            // As in libpq, a file of roots is used in every mode.
            Some(file) => {
                let certificates = load("sslrootcert", file, pem_items)?;
                let checks_name = mode == Mode::VerifyFull;
                Ok(Trust::Roots(Roots { certificates, revocations, checks_name }))
            }
            None if !revocations.is_empty() => {
                Err("`sslcrl` and `sslcrldir` need a file as `sslrootcert`".into())
            }
            None if mode >= Mode::VerifyCa => Trust::system(provider).map_err(|why| {
                format!("cannot load the system's certificates, so set `sslrootcert`: {why}").into()
            }),
            None => Ok(Trust::Anyone),
        }
    }

    fn revocation_lists(&self) -> Loaded<Vec<CertRevocationList<'static>>> {
        let mut lists = Vec::new();
        if let Some(file) = &self.revocations {
            lists.extend(load("sslcrl", file, lists_in_file)?);
        }
        if let Some(folder) = &self.revocation_folder {
            lists.extend(load("sslcrldir", folder, lists_in_folder)?);
        }
        Ok(lists)
    }

    /// rustls's own way to pair a key with its certificate refuses version 1.
    fn identity(&self, file: &Path, provider: &CryptoProvider) -> Loaded<CertifiedKey> {
        let chain: Vec<CertificateDer> = load("sslcert", file, pem_items)?;
        let certified = chain.first().and_then(trust::public_key);
        let key = load("sslkey", self.key.as_ref().ok_or("`sslcert` needs `sslkey`")?, |file| {
            let key = provider.key_provider.load_private_key(private_key(file)?)?;
            match (key.public_key(), &certified) {
                (Some(own), Some(certified)) if own != *certified => {
                    Err("it is not the key of `sslcert`".into())
                }
                _ => Ok(key),
            }
        })?;
        Ok(CertifiedKey::new(chain, key))
    }
}

fn load<T>(name: &str, path: &Path, read: impl FnOnce(&Path) -> Loaded<T>) -> Loaded<T> {
    read(path).map_err(|why| format!("cannot use {} as `{name}`: {why}", path.display()).into())
}

/// The parser's own errors are left out. They quote lines, and the file may hold a key too.
fn pem_items<T: PemObject>(file: &Path) -> Loaded<Vec<T>> {
    let items = T::pem_slice_iter(&fs::read(file)?).collect::<Result<Vec<_>, _>>();
    Ok(items.ok().filter(|it| !it.is_empty()).ok_or("it is not a PEM file of that kind")?)
}

fn lists_in_file(file: &Path) -> Loaded<Vec<CertRevocationList<'static>>> {
    let parse = |der: &CertificateRevocationListDer| match OwnedCertRevocationList::from_der(der) {
        Ok(list) => Ok(list.into()),
        Err(why) => Err(format!("it must be a revocation list of version 2 ({why})").into()),
    };
    pem_items(file)?.iter().map(parse).collect()
}

/// `openssl rehash` names each list `HASH.rN`.
fn lists_in_folder(folder: &Path) -> Loaded<Vec<CertRevocationList<'static>>> {
    let mut lists = Vec::new();
    for entry in folder.read_dir()? {
        let file = entry?.path();
        let number = file.extension().and_then(|it| it.to_str()?.strip_prefix('r'));
        if number.is_some_and(|it| it.parse::<u32>().is_ok()) {
            lists.extend(lists_in_file(&file)?);
        }
    }
    if lists.is_empty() {
        return Err("it has no list that `openssl rehash` has named".into());
    }
    Ok(lists)
}

fn private_key(file: &Path) -> Loaded<PrivateKeyDer<'static>> {
    let metadata = fs::metadata(file)?;
    if !metadata.is_file() {
        return Err("it is not a plain file".into());
    }
    // As in libpq, root may let a group read its key.
    let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
    if metadata.mode() & forbidden != 0 {
        return Err("others have access to it, so `chmod 600` it".into());
    }
    let bytes = fs::read(file)?;
    if String::from_utf8_lossy(&bytes).contains("ENCRYPTED") {
        return Err("it is encrypted, and `sslpassword` is not supported".into());
    }
    let key = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| bytes.try_into().ok());
    Ok(key.ok_or("it is not a private key in PEM or DER")?)
}
