//! The signing key.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::Path,
    sync::Arc,
};

use assize_kernel::{NotText, text_of};
use assize_store::files::sync_folder;

use crate::system::TEMPORARY;
use crate::{Assize, Error, PublicKey, Result, SigningKey, system::random, text::Escaped};

/// Beside the database, so that no backup holds it.
pub(crate) const KEY_FILE: &str = "signing.key";

/// A new random signing key, which is stored nowhere.
pub fn new_signing_key() -> Result<SigningKey> {
    Ok(SigningKey::from_bytes(&random()?.0))
}

impl Assize {
    /// Signs with this key, and not with the one in the store's folder.
    pub fn with_signing_key(self, key: SigningKey) -> Self {
        Self { key: Some(Arc::new(key)), ..self }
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
            let why = Escaped(error);
            let public = key.public();
            tracing::warn!(
                "the store has no key, so {public} signs this export and no other: {why}"
            );
            Ok(key)
        })
    }

    /// `None` if there is one already. The file appears whole or not at all.
    pub(crate) fn make_key(&self) -> Result<Option<SigningKey>> {
        let key = new_signing_key()?;
        let path = self.folder().join(KEY_FILE);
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
pub(crate) fn stored_public_key(folder: &Path) -> Result<Option<PublicKey>> {
    let path = folder.join(KEY_FILE);
    if !path.exists() {
        return Ok(None);
    }
    Ok(Some(read_key(&path)?.public()))
}

fn read_key(path: &Path) -> Result<SigningKey> {
    let bytes = fs::read(path).map_err(|cause| Error::file("read", path, cause))?;
    let key = text_of(&bytes).unwrap_or_else(NotText::into_lossy).parse();
    key.map_err(|why| Error::invalid(format!("{} is no key: {why}", path.display())))
}
