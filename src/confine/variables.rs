//! The variables that a confined command sees.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    path::PathBuf,
};

use crate::{
    SIGNING_KEY_VARIABLE,
    system::{GATEWAY_TOKEN_VARIABLE, SERVER_VARIABLE, STORE_VARIABLE, TOKEN_VARIABLE},
};

/// No `env` passes these on.
pub(crate) const WITHHELD: [&str; 6] = [
    SIGNING_KEY_VARIABLE,
    TOKEN_VARIABLE,
    GATEWAY_TOKEN_VARIABLE,
    SERVER_VARIABLE,
    STORE_VARIABLE,
    "PGPASSWORD",
];

const USUAL: [&str; 8] =
    ["PATH", "LANG", "LANGUAGE", "LC_*", "LOCALE_ARCHIVE", "TZ", "TZDIR", "ASSIZE_LOG"];
/// In either case.
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
/// Each names files, which the command may then read.
const CERTIFICATES: [&str; 7] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
];

/// Whether `pattern` is this name, or a beginning of it and then `*`.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}

/// Those of this process's variables that every command needs, or that `wanted` names.
pub(super) fn passed_on(wanted: &[String]) -> impl Iterator<Item = (OsString, OsString)> {
    let is_passed = |name: &str| {
        let mut patterns =
            USUAL.into_iter().chain(CERTIFICATES).chain(wanted.iter().map(|it| &**it));
        let is_proxy = PROXIES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy));
        (is_proxy || patterns.any(|pattern| matches(pattern, name))) && !WITHHELD.contains(&name)
    };
    env::vars_os().filter(move |(name, _)| name.to_str().is_some_and(is_passed))
}

/// The version that each of pyenv, rbenv and their kin on `search_path` is to run. Without it, a
/// file such as the subject's `.python-version` would choose.
pub(super) fn pinned_versions(search_path: &OsStr) -> Vec<(String, OsString)> {
    let pin = |shims: PathBuf| {
        let root = shims.parent().filter(|_| shims.ends_with("shims"))?;
        let manager = root.file_name()?.to_str().filter(|name| name.ends_with("env"))?;
        let name = format!("{}_VERSION", manager.trim_start_matches('.').to_uppercase());
        let global = fs::read_to_string(root.join("version")).unwrap_or_else(|_| "system".into());
        let global = global.split_whitespace().collect::<Vec<_>>().join(":");
        let version = env::var_os(&name).unwrap_or_else(|| global.into());
        Some((name, version))
    };
    env::split_paths(search_path).filter_map(pin).collect()
}

pub(super) fn certificates() -> Vec<PathBuf> {
    let lists = CERTIFICATES.into_iter().filter_map(env::var_os);
    let paths = lists.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
    paths.filter(|path| path.is_absolute()).collect()
}
