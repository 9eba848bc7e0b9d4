//! Cancellation in two commits.

use assize_kernel::{AttemptState::*, *};

use crate::fixture::*;

fn requested() -> (Case, Digest) {
    let roles = vec![outside("done", ""), local("a", ""), outside("b", ""), outside("idle", "")];
    let mut case = Case::start(plan(roles));
    case.complete("done", proposing(vec![candidate("x")]));
    case.claim("a");
    let fence = case.claim("b");
    assert_eq!(case.refusal(Command::FinishCancel), Refusal::WrongStatus(Status::Running));
    case.run(CANCEL).unwrap();
    (case, fence)
}

#[test]
fn the_request_shuts_out_every_later_result() {
    let (case, fence) = requested();
    let writes =
        [Command::Heartbeat { fence }, Command::Record { fence }, submit(fence, nothing())];
    let starts = [claim("idle", digest("new")), resume(|r| r.force = true), Command::Own];
    for command in writes.into_iter().chain(starts) {
        assert_eq!(case.refusal(command), Refusal::Canceled);
    }
    assert_eq!(case.refusal(Command::Record { fence: digest("new") }), Refusal::StaleFence);
    assert_eq!(
        case.decide(CANCEL),
        Decision { changes: vec![], result: Ok(case.state().revision) }
    );
}

#[test]
fn the_end_waits_for_an_acknowledgement_or_the_lease() {
    for acknowledges in [true, false] {
        let (mut case, fence) = requested();
        case.wait(LEASE - 1);
        assert_eq!(case.refusal(Command::FinishCancel), Refusal::NotQuiet);
        if acknowledges {
            assert!(case.run(Command::Fail { fence, cause: Cause::GaveUp }).is_ok())
        } else {
            case.wait(1)
        }
        let end = case.state().revision + 1;
        assert_eq!([(); 2].map(|()| case.run(Command::FinishCancel)), [Ok(end), Ok(end)]);
        let states: Vec<_> = case.state().attempts.iter().map(|attempt| attempt.state).collect();
        assert_eq!(states, [Completed, Canceled, Canceled]);
        assert_eq!((case.advance(), case.state().findings().count()), (None, 1));
        for command in [CANCEL, resume(|_| {})] {
            assert_eq!(case.refusal(command), Refusal::WrongStatus(Status::Canceled));
        }
    }
}

#[test]
fn a_request_stops_a_seal_that_was_due() {
    let mut case = Case::validated(pair(), candidate("x"));
    case.run(CANCEL).unwrap();
    assert_eq!(case.decide(Command::Advance).changes, []);
}
