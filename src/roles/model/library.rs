//! The files of a review. A role's tools reach these and no others, and the plan has them only if
//! every provider may receive them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use assize_analysis::secrets;
use assize_kernel::{FileRow, Manifest, Plan, Role};
use assize_recovery::Assessment;

use super::{imports::Modules, provider::credential, source::Source};
use crate::{Assize, Error, Result, stored::manifests::shared_manifest, text::display_path};

/// Gives a frozen file's bytes. It blocks.
pub(super) type Read<'a> = &'a dyn Fn(&FileRow) -> Result<Vec<u8>>;

pub(super) struct Library {
    files: BTreeMap<String, File>,
    /// The paths of the files whose names are shown escaped or redacted.
    renamed: HashMap<String, String>,
    pub(super) modules: Modules,
    credentials: Vec<String>,
}

pub(super) struct File {
    pub(super) row: FileRow,
    /// The name under which a model knows it.
    pub(super) name: String,
    source: OnceLock<Result<Source, &'static str>>,
}

/// The library of the assessment that a run last worked on, so that each file is redacted once.
#[derive(Default)]
pub(crate) struct SharedLibrary(Mutex<Option<(String, Arc<Library>)>>);

impl SharedLibrary {
    /// It blocks.
    pub(super) fn of(&self, assize: &Assize, assessment: &Assessment) -> Result<Arc<Library>> {
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, library)) = held.as_ref().filter(|(id, _)| *id == assessment.id) {
            return Ok(library.clone());
        }
        let plan = &assessment.state.plan;
        let manifest = shared_manifest(assize.store(), plan.subject.digest)?;
        let library = Arc::new(Library::new(plan, &manifest));
        *held = Some((assessment.id.clone(), library.clone()));
        Ok(library)
    }
}

impl Library {
    pub(super) fn new(plan: &Plan, manifest: &Manifest) -> Self {
        let slices = plan.roles.iter().filter_map(Role::model).flat_map(|model| &model.slices);
        let rows: BTreeMap<_, _> =
            slices.filter_map(|slice| Some((&*slice.path, manifest.get(&slice.path)?))).collect();
        let destinations = plan.deep.iter().flat_map(|deep| &deep.destinations);
        let mut library = Self {
            files: BTreeMap::new(),
            renamed: HashMap::new(),
            modules: Modules::new(rows.keys().copied()),
            credentials: destinations.filter_map(|to| credential(to).ok()?).collect(),
        };
        for (path, row) in rows {
            let name = library.clean(&display_path(path));
            if name != path {
                library.renamed.insert(name.clone(), path.into());
            }
            library
                .files
                .insert(path.into(), File { row: row.clone(), name, source: OnceLock::new() });
        }
        library
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &File> {
        self.files.values()
    }

    pub(super) fn file(&self, path: &str) -> Result<&File> {
        self.files.get(path).ok_or_else(|| Error::internal("a file is in no part of the review"))
    }

    /// The file that a model means.
    pub(super) fn named(&self, name: &str) -> Option<&File> {
        let name = name.strip_prefix("./").unwrap_or(name);
        self.files.get(self.renamed.get(name).map_or(name, String::as_str))
    }

    pub(super) fn without_credentials(&self, text: String) -> String {
        secrets::redact_known(text, "credential", &self.credentials)
    }

    /// A text that came from a model or a provider, without its secrets.
    pub(super) fn clean(&self, text: &str) -> String {
        let text = self.without_credentials(text.into());
        secrets::replace(&text, &secrets::in_source("", &text)).into()
    }
}

impl File {
    /// The inner error says why it cannot be shown.
    pub(super) fn source(&self, read: Read) -> Result<Result<&Source, &'static str>> {
        let source = match self.source.get() {
            Some(source) => source,
            None => {
                let source = Source::new(&self.row.path, &read(&self.row)?);
                self.source.get_or_init(|| source)
            }
        };
        Ok(source.as_ref().map_err(|why| *why))
    }

    /// The most bytes of the line that stands above its source.
    pub(super) fn heading_size(&self) -> usize {
        2 * self.name.len() + 32
    }

    /// Its source, if some of it has been shown.
    pub(super) fn shown(&self) -> Option<&Source> {
        self.source.get()?.as_ref().ok()
    }
}
