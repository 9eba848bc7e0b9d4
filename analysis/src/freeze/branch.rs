//! A registered repository's own branch: which it is, where it stands, and fetching it.

use std::{fs::File, path::Path, time::Duration};

use super::{FreezeError, git::Repository, repository_around};

const LOCAL: &str = "refs/heads/";
const FETCHED: &str = "refs/remotes/origin/";
const LONGEST_FETCH: Duration = Duration::from_secs(10 * 60);

/// The newest commit of a branch.
#[derive(Clone, Debug)]
pub struct Tip {
    /// The full name, which no tag can shadow.
    pub reference: String,
    pub commit: String,
}

/// The branch that is checked out around `path`, if there is one.
pub fn branch(path: &Path) -> Result<Option<String>, FreezeError> {
    repository_around(path)?.map_or(Ok(None), |repository| repository.branch())
}

/// A revision as people name it, without the part of a full name that [`Tip`] adds.
pub fn short_name(revision: &str) -> &str {
    [LOCAL, FETCHED].iter().find_map(|prefix| revision.strip_prefix(prefix)).unwrap_or(revision)
}

/// The tip of `branch`, here or as it was last `fetched`. With no name, it is that of origin's
/// default branch, `main`, `master` or `HEAD`, whichever is found first. `None` if there is no such
/// branch, or it does not have the folder.
pub fn tip(path: &Path, branch: Option<&str>, fetched: bool) -> Result<Option<Tip>, FreezeError> {
    let Some(repository) = repository_around(path)? else { return Ok(None) };
    let prefix = if fetched { FETCHED } else { LOCAL };
    let references = match branch {
        Some(name) => vec![format!("{prefix}{name}")],
        None => {
            let default = repository.target_of(&format!("{FETCHED}HEAD"))?;
            let names = default.iter().map(|it| short_name(it)).chain(["main", "master"]);
            names.map(|name| format!("{prefix}{name}")).chain(["HEAD".into()]).collect()
        }
    };
    for reference in references {
        if let Some(commit) = repository.resolve(&reference)? {
            let has_folder = repository.has_subject(&commit)?;
            return Ok(has_folder.then_some(Tip { reference, commit }));
        }
    }
    Ok(None)
}

/// Brings `branch` from `origin`, with whatever else the clone is set to fetch. The files on disk
/// stay as they are.
pub fn fetch(path: &Path, branch: &str) -> Result<(), FreezeError> {
    let absent = || FreezeError::Invalid(format!("{} is no git repository", path.display()));
    let repository = repository_around(path)?.ok_or_else(absent)?;
    // Of two fetches at once, one would fail on the other's lock of a reference.
    let _turn = lock(&repository)?;
    let refspec = format!("remote.origin.fetch=+{LOCAL}{branch}:{FETCHED}{branch}");
    let options = ["--quiet", "--prune", "--no-recurse-submodules", "--no-write-fetch-head"];
    let args = [&["-c", &refspec, "fetch"][..], &options, &["origin"]].concat();
    repository.run_with_network(&args, LONGEST_FETCH)
}

fn lock(repository: &Repository) -> Result<File, FreezeError> {
    let locked = File::open(&repository.top).and_then(|folder| folder.lock().map(|()| folder));
    locked.map_err(|cause| FreezeError::Io { action: "lock", path: repository.top.clone(), cause })
}
