//! What only PostgreSQL does to a batch, an owner and a connection. `.ci/postgres` runs these.

use std::{
    sync::{
        Arc, Barrier,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use assize_store::{Location, Owner, Store, Writer, postgres::Address};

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
    let other = folder.open();
    let both_hold_one = Arc::new(Barrier::new(2));
    let cross = |store: &Store, first: &'static str, second: &'static str| {
        let barrier = both_hold_one.clone();
        let has_met = Arc::new(AtomicBool::new(false));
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

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lone_record_is_one_statement_until_the_store_is_migrated() {
    let (folder, store) = new_store();
    folder.tamper(
        "CREATE FUNCTION note_statement() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN NEW.body := convert_to(current_query(), 'UTF8'); RETURN NEW; END $$;
        CREATE TRIGGER noting BEFORE INSERT ON journal FOR EACH ROW EXECUTE FUNCTION note_statement()",
    );
    let record = || {
        let entry = assize_store::NewEntry { kind: "recorded", ..note("1") };
        let scope = assize_store::Scope::Record("s".into(), None);
        store.write_in(scope, move |writer| push(writer, "s", &entry)).wait()
    };
    // A slow machine can make a try miss the store's clock, which pauses them.
    let took_shortcut = (0..500).any(|_| {
        let revision = record().unwrap().revision;
        let statement = read(&store, |reader| reader.body("s", revision)).unwrap();
        statement.starts_with(b"WITH clock")
    });
    assert!(took_shortcut);
    folder.tamper("UPDATE migrations SET digest = 'newer'");
    assert!(record().unwrap_err().to_string().contains("migrated"));
}

fn server(parameters: &str) -> Address {
    Address::parse(&(std::env::var("ASSIZE_TEST_POSTGRES").unwrap() + parameters)).unwrap()
}

/// Runs `test` on a store in a database of its own, whose name it is given.
fn in_own_database(parameters: &str, test: impl FnOnce(&str, &Address, &Store)) {
    let name = format!("d{}", fastrand::u64(..));
    server("").connect().unwrap().script(&format!("CREATE DATABASE {name}")).unwrap();
    let address = server(&format!("&dbname={name}{parameters}"));
    let folder = tempfile::TempDir::new().unwrap();
    let location = Location::Postgres { address: address.clone(), local: folder.path().into() };
    test(&name, &address, &Store::open(location, &|_, _, _| ()).unwrap());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_owner_whose_tenure_looks_past_is_in_doubt_while_it_holds_its_lock() {
    in_own_database("&owner_lease=600", |_, address, store| {
        let _ownership = write(store, |writer| writer.own("s", 1)).unwrap();
        let link = address.connect().unwrap();
        link.script("UPDATE owners SET expires = expires - interval '1 hour'").unwrap();
        assert_ne!(read(store, |reader| reader.owner("s", 1)), Owner::Gone);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_owner_that_holds_its_lock_and_does_not_renew_is_gone_in_the_end() {
    in_own_database("&owner_lease=1", |_, address, store| {
        let stalled = address.connect().unwrap();
        let own = "SELECT pg_advisory_lock(1);
            INSERT INTO owners VALUES ('s', 1, 1, 0, now() - interval '1 hour')";
        // Until the server has been up for a tenure, every owner is in doubt.
        stalled.script(&format!("SELECT pg_sleep(1); {own}")).unwrap();
        let owner = || read(store, |reader| reader.owner("s", 1));
        assert_eq!(owner(), Owner::InDoubt);
        let is_gone = |_| {
            thread::sleep(Duration::from_millis(100));
            owner() == Owner::Gone
        };
        assert!((0..600).any(is_gone));
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_tenure_counts_up_to_its_owners_own_length() {
    in_own_database("&owner_lease=1", |_, address, store| {
        // These owners have tenures of 600 and of 60 seconds, so the clock has stepped back for one.
        let own = "SELECT pg_sleep(1), pg_advisory_lock(600), pg_advisory_lock(60);
            INSERT INTO owners VALUES ('long', 1, 600, 0, now() + interval '10 minutes'),
                ('short', 1, 60, 0, now() + interval '10 minutes')";
        let link = address.connect().unwrap();
        link.script(own).unwrap();
        assert_eq!(read(store, |reader| reader.owner("long", 1)), Owner::Alive);
        assert_eq!(read(store, |reader| reader.owner("short", 1)), Owner::InDoubt);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_owner_that_could_not_say_that_it_ended_is_gone_on_its_own_host() {
    in_own_database("&owner_lease=600", |_, address, store| {
        let ownership = write(store, |writer| writer.own("s", 1)).unwrap();
        let owner = || read(store, |reader| reader.owner("s", 1));
        let link = address.connect().unwrap();
        // The release fails, and its later tries leave the row.
        link.script("ALTER TABLE owners RENAME expires TO away").unwrap();
        link.script("CREATE RULE kept AS ON DELETE TO owners DO INSTEAD NOTHING").unwrap();
        drop(ownership);
        link.script("ALTER TABLE owners RENAME away TO expires").unwrap();
        assert_eq!(owner(), Owner::Gone);
        // Its lock file says nothing of another host's runner of the same generation.
        link.script("UPDATE owners SET key = 600").unwrap();
        assert_eq!(owner(), Owner::InDoubt);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn any_refusal_to_connect_again_may_pass() {
    in_own_database("", |name, address, store| {
        let admin = server("").connect().unwrap();
        let end_sessions = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        );
        admin.script(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false")).unwrap();
        assert!(address.connect().err().unwrap().is_passing());
        admin.script(&end_sessions).unwrap();
        // It waits for those sessions to end.
        admin.script(&format!("ALTER DATABASE {name} RENAME TO away_{name}")).unwrap();
        assert!(!address.connect().err().unwrap().is_passing());
        assert!(store.read(|reader| reader.head("s")).unwrap_err().is_passing());
        assert!(write(store, |writer| push(writer, "s", &note("a"))).unwrap_err().is_passing());
        admin.script(&format!("ALTER DATABASE away_{name} RENAME TO {name}")).unwrap();
        admin.script(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true")).unwrap();
        assert_eq!(append(store, "s", "a").revision, 1);
    });
}
