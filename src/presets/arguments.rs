//! Arguments by which a scanner would take its rules or settings from the subject.

use assize_kernel::{Manifest, Role, Worker};

use super::named;
use crate::{Error, Result};

/// Refuses an argument that names one of the subject's files, unless the subject is trusted.
pub(crate) fn check_arguments(role: &Role, files: &Manifest) -> Result<()> {
    let (Some(preset), Worker::Command { argv, .. }) = (&role.preset, &role.worker) else {
        return Ok(());
    };
    if preset.trusts_subject {
        return Ok(());
    }
    let data = named(&preset.name)?;
    let end = argv.len().saturating_sub(usize::from(data.target.is_some()));
    let is_own = |arg: &str| role.program.as_ref().is_some_and(|program| program.owns(arg));
    let args = argv.iter().take(end).skip(data.command.len()).filter(|arg| !is_own(arg));
    let mut values = args.filter_map(|arg| value(arg));
    let Some(path) = values.find(|value| is_in(files, value)) else { return Ok(()) };
    let why = format!("the argument `{path}` of role `{}` names a path in the subject", role.id);
    Err(Error::invalid(why).with_hint(format!(
        "write `./{path}` for a path beside the configuration, or set `trust_subject = true`"
    )))
}

/// The `x` of `--option=x`, `-o=x`, `-ox` or `x`.
fn value(arg: &str) -> Option<&str> {
    match arg.split_once('=') {
        _ if !arg.starts_with('-') => Some(arg),
        Some((_, value)) => Some(value),
        None if arg.starts_with("--") => None,
        None => arg.get(2..),
    }
}

fn is_in(files: &Manifest, path: &str) -> bool {
    if path.is_empty() || path.starts_with('/') {
        return false;
    }
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
        // A path may go on through a link.
        if files.get(&parts.join("/")).is_some() {
            return true;
        }
    }
    parts.is_empty() || files.has_folder(&parts.join("/"))
}
