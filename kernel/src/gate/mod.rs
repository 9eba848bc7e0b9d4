//! Which validated findings block, and which are let through.

mod globs;
mod shortlist;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use globset::GlobMatcher;
use serde::{Deserialize, Serialize};

pub use self::globs::glob;
use self::shortlist::Shortlist;
use crate::{Digest, Finding, Rules, Severity, State, Time, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    #[serde(skip_serializing_if = "is_default")]
    pub fail_on: Option<Severity>,
    /// By the id of a rule, which may be a scanner's or a contract's.
    #[serde(skip_serializing_if = "is_default")]
    pub rules: BTreeMap<String, RuleSetting>,
    #[serde(skip_serializing_if = "is_default")]
    pub exceptions: Vec<Exception>,
    #[serde(skip_serializing_if = "is_default")]
    pub baseline: Option<Baseline>,
    /// Blocking findings wait for a person's decision.
    #[serde(skip_serializing_if = "is_default")]
    pub review: bool,
}

/// What the configuration makes of one rule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleSetting {
    /// Its findings are shown, and never block.
    Advisory,
    /// It has no findings.
    Off,
    /// Its findings have this severity, even if it is advisory by itself.
    #[serde(untagged)]
    Severity(Severity),
}

impl RuleSetting {
    pub fn name(self) -> &'static str {
        match self {
            Self::Advisory => "advisory",
            Self::Off => "off",
            Self::Severity(severity) => severity.name(),
        }
    }
}

/// Lets through the findings that match all that it names, until it expires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    #[serde(default, skip_serializing_if = "is_default")]
    pub rule: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint: Option<Digest>,
    pub reason: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved_by: Option<String>,
    /// The first instant at which it no longer holds.
    pub expires: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    /// The assessment whose validated findings these are.
    pub assessment: String,
    /// Under the first rules, the fingerprints that it lets through.
    #[serde(default, skip_serializing_if = "is_default")]
    pub findings: BTreeMap<Digest, Severity>,
    /// If it came in a bundle, the digest of the blob that holds an extract of that bundle.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bundle: Option<Digest>,
    /// The fingerprints of the risks that were denied since, in the runs that `latest` skipped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub denied: BTreeSet<Digest>,
}

impl Baseline {
    pub fn new(assessment: String) -> Self {
        Self { assessment, findings: BTreeMap::new(), bundle: None, denied: BTreeSet::new() }
    }
}

named! {
    /// Why a validated finding does not block.
    #[non_exhaustive]
    pub enum Waiver {
        /// Its rule never blocks.
        Advisory = "advisory",
        /// Its severity is below `fail_on`.
        BelowThreshold = "below_threshold",
        /// The baseline has it, at this severity or a higher one.
        Baseline = "baseline",
        /// A current exception covers it.
        Exception = "exception",
        /// A person accepted the risk.
        Accepted = "accepted",
    }
}

impl Gate {
    pub(crate) fn check(&self) -> Result<(), globset::Error> {
        let mut patterns = self.exceptions.iter().filter_map(|exception| exception.path.as_ref());
        patterns.try_for_each(|pattern| glob(pattern).map(drop))
    }
}

impl State {
    /// It serves any number of findings.
    pub(crate) fn gate_at(&self, now: Time) -> GateAt<'_> {
        let gate = &self.plan.gate;
        GateAt {
            gate,
            rules: self.plan.rules,
            undecided: self.lacks_comparison(),
            now,
            shortlist: OnceLock::new(),
            globs: vec![OnceLock::new(); gate.exceptions.len()],
        }
    }
}

/// A gate, with expiries judged at one instant.
pub struct GateAt<'a> {
    gate: &'a Gate,
    rules: Rules,
    /// Any finding may yet turn out to be in the baseline.
    undecided: bool,
    now: Time,
    shortlist: OnceLock<Shortlist<'a>>,
    globs: Vec<OnceLock<Option<Arc<GlobMatcher>>>>,
}

impl<'a> GateAt<'a> {
    /// The indexes of the exceptions that could name a finding, in order. No other one does.
    pub fn shortlist(&self, finding: &Finding) -> Vec<usize> {
        if self.gate.exceptions.is_empty() {
            return vec![];
        }
        self.shortlist.get_or_init(|| Shortlist::new(&self.gate.exceptions)).of(finding)
    }

    /// The exceptions that name `finding`, expired ones too, with their indexes.
    pub fn exceptions(&self, finding: &Finding) -> impl Iterator<Item = (usize, &'a Exception)> {
        let all = &self.gate.exceptions;
        let tried = self.shortlist(finding).into_iter().filter_map(|at| Some((at, all.get(at)?)));
        tried.filter(move |&(index, exception)| {
            let inherited = finding.known.is_some_and(|known| known.exceptions.contains(&index));
            // A guessed path may keep a finding blocking, and never lets one through.
            let is_doubtful =
                exception.path.is_some() && finding.is_guessed() && self.now < exception.expires;
            // An edit of a secret's file changes its fingerprint, and must not undo an expiry.
            let may_have_named_it = exception.expires <= self.now
                && finding.candidate.identity.as_ref().is_some_and(|identity| identity.secret)
                && exception
                    .fingerprint
                    .is_some_and(|it| it.begins_like(&finding.candidate.fingerprint));
            (inherited || may_have_named_it || self.names(index, finding)) && !is_doubtful
        })
    }

    /// Whether the exception at `index` matches a finding, which may be another assessment's.
    pub fn names(&self, index: usize, finding: &Finding) -> bool {
        let exception = &self.gate.exceptions[index];
        let at_path = |path| {
            let glob = self.globs[index].get_or_init(|| globs::matcher(exception.path.as_ref()?));
            glob.as_ref().is_some_and(|glob| glob.is_match(path))
        };
        // A scanner's exception must not let through what the built-in rule alone would block.
        let is_advisory = finding.candidate.stated.as_ref().is_some_and(|stated| stated.advisory);
        let twins = finding.twins.iter().filter(|_| is_advisory && finding.setting.is_none());
        let twins = twins.map(|twin| (Some(&*twin.rule), twin.fingerprint));
        let mut sources = twins.chain([(finding.rule(), finding.candidate.fingerprint)]);
        sources.any(|(rule, fingerprint)| {
            exception.rule.as_deref().is_none_or(|named| Some(named) == rule)
                && exception.fingerprint.is_none_or(|named| named == fingerprint)
        }) && (exception.path.is_none() || finding.path().is_some_and(at_path))
    }

    pub fn waiver(&self, finding: &Finding) -> Option<Waiver> {
        let severity = finding.severity().filter(|_| finding.is_validated())?;
        let is_advisory = match finding.setting {
            Some(setting) => setting == RuleSetting::Advisory,
            // A rule that is advisory by itself must not hide a scanner's blocking finding.
            None => {
                finding.candidate.stated.as_ref().is_some_and(|stated| stated.advisory)
                    && finding.twins.is_empty()
            }
        };
        if is_advisory {
            Some(Waiver::Advisory)
        } else if self.gate.fail_on.is_some_and(|threshold| severity < threshold) {
            Some(Waiver::BelowThreshold)
        } else if self.baseline_covers(finding, severity) {
            Some(Waiver::Baseline)
        } else if self.exceptions(finding).any(|(_, exception)| self.now < exception.expires) {
            Some(Waiver::Exception)
        } else if finding.decided.is_some_and(|decided| self.now < decided.holds_until()) {
            Some(Waiver::Accepted)
        } else {
            None
        }
    }

    fn baseline_covers(&self, finding: &Finding, severity: Severity) -> bool {
        if self.rules == Rules::FIRST {
            let listed = |old: &Baseline| old.findings.get(&finding.candidate.fingerprint).copied();
            return self.gate.baseline.as_ref().and_then(listed).is_some_and(|was| severity <= was);
        }
        let Some(known) = finding.known else { return false };
        // Someone set a date by which it had to be gone, and a baseline must not put that off.
        let exception_ends = self.exceptions(finding).map(|(_, exception)| exception.expires).max();
        let decision_ends = finding.decided.map(|decided| decided.holds_until());
        [known.until, exception_ends, decision_ends].into_iter().flatten().all(|end| self.now < end)
    }

    /// Whether it is validated, and the comparison with the baseline will say if it blocks.
    pub fn awaits_comparison(&self, finding: &Finding) -> bool {
        self.undecided && finding.is_validated() && self.waiver(finding).is_none()
    }

    pub fn blocks(&self, finding: &Finding) -> bool {
        !self.undecided
            && finding.is_listed()
            && finding.is_validated()
            && self.waiver(finding).is_none()
    }
}
