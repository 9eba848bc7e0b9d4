//! A tree that was frozen on another host, and whose files lie in a folder under their digests.

use std::{fs, path::PathBuf};

use assize_kernel::{Digest, FileRow, Manifest, path_bytes};

use super::{FreezeError, Frozen, Output, read::Content};

/// Everything but the files' bytes is the sender's word.
#[derive(Clone, Debug)]
pub struct Given {
    pub manifest: Manifest,
    pub folder: PathBuf,
    /// The frozen commit, or a work tree's `HEAD`.
    pub commit: Option<String>,
    /// Whether it is that commit's tree, and no work tree.
    pub is_commit: bool,
    pub branch: Option<String>,
    pub dirty: bool,
}

impl Given {
    pub(super) fn freeze(&self, output: &Output) -> Result<Frozen, FreezeError> {
        let mut rows = Vec::new();
        for row in self.manifest.rows() {
            let path = path_bytes(&row.path);
            let bytes = output.wants(&path, row.size)?.then(|| self.read(row)).transpose()?;
            let content = Content { size: row.size, digest: row.digest, bytes, is_blob: false };
            rows.push(output.add(&path, row.kind, content)?);
        }
        Ok(Frozen::new(rows, self.commit.clone(), self.dirty))
    }

    fn read(&self, row: &FileRow) -> Result<Vec<u8>, FreezeError> {
        let file = self.folder.join(row.digest.to_string());
        let bytes = fs::read(&file).map_err(|cause| FreezeError::unreadable(&file, cause))?;
        if Digest::of(&bytes) != row.digest {
            // Without it, the next upload is asked for the file again.
            let _ = fs::remove_file(file);
            return Err(FreezeError::Changing(format!("the copy of {} is damaged", row.path)));
        }
        Ok(bytes)
    }

    pub(super) fn only(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Self {
        let rows = self.manifest.rows().iter().filter(|row| is_wanted(&path_bytes(&row.path)));
        Self { manifest: Manifest::new(rows.cloned().collect()), ..self.clone() }
    }
}
