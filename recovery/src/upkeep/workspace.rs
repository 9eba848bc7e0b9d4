//! What attempts leave outside the journal: processes, copies of the subject, and kept results.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use assize_kernel::{Attempt, AttemptId, State};
use assize_store::{files, migrations::IoContext};

use super::process;
use crate::{
    Error,
    ledger::{Assessment, Ledger, is_assessment},
    linux,
};

/// The store's folder for the copies.
pub(crate) const WORK: &str = "work";
/// How the name of a file ends that holds finished work, until the journal has it.
const KEPT: &str = "kept";
/// How the name of a folder ends that holds an attempt's program and home.
const PRIVATE: &str = "own";
/// In that folder, a link to the attempt's folder among the system's temporary files.
pub const TEMP_LINK: &str = "temp";

impl Ledger {
    /// Where an attempt's private copy of the subject belongs.
    pub fn copy_folder(&self, id: &str, attempt: AttemptId) -> PathBuf {
        self.copies(id).join(attempt.to_string())
    }

    /// Where an attempt's command has its program and its home.
    pub fn private_folder(&self, id: &str, attempt: AttemptId) -> PathBuf {
        self.copy_folder(id, attempt).with_extension(PRIVATE)
    }

    /// Where an attempt keeps a finished piece of work. After a restore its id may be given out
    /// again, and its fence is not.
    pub fn kept_file(&self, id: &str, attempt: &Attempt, name: &str) -> PathBuf {
        self.copies(id).join(format!("{}.{:.16}.{name}.{KEPT}", attempt.id, attempt.fence))
    }

    fn copies(&self, id: &str) -> PathBuf {
        self.store().folder().join(WORK).join(id)
    }

    /// Stops the processes of attempts that can no longer count, and removes their copies. It blocks.
    pub fn sweep(&self, id: &str) -> Result<(), Error> {
        let stopped = self.clear(id)?;
        if !stopped.is_empty() {
            let id = id.to_owned();
            let forget = self.store().write(move |writer| {
                stopped.iter().try_for_each(|&attempt| writer.forget_process(&id, attempt))
            });
            forget.wait()?;
        }
        Ok(())
    }

    /// On a disk that is short of room, clears up after every dead runner. It needs no room itself.
    pub fn make_room(&self) {
        let folder = self.store().folder();
        if !files::is_short_of_room(folder) {
            return;
        }
        for entry in fs::read_dir(folder.join(WORK)).into_iter().flatten().flatten() {
            if let Some(id) = entry.file_name().to_str().filter(|name| is_assessment(name))
                && let Err(error) = self.clear(id)
            {
                tracing::debug!(assessment = id, %error, "cannot clear up");
            }
        }
    }

    /// The part of a sweep that writes nothing. It gives the attempts whose processes it stopped.
    fn clear(&self, id: &str) -> Result<Vec<AttemptId>, Error> {
        let (assessment, mut processes) = self
            .store()
            .read(|reader| Ok::<_, Error>((self.load(reader, id)?, reader.processes(id)?)))?;
        let state = &assessment.state;
        let orphans = self.orphans(&assessment)?;
        processes.retain(|(attempt, _)| {
            state.is_cancel_requested() || !is_running(state, *attempt) || orphans.contains(attempt)
        });

        let workers = processes.iter().filter_map(|(attempt, leader)| {
            Some(process::Worker::recorded(leader.clone(), state.attempts.get(attempt.0)?.fence))
        });
        process::stop(workers.collect()).at(Path::new(linux::PROCESSES))?;
        self.remove_files(&assessment, &orphans);
        if state.is_final() {
            self.store().forget_owner(id, state.generation);
        }
        Ok(processes.into_iter().map(|(attempt, _)| attempt).collect())
    }

    /// The attempts that a runner left running on this host when it died.
    fn orphans(&self, assessment: &Assessment) -> Result<Vec<AttemptId>, Error> {
        let Assessment { id, state, .. } = assessment;
        let local = state.running().filter(|attempt| attempt.generation.is_some());
        let here: Vec<_> =
            local.map(|it| it.id).filter(|&it| self.copy_folder(id, it).exists()).collect();
        if here.is_empty() || self.store().runs_here(id, state.generation)? {
            return Ok(vec![]);
        }
        Ok(here)
    }

    /// Whether [`remove_copies`](Self::remove_copies) could find anything.
    pub fn has_copies(&self, id: &str) -> bool {
        self.copies(id).exists()
    }

    /// Removes the copies of the attempts that have ended. What is in the way is only logged.
    pub fn remove_copies(&self, assessment: &Assessment) {
        self.remove_files(assessment, &[]);
    }

    fn remove_files(&self, assessment: &Assessment, orphans: &[AttemptId]) {
        let copies = self.copies(&assessment.id);
        let state = &assessment.state;
        for entry in fs::read_dir(&copies).into_iter().flatten().flatten() {
            let path = entry.path();
            let id = path.file_prefix().and_then(|name| name.to_str()?.parse::<AttemptId>().ok());
            let Some(attempt) = id.and_then(|id| state.attempts.get(id.0)) else { continue };
            let removed = if path.extension().is_some_and(|end| end == KEPT) {
                let may_serve = attempt.is_running() || state.may_serve(attempt);
                if may_serve { Ok(()) } else { fs::remove_file(&path) }
            } else if attempt.is_running() && !orphans.contains(&attempt.id) {
                Ok(())
            } else if path.extension().is_some_and(|end| end == PRIVATE) {
                // Only a runner that died leaves its temporary folder behind.
                let _ = fs::read_link(path.join(TEMP_LINK)).and_then(|temp| remove_copy(&temp));
                remove_copy(&path)
            } else {
                remove_copy(&path)
            };
            if let Err(error) = removed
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

fn is_running(state: &State, id: AttemptId) -> bool {
    state.attempts.get(id.0).is_some_and(Attempt::is_running)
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
