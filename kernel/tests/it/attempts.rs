//! Claims, fences, leases and ownership.

use assize_kernel::*;

use crate::fixture::*;

#[test]
fn a_repeat_gets_its_first_receipt() {
    let mut case = Case::start(pair());
    let fence = case.claim("find");
    let claimed = case.state().revision;
    case.run(Command::Record { fence }).unwrap();
    assert_eq!(
        case.decide(claim("find", fence)),
        Decision { changes: vec![], result: Ok(claimed) }
    );
    assert!(matches!(case.refusal(claim("check", fence)), Refusal::Invalid(_)));

    let result = case.run(submit(fence, nothing()));
    case.complete("check", nothing());
    assert_eq!(case.decide(submit(fence, nothing())), Decision { changes: vec![], result });
    assert_eq!(case.refusal(submit(fence, proposing(vec![candidate("x")]))), Refusal::StaleFence);
}

#[test]
fn an_outside_attempt_lapses_with_its_lease_or_its_timeout() {
    // Its last heartbeat; its timeout; when it lapses, and why.
    let table = [
        (None, None, LEASE, Cause::LeaseExpired),
        (Some(600), None, 600 + LEASE, Cause::LeaseExpired),
        (None, Some(LEASE + 1), LEASE, Cause::LeaseExpired),
        (Some(600), Some(LEASE + 1), LEASE + 1, Cause::Timeout),
    ];
    for (heartbeat, timeout_ms, deadline, cause) in table {
        let mut case = Case::start(plan(vec![Role { timeout_ms, ..outside("find", "") }]));
        let fence = case.claim("find");
        case.heartbeats.extend(heartbeat.map(|millis| (AttemptId(0), START.plus(millis))));
        case.wait(deadline - 1);
        assert!(case.decide(submit(fence, nothing())).result.is_ok());
        case.wait(1);
        assert_eq!(case.run(submit(fence, nothing())), Err(Refusal::StaleFence));
        assert_eq!(case.causes(), [Some(cause)]);
        assert_eq!(case.state().attempts[0].ended_at, Some(START.plus(heartbeat.unwrap_or(0))));
        case.now = START;
        assert_eq!(case.refusal(Command::Heartbeat { fence }), Refusal::StaleFence);
    }
}

#[test]
fn after_an_outage_a_worker_gets_as_long_again_and_at_most_one_lease() {
    let lease_ms = 60_000;
    let role = Role { worker: Worker::Outside { lease_ms }, ..outside("find", "") };
    let mut case = Case::start(plan(vec![role]));
    case.claim("find");
    let shortest = Outage::SHORTEST_GRACE_MS;
    for (millis, grace) in [(1, shortest), (lease_ms / 2, lease_ms / 2), (9 * lease_ms, lease_ms)] {
        let ended = START.plus(lease_ms + millis);
        let lapses = |after| {
            let outage = Some(Outage { ended, millis });
            lapsed(case.state(), &Context { now: ended.plus(after), outage, ..case.context() })
                .count()
        };
        assert_eq!([grace - 1, grace].map(lapses), [0, 1]);
    }
}

#[test]
fn an_outage_does_not_revive_an_attempt_that_had_expired_before_it() {
    let mut case = Case::start(plan(vec![outside("find", "")]));
    case.claim("find");
    let now = START.plus(LEASE + 1801);
    let outage = Some(Outage { ended: now, millis: 1800 });
    assert_eq!(lapsed(case.state(), &Context { now, outage, ..case.context() }).count(), 1);
}

#[test]
fn a_timeout_counts_from_the_start_as_the_present_clock_has_it() {
    let timed = Role { timeout_ms: Some(LEASE / 2), ..outside("find", "") };
    let mut case = Case::start(plan(vec![timed]));
    case.claim("find");
    let stepped = START.plus(DAY);
    let cause = |after| {
        let starts = [(AttemptId(0), stepped)].into();
        let context = Context { now: stepped.plus(after), starts, ..case.context() };
        lapsed(case.state(), &context).next().map(|(_, cause)| cause)
    };
    assert_eq!([LEASE / 2 - 1, LEASE / 2].map(cause), [None, Some(Cause::Timeout)]);
}

#[test]
fn only_interrupted_attempts_hand_their_work_down() {
    let mut case = Case::start(plan(vec![Role { retries: 9, ..local("a", "") }]));
    let heirs =
        |case: &Case| Vec::from_iter(case.state().interrupted_attempts(0).map(|it| it.id.0));
    let interrupt = |case: &mut Case| {
        case.claim("a");
        case.owner_alive = false;
        assert!(case.state().is_interrupted(&case.context()));
        case.run(Command::Reconcile).unwrap();
    };
    interrupt(&mut case);
    interrupt(&mut case);
    case.claim("a");
    assert_eq!(heirs(&case), [1, 0]);
    case.run(resume(|it| it.force = true)).unwrap();
    assert_eq!(heirs(&case), [0; 0]);
    interrupt(&mut case);
    assert_eq!(heirs(&case), [3]);
    case.complete("a", nothing());
    assert_eq!(heirs(&case), [0; 0]);
}

#[test]
fn a_failed_role_holds_back_only_those_after_it() {
    let flaky = Role { retries: 1, ..outside("a", "") };
    let mut case = Case::start(plan(vec![flaky, outside("b", "a"), outside("c", "")]));
    case.fail("a");
    assert_eq!(case.state().status(), Status::Running);
    case.fail("a");
    assert_eq!(case.state().attempts[1].parent, Some(AttemptId(0)));
    case.complete("c", nothing());
    assert_eq!(case.state().status(), Status::Blocked);
    for (role, stage) in [("a", Stage::Failed), ("b", Stage::Waiting), ("c", Stage::Completed)] {
        let refusal = Refusal::WrongStage(role.into(), stage);
        assert_eq!(case.refusal(claim(role, digest("new"))), refusal);
    }
}

#[test]
fn only_the_owner_starts_a_local_role() {
    let mut case = Case::start(plan(vec![local("a", "")]));
    let command = claim("a", digest("new"));
    assert!(matches!(case.refusal(command.clone()), Refusal::Invalid(_)));
    assert_eq!(case.run_as(Some(0), command.clone()), Err(Refusal::Deposed));
    case.run(Command::Own).unwrap();
    assert_eq!(case.refusal(Command::Own), Refusal::Owned);
    case.owner_alive = false;
    case.run(Command::Own).unwrap();
    assert_eq!(case.run_as(Some(1), command.clone()), Err(Refusal::Deposed));
    case.run_as(Some(2), command).unwrap();
}

#[test]
fn a_restore_ends_every_attempt_even_if_all_have_lapsed() {
    for (wait, cause) in [(0, Cause::Restored), (LEASE, Cause::LeaseExpired)] {
        let mut case = Case::start(plan(vec![local("a", ""), outside("b", "")]));
        case.claim("a");
        case.claim("b");
        case.owner_alive = false;
        case.wait(wait);
        case.run(Command::Revoke).unwrap();
        assert_eq!(case.causes(), [Some(Cause::Interrupted), Some(cause)]);
    }
}
