//! The two roles of a built-in policy: a finder, and a validator that trusts nothing it says.

pub(crate) mod selection;

use std::{collections::BTreeSet, io};

use assize_analysis::{Examination, Rule, Surroundings, View, drained};
use assize_kernel::{
    Anchor, Builtin, Candidate, CandidateId, Command, Contribution, Digest, Disposition, Manifest,
    Plan, Proof, ProofResult, Purpose, Report, Role, RuleSetting, Rules, State, Stated, limits,
};
use assize_recovery::Assessment;

use self::selection::{DERIVED_AGAIN, POLICY_WEAKNESS};
use super::{attempt::Local, failure::Failure};
use crate::{
    Assize, Error, Result,
    handle::Inputs,
    stored::{
        manifests::shared_manifest,
        outlines::Outlines,
        prose::{self, Imported, Prose, Submission},
    },
    system::patience::Stop,
    text::glob_set,
};

/// Once `stop` is ready, the policy's thread ends at the next file that it asks for.
pub(super) async fn run(
    local: &Local,
    builtin: &Builtin,
    stop: impl Future<Output = Failure>,
) -> Result<Submission, Failure> {
    let ended = Stop::default();
    let own = local.clone();
    let builtin = builtin.clone();
    let seen = ended.clone();
    let work = local.assize.patiently(move |_| work(&own, &builtin, &seen));
    tokio::select! {
        done = work => Ok(done?),
        failure = stop => {
            ended.request("the attempt has ended");
            Err(failure)
        }
    }
}

fn work(local: &Local, builtin: &Builtin, ended: &Stop) -> Result<Submission> {
    let Local { assize, assessment, inputs, .. } = local;
    let role = local.role();
    let state = &assessment.state;
    let plan = &assessment.state.plan;
    let manifest = shared_manifest(assize.store(), plan.subject.digest)?;
    let examination = examine(assize, assessment, role, builtin, &manifest, inputs, ended)?;
    let Some(finder) = &builtin.validates else {
        let room = limits::FINDINGS.saturating_sub(state.candidates);
        return Ok(propose(&role.id, examination, room, &manifest, plan.rules));
    };

    let index = plan.role_index(finder).ok_or_else(|| Error::internal("the plan has no finder"))?;
    let claimed = state.progress[index].contribution.as_deref();
    let claimed = claimed.ok_or_else(|| Error::internal("the finder has not contributed"))?;
    let text = assize.store().read(|reader| prose::read(reader, assessment, index))?;
    // Only a finder that declared a gap can have been cut short by the limit on findings.
    let cut = claimed.disposition == Disposition::Partial;
    let room = if cut { claimed.candidates.len() } else { limits::FINDINGS };
    Ok(validate(index, claimed, &text, &propose(finder, examination, room, &manifest, plan.rules)))
}

/// What a role that has finished should have contributed, if its finder was honest. It blocks.
pub(crate) fn again(assize: &Assize, assessment: &Assessment, index: usize) -> Result<Submission> {
    let state = &assessment.state;
    let role = &state.plan.roles[index];
    let builtin = role.builtin().ok_or_else(|| Error::internal("it is no built-in role"))?;
    if let Some(finder) = builtin.validates.as_ref().and_then(|id| state.role_index(id)) {
        return Ok(proving_all(finder, state.progress[finder].candidates()));
    }
    let manifest = assize.store().read(|reader| reader.manifest(&state.plan.subject.digest))?;
    let examination = examine(
        assize,
        assessment,
        role,
        builtin,
        &manifest,
        &Inputs::default(),
        &Stop::default(),
    )?;
    let is_full = state.candidates >= limits::FINDINGS;
    let room = if is_full { state.progress[index].candidates() } else { limits::FINDINGS };
    Ok(propose(&role.id, examination, room, &manifest, state.plan.rules))
}

/// Whether every policy was planned in this build's version.
pub(crate) fn is_current(state: &State) -> bool {
    state.plan.roles.iter().filter_map(Role::builtin).all(|builtin| {
        assize_analysis::policy(&builtin.policy).is_none_or(|it| it.version <= builtin.version)
    })
}

/// The command that moves an unfinished policy to this build's version, if one is behind.
pub(crate) fn upgrade(state: &State) -> Option<Command> {
    state.plan.roles.iter().enumerate().find_map(|(index, role)| {
        let version = assize_analysis::policy(&role.builtin()?.policy)?.version;
        state
            .can_upgrade(index, version)
            .then(|| Command::Upgrade { role: role.id.clone(), version })
    })
}

fn examine(
    assize: &Assize,
    assessment: &Assessment,
    role: &Role,
    builtin: &Builtin,
    manifest: &Manifest,
    inputs: &Inputs,
    ended: &Stop,
) -> Result<Examination> {
    let id = &builtin.policy;
    let state = &assessment.state;
    let version = state.role_index(&role.id).and_then(|index| state.version_of(index));
    let version = version.unwrap_or(builtin.version);
    let policy = assize_analysis::policy(id).filter(|policy| policy.version == version);
    let policy = policy.ok_or_else(|| {
        Error::invalid(format!("this build does not have version {version} of {id}"))
    })?;
    let plan = &assessment.state.plan;
    let exclude = glob_set(&plan.exclude)?;
    let goes_on = || ended.reason().map_or(Ok(()), |why| Err(io::Error::other(why)));
    let read = |digest: &Digest| goes_on().and_then(|()| inputs.get(assize, digest));
    let view = View { manifest, targets: &plan.targets, exclude: &exclude, read: &read };
    let is_rated_anew =
        |rule: &Rule| matches!(plan.gate.rules.get(rule.id), Some(RuleSetting::Severity(_)));
    let examination = match (&builtin.report, policy.format(), assessment.state.report_for(role)) {
        (None, ..) => policy.examine(&view),
        (Some(report), Some(format), Some(row)) => assize.store().read(|reader| {
            let stored = Outlines::new(reader, &plan.subject)?;
            let around = Surroundings {
                manifest,
                outlines: &|file| goes_on().and_then(|()| stored.get(file)),
                folder: report.folder(),
                prefix: &plan.subject.prefix,
                apart_as: apart_as(plan, builtin),
                // If the configuration rates a rule anew, the report's severities say nothing.
                fail_on: plan.gate.fail_on.filter(|_| !policy.rules.iter().any(is_rated_anew)),
            };
            Ok::<_, Error>(format.examine(row, reader.blob(&row.digest)?, &origin(report), &around))
        })?,
        _ => return Err(Error::internal("the role has no report to read")),
    };
    let mut examination =
        examination.map_err(|cause| Error::file("read", assize.folder(), cause))?;
    // Or a finding that is missing from such a report would count as fixed.
    if let Some(Report::FromRole(printer)) = &builtin.report
        && let Some(printed) = state.progress_of(printer).and_then(|it| it.contribution.as_ref())
        && printed.disposition == Disposition::Partial
    {
        examination.gaps.push(format!("role `{printer}` did not scan every file"));
    }
    Ok(examination)
}

/// The name of a reader's report, if its policy was supplied with several.
fn apart_as<'a>(plan: &'a Plan, reader: &'a Builtin) -> Option<&'a str> {
    let name = |builtin: &'a Builtin| match builtin.report.as_ref()? {
        Report::Given(row) => Some(&*row.path),
        Report::FromRole(role) => Some(&**role),
        Report::Own(_) | Report::InSubject(_) => None,
    };
    let finders = plan.roles.iter().filter_map(Role::builtin).filter(|it| it.validates.is_none());
    let supplied = finders.filter(|it| it.policy == reader.policy).filter_map(name).count();
    name(reader).filter(|_| supplied > 1)
}

fn origin(report: &Report) -> String {
    match report {
        Report::Given(row) => format!("the given report {}", row.path),
        Report::Own(row) | Report::InSubject(row) => format!("the subject's own {}", row.path),
        Report::FromRole(role) => format!("the output of role `{role}`"),
    }
}

/// An examination as a contribution of at most `room` candidates.
fn propose(
    finder: &str,
    examination: Examination,
    room: usize,
    manifest: &Manifest,
    rules: Rules,
) -> Submission {
    let Examination { mut findings, mut gaps, notes, tools, lists_above } = examination;
    if findings.len() > room {
        // What blocks is kept before what does not.
        findings.sort_by_key(|finding| (finding.advisory, std::cmp::Reverse(finding.severity)));
        let left = findings.len() - room;
        let limit = limits::FINDINGS;
        gaps.push(format!("{left} findings are past the limit of {limit} for an assessment"));
        findings.truncate(room);
    }
    let details = findings.iter_mut().map(|finding| std::mem::take(&mut finding.details));
    let imported = Imported::new(details.collect());
    let paths: BTreeSet<_> = findings.iter().map(|finding| &finding.anchor.0).collect();
    let files = paths.into_iter().filter_map(|path| manifest.get(path).cloned()).collect();
    let candidate = |(number, finding): (usize, assize_analysis::Finding)| {
        let assize_analysis::Finding { rule, severity, advisory, path, guessed, .. } = finding;
        let (file, span) = finding.anchor;
        let same_as = assize_analysis::same_as(&rule).iter().map(|&rule| rule.into()).collect();
        let candidate = Candidate {
            id: number.to_string(),
            weakness: POLICY_WEAKNESS.into(),
            control: finder.into(),
            ecosystem: None,
            anchors: vec![Anchor { path: file, start: span.start, end: span.end }],
            evidence: vec![],
            fingerprint: finding.fingerprint,
            line: finding.line,
            stated: Some(Stated { rule, severity, advisory, path, guessed, same_as }),
            // Under the first rules its finder may have run already, and it gave none.
            identity: (rules != Rules::FIRST).then_some(finding.identity),
        };
        (candidate, finding.message)
    };
    let (candidates, claims) = (1..).zip(drained(findings)).map(candidate).unzip();
    let disposition = if gaps.is_empty() { Disposition::Complete } else { Disposition::Partial };
    let contribution =
        Contribution { candidates, tools, lists_above, ..Contribution::empty(disposition) };
    let prose = Prose { gaps, notes, claims, imported, ..Prose::default() };
    Submission { contribution, prose, files }
}

/// Proves every candidate if the finder's whole contribution was derived again, and else none.
fn validate(
    finder: usize,
    claimed: &Contribution,
    text: &Prose,
    derived: &Submission,
) -> Submission {
    if (claimed, text) == (&derived.contribution, &derived.prose) {
        return proving_all(finder, claimed.candidates.len());
    }
    let gaps = vec!["the validator derived other findings or coverage than the finder".into()];
    let contribution = Contribution::empty(Disposition::Partial);
    Submission { contribution, prose: Prose { gaps, ..Prose::default() }, files: vec![] }
}

fn proving_all(finder: usize, candidates: usize) -> Submission {
    let mut contribution = Contribution::empty(Disposition::Complete);
    contribution.proofs.extend((0..candidates).map(|index| Proof {
        candidate: CandidateId { role: finder, index },
        purpose: Purpose::ClaimValidation,
        condition: DERIVED_AGAIN.into(),
        result: ProofResult::Proved,
    }));
    Submission { contribution, prose: Prose::default(), files: vec![] }
}

#[cfg(test)]
mod tests {
    use assize_kernel::Severity;

    use super::*;

    fn honest() -> Submission {
        let finding = |n: u8| assize_analysis::Finding {
            rule: "rule".into(),
            severity: Severity::High,
            advisory: false,
            message: format!("finding {n}"),
            path: Some("a".into()),
            guessed: false,
            line: Some(n.into()),
            anchor: ("a".into(), 0..1),
            fingerprint: Digest::of(&[n]),
            identity: Default::default(),
            details: Default::default(),
        };
        let findings = vec![finding(1), finding(2)];
        let examination =
            Examination { findings, gaps: vec!["b: unreadable".into()], ..Examination::default() };
        propose("finder", examination, 10, &Manifest::default(), Rules::CURRENT)
    }

    #[test]
    fn an_honest_contribution_is_proved() {
        let result = validate(0, &honest().contribution, &honest().prose, &honest()).contribution;
        assert_eq!((result.disposition, result.proofs.len()), (Disposition::Complete, 2));
    }

    #[test]
    fn any_forgery_proves_nothing_and_is_a_gap() {
        let forgeries: [fn(&mut Submission); 6] = [
            |s| _ = s.contribution.candidates.pop(),
            |s| s.contribution.candidates.push(s.contribution.candidates[0].clone()),
            |s| s.contribution.candidates[0].anchors[0].end = 2,
            |s| s.contribution.candidates[0].stated.as_mut().unwrap().advisory = true,
            |s| s.contribution.disposition = Disposition::Complete,
            |s| s.prose.claims[1] = "harmless".into(),
        ];
        for forge in forgeries {
            let mut forged = honest();
            forge(&mut forged);
            let result = validate(0, &forged.contribution, &forged.prose, &honest()).contribution;
            assert_eq!(result, Contribution::empty(Disposition::Partial));
        }
    }
}
