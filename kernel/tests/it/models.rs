//! Grants, material review and the budget.

use assize_kernel::{model::*, *};

use crate::fixture::*;

const BYTES: u32 = 1000;
const OUTPUT: u32 = 100;
const RESERVED: u64 = 2124;

fn slice() -> Slice {
    Slice { path: "src/a.rs".into(), digest: files()[1].digest, first: 1, last: 2 }
}

fn destination(id: &str) -> Destination {
    Destination {
        id: id.into(),
        api: Api::Compatible,
        url: "http://localhost".into(),
        model: "small".into(),
        family: id.into(),
        credential: None,
        allows: vec![Sensitivity::Protected],
        until: START.plus(DAY),
        input_bytes: BYTES,
        output_tokens: OUTPUT,
        context_tokens: None,
        timeout_ms: 1,
        constrained: true,
    }
}

fn model(id: &str, to: &str, examines: Option<&str>) -> Role {
    let model = Model {
        definition: id.split(':').next().unwrap().into(),
        version: 1,
        prompt: Digest([1; 32]),
        schema: Digest([2; 32]),
        destination: to.into(),
        categories: vec![Category::Source],
        slices: examines.map_or(vec![slice()], |_| vec![]),
        examines: examines.map(Into::into),
        repair: true,
    };
    Role::new(id.into(), Worker::Model(model), names(examines.unwrap_or_default()))
}

/// Finders `find:1` and so on, with a budget for this many calls.
fn deep(finders: usize, calls: u64) -> Plan {
    let roles = (1..=finders).map(|part| model(&format!("find:{part}"), "one", None));
    let destinations = vec![destination("one"), destination("two")];
    Plan {
        deep: Some(Deep { budget: calls * RESERVED, destinations, ..Deep::default() }),
        ..plan(roles.collect())
    }
}

fn call(case: &Case, fence: Digest, edit: impl FnOnce(&mut Terms, &mut Material)) -> Command {
    let attempt = case.state().attempt_with(&fence).unwrap();
    let mut terms = Terms {
        subject: case.state().plan.subject.digest,
        attempt: attempt.id,
        slices: vec![slice()],
        requests: vec![],
        evidence: vec![],
        categories: vec![Category::Source],
        destination: case.state().role_of(attempt).model().unwrap().destination.clone(),
        input_bytes: BYTES,
        output_tokens: OUTPUT,
    };
    let slices = vec![Screened { sensitivity: Sensitivity::Protected, redactions: vec![] }];
    let mut material = Material {
        digest: Digest([3; 32]),
        bytes: BYTES,
        prompt: Digest([1; 32]),
        slices,
        cleared: true,
    };
    edit(&mut terms, &mut material);
    Command::Call {
        fence,
        proposal: Proposal { grant: Grant::new(terms), material, reused: None }.into(),
    }
}

fn settle(fence: Digest, outcome: CallOutcome, usage: Option<(u32, u32)>) -> Command {
    let finish_reason = Some("stop".into());
    let usage = usage.map(|(input, output)| Usage { input, output, reasoning: 0 });
    let invocation = Invocation {
        outcome,
        status: Some(200),
        finish_reason,
        usage,
        response: None,
        reply_bytes: 64,
        reply: None,
    };
    Command::Settle { fence, invocation }
}

fn answer(case: &mut Case, fence: Digest) {
    case.run(call(case, fence, |_, _| {})).unwrap();
    case.run(settle(fence, CallOutcome::Answered, Some((300, 20)))).unwrap();
}

fn failed(case: &Case, command: Command) -> Vec<Check> {
    match &case.decide(command).changes[..] {
        [Change::MaterialRefused { checks, .. } | Change::CallReserved { checks, .. }] => {
            assert!(checks.iter().map(|(check, _)| check).eq(Check::ALL));
            checks.iter().filter(|(_, passed)| !passed).map(|(check, _)| *check).collect()
        }
        other => panic!("{other:?}"),
    }
}

fn redaction() -> Vec<Redaction> {
    vec![Redaction { kind: "key".into(), line: 1, column: 1, fingerprint: Digest([4; 32]) }]
}

/// Every kind of entry that only a deep assessment has.
pub(crate) fn events() -> Vec<Event> {
    let mut case = Case::start(deep(1, 2));
    let fence = case.claim("find:1");
    answer(&mut case, fence);
    case.run(call(&case, fence, |_, material| material.slices[0].redactions = redaction()))
        .unwrap();
    case.run(resume(|it| it.added_tokens = 5)).unwrap();
    case.run(submit(fence, Contribution { calls: vec![0], ..nothing() })).unwrap();
    case.journal.entries.iter().map(|text| serde_json::from_str(text).unwrap()).collect()
}

fn reusing(case: &Case, fence: Digest, assessment: Option<&str>, material: u8) -> Command {
    let Command::Call { proposal, .. } =
        call(case, fence, |_, it| it.digest = Digest([material; 32]))
    else {
        unreachable!()
    };
    let reused = Some(Reused { assessment: assessment.map(Into::into), reply: Digest([7; 32]) });
    Command::Call { fence, proposal: Proposal { reused, ..(*proposal).clone() }.into() }
}

fn answer_for_reuse(case: &mut Case, fence: Digest) {
    case.run(call(case, fence, |_, _| {})).unwrap();
    let Command::Settle { mut invocation, .. } = settle(fence, CallOutcome::Answered, None) else {
        unreachable!()
    };
    invocation.usage = Some(Usage { input: 300, output: 20, reasoning: 5000 });
    invocation.reply = Some(Digest([7; 32]));
    case.run(Command::Settle { fence, invocation }).unwrap();
}

pub(crate) fn events_of_reuse() -> Vec<Event> {
    let mut plan = deep(1, 2);
    let settings = plan.deep.as_mut().unwrap();
    settings.reuse_ms = Some(9);
    settings.destinations[0].context_tokens = Some(8192);
    plan.obligations[0].notes = names("vendored");
    let mut case = Case::start(plan);
    let fence = case.claim("find:1");
    answer_for_reuse(&mut case, fence);
    case.run(reusing(&case, fence, Some("earlier"), 4)).unwrap();
    case.journal.entries.iter().map(|text| serde_json::from_str(text).unwrap()).collect()
}

#[test]
fn a_reply_serves_again_only_for_its_own_text_and_costs_nothing() {
    let mut case = Case::start(deep(1, 1));
    let fence = case.claim("find:1");
    assert!(case.run(reusing(&case, fence, None, 3)).is_err());
    answer_for_reuse(&mut case, fence);
    assert!(case.run(reusing(&case, fence, None, 4)).is_err());
    assert!(case.run(reusing(&case, fence, Some("earlier"), 3)).is_err());
    case.run(reusing(&case, fence, None, 3)).unwrap();
    assert_eq!(case.state().charges(), (5320, 0));
    case.run(submit(fence, Contribution { calls: vec![0, 1], ..nothing() })).unwrap();
}

#[test]
fn each_check_stops_the_material_that_fails_it() {
    type Spoil = fn(&mut Terms, &mut Material);
    let table: [(Spoil, &[Check]); 11] = [
        (|_, _| {}, &[]),
        (|terms, _| terms.slices[0].path = "link".into(), &[Check::Scope, Check::Need]),
        (|terms, _| terms.slices[0].digest = digest("x"), &[Check::Integrity, Check::Need]),
        (|_, material| material.slices[0].redactions = redaction(), &[Check::Sensitivity]),
        (|_, material| material.cleared = false, &[Check::Redaction]),
        (
            |_, material| material.slices[0].sensitivity = Sensitivity::SecretBearing,
            &[Check::Egress],
        ),
        (|_, material| material.bytes += 1, &[Check::Budget]),
        (|terms, _| terms.slices[0].last = 3, &[Check::Need]),
        (|terms, _| terms.categories.push(Category::Proofs), &[Check::Need]),
        (|terms, _| terms.evidence.push(3), &[Check::Need]),
        (|_, material| material.prompt = digest("x"), &[Check::Need]),
    ];
    let mut case = Case::start(deep(1, 9));
    let fence = case.claim("find:1");
    for (row, (spoil, expected)) in table.into_iter().enumerate() {
        assert_eq!(failed(&case, call(&case, fence, spoil)), expected, "row {row}");
    }
    assert!(matches!(
        case.refusal(call(&case, fence, |it, _| it.destination = "two".into())),
        Refusal::Invalid(_)
    ));
    case.wait(DAY);
    assert_eq!(failed(&case, call(&case, fence, |_, _| {})), [Check::Egress]);
}

#[test]
fn a_request_has_all_its_faults_named_and_only_a_sound_one_widens_a_grant() {
    let mut case = Case::start(deep(1, 9));
    let fence = case.claim("find:1");
    answer(&mut case, fence);
    let attempt = AttemptId(0);
    let grant = case.state().calls[0].grant;
    let path = slice().path;
    let sound =
        SliceRequest { grant, attempt, obligation: "find:1".into(), path, digest: slice().digest };
    let wrong = SliceRequest {
        grant: digest("x"),
        attempt: AttemptId(1),
        obligation: "x".into(),
        digest: digest("x"),
        ..sound.clone()
    };
    assert_eq!(wrong.faults(case.state(), attempt, files().last()).len(), 4);
    for (request, expected) in [(sound, &[][..]), (wrong, &[Check::Need])] {
        let wider = call(&case, fence, |terms, _| {
            terms.slices[0].last = 9;
            terms.requests = vec![request];
        });
        assert_eq!(failed(&case, wider), expected);
    }
}

#[test]
fn replay_finds_a_changed_grant_check_or_charge() {
    let events = events();
    for (index, from, to) in [
        (4, r#""last":2"#, r#""last":3"#),
        (4, "2124", "1"),
        (5, "320", "1"),
        (6, r#"["sensitivity",false]"#, r#"["sensitivity",true]"#),
    ] {
        let mut journal = crate::journal::Journal::default();
        events[..index].iter().for_each(|event| journal.append(event).unwrap());
        let text = serde_json::to_string(&events[index]).unwrap();
        assert!(text.contains(from), "{text}");
        let forged = serde_json::from_str::<Event>(&text.replace(from, to));
        assert!(forged.is_err() || journal.append(&forged.unwrap()).is_err(), "{from}");
    }
}

#[test]
fn only_usage_that_can_be_true_lowers_a_charge_or_backs_a_contribution() {
    use CallOutcome::*;
    for (outcome, usage, charged, admitted) in [
        (Answered, Some((300, 20)), 320, true),
        (Answered, None, RESERVED, false),
        (Answered, Some((1, 20)), RESERVED, false),
        (Answered, Some((300, 1)), RESERVED, false),
        (Answered, Some((300, OUTPUT + 1)), RESERVED, false),
        (Answered, Some((9000, 20)), 9020, false),
        (Unfinished, Some((300, 100)), 400, false),
        (Declined, None, 0, false),
        (Unknown, None, RESERVED, false),
    ] {
        let mut case = Case::start(deep(1, 1));
        let fence = case.claim("find:1");
        case.run(call(&case, fence, |_, _| {})).unwrap();
        case.run(settle(fence, outcome, usage)).unwrap();
        let cites =
            |calls| case.decide(submit(fence, Contribution { calls, ..nothing() })).result.is_ok();
        let found = (case.state().charges(), [vec![0], vec![], vec![0, 1]].map(cites));
        assert_eq!(found, ((charged, 0), [admitted, false, false]), "{outcome} {usage:?}");
    }
}

#[test]
fn there_is_one_repair_of_a_reply_and_it_sees_nothing_else() {
    let repair = |terms: &mut Terms, material: &mut Material| {
        terms.categories = vec![Category::Reply];
        terms.slices = vec![];
        material.slices = vec![];
    };
    let mut case = Case::start(deep(1, 9));
    let fence = case.claim("find:1");
    assert_eq!(failed(&case, call(&case, fence, repair)), [Check::Need]);
    answer(&mut case, fence);
    assert_eq!(
        failed(&case, call(&case, fence, |it, _| it.categories = vec![Category::Reply])),
        [Check::Need]
    );
    case.run(call(&case, fence, repair)).unwrap();
    case.run(settle(fence, CallOutcome::Answered, Some((300, 20)))).unwrap();
    assert_eq!(failed(&case, call(&case, fence, repair)), [Check::Need]);
}

#[test]
fn a_finders_own_family_proves_nothing_under_a_contract_that_needs_another() {
    for (independence, family, state) in [
        (Independence::Role, "one", FindingState::Validated),
        (Independence::ModelFamily, "one", FindingState::Unresolved),
        (Independence::ModelFamily, "two", FindingState::Validated),
    ] {
        let roles = vec![model("find:1", "one", None), model("check:1", family, Some("find:1"))];
        let contracts = vec![Contract { independence, ..contract() }];
        let mut case = Case::start(Plan { contracts, deep: deep(0, 9).deep, ..plan(roles) });
        let work = [
            ("find:1", proposing(vec![candidate("x")])),
            ("check:1", proving(vec![proof(FIRST, Purpose::ClaimValidation)])),
        ];
        for (number, (role, work)) in work.into_iter().enumerate() {
            let fence = case.claim(role);
            answer(&mut case, fence);
            case.run(submit(fence, Contribution { calls: vec![number], ..work })).unwrap();
            case.advance();
        }
        assert_eq!(case.state().finding(FIRST).unwrap().state(), state);
    }
}

#[test]
fn the_dissent_of_a_finders_own_family_still_counts() {
    let judges =
        [("check:1", "one"), ("check:2", "two")].map(|(id, by)| model(id, by, Some("find:1")));
    let roles = [model("find:1", "one", None)].into_iter().chain(judges).collect();
    let contracts = vec![Contract { independence: Independence::ModelFamily, ..contract() }];
    let mut case = Case::start(Plan { contracts, deep: deep(0, 9).deep, ..plan(roles) });
    let work = [
        ("find:1", proposing(vec![candidate("x")])),
        ("check:1", proving(vec![proof(FIRST, Purpose::ClaimValidation)])),
        ("check:2", proving(vec![proof(FIRST, Purpose::ClaimRejection)])),
    ];
    for (number, (role, work)) in work.into_iter().enumerate() {
        let fence = case.claim(role);
        answer(&mut case, fence);
        case.run(submit(fence, Contribution { calls: vec![number], ..work })).unwrap();
        case.advance();
    }
    assert_eq!(case.state().finding(FIRST).unwrap().state(), FindingState::Unresolved);
}

#[test]
fn no_order_of_calls_crashes_and_resumes_passes_the_budget() {
    let mut held = 0;
    let mut exhausted = 0;
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut case = Case::start(deep(4, 3));
        for _ in 0..150 {
            let role = rng.usize(..4);
            let Some(fence) =
                case.state().latest(role).filter(|it| it.is_running()).map(|it| it.fence)
            else {
                match case.state().stage(role) {
                    Stage::Ready => {
                        case.claim(&format!("find:{}", role + 1));
                    }
                    _ => {
                        let _ = case.run(resume(|it| it.added_tokens = rng.u64(..500)));
                    }
                }
                continue;
            };
            let command = match rng.u32(..10) {
                0..5 => call(&case, fence, |_, _| {}),
                5..9 => settle(
                    fence,
                    rng.choice(CallOutcome::ALL).copied().unwrap(),
                    Some((rng.u32(..2000), 50)),
                ),
                _ => Command::Fail {
                    fence,
                    cause: rng.choice([Cause::Interrupted, Cause::Budget]).unwrap(),
                },
            };
            if case.run(command) == Err(Refusal::BudgetHeld) {
                held += 1;
            }
            if case.state().attempt_with(&fence).unwrap().refused_by.is_some() {
                exhausted += 1;
            }
            assert!(
                case.state().calls.iter().map(|call| call.charged).sum::<u64>()
                    <= case.state().budget()
            );
        }
    }
    assert!(held > 0 && exhausted > 0);
}
