//! What attempts leave outside the journal: processes, and private copies of the subject.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use assize_kernel::AttemptId;
use assize_store::migrations::IoContext;

use crate::{Assessment, Error, Ledger, process};

/// The store's folder for the copies.
pub(crate) const WORK: &str = "work";

impl Ledger {
    /// Where an attempt's private copy of the subject belongs.
    pub fn copy_folder(&self, id: &str, attempt: AttemptId) -> PathBuf {
        self.copies(id).join(attempt.to_string())
    }

    fn copies(&self, id: &str) -> PathBuf {
        self.store().folder().join(WORK).join(id)
    }

    /// Stops the processes of attempts that have ended, or of all once cancellation was
    /// requested, and removes the ended ones' copies. It blocks.
    pub fn sweep(&self, id: &str) -> Result<(), Error> {
        let (assessment, mut processes) = self
            .store()
            .read(|reader| Ok::<_, Error>((self.load(reader, id)?, reader.processes(id)?)))?;
        let state = &assessment.state;
        let running = |id: AttemptId| state.attempts.get(id.0).is_some_and(|a| a.is_running());
        processes.retain(|(attempt, _)| state.cancel_requested || !running(*attempt));

        let workers = processes.iter().filter_map(|(attempt, leader)| {
            Some(process::Worker::recorded(leader.clone(), state.attempts.get(attempt.0)?.fence))
        });
        process::stop(workers.collect()).at(Path::new("/proc"))?;
        if !processes.is_empty() {
            let id = id.to_owned();
            let forget = self.store().write(move |writer| {
                processes.iter().try_for_each(|(attempt, _)| writer.forget_process(&id, *attempt))
            });
            forget.wait()?;
        }
        self.remove_copies(&assessment);
        Ok(())
    }

    /// Whether [`remove_copies`](Self::remove_copies) could find anything.
    pub fn has_copies(&self, id: &str) -> bool {
        self.copies(id).exists()
    }

    /// Removes the copies of the attempts that have ended. What is in the way is only logged.
    pub fn remove_copies(&self, assessment: &Assessment) {
        let (copies, state) = (self.copies(&assessment.id), &assessment.state);
        for entry in fs::read_dir(&copies).into_iter().flatten().flatten() {
            let path = entry.path();
            let id = path.file_prefix().and_then(|name| name.to_str()?.parse::<AttemptId>().ok());
            let ended = id.and_then(|id| state.attempts.get(id.0)).is_some_and(|a| !a.is_running());
            if ended
                && let Err(error) = remove_copy(&path)
                && path.exists()
            {
                tracing::warn!(path = %path.display(), %error, "cannot remove a worker's copy");
            }
        }
        if state.is_final() {
            let _ = fs::remove_dir(copies);
        }
    }
}

/// Build tools leave read-only folders behind, which must be opened up before they can go.
pub fn remove_copy(copy: &Path) -> io::Result<()> {
    match fs::remove_dir_all(copy) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
        result => return result,
    }
    let mut paths = vec![copy.to_owned()];
    while let Some(path) = paths.pop() {
        if path.symlink_metadata()?.is_dir() {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
            paths.extend(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
        }
    }
    fs::remove_dir_all(copy)
}
