//! Admission of a contribution: all or nothing.

use assize_kernel::{Rejection::*, *};

use crate::fixture::*;

#[test]
fn one_unfit_candidate_rejects_the_whole_contribution() {
    let mut case = Case::start(plan(vec![outside("find", ""), outside("other", "")]));
    let fence = case.claim("find");
    let other = case.claim("other");
    assert_eq!(case.run(Command::Record { fence }), Ok(5));
    assert_eq!(case.run(Command::Record { fence: other }), Ok(6));
    let table: [(Edit<Candidate>, _); 13] = [
        (|c| c.anchors.clear(), SourceAnchorUnbound),
        (|c| c.anchors[0].path = "gone".into(), SourceAnchorUnbound),
        (|c| c.anchors[0].path = "./src/a.rs".into(), SourceAnchorUnbound),
        (|c| c.anchors[0].path = "link".into(), SourceAnchorUnbound),
        (|c| c.anchors[0].end = 11, SourceAnchorUnbound),
        (|c| c.anchors[0].start = 10, SourceAnchorUnbound),
        (|c| c.anchors[0].start = u64::MAX, SourceAnchorUnbound),
        (|c| c.anchors.push(Anchor { end: 0, ..c.anchors[0].clone() }), SourceAnchorUnbound),
        (|c| c.evidence = vec![5, 4], EvidenceUnavailable),
        (|c| c.evidence = vec![999], EvidenceUnavailable),
        (|c| c.id = "good".into(), CandidateAmbiguous),
        (|c| c.fingerprint = digest("good"), CandidateAmbiguous),
        (|c| c.evidence = vec![5, 6], LineageMismatch),
    ];
    let good = Candidate { evidence: vec![5], ..candidate("good") };
    for (row, (edit, code)) in table.into_iter().enumerate() {
        let bad = edited(candidate("bad"), edit);
        let refusal = Refusal::Rejected { code, candidate: bad.id.clone() };
        let command = submit(fence, proposing(vec![good.clone(), bad]));
        let before = case.state().revision;
        assert_eq!(case.run(command.clone()), Err(refusal.clone()), "row {row}");
        assert_eq!((case.state().revision, case.state().findings().count()), (before + 1, 0));
        assert_eq!(case.refusal(command), refusal, "row {row} is journaled once");
    }
    case.run(submit(fence, proposing(vec![good]))).unwrap();
    assert_eq!(case.state().findings().count(), 1);
}

#[test]
fn a_malformed_contribution_is_refused_and_not_journaled() {
    let mut case = Case::start(pair());
    case.complete("find", proposing(vec![candidate("x")]));
    let fence = case.claim("check");
    let table: [Edit<Contribution>; 10] = [
        |w| w.candidates[0].stated = stated(false),
        |w| w.candidates[0].id.clear(),
        |w| w.candidates[0].weakness = "two\nlines".into(),
        |w| w.candidates[0].control = "x".repeat(limits::NAME + 1),
        |w| w.candidates[0].ecosystem = Some(String::new()),
        |w| w.proofs[0].condition.clear(),
        |w| w.proofs[0].candidate.index = 1,
        |w| w.proofs[0].candidate.role = 9,
        |w| w.challenges[0].index = 1,
        |w| w.report = Some(row("report", FileKind::File)),
    ];
    let mut work = proving(vec![proof(FIRST, Purpose::ClaimValidation)]);
    work.candidates = vec![candidate("y")];
    work.challenges = vec![FIRST];
    for (row, edit) in table.into_iter().enumerate() {
        let refusal = case.refusal(submit(fence, edited(work.clone(), edit)));
        assert!(matches!(refusal, Refusal::Invalid(_)), "row {row}: {refusal}");
    }
    case.run(submit(fence, work)).unwrap();
}

#[test]
fn the_limit_on_findings_counts_every_role() {
    let mut case = Case::start(pair());
    case.complete("find", proposing(vec![candidate("x")]));
    let fence = case.claim("check");
    let submission = digest("many");
    let contribution = proposing(vec![candidate("y"); limits::FINDINGS]).into();
    let refusal = case.refusal(Command::Submit { fence, submission, contribution });
    assert!(matches!(refusal, Refusal::Limit(_)));
}

#[test]
fn the_reader_of_a_report_anchors_in_that_report_alone() {
    let scan = Role { prints: Some(ReportKind::Sarif), ..local("scan", "") };
    let worker = builtin(Some(Report::FromRole("scan".into())));
    let mut case = Case::start(plan(vec![scan, Role { worker, ..local("read", "scan") }]));
    let fence = case.claim("scan");
    assert!(matches!(case.refusal(submit(fence, nothing())), Refusal::Invalid(_)));
    let report = Some(row("report", FileKind::File));
    case.run(submit(fence, Contribution { report, ..nothing() })).unwrap();

    let fence = case.claim("read");
    let mut found = Candidate { stated: stated(false), ..candidate("x") };
    let refusal = Refusal::Rejected { code: SourceAnchorUnbound, candidate: "x".into() };
    assert_eq!(case.run(submit(fence, proposing(vec![found.clone()]))), Err(refusal));
    found.anchors[0].path = "report".into();
    case.run(submit(fence, proposing(vec![found]))).unwrap();
}
