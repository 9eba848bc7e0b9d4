//! Who asks for an operation, and what they are shown of its answer.

use std::path::{Path, PathBuf};

use super::{Operation, repositories::list::AllRepositories};
use crate::{
    Assize, Error, ErrorCode, Permission, Result,
    report::{
        paged::{Key, Version},
        redact::Redact,
    },
    run::Host,
    text::{Escaped, Redactor, without_paths},
};

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) assize: Assize,
    /// What runs a remote caller's assessments. A caller on this host has none, and runs its own.
    pub(crate) host: Option<Host>,
    /// Whether it is shown source and the host's paths.
    pub(crate) discloses: bool,
}

impl Caller {
    pub(super) fn on_host(assize: Assize) -> Self {
        Self { discloses: assize.may(Permission::Disclose), assize, host: None }
    }

    pub(crate) fn remote(assize: Assize, host: Host) -> Self {
        Self { host: Some(host), ..Self::on_host(assize) }
    }

    /// Carries out an operation, and gives the answer as this caller may see it.
    pub(crate) async fn call<O: Operation<Answer: Redact>>(
        &self,
        operation: O,
    ) -> Result<O::Answer> {
        self.assize.require(O::NEEDS)?;
        self.redacted(operation.run(self).await?).await
    }

    pub(super) async fn redacted<T: Redact>(&self, mut view: T) -> Result<T> {
        if !T::VERBATIM
            && let Some(redactor) = self.redactor().await?
        {
            view.redact(&redactor);
        }
        Ok(view)
    }

    /// It knows the folders of the store, the repositories and their configurations. `None` for a
    /// caller who is shown everything.
    pub(super) async fn redactor(&self) -> Result<Option<Redactor>> {
        if self.discloses || self.host.is_none() {
            return Ok(None);
        }
        let mut folders = Vec::new();
        for repository in self.assize.call(AllRepositories).await? {
            folders.push(repository.path);
            folders.extend(repository.config.as_deref().and_then(Path::parent).map(PathBuf::from));
        }
        folders.push(self.assize.folder().into());
        Ok(Some(Redactor::new(folders.into_iter())))
    }

    /// The key under which a server keeps what it has worked out for this caller's pages.
    pub(super) fn page_key(
        &self,
        version: Version,
        asked: String,
        redactor: Option<Redactor>,
    ) -> Key {
        let may_disclose = self.assize.may(Permission::Disclose);
        Key { version, asked, actor: self.assize.actor.clone(), may_disclose, redactor }
    }

    /// An error as this caller may see it. The log has the whole of one that is the host's fault.
    pub(crate) async fn explain(&self, error: Error) -> Error {
        use ErrorCode::{CorruptStore, Internal, OutcomeUnknown, UnsupportedSchema};
        if matches!(error.code(), CorruptStore | Internal | OutcomeUnknown | UnsupportedSchema) {
            tracing::error!(error = %Escaped(&error), "a request failed");
        }
        match self.redactor().await {
            Ok(None) => error,
            Ok(Some(redactor)) => error.reworded(|text| redactor.cut(text)),
            // The error may be that the store cannot be read.
            Err(_) => error.reworded(without_paths),
        }
    }

    /// Work that uses every core waits for its turn on a server.
    pub(super) async fn heavy<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match &self.host {
            Some(host) => host.heavy(work).await,
            None => work.await,
        }
    }

    /// Leaves what is to be done for an assessment to the host, if there is one.
    pub(super) fn hand_over(&self, id: &str) {
        if let Some(host) = &self.host {
            host.hand(id);
        }
    }

    pub(crate) fn server(&self) -> Result<&Host> {
        self.host.as_ref().ok_or_else(|| Error::invalid("only a server can answer this"))
    }
}
