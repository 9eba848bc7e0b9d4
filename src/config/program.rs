//! The keys of a role that say what its command reads, and what it may reach.

use std::path::Path;

use assize_kernel::{Program, Role, is_within, path_in, tidy};
use toml::Spanned;

use super::{file, source::Source};
use crate::{Result, confine::WITHHELD};

/// Adds these keys to what a preset or the defaults give. It reads no file's content.
pub(super) fn program(
    source: &Source,
    table: &file::Role,
    role: &Role,
    folder: &Path,
) -> Result<Program> {
    let mut program = role.program.clone().unwrap_or_default();
    for name in &table.env {
        program.env.push(variable(source, name)?);
    }
    for (places, written) in [(&mut program.read, &table.read), (&mut program.write, &table.write)]
    {
        for text in written {
            places.push(place(source, text)?);
        }
    }
    if let Some(version) = &table.version {
        let words = version.get_ref().clone().try_into();
        let words = words.map_err(|_| source.error(version, "expected a command, as a list"))?;
        program.version = super::role::words(source, &Spanned::new(version.span(), words))?;
    }
    program.offline = table.network.map_or(program.offline, |network| !network);
    program.unconfined = table.sandbox == Some(false);
    if program.unconfined && table.network == Some(false) {
        let id = table.id().map_or(0..0, Spanned::span);
        return Err(source.error(&Spanned::new(id, ()), "`network = false` needs the sandbox"));
    }

    let is_input = |path: &str| {
        let folder = tidy(path);
        !folder.is_empty() && table.inputs.iter().any(|it| is_within(tidy(it.get_ref()), &folder))
    };
    for words in [role.argv().unwrap_or_default(), &program.version.clone()] {
        super::check_script(words, folder)
            .map_err(|error| error.about(format_args!("role `{}`", role.id)))?;
        for (index, word) in words.iter().enumerate() {
            let Some(path) = path_in(word) else { continue };
            let real = folder.join(path);
            if index == 0 && is_installed(&real) {
                program.read.push(path.into());
            } else if index == 0 || real.is_file() || is_input(path) {
                program.named.insert(path.into());
            } else if role.preset.is_some() && !program.owns(word) {
                // In any other command, a word such as `./src` means the subject's folder.
                program.named.insert(path.into());
            }
        }
    }
    let is_relative = |place: &String| !place.starts_with(['/', '~']);
    if program.read.iter().chain(&program.write).any(is_relative) {
        program.beside = Some(folder.to_string_lossy().into());
    }
    Ok(program)
}

/// Whether a program works only where it lies, as those of a virtual environment do. One that
/// this host has not installed is a missing tool, which an auditor can do without.
fn is_installed(program: &Path) -> bool {
    let bin = program.parent().unwrap_or(program);
    let root = bin.parent().unwrap_or(bin);
    let is_environment = ["pyvenv.cfg", "conda-meta"].iter().any(|sign| root.join(sign).exists());
    bin.ends_with("node_modules/.bin")
        || (bin.ends_with("bin") && (is_environment || !root.exists()))
}

fn variable(source: &Source, text: &file::Text) -> Result<String> {
    let name = text.get_ref();
    if name.is_empty() || name.contains(['=', '\0']) {
        let error = source.error(text, "expected the name of a variable");
        return Err(error.with_hint("its value is taken from the runner's environment"));
    }
    if WITHHELD.contains(&name.as_str()) {
        return Err(source.error(text, format!("{name} would open the store, so no role gets it")));
    }
    Ok(name.clone())
}

fn place(source: &Source, text: &file::Text) -> Result<String> {
    let place = text.get_ref();
    let is_another_home = place.starts_with('~') && !Path::new(place).starts_with("~");
    if place.is_empty() || place.contains(['\0', '*', '$']) || is_another_home {
        let error = source.error(text, "expected the path of one folder or file");
        return Err(error.with_hint("it may begin with `~/`, and holds no glob or variable"));
    }
    Ok(place.clone())
}
