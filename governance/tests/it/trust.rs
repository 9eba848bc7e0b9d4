//! Capabilities, scores, tiers and rate limits.

use assize_governance::{Fold, trust::*};
use assize_kernel::{Event, Time};

fn agent(capability: &str, score: u32) -> Agent {
    let registration =
        Registration::new("bot".into(), vec![capability.into()], Observation::BlackBox);
    let mut agent = Agent { registration: Some(registration.into()), ..Agent::default() };
    agent.standing.score = score;
    agent
}

fn ask(agent: &mut Agent, action: &str, resource: &str, now: i64) -> Light {
    let record = agent.intent(action, resource, Time(now));
    let Conduct::Intent { light, .. } = record.entry else { panic!() };
    let event = Event::new(Time(now), "test", AgentChange::Recorded(record));
    agent.check(&event, None).unwrap();
    agent.apply(0, event);
    light
}

#[test]
fn a_capability_covers_its_resource_and_what_lies_under_it() {
    for (capability, action, resource, covered) in [
        ("*", "write", "x", true),
        ("read", "read", "x", true),
        ("read:*", "read", "x", true),
        ("read:*", "reader", "x", false),
        ("read:documents", "read", "documents", true),
        ("read:documents", "read", "documents/a/b", true),
        ("read:documents", "read", "documents-old", false),
        ("read:documents", "read", "documents/../x", false),
        ("read:documents", "read", "documents/%2E%2e%2fx", false),
        ("db:query", "db:query", "x", true),
        ("db:query:*", "db:query", "x", true),
        ("db:query:users", "db:query", "users/a", true),
        ("db:query:users", "db:query", "orders", false),
        ("db:query", "db:drop", "x", false),
        ("db", "db:query", "x", false),
    ] {
        assert_eq!(
            ask(&mut agent(capability, 500), action, resource, 0) == Light::Green,
            covered,
            "{capability} {resource}"
        );
    }
}

#[test]
fn narrowing_to_a_resource_grants_no_action_with_a_colon() {
    for (held, asked, light) in [
        ("db", "db:query", Light::Red),
        ("db:query", "db", Light::Red),
        ("*", "db:query", Light::Green),
    ] {
        let mut agent = agent(held, 500);
        agent.registration = agent.registration.unwrap().narrowed(&[asked.into()]).map(Into::into);
        assert_eq!(ask(&mut agent, "db", "query", 0), Light::Green);
        assert_eq!(ask(&mut agent, "db:query", "x", 0), light, "{held} {asked}");
    }
}

#[test]
fn a_registration_from_before_actions_had_colons_gains_none() {
    let stored = r#"{"name": "bot", "capabilities": ["db:drop"], "observation": "BLACK_BOX"}"#;
    let registration: Registration = serde_json::from_str(stored).unwrap();
    let mut agent = Agent { registration: Some(registration.into()), ..Agent::default() };
    assert_eq!(ask(&mut agent, "db:drop", "users", 0), Light::Red);
}

#[test]
fn each_tier_begins_at_its_score_and_has_its_rate_limit() {
    for (tier, (least, light, a_minute)) in [
        (0, Light::Red, 0),
        (200, Light::Yellow, 10),
        (350, Light::Green, 100),
        (500, Light::Green, 100),
        (650, Light::Green, 1000),
        (800, Light::Green, 1000),
        (876, Light::Green, 1500),
        (951, Light::Green, 1500),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(agent("*", least.max(1) - 1).standing.tier().0, tier.saturating_sub(1));
        let mut agent = agent("*", least);
        let start = 1_000_000;
        let allowed = (0..1500)
            .filter(|&n| ask(&mut agent, "read", "x", start + n * 39) != Light::Red)
            .count();
        assert_eq!(
            (agent.standing.tier().0, allowed, ask(&mut agent, "read", "x", start + 60_000)),
            (tier, a_minute, light)
        );
    }
}

#[test]
fn a_score_stays_within_its_bounds_and_replay_finds_a_forged_one() {
    let after = |score, successes, failures| {
        agent("*", score).signal(successes, failures, "").standing.score
    };
    assert_eq!(
        [after(500, 1, 0), after(500, 0, 1), after(999, 1, 0), after(10, 0, 1)],
        [502, 480, 1000, 0]
    );
    let mut forged = agent("*", 500).signal(1, 0, "");
    forged.standing.score = 900;
    assert!(
        agent("*", 500)
            .check(&Event::new(Time(0), "test", AgentChange::Recorded(forged)), None)
            .is_err()
    );
}

#[test]
fn narrowing_leaves_exactly_what_both_lists_cover() {
    let all = ["*", "read", "read:*", "read:a", "read:a/", "read:a/b", "read:ab", "write:a"];
    let lists: Vec<Vec<String>> = all
        .iter()
        .flat_map(|a| all.map(|b| vec![a.to_string(), b.into()]))
        .chain([vec![]])
        .collect();
    let registered = |capabilities: &[String]| Registration {
        name: "bot".into(),
        capabilities: capabilities.into(),
        observation: Observation::BlackBox,
        with_colon: vec![],
    };
    let allows = |registration: &Registration, action, resource| {
        let mut agent =
            Agent { registration: Some(registration.clone().into()), ..Agent::default() };
        ask(&mut agent, action, resource, 0) == Light::Green
    };
    for (held, asked) in lists.iter().flat_map(|held| lists.iter().map(move |asked| (held, asked)))
    {
        let before = registered(held);
        let wanted = registered(asked);
        let after = before.narrowed(asked).unwrap_or(before.clone());
        assert_eq!(after.narrowed(asked), None, "a repeat changes nothing");
        for action in ["read", "write", "erase"] {
            for resource in ["a", "a/b", "a/c", "ab", "z"] {
                let both = allows(&before, action, resource) && allows(&wanted, action, resource);
                assert_eq!(allows(&after, action, resource), both, "{held:?} to {asked:?}");
            }
        }
    }
}
