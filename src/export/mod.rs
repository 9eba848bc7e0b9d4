//! A sealed assessment in the formats that other people and tools read.

mod cer;
mod html;
mod in_toto;
mod markdown;
mod sarif;

use std::{cmp::Reverse, io::Write, path::PathBuf};

use assize_kernel::{Plan, Worker, named};
use assize_recovery as recovery;
use assize_store::Reader;

use self::sarif::Sarif;
use crate::{
    Assize, Error, ErrorCode, FindingState, Permission, Result,
    redact::{Redact, Redactor},
    view,
};

named! {
    /// What an export is written as.
    #[non_exhaustive]
    pub enum Format {
        /// The signed journal, from which anyone can recompute the verdict with no store.
        Bundle = "bundle",
        /// SARIF 2.1.0, for GitHub code scanning and editors.
        Sarif = "sarif",
        /// A summary for a CI job.
        Markdown = "markdown",
        /// One self-contained page.
        Html = "html",
        /// The result as an in-toto Statement in a signed DSSE envelope.
        InToto = "in-toto",
        /// The attempts and the seal as an execution certificate.
        Cer = "cer",
    }
}

impl Format {
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Markdown => "md",
            Self::InToto => "intoto.jsonl",
            Self::Cer => "cer.json",
            other => other.name(),
        }
    }
}

/// How to export an assessment.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Export {
    /// The format.
    pub format: Format,
    /// Put the workers' records, claims and evidence in a bundle. They may hold secrets.
    pub with_text: bool,
    /// Put the findings that are excepted, accepted or in the baseline in SARIF, as suppressed.
    pub with_waived: bool,
}

impl Export {
    /// An export with no option set.
    pub fn new(format: Format) -> Self {
        Self { format, with_text: false, with_waived: false }
    }
}

impl Assize {
    /// Verifies a sealed assessment, writes it to `out`, and gives `out` back.
    pub async fn export<W: Write + Send + 'static>(
        &self,
        id: &str,
        export: Export,
        out: W,
    ) -> Result<W> {
        self.export_redacted(id, export, None, out).await
    }

    /// With a redactor, it is the export for a caller without `disclose`.
    pub(crate) async fn export_redacted<W: Write + Send + 'static>(
        &self,
        id: &str,
        export: Export,
        redactor: Option<Redactor>,
        mut out: W,
    ) -> Result<W> {
        self.with_id(id, move |this, id| {
            this.write_export(&id, export, redactor.as_ref(), &mut out).map(|()| out)
        })
        .await
    }

    /// Like [`export`](Self::export), to a file that appears whole or not at all.
    pub async fn export_to(
        &self,
        id: &str,
        export: Export,
        path: impl Into<PathBuf>,
    ) -> Result<()> {
        let path = path.into();
        self.with_id(id, move |this, id| {
            this.write_file(&path, |out| this.write_export(&id, export, None, out))
        })
        .await
    }

    fn write_export(
        &self,
        id: &str,
        export: Export,
        redactor: Option<&Redactor>,
        out: &mut dyn Write,
    ) -> Result<()> {
        if export.with_text && export.format != Format::Bundle {
            return Err(Error::invalid("only a bundle can be given the workers' text"));
        }
        if export.with_waived && export.format != Format::Sarif {
            return Err(Error::invalid("only SARIF leaves waived findings out unless asked"));
        }
        self.require(Permission::Export)?;
        if export.with_text {
            self.require(Permission::Disclose)?;
        }
        let sealed = self.verified(id)?;
        let status = || {
            let mut status = self.view(id)?;
            if let Some(redactor) = redactor {
                status.redact(redactor);
            }
            Ok::<_, Error>(status)
        };
        let findings = || {
            let read = |reader: &Reader| view::findings(reader, &sealed, recovery::now());
            let mut findings = self.store().read(read)?;
            findings.retain(|finding| finding.state != FindingState::Rejected);
            findings.sort_by_key(|f| (!f.blocking, f.waiver.is_some(), Reverse(f.severity)));
            if let Some(redactor) = redactor {
                findings.redact(redactor);
            }
            Ok::<_, Error>(findings)
        };
        let text = match export.format {
            Format::Sarif => {
                let prefix = &view::shown_path(&sealed.state.plan.subject.prefix);
                let sarif = Sarif { view: &status()?, prefix, with_waived: export.with_waived };
                sarif.document(&findings()?)?
            }
            Format::Markdown => markdown::document(&status()?, &findings()?),
            Format::Html => html::document(&status()?, &findings()?),
            Format::Bundle => {
                if redactor.is_some_and(|redactor| names_host_path(&sealed.state.plan, redactor)) {
                    let why = "this bundle's plan holds paths of the host, so it needs the \
                               permission `disclose`";
                    return Err(Error::new(ErrorCode::Unauthorized, why));
                }
                let (store, key) = (self.store(), self.key_for_export()?);
                return Ok(recovery::write_bundle(store, &sealed, export.with_text, &key, out)?);
            }
            Format::InToto => in_toto::envelope(self, &sealed, &status()?)?,
            Format::Cer => cer::document(self, &sealed)?,
        };
        Ok(out.write_all(text.as_bytes()).map_err(recovery::Error::Output)?)
    }

    /// Nothing is signed or handed on that replay does not bear out.
    fn verified(&self, id: &str) -> Result<recovery::Assessment> {
        let (audit, assessment) = recovery::verify_assessment(self.store(), id)?;
        if let Some(fault) = audit.faults.first() {
            return Err(assize_store::Error::corrupt(fault.to_string()).into());
        }
        if assessment.state.seal().is_none() {
            let (status, revision) = (assessment.state.status(), assessment.head.revision);
            let why = format!(
                "only a sealed assessment can be exported (it is {status} at revision {revision})"
            );
            return Err(Error::new(ErrorCode::Conflict, why));
        }
        // Nor anything that a power cut could still take back.
        self.store().make_durable()?;
        Ok(assessment)
    }
}

/// A bundle's journal is hashed, so nothing can be cut out of it.
fn names_host_path(plan: &Plan, redactor: &Redactor) -> bool {
    let commands = plan.roles.iter().flat_map(|role| match &role.worker {
        Worker::Command { argv, .. } => &argv[..],
        _ => &[],
    });
    let scanner = plan.deep.iter().flat_map(|deep| &deep.scanner);
    commands.chain(scanner).chain(plan.labels.values()).any(|word| redactor.cut(word) != *word)
}
