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
    Assessment, Assize, Error, ErrorCode, Export, Finding, Format, Permission, Result,
    plain::without_paths,
};

/// A request. Its doc comments are what OpenAPI and MCP say of it.
pub(crate) trait Operation: DeserializeOwned + JsonSchema + Send + 'static {
    const NEEDS: Permission;
    type Output: Serialize + JsonSchema + Send;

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
        operation.run(self).await.map_err(|error| self.explain(error))
    }

    /// An error as this caller may see it. The log has the whole of one that is the host's fault.
    pub(crate) fn explain(&self, error: Error) -> Error {
        use ErrorCode::{CorruptStore, Internal, OutcomeUnknown, UnsupportedSchema};
        if matches!(error.code(), CorruptStore | Internal | OutcomeUnknown | UnsupportedSchema) {
            tracing::error!(error = %crate::Plain(&error), "a request failed");
        }
        if self.discloses { error } else { error.reworded(without_paths) }
    }

    fn shown(&self, mut view: Assessment) -> Assessment {
        if !self.discloses {
            let reasons = view.attempts.iter_mut().flat_map(|attempt| &mut attempt.reason);
            let gaps =
                view.coverage.iter_mut().flat_map(|c| c.gaps.iter_mut().chain(&mut c.reason));
            for text in reasons.chain(gaps).chain(&mut view.blockers) {
                // What follows these words may quote the output, and so the source.
                let end = text
                    .find(crate::worker::MALFORMED)
                    .map(|at| at + crate::worker::MALFORMED.len());
                *text = without_paths(&assize_analysis::secrets::redact(
                    &text[..end.unwrap_or(text.len())],
                ));
            }
        }
        view
    }

    async fn hide_folders(&self, findings: &mut [Finding]) -> Result<()> {
        if !self.discloses && !findings.is_empty() {
            let hide = self.assize.folder_hider().await?;
            for finding in findings {
                (finding.message, finding.path) =
                    (hide(&finding.message), finding.path.as_deref().map(&hide));
            }
        }
        Ok(())
    }

    /// What is signed or hashed is given as it is.
    pub(crate) async fn export(&self, id: &str, export: Export) -> Result<Vec<u8>> {
        let bytes = self.host.heavy(self.assize.export(id, export, Vec::new())).await?;
        if self.discloses
            || !matches!(export.format, Format::Sarif | Format::Markdown | Format::Html)
        {
            return Ok(bytes);
        }
        Ok(self.assize.folder_hider().await?(&String::from_utf8_lossy(&bytes)).into())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_absolute_paths_are_cut() {
        let text =
            "`/srv/a/scan.sh` failed (/srv/b.toml, line 2): src/a/b.js, /login, https://x/y/z";
        let cut = "`…/scan.sh` failed (…/b.toml, line 2): src/a/b.js, /login, https://x/y/z";
        assert_eq!(without_paths(text), cut);
        assert_eq!(
            without_paths("file:///srv/a.js [/srv/b] in:/srv/c"),
            "file:…/a.js […/b] in:…/c"
        );
    }
}
