//! What a disk may hold after a power cut: all that was synced, and any part of the rest.

use std::{
    fs,
    path::{Path, PathBuf},
};

use fastrand::Rng;

use crate::vfs::Call;

/// The unit that a disk writes whole or not at all.
const SECTOR: usize = 512;

/// The database, its log and its rollback journal, as they were before the recorded calls.
pub(crate) struct Disk([(PathBuf, Option<Vec<u8>>); 3]);

impl Disk {
    pub(crate) fn read(folder: &Path) -> Self {
        Self(["assize.db", "assize.db-wal", "assize.db-journal"].map(|name| {
            let path = folder.join(name);
            let bytes = fs::read(&path).ok();
            (path, bytes)
        }))
    }

    /// Rewrites the files as if the power had failed after `calls`. Each unsynced sector,
    /// truncation and deletion is kept with the chance `luck`. Gives how many were dropped.
    pub(crate) fn cut(self, calls: &[(PathBuf, Call)], luck: f64, rng: &mut Rng) -> u64 {
        let last_sync = |wanted: &dyn Fn(&Path) -> bool| {
            calls.iter().rposition(|(path, call)| matches!(call, Call::Sync) && wanted(path))
        };
        // SQLite syncs the folder along with a new log or journal, which settles deletions.
        let folder_synced = last_sync(&|path| !path.ends_with("assize.db"));
        let mut dropped = 0;
        for (file, mut content) in self.0 {
            let synced = last_sync(&|path| path == file);
            for (at, (_, call)) in calls.iter().enumerate().filter(|(_, call)| call.0 == file) {
                let mut kept = |synced| {
                    let kept = Some(at) < synced || rng.f64() < luck;
                    dropped += u64::from(!kept);
                    kept
                };
                match call {
                    Call::Write(offset, bytes) => {
                        let content = content.get_or_insert_default();
                        let (first, rest) =
                            bytes.split_at(bytes.len().min(SECTOR - offset % SECTOR));
                        let mut start = *offset;
                        for part in [first].into_iter().chain(rest.chunks(SECTOR)) {
                            let end = start + part.len();
                            if kept(synced) {
                                content.extend(vec![0; end.saturating_sub(content.len())]);
                                content[start..end].copy_from_slice(part);
                            }
                            start = end;
                        }
                    }
                    Call::Truncate(length) if kept(synced) => {
                        content.get_or_insert_default().resize(*length, 0);
                    }
                    Call::Delete if kept(folder_synced) => content = None,
                    // The name still leads to the old file, which later calls do not touch.
                    Call::Delete if content.is_some() => break,
                    _ => {}
                }
            }
            match content {
                Some(bytes) => fs::write(file, bytes).unwrap(),
                None => _ = fs::remove_file(file),
            }
        }
        dropped
    }
}
