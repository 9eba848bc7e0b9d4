//! What a virtual clock shows best: expiries, approvals and replay.

use assize_governance::{Fold, lease::*};
use assize_kernel::{Event, Time};
use serde_json::{Value, json};

/// Its mission ends at 2 s, and it ends at `expires_at`.
fn lease(expires_at: Value) -> Lease {
    let terms = json!({
        "mission": {
            "mission_id": "m", "principal": {"id": "p"}, "agent": {"id": "bot"}, "objective": "",
            "resources": [
                {"service": "s", "allow": ["*"], "constraints": {"path": ["docs/*", 7]}},
                {"service": "S", "deny": ["erase"]},
            ],
            "constraints": {"expires_at": "1970-01-01T00:00:02Z"},
            "approvals": [{"match": {"amount_gt": 10}}, {"match": {"context": {"to": "all*"}}}, {"match": {}, "required": false}],
        },
        "expires_at": expires_at,
        "roots": [{"fact_id": "n", "kind": "number", "value": 9}],
        "bindings": [{"service": "s", "action": "bound", "context_field": "n", "fact_id": "n"}],
    });
    let mut lease = Lease::default();
    let created = Change::Created {
        terms: serde_json::from_value(terms).unwrap(),
        origin: None,
        spent: Amount::default(),
    };
    lease.apply(1, Event::new(Time(0), "operator", created));
    lease
}

fn request(action: &str, mut context: Value) -> Request {
    context.as_object_mut().unwrap().entry("path").or_insert("docs/a".into());
    Request::new("s", action, context.as_object().unwrap().clone())
}

/// Appends a decision with `forged` as its code, or else with the true one.
fn decide(lease: &mut Lease, request: &Request, now: i64, forged: Option<Code>) -> Option<Code> {
    let (body, hash) = request.encoded();
    let Judgement { code, reason, redeems, amount } = judge(&[lease], request, hash, Time(now));
    let (service, action, code) =
        (request.service.clone(), request.action.clone(), forged.unwrap_or(code));
    let change = lease.decided(
        Judged { service, action, request: hash, code, reason, via: Via::Host },
        amount,
        redeems,
        Time(now),
    );
    let event = Event { body: Some(hash), ..Event::new(Time(now), "bot", change) };
    lease.check(&event, Some(&body)).ok()?;
    lease.apply(2, event);
    Some(code)
}

fn approve(lease: &mut Lease, request: &Request, code: Code, by: &str) -> bool {
    let event = Event::new(
        Time(0),
        by,
        Change::Approved(Approval { request: request.encoded().1, code, expires: Time(100) }),
    );
    lease.check(&event, None).map(|()| lease.apply(3, event)).is_ok()
}

#[test]
fn a_lease_and_its_mission_end_at_their_exact_instants() {
    for (expires_at, now, code) in [
        (json!("1970-01-01T00:00:01Z"), 999, Code::Allowed),
        (json!("1970-01-01T00:00:01Z"), 1000, Code::TaskLeaseExpired),
        (json!("1970-01-01T00:00:01Z"), 2000, Code::TaskLeaseExpired),
        (Value::Null, 1999, Code::Allowed),
        (Value::Null, 2000, Code::MissionExpired),
    ] {
        assert_eq!(decide(&mut lease(expires_at), &request("a", json!({})), now, None), Some(code));
    }
}

#[test]
fn a_denial_holds_in_any_case_of_its_service() {
    let asked = request("erase", json!({}));
    assert_eq!(decide(&mut lease(Value::Null), &asked, 0, None), Some(Code::ExplicitDeny));
}

#[test]
fn no_spelling_of_a_value_gets_round_a_constraint_or_a_rule() {
    for (context, code) in [
        (json!({"path": 7}), Code::Allowed),
        (json!({"path": "docs/../key"}), Code::ResourceConstraintMismatch),
        (json!({"path": ["docs/a"]}), Code::ResourceConstraintMismatch),
        (json!({"amount": 10}), Code::Allowed),
        (json!({"amount": "10.000000001"}), Code::ApprovalRequired),
        (json!({"to": "one"}), Code::Allowed),
        (json!({"to": ["all"]}), Code::ApprovalRequired),
    ] {
        assert_eq!(
            decide(&mut lease(Value::Null), &request("a", context.clone()), 0, None),
            Some(code),
            "{context}"
        );
    }
    for amount in [
        json!(null),
        json!(true),
        json!([1]),
        json!(""),
        json!("1_0"),
        json!("1e3"),
        json!(1e30),
        json!(1e-10),
    ] {
        let asked = request("a", json!({"amount": amount}));
        assert_eq!(
            decide(&mut lease(Value::Null), &asked, 0, None),
            Some(Code::InvalidAmount),
            "{amount}"
        );
    }
}

#[test]
fn one_approval_never_waives_the_other_and_each_expires() {
    let (mut lease, both) = (lease(Value::Null), request("bound", json!({"n": 8, "amount": 11})));
    assert!(!approve(&mut lease, &both, Code::ApprovalRequired, "unauthenticated:bot"));
    for code in [Code::AuthorityDeltaRequired, Code::ApprovalRequired] {
        assert_eq!(decide(&mut lease, &both, 0, None), Some(code));
        assert_eq!(decide(&mut lease, &both, 0, Some(Code::Allowed)), None, "replay refuses it");
        assert!(approve(&mut lease, &both, code, "person"));
    }
    assert_eq!(decide(&mut lease.clone(), &both, 100, None), Some(Code::AuthorityDeltaRequired));
    assert_eq!(decide(&mut lease, &both, 99, None), Some(Code::Allowed));
    assert_eq!(decide(&mut lease, &both, 99, None), Some(Code::AuthorityDeltaRequired));
}
