//! Giving an export to an agent, a page at a time.

use std::sync::Arc;

use assize_kernel::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::export::ExportAssessment;
use crate::{
    Assize, Error, Format, Permission, Result,
    ops::{Operation, caller::Caller, paging},
    report::{paged::Version, redact::verbatim},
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

/// The export from which the pages are cut.
struct Whole {
    text: String,
    digest: Digest,
}

impl Operation for ExportPage {
    const NEEDS: Permission = Permission::Export;
    type Answer = Exported;

    async fn run(self, caller: &Caller) -> Result<Exported> {
        let Self { id, format, with_waived, cursor } = self;
        if format == Format::Bundle {
            return Err(Error::invalid("a bundle holds the host's paths, so no tool gives one")
                .with_hint("export it on the host, or through the HTTP API"));
        }
        let read = |assize: &Assize, id: String| {
            Ok((assize.store().read(|reader| Version::read(reader, &id))?, id))
        };
        let (version, id) = caller.assize.with_id(&id, read).await?;
        let asked = format!("export {format} {with_waived}");
        let key = caller.page_key(version, asked, caller.redactor().await?);
        let paged = caller.server()?.paged();
        // A first page always verifies the assessment as it is now.
        if cursor.is_none() {
            paged.forget(&key);
        }
        let whole = match paged.get(&key) {
            Some(whole) => whole,
            None => {
                let export = ExportAssessment { id, format, with_text: false, with_waived };
                let bytes = caller.call(export).await?.bytes;
                let digest = Digest::of(&bytes);
                let text = String::from_utf8(bytes).map_err(Error::internal)?;
                let whole = Arc::new(Whole { text, digest });
                if whole.text.len() > PAGE {
                    paged.keep(key, whole.clone(), whole.text.len());
                }
                whole
            }
        };
        let Whole { text, digest } = &*whole;
        let start = text.floor_char_boundary(paging::cursor(cursor.as_deref())?);
        let end = text.floor_char_boundary(start + PAGE);
        Ok(Exported {
            digest: digest.to_string(),
            bytes: text.len(),
            content: text[start..end].into(),
            cursor: (end < text.len()).then(|| end.to_string()),
        })
    }
}
