//! Contract resolution and the outcome table.

use assize_kernel::{
    Missing::{Contested, Lineages, NegativeControl, NoContract, SeveralContracts},
    *,
};

use crate::fixture::*;

/// Proofs by letter: `+` for the claim, `-` against it, `n` the negative control.
fn proofs(letters: &str) -> Contribution {
    let pro = Purpose::ClaimValidation;
    let contra = Purpose::ClaimRejection;
    let one = |letter| match letter {
        '+' => proof(FIRST, pro),
        '-' => proof(FIRST, contra),
        'n' => proof(FIRST, Purpose::NegativeControl),
        'x' => Proof { result: ProofResult::NotProved, ..proof(FIRST, pro) },
        '?' => Proof { result: ProofResult::Inconclusive, ..proof(FIRST, contra) },
        'u' => Proof { condition: "unlisted".into(), ..proof(FIRST, pro) },
        'w' => Proof { purpose: contra, ..proof(FIRST, pro) },
        other => panic!("no proof is written `{other}`"),
    };
    proving(letters.chars().map(one).collect())
}

#[test]
fn the_outcome_table() {
    let open = |codes: &[Missing]| Outcome::Unresolved(codes.to_vec());
    // Lineages needed; proofs of validators a, b and c, and of a stranger to the contract.
    let table = [
        (1, ["+n", "", "", ""], Outcome::Validated),
        (1, ["-n", "", "", ""], Outcome::Rejected),
        (2, ["+", "+", "n", ""], Outcome::Validated),
        (2, ["-n", "-", "", ""], Outcome::Rejected),
        (1, ["+n", "?", "", "-"], Outcome::Validated),
        (1, ["-n", "x", "", "+"], Outcome::Rejected),
        (2, ["+n", "+", "-", ""], open(&[Contested])),
        (1, ["+-", "", "", ""], open(&[Contested])),
        (2, ["++n", "", "", "+"], open(&[Lineages])),
        (2, ["-n", "", "", ""], open(&[Lineages])),
        (1, ["+", "", "", "n"], open(&[NegativeControl])),
        (1, ["-", "", "", ""], open(&[NegativeControl])),
        (2, ["+", "", "", ""], open(&[NegativeControl, Lineages])),
        (1, ["nx?", "u", "w", ""], open(&[Missing::Proof])),
        (1, ["", "", "", "+n"], open(&[NegativeControl, Missing::Proof])),
    ];
    let others = ["a", "b", "c", "stranger"];
    for (min_lineages, given, expected) in table {
        let roles = [outside("find", "")].into_iter().chain(others.map(|id| outside(id, "find")));
        let validators = names("a b c");
        let negative_controls = names("benign");
        let contracts =
            vec![Contract { validators, negative_controls, min_lineages, ..contract() }];
        let mut case = Case::start(Plan { contracts, ..plan(roles.collect()) });
        case.complete("find", proposing(vec![candidate("x")]));
        for (role, letters) in others.into_iter().zip(given).rev() {
            assert_eq!(case.state().finding(FIRST).unwrap().state(), FindingState::Pending);
            case.complete(role, proofs(letters));
        }
        assert_eq!(case.state().finding(FIRST).unwrap().outcome, Some(&expected), "{given:?}");
    }
}

#[test]
fn a_role_cannot_prove_its_own_candidate() {
    let mut case = Case::start(edited(pair(), |p| p.contracts[0].validators = names("find")));
    let fence = case.claim("find");
    let work = Contribution { candidates: vec![candidate("x")], ..proofs("+") };
    assert!(matches!(case.refusal(submit(fence, work)), Refusal::Invalid(_)));
}

#[test]
fn exactly_one_matching_contract_resolves() {
    let table: [(Edit<Vec<Contract>>, _); 14] = [
        (|_| {}, None),
        (|c| c[0].mode = Some(Mode::Workspace), None),
        (|c| c[0].ecosystem = Some("npm".into()), None),
        (|c| c[0].valid_from = Some(START), None),
        (|c| c[0].valid_until = Some(START.plus(1)), None),
        (|c| c.clear(), Some(NoContract)),
        (|c| c[0].weakness = "CWE-79".into(), Some(NoContract)),
        (|c| c[0].control = "other".into(), Some(NoContract)),
        (|c| c[0].mode = Some(Mode::Change), Some(NoContract)),
        (|c| c[0].ecosystem = Some("cargo".into()), Some(NoContract)),
        (|c| c[0].valid_from = Some(START.plus(1)), Some(NoContract)),
        (|c| c[0].valid_until = Some(START), Some(NoContract)),
        // Such a contract is for built-in roles alone.
        (|c| c[0].severity = None, Some(NoContract)),
        (|c| c.push(Contract { id: "twin".into(), ..contract() }), Some(SeveralContracts)),
    ];
    for (index, (edit, missing)) in table.into_iter().enumerate() {
        let mut case = Case::start(edited(pair(), |plan| edit(&mut plan.contracts)));
        // Validity is judged at creation, however late the work is done.
        case.wait(DAY);
        let found = Candidate { ecosystem: Some("npm".into()), ..candidate("x") };
        case.complete("find", proposing(vec![found]));
        case.complete("check", proofs("+"));
        let finding = case.state().finding(FIRST).unwrap();
        let expected = missing.map_or(Outcome::Validated, |code| Outcome::Unresolved(vec![code]));
        assert_eq!(finding.outcome, Some(&expected), "row {index}");
        let given = finding.rule().zip(finding.severity());
        assert_eq!(given, missing.is_none().then_some(("rule", Severity::High)), "row {index}");
    }
}

#[test]
fn contracts_are_resolved_before_a_validator_starts_and_in_one_revision() {
    let mut case = Case::start(pair());
    let fence = case.claim("find");
    let many = (0..100).map(|index| candidate(&index.to_string())).collect();
    let admitted = case.run(submit(fence, proposing(many))).unwrap();
    assert_eq!(case.stages(), [Stage::Completed, Stage::Waiting]);
    case.advance();
    assert_eq!(case.stages(), [Stage::Completed, Stage::Ready]);
    assert_eq!(case.state().revision, admitted + 1);
}
