//! Plans that cannot be carried out are refused at the start.

use assize_kernel::*;

use crate::fixture::*;

#[test]
fn a_faulty_plan_is_refused_with_its_fault() {
    let table: [(Edit<Plan>, _); 16] = [
        (|p| p.roles[0].timeout_ms = Some(0), "role `find` has a timeout or lease of zero"),
        (|p| p.roles[0].worker = Worker::Outside { lease_ms: 0 }, "lease of zero"),
        (|p| p.roles.push(outside("find", "")), "role `find` is defined twice"),
        (|p| p.roles[0].after = names("find"), "cycle"),
        (|p| p.roles[0].after = names("check"), "cycle"),
        (|p| p.roles[1].after = names("ghost"), "role `check` names the unknown role `ghost`"),
        (|p| p.obligations.truncate(1), "role `check` is in no obligation"),
        (|p| p.obligations[0].roles = names("find ghost"), "obligation `find` names the unknown"),
        (
            |p| {
                p.obligations.push(Obligation {
                    id: "idle".into(),
                    roles: vec![],
                    notes: vec![],
                    gap: None,
                    unasked: false,
                })
            },
            "obligation `idle` has no role",
        ),
        (
            |p| p.roles[0].worker = builtin(Some(Report::FromRole("check".into()))),
            "role `find` reads a role it does not follow",
        ),
        (|p| p.contracts.push(contract()), "contract `rule` is defined twice"),
        (|p| p.contracts[0].validators = names("ghost"), "contract `rule` names the unknown"),
        (|p| p.contracts[0].min_lineages = 0, "min_lineages"),
        (|p| p.contracts[0].min_lineages = 2, "min_lineages"),
        (
            |p| {
                p.contracts[0].validators = names("check check");
                p.contracts[0].min_lineages = 2;
            },
            "validators, which is 1",
        ),
        (
            |p| p.gate.exceptions.push(Exception { path: Some("[".into()), ..exception(START) }),
            "no valid glob",
        ),
    ];
    for (edit, fault) in table {
        let refusal = Case::default().refusal(Command::Start(edited(pair(), edit).into()));
        assert!(matches!(refusal, Refusal::BadPlan(_)));
        assert!(refusal.to_string().contains(fault), "`{refusal}` does not say `{fault}`");
    }
}

#[test]
fn roles_may_be_listed_in_any_order() {
    let diamond = vec![local("d", "b c"), local("c", "a"), local("b", "a"), local("a", "")];
    assert_eq!(plan(diamond).check(), Ok(()));
}
