//! Adding a bundle's assessment to the store.

use std::path::PathBuf;

use crate::{
    Assize, Error, Imported, Permission, Result, Verify,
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
        let Self { path, verify } = self;
        let work = move |assize: &Assize| {
            let (bundle, result) = assize.read_trusted_bundle(verify, &path)?;
            if let Some(fault) = result.faults.first() {
                let why = format!("{} does not verify: {}", path.display(), fault.message);
                return Err(Error::invalid(why));
            }
            Ok(Imported {
                added: bundle.import(assize.store(), &path, assize.actor.clone())?,
                id: bundle.assessment.id,
                verdict: result.verdict,
                signer: bundle.signer,
                signer_checked: result.signer_checked,
            })
        };
        assize.blocking(work).await
    }
}

impl Assize {
    /// Adds a bundle's assessment to the store, if the bundle passes `verify`. Its signer must be
    /// one of the keys given there, or with none, this store's own.
    pub async fn import(&self, bundle: impl Into<PathBuf>, verify: Verify) -> Result<Imported> {
        self.call(Import { path: bundle.into(), verify }).await
    }
}
