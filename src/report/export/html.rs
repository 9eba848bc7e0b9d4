//! One page that loads nothing and runs nothing.

use std::io::{self, BufWriter, Write};

use maud::{DOCTYPE, PreEscaped, html};

use super::Findings;
use crate::{Assessment, Verdict, report::page, text::Escaped};

/// Where the findings go. No text can imitate it, since all text is escaped.
const FINDINGS: &str = "<findings>";

pub(crate) fn write(view: &Assessment, findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
    let verdict = view.verdict.map_or("", Verdict::name);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (verdict) ": " (Escaped(&view.subject.name)) }
                style { (PreEscaped(page::STYLE)) }
            }
            body { main {
                (page::verdict(view))
                h2 { "Coverage" }
                (page::coverage(view))
                h2 { "Findings" }
                (PreEscaped(FINDINGS))
                @if findings.ranks.is_empty() { p.quiet { (view.without_findings()) } }
                h2 { "Record" }
                (page::record(view))
            } }
        }
    };
    let (before, after) = page.0.split_once(FINDINGS).unwrap_or((&page.0, ""));
    let mut out = BufWriter::new(out);
    out.write_all(before.as_bytes())?;
    for finding in findings.iter() {
        out.write_all(page::finding(&finding, None).0.as_bytes())?;
    }
    out.write_all(after.as_bytes())?;
    out.flush()
}
