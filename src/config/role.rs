//! A `[[role]]` table: a preset, a command, or work for an outside worker.

use std::path::{Path, PathBuf};

use assize_governance::{lease, trust};
use assize_kernel::{Role, Worker};
use serde_json::json;
use toml::Spanned;

use super::{file, source::Source};
use crate::{
    Error, Result, presets,
    text::{parse, schema, toml_file},
};

const DEFAULT_LEASE_MS: u64 = 60_000;

pub(super) fn role(source: &Source, table: &Spanned<file::Role>, folder: &Path) -> Result<Role> {
    let role = table.get_ref();
    let id = role.id().ok_or_else(|| source.error(table, "missing field `id`, or `uses`"))?;
    let bare = match &role.uses {
        Some(name) => preset(source, role, id.get_ref(), name, folder)?,
        None => own(source, role, id, folder)?,
    };
    assize_governance::check_name(id.get_ref())
        .map_err(|rule| source.error(id, format!("a role's id is a name, and {rule}")))?;
    if crate::roles::model::roles::ROLES.iter().any(|model| model.id == id.get_ref()) {
        return Err(source.error(id, "this is the id of a model role"));
    }
    role.agent
        .iter()
        .try_for_each(|id| trust::check_id(id.get_ref()).map_err(|why| source.error(id, why)))?;
    let mission = |file: &Spanned<String>| {
        mission(&folder.join(file.get_ref())).map_err(|why| source.locate(file, why))
    };
    Ok(Role {
        after: role.after.iter().map(|id| id.get_ref().clone()).collect(),
        agent: role.agent.as_ref().map(|id| id.get_ref().clone()),
        mission: role.mission.as_ref().map(mission).transpose()?,
        retries: role.retries,
        timeout_ms: role.timeout.as_ref().map(|text| source.millis(text)).transpose()?,
        ..bare
    })
}

fn preset(
    source: &Source,
    role: &file::Role,
    id: &str,
    name: &file::Text,
    folder: &Path,
) -> Result<Role> {
    let preset = presets::named(name.get_ref()).map_err(|why| source.locate(name, why))?;
    let settled = [
        ("command", role.command.is_some()),
        ("output", role.output.is_some()),
        ("ok_exit_codes", role.ok_exit_codes.is_some()),
        ("lease", role.lease.is_some()),
    ];
    if let Some((key, _)) = settled.iter().find(|(_, is_given)| *is_given) {
        return Err(source.error(name, format!("a role with `uses` takes no `{key}`")));
    }
    let arg = |word: &file::Text| {
        preset_arg(word.get_ref(), folder)
            .ok_or_else(|| source.error(word, "an argument must be UTF-8, with no NUL"))
    };
    let args: Vec<_> = role.args.iter().map(arg).collect::<Result<_>>()?;
    Ok(preset.role(id, &args, role.trust_subject))
}

/// A path that began with `./` and stayed relative would name the subject's rules or settings.
fn preset_arg(word: &str, folder: &Path) -> Option<String> {
    let start = word.find('=').filter(|_| word.starts_with('-')).map_or(0, |at| at + 1);
    let (option, value) = word.split_at(start);
    let word = match beside(value, folder) {
        Some(path) => format!("{option}{}", path.to_str()?),
        None => word.into(),
    };
    (!word.contains('\0')).then_some(word)
}

/// A role whose command the operator wrote, or that has none.
fn own(source: &Source, role: &file::Role, id: &file::Text, folder: &Path) -> Result<Role> {
    if !role.args.is_empty() || role.trust_subject {
        return Err(source.error(id, "`args` and `trust_subject` need `uses`"));
    }
    let worker = match (&role.command, &role.lease, &role.ok_exit_codes) {
        (None, _, Some(codes)) => {
            return Err(source.error(codes, "`ok_exit_codes` needs a `command`"));
        }
        (None, lease, None) => {
            let lease_ms = lease.as_ref().map(|text| source.millis(text)).transpose()?;
            Worker::Outside { lease_ms: lease_ms.unwrap_or(DEFAULT_LEASE_MS) }
        }
        (Some(_), _, Some(codes)) if codes.get_ref().is_empty() => {
            return Err(
                source.error(codes, "with no `ok_exit_codes` the role could never complete")
            );
        }
        (Some(command), lease, codes) => {
            // A command needs no lease, since its runner watches it. One that is given is checked.
            lease.iter().try_for_each(|text| source.millis(text).map(drop))?;
            let codes = codes.as_ref().map_or(&[0][..], |codes| codes.get_ref());
            let ok_exit_codes = codes.iter().map(|&code| code.into()).collect();
            Worker::Command { argv: argv(source, command, folder)?, ok_exit_codes }
        }
    };
    let output = role.output.as_ref().filter(|word| word.get_ref() != "contribution");
    let prints = output
        .map(|word| source.word(word).map_err(|e| e.with_hint("or `contribution`")))
        .transpose()?;
    Ok(Role { prints, ..Role::new(id.get_ref().clone(), worker, vec![]) })
}

/// The terms of a role's leases. The file holds such terms, or a mission alone.
fn mission(file: &Path) -> Result<String> {
    let json = parse::json(toml_file::read(file)?.as_bytes())?;
    let terms: lease::Terms =
        schema::read(if json["mission"].is_null() { json!({"mission": json}) } else { json })?;
    if terms.parent.is_some() {
        return Err(Error::invalid("a role's lease has no parent"));
    }
    terms.check()?;
    serde_json::to_string(&terms).map_err(Error::internal)
}

/// A command runs in a copy of the subject, so a relative program would be the subject's own.
pub(super) fn argv(
    source: &Source,
    command: &Spanned<Vec<String>>,
    folder: &Path,
) -> Result<Vec<String>> {
    let program = command.get_ref().first().filter(|program| !program.is_empty());
    let program = program.ok_or_else(|| source.error(command, "`command` needs a program"))?;
    if program.contains('/') && !program.starts_with('/') && beside(program, folder).is_none() {
        let error = source.error(command, format!("`{program}` would be run from the subject"));
        return Err(error.with_hint(format!("write `./{program}` for a program beside this file")));
    }
    let words = command.get_ref().iter().enumerate().map(|(index, word)| {
        // An argument such as `./src` means the copy's folder; only files are looked for here.
        match beside(word, folder).filter(|path| index == 0 || path.is_file()) {
            Some(path) => path.into_os_string().into_string().ok(),
            None => Some(word.clone()),
        }
    });
    let words = words.map(|word| word.filter(|word| !word.contains('\0'))).collect::<Option<_>>();
    words
        .ok_or_else(|| source.error(command, "a command and its folder must be UTF-8, with no NUL"))
}

/// The path beside the configuration that a word names, if it begins with `./` or `../`.
fn beside(word: &str, folder: &Path) -> Option<PathBuf> {
    let is_relative = word.starts_with("./") || word.starts_with("../");
    is_relative.then(|| folder.join(word).components().collect())
}
