//! Words of a command by which a file of the subject would take the place of the operator's.

use std::path::Path;

use assize_kernel::{Manifest, Role, path_in, tidy};

use crate::{Error, Result, presets};

/// Programs whose first plain argument is code to run. A version may follow the name.
const INTERPRETERS: [&str; 14] = [
    "sh", "bash", "dash", "zsh", "ksh", "python", "pypy", "node", "bun", "ruby", "perl", "php",
    "lua", "pwsh",
];

/// Refuses a script that is meant to be in `folder`, and would be looked for in the subject.
pub(crate) fn check_script(argv: &[String], folder: &Path) -> Result<()> {
    let Some(script) = script_of(argv) else { return Ok(()) };
    let is_here = folder.join(script).is_file();
    if path_in(script).is_some() && !folder.join(script).exists() {
        let why = format!("there is no file `{script}` in {}", folder.display());
        return Err(
            Error::invalid(why).with_hint("give a script and each argument as its own word")
        );
    }
    if path_in(script).is_none() && !script.starts_with('/') && is_here {
        let why = format!("`{script}` would be run from the subject");
        return Err(Error::invalid(why).with_hint(format!("write `./{script}` for your own")));
    }
    Ok(())
}

fn script_of(argv: &[String]) -> Option<&str> {
    let (program, arguments) = argv.split_first()?;
    let name = program.rsplit('/').next()?;
    let name = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    let script = arguments.iter().take_while(|it| *it != "-m").find(|it| !it.starts_with('-'))?;
    INTERPRETERS.contains(&name).then_some(script)
}

/// Refuses a word that names a file of the subject where it should name one of the program.
pub(crate) fn check_words(role: &Role, subject: &Manifest) -> Result<()> {
    presets::check_arguments(role, subject)?;
    let Some(program) = role.program.as_ref().filter(|_| role.preset.is_none()) else {
        return Ok(());
    };
    let unowned = role.argv().unwrap_or_default().iter().filter(|word| !program.owns(word));
    let mut paths = unowned.filter_map(|word| path_in(word));
    let Some(path) = paths.find(|path| subject.get(&tidy(path)).is_some()) else { return Ok(()) };
    let why = format!("role `{}`: there is no file `{path}` beside the configuration", role.id);
    Err(Error::invalid(why).with_hint(format!("write `{}` for the subject's file", tidy(path))))
}
