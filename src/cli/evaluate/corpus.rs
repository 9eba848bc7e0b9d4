//! The planted flaws, and the two trees that are made of them.

use std::{collections::BTreeMap, fs, path::Path};

use serde::Deserialize;

use crate::{Error, Finding, Result};

#[derive(Deserialize)]
pub(super) struct Corpus {
    #[serde(rename = "flaw")]
    pub(super) flaws: Vec<Flaw>,
    files: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub(super) struct Flaw {
    pub(super) name: String,
    weaknesses: Vec<String>,
    trail: Vec<Step>,
    fix: Fix,
}

#[derive(Deserialize)]
struct Step {
    file: String,
}

#[derive(Deserialize)]
struct Fix {
    from: String,
    to: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Twin {
    Flawed,
    Fixed,
}

impl Corpus {
    pub(super) fn new() -> Result<Self> {
        toml::from_str(include_str!("corpus.toml")).map_err(Error::internal)
    }

    pub(super) fn write(&self, twin: Twin, folder: &Path) -> Result<()> {
        for (name, text) in &self.files {
            let fixes = self.flaws.iter().filter(|_| twin == Twin::Fixed).map(|flaw| &flaw.fix);
            let text = fixes.fold(text.clone(), |text, fix| text.replace(&fix.from, &fix.to));
            let path = folder.join(name);
            let written = fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| fs::write(&path, text));
            written.map_err(|cause| Error::file("write", &path, cause))?;
        }
        Ok(())
    }
}

impl Flaw {
    pub(super) fn is(&self, finding: &Finding) -> bool {
        finding.weakness.as_ref().is_some_and(|weakness| self.weaknesses.contains(weakness))
            && self.trail.iter().any(|step| finding.path.as_ref() == Some(&step.file))
    }
}
