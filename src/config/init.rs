//! A first configuration for a repository.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use assize_analysis::{Keep, POLICIES, Source, Tree};
use globset::GlobSet;

use crate::{Config, Error, ErrorCode, Location, Result, presets};

const TEMPLATE: &str = include_str!("init.toml");

impl Config {
    /// Writes a commented `assize.toml` into `folder`, and gives its path. It never overwrites.
    /// Every policy that applies runs. The file lists the scanners that fit the folder's files,
    /// and turns on those that are installed. The store is not opened.
    pub fn init(folder: impl AsRef<Path>, store: impl Into<Location>) -> Result<PathBuf> {
        let lines = POLICIES.iter().map(|it| format!("#   {}: {}.\n", it.id, it.summary));
        let mut text = TEMPLATE.replace("#   POLICIES\n", &lines.collect::<String>());
        text += &scanners(folder.as_ref(), &store.into())?;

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

/// A role for each preset that has something to scan. It is a comment if its tool is missing.
fn scanners(folder: &Path, store: &Location) -> Result<String> {
    let tree = Tree::open(folder, &Source::Workspace, store.folder())?;
    let files = tree.freeze(&|_| Keep::No, &|_, _| Ok(()), &|_| ())?.manifest;
    let mut text = String::new();
    for preset in presets::all() {
        let presets::Preset { name, summary, install, .. } = preset;
        let role = preset.role(name, &[], false);
        if presets::idle(&role, &files, &GlobSet::empty())?.is_some() {
            continue;
        }
        let is_offline = role.program.is_some_and(|program| program.offline);
        let network = if is_offline { "" } else { " It needs the network." };
        text += &format!("\n# Scanner: {name}. {summary}.{network}\n");
        if which::which(preset.program()).is_ok() {
            text += &format!("[[role]]\nuses = \"{name}\"\n");
        } else {
            text += &format!("# To install it: {install}\n# [[role]]\n# uses = \"{name}\"\n");
        }
        if let Some(cache) = &preset.cache {
            text += &format!("# write = [\"{cache}\"]  # keeps its database between runs\n");
        }
    }
    Ok(text)
}
