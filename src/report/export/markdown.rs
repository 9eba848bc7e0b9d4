//! Markdown for a CI job's summary. All text from outside stands in code spans, where nothing
//! is a link, a mention or markup. Only a scanner's web link stands outside one, and shows its address.

use std::fmt::{Display, Write};

use super::Findings;
use crate::{Assessment, Finding, Verdict, text::Escaped};

/// With these, a summary stays within the 1 MiB that GitHub shows.
const FINDINGS_SHOWN: usize = 100;
const GAPS_SHOWN: usize = 50;
const PROGRAMS_SHOWN: usize = 50;
const CONTROLS_SHOWN: usize = 4;
const LONGEST_TEXT: usize = 600;

pub(crate) fn document(view: &Assessment, findings: &Findings) -> String {
    let mut page = String::new();
    let mut line = |text: String| _ = writeln!(page, "{text}");
    let verdict = view.verdict.map_or("", Verdict::name);
    let name = code(&view.subject.name);
    line(format!("## Assize: {verdict}\n\n{name}: {}.\n", view.reason()));

    let tags: Vec<_> = view.scope.tags(None).iter().map(code).collect();
    if !tags.is_empty() {
        line(format!("Scope: {}.\n", tags.join(", ")));
    }

    line("### Coverage\n".into());
    let mut room = GAPS_SHOWN;
    for coverage in &view.coverage {
        line(format!("- **{}** {}", coverage.status, code(&coverage.obligation)));
        let texts: Vec<_> = coverage.gaps.iter().chain(&coverage.notes).collect();
        let (listed, rest) = texts.split_at(room.min(texts.len()));
        room -= listed.len();
        listed.iter().for_each(|text| line(format!("  - {}", code(text))));
        if !rest.is_empty() {
            line(format!("  - and {} more", rest.len()));
        }
    }
    for (policy, why) in &view.not_applicable {
        line(format!("- Not run: {}, since {}", code(policy), code(why)));
    }

    if !view.programs.is_empty() {
        line("\n### Programs\n".into());
    }
    for program in view.programs.iter().take(PROGRAMS_SHOWN) {
        line(format!("- {}: {}", code(&program.role), code(program.summary())));
    }

    let count = findings.ranks.len();
    if count > 0 {
        line("\n### Findings\n".into());
    }
    for finding in findings.iter().take(FINDINGS_SHOWN) {
        let severity = finding.severity.map(|level| format!("**{level}** ")).unwrap_or_default();
        let place = finding.place().map(|at| format!(" in {}", code(at))).unwrap_or_default();
        line(format!("- {severity}{}{place}: {}", code(finding.name()), code(finding.standing())));
        line(format!("  - {}", code(finding.text())));
        // The line above may have been cut before it.
        for control in
            finding.decision.iter().flat_map(|decided| &decided.controls).take(CONTROLS_SHOWN)
        {
            line(format!("  - Control: {}", code(control)));
        }
        finding.fix.iter().for_each(|fix| line(format!("  - {fix}")));
        from_scanner(&finding).iter().for_each(|text| line(format!("  - {text}")));
    }
    if count > FINDINGS_SHOWN {
        line(format!("\n`assize findings` shows {} more.", count - FINDINGS_SHOWN));
    }
    line(format!("\nAssessment `{}`, subject `{:.12}`.", view.id, view.subject.digest));
    page
}

fn from_scanner(finding: &Finding) -> Vec<String> {
    let mut items = Vec::new();
    if let Some(help) = finding.further_help() {
        items.push(code(help.split_whitespace().collect::<Vec<_>>().join(" ")));
    }
    if !finding.flow.is_empty() {
        let steps: Vec<_> = finding.flow.iter().map(ToString::to_string).collect();
        items.push(format!("Flow: {}", code(steps.join(" → "))));
    }
    if !finding.cwes.is_empty() {
        items.push(finding.cwes.join(", "));
    }
    if let Some(link) = &finding.link {
        items.push(format!("<{link}>"));
    }
    items
}

fn code(text: impl Display) -> String {
    let mut text = Escaped(text).to_string();
    if text.len() > LONGEST_TEXT {
        text.replace_range(text.floor_char_boundary(LONGEST_TEXT).., "…");
    }
    let longest_run = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    format!("{fence} {text} {fence}")
}
