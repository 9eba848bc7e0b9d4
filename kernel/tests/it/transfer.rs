//! Handing an assessment over to another store.

use assize_kernel::*;

use crate::fixture::*;

fn receive() -> Command {
    Command::Receive { signer: "key".into() }
}

#[test]
fn nothing_goes_on_between_the_hand_over_and_the_receipt() {
    let mut case = Case::start(plan(vec![local("scan", ""), outside("agent", "")]));
    assert!(matches!(case.refusal(receive()), Refusal::WrongStatus(_)));
    let fences = [case.claim("scan"), case.claim("agent")];
    case.run(Command::HandOver).unwrap();
    case.owner_alive = false;
    assert_eq!(case.causes(), [Some(Cause::Interrupted); 2]);
    assert_eq!((case.state().status(), case.state().due(&case.context())), (Status::Blocked, None));
    assert_eq!(case.decide(Command::HandOver).changes, []);
    for command in [Command::Own, resume(|it| it.force = true), claim("agent", digest("new"))] {
        assert_eq!(case.refusal(command), Refusal::HandedOver);
    }
    assert_eq!(case.refusal(submit(fences[1], nothing())), Refusal::StaleFence);

    case.run(receive()).unwrap();
    case.run(resume(|_| ())).unwrap();
    case.complete("scan", nothing());
    case.complete("agent", nothing());
    assert_eq!(case.advance(), Some(Verdict::Satisfied));
}

#[test]
fn the_store_that_was_left_can_still_cancel_it() {
    let mut case = Case::start(plan(vec![local("scan", "")]));
    case.run(Command::HandOver).unwrap();
    case.run(CANCEL).unwrap();
    case.run(Command::FinishCancel).unwrap();
    assert_eq!(case.refusal(receive()), Refusal::WrongStatus(Status::Canceled));
}

#[test]
fn a_mission_does_not_leave_the_store_that_has_its_budget() {
    let case = Case::start(plan(vec![Role { mission: Some("{}".into()), ..local("act", "") }]));
    assert!(matches!(case.refusal(Command::HandOver), Refusal::Invalid(_)));
}
