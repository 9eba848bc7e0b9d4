//! Audit replay of a store, of one assessment, or of a bundle.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use assize_analysis::{Keep, Source, Tree};
use assize_kernel::{Manifest, counted};
use assize_recovery::{self as recovery, Assessment, Audit, Bundle, Checkpoint, Fault};

use super::{blocking, resolve};
use crate::{Assize, Error, PublicKey, Result, Verdict, Verification, view::shown_path};

/// The differing files that a fault names.
const FILES_NAMED: usize = 5;

/// What to verify, and what to hold it to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verify {
    /// One assessment. If `None`, the whole store, or whichever a bundle holds.
    pub id: Option<String>,
    /// A checkpoint that the journal must still extend.
    pub checkpoint: Option<PathBuf>,
    /// The keys that may have signed the bundle and the checkpoint. If empty, any key.
    pub public_keys: Vec<PublicKey>,
    /// A folder that must hold exactly the files that were assessed.
    pub subject: Option<PathBuf>,
    /// The verdict that replay must give.
    pub require: Option<Verdict>,
}

impl Assize {
    /// Checks every chain and blob, and derives every conclusion again. Faults are a result.
    pub async fn verify(&self, verify: Verify) -> Result<Verification> {
        if verify.checkpoint.is_none() && !verify.public_keys.is_empty() {
            let why = "a public key checks a bundle or a checkpoint, and neither was given";
            return Err(Error::invalid(why));
        }
        if verify.id.is_none() && (verify.subject.is_some() || verify.require.is_some()) {
            let why = "a subject or a verdict can be required only of one assessment or a bundle";
            return Err(Error::invalid(why));
        }
        self.blocking(move |this| this.replay(&verify)).await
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
        let tree = manifest.as_ref().map(|manifest| (manifest, self.folder()));
        verify.conclude(audit, assessment.as_ref(), None, checkpoint.as_ref(), tree)
    }
}

impl Verify {
    /// Checks a bundle's signature and recomputes its verdict. It needs no store.
    pub async fn bundle(self, path: impl Into<PathBuf>) -> Result<Verification> {
        let path = path.into();
        blocking(move || self.read_bundle(&path).map(|(_, result)| result)).await
    }

    pub(super) fn read_bundle(&self, path: &Path) -> Result<(Bundle, Verification)> {
        let id = Bundle::id(path)?;
        if self.id.as_ref().is_some_and(|wanted| !id.starts_with(wanted)) {
            return Err(Error::invalid(format!("{} holds assessment {id}", path.display())));
        }
        let checkpoint = self.read_checkpoint(Some(&id))?;
        let mut bundle = Bundle::read(path, checkpoint.as_ref())?;
        let audit = std::mem::take(&mut bundle.audit);
        // A bundle that was saved inside the tree is no part of it.
        let tree = bundle.manifest.as_deref().map(|manifest| (manifest, path));
        let (assessment, signer) = (Some(&bundle.assessment), Some(bundle.signer));
        let result = self.conclude(audit, assessment, signer, checkpoint.as_ref(), tree)?;
        Ok((bundle, result))
    }

    fn read_checkpoint(&self, only: Option<&str>) -> Result<Option<Checkpoint>> {
        Ok(self.checkpoint.as_ref().map(|path| Checkpoint::read(path, only)).transpose()?)
    }

    /// Holds a replay to what the caller asked for. `tree` is the manifest, and a path that
    /// is left out of the folder that is compared with it.
    fn conclude(
        &self,
        mut audit: Audit,
        assessment: Option<&Assessment>,
        bundle_signer: Option<PublicKey>,
        checkpoint: Option<&Checkpoint>,
        tree: Option<(&Manifest, &Path)>,
    ) -> Result<Verification> {
        let checkpoint_signer = checkpoint.map(|checkpoint| checkpoint.signer);
        let pinned = !self.public_keys.is_empty();
        for (file, signer) in [("bundle", bundle_signer), ("checkpoint", checkpoint_signer)] {
            if let Some(other) = signer.filter(|key| pinned && !self.public_keys.contains(key)) {
                let why =
                    format!("the {file} was signed by {other}, and not by a key that you gave");
                audit.faults.push(Fault::of_store(why));
            }
        }

        let sound = audit.faults.is_empty();
        let verdict = assessment.filter(|_| sound).and_then(|one| one.state.seal.as_ref());
        let verdict = verdict.map(|seal| seal.verdict);
        if sound && let Some(wanted) = self.require.filter(|wanted| Some(*wanted) != verdict) {
            let found = verdict.map_or("missing, since it is not sealed", Verdict::name);
            let why = format!("{wanted} is required, and the verdict is {found}");
            audit.faults.push(Fault::of_store(why));
        }
        if sound && let Some((folder, (manifest, left_out))) = self.subject.as_ref().zip(tree) {
            audit.faults.extend(difference(folder, manifest, left_out)?.map(Fault::of_store));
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

/// How the files in `folder` differ from those that were assessed, if they do.
fn difference(folder: &Path, assessed: &Manifest, left_out: &Path) -> Result<Option<String>> {
    let tree = Tree::open(folder, &Source::Workspace, left_out)?;
    let found = tree.freeze(&|_| Keep::No, &|_, _| Ok(()), &|_| ())?.manifest;
    let rows = found.rows().iter().chain(assessed.rows());
    let differing = rows.map(|row| &row.path).filter(|path| found.get(path) != assessed.get(path));
    let differing: BTreeSet<_> = differing.collect();
    let named: Vec<_> = differing.iter().take(FILES_NAMED).map(|path| shown_path(path)).collect();
    Ok((!named.is_empty()).then(|| {
        let (folder, files) = (folder.display(), counted(differing.len(), "file"));
        let (more, named) =
            (if differing.len() > FILES_NAMED { ", …" } else { "" }, named.join(", "));
        format!("{folder} is not the tree that was assessed: it differs in {files}: {named}{more}")
    }))
}
