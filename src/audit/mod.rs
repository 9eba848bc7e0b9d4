//! What an auditor checks beyond the journal: that its plan is the expected one, and that its work
//! gives the same results again. Nothing that an assessment brings is ever executed.

mod bench;
mod command;
mod compare;
mod expected;
mod rerun;

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, sync::Arc};

use assize_kernel::Manifest;
use assize_recovery::Assessment;

use self::{bench::Bench, expected::Expected};
use crate::{
    Assize, Config, Error, Rerun, RerunResult, Result, Verification,
    confine::Secrets,
    error::Advice,
    roles::Environment,
    stored::prose::Prose,
    system::{blocking, patience::Stop},
};

pub use expected::Allowance;

/// An assessment whose journal replay has found sound.
pub(crate) struct Original {
    pub(crate) assessment: Assessment,
    pub(crate) manifest: Arc<Manifest>,
    /// In a change, the files that it touched.
    pub(crate) diff: Option<Arc<Manifest>>,
    /// The text of each contribution that still has one, by revision.
    pub(crate) texts: BTreeMap<u64, Vec<u8>>,
}

impl Original {
    fn text_of(&self, role: usize) -> Option<Prose> {
        let attempt = self.assessment.state.latest(role)?;
        serde_json::from_slice(self.texts.get(&attempt.revision)?).ok()
    }
}

/// Where the subject's bytes are.
#[derive(Clone)]
pub(crate) enum Files {
    /// With the folder of a store, which is no part of it.
    Folder {
        subject: PathBuf,
        store: PathBuf,
    },
    Store(Assize),
}

/// What an auditor brings.
pub(crate) struct Auditor {
    pub(crate) config: Option<Config>,
    pub(crate) allowed: Vec<Allowance>,
    pub(crate) rerun: bool,
    pub(crate) trust_nothing: bool,
    pub(crate) files: Option<Files>,
    pub(crate) secrets: Secrets,
    pub(crate) confines: bool,
    pub(crate) environment: Vec<(OsString, OsString)>,
    pub(crate) stop: Stop,
}

impl Auditor {
    /// Adds what it finds to `result`.
    pub(crate) async fn examine(self, original: Original, result: &mut Verification) -> Result<()> {
        let original = Arc::new(original);
        let config = self.config.clone().unwrap_or_default();
        let secrets = self.secrets.clone();
        let (roles, programs) = blocking(move || {
            let mut roles = config.roles.clone();
            config.freeze(&mut roles, &secrets).map(|programs| (roles, programs))
        })
        .await?;

        // Without the subject's bytes, the plan can still be checked against its manifest.
        let bench = match self.files {
            Some(files) => {
                let commands = if self.rerun { &roles[..] } else { &[] };
                Bench::new(files, original.clone(), commands, programs).await?
            }
            None => None,
        };
        if let Some(config) = self.config {
            let expected = Expected { config, roles: roles.clone(), allowed: self.allowed };
            let original = original.clone();
            let store = bench.as_ref().map(|bench| bench.store.clone());
            let found = blocking(move || expected.check(&original, store.as_ref())).await?;
            result.config_checked = true;
            result.left_out_on_trust = found.on_trust;
            found.faults.into_iter().for_each(|fault| result.add_fault(fault));
        }
        if !self.rerun {
            return Ok(());
        }

        let bench = bench.ok_or_else(|| {
            Error::invalid("nothing can be run again without the subject's files")
                .advising(Advice::NameSubject)
        })?;
        let secrets = self.confines.then(|| self.secrets.and(bench.store.folder()));
        let environment = Environment::new(self.environment, secrets);
        let rig =
            rerun::Rig { bench, environment: environment.into(), own: roles, stop: self.stop };
        result.reruns = rig.rerun(&original).await?;
        for Rerun { role, result: found, reason, .. } in result.reruns.clone() {
            let fault = match found {
                RerunResult::Differs => "differs when it is run again",
                RerunResult::NotRerun if self.trust_nothing => "was not run again",
                _ => continue,
            };
            result.add_fault(format!("role `{role}` {fault}: {}", reason.unwrap_or_default()));
        }
        Ok(())
    }
}
