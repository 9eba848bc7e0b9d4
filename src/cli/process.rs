//! What commands need of this process: its program, its input and its signals.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read},
    path::Path,
};

use tokio::signal::unix::{SignalKind, signal};

use crate::{Error, ErrorCode, Result, system::PROGRAM_VARIABLE};

/// The variable that lets a role call this very program.
pub(crate) fn own_program() -> Option<(OsString, OsString)> {
    Some((PROGRAM_VARIABLE.into(), std::env::current_exe().ok()?.into()))
}

/// The first bytes of a file, or with `-` of standard input.
pub(crate) fn read_up_to(path: &Path, most: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let is_input = path == "-";
    let read = if is_input {
        io::stdin().take(most as u64).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(most as u64).read_to_end(&mut bytes))
    };
    read.map(|_| bytes).map_err(|cause| {
        let absent = cause.kind() == io::ErrorKind::NotFound;
        let name = if is_input { "standard input".as_ref() } else { path }.display();
        let code = if absent { ErrorCode::NotFound } else { ErrorCode::InvalidRequest };
        Error::new(code, format!("cannot read {name}: {cause}"))
    })
}

/// All of it, unless it is past `limit`.
pub(crate) fn read_input(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let why = || format!("{} is past the limit of {} MiB", path.display(), limit >> 20);
    let within = Some(read_up_to(path, limit + 1)?).filter(|bytes| bytes.len() <= limit);
    within.ok_or_else(|| Error::new(ErrorCode::LimitExceeded, why()))
}

/// Ready after Ctrl-C or SIGTERM, which from this call on no longer end the process.
pub(crate) fn told_to_stop() -> impl Future<Output = ()> {
    let signals = (signal(SignalKind::interrupt()), signal(SignalKind::terminate()));
    async {
        let (Ok(mut interrupt), Ok(mut terminate)) = signals else {
            return std::future::pending().await;
        };
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
