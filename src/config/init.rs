//! A first configuration for a repository.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use assize_analysis::POLICIES;

use crate::{Config, Error, ErrorCode, Location, Result};

const TEMPLATE: &str = include_str!("init.toml");

impl Config {
    /// Writes a commented `assize.toml` into `folder`, and gives its path. It never overwrites.
    /// The file sets nothing, so every policy that applies runs. The store is not used.
    pub fn init(folder: impl AsRef<Path>, _store: impl Into<Location>) -> Result<PathBuf> {
        let lines = POLICIES.iter().map(|it| format!("#   {}: {}.\n", it.id, it.summary));
        let text = TEMPLATE.replace("#   POLICIES\n", &lines.collect::<String>());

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
