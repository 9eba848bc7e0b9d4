//! The end of a command's standard error, as it may be shown and stored.

use std::ffi::OsStr;

use assize_analysis::secrets;
use assize_kernel::{NotText, text_of};
use tokio::process::Command;

use crate::{confine::names_variable, system::STORE_VARIABLE};

/// Bytes that are searched for secrets. A key may begin long before the lines that are kept.
pub(crate) const SEARCHED: usize = 64 << 10;
const KEPT_BYTES: usize = 4096;
const KEPT_LINES: usize = 20;
/// A shorter value would be found in ordinary words.
const SHORTEST_SECRET: usize = 8;
/// Parts of the names of variables that hold secrets.
const SECRET_NAMES: [&str; 7] = ["TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "AUTH", "FENCE"];

/// The values in a command's environment that look secret or that `env` names, the longest first.
pub(super) fn secrets_of(command: &Command, env: &[String]) -> Vec<String> {
    let inherited: Vec<_> = std::env::vars_os().collect();
    let inherited = inherited.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()));
    let added = command.as_std().get_envs().filter_map(|(name, value)| Some((name, value?)));
    let secret = |(name, value): (&OsStr, &OsStr)| {
        let name = name.to_string_lossy();
        let is_named = env.iter().any(|pattern| names_variable(pattern, &name));
        let name = name.to_uppercase();
        let value = value.to_str()?.trim();
        let is_url_of_store = name == STORE_VARIABLE && value.contains("://");
        let is_secret =
            is_named || is_url_of_store || SECRET_NAMES.iter().any(|part| name.contains(part));
        (is_secret && value.len() >= SHORTEST_SECRET).then(|| value.to_owned())
    };
    let mut values: Vec<_> = inherited.chain(added).filter_map(secret).collect();
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    values
}

/// The last lines of `log`, without the `known` secrets and those that their shape gives away.
pub(crate) fn last_lines(log: &[u8], known: &[String]) -> String {
    let text =
        text_of(&log[log.len().saturating_sub(SEARCHED)..]).unwrap_or_else(NotText::into_lossy);
    let text = secrets::redact_known(text.into(), "variable", known);
    let text = secrets::redact(&text);
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(KEPT_BYTES))..];
    let lines: Vec<_> = tail.trim_end().lines().collect();
    lines[lines.len().saturating_sub(KEPT_LINES)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_begins_before_the_last_lines_is_redacted() {
        let body =
            "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7CANARYt9Us8cKj\n".repeat(26);
        let log =
            format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\nit broke\n");
        let kept = last_lines(log.as_bytes(), &[]);
        assert!(!kept.contains("CANARY") && kept.ends_with("it broke"), "{kept}");
    }
}
