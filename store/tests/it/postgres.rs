//! What only PostgreSQL does to a batch. `.ci/postgres` runs these.

use std::sync::{
    Arc, Barrier,
    atomic::{AtomicBool, Ordering},
};

use assize_store::{Store, Writer};

use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL"]
fn an_error_of_the_server_fails_only_the_job_that_caused_it() {
    let (folder, store) = new_store();
    folder.tamper("ALTER TABLE journal ADD CHECK (payload <> 'refused')");
    let job = |payload: &'static str| move |writer: &Writer| push(writer, "s", &note(payload));
    let answers =
        in_one_batch(&store, || ["before", "refused", "after"].map(|it| store.write(job(it))));
    assert_eq!(answers.map(|it| it.wait().is_ok()), [true, false, true]);
    assert_eq!(payloads(&store, "s"), ["before", "after"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_deadlock_is_tried_again() {
    let (folder, store) = new_store();
    let (other, both_hold_one) = (folder.open(), Arc::new(Barrier::new(2)));
    let cross = |store: &Store, first: &'static str, second: &'static str| {
        let (barrier, has_met) = (both_hold_one.clone(), Arc::new(AtomicBool::new(false)));
        store.write(move |writer| {
            push(writer, first, &note(first))?;
            if !has_met.swap(true, Ordering::Relaxed) {
                barrier.wait();
            }
            push(writer, second, &note(first))
        })
    };
    for pending in [cross(&store, "a", "b"), cross(&other, "b", "a")] {
        pending.wait().unwrap();
    }
    assert_eq!(payloads(&store, "a").len(), 2);
    assert_eq!(payloads(&store, "a"), payloads(&store, "b"));
}
