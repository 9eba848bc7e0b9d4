//! What size costs: a long stream, and a large store.

use std::{fs, path::Path};

use assize_store::migrations::{Dialect, sql_up_to};

use crate::{
    floor::ENTRIES,
    measure::{assize, by_turns, median, part, run, scratch},
    steps::{ROLE, STEPS, record, subject},
};

const ROUNDS: usize = 31;
/// Created, began, started, admitted and sealed.
const OTHER_ENTRIES: usize = 5;

fn report(what: &str, [small, large]: [f64; 2]) {
    println!("{what}: {small:.1} ms at 100, {large:.1} ms at 100,000, ratio {:.2}", large / small);
}

pub(crate) fn long_stream() {
    let subject = subject();
    let stores = [100, 100_000].map(|revisions| {
        let folder = scratch();
        let ask = |args: &[&str], input: &str| run(&mut assize(folder.path(), args), input).json;
        fs::write(folder.path().join("c.toml"), format!("{ROLE}\n[[role]]\nid = 'other'")).unwrap();
        ask(&["start", subject.path().to_str().unwrap(), "--config", "c.toml"], "");
        let task = ask(&["attempt", "claim", "latest", "--role", "agent"], "");
        let fence = task["fence"].as_str().unwrap().to_owned();
        for _ in 0..100 {
            let lines = format!("{}\n", record()).repeat(revisions / 100);
            ask(&["attempt", "record", "--fence", &fence], &lines);
        }
        (folder, fence)
    });
    let ask = |side: usize, args: &[&str], input: &str| {
        run(&mut assize(stores[side].0.path(), args), input)
    };

    let one_record =
        |side: usize| ask(side, &["attempt", "record", "--fence", &stores[side].1], &record()).ms;
    report("attempt record", by_turns(ROUNDS, one_record));
    report("status", by_turns(ROUNDS, |side| ask(side, &["status", "latest"], "").ms));
    let resume = |side| {
        let task = ask(side, &["attempt", "claim", "latest", "--role", "other"], "").json;
        ask(side, &["attempt", "fail", "--fence", task["fence"].as_str().unwrap()], "");
        ask(side, &["resume", "latest", "--no-run"], "").ms
    };
    report("resume --no-run", by_turns(ROUNDS, resume));
}

pub(crate) fn large_store() {
    let small = scratch();
    let large = scratch();
    let assessments = ENTRIES / (STEPS + OTHER_ENTRIES);
    part("fill", small.path(), &[100, STEPS]);
    part("fill", large.path(), &[assessments, STEPS]);
    replay(large.path());
    upkeep(large.path());

    part("fill", large.path(), &[100_000 - assessments, 0]);
    let subject = subject();
    let assess = ["assess", subject.path().to_str().unwrap()];
    for args in [&["status", "latest"][..], &["list"], &assess] {
        let time = |side: usize| run(&mut assize([&small, &large][side].path(), args), "").ms;
        report(args[0], by_turns(ROUNDS, time));
    }
}

fn replay(store: &Path) {
    let floor = scratch();
    part("floor-fill", floor.path(), &[]);
    let pair =
        |_| [part("floor-replay", floor.path(), &[]), run(&mut assize(store, &["verify"]), "")];
    let rounds: Vec<_> = (0..5).map(pair).collect();
    assert!(rounds.iter().all(|[_, own]| own.json["valid"] == true));
    let rate = |side: usize| {
        median(rounds.iter().map(|pair| pair[side].number("entries") / pair[side].ms * 1e3))
    };
    let own = rate(1);
    let floor = rate(0);
    let peak = median(rounds.iter().map(|pair| pair[1].peak_mb));
    println!(
        "verify: {own:.0} entries/s, floor {floor:.0}, ratio {:.2}, {peak:.0} MB",
        own / floor
    );
}

fn upkeep(store: &Path) {
    let backup = run(&mut assize(store, &["store", "backup", "-o", "copy"]), "");
    println!("store backup: {:.1} s, {:.0} MB", backup.ms / 1e3, backup.peak_mb);

    let old = scratch();
    fs::create_dir(old.path().join("store")).unwrap();
    write_older(&store.join("copy"), &old.path().join("store/assize.db"));
    fs::remove_file(store.join("copy")).unwrap();
    let migration = run(&mut assize(old.path(), &["store", "migrate"]), "");
    let steps = migration.number("to") - migration.number("from");
    println!(
        "store migrate, {steps} step(s): {:.1} s, {:.0} MB",
        migration.ms / 1e3,
        migration.peak_mb
    );
    let verified = run(&mut assize(old.path(), &["verify"]), "");
    assert!(verified.json["valid"] == true && verified.number("entries") >= ENTRIES as f64);
}

/// Writes the rows of a store, which has no manifest in parts, as schema version 7 has them.
fn write_older(from: &Path, to: &Path) {
    let database = rusqlite::Connection::open(to).unwrap();
    database.execute_batch(&sql_up_to(Dialect::Sqlite, 7)).unwrap();
    database.execute("ATTACH ? AS newer", [from.to_str().unwrap()]).unwrap();
    let sql = "SELECT sql FROM newer.sqlite_schema WHERE name = 'refinery_schema_history'";
    let history: String = database.query_row(sql, [], |row| row.get(0)).unwrap();
    let id: i32 = database.query_row("PRAGMA newer.application_id", [], |row| row.get(0)).unwrap();
    let copy = format!(
        "{history};
        INSERT INTO main.refinery_schema_history SELECT * FROM newer.refinery_schema_history WHERE version <= 7;
        INSERT INTO main.migrations SELECT * FROM newer.migrations WHERE version <= 7;
        INSERT INTO main.journal SELECT * FROM newer.journal ORDER BY rowid;
        INSERT INTO main.blobs SELECT digest, bytes FROM newer.blobs ORDER BY rowid;
        INSERT INTO main.heads SELECT * FROM newer.heads;
        INSERT INTO main.assessments SELECT * FROM newer.assessments ORDER BY rowid;
        PRAGMA application_id = {id}; PRAGMA user_version = 7; PRAGMA main.journal_mode = WAL"
    );
    database.execute_batch(&copy).unwrap();
}
