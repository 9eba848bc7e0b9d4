//! `assize export`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Args;
use serde_json::json;

use super::{audit::signing, output, shell::Shell};
use crate::{
    Error, Export, Format, Result,
    handle::Outside,
    ops::{assessments::status::GetAssessment, audit::export::ExportAssessment},
};

#[derive(Args)]
pub(crate) struct ExportArgs {
    /// The assessment's id, a prefix of it, or `latest`
    id: String,
    /// bundle, sarif, markdown, html, github, in-toto or cer; or transfer, to move an unfinished one
    #[arg(long)]
    format: Format,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Put the workers' records, claims and evidence in a bundle. They may hold secrets
    #[arg(long)]
    with_text: bool,
    /// Put the findings that are excepted, accepted or in the baseline in SARIF, as suppressed
    #[arg(long)]
    with_waived: bool,
}

pub(crate) async fn export(shell: &Shell, args: ExportArgs) -> Result<ExitCode> {
    let ExportArgs { id, format, output: path, with_text, with_waived } = args;
    let is_transfer = format == Format::Transfer;
    if path.is_none() && (shell.output.json || is_transfer) {
        return Err(Error::invalid("a transfer, and any export with --json, needs -o FILE"));
    }
    let export = Export { format, with_text, with_waived };
    if shell.has_server() {
        return download(shell, id, export, path).await;
    }

    let opened =
        if is_transfer { shell.open_existing().await } else { shell.inspect_existing().await };
    let assize = signing(opened?)?;
    let id = assize.resolve(&id).await?;
    let Some(path) = path else {
        let bytes = assize.export(&id, export, Vec::new()).await?;
        return Ok(output::after_write(io::stdout().write_all(&bytes), 0));
    };
    assize.export_to(&id, export, &path).await?;
    if is_transfer {
        output::hint(format_args!(
            "{} holds source, programs and workers' text, so keep it as private as the store. The \
             assessment goes on where `assize store import` reads it",
            path.display()
        ));
    }
    written(shell, &id, format, &path)
}

async fn download(
    shell: &Shell,
    id: String,
    export: Export,
    path: Option<PathBuf>,
) -> Result<ExitCode> {
    let Export { format, with_text, with_waived } = export;
    // `latest` must not come to mean another assessment between the two requests.
    let id = if path.is_some() && shell.output.json {
        shell.ask(GetAssessment { id, at: None }).await?.id
    } else {
        id
    };
    let asked = ExportAssessment { id: id.clone(), format, with_text, with_waived };
    let mut file = shell.client()?.export(asked).await?;
    let Some(path) = path else {
        return Ok(output::after_write(io::copy(&mut file, &mut io::stdout()).map(drop), 0));
    };
    let copy = |out: &mut dyn Write| {
        io::copy(&mut file, out).map_err(|cause| Error::file("write", &path, cause))
    };
    Outside(shell.own_store()?.folder()).write_file(&path, false, copy)?;
    written(shell, &id, format, &path)
}

fn written(shell: &Shell, id: &str, format: Format, path: &Path) -> Result<ExitCode> {
    shell.print(&json!({"id": id, "format": format, "path": path.to_string_lossy()}), 0, |_, _| {})
}
