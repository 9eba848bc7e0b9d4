//! Units: each is done once, whatever fails, and the role completes only when all are.

use std::collections::BTreeSet;

use assize_kernel::*;

use crate::fixture::*;

fn cut(total: u32, batch: u32) -> Plan {
    let units = Units { each: names("**"), batch, total, reuse_ms: Some(DAY), ..Units::default() };
    let role = Role { units: Some(units), program: Some(Program::default()), ..local("scan", "") };
    plan(vec![role])
}

fn spare(units: impl IntoIterator<Item = u32>) -> Command {
    let units: Spans = units.into_iter().collect();
    let reuse = Reuse { assessment: "earlier".into(), units, outputs: digest("outputs") };
    let reused = Vec::from_iter(Some(reuse).filter(|it| !it.units.is_empty()));
    Command::Spare(Spared { role: "scan".into(), reused, ..Spared::default() }.into())
}

fn finish(fence: Digest) -> Command {
    Command::Finish { fence, finish: Finish { output: fence, keys: [].into(), contribution: None } }
}

fn gather() -> Command {
    Command::Gather { role: "scan".into(), fence: digest("gather") }
}

#[test]
fn only_untried_units_can_be_spared_and_only_if_the_plan_allows_it() {
    let mut case = Case::start(cut(4, 1));
    assert!(matches!(case.refusal(spare([3, 4])), Refusal::Invalid(_)));
    case.run(spare([0, 2])).unwrap();
    assert!(matches!(case.refusal(spare([1])), Refusal::WrongStage(..)));
    assert!(matches!(case.refusal(gather()), Refusal::WrongStage(..)));
    let fence = case.claim("scan");
    assert!(case.state().attempts[0].units.iter().eq([1]));
    assert!(matches!(case.refusal(submit(fence, nothing())), Refusal::Invalid(_)));

    let edits: [Edit<Plan>; 3] = [
        |plan| plan.no_reuse = true,
        |plan| plan.roles[0].mission = Some("{}".into()),
        |plan| plan.roles[0].program.as_mut().unwrap().unconfined = true,
    ];
    for edit in edits {
        let case = Case::start(edited(cut(4, 1), edit));
        assert!(matches!(case.refusal(spare([0])), Refusal::Invalid(_)));
    }
}

#[test]
fn every_unit_is_done_once_under_random_faults() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let total = rng.u32(1..40);
        let mut case = Case::start(cut(total, rng.u32(1..20)));
        let mut done = BTreeSet::new();
        let mut stale = Vec::new();
        while case.state().chores().next() != Some((0, Chore::Gather)) {
            let state = case.state().clone();
            let running = rng.choice(state.running().collect::<Vec<_>>());
            match (rng.u8(..10), running) {
                _ if state.chores().next().is_some() => {
                    let untried = state.progress[0].queue.as_ref().unwrap().untried();
                    let spared: Vec<_> = untried.filter(|_| rng.u8(..5) == 0).collect();
                    assert!(spared.iter().all(|unit| done.insert(*unit)));
                    case.run(spare(spared)).unwrap();
                }
                (0..4, _) if state.ready_roles().count() == 1 => _ = case.claim("scan"),
                (4..7, Some(attempt)) => {
                    let receipt = case.run(finish(attempt.fence));
                    assert_eq!(case.run(finish(attempt.fence)), receipt);
                    assert!(attempt.units.iter().all(|unit| done.insert(unit)), "seed {seed}");
                }
                (7, Some(attempt)) => {
                    case.run(Command::Fail { fence: attempt.fence, cause: Cause::Exit }).unwrap();
                    stale.push(attempt.fence);
                }
                (8, _) => {
                    stale.extend(state.running().map(|attempt| attempt.fence));
                    case.run(resume(|it| it.force = true)).unwrap();
                }
                (9, _) => {
                    for &fence in &stale {
                        assert_eq!(case.refusal(finish(fence)), Refusal::StaleFence);
                    }
                }
                _ => {}
            }
            assert_eq!(case.advance(), None);
        }
        assert!(done.into_iter().eq(0..total), "seed {seed}");
        case.run(gather()).unwrap();
        case.owner_alive = true;
        case.run(submit(digest("gather"), nothing())).unwrap();
        assert_eq!(case.advance(), Some(Verdict::Satisfied));
        assert_eq!(&case.journal.refold(), case.state());
    }
}
