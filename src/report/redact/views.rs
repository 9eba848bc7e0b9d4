//! The text in each view that a worker, a scanner or an operator wrote.

use assize_analysis::secrets;

use super::Redact;
use crate::{
    Assessment, Decided, Diff, Entry, Finding, ListedWaiver, Listing, Preflight, ProblemKind,
    Program, Standing, Verification, stored::prose::MALFORMED, text::Redactor,
};

impl Redact for Assessment {
    fn redact(&mut self, redactor: &Redactor) {
        self.attempts.iter_mut().for_each(|attempt| attempt.stderr = None);
        let reasons = self.attempts.iter_mut().flat_map(|attempt| &mut attempt.reason);
        let coverage = self.coverage.iter_mut().flat_map(|coverage| {
            coverage.gaps.iter_mut().chain(&mut coverage.notes).chain(&mut coverage.reason)
        });
        for text in reasons.chain(coverage).chain(&mut self.blockers) {
            // What follows these words may quote the output, and so the source.
            if let Some(at) = text.find(MALFORMED) {
                text.truncate(at + MALFORMED.len());
            }
            *text = redactor.cut(&secrets::redact(text));
        }
        self.programs.redact(redactor);
        for launch in self.attempts.iter_mut().flat_map(|attempt| &mut attempt.launch) {
            launch.version.redact(redactor);
        }
        self.labels.redact(redactor);
        self.not_applicable.redact(redactor);
        for exception in &mut self.gate.exceptions {
            exception.path.redact(redactor);
            exception.reason.redact(redactor);
        }
    }
}

impl Redact for Program {
    fn redact(&mut self, redactor: &Redactor) {
        self.launch.iter_mut().for_each(|launch| launch.version.redact(redactor));
    }
}

impl Redact for Finding {
    fn redact(&mut self, redactor: &Redactor) {
        self.message.redact(redactor);
        self.justification.redact(redactor);
        self.decision.iter_mut().for_each(|decided| decided.redact(redactor));
        self.rule.redact(redactor);
        self.also_found_by.iter_mut().for_each(|other| other.rule.redact(redactor));
        self.help.redact(redactor);
        // With a part cut out, it would lead nowhere.
        self.link.take_if(|link| redactor.cut(link) != **link);
        self.path.iter_mut().for_each(cut_if_outside);
        for step in &mut self.flow {
            step.message.redact(redactor);
            cut_if_outside(&mut step.path);
        }
    }
}

impl Redact for Decided {
    fn redact(&mut self, redactor: &Redactor) {
        self.reason.redact(redactor);
        self.controls.redact(redactor);
        self.withdrawn.iter_mut().for_each(|withdrawal| withdrawal.reason.redact(redactor));
    }
}

impl Redact for ListedWaiver {
    fn redact(&mut self, redactor: &Redactor) {
        self.reason.redact(redactor);
        self.controls.redact(redactor);
        self.rule.redact(redactor);
        self.path.iter_mut().for_each(cut_if_outside);
        self.withdrawn.iter_mut().for_each(|withdrawal| withdrawal.reason.redact(redactor));
    }
}

impl Redact for Standing {
    fn redact(&mut self, redactor: &Redactor) {
        for problem in &mut self.problems {
            // The reason may quote the configuration, or what git said of the remote.
            if problem.kind == ProblemKind::Refused {
                problem.message = "a start was refused; the permission `disclose` shows why".into();
            }
            problem.message.redact(redactor);
        }
    }
}

/// A scanner may name a file outside the subject.
pub(crate) fn cut_if_outside(path: &mut String) {
    if matches!(path.as_bytes(), [b'/', ..] | [b'.', b'.', b'/', ..] | [_, b':', b'/', ..]) {
        *path = format!("…/{}", path.rsplit('/').next().unwrap_or_default());
    }
}

impl Redact for Diff {
    fn redact(&mut self, redactor: &Redactor) {
        for findings in [&mut self.new, &mut self.unchanged, &mut self.fixed, &mut self.unchecked] {
            findings.redact(redactor);
        }
    }
}

impl Redact for Entry {
    fn redact(&mut self, redactor: &Redactor) {
        self.summary.redact(redactor);
    }
}

impl Redact for Listing {
    fn redact(&mut self, redactor: &Redactor) {
        self.assessments.iter_mut().for_each(|listed| listed.labels.redact(redactor));
    }
}

impl Redact for Preflight {
    fn redact(&mut self, redactor: &Redactor) {
        self.not_applicable.redact(redactor);
        for check in &mut self.checks {
            check.gap.redact(redactor);
            check.blocker.redact(redactor);
        }
    }
}

impl Redact for Verification {
    fn redact(&mut self, redactor: &Redactor) {
        self.programs.redact(redactor);
        self.faults.iter_mut().for_each(|fault| fault.message.redact(redactor));
    }
}
