//! A first configuration for a repository.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use assize_analysis::{POLICIES, Source, Tree, View};
use assize_kernel::Digest;
use globset::GlobSet;

use crate::{Config, Error, ErrorCode, Location, Result};

const TEMPLATE: &str = include_str!("init.toml");

impl Config {
    /// Writes a commented `assize.toml` into `folder`, which lists the policies that apply there,
    /// and gives its path. It never overwrites. `store` is only left out of the subject.
    pub fn init(folder: impl AsRef<Path>, store: impl Into<Location>) -> Result<PathBuf> {
        let survey =
            Tree::open(folder.as_ref(), &Source::Workspace, store.into().folder())?.survey()?;
        let (exclude, read) = (GlobSet::empty(), |digest: &Digest| survey.read(digest));
        let view =
            View { manifest: &survey.manifest, targets: &[], exclude: &exclude, read: &read };
        let text = TEMPLATE.replace("policies = []\n", &policies(&view));

        let path = folder.as_ref().join("assize.toml");
        match File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())) {
            Ok(()) => Ok(path),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                Err(Error::new(ErrorCode::Conflict, format!("{} exists already", path.display())))
            }
            Err(cause) => Err(Error::file("write", &path, cause)),
        }
    }
}

/// Every policy, commented out unless it applies.
fn policies(view: &View) -> String {
    let mark = |on| if on { "" } else { "# " };
    let entries = POLICIES.iter().map(|policy| {
        let on = policy.applies(view).is_ok();
        format!("  # {}.\n  {}\"{}\",\n", policy.summary, mark(on), policy.id)
    });
    // An empty list would turn off the policies that come to apply later.
    let outer = mark(POLICIES.iter().any(|policy| policy.applies(view).is_ok()));
    format!("{outer}policies = [\n{}{outer}]\n", entries.collect::<String>())
}
