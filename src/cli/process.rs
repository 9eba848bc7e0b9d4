//! What the commands that start workers need of this process.

use std::ffi::OsString;

use tokio::signal::unix::{SignalKind, signal};

/// The variable that lets a role call this very program.
pub(crate) fn own_program() -> Option<(OsString, OsString)> {
    Some(("ASSIZE".into(), std::env::current_exe().ok()?.into()))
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
