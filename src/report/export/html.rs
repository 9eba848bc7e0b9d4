//! One page that loads nothing and runs nothing.

use maud::{DOCTYPE, PreEscaped, html};

use crate::{Assessment, Finding, Verdict, report::page, text::Escaped};

pub(crate) fn document(view: &Assessment, findings: &[Finding]) -> String {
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
                @for finding in findings { (page::finding(finding, None)) }
                @if findings.is_empty() { p.quiet { "There are none." } }
                h2 { "Record" }
                (page::record(view))
            } }
        }
    };
    page.into_string()
}
