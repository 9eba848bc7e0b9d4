//! Whether a folder holds exactly the files that were assessed.

use std::{collections::BTreeSet, os::unix::ffi::OsStrExt, path::Path};

use assize_analysis::{Keep, Source, Tree};
use assize_kernel::{Manifest, counted, path_text};

use crate::{Result, text::display_path};

/// The differing files that a fault names.
const FILES_NAMED: usize = 5;

/// The files that were assessed, and what may lie among them without being one.
pub(super) struct Assessed<'a> {
    pub(super) manifest: &'a Manifest,
    /// The store's folder.
    pub(super) store: &'a Path,
    pub(super) bundle: Option<&'a Path>,
}

/// The name that a manifest of `folder` has for `file`, if that lies inside.
fn name_within(folder: &Path, file: &Path) -> Option<String> {
    let file = file.canonicalize().ok()?;
    let inner = file.strip_prefix(folder.canonicalize().ok()?).ok()?;
    Some(path_text(inner.as_os_str().as_bytes()))
}

/// How the files in `folder` differ from those that were assessed, if they do.
pub(super) fn difference(folder: &Path, files: &Assessed) -> Result<Option<String>> {
    let tree = Tree::open(folder, &Source::Workspace, files.store)?;
    let found = tree.freeze(&|_| Keep::No, &|_, _| Ok(()), &|_| ())?.manifest;
    let assessed = files.manifest;
    let rows = found.rows().iter().chain(assessed.rows());
    let differing = rows.map(|row| &row.path).filter(|path| found.get(path) != assessed.get(path));
    let mut differing: BTreeSet<_> = differing.collect();
    // A bundle that was saved inside the tree is no part of it, unless it replaced a part.
    if let Some(bundle) = files.bundle.and_then(|file| name_within(folder, file))
        && assessed.get(&bundle).is_none()
    {
        differing.remove(&bundle);
    }
    let named: Vec<_> = differing.iter().take(FILES_NAMED).map(|path| display_path(path)).collect();
    Ok((!named.is_empty()).then(|| {
        let folder = folder.display();
        let files = counted(differing.len(), "file");
        let more = if differing.len() > FILES_NAMED { ", …" } else { "" };
        let named = named.join(", ");
        format!("{folder} is not the tree that was assessed: it differs in {files}: {named}{more}")
    }))
}
