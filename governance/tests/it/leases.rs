//! What a virtual clock shows best: expiries, approvals and replay.

use assize_governance::{Fold, lease::*};
use assize_kernel::{Digest, Event, Time};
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
    created(terms)
}

fn created(terms: Value) -> Lease {
    let mut lease = Lease::default();
    let created = LeaseChange::Created {
        terms: serde_json::from_value(terms).unwrap(),
        origin: None,
        spent: Amount::default(),
    };
    lease.apply(1, Event::new(Time(0), "operator", created));
    lease
}

fn request(action: &str, mut context: Value) -> Request {
    for (field, harmless) in [("path", json!("docs/a")), ("amount", json!(0)), ("to", json!("one"))]
    {
        context.as_object_mut().unwrap().entry(field).or_insert(harmless);
    }
    Request::new("s", action, context.as_object().unwrap().clone())
}

/// Appends a decision with `forged` as its code, or else with the true one.
fn decide(lease: &mut Lease, request: &Request, now: i64, forged: Option<Code>) -> Option<Code> {
    decide_by(Rules::NEWEST, lease, request, now, forged)
}

fn decide_by(
    rules: Rules,
    lease: &mut Lease,
    request: &Request,
    now: i64,
    forged: Option<Code>,
) -> Option<Code> {
    let Case { body, hash, .. } = Case::new(request.clone(), Via::Host);
    let Judgement { code, reason, redeems, amount } =
        judge(&[lease], request, hash, Time(now), rules);
    let service = request.service.clone();
    let action = request.action.clone();
    let code = forged.unwrap_or(code);
    let change = lease.decided(
        Judged { service, action, request: hash, code, reason, via: Via::Host, rules },
        amount,
        redeems,
        Time(now),
    );
    let event = Event { body: Some(hash), ..Event::new(Time(now), "bot", change) };
    lease.check(&event, Some(&body)).ok()?;
    lease.apply(2, event);
    Some(code)
}

fn hash_of(request: &Request) -> Digest {
    Case::new(request.clone(), Via::Host).hash
}

fn approve(lease: &mut Lease, request: &Request, code: Code, by: &str) -> bool {
    let event = Event::new(
        Time(0),
        by,
        LeaseChange::Approved(Approval { request: hash_of(request), code, expires: Time(100) }),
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
        (json!({"path": ["docs/a", "docs/b"]}), Code::Allowed),
        (json!({"path": ["docs/a", "key"]}), Code::ResourceConstraintMismatch),
        (json!({"path": ["docs/a", ["docs/../key"]]}), Code::ResourceConstraintMismatch),
        (json!({"path": []}), Code::ResourceConstraintMismatch),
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

fn with_rule(condition: &Value) -> Lease {
    created(json!({"mission": {
        "mission_id": "m", "principal": {"id": "p"}, "agent": {"id": "bot"}, "objective": "",
        "resources": [{"service": "s", "allow": ["*"]}], "approvals": [{"match": condition}],
    }}))
}

fn exactly(context: &Value) -> Request {
    Request::new("s", "a", context.as_object().unwrap().clone())
}

#[test]
fn an_approval_rule_applies_unless_the_request_shows_that_it_does_not() {
    for (choices, others, doubtful) in [
        (
            json!("prod"),
            json!(["dev", "7", ""]),
            json!([null, 7, true, ["dev"], {}, " prod", "PROD"]),
        ),
        (json!(true), json!([false]), json!([true, 1, 0, "yes", "false"])),
        (json!(7), json!([8, "8", 7.5]), json!([7.0, "07", "7.0", "seven", true, "NaN"])),
        (json!("4*"), json!([51, "x"]), json!([41, "41", false])),
        (json!(["prod", 7]), json!(["dev", 8]), json!(["prod", "07", true])),
    ] {
        let mut lease = with_rule(&json!({"context": {"x": choices}}));
        for (values, code) in [(others, Code::Allowed), (doubtful, Code::ApprovalRequired)] {
            for value in values.as_array().unwrap() {
                let decided = decide(&mut lease, &exactly(&json!({"x": value})), 0, None);
                assert_eq!(decided, Some(code), "{value} against {choices}");
            }
        }
    }
}

#[test]
fn an_allow_is_replayed_by_the_rules_that_it_names() {
    let amount = json!({"amount_gt": 10});
    let env = json!({"context": {"env": "prod"}});
    for (condition, context) in [
        (&amount, json!({})),
        (&amount, json!({"Amount": 11})),
        (&amount, json!({"amount": 1, "Amount": 11})),
        (&env, json!({})),
        (&env, json!({"env": 1})),
        (&env, json!({"env": "dev", "Env": "prod"})),
    ] {
        let mut lease = with_rule(condition);
        let asked = exactly(&context);
        assert_eq!(decide_by(Rules::V1, &mut lease, &asked, 0, None), Some(Code::Allowed));
        assert_eq!(decide(&mut lease, &asked, 0, None), Some(Code::ApprovalRequired), "{context}");
        assert_eq!(decide(&mut lease, &asked, 0, Some(Code::Allowed)), None);
    }
    let unmarked = json!({"service": "s", "action": "a", "request": hash_of(&exactly(&json!({}))),
        "code": "allowed", "reason": null, "via": "host"});
    assert_eq!(serde_json::from_value::<Judged>(unmarked).unwrap().rules, Rules::V1);
}

#[test]
fn one_approval_never_waives_the_other_and_each_expires() {
    let mut lease = lease(Value::Null);
    let both = request("bound", json!({"n": 8, "amount": 11}));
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

#[test]
fn an_expiry_that_was_told_stands_when_the_clock_steps_back() {
    let mut lease = lease(json!("1970-01-01T00:00:01Z"));
    let read = request("read", json!({}));
    decide(&mut lease, &read, 900, None);
    assert_eq!(clock(&[&lease], Time(500)), Time(500));
    assert_eq!(decide(&mut lease, &read, 1500, None), Some(Code::TaskLeaseExpired));
    let Time(now) = clock(&[&lease], Time(500));
    assert_eq!(decide(&mut lease, &read, now, None), Some(Code::TaskLeaseExpired));
}
