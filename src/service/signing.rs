//! The signing key, and checkpoints.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use assize_recovery as recovery;
use assize_store::files::sync_folder;

use super::output::TEMPORARY;
use crate::{
    Assize, Checkpoint, Error, ErrorCode, Permission, Plain, PublicKey, Result, SigningKey,
};

/// Beside the database, so that no backup holds it.
const KEY_FILE: &str = "signing.key";

/// A new random signing key, which is stored nowhere.
pub fn new_signing_key() -> Result<SigningKey> {
    Ok(SigningKey::from_bytes(&super::random()?.0))
}

impl Assize {
    /// Signs with this key, and not with the one in the store's folder.
    pub fn with_signing_key(self, key: SigningKey) -> Self {
        Self { key: Some(Arc::new(key)), ..self }
    }

    /// The public half of the signing key. The store's own key is made on first use.
    pub async fn public_key(&self) -> Result<PublicKey> {
        self.blocking(|this| Ok(this.signing_key()?.public())).await
    }

    /// Makes the store's own key. One that exists is never replaced.
    pub async fn generate_key(&self) -> Result<PublicKey> {
        self.require(Permission::Admin)?;
        self.blocking(|this| {
            let exists = || {
                let why = format!("{} exists", this.folder().join(KEY_FILE).display());
                Error::new(ErrorCode::Conflict, why)
                    .with_hint("to change keys, move that file away first")
            };
            Ok(this.make_key()?.ok_or_else(exists)?.public())
        })
        .await
    }

    /// Writes the signed head of every stream to a file, which should be kept elsewhere.
    pub async fn checkpoint(&self, path: impl Into<PathBuf>) -> Result<Checkpoint> {
        self.require(Permission::Export)?;
        let path = path.into();
        self.blocking(move |this| {
            let key = this.signing_key()?;
            let write =
                |out: &mut dyn Write| Ok(recovery::write_checkpoint(this.store(), &key, out)?);
            Ok(Checkpoint { streams: this.write_file(&path, write)?, signer: key.public(), path })
        })
        .await
    }

    /// The public half of the key that it would sign with, if that exists. It blocks.
    pub(crate) fn own_public_key(&self) -> Result<Option<PublicKey>> {
        match &self.key {
            Some(given) => Ok(Some(given.public())),
            None => stored_public_key(self.folder()),
        }
    }

    pub(crate) fn signing_key(&self) -> Result<SigningKey> {
        if let Some(given) = &self.key {
            return Ok(SigningKey::clone(given));
        }
        let path = self.folder().join(KEY_FILE);
        if !path.exists()
            && let Some(new) = self.make_key()?
        {
            return Ok(new);
        }
        read_key(&path)
    }

    /// A store that has no key yet, on a disk where none can be written, signs with one for this
    /// export alone. Nobody can have pinned another.
    pub(crate) fn key_for_export(&self) -> Result<SigningKey> {
        self.signing_key().or_else(|error| {
            if !matches!(self.folder().join(KEY_FILE).try_exists(), Ok(false)) {
                return Err(error);
            }
            let key = new_signing_key()?;
            let (why, public) = (Plain(error), key.public());
            tracing::warn!(
                "the store has no key, so {public} signs this export and no other: {why}"
            );
            Ok(key)
        })
    }

    /// `None` if there is one already. The file appears whole or not at all.
    fn make_key(&self) -> Result<Option<SigningKey>> {
        let (key, path) = (new_signing_key()?, self.folder().join(KEY_FILE));
        let write = || {
            let mut file = tempfile::Builder::new().prefix(TEMPORARY).tempfile_in(self.folder())?;
            writeln!(file, "{}", key.secret())?;
            file.as_file().sync_all()?;
            file.persist_noclobber(&path).map_err(|failure| failure.error)
        };
        match write() {
            Ok(_) => Ok(sync_folder(self.folder()).map(|()| Some(key))?),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(None),
            Err(cause) => Err(Error::file("write", &path, cause)),
        }
    }
}

/// The public half of the key in a store's folder, if one was ever made there.
pub(super) fn stored_public_key(folder: &Path) -> Result<Option<PublicKey>> {
    let path = folder.join(KEY_FILE);
    if !path.exists() {
        return Ok(None);
    }
    Ok(Some(read_key(&path)?.public()))
}

fn read_key(path: &Path) -> Result<SigningKey> {
    let bytes = fs::read(path).map_err(|cause| Error::file("read", path, cause))?;
    let key = encoding_rs::UTF_8.decode(&bytes).0.parse();
    key.map_err(|why| Error::invalid(format!("{} is no key: {why}", path.display())))
}
