//! A sealed assessment in the formats that other people and tools read.

pub(crate) mod cer;
mod findings;
pub(crate) mod github;
pub(crate) mod html;
pub(crate) mod in_toto;
pub(crate) mod markdown;
mod sarif;

use assize_kernel::named;

pub(crate) use findings::Findings;
pub(crate) use sarif::Sarif;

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
        /// Workflow commands that annotate the findings' lines in a GitHub Actions job.
        Github = "github",
        /// One self-contained page.
        Html = "html",
        /// The result as an in-toto Statement in a signed DSSE envelope.
        InToto = "in-toto",
        /// The attempts and the seal as an execution certificate.
        Cer = "cer",
        /// An unfinished assessment with its source, programs and text, for another store to go on
        /// with. Writing it ends the running attempts, and this store does no more for it.
        Transfer = "transfer",
    }
}

impl Format {
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Markdown => "md",
            Self::Github => "github.txt",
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
