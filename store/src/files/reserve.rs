//! Room on a store's disk that is set aside, so that the commands which free a full disk can write.

use std::{
    fs::{self, OpenOptions},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

const RESERVE: &str = "locks/reserve";
/// Its bytes, unless that is more than an eighth of the disk.
const LARGEST: u64 = 4 << 20;
/// With fewer bytes free, a write may well fail.
const SHORT: u64 = 64 << 20;

pub fn is_short_of_room(folder: &Path) -> bool {
    fs4::available_space(folder).is_ok_and(|free| free < SHORT)
}

/// Sets the reserve aside if it is gone, unless that would take the last of the room.
pub(crate) fn keep_reserve(folder: &Path) {
    let path = folder.join(RESERVE);
    if path.exists() {
        return;
    }
    let Ok(disk) = fs4::statvfs(folder) else { return };
    let size = LARGEST.min(disk.total_space() / 8);
    if disk.available_space() >= 2 * size
        && let Ok(file) = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)
        && fs4::FileExt::allocate(&file, size).is_err()
    {
        let _ = fs::remove_file(&path);
    }
}

/// Gives the reserve back to a disk that is short of room.
pub fn release_reserve(folder: &Path) {
    if is_short_of_room(folder) {
        let _ = fs::remove_file(folder.join(RESERVE));
    }
}
