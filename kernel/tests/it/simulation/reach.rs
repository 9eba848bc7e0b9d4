//! What a run came across. One that never reached the rare branches has shown little.

use std::{collections::BTreeSet, fmt, str::FromStr};

use assize_kernel::*;

use super::host::Truth;
use crate::fixture::LEASE;

/// The match is exhaustive, so a new refusal cannot be left out of the list.
macro_rules! refusals {
    ($($name:ident)+) => {
        const REFUSALS: &[&str] = &[$(stringify!($name)),+];

        fn refusal_name(refusal: &Refusal) -> &'static str {
            match refusal {
                $(Refusal::$name { .. } => stringify!($name),)+
                // Only a model role meets it, in the simulation of `models.rs`.
                Refusal::BudgetHeld => "BudgetHeld",
                // These runs have one store.
                Refusal::HandedOver => "HandedOver",
                // No client here says which revision it saw.
                Refusal::Outdated => "Outdated",
            }
        }
    };
}

refusals! {
    BadPlan Invalid Limit UnknownRole UnknownFinding Rejected WrongRevision WrongStatus Owned
    Deposed WrongStage NothingToResume NotQuiet NotUnderReview StaleFence Canceled
}

fn every<T: FromStr<Err = UnknownName>>() -> &'static [&'static str] {
    "".parse::<T>().err().unwrap().0
}

macro_rules! faults {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        /// A fault counts only where it could have done harm.
        #[derive(Clone, Copy)]
        pub(super) enum Fault {
            $($(#[$doc])* $name,)+
        }

        const FAULTS: &[&str] = &[$(stringify!($name)),+];
    };
}

faults! {
    /// By more than a lease, since an attempt began that is still running.
    ClockSteppedForward,
    ClockSteppedBack,
    ClockBefore1970,
    /// Something was written while the clock was back before an expiry that had passed.
    ClockBackBeforeException,
    ClockBackBeforeAcceptance,
    /// But for the outage, an attempt would have lapsed.
    OutageOutlastedLease,
    ClaimUnanswered,
    SubmissionUnanswered,
    /// It wrote, and kept a running attempt.
    OwnerCameBack,
    ReplacedOwnerCameBack,
}

#[derive(Default)]
pub(super) struct Reach {
    pub(super) commands: u64,
    pub(super) assessments: u64,
    pub(super) restarts: u64,
    events: u64,
    seen: BTreeSet<(&'static str, &'static str)>,
}

impl Reach {
    pub(super) fn command(&mut self, decision: &Decision) {
        self.commands += 1;
        if let Err(refusal) = &decision.result {
            self.seen.insert(("refusal", refusal_name(refusal)));
        }
    }

    pub(super) fn fault(&mut self, fault: Fault) {
        self.seen.insert(("fault", FAULTS[fault as usize]));
    }

    /// Notes the faults under which a command wrote.
    pub(super) fn write(&mut self, before: &State, context: &Context, truth: &Truth) {
        for attempt in before.running() {
            let Some(&began) = context.starts.get(&attempt.id) else { continue };
            if began.since(attempt.started_at) > LEASE {
                self.fault(Fault::ClockSteppedForward);
            } else if attempt.started_at.since(began) > LEASE {
                self.fault(Fault::ClockSteppedBack);
            }
        }
        if context.now < Time(0) {
            self.fault(Fault::ClockBefore1970);
        }
        if truth.wall < context.now {
            if before.plan.gate.exceptions.iter().any(|it| it.expires == context.now) {
                self.fault(Fault::ClockBackBeforeException);
            } else {
                self.fault(Fault::ClockBackBeforeAcceptance);
            }
        }
        let undisturbed = Context { outage: None, ..context.clone() };
        if lapsed(before, &undisturbed).count() > lapsed(before, context).count() {
            self.fault(Fault::OutageOutlastedLease);
        }
    }

    pub(super) fn event(&mut self, change: &Change, after: &State) {
        self.events += 1;
        self.seen.extend([("event", change.kind()), ("status", after.status().name())]);
        self.seen.extend(match change {
            Change::AdmissionRejected { code, .. } => Some(("rejection", code.name())),
            Change::AttemptFailed { cause, .. } => Some(("cause", cause.name())),
            Change::Sealed(seal) => Some(("verdict", seal.verdict.name())),
            _ => None,
        });
    }

    pub(super) fn end(&mut self, state: &State) {
        self.seen.extend(state.attempts.iter().map(|attempt| ("attempt", attempt.state.name())));
        for finding in state.findings() {
            self.seen.insert(("finding", finding.state().name()));
            if let Some(Outcome::Unresolved(codes)) = finding.outcome {
                self.seen.extend(codes.iter().map(|code| ("missing", code.name())));
            }
        }
    }

    pub(super) fn missed(&self) -> Vec<(&'static str, &'static str)> {
        let wanted = [
            ("fault", FAULTS),
            ("refusal", REFUSALS),
            ("rejection", every::<Rejection>()),
            ("verdict", every::<Verdict>()),
            ("status", every::<Status>()),
            ("cause", every::<Cause>()),
            ("finding", every::<FindingState>()),
            ("missing", every::<Missing>()),
            ("attempt", &["COMPLETED", "FAILED", "CANCELED"]),
            ("event", &["recorded", "resumed", "stop_acknowledged", "risk_decided"]),
        ];
        let all =
            wanted.into_iter().flat_map(|(kind, names)| names.iter().map(move |n| (kind, *n)));
        all.filter(|pair| !self.seen.contains(pair)).collect()
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { commands, assessments, events, restarts, .. } = self;
        write!(f, "{commands} commands, {events} events, ")?;
        write!(f, "{assessments} assessments, {restarts} restarts")
    }
}
