//! What Assize takes from the machine that it runs on: threads, randomness, variables, waiting and
//! the network.

#[cfg(feature = "http-client")]
pub(crate) mod outbound;
pub(crate) mod patience;

use std::{
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use assize_kernel::{Digest, Time};
use uuid::{ContextV7, Uuid};

use crate::{Error, Result};

/// The variable from which the command takes a token. Local roles never inherit it.
pub(crate) const TOKEN_VARIABLE: &str = "ASSIZE_TOKEN";

/// The variable that names the server of a remote worker's commands.
pub(crate) const SERVER_VARIABLE: &str = "ASSIZE_SERVER";

/// The variable that names the store. Only an unconfined role gets it.
pub(crate) const STORE_VARIABLE: &str = "ASSIZE_STORE";

/// The variable that names the socket on which a confined command reaches its runner.
pub(crate) const SOCKET_VARIABLE: &str = "ASSIZE_SOCKET";

/// The variable that lets a role call the `assize` command.
pub(crate) const PROGRAM_VARIABLE: &str = "ASSIZE";

/// The variable from which the command takes its patience. Command roles get their runner's.
pub(crate) const PATIENCE_VARIABLE: &str = "ASSIZE_PATIENCE";

/// The variable from which the command takes a signing key. Command roles never inherit it.
pub const SIGNING_KEY_VARIABLE: &str = "ASSIZE_SIGNING_KEY";

/// Runs reading or computing off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}

/// 256 random bits.
pub(crate) fn random() -> Result<Digest> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map(|()| Digest(bytes)).map_err(Error::internal)
}

/// An id that sorts by age. It is not given the system's time, since that panics before 1970.
pub(crate) fn new_id() -> String {
    static ORDER: Mutex<ContextV7> = Mutex::new(ContextV7::new());
    let now = Duration::from_millis(assize_recovery::now().since(Time(0)));
    Uuid::new_v7(uuid::Timestamp::from_unix(&ORDER, now.as_secs(), now.subsec_nanos())).to_string()
}

/// A private temporary folder, which goes even if a command left read-only folders in it.
pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        let made = builder.prefix("assize-").permissions(Permissions::from_mode(0o700)).tempdir();
        made.map(Self).map_err(|cause| Error::file("write to", &std::env::temp_dir(), cause))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = assize_recovery::remove_copy(self.path());
    }
}

pub(crate) const GATEWAY_TOKEN_VARIABLE: &str = "ASSIZE_GATEWAY_TOKEN";

/// How a temporary file's name begins. Freezing knows the store's by it.
pub(crate) const TEMPORARY: &str = ".assize-";

/// The paths under which a scanner may have seen a folder.
pub(crate) fn names_of(folder: &Path) -> Vec<PathBuf> {
    let absolute = std::path::absolute(folder).map(|path| path.components().collect());
    folder.canonicalize().into_iter().chain(absolute).collect()
}

/// The credential in a variable of the environment, if it holds what can stand in a header.
pub(crate) fn credential(variable: &str) -> Option<String> {
    let fits =
        |value: &String| !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_graphic());
    std::env::var(variable).ok().map(|value| value.trim().to_owned()).filter(fits)
}
