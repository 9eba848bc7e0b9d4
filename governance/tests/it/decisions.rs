//! The whole decision on a request: what overrules the leases, and who is charged.

use assize_governance::{
    Fold, Refusal,
    lease::{
        account::{AccountChange, Funds},
        *,
    },
};
use assize_kernel::{Event, Time};
use serde_json::{Value, json};

const CREATED: Time = Time(1_000_000_000);

fn usd(amount: u32) -> Amount {
    json!(amount).try_into().unwrap()
}

fn budget(amount: u32) -> Value {
    json!({"currency": "USD", "amount": amount})
}

/// It allows `pay send`, and has reserved `spent` already.
fn lease(mission: &str, budget: Value, spent: u32) -> Lease {
    let terms = json!({"mission": {
        "mission_id": mission, "principal": {"id": "p"}, "agent": {"id": "bot"}, "objective": "",
        "resources": [{"service": "pay", "allow": ["send"]}],
        "constraints": {"budget": budget, "max_delegation_depth": 3},
    }});
    let terms = serde_json::from_value(terms).unwrap();
    let created = LeaseChange::Created { terms, origin: None, spent: usd(spent) };
    let mut lease = Lease::default();
    lease.apply(1, Event::new(CREATED, "operator", created));
    lease
}

fn funds(budget: Value, spent: u32) -> Funds {
    Funds { budget: serde_json::from_value(budget).unwrap(), spent: usd(spent) }
}

fn case(action: &str, context: Value) -> Case {
    Case::new(Request::new("pay", action, serde_json::from_value(context).unwrap()), Via::Host)
}

fn payment(amount: u32) -> Case {
    case("send", budget(amount))
}

/// With nothing against the request.
fn around<'a>(chain: &'a [&'a Lease]) -> Circumstances<'a> {
    Circumstances {
        lease: "child",
        chain,
        now: CREATED,
        attempt_lapsed: false,
        mission_revoked: false,
        funds: &[],
    }
}

fn code(case: &Case, around: &Circumstances) -> Code {
    case.decide(around).unwrap().judged.code
}

#[test]
fn of_several_vetoes_the_earliest_code_is_given() {
    let lease = lease("m", Value::Null, 0);
    let chain = [&lease];
    let exhausted = [funds(budget(10), 10)];
    let mut around = around(&chain);
    let mut case = payment(1);
    assert_eq!(code(&case, &around), Code::Allowed);

    around.funds = &exhausted;
    assert_eq!(code(&case, &around), Code::CumulativeBudgetExceeded);
    around.mission_revoked = true;
    assert_eq!(code(&case, &around), Code::MissionRevoked);
    around.attempt_lapsed = true;
    assert_eq!(code(&case, &around), Code::TaskLeaseExpired);
    case = case.vetoed(Code::UnmappedTool, "no such tool");
    assert_eq!(code(&case, &around), Code::UnmappedTool);
    around.now = Time(0);
    assert_eq!(code(&case, &around), Code::StoreUnavailable);
}

#[test]
fn a_veto_yields_only_to_an_earlier_code_of_the_lease() {
    let mut lease = lease("m", Value::Null, 0);
    let under_revoked_mission = |lease: &Lease| {
        let chain = [lease];
        let around = Circumstances { mission_revoked: true, ..around(&chain) };
        let Judged { code, reason, .. } = case("refund", json!({})).decide(&around).unwrap().judged;
        (code, reason)
    };
    let vetoed = (Code::MissionRevoked, Some("the whole mission was revoked".into()));
    assert_eq!(under_revoked_mission(&lease), vetoed);
    lease.apply(2, Event::new(CREATED, "operator", LeaseChange::Revoked {}));
    assert_eq!(under_revoked_mission(&lease), vetoed);
    lease.apply(3, Event::new(CREATED, "operator", LeaseChange::Completed {}));
    assert_eq!(under_revoked_mission(&lease), (Code::TaskLeaseCompleted, None));
}

#[test]
fn the_first_veto_of_a_host_stands() {
    let lease = lease("m", Value::Null, 0);
    let case =
        payment(1).vetoed(Code::UnmappedAction, "first").vetoed(Code::UnmappedTool, "second");
    let judged = case.decide(&around(&[&lease])).unwrap().judged;
    assert_eq!((judged.code, judged.reason.as_deref()), (Code::UnmappedAction, Some("first")));
}

#[test]
fn why_a_request_is_invalid_reaches_the_caller_and_not_the_journal() {
    let lease = lease("m", Value::Null, 0);
    let oversized = case("send", json!({"note": "x".repeat(LARGEST)}));
    assert!(oversized.body.len() < 100);
    for (case, why) in
        [(Case::unreadable(Via::Host, "it quotes"), "it quotes".into()), (oversized, too_large())]
    {
        let decision = case.decide(&around(&[&lease])).unwrap();
        assert_eq!((decision.judged.code, decision.judged.reason), (Code::InvalidRequest, None));
        assert_eq!(decision.reason, Some(why));
    }
}

#[test]
fn an_allowed_amount_is_charged_to_the_lease_its_ancestors_and_each_account() {
    let child = lease("inner", Value::Null, 1);
    let parent = lease("outer", Value::Null, 10);
    let root = lease("outer", budget(100), 20);
    let chain = [&child, &parent, &root];
    let funds = [funds(budget(100), 30), funds(Value::Null, 2)];
    let decision = payment(5).decide(&Circumstances { funds: &funds, ..around(&chain) }).unwrap();
    assert_eq!(decision.judged.code, Code::Allowed);

    let recorded = |spent, entry| LeaseChange::Recorded(Record { spent: usd(spent), entry });
    assert_eq!(json!(decision.change), json!(recorded(6, Activity::Judged(decision.judged))));
    let delegated =
        |spent| recorded(spent, Activity::Delegated { lease: "child".into(), amount: usd(5) });
    assert_eq!(json!(decision.ancestors), json!([delegated(15), delegated(25)]));
    let charged = |spent| AccountChange::Recorded {
        lease: "child".into(),
        amount: usd(5),
        spent: usd(spent),
    };
    assert_eq!(json!(decision.accounts), json!([charged(35), charged(7)]));
}

#[test]
fn a_denial_or_a_request_without_an_amount_charges_nobody() {
    let child = lease("m", Value::Null, 1);
    let root = lease("m", budget(100), 1);
    let chain = [&child, &root];
    // Other leases of the mission have spent most of what the root's budget allows.
    let funds = [funds(Value::Null, 96)];
    let around = Circumstances { funds: &funds, ..around(&chain) };
    assert_eq!(code(&payment(4), &around), Code::Allowed);
    for (case, expected) in [
        (payment(5), Code::CumulativeBudgetExceeded),
        (case("refund", budget(1)), Code::ActionNotAuthorized),
        (case("send", json!({"Amount": 1})), Code::InvalidAmount),
        (case("send", json!({})), Code::Allowed),
    ] {
        let decision = case.decide(&around).unwrap();
        assert_eq!(decision.judged.code, expected);
        assert!(matches!(decision.change, LeaseChange::Recorded(record) if record.spent == usd(1)));
        assert!(decision.ancestors.is_empty() && decision.accounts.is_empty(), "{expected}");
    }
}

#[test]
fn nothing_is_decided_without_a_lease() {
    assert!(matches!(payment(1).decide(&around(&[])), Err(Refusal::Unknown(_))));
}
