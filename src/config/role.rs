//! A `[[role]]` table: a preset, a command, or work for an outside worker.

use std::path::Path;

use assize_governance::{lease, trust};
use assize_kernel::{Role, Worker, path_in};
use toml::Spanned;

use super::{file, program::program, source::Source};
use crate::{
    Error, Result, presets,
    text::{parse, schema, toml_file},
};

const DEFAULT_LEASE_MS: u64 = 60_000;

pub(super) fn role(source: &Source, table: &Spanned<file::Role>, folder: &Path) -> Result<Role> {
    let role = table.get_ref();
    let id = role.id().ok_or_else(|| source.error(table, "missing field `id`, or `uses`"))?;
    let bare = match &role.uses {
        Some(name) => preset(source, role, id.get_ref(), name)?,
        None => own(source, role, id)?,
    };
    let program = match (bare.argv(), role.key_of_a_command()) {
        (Some(_), _) => Some(program(source, role, &bare, folder)?),
        (None, Some(key)) => return Err(source.error(id, format!("`{key}` needs a `command`"))),
        (None, None) => None,
    };
    for pattern in &role.inputs {
        input(source, pattern)?;
    }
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
    let bare = Role { program, ..bare };
    Ok(Role {
        units: super::units::units(source, role, &bare)?,
        after: role.after.iter().map(|id| id.get_ref().clone()).collect(),
        agent: role.agent.as_ref().map(|id| id.get_ref().clone()),
        mission: role.mission.as_ref().map(mission).transpose()?,
        retries: role.retries,
        timeout_ms: role.timeout.as_ref().map(|text| source.millis(text)).transpose()?,
        ..bare
    })
}

fn preset(source: &Source, role: &file::Role, id: &str, name: &file::Text) -> Result<Role> {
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
    if let Some(word) = role.args.iter().find(|word| word.get_ref().contains('\0')) {
        return Err(source.error(word, "an argument cannot have a NUL"));
    }
    let args: Vec<_> = role.args.iter().map(|word| word.get_ref().clone()).collect();
    Ok(preset.role(id, &args, role.trust_subject))
}

fn input(source: &Source, pattern: &file::Text) -> Result<()> {
    let text = pattern.get_ref();
    if text.is_empty() || text.starts_with(['/', '~']) {
        let error = source.error(pattern, "`inputs` lie beside the configuration");
        return Err(error.with_hint("`read` gives a role a place of the host, which is not frozen"));
    }
    assize_kernel::glob(text).map(drop).map_err(|why| source.error(pattern, why))
}

/// A role whose command the operator wrote, or that has none.
fn own(source: &Source, role: &file::Role, id: &file::Text) -> Result<Role> {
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
            Worker::Command { argv: words(source, command)?, ok_exit_codes }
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
    let terms: lease::Terms = schema::read(lease::plain_terms(json))?;
    if terms.parent.is_some() {
        return Err(Error::invalid("a role's lease has no parent"));
    }
    terms.check()?;
    serde_json::to_string(&terms).map_err(Error::internal)
}

/// A command runs in a copy of the subject, so a relative program would be the subject's own.
pub(super) fn words(source: &Source, command: &Spanned<Vec<String>>) -> Result<Vec<String>> {
    let words = command.get_ref();
    let program = words.first().filter(|program| !program.is_empty());
    let program = program.ok_or_else(|| source.error(command, "a command needs a program"))?;
    if program.starts_with("~/") {
        return Err(source.error(command, "a command cannot begin with `~/`: write the whole path"));
    }
    if program.contains('/') && !program.starts_with('/') && path_in(program) != Some(program) {
        let error = source.error(command, format!("`{program}` would be run from the subject"));
        return Err(error.with_hint(format!("write `./{program}` for a program beside this file")));
    }
    if words.iter().any(|word| word.contains('\0')) {
        return Err(source.error(command, "a command cannot have a NUL"));
    }
    Ok(words.clone())
}
