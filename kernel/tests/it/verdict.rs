//! Coverage and the verdict.

use assize_kernel::{
    Disposition::{Complete, Partial},
    Purpose::{ClaimRejection, ClaimValidation},
    Verdict::{Failed, Indeterminate, Satisfied},
    *,
};

use crate::fixture::*;

#[test]
fn a_blocking_finding_outranks_a_gap_and_a_gap_outranks_a_pass() {
    let real = Some(ClaimValidation);
    let unreal = Some(ClaimRejection);
    // The proof of each candidate; the finder's disposition; a gap in the plan.
    let table: [(&[Option<Purpose>], _, _, _); 10] = [
        (&[], Complete, false, Satisfied),
        (&[unreal], Complete, false, Satisfied),
        (&[], Partial, false, Indeterminate),
        (&[], Complete, true, Indeterminate),
        (&[None], Complete, false, Indeterminate),
        (&[unreal, None], Complete, false, Indeterminate),
        (&[real], Complete, false, Failed),
        (&[unreal, real], Complete, false, Failed),
        (&[real, None], Complete, false, Failed),
        (&[real], Partial, true, Failed),
    ];
    for (row, (purposes, disposition, gap, expected)) in table.into_iter().enumerate() {
        let gap = gap.then(|| "too large".into());
        let mut case = Case::start(edited(pair(), |plan| plan.obligations[0].gap = gap));
        let found = (0..purposes.len()).map(|index| candidate(&index.to_string())).collect();
        case.complete("find", Contribution { disposition, ..proposing(found) });
        assert_eq!(case.advance(), None, "row {row}");
        let proofs = purposes.iter().enumerate().filter_map(|(index, purpose)| {
            Some(proof(CandidateId { role: 0, index }, (*purpose)?))
        });
        case.complete("check", proving(proofs.collect()));
        assert_eq!(case.advance(), Some(expected), "row {row}");
    }
}

#[test]
fn a_plan_that_checks_nothing_is_indeterminate() {
    assert_eq!(Case::start(Plan::default()).advance(), Some(Indeterminate));
}

#[test]
fn an_obligation_is_complete_only_when_all_its_roles_are() {
    let both = Obligation {
        id: "both".into(),
        roles: names("find check"),
        gap: None,
        unasked: false,
        notes: vec![],
    };
    let mut case = Case::start(Plan { obligations: vec![both.clone()], ..pair() });
    case.complete("find", nothing());
    assert_eq!(case.state().coverage(&both), CoverageStatus::Pending);
    for (disposition, expected) in
        [(Complete, CoverageStatus::Complete), (Partial, CoverageStatus::Gap)]
    {
        let mut case = case.clone();
        case.complete("check", Contribution::empty(disposition));
        assert_eq!(case.state().coverage(&both), expected);
    }
}

#[test]
fn a_sealed_assessment_is_final() {
    let mut case = Case::validated(pair(), candidate("x"));
    case.advance();
    let late = claim("find", digest("late"));
    for command in [CANCEL, resume(|_| {}), Command::Own, late, Command::Start(pair().into())] {
        assert_eq!(case.refusal(command), Refusal::WrongStatus(Status::Sealed));
    }
}
