//! Audit replay of a store, of one assessment, or of a bundle.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use assize_recovery::{self as recovery, Assessment, Audit, Bundle, Checkpoint, Fault};
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tree::{Assessed, difference};
use crate::{
    Allowance, Assize, Config, Error, Location, Permission, Program, PublicKey, Result, Verdict,
    Verification,
    audit::{Auditor, Files, Original},
    confine::Secrets,
    handle::{resolve, stored_public_key},
    ops::{Operation, caller::Caller},
    roles::units,
    stored::manifests::shared_manifest,
    system::{blocking, patience::Stop},
};

/// What to verify, and what to hold it to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verify {
    /// One assessment. If `None`, the whole store, or whichever a bundle holds.
    pub id: Option<String>,
    /// A checkpoint that the journal must still extend.
    pub checkpoint: Option<PathBuf>,
    /// The keys that may have signed the bundle and the checkpoint. If empty, an import or a
    /// required verdict accepts only the store's own key, and all else accepts any.
    pub public_keys: Vec<PublicKey>,
    /// A folder that must hold exactly the files that were assessed.
    pub subject: Option<PathBuf>,
    /// The verdict that replay must give.
    pub require: Option<Verdict>,
    /// For [`bundle`](Self::bundle), the caller's store: its key is trusted, and its files are no
    /// part of `subject`. It need not exist, and is not created.
    pub store: Option<Location>,
    /// The configuration whose plan the assessment must have.
    pub config: Option<Config>,
    /// The ways in which it may depart from that.
    pub allow: Vec<Allowance>,
    /// Run its policies again, on `subject` or else on the store's files. With `config`, its
    /// commands are run again too, from the files beside that.
    pub rerun: bool,
    /// With `rerun`, a role that cannot be run again is a fault.
    pub trust_nothing: bool,
    /// Run those commands with this process's rights and variables.
    pub no_sandbox: bool,
    /// Variables that those commands get, as in [`Run`](crate::Run).
    pub environment: Vec<(OsString, OsString)>,
    /// Ends a rerun early.
    pub(crate) stop: Stop,
}

/// Whose signature a bundle needs.
#[derive(Clone, Copy, PartialEq)]
enum Signer {
    /// Anyone's, unless keys were given.
    Any,
    /// That of a key that was given. Anyone can sign a journal of their own making, so a bundle
    /// that decides anything needs this.
    Trusted,
}

/// Only the host may ask for it, since it names files.
impl Operation for Verify {
    const NEEDS: Permission = Permission::Read;
    type Answer = Verification;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Verification> {
        if self.checkpoint.is_none() && !self.public_keys.is_empty() {
            let why = "a public key checks a bundle or a checkpoint, and neither was given";
            return Err(Error::invalid(why));
        }
        let is_of_one =
            self.subject.is_some() || self.require.is_some() || self.goes_beyond_replay();
        if self.id.is_none() && is_of_one {
            let why =
                "a subject, a verdict, a configuration or a rerun needs one assessment or a bundle";
            return Err(Error::invalid(why));
        }
        let verify = self.clone();
        let (result, original) = assize.blocking(move |assize| assize.replay(&verify)).await?;
        let files = self.folder(assize.folder()).unwrap_or_else(|| Files::Store(assize.clone()));
        let verify = Self { no_sandbox: self.no_sandbox || !assize.confines, ..self };
        verify.examine(result, original, Some(files), assize.secrets()).await
    }
}

/// Replays an assessment's journal, and derives every conclusion again.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct VerifyAssessment {
    /// The assessment's id.
    pub(crate) id: String,
    /// Make it a fault unless this is the verdict.
    pub(crate) require: Option<Verdict>,
}

impl Operation for VerifyAssessment {
    const NEEDS: Permission = Permission::Read;
    type Answer = Verification;

    async fn run(self, caller: &Caller) -> Result<Verification> {
        let verify = Verify { id: Some(self.id), require: self.require, ..Verify::default() };
        caller.heavy(caller.assize.verify(verify)).await
    }
}

impl Assize {
    /// Checks every chain and blob, and derives every conclusion again. Faults are a result.
    pub async fn verify(&self, verify: Verify) -> Result<Verification> {
        self.call(verify).await
    }

    /// It gives the assessment too, if that is sound and there is more to check.
    fn replay(&self, verify: &Verify) -> Result<(Verification, Option<Original>)> {
        let store = self.store();
        let id = verify.id.as_ref().map(|id| store.read(|reader| resolve(reader, id)));
        let id = id.transpose()?;
        let checkpoint = verify.read_checkpoint(id.as_deref())?;
        let (mut audit, assessment) = match &id {
            Some(id) => recovery::verify_assessment(store, id).map(|(a, one)| (a, Some(one)))?,
            None => (recovery::verify_store(store, &self.progress())?, None),
        };
        if let Some(checkpoint) = &checkpoint {
            audit.faults.extend(checkpoint.faults(store)?);
        }
        if let Some(assessment) = assessment.as_ref().filter(|_| audit.faults.is_empty())
            && !recovery::is_erased(store, &assessment.id)?
        {
            match units::check_keys(self, assessment) {
                Err(error) if error.is_retryable() => return Err(error),
                checked => audit.faults.extend(checked.err().map(Fault::of_store)),
            }
        }
        let subject = assessment.as_ref().map(|assessment| assessment.state.plan.subject.digest);
        let needs_files = verify.subject.is_some() || verify.goes_beyond_replay();
        let wanted = subject.filter(|_| needs_files && audit.faults.is_empty());
        let manifest = wanted.map(|digest| store.read(|reader| reader.manifest(&digest)));
        let manifest = manifest.transpose()?;
        let store = self.folder();
        let files = manifest.as_ref().map(|manifest| Assessed { manifest, store, bundle: None });
        let result =
            verify.conclude(audit, assessment.as_ref(), None, checkpoint.as_ref(), files)?;
        let Some((assessment, manifest)) = assessment.zip(manifest) else {
            return Ok((result, None));
        };
        let texts = self.texts_of(&assessment)?;
        let base = assessment.state.plan.subject.base.as_ref();
        let diff = base.map(|base| shared_manifest(self.store(), base.diff)).transpose()?;
        Ok((result, Some(Original { assessment, manifest: manifest.into(), diff, texts })))
    }

    fn texts_of(&self, assessment: &Assessment) -> Result<BTreeMap<u64, Vec<u8>>> {
        let mut texts = BTreeMap::new();
        for attempt in assessment
            .state
            .attempts
            .iter()
            .filter(|it| it.submission.is_some() && it.units.is_empty())
        {
            let read = |reader: &Reader| recovery::body(reader, &assessment.id, attempt.revision);
            texts.extend(self.store().read(read)?.map(|text| (attempt.revision, text)));
        }
        Ok(texts)
    }

    /// Verifies a bundle, which a key of `verify` must have signed.
    pub(crate) fn read_trusted_bundle(
        &self,
        mut verify: Verify,
        path: &Path,
    ) -> Result<(Bundle, Verification)> {
        verify.store = Some(self.folder().into());
        verify.read_bundle(path, Signer::Trusted)
    }
}

impl Verify {
    /// Checks a bundle's signature and recomputes its verdict. It needs no store. To meet
    /// `require`, the signer must be one of `public_keys`, or with none, the key of `store`.
    pub async fn bundle(mut self, path: impl Into<PathBuf>) -> Result<Verification> {
        let path = path.into();
        // Nothing lies under a file, so the bundle's path stands for no store at all.
        let files = self.folder(self.store.as_ref().map_or(&path, Location::folder));
        let secrets = self.store.as_ref().map_or_else(|| Secrets::with([]), Location::secrets);
        let verify = self.clone();
        let (bundle, result) = blocking(move || {
            let signer = if self.require.is_some() { Signer::Trusted } else { Signer::Any };
            if signer == Signer::Trusted
                && self.public_keys.is_empty()
                && let Some(store) = &self.store
            {
                self.public_keys.extend(key_of(store)?);
            }
            self.read_bundle(&path, signer)
        })
        .await?;
        let Bundle { assessment, manifest, diff, texts, .. } = bundle;
        let original = manifest.map(|manifest| Original { assessment, manifest, diff, texts });
        verify.examine(result, original, files, secrets).await
    }

    /// The same request for a server, unless it needs this host's files or is of the whole store.
    #[cfg(feature = "cli")]
    pub(crate) fn on_server(&self) -> Option<VerifyAssessment> {
        let needs_files =
            self.checkpoint.is_some() || self.subject.is_some() || self.goes_beyond_replay();
        let id = self.id.clone().filter(|_| !needs_files && self.public_keys.is_empty())?;
        Some(VerifyAssessment { id, require: self.require })
    }

    fn goes_beyond_replay(&self) -> bool {
        self.config.is_some() || self.rerun
    }

    /// The subject's folder, if one was named. `store` is no part of it.
    fn folder(&self, store: &Path) -> Option<Files> {
        Some(Files::Folder { subject: self.subject.clone()?, store: store.into() })
    }

    /// Holds an assessment with no fault so far to the configuration, and runs its work again.
    async fn examine(
        self,
        mut result: Verification,
        original: Option<Original>,
        files: Option<Files>,
        secrets: Secrets,
    ) -> Result<Verification> {
        if let Some(original) = original.filter(|_| result.valid && self.goes_beyond_replay()) {
            let auditor = Auditor {
                config: self.config,
                allowed: self.allow,
                rerun: self.rerun,
                trust_nothing: self.trust_nothing,
                files,
                secrets,
                confines: !self.no_sandbox,
                environment: self.environment,
                stop: self.stop,
            };
            auditor.examine(original, &mut result).await?;
        }
        Ok(result)
    }

    fn read_bundle(&self, path: &Path, needed: Signer) -> Result<(Bundle, Verification)> {
        let id = Bundle::id(path)?;
        if self.id.as_ref().is_some_and(|wanted| !id.starts_with(wanted)) {
            return Err(Error::invalid(format!("{} holds assessment {id}", path.display())));
        }
        let checkpoint = self.read_checkpoint(Some(&id))?;
        let mut bundle = Bundle::read(path, checkpoint.as_ref())?;
        let mut audit = std::mem::take(&mut bundle.audit);
        if needed == Signer::Trusted && self.public_keys.is_empty() {
            audit.faults.push(untrusted("bundle", bundle.signer));
        }
        let store = self.store.as_ref().map_or(path, Location::folder);
        let manifest = bundle.manifest.as_deref();
        let files = manifest.map(|manifest| Assessed { manifest, store, bundle: Some(path) });
        let assessment = Some(&bundle.assessment);
        let signer = Some(bundle.signer);
        let result = self.conclude(audit, assessment, signer, checkpoint.as_ref(), files)?;
        Ok((bundle, result))
    }

    fn read_checkpoint(&self, only: Option<&str>) -> Result<Option<Checkpoint>> {
        Ok(self.checkpoint.as_ref().map(|path| Checkpoint::read(path, only)).transpose()?)
    }

    /// Holds a replay to what the caller asked for.
    fn conclude(
        &self,
        mut audit: Audit,
        assessment: Option<&Assessment>,
        bundle_signer: Option<PublicKey>,
        checkpoint: Option<&Checkpoint>,
        files: Option<Assessed>,
    ) -> Result<Verification> {
        let checkpoint_signer = checkpoint.map(|checkpoint| checkpoint.signer);
        let pinned = !self.public_keys.is_empty();
        for (file, signer) in [("bundle", bundle_signer), ("checkpoint", checkpoint_signer)] {
            if let Some(other) = signer.filter(|key| pinned && !self.public_keys.contains(key)) {
                audit.faults.push(untrusted(file, other));
            }
        }

        let sound = audit.faults.is_empty();
        let verdict = assessment.filter(|_| sound).and_then(|one| one.state.seal());
        let verdict = verdict.map(|seal| seal.verdict);
        if sound && let Some(wanted) = self.require.filter(|wanted| Some(*wanted) != verdict) {
            let found = verdict.map_or("missing, since it is not sealed", Verdict::name);
            let why = format!("{wanted} is required, and the verdict is {found}");
            audit.faults.push(Fault::of_store(why));
        }
        if sound && let Some((folder, files)) = self.subject.as_ref().zip(files) {
            audit.faults.extend(difference(folder, &files)?.map(Fault::of_store));
        }

        // An earlier head of an assessment says nothing of what came after it.
        let vouches = |checkpoint: &Checkpoint| {
            assessment.is_none_or(|one| checkpoint.head_of(&one.id) == Some(one.head))
        };
        Ok(Verification {
            anchored: sound && checkpoint.is_some_and(vouches),
            id: assessment.map(|assessment| assessment.id.clone()),
            verdict,
            programs: assessment
                .filter(|_| sound)
                .map(|it| Program::all(&it.state))
                .unwrap_or_default(),
            signer: bundle_signer.or(checkpoint_signer),
            signer_checked: pinned && sound,
            ..Verification::new(audit)
        })
    }
}

fn untrusted(file: &str, signer: PublicKey) -> Fault {
    Fault::of_store(format!("the {file} was signed by {signer}, which is not a trusted public key"))
}

/// A store's own key, with nothing created or migrated. Only PostgreSQL knows its store's id.
fn key_of(store: &Location) -> Result<Option<PublicKey>> {
    stored_public_key(&store.checked()?.peek_folder()?)
}
