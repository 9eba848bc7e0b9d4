//! Random assessments on a virtual clock, over a network that reorders, repeats, delays and loses.
//! The clock steps, the store has outages, and owners lose their connections.
//!
//! `ASSIZE_SEED` picks the run and `ASSIZE_SIMULATED_COMMANDS` its length. Idempotency keys are
//! the store's business, so here every repeat of a command reaches the kernel.

mod clients;
mod host;
mod model;
mod reach;
mod rules;
mod workload;
mod world;

use assize_kernel::*;

use reach::Reach;
use world::World;

const DEFAULT_COMMANDS: u64 = 30_000;

trait Kernel {
    fn decide(&self, state: &State, command: Command, context: &Context) -> Decision;

    fn clock(&self, state: &State, wall: Time) -> Time {
        state.clock(wall)
    }
}

impl<K: Fn(&State, Command, &Context) -> Decision> Kernel for K {
    fn decide(&self, state: &State, command: Command, context: &Context) -> Decision {
        self(state, command, context)
    }
}

/// Each assessment has a seed of its own, so the seed of a failure replays it first.
fn simulate(kernel: &impl Kernel, mut seed: u64, commands: u64) -> Result<Reach, String> {
    let mut reach = Reach::default();
    while reach.commands < commands {
        let _on_panic = SeedOnPanic(seed);
        let result = World::new(kernel, seed, &mut reach).run();
        result.map_err(|fault| format!("ASSIZE_SEED={seed}: {fault}"))?;
        reach.assessments += 1;
        seed = fastrand::Rng::with_seed(seed).u64(..);
    }
    Ok(reach)
}

struct SeedOnPanic(u64);

impl Drop for SeedOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("ASSIZE_SEED={}", self.0);
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "it sets up the run, and the kernel never sees it")]
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not `{text}`"))
    })
}

#[test]
fn the_promises_hold_under_faults() {
    let seed = setting("ASSIZE_SEED", 1);
    let commands = setting("ASSIZE_SIMULATED_COMMANDS", DEFAULT_COMMANDS);
    let reach = simulate(&decide, seed, commands).unwrap_or_else(|fault| panic!("{fault}"));
    println!("ASSIZE_SEED={seed}: {reach}");
    let missed = reach.missed();
    assert!(missed.is_empty(), "ASSIZE_SEED={seed}: never reached {missed:?}");
}

/// One bug may break several promises, and a run ends at the first.
#[track_caller]
fn assert_caught(kernel: impl Kernel, expected: &str) {
    let mut found = Vec::new();
    for seed in 1..=20 {
        match simulate(&kernel, seed, DEFAULT_COMMANDS) {
            Err(fault) if fault.contains(expected) => return,
            Err(fault) => found.push(fault),
            Ok(_) => break,
        }
    }
    panic!("the simulator found {found:#?}");
}

/// Each part of the check is taken out by hiding, from a worker's command, what that part reads.
#[test]
fn a_kernel_without_its_fence_check_is_caught() {
    let parts: [fn(&mut State, &mut Context, usize); 4] = [
        |state, _, attempt| state.attempts[attempt].state = AttemptState::Running,
        |state, _, _| {
            if state.is_cancel_requested() {
                state.lifecycle = assize_kernel::Lifecycle::Working;
            }
        },
        |_, context, attempt| context.heartbeats.extend([(AttemptId(attempt), context.now)]),
        |_, context, _| context.owner_alive = true,
    ];
    for hide in parts {
        let kernel = |state: &State, command: Command, context: &Context| {
            if let Command::Record { fence } | Command::Submit { fence, .. } = &command
                && let Some(attempt) = state.attempt_with(fence)
            {
                let (mut state, mut context) = (state.clone(), context.clone());
                hide(&mut state, &mut context, attempt.id.0);
                // The catch must be a write, not a refusal with another code.
                let broken = decide(&state, command.clone(), &context);
                if let [Change::Recorded { .. } | Change::ContributionAdmitted { .. }] =
                    broken.changes[..]
                {
                    return broken;
                }
            }
            decide(state, command, context)
        };
        assert_caught(kernel, "a worker wrote past its fence");
    }
}

#[test]
fn a_kernel_that_passes_what_it_did_not_check_is_caught() {
    let kernel = |state: &State, command, context: &Context| {
        let mut decision = decide(state, command, context);
        if let [Change::Sealed(seal)] = &mut decision.changes[..]
            && seal.verdict == Verdict::Indeterminate
        {
            seal.verdict = Verdict::Satisfied;
        }
        decision
    };
    assert_caught(kernel, "sealed as SATISFIED, not INDETERMINATE");
}

#[test]
fn a_kernel_that_never_seals_is_caught() {
    let kernel = |state: &State, command, context: &Context| {
        let decision = decide(state, command, context);
        match decision.changes[..] {
            [Change::Sealed(_)] => Decision { changes: vec![], result: Ok(state.revision) },
            _ => decision,
        }
    };
    assert_caught(kernel, "did not end");
}

/// A kernel that misreads its context.
fn misled(edit: fn(&State, &mut Context)) -> impl Kernel {
    move |state: &State, command, context: &Context| {
        let mut context = context.clone();
        edit(state, &mut context);
        decide(state, command, &context)
    }
}

/// A kernel whose decisions are altered.
fn altered(edit: fn(&State, &Command, &mut Decision)) -> impl Kernel {
    move |state: &State, command: Command, context: &Context| {
        let mut decision = decide(state, command.clone(), context);
        edit(state, &command, &mut decision);
        decision
    }
}

/// Keeps a bug from the workers' commands, whose own checks would find it first.
fn only_in_reconcile(broken: impl Kernel) -> impl Kernel {
    move |state: &State, command, context: &Context| match command {
        Command::Reconcile => broken.decide(state, command, context),
        _ => decide(state, command, context),
    }
}

#[test]
fn a_kernel_that_fails_live_work_is_caught() {
    let timed_by_the_clock = misled(|_, context| context.starts.clear());
    assert_caught(timed_by_the_clock, "live work failed as timeout");
    let blind_to_outages = misled(|_, context| context.outage = None);
    assert_caught(blind_to_outages, "live work failed as lease_expired");
    let doubts_the_runner = misled(|_, context| context.owner_alive &= context.runner.is_none());
    assert_caught(doubts_the_runner, "live work failed as interrupted");
}

#[test]
fn a_kernel_with_endless_leases_is_caught() {
    let waits_for_the_clock = misled(|state, context| {
        for (id, seen) in &mut context.heartbeats {
            *seen = state.attempts[id.0].started_at.max(*seen);
        }
    });
    assert_caught(only_in_reconcile(waits_for_the_clock), "an attempt was left running");
    let excuses_for_ever = misled(|_, context| {
        if let Some(outage) = &mut context.outage {
            outage.millis += context.now.since(outage.ended);
            outage.ended = context.now;
        }
    });
    assert_caught(only_in_reconcile(excuses_for_ever), "an attempt was left running");
}

#[test]
fn a_kernel_that_can_take_an_expiry_back_is_caught() {
    struct TrustsTheClock;

    impl Kernel for TrustsTheClock {
        fn decide(&self, state: &State, command: Command, context: &Context) -> Decision {
            decide(state, command, context)
        }

        fn clock(&self, _: &State, wall: Time) -> Time {
            wall
        }
    }

    assert_caught(TrustsTheClock, "took an expiry back");
    let refuses_with_no_entry = altered(|_, _, decision| {
        if decision.result == Err(Refusal::StaleFence) {
            decision.changes.clear();
        }
    });
    assert_caught(refuses_with_no_entry, "an expiry and its entry did not go together");
}

#[test]
fn a_kernel_that_misdates_the_end_of_an_attempt_is_caught() {
    let forgets_heartbeats = altered(|state, _, decision| {
        for change in &mut decision.changes {
            if let Change::AttemptFailed { attempt, last_seen: Some(seen), .. } = change {
                *seen = state.attempts[attempt.0].started_at;
            }
        }
    });
    assert_caught(forgets_heartbeats, "its last sign of life was at");
}

#[test]
fn a_kernel_that_lets_a_replaced_owner_write_is_caught() {
    let kernel = misled(|state, context| {
        if let Some(generation) = context.runner.as_mut().filter(|it| **it > 0) {
            *generation = state.generation;
        }
    });
    assert_caught(kernel, "a replaced owner wrote");
}

#[test]
fn a_kernel_that_forgets_the_receipt_of_a_claim_is_caught() {
    let kernel = altered(|state, command, decision| {
        if matches!(command, Command::Claim { .. }) && decision.changes.is_empty() {
            decision.result = decision.result.clone().map(|_| state.revision);
        }
    });
    assert_caught(kernel, "a repeated claim did not get its first receipt");
}
