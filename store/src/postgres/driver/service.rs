//! libpq's connection service file. No error quotes a line, which may hold a password.

use std::path::{Path, PathBuf};

use super::settings::{Environment, known};

type Parameters = Vec<(&'static str, String)>;

/// The parameters of a service, from the user's file or else from the machine's.
pub(super) fn find(service: &str, environment: &Environment) -> Result<Parameters, String> {
    let own = match environment.variable("PGSERVICEFILE")? {
        Some(file) => Some(PathBuf::from(file)),
        None => environment.in_home(".pg_service.conf").filter(|it| it.exists()),
    };
    let folder = environment.variable("PGSYSCONFDIR")?.map(Path::new);
    let folder = folder.or(environment.system_folder.as_deref());
    let shared = folder.map(|it| it.join("pg_service.conf")).filter(|it| it.exists());
    for file in [own, shared].into_iter().flatten() {
        let failed = |why| format!("the service file {}: {why}", file.display());
        let text = std::fs::read_to_string(&file).map_err(|why| failed(why.to_string()))?;
        if let Some(parameters) = section(&text, service).map_err(failed)? {
            return Ok(parameters);
        }
    }
    Err(format!("no service file defines the service `{service}`"))
}

fn section(text: &str, service: &str) -> Result<Option<Parameters>, String> {
    let heading = format!("[{service}]");
    let mut lines = (1..).zip(text.lines().map(str::trim));
    if !lines.any(|(_, line)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let parameter = |line: &str| {
        let (name, value) = line.split_once('=')?;
        Some((known(name).filter(|name| !["service", "resolved"].contains(name))?, value.into()))
    };
    lines
        .take_while(|(_, line)| !line.starts_with('['))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| {
            parameter(line).ok_or_else(|| format!("line {number} is not a known `name=value`"))
        })
        .collect::<Result<_, _>>()
        .map(Some)
}
