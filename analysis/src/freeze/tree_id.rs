//! The id that git gives a tree. If the index has that of `HEAD`, the commit need not be listed.

use super::{
    commit::{Object, Objects},
    read::git_hasher,
};

/// It bounds the recursion.
const LONGEST_PATH: usize = 4096;

/// Whether `objects` are exactly the files of the tree `id`. A tree that git would now write in
/// another form is not recognised.
pub(super) fn is_tree(objects: &Objects, id: &str) -> bool {
    let files: Vec<_> = objects.iter().map(|(path, object)| (&path[..], object)).collect();
    files.iter().all(|(path, _)| path.len() <= LONGEST_PATH)
        && hash(&files, 0, id).is_some_and(|hash| const_hex::encode(hash) == id)
}

/// `files` are those of one folder, whose path has `start` bytes. Git sorts a folder as if its name
/// ended in `/`, so the order of whole paths is that of its trees.
fn hash(files: &[(&[u8], &Object)], start: usize, like: &str) -> Option<Box<[u8]>> {
    let mut tree = Vec::new();
    for group in files.chunk_by(|a, b| first_name(&a.0[start..]) == first_name(&b.0[start..])) {
        let (path, object) = group[0];
        let name = first_name(&path[start..]);
        let (mode, name, id) = match name.strip_suffix(b"/") {
            Some(folder) => ("40000", folder, hash(group, start + name.len(), like)?),
            None => (object.mode()?, name, const_hex::decode(&object.id).ok()?.into()),
        };
        for part in [mode.as_bytes(), b" ", name, b"\0", &id] {
            tree.extend_from_slice(part);
        }
    }
    let mut hasher = git_hasher("tree", tree.len() as u64, like);
    hasher.update(&tree);
    Some(hasher.finalize())
}

/// With its `/`, if it is a folder's.
fn first_name(path: &[u8]) -> &[u8] {
    path.split_inclusive(|&byte| byte == b'/').next().unwrap_or_default()
}
