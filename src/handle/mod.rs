//! An open store, with who is using it and how long they wait. The layers above add its methods.

mod assessments;
mod blobs;
mod files;
mod guard;
mod identity;
mod inputs;
mod keys;
mod location;
mod notice;
mod streams;
mod waiting;

use std::{ffi::OsStr, path::Path, sync::Arc};

use assize_kernel::{Command, Digest};
use assize_recovery::{Ledger, Request};
use assize_store::Store;

use self::{identity::Identity, waiting::Patience};
use crate::{Result, SigningKey, confine::Secrets, system::blocking};

pub(crate) use assessments::resolve;
pub(crate) use blobs::{BlobSink, NewBlobs};
pub(crate) use files::Outside;
pub use guard::Guard;
pub(crate) use guard::{digest_of, idempotency};
pub(crate) use identity::{TRUSTED_FOR, local_actor, refuse_a_role};
pub(crate) use inputs::Inputs;
pub use keys::new_signing_key;
pub(crate) use keys::{KEY_FILE, stored_public_key};
pub use location::Location;
pub use notice::Notice;

type Observer = dyn Fn(Notice) + Send + Sync;

enum Purpose {
    Reading,
    Writing,
}

/// An open store. Clones share it.
///
/// Wherever a method takes an `id`, a unique prefix or `latest` will do too.
#[derive(Clone)]
pub struct Assize {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) actor: Arc<str>,
    pub(crate) observer: Option<Arc<Observer>>,
    /// Used in place of the store's own.
    key: Option<Arc<SigningKey>>,
    identity: Option<Arc<Identity>>,
    pub(crate) patience: Patience,
    /// Whether its runs confine the roles that do not say otherwise.
    pub(crate) confines: bool,
}

impl std::fmt::Debug for Assize {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Assize").field("folder", &self.folder()).finish_non_exhaustive()
    }
}

impl Assize {
    /// Opens a store, creating or migrating it if need be. A path is a location.
    pub async fn open(location: impl Into<Location>) -> Result<Self> {
        Self::connect(location.into(), Purpose::Writing, None).await
    }

    /// Like [`open`](Self::open), with an observer of long work. It is called from any thread.
    pub async fn open_observed(
        location: impl Into<Location>,
        observer: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::connect(location.into(), Purpose::Writing, Some(Arc::new(observer))).await
    }

    /// Like [`open_observed`](Self::open_observed), and it never migrates. An older store, and one
    /// on a full or read-only disk, can then be read, verified, exported and backed up.
    pub async fn open_to_read(
        location: impl Into<Location>,
        observer: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::connect(location.into(), Purpose::Reading, Some(Arc::new(observer))).await
    }

    async fn connect(
        location: Location,
        purpose: Purpose,
        observer: Option<Arc<Observer>>,
    ) -> Result<Self> {
        blocking(move || {
            let progress = |step: &str, done, total| {
                observer.iter().for_each(|tell| tell(Notice::Progress { step, done, total }));
            };
            let ledger = match purpose {
                Purpose::Reading => Ledger::open_to_read(location.checked()?, &progress)?,
                Purpose::Writing => Ledger::open(location.checked()?, &progress)?,
            };
            Ok(Self {
                ledger: ledger.into(),
                actor: local_actor(),
                observer,
                key: None,
                identity: None,
                patience: Patience::default(),
                confines: true,
            })
        })
        .await
    }

    /// The store's folder. On PostgreSQL, it has only this host's own files.
    pub fn folder(&self) -> &Path {
        self.store().folder()
    }

    /// Runs every command role with this process's rights and variables, as a host without
    /// Landlock must. Each such role is shown beside the verdict.
    pub fn without_sandbox(self) -> Self {
        Self { confines: false, ..self }
    }

    /// The places that no role may read. It blocks.
    pub(crate) fn secrets(&self) -> Secrets {
        location::secrets_of(self.store().location())
    }

    /// What another process gives to open it. It may hold a password.
    pub(crate) fn address(&self) -> &OsStr {
        self.store().location().secret_address()
    }

    pub(crate) fn store(&self) -> &Store {
        self.ledger.store()
    }

    pub(crate) fn notify(&self, notice: Notice) {
        if let Some(observer) = &self.observer {
            observer(notice);
        }
    }

    pub(crate) fn progress(&self) -> impl Fn(&str, u64, u64) + Sync {
        |step, done, total| self.notify(Notice::Progress { step, done, total })
    }

    /// Runs reading or computing off the async threads.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        blocking(move || work(&this)).await
    }

    pub(crate) fn request(&self, command: Command) -> Request {
        Request::new(&self.actor, command)
    }

    /// Reads blobs for a callback of the analysis crate.
    pub(crate) fn blob(&self, digest: &Digest) -> std::io::Result<Vec<u8>> {
        let read = || Ok(self.store().read(|reader| reader.blob(digest))?);
        Ok(self.wait().repeat_blocking(read)?)
    }
}
