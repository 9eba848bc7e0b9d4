//! Results in words, the same on a terminal, in an export and on a page.

use std::fmt;

use assize_analysis::content;
use assize_governance::check_name;
use assize_kernel::counted;

use crate::{
    Assessment, CoverageStatus, Finding, FindingState, FlowStep, Status, Unexamined, Verdict,
    Waiver,
};

impl Assessment {
    /// Whether it is sealed or canceled.
    pub fn is_final(&self) -> bool {
        matches!(self.state, Status::Sealed | Status::Canceled)
    }

    /// Its verdict, or else its state.
    pub(crate) fn word(&self) -> &'static str {
        self.verdict.map_or(self.state.name(), Verdict::name)
    }

    /// What a list with no finding means. It is clean only if every check is complete.
    pub(crate) fn without_findings(&self) -> String {
        let is_open = |check: &&crate::Coverage| check.status != CoverageStatus::Complete;
        let open = counted(self.coverage.iter().filter(is_open).count(), "check");
        let is_complete = !self.coverage.iter().any(|check| is_open(&check));
        if self.cancel_requested {
            format!(
                "Nothing was found before it was canceled, with {open} unfinished. It is not known to be clean."
            )
        } else if !self.is_final() {
            "Nothing has been found so far, and the checks have not all finished.".into()
        } else if !self.coverage.iter().any(|check| check.counts) {
            "Nothing was checked, so it is not known to be clean.".into()
        } else if is_complete {
            "Its checks are complete, and found nothing.".into()
        } else {
            format!("Nothing was found, with {open} incomplete. It is not known to be clean.")
        }
    }

    /// Why it has its verdict, or has none, in a few words.
    pub(crate) fn reason(&self) -> String {
        let checks = |status| self.coverage.iter().filter(|check| check.status == status).count();
        let gaps = checks(CoverageStatus::Gap);
        let pending = checks(CoverageStatus::Pending);
        let tally = self.tally;
        let parts = [
            (
                self.cancel_requested && self.state != Status::Canceled,
                "cancellation requested".into(),
            ),
            (self.interrupted, "interrupted".into()),
            (self.handed_over, "handed over".into()),
            (
                tally.blocking == 0 && !self.coverage.iter().any(|check| check.counts),
                "no policy or role applies, so nothing was checked".into(),
            ),
            (self.verdict == Some(Verdict::Satisfied), "nothing blocks".into()),
            (pending > 0, format!("{} unfinished", counted(pending, "check"))),
            (!self.under_review.is_empty(), "under review".into()),
            (tally.blocking > 0, counted(tally.blocking, "blocking finding")),
            (gaps > 0, format!("{} incomplete", counted(gaps, "check"))),
            (tally.unresolved > 0, counted(tally.unresolved, "unresolved finding")),
            (tally.waived > 0, format!("{} let through", counted(tally.waived, "finding"))),
            (tally.rejected > 0, format!("{} disproved", counted(tally.rejected, "finding"))),
        ];
        let parts: Vec<String> =
            parts.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect();
        let why = if parts.is_empty() { "no verdict".into() } else { parts.join(", ") };
        match self.verdict {
            Some(_) => [why].into_iter().chain(self.checks()).collect::<Vec<_>>().join(". "),
            None => why,
        }
    }

    /// Sentences on the checks behind the verdict, on how they ran, and on what none of them examined.
    pub(crate) fn checks(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        let beginnings = [
            (CoverageStatus::Complete, "Checked by"),
            (CoverageStatus::Gap, "Not fully checked by"),
        ];
        for (status, beginning) in beginnings {
            let checks = self.coverage.iter().filter(|it| it.counts && it.status == status);
            let checks = checks.map(|check| check.obligation.trim_start_matches("security/"));
            // An imported plan may name a check anything, and this text is printed as it is.
            let checks: Vec<_> = checks.filter(|name| check_name(name).is_ok()).collect();
            if !checks.is_empty() {
                sentences.push(format!("{beginning} {}", checks.join(", ")));
            }
        }
        let unconfined: Vec<_> = self.programs.iter().filter(|it| it.unconfined).collect();
        let updated = self.programs.iter().filter(|it| !it.updates.is_empty()).collect();
        let caveats =
            [("Ran unconfined:", unconfined), ("Program updated during the run:", updated)];
        for (beginning, programs) in caveats {
            let roles = programs.iter().map(|program| &*program.role);
            let roles: Vec<_> = roles.map(|id| check_name(id).map_or("?", |()| id)).collect();
            if !roles.is_empty() {
                sentences.push(format!("{beginning} {}", roles.join(", ")));
            }
        }
        let with_preset = |content: &Unexamined| match content.presets.first() {
            Some(preset) => format!("{} (--scanner {preset})", content.title()),
            None => content.title(),
        };
        let unexamined: Vec<_> = self.unexamined.iter().map(with_preset).collect();
        if !unexamined.is_empty() {
            sentences.push(format!("No known check examined {}", unexamined.join(", ")));
        }
        sentences
    }
}

impl Unexamined {
    fn title(&self) -> String {
        match &*self.kind {
            content::DEPENDENCIES => "dependencies' vulnerabilities".into(),
            content::INFRASTRUCTURE => "containers and infrastructure".into(),
            language if content::is_language(language) => format!("{language} code"),
            other => other.into(),
        }
    }
}

impl Finding {
    /// Its rule, or failing that its weakness or its finder.
    pub(crate) fn name(&self) -> &str {
        self.rule.as_ref().or(self.weakness.as_ref()).unwrap_or(&self.policy)
    }

    /// Its message, or that it has none.
    pub(crate) fn text(&self) -> &str {
        if self.message.is_empty() { "(its text is not stored)" } else { &self.message }
    }

    pub(crate) fn place(&self) -> Option<String> {
        self.path.as_ref().map(|path| place(path, self.line, self.column))
    }

    /// Its scanner's help, unless that only repeats its message.
    pub(crate) fn further_help(&self) -> Option<&str> {
        self.help.as_deref().filter(|help| !self.message.ends_with(help))
    }

    /// Why it does or does not block.
    pub(crate) fn standing(&self) -> String {
        let reason = self.justification.as_deref().unwrap_or_default();
        let until = self.expires.map(|at| at.strftime("%F %R UTC").to_string()).unwrap_or_default();
        let standing = match (self.state, self.waiver) {
            (FindingState::Validated, None) if !self.blocking => {
                "not yet compared with the baseline".into()
            }
            (FindingState::Validated, None) if let Some(first) = &self.approval => {
                let by = &first.by;
                let expires = first.expires;
                let controls = first.controls.join("`, `");
                format!(
                    "blocking; needs a second approver after {by}: until {expires}, with `{controls}`"
                )
            }
            (FindingState::Validated, None) if let Some(decided) = &self.decision => {
                format!("blocking; it was {}", decided.words())
            }
            (FindingState::Validated, None) if self.expires.is_some() => {
                format!("blocking; it was let through only until {until}")
            }
            (FindingState::Validated, None) if !reason.is_empty() => {
                format!("blocking; denied: {reason}")
            }
            (FindingState::Validated, None) => "blocking".into(),
            (_, Some(Waiver::BelowThreshold)) => "below `fail_on`".into(),
            (_, Some(Waiver::Baseline)) if let Some(decided) = &self.decision => {
                format!("in the baseline, and {}", decided.words())
            }
            (_, Some(Waiver::Baseline)) => "in the baseline".into(),
            (_, Some(Waiver::Exception)) => {
                let by = self.approved_by.as_ref().map(|name| format!(" by {name}"));
                format!("excepted{} until {until}: {reason}", by.unwrap_or_default())
            }
            (_, Some(Waiver::Accepted)) if let Some(decided) = &self.decision => decided.words(),
            (_, Some(waiver)) => waiver.to_string(),
            (FindingState::Unresolved, None) => {
                let missing: Vec<_> = self.missing.iter().map(|missing| missing.name()).collect();
                format!("unresolved ({})", missing.join(", "))
            }
            (state, None) => state.name().to_lowercase(),
        };
        let others = self.also_found_by.iter();
        let others = others.map(|it| format!(", also found by {} as {}", it.scanner, it.rule));
        standing
            + &others.collect::<String>()
            + if self.models_only { ", by models alone" } else { "" }
            + if self.path_guessed { ", at a guessed path" } else { "" }
            + if self.changed == Some(true) { ", in a changed file" } else { "" }
    }
}

/// Its place, and then its message.
impl fmt::Display for FlowStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&place(&self.path, self.line, self.column))?;
        self.message.iter().try_for_each(|message| write!(f, ": {message}"))
    }
}

fn place(path: &str, line: Option<u32>, column: Option<u32>) -> String {
    match (line, column) {
        (Some(line), Some(column)) => format!("{path}:{line}:{column}"),
        (Some(line), None) => format!("{path}:{line}"),
        (None, _) => path.into(),
    }
}
