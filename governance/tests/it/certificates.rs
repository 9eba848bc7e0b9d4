use assize_governance::certificate::*;
use assize_kernel::Digest;
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};

const WHEN: &str = "2026-01-01T00:00:00.000Z";

fn id(n: usize) -> String {
    format!("00000000-0000-4000-8000-{n:012}")
}

/// Steps are such as `a b<0 c<0,1`, and edges such as `a b<a c<a,b`, whose last node is terminal.
fn evidence(steps: &str, edges: &str) -> Value {
    fn parts(word: &str) -> (&str, Vec<&str>) {
        let (name, parents) = word.split_once('<').unwrap_or((word, ""));
        (name, parents.split_terminator(',').collect())
    }
    let step = |(n, (name, parents)): (usize, (&str, Vec<&str>))| {
        let parents: Vec<_> = parents.iter().map(|it| id(it.parse().unwrap())).collect();
        json!({"stepId": id(n), "nodeName": name, "parentStepIds": parents, "timestampUtc": WHEN,
            "durationMs": 0.5, "signals": {"by": "ann"}, "metadata": {}, "stateHash": "a".repeat(64)})
    };
    let steps: Vec<_> = steps.split(' ').map(parts).enumerate().map(step).collect();
    let mut evidence = json!({"bundle": {"bundleId": id(999), "threadId": "t", "steps": steps,
        "startedAt": WHEN, "completedAt": WHEN, "terminalPath": "happy_path"}});
    let edges: Vec<_> = edges.split_whitespace().map(parts).collect();
    if let Some((last, _)) = edges.last() {
        let nodes: Vec<_> = edges.iter().map(|it| it.0).collect();
        let parents = Value::from_iter(edges.clone());
        evidence["topology"] =
            json!({"nodes": nodes, "parentEdges": parents, "terminalNode": last});
    }
    evidence
}

fn bytes(value: &Value) -> Vec<u8> {
    value.to_string().into()
}

fn codes(report: &Report) -> String {
    let mut codes: Vec<_> = report.issues.iter().map(|it| it.code).collect();
    codes.sort();
    codes.dedup();
    assert_eq!(report.valid, codes.is_empty());
    codes.iter().map(|code| code.name()).collect::<Vec<_>>().join(" ")
}

fn with(mut value: Value, pointer: &str, member: Value) -> Value {
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    value.pointer_mut(parent).unwrap()[name] = member;
    value
}

fn sealed(evidence: &Value, hidden: &[&str]) -> Result<(Value, Option<Value>), Vec<Issue>> {
    let identity = json!({"provider": "p", "sub": "s", "verified": true, "assertionHash": format!("sha256:{}", "0".repeat(64))});
    let confidential: Vec<_> = hidden.iter().map(|it| it.parse().unwrap()).collect();
    let version = Version::V0_2;
    let identity = Some(identity);
    let secret = Digest::of(b"test");
    seal(
        &bytes(evidence),
        Sealing { version, created_at: WHEN, identity, confidential: &confidential, secret },
    )
}

#[test]
fn graphs_give_their_codes() {
    let line = "a b<a c<b d<c";
    for (steps, edges, expected) in [
        ("a d<0", line, ""),
        ("a b<0 d", line, ""),
        ("a b<0 d<0", line, "ILLEGAL_EXECUTED_EDGE"),
        ("a a b<0", "a b<a", "ILLEGAL_EXECUTED_EDGE"),
        ("a b<0 a<1 b<2", "a<b b<a", ""),
        ("a a<0", "a<a", ""),
        ("a d", "a b<c c<b d<c", "UNRESOLVABLE_CONTRACTION_CYCLE"),
        ("a d<0", "a b<a c<a d<b,c", ""),
        ("x d", line, "UNKNOWN_NODE"),
        ("a", "a<x", "UNKNOWN_NODE"),
        ("a b<0", line, "TERMINAL_PATH_MISMATCH"),
        ("a<0", "", "SELF_PARENT FUTURE_PARENT CAUSAL_CYCLE"),
        ("a<1 b", "", "FUTURE_PARENT"),
        ("a<1 b<0", "", "FUTURE_PARENT CAUSAL_CYCLE"),
        ("a<7", "", "MISSING_PARENT"),
        ("a b<0,0", line, "DUPLICATE_PARENT"),
    ] {
        assert_eq!(codes(&check(&bytes(&evidence(steps, edges)))), expected, "{steps} in {edges}");
    }
}

#[test]
fn a_ladder_of_diamonds_is_climbed_once() {
    let rungs: String =
        (1..500).map(|n| format!("l{n}<l{0},r{0} r{n}<l{0},r{0} ", n - 1)).collect();
    assert_eq!(codes(&check(&bytes(&evidence("l0 r499<0", &format!("l0 r0 {rungs}"))))), "");
}

#[test]
fn the_terminal_path_is_the_first_rule_that_holds() {
    for (steps, signals, path) in [
        ("a z", json!({"cbf_verdict": "BLOCK"}), "happy_path"),
        ("a", json!({"safetyStatus": "BLOCKED", "loopCount": 3}), "cbf_block"),
        ("a", json!({"loopCount": 3, "nemo_verdict": "BLOCK"}), "loop_breaker"),
        ("evaluator explainer", json!({}), "loop_breaker"),
        ("a a a", json!({"nemo_verdict": "BLOCKED"}), "nemo_block"),
        ("a a", json!({"iteration_limit_reached": false}), "nemo_block"),
        ("a a a", json!({"loopCount": 2, "iteration_limit_reached": 0}), "unknown"),
    ] {
        let run =
            with(evidence(steps, "a evaluator explainer z"), "/bundle/steps/0/signals", signals);
        let report = check(&bytes(&with(run, "/bundle/terminalPath", path.into())));
        assert_eq!(
            (&*codes(&report), report.warnings.len()),
            ("", usize::from(path == "unknown")),
            "{path}"
        );
    }
}

#[test]
fn what_is_malformed_or_past_a_limit_is_named_and_not_hashed() {
    let record = sealed(&evidence("a b<0", "a b<a"), &[]).unwrap().0;
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    let step = "/evidence/bundle/steps/1";
    let signal = "/evidence/bundle/steps/1/signals/x";
    for (pointer, value, expected) in [
        ("/version", json!("0.3"), "UNKNOWN_VERSION"),
        ("/version", json!("0.1"), "UNKNOWN_PROTECTED_SET UNKNOWN_MEMBER"),
        ("/bundleType", json!("cer.ai.execution.v1"), "UNKNOWN_BUNDLE_TYPE"),
        ("/profile/id", json!("other"), "UNKNOWN_PROFILE"),
        ("/extra", json!(1), "UNKNOWN_MEMBER"),
        ("/identity", json!({}), "MISSING_MEMBER"),
        ("/evidence/topology", json!(null), "INVALID_VALUE"),
        ("/createdAt", json!("2026-01-01T00:00Z"), "INVALID_TIMESTAMP"),
        (&format!("{step}/stepId"), json!(id(1).replace("-4", "-7")), "INVALID_UUID"),
        (&format!("{step}/parentStepIds"), json!(["x"]), "INVALID_PARENT_IDS"),
        (&format!("{step}/stateHash"), json!("A".repeat(64)), "INVALID_STATE_HASH"),
        (&format!("{step}/durationMs"), json!(-1), "INVALID_VALUE"),
        (signal, json!(9_007_199_254_740_993_u64), "UNSAFE_NUMBER"),
        (signal, nested(28), "TOO_DEEP"),
        (signal, nested(100), "TOO_DEEP"),
        (signal, json!(vec![0; 4097]), "TOO_MANY_ITEMS"),
        (signal, json!("x".repeat(1 << 20)), "TOO_LARGE"),
        ("/evidence/bundle/steps", json!(vec![0; 257]), "TOO_MANY_STEPS"),
        ("/evidence/topology/nodes", json!(vec!["a"; 1025]), "TOO_MANY_NODES"),
        ("/evidence/topology/parentEdges/a", json!(vec!["a"; 4096]), "TOO_MANY_EDGES"),
    ] {
        let report = verify(&bytes(&with(record.clone(), pointer, value)), None);
        assert_eq!(
            (&*codes(&report), report.checks.integrity),
            (expected, Outcome::NotPerformed),
            "{pointer}"
        );
    }
    let twice = record.to_string().replacen('{', r#"{"version": "0.2","#, 1);
    assert_eq!(codes(&verify(twice.as_bytes(), None)), "DUPLICATE_KEY");
    assert_eq!(codes(&verify(b"\"\xff\"", None)), "INVALID_JSON");

    let early = with(record, &format!("{step}/timestampUtc"), json!("2026-01-01T00:30:00+01:00"));
    assert_eq!(
        codes(&verify(&bytes(&early), None)),
        "TIMESTAMP_INVERSION CERTIFICATE_HASH_MISMATCH"
    );
}

#[test]
fn evidence_at_the_limits_can_be_sealed_and_verified() {
    let deep = (0..27).fold(json!(1), |inner, _| json!([inner]));
    let base = with(evidence("a", ""), "/bundle/steps/0/signals", json!({"deep": deep, "x": ""}));
    let filled = |more: usize| {
        with(
            base.clone(),
            "/bundle/steps/0/signals/x",
            "x".repeat((1 << 20) + more - bytes(&base).len()).into(),
        )
    };
    assert!(verify(&bytes(&sealed(&filled(0), &[]).unwrap().0), None).valid);
    assert!(verify(&bytes(&steps(&bytes(&filled(0))).unwrap()[0]), None).valid);
    assert_eq!(sealed(&filled(1), &[]).unwrap_err()[0].code, Code::TooLarge);
}

#[test]
fn only_what_is_opened_is_shown() {
    let run = evidence("a b<0", "a b<a");
    let (record, openings) = sealed(&run, &["*/signals/by", "identity"]).unwrap();
    let text = record.to_string();
    let openings = bytes(&openings.unwrap());
    assert!(!text.contains("ann") && !text.contains("assertionHash"));
    let shown = |openings: Option<&[u8]>| {
        let report = verify(text.as_bytes(), openings);
        (report.disclosure.unwrap(), report.valid, Value::from_iter(report.disclosed))
    };
    assert_eq!(shown(None), (Disclosure::Authentic, true, json!({})));
    assert_eq!(shown(Some(&openings)).2.as_object().unwrap().len(), 3);
    let one = disclose(&openings, &[format!("{}/signals/by", id(1)).parse().unwrap()]).unwrap();
    let opened = json!({"/evidence/bundle/steps/1/signals/by": "ann"});
    assert_eq!(shown(Some(&bytes(&one))), (Disclosure::Verified, true, opened));
    let foreign = bytes(&with(one, "/certificateHash", "sha256:0".into()));
    for unusable in [&foreign[..], b"[]"] {
        assert_eq!(shown(Some(unusable)), (Disclosure::Unverifiable, false, json!({})));
    }
    let run = with(run, "/bundle/steps/0/signals", json!({"loopCount": 1, "all": {}}));
    for selector in ["*/signals/typo", "*/signals/loopCount", "*/signals/all"] {
        assert!(sealed(&run, &[selector]).unwrap_err()[0].message.contains(selector));
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        ".{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(".{0,4}", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn places(value: &Value, at: String) -> Vec<String> {
    let inner: Vec<(String, &Value)> = match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(n, it)| (n.to_string(), it)).collect()
        }
        Value::Object(members) => members
            .iter()
            .map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it))
            .collect(),
        _ => vec![],
    };
    inner
        .iter()
        .flat_map(|(key, it)| places(it, format!("{at}/{key}")))
        .chain([at.clone()])
        .collect()
}

/// The least change that keeps a value's type, so that the schema seldom catches it.
fn change(value: &mut Value) {
    match value {
        Value::Null => *value = false.into(),
        Value::Bool(flag) => *flag = !*flag,
        Value::Number(number) => *value = number.as_f64().unwrap().abs().next_up().into(),
        Value::String(text) => {
            let last = text.pop();
            text.push(if last == Some('1') { '2' } else { '1' });
        }
        Value::Array(items) => items.push(Value::Null),
        Value::Object(members) => {
            members.insert("added".into(), Value::Null);
        }
    }
}

/// With the keys backwards, and white space wherever it may stand.
fn respelt(value: &Value, space: &str) -> String {
    let comma = format!("{space},{space}");
    match value {
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(|it| respelt(it, space)).collect::<Vec<_>>().join(&comma)
        ),
        Value::Object(members) => {
            let member = |(key, it)| format!("{}{space}:{}", json!(key), respelt(it, space));
            format!(
                "{{{space}{}}}",
                members.iter().rev().map(member).collect::<Vec<_>>().join(&comma)
            )
        }
        scalar => scalar.to_string(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_change_fails_and_any_spelling_passes(signal in any_json(), place: Index, space in "[ \t\r\n]{0,3}") {
        let run = with(evidence("a b<0", "a b<a"), "/bundle/steps/1/signals/x", signal);
        for mut record in [sealed(&run, &["*/signals/by"]).unwrap().0, steps(&bytes(&run)).unwrap().remove(1)] {
            prop_assert!(verify(respelt(&record, &space).as_bytes(), None).valid);
            let pointer = place.get(&places(&record, String::new())).clone();
            change(record.pointer_mut(&pointer).unwrap());
            prop_assert!(!verify(&bytes(&record), None).valid, "{pointer}");
        }
    }

    #[test]
    fn the_hash_is_of_the_canonicalizers_own_form(signal in any_json(), keys in ["[a\u{fb33}]", "[b\u{1f602}]"]) {
        let signals = Value::from_iter(keys.map(|key| (key, signal.clone())));
        let mut record = sealed(&with(evidence("a", ""), "/bundle/steps/0/signals", signals), &[]).unwrap().0;
        let stated = record.as_object_mut().unwrap().remove("certificateHash").unwrap();
        let hash = <sha2::Sha256 as sha2::Digest>::digest(serde_json_canonicalizer::to_vec(&record).unwrap());
        prop_assert_eq!(stated, format!("sha256:{}", Digest(hash.into())));
    }

    #[test]
    fn a_wrong_opening_is_invalid(secret in ".{0,8}", opening in 0..2, part in prop::sample::select(&["value", "salt", "place/stepId", "place/path"])) {
        let run = with(evidence("a b<0", ""), "/bundle/steps/0/signals/by", secret.into());
        let (record, openings) = sealed(&run, &["*/signals/by"]).unwrap();
        let mut openings = openings.unwrap();
        change(openings.pointer_mut(&format!("/openings/{opening}/{part}")).unwrap());
        let report = verify(&bytes(&record), Some(&bytes(&openings)));
        prop_assert_eq!((report.disclosure, report.valid, report.disclosed.len()), (Some(Disclosure::Invalid), false, 0));
    }

    #[test]
    fn no_value_anywhere_causes_a_panic(value in any_json(), place: Index) {
        let mut record = sealed(&evidence("a b<0", "a b<a"), &[]).unwrap().0;
        let pointer = place.get(&places(&record, String::new())).clone();
        let before = std::mem::replace(record.pointer_mut(&pointer).unwrap(), value.clone());
        prop_assert_eq!(verify(&bytes(&record), None).valid, before == value);
        check(&bytes(&record["evidence"]));
    }
}
