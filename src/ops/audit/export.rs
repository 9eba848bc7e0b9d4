//! Verifying a sealed assessment, and writing it in one of the formats of export.

use std::{io::Write, path::PathBuf};

use assize_kernel::{Context, State};
use assize_recovery as recovery;
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::transfer;
use crate::{
    Assessment, Assize, Error, ErrorCode, Export, Format, Permission, Result,
    handle::Outside,
    ops::{Operation, caller::Caller},
    report::{
        export::{Findings, Sarif, cer, github, html, in_toto, markdown},
        redact::{Redact, verbatim},
        view::StoredFindings,
    },
    text::{Redactor, display_path},
};

/// Verifies a sealed assessment, and gives it as a file.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExportAssessment {
    /// The assessment's id.
    pub(crate) id: String,
    pub(crate) format: Format,
    /// Put the workers' text in a bundle. It needs the permission `disclose` too.
    #[serde(default)]
    pub(crate) with_text: bool,
    /// Put the findings that are excepted, accepted or in the baseline in SARIF, as suppressed.
    #[serde(default)]
    pub(crate) with_waived: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ExportedFile {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

// It was redacted before it was rendered.
verbatim!(ExportedFile);

impl Operation for ExportAssessment {
    const NEEDS: Permission = Permission::Export;
    type Answer = ExportedFile;

    async fn run(self, caller: &Caller) -> Result<ExportedFile> {
        let Self { id, format, with_text, with_waived } = self;
        if format == Format::Transfer {
            return Err(Error::invalid("only the store's own host can hand an assessment over"));
        }
        let export = Export { format, with_text, with_waived };
        check(&caller.assize, export)?;
        let redactor = caller.redactor().await?;
        let render = move |assize: &Assize, id: String| {
            let mut bytes = Vec::new();
            write(assize, &id, export, redactor.as_ref(), &mut bytes)?;
            Ok(ExportedFile { name: format!("{id}.{}", format.extension()), bytes })
        };
        caller.heavy(caller.assize.with_id(&id, render)).await
    }
}

/// Only the host may ask for it, since it says where the export goes.
struct ExportToWriter<W> {
    id: String,
    export: Export,
    out: W,
}

impl<W: Write + Send + 'static> Operation for ExportToWriter<W> {
    const NEEDS: Permission = Permission::Export;
    type Answer = W;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<W> {
        let Self { id, export, mut out } = self;
        let id = assize.resolve(&id).await?;
        check(assize, export)?;
        if export.format == Format::Transfer {
            transfer::hand_over(assize, &id, None).await?;
        }
        assize
            .with_id(&id, move |assize, id| {
                write(assize, &id, export, None, &mut out).map(|()| out)
            })
            .await
    }
}

/// Only the host may ask for it, since it names a file.
struct ExportToFile {
    id: String,
    export: Export,
    path: PathBuf,
}

impl Operation for ExportToFile {
    const NEEDS: Permission = Permission::Export;
    type Answer = ();

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<()> {
        let Self { id, export, path } = self;
        let id = assize.resolve(&id).await?;
        check(assize, export)?;
        if export.format == Format::Transfer {
            transfer::hand_over(assize, &id, Some(path.clone())).await?;
        }
        assize
            .with_id(&id, move |assize, id| {
                let is_private = export.format == Format::Transfer;
                Outside(assize.folder())
                    .write_file(&path, is_private, |out| write(assize, &id, export, None, out))
            })
            .await
    }
}

impl Assize {
    /// Verifies a sealed assessment, writes it to `out`, and gives `out` back. As a
    /// [transfer](Format::Transfer), it hands an unfinished one over.
    pub async fn export<W: Write + Send + 'static>(
        &self,
        id: &str,
        export: Export,
        out: W,
    ) -> Result<W> {
        self.call(ExportToWriter { id: id.into(), export, out }).await
    }

    /// Like [`export`](Self::export), to a file that appears whole or not at all.
    pub async fn export_to(
        &self,
        id: &str,
        export: Export,
        path: impl Into<PathBuf>,
    ) -> Result<()> {
        self.call(ExportToFile { id: id.into(), export, path: path.into() }).await
    }
}

fn check(assize: &Assize, export: Export) -> Result<()> {
    if export.with_text && export.format != Format::Bundle {
        return Err(Error::invalid("only a bundle can be given the workers' text"));
    }
    if export.with_waived && export.format != Format::Sarif {
        return Err(Error::invalid("only SARIF leaves waived findings out unless asked"));
    }
    if export.with_text {
        assize.require(Permission::Disclose)?;
    }
    Ok(())
}

/// With a redactor, it is the export for a caller without `disclose`.
fn write(
    assize: &Assize,
    id: &str,
    export: Export,
    redactor: Option<&Redactor>,
    out: &mut dyn Write,
) -> Result<()> {
    if export.format == Format::Transfer {
        return transfer::write(assize, id, out);
    }
    let sealed = verified(assize, id)?;
    let status = || {
        // Loading it once more would double the memory. Sealed, it has no owner and no worker.
        let read = |reader: &Reader| {
            let context = Context { now: sealed.state.clock(reader.now()), ..Context::default() };
            Assessment::new(reader, &sealed, &context)
        };
        let mut status = assize.as_permitted(assize.store().read(read)?);
        if let Some(redactor) = redactor {
            status.redact(redactor);
        }
        Ok::<_, Error>(status)
    };
    let stored = || assize.store().read(|reader| StoredFindings::read(reader, &sealed));
    let now = recovery::now();
    let text = match export.format {
        Format::Sarif => {
            let prefix = &display_path(&sealed.state.plan.subject.prefix);
            let sarif = Sarif { view: &status()?, prefix, with_waived: export.with_waived };
            sarif.document(&Findings::new(stored()?.list(&sealed.state, now), redactor))?
        }
        Format::Markdown => {
            let status = status()?;
            markdown::document(
                &status,
                &Findings::new(stored()?.list(&sealed.state, now), redactor),
            )
        }
        Format::Github => {
            let prefix = display_path(&sealed.state.plan.subject.prefix);
            let stored = stored()?;
            let findings = Findings::new(stored.list(&sealed.state, now), redactor);
            github::annotations(&status()?, &prefix, &findings)
        }
        Format::Html => {
            let status = status()?;
            let stored = stored()?;
            let findings = Findings::new(stored.list(&sealed.state, now), redactor);
            return Ok(html::write(&status, &findings, out).map_err(recovery::Error::Output)?);
        }
        Format::Bundle => {
            if redactor.is_some_and(|redactor| names_host_path(&sealed.state, redactor)) {
                let why = "this bundle's plan holds paths of the host, so it needs the \
                               permission `disclose`";
                return Err(Error::new(ErrorCode::Unauthorized, why));
            }
            let key = assize.key_for_export()?;
            return Ok(recovery::write_bundle(
                assize.store(),
                &sealed,
                export.with_text,
                &key,
                out,
            )?);
        }
        Format::InToto => in_toto::envelope(
            assize.store(),
            &assize.key_for_export()?,
            &sealed,
            &status()?,
            redactor,
        )?,
        Format::Cer => cer::document(assize.store(), &sealed)?,
        Format::Transfer => return Err(Error::internal("a transfer is of no sealed assessment")),
    };
    Ok(out.write_all(text.as_bytes()).map_err(recovery::Error::Output)?)
}

/// Nothing is signed or handed on that replay does not bear out.
fn verified(assize: &Assize, id: &str) -> Result<recovery::Assessment> {
    let (audit, assessment) = recovery::verify_assessment(assize.store(), id)?;
    if let Some(fault) = audit.faults.first() {
        return Err(assize_store::Error::corrupt(fault.to_string()).into());
    }
    if assessment.state.seal().is_none() {
        let status = assessment.state.status();
        let revision = assessment.head.revision;
        let why = format!(
            "only a sealed assessment can be exported (it is {status} at revision {revision})"
        );
        return Err(Error::new(ErrorCode::Conflict, why));
    }
    // Nor anything that a power cut could still take back.
    assize.store().make_durable()?;

    Ok(assessment)
}

/// A bundle's journal is hashed, so nothing can be cut out of it.
fn names_host_path(state: &State, redactor: &Redactor) -> bool {
    let plan = &state.plan;
    let commands = state.roles_ever().flat_map(|role| role.argv().unwrap_or_default());
    let programs = state.roles_ever().flat_map(|role| &role.program);
    let places = programs
        .flat_map(|it| it.read.iter().chain(&it.write).chain(&it.version).chain(&it.beside));
    let versions = state.attempts.iter().flat_map(|it| it.launch.as_ref()?.version.as_ref());
    let scanner = plan.deep.iter().flat_map(|deep| &deep.scanner);
    commands
        .chain(places)
        .chain(versions)
        .chain(scanner)
        .chain(plan.labels.values())
        .any(|word| redactor.cut(word) != *word)
}
