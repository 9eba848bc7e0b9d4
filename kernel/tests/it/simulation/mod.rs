//! Random assessments on a virtual clock, over a network that reorders, repeats, delays and loses.
//!
//! `ASSIZE_SEED` picks the run and `ASSIZE_SIMULATED_COMMANDS` its length. Idempotency keys are
//! the store's business, so here every repeat of a command reaches the kernel.

mod clients;
mod model;
mod reach;
mod rules;
mod workload;
mod world;

use assize_kernel::*;

use reach::Reach;
use world::World;

const DEFAULT_COMMANDS: u64 = 30_000;

trait Kernel: Fn(&State, Command, &Context) -> Decision {}
impl<K: Fn(&State, Command, &Context) -> Decision> Kernel for K {}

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

#[track_caller]
fn assert_caught(kernel: impl Kernel, expected: &str) {
    let fault = simulate(&kernel, 1, DEFAULT_COMMANDS).err().unwrap_or("nothing".into());
    assert!(fault.contains(expected), "the simulator found {fault}");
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
