//! What a caller who is not on this host may ask. HTTP, MCP and the workbench all come through
//! here, and add no rule of their own.

pub(crate) mod control;
mod host;
mod keeper;
pub(crate) mod leases;
pub(crate) mod read;
pub(crate) mod work;

pub(crate) use host::Host;
pub use host::Hosting;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Assize, Error, ErrorCode, Export, Permission, Result,
    redact::{Redact, Redactor},
};

/// A request. Its doc comments are what OpenAPI and MCP say of it.
pub(crate) trait Operation: DeserializeOwned + JsonSchema + Send + 'static {
    const NEEDS: Permission;
    type Output: Serialize + JsonSchema + Redact + Send;

    /// Only [`Caller::answer`] calls it, since what it gives is not yet redacted.
    fn run(self, caller: &Caller) -> impl Future<Output = Result<Self::Output>> + Send;
}

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) assize: Assize,
    pub(crate) host: Host,
    /// Whether it is shown source and the host's paths.
    pub(crate) discloses: bool,
}

impl Caller {
    pub(crate) fn new(assize: Assize, host: Host) -> Self {
        Self { discloses: assize.may(Permission::Disclose), assize, host }
    }

    pub(crate) async fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        self.assize.require(O::NEEDS)?;
        match self.answer(operation).await {
            Ok(output) => Ok(output),
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// For a route, which checks the permission and explains an error by itself.
    pub(crate) async fn answer<O: Operation>(&self, operation: O) -> Result<O::Output> {
        self.redacted(operation.run(self).await?).await
    }

    /// A view as this caller may see it.
    pub(crate) async fn redacted<T: Redact>(&self, mut view: T) -> Result<T> {
        if !T::VERBATIM
            && let Some(redactor) = self.redactor().await?
        {
            view.redact(&redactor);
        }
        Ok(view)
    }

    /// `None` for a caller who is shown everything.
    async fn redactor(&self) -> Result<Option<Redactor>> {
        if self.discloses {
            return Ok(None);
        }
        self.assize.redactor().await.map(Some)
    }

    /// An error as this caller may see it. The log has the whole of one that is the host's fault.
    pub(crate) async fn explain(&self, error: Error) -> Error {
        use ErrorCode::{CorruptStore, Internal, OutcomeUnknown, UnsupportedSchema};
        if matches!(error.code(), CorruptStore | Internal | OutcomeUnknown | UnsupportedSchema) {
            tracing::error!(error = %crate::Plain(&error), "a request failed");
        }
        if self.discloses {
            return error;
        }
        // The error may be that the store cannot be read.
        let redactor = self.assize.redactor().await.unwrap_or_default();
        error.reworded(|text| redactor.cut(text))
    }

    pub(crate) async fn export(&self, id: &str, export: Export) -> Result<Vec<u8>> {
        let redactor = self.redactor().await?;
        self.host.heavy(self.assize.export_redacted(id, export, redactor, Vec::new())).await
    }
}

/// The size of a page.
fn limit(asked: Option<usize>, usual: usize) -> Result<usize> {
    const LARGEST: usize = 1000;
    let refused = || Error::invalid(format!("a page holds 1 to {LARGEST} items"));
    Some(asked.unwrap_or(usual)).filter(|size| (1..=LARGEST).contains(size)).ok_or_else(refused)
}

/// The place at which a page begins.
fn cursor(given: Option<&str>) -> Result<usize> {
    let unknown = |_| Error::invalid("this cursor is not one that a page gave");
    given.map_or(Ok(0), str::parse).map_err(unknown)
}
