//! Audit replay of a store, of one assessment, or of a bundle.

use std::path::{Path, PathBuf};

use assize_recovery::{self as recovery, Assessment, Audit, Bundle, Checkpoint, Fault};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tree::{Assessed, difference};
use crate::{
    Assize, Error, Location, Permission, PublicKey, Result, Verdict, Verification,
    handle::{resolve, stored_public_key},
    ops::{Operation, caller::Caller},
    system::blocking,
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
        if self.id.is_none() && (self.subject.is_some() || self.require.is_some()) {
            let why = "a subject or a verdict can be required only of one assessment or a bundle";
            return Err(Error::invalid(why));
        }
        assize.blocking(move |assize| assize.replay(&self)).await
    }
}

/// Replays an assessment's journal, and derives every conclusion again.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct VerifyAssessment {
    /// The assessment's id.
    pub(crate) id: String,
}

impl Operation for VerifyAssessment {
    const NEEDS: Permission = Permission::Read;
    type Answer = Verification;

    async fn run(self, caller: &Caller) -> Result<Verification> {
        caller.heavy(caller.assize.verify(Verify { id: Some(self.id), ..Verify::default() })).await
    }
}

impl Assize {
    /// Checks every chain and blob, and derives every conclusion again. Faults are a result.
    pub async fn verify(&self, verify: Verify) -> Result<Verification> {
        self.call(verify).await
    }

    fn replay(&self, verify: &Verify) -> Result<Verification> {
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
        let subject = assessment.as_ref().map(|assessment| assessment.state.plan.subject.digest);
        let wanted = subject.filter(|_| verify.subject.is_some() && audit.faults.is_empty());
        let manifest = wanted.map(|digest| store.read(|reader| reader.manifest(&digest)));
        let manifest = manifest.transpose()?;
        let store = self.folder();
        let files = manifest.as_ref().map(|manifest| Assessed { manifest, store, bundle: None });
        verify.conclude(audit, assessment.as_ref(), None, checkpoint.as_ref(), files)
    }

    /// Verifies a bundle, which a key of `verify` must have signed, or with none, this store's own.
    pub(crate) fn read_trusted_bundle(
        &self,
        mut verify: Verify,
        path: &Path,
    ) -> Result<(Bundle, Verification)> {
        if verify.public_keys.is_empty() {
            verify.public_keys.extend(self.own_public_key()?);
        }
        verify.store = Some(self.folder().into());
        verify.read_bundle(path, Signer::Trusted)
    }
}

impl Verify {
    /// Checks a bundle's signature and recomputes its verdict. It needs no store. To meet
    /// `require`, the signer must be one of `public_keys`, or with none, the key of `store`.
    pub async fn bundle(mut self, path: impl Into<PathBuf>) -> Result<Verification> {
        let path = path.into();
        blocking(move || {
            let signer = if self.require.is_some() { Signer::Trusted } else { Signer::Any };
            if signer == Signer::Trusted
                && self.public_keys.is_empty()
                && let Some(store) = &self.store
            {
                self.public_keys.extend(key_of(store)?);
            }
            self.read_bundle(&path, signer).map(|(_, result)| result)
        })
        .await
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
        // Nothing lies under a file, so the bundle's path stands for no store at all.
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
