//! The facade, and the only place where the kernel, the store and the policies meet.

mod attempt;
mod base;
mod baseline;
mod begin;
mod change;
mod comparison;
mod control;
mod findings;
mod freeze;
mod location;
mod output;
mod prepare;
mod read;
mod reports;
mod repositories;
mod risk;
mod scanners;
mod signing;
mod start;
mod stream;
mod tokens;
mod upkeep;
mod verify;
mod waiting;

use std::{ffi::OsStr, path::Path, sync::Arc};

use assize_kernel::{Command, Digest, Frame, Idempotency};
use assize_recovery::{Ledger, Request};
use assize_store::{Filter, Reader, Store};

pub use attempt::{Claim, Receipt};
pub use baseline::Baseline;
pub(crate) use begin::new_id;
pub use change::Expected;
pub use control::Resume;
pub(crate) use control::digest_of;
pub use findings::FindingFilter;
pub(crate) use findings::FindingPage;
pub(crate) use freeze::BlobSink;
pub use location::Location;
pub use read::Query;
pub(crate) use reports::{names_of, store_scrubbed};
pub(crate) use repositories::REPOSITORY_LABEL;
pub use repositories::Repository;
pub use risk::{Decision, Expiry};
pub use signing::new_signing_key;
pub use start::{Profile, Start};
pub(crate) use tokens::TRUSTED_FOR;
pub use tokens::Token;
pub(crate) use tokens::refuse_a_role;
pub use verify::Verify;
use waiting::Patience;

use crate::{Error, ErrorCode, Notice, Result, SigningKey};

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
    identity: Option<Arc<tokens::Identity>>,
    pub(crate) patience: Patience,
}

impl std::fmt::Debug for Assize {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Assize").field("folder", &self.folder()).finish_non_exhaustive()
    }
}

/// Protects a write from being repeated, or from acting on a state that the caller has not seen.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Guard {
    /// The same key and request give the first result again, and change nothing.
    pub key: Option<String>,
    /// Refuse unless the assessment is at this revision.
    pub expect_revision: Option<u64>,
}

impl Guard {
    /// A guard with only an idempotency key.
    pub fn key(key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), expect_revision: None }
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
            })
        })
        .await
    }

    /// The store's folder. On PostgreSQL, it has only this host's own files.
    pub fn folder(&self) -> &Path {
        self.store().folder()
    }

    /// What another process gives `--store`. It may hold a password.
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

    /// Like [`blocking`](Self::blocking), given the full id of an assessment.
    pub(crate) async fn with_id<T: Send + 'static>(
        &self,
        id: &str,
        work: impl FnOnce(&Self, String) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let id = id.to_owned();
        self.blocking(move |this| {
            let full = || this.store().read(|reader| resolve(reader, &id));
            work(this, this.wait().repeat_blocking(full)?)
        })
        .await
    }

    pub(crate) async fn resolve(&self, id: &str) -> Result<String> {
        self.with_id(id, |_, id| Ok(id)).await
    }

    pub(crate) fn request(&self, command: Command) -> Request {
        Request::new(&self.actor, command)
    }

    /// Scopes a key to this caller and a target.
    pub(crate) fn idempotency(
        &self,
        target: &[u8],
        key: Option<&str>,
        request: Digest,
    ) -> Result<Option<Idempotency>> {
        idempotency(&self.actor, target, key, request)
    }

    /// Adds a caller's guard to a request on `target`. `digest` tells the request from others.
    pub(crate) fn guarded(
        &self,
        request: Request,
        target: &[u8],
        guard: Guard,
        digest: Digest,
    ) -> Result<Request> {
        let idempotency = self.idempotency(target, guard.key.as_deref(), digest)?;
        Ok(Request { idempotency, expected_revision: guard.expect_revision, ..request })
    }

    /// Fails if the store has stopped taking writes.
    pub(crate) async fn check_health(&self) -> Result<()> {
        self.store().write(|_| Ok(())).await
    }

    pub(crate) async fn load(&self, id: &str) -> Result<Arc<assize_recovery::Assessment>> {
        let id = id.to_owned();
        let load = move |this: &Self| {
            this.store().read(|reader| Ok(this.ledger.load(reader, &resolve(reader, &id)?)?))
        };
        self.patiently(load).await
    }

    /// Reads blobs for a callback of the analysis crate.
    pub(crate) fn blob(&self, digest: &Digest) -> std::io::Result<Vec<u8>> {
        let read = || Ok(self.store().read(|reader| reader.blob(digest))?);
        Ok(self.wait().repeat_blocking(read)?)
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}

pub(crate) fn idempotency(
    actor: &str,
    target: &[u8],
    key: Option<&str>,
    request: Digest,
) -> Result<Option<Idempotency>> {
    // An empty key is nearly always a variable that was not set, and would join unrelated calls.
    if key == Some("") {
        return Err(Error::invalid("an idempotency key cannot be empty"));
    }
    let scoped = |key| Frame::new("assize.key.v1").field(actor).field(target).field(key).finish();
    Ok(key.map(|key| Idempotency { key: scoped(key), request }))
}

/// 256 random bits.
pub(crate) fn random() -> Result<Digest> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map(|()| Digest(bytes)).map_err(Error::internal)
}

fn local_actor() -> Arc<str> {
    format!("unauthenticated:{}", whoami::username().unwrap_or_else(|_| "unknown".into())).into()
}

pub(crate) fn resolve(reader: &Reader, id: &str) -> Result<String> {
    let mut found = match id {
        "latest" => reader.list(&Filter::default(), 1)?.into_iter().map(|row| row.stream).collect(),
        "" => vec![],
        prefix => reader.with_prefix(prefix)?,
    };
    match (found.pop(), found.is_empty()) {
        (Some(only), true) => Ok(only),
        (Some(_), false) => Err(Error::invalid(format!("more than one id begins with `{id}`"))),
        (None, _) => Err(Error::new(ErrorCode::NotFound, format!("there is no assessment `{id}`"))
            .with_hint("`assize list` shows the store's assessments")),
    }
}
