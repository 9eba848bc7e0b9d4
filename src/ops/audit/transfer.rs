//! Handing an unfinished assessment over, and writing the file from which another store goes on.

use std::{io::Write, path::PathBuf};

use assize_kernel::{Command, Refusal};
use assize_recovery as recovery;

use crate::{Assize, Error, ErrorCode, Permission, Result, handle::Outside};

/// Ends the work on an assessment here, and on a base that it waits for. It can be repeated.
/// `path` is the file that will be written, if there is one.
pub(super) async fn hand_over(assize: &Assize, id: &str, path: Option<PathBuf>) -> Result<()> {
    assize.require(Permission::Disclose)?;
    assize.require(Permission::Cancel)?;
    // A mistyped path, or a missing key, should not stop a run.
    assize
        .blocking(move |assize| {
            let is_no_stream = |path: &PathBuf| path.is_file() || path.is_dir() || !path.exists();
            path.filter(is_no_stream)
                .map(|path| Outside(assize.folder()).stage(&path))
                .transpose()?;
            assize.signing_key()
        })
        .await?;
    if assize.load(id).await?.state.is_final() {
        let why = "only an unfinished assessment can be transferred";
        return Err(Error::new(ErrorCode::Conflict, why).with_hint("a sealed one has a bundle"));
    }
    let base = assize.open_base(id).await?;
    assize.command(id, assize.request(Command::HandOver)).await?;
    assize.sweep(id).await?;
    let Some(base) = base else { return Ok(()) };
    match assize.command(&base, assize.request(Command::HandOver)).await {
        // It has ended meanwhile.
        Err(error) if matches!(error.refusal(), Some(Refusal::WrongStatus(_))) => Ok(()),
        Err(error) => Err(error.into()),
        Ok(_) => assize.sweep(&base).await,
    }
}

/// It blocks.
pub(super) fn write(assize: &Assize, id: &str, out: &mut dyn Write) -> Result<()> {
    let (audit, assessment) = recovery::verify_assessment(assize.store(), id)?;
    if let Some(fault) = audit.faults.first() {
        return Err(assize_store::Error::corrupt(fault.to_string()).into());
    }
    Ok(recovery::write_transfer(assize.store(), &assessment, &assize.signing_key()?, out)?)
}
