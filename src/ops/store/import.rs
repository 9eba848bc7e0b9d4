//! Adding the assessment of a bundle or a transfer file to the store.

use std::path::{Path, PathBuf};

use assize_recovery::Transfer;
use assize_store::Scope;

use crate::{
    Assize, Error, Imported, Permission, Result, Verify,
    error::Advice,
    ops::{Operation, caller::Caller},
};

/// Only the host may ask for it, since it names files.
struct Import {
    path: PathBuf,
    verify: Verify,
}

impl Operation for Import {
    const NEEDS: Permission = Permission::Admin;
    type Answer = Imported;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Imported> {
        let Self { path, mut verify } = self;
        if verify.config.is_some() || verify.rerun {
            return Err(Error::invalid(
                "an import checks no configuration, and runs nothing again",
            ));
        }
        if verify.public_keys.is_empty() {
            verify.public_keys.extend(assize.blocking(Assize::own_public_key).await?);
        }
        let file = path.clone();
        match assize.blocking(move |_| Ok(Transfer::read(&file)?)).await? {
            Some(transfer) => take_up(assize, transfer, &verify, &path).await,
            None => assize.blocking(move |assize| add_bundle(assize, verify, &path)).await,
        }
    }
}

fn add_bundle(assize: &Assize, verify: Verify, path: &Path) -> Result<Imported> {
    let (bundle, result) = assize.read_trusted_bundle(verify, path)?;
    if let Some(fault) = result.faults.first() {
        let why = format!("{} does not verify: {}", path.display(), fault.message);
        return Err(Error::invalid(why));
    }
    Ok(Imported {
        added: bundle.import(assize.store(), path, assize.actor.clone())?,
        id: bundle.assessment.id,
        verdict: result.verdict,
        signer: bundle.signer,
        signer_checked: result.signer_checked,
    })
}

/// A resume will run the programs in it, so its signer must be trusted.
async fn take_up(
    assize: &Assize,
    transfer: Transfer,
    verify: &Verify,
    path: &Path,
) -> Result<Imported> {
    let Transfer { id, signer, .. } = transfer.clone();
    if !verify.public_keys.contains(&signer) {
        let why =
            format!("{} was signed by {signer}, which is not a trusted public key", path.display());
        return Err(Error::invalid(why).advising(Advice::TrustSigner));
    }
    if verify.require.is_some() || verify.subject.is_some() || verify.checkpoint.is_some() {
        return Err(Error::invalid("a transfer is checked only for its signer and its journal"));
    }
    let actor = assize.actor.clone();
    let written =
        assize.ledger.write(Scope::blobs(), move |session| transfer.import(session, &actor));
    Ok(Imported { id, added: written.await?, verdict: None, signer, signer_checked: true })
}

impl Assize {
    /// Adds a bundle's assessment to the store, if the bundle passes `verify`. From a transfer file
    /// it takes the work up, so that it can be resumed. The signer must be one of the keys of
    /// `verify`, or with none, this store's own.
    pub async fn import(&self, bundle: impl Into<PathBuf>, verify: Verify) -> Result<Imported> {
        self.call(Import { path: bundle.into(), verify }).await
    }
}
