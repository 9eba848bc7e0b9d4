//! Signing the head of every stream.

use std::{io::Write, path::PathBuf};

use assize_recovery as recovery;

use crate::{
    Assize, Checkpoint, Permission, Result,
    handle::Outside,
    ops::{Operation, caller::Caller},
};

/// Only the host may ask for it, since it names a file.
struct WriteCheckpoint(PathBuf);

impl Operation for WriteCheckpoint {
    const NEEDS: Permission = Permission::Export;
    type Answer = Checkpoint;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Checkpoint> {
        let Self(path) = self;
        let work = move |assize: &Assize| {
            let key = assize.signing_key()?;
            let write =
                |out: &mut dyn Write| Ok(recovery::write_checkpoint(assize.store(), &key, out)?);
            Ok(Checkpoint {
                streams: Outside(assize.folder()).write_file(&path, false, write)?,
                signer: key.public(),
                path,
            })
        };
        assize.blocking(work).await
    }
}

impl Assize {
    /// Writes the signed head of every stream to a file, which should be kept elsewhere.
    pub async fn checkpoint(&self, path: impl Into<PathBuf>) -> Result<Checkpoint> {
        self.call(WriteCheckpoint(path.into())).await
    }
}
