//! Giving an export to an agent, a page at a time.

use assize_kernel::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::export::ExportAssessment;
use crate::{
    Error, Format, Permission, Result,
    ops::{Operation, caller::Caller, paging},
    report::redact::verbatim,
};

const PAGE: usize = 32 << 10;

/// Gives a sealed assessment as text, page by page, after verifying it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExportPage {
    /// The assessment's id.
    id: String,
    /// Any but `bundle`, which holds the host's paths.
    format: Format,
    /// Put the findings that are excepted, accepted or in the baseline in SARIF, as suppressed.
    #[serde(default)]
    with_waived: bool,
    /// The `cursor` of the page before.
    cursor: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Exported {
    /// The BLAKE3 digest of all its pages together.
    digest: String,
    /// Their size.
    bytes: usize,
    /// This page.
    content: String,
    /// Gives the next page, if there is one.
    cursor: Option<String>,
}

// It was redacted before it was rendered.
verbatim!(Exported);

impl Operation for ExportPage {
    const NEEDS: Permission = Permission::Export;
    type Answer = Exported;

    async fn run(self, caller: &Caller) -> Result<Exported> {
        let Self { id, format, with_waived, cursor } = self;
        if format == Format::Bundle {
            return Err(Error::invalid("a bundle holds the host's paths, so no tool gives one")
                .with_hint("export it on the host, or through the HTTP API"));
        }
        let file =
            caller.call(ExportAssessment { id, format, with_text: false, with_waived }).await?;
        let text = String::from_utf8(file.bytes).map_err(Error::internal)?;
        let start = text.floor_char_boundary(paging::cursor(cursor.as_deref())?);
        let end = text.floor_char_boundary(start + PAGE);
        Ok(Exported {
            digest: Digest::of(text.as_bytes()).to_string(),
            bytes: text.len(),
            content: text[start..end].into(),
            cursor: (end < text.len()).then(|| end.to_string()),
        })
    }
}
