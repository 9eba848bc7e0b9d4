//! A default VFS that passes every call on to SQLite's own, and records those that change a file.

#![allow(unsafe_code, reason = "a VFS is a table of C callbacks")]

use std::{
    collections::BTreeMap,
    ffi::{CStr, OsStr, c_char, c_int, c_void},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    ptr, slice,
    sync::{Mutex, Once},
};

use rusqlite::ffi::{
    SQLITE_IOERR_FSYNC, SQLITE_OK, sqlite3_file, sqlite3_io_methods, sqlite3_vfs, sqlite3_vfs_find,
    sqlite3_vfs_register,
};

pub(crate) enum Call {
    Write(usize, Vec<u8>),
    Truncate(usize),
    Delete,
    Sync,
}

pub(crate) type Calls = Vec<(PathBuf, Call)>;

#[derive(Default)]
struct Tape {
    calls: Calls,
    syncs_fail: bool,
}

/// By folder, since the tests of this binary run at once.
static TAPES: Mutex<BTreeMap<PathBuf, Tape>> = Mutex::new(BTreeMap::new());

/// Records SQLite's calls on the files directly in one folder.
pub(crate) struct Recorder(PathBuf);

impl Recorder {
    pub(crate) fn new(folder: &Path) -> Self {
        static REGISTERED: Once = Once::new();
        // SAFETY: the copy is leaked, so it outlives every connection.
        REGISTERED.call_once(|| unsafe {
            let (xopen, xdelete) = (Some(open as _), Some(delete as _));
            let zname = c"recording".as_ptr();
            let vfs = sqlite3_vfs { zName: zname, xOpen: xopen, xDelete: xdelete, ..*unix() };
            assert_eq!(sqlite3_vfs_register(Box::leak(Box::new(vfs)), 1), SQLITE_OK);
        });
        TAPES.lock().unwrap().insert(folder.into(), Tape::default());
        Self(folder.into())
    }

    /// How many calls there have been.
    pub(crate) fn position(&self) -> usize {
        TAPES.lock().unwrap()[&self.0].calls.len()
    }

    pub(crate) fn fail_syncs(&self, fail: bool) {
        TAPES.lock().unwrap().get_mut(&self.0).unwrap().syncs_fail = fail;
    }

    pub(crate) fn finish(self) -> Calls {
        TAPES.lock().unwrap().remove(&self.0).unwrap().calls
    }
}

/// Gives SQLite's result for a sync, which reaches no real disk.
fn record(path: &Path, call: Call) -> c_int {
    match TAPES.lock().unwrap().get_mut(path.parent().unwrap_or(path)) {
        Some(tape) if tape.syncs_fail && matches!(call, Call::Sync) => return SQLITE_IOERR_FSYNC,
        Some(tape) => tape.calls.push((path.into(), call)),
        None => {}
    }
    SQLITE_OK
}

/// An open file's method table. It comes first, so the table's address is the shim's.
#[repr(C)]
struct Shim {
    methods: sqlite3_io_methods,
    real: sqlite3_io_methods,
    path: PathBuf,
}

// SAFETY, for all below: SQLite passes valid pointers, and calls a file's methods only between
// `open`, which gives the file its shim, and `close`, which frees it.

fn unix() -> *mut sqlite3_vfs {
    unsafe { sqlite3_vfs_find(c"unix".as_ptr()) }
}

unsafe fn path(name: *const c_char) -> PathBuf {
    OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).into()
}

unsafe fn shim<'a>(file: *mut sqlite3_file) -> &'a Shim {
    unsafe { &*(*file).pMethods.cast() }
}

unsafe extern "C" fn open(
    _: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    granted: *mut c_int,
) -> c_int {
    unsafe {
        let result = (*unix()).xOpen.unwrap()(unix(), name, file, flags, granted);
        if result == SQLITE_OK && !name.is_null() {
            let real = ptr::read((*file).pMethods);
            let methods = sqlite3_io_methods {
                xClose: Some(close),
                xWrite: Some(write),
                xTruncate: Some(truncate),
                xSync: Some(sync),
                ..real
            };
            let shim = Box::new(Shim { methods, real, path: path(name) });
            (*file).pMethods = Box::into_raw(shim).cast();
        }
        result
    }
}

unsafe extern "C" fn delete(_: *mut sqlite3_vfs, name: *const c_char, sync: c_int) -> c_int {
    unsafe {
        record(&path(name), Call::Delete);
        if sync != 0 {
            record(&path(name), Call::Sync);
        }
        (*unix()).xDelete.unwrap()(unix(), name, 0)
    }
}

unsafe extern "C" fn close(file: *mut sqlite3_file) -> c_int {
    unsafe {
        let shim = Box::from_raw((*file).pMethods.cast::<Shim>().cast_mut());
        shim.real.xClose.unwrap()(file)
    }
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    data: *const c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    unsafe {
        let bytes = slice::from_raw_parts(data.cast(), length as usize).to_vec();
        record(&shim(file).path, Call::Write(offset as usize, bytes));
        shim(file).real.xWrite.unwrap()(file, data, length, offset)
    }
}

unsafe extern "C" fn truncate(file: *mut sqlite3_file, length: i64) -> c_int {
    unsafe {
        record(&shim(file).path, Call::Truncate(length as usize));
        shim(file).real.xTruncate.unwrap()(file, length)
    }
}

unsafe extern "C" fn sync(file: *mut sqlite3_file, _: c_int) -> c_int {
    record(&unsafe { shim(file) }.path, Call::Sync)
}
