//! A tree of folders, and what a power cut may leave of it. A file's bytes are safe once the file
//! was synced, and a name once its folder was. Any part of the rest may be lost, in any order.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use fastrand::Rng;

/// The unit that a disk writes whole or not at all.
const SECTOR: usize = 512;
const ROOT: usize = 0;

/// SQLite maps its index of the log into memory, and makes it again after a crash. The reserve
/// holds nothing.
pub(super) fn is_modelled(path: &Path) -> bool {
    !path.to_string_lossy().ends_with("-shm") && !path.ends_with("locks/reserve")
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub(super) folder: usize,
    pub(super) name: OsString,
}

/// Files and folders go by number, since a rename does not change what is safe of them.
pub(super) enum Effect {
    Write(usize, usize, Vec<u8>),
    Resize(usize, usize),
    Link(Name, usize),
    Unlink(Name),
    /// It is kept whole or not at all, and is safe once the folder of `to` was synced.
    Rename {
        from: Name,
        to: Name,
        node: usize,
    },
    Sync(usize),
    /// The command said that it was done.
    Answer,
}

/// The chances that an unsynced change is kept.
#[derive(Clone, Copy, Debug)]
pub(super) struct Luck {
    pub(super) names: f64,
    pub(super) sectors: f64,
}

/// Each path with its bytes, or with `None` if it is a folder.
pub(super) type Files = BTreeMap<PathBuf, Option<Vec<u8>>>;

#[derive(Clone, Default)]
pub(super) struct Disk {
    names: BTreeMap<Name, usize>,
    bytes: BTreeMap<usize, Vec<u8>>,
    last_node: usize,
}

/// Even numbers are folders, so that a disk knows the kind of a node that another one made.
pub(super) fn is_folder(node: usize) -> bool {
    node.is_multiple_of(2)
}

impl Disk {
    pub(super) fn read(root: &Path) -> Self {
        let (mut disk, mut folders) = (Self::default(), vec![(ROOT, root.to_owned())]);
        while let Some((folder, path)) = folders.pop() {
            let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
            for path in entries.filter(|path| is_modelled(path)) {
                let name = Name { folder, name: path.file_name().unwrap().into() };
                let node = if path.is_dir() { disk.new_folder() } else { disk.new_file() };
                disk.names.insert(name, node);
                if is_folder(node) {
                    folders.push((node, path));
                } else {
                    disk.bytes.insert(node, fs::read(path).unwrap());
                }
            }
        }
        disk
    }

    pub(super) fn new_folder(&mut self) -> usize {
        self.last_node += 2;
        self.last_node
    }

    pub(super) fn new_file(&mut self) -> usize {
        self.new_folder() + 1
    }

    pub(super) fn find(&self, name: &Name) -> Option<usize> {
        self.names.get(name).copied()
    }

    pub(super) fn resolve(&self, path: &Path) -> Option<usize> {
        path.iter().try_fold(ROOT, |folder, name| self.find(&Name { folder, name: name.into() }))
    }

    pub(super) fn bytes(&self, file: usize) -> &[u8] {
        self.bytes.get(&file).map_or(&[], Vec::as_slice)
    }

    pub(super) fn apply(&mut self, effect: &Effect) {
        match effect {
            Effect::Write(file, offset, bytes) => self.write(*file, *offset, bytes),
            Effect::Resize(file, size) => self.bytes.entry(*file).or_default().resize(*size, 0),
            Effect::Link(name, node) => _ = self.names.insert(name.clone(), *node),
            Effect::Unlink(name) => _ = self.names.remove(name),
            Effect::Rename { from, to, node } => {
                self.names.remove(from);
                self.names.insert(to.clone(), *node);
            }
            Effect::Sync(_) | Effect::Answer => {}
        }
    }

    fn write(&mut self, file: usize, offset: usize, bytes: &[u8]) {
        let (content, end) = (self.bytes.entry(file).or_default(), offset + bytes.len());
        content.extend(vec![0; end.saturating_sub(content.len())]);
        content[offset..end].copy_from_slice(bytes);
    }

    /// What is left if the power fails after `effects`.
    pub(super) fn cut(mut self, effects: &[Effect], luck: Luck, rng: &mut Rng) -> Files {
        let mut synced = BTreeSet::new();
        let mut kept = Vec::new();
        for effect in effects.iter().rev() {
            let (node, luck) = match effect {
                Effect::Write(file, ..) | Effect::Resize(file, _) => (file, luck.sectors),
                Effect::Link(name, _) | Effect::Unlink(name) | Effect::Rename { to: name, .. } => {
                    (&name.folder, luck.names)
                }
                Effect::Sync(node) => {
                    synced.insert(node);
                    continue;
                }
                Effect::Answer => continue,
            };
            kept.push((effect, if synced.contains(node) { 1.0 } else { luck }));
        }
        for (effect, chance) in kept.into_iter().rev() {
            if let Effect::Write(file, offset, bytes) = effect {
                let (first, rest) = bytes.split_at(bytes.len().min(SECTOR - offset % SECTOR));
                let mut start = *offset;
                for part in [first].into_iter().chain(rest.chunks(SECTOR)) {
                    if rng.f64() < chance {
                        self.write(*file, start, part);
                    }
                    start += part.len();
                }
            } else if rng.f64() < chance {
                self.apply(effect);
            }
        }
        self.files()
    }

    /// All that can be reached from the root.
    pub(super) fn files(&self) -> Files {
        let (mut files, mut folders) = (Files::new(), vec![(ROOT, PathBuf::new())]);
        while let Some((folder, path)) = folders.pop() {
            for (name, &node) in self.names.iter().filter(|(name, _)| name.folder == folder) {
                let path = path.join(&name.name);
                if is_folder(node) {
                    files.insert(path.clone(), None);
                    folders.push((node, path));
                } else {
                    files.insert(path, Some(self.bytes(node).to_vec()));
                }
            }
        }
        files
    }
}

/// Puts `files` in place of all that is under `root`.
pub(super) fn replace(root: &Path, files: &Files) {
    fs::remove_dir_all(root).unwrap();
    fs::create_dir(root).unwrap();
    for (path, bytes) in files {
        match bytes {
            Some(bytes) => fs::write(root.join(path), bytes).unwrap(),
            None => fs::create_dir(root.join(path)).unwrap(),
        }
    }
}
