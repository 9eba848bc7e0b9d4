//! Durable steps through the public library.

use std::{
    fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use assize::{Assize, Claim, Config, Guard, Start};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::measure::{Run, median, part, percentile, scratch};

pub(crate) const STEPS: usize = 20;
pub(crate) const LENGTH: Duration = Duration::from_secs(3);
pub(crate) const ROLE: &str = "policies = []\n[[role]]\nid = 'agent'\nlease = '1d'";
const ROUNDS: usize = 5;

pub(crate) fn random_key() -> String {
    format!("{:032x}", fastrand::u128(..))
}

/// 600 bytes.
pub(crate) fn record() -> String {
    format!(r#"{{"text":"{}{}"}}"#, random_key(), "x".repeat(557))
}

pub(crate) fn compare() {
    for clients in [1, 64] {
        let pair =
            |_| ["floor-steps", "steps"].map(|name| part(name, scratch().path(), &[clients]));
        let rounds: Vec<[Run; 2]> = (0..ROUNDS).map(pair).collect();
        let of = |side: usize, name| median(rounds.iter().map(|pair| pair[side].number(name)));
        let ratio =
            median(rounds.iter().map(|[floor, own]| own.number("rate") / floor.number("rate")));
        println!(
            "{clients} client(s): {:.0} commands/s, floor {:.0}, ratio {ratio:.2}; {:.0} records/s, p99 {:.1} ms, {:.0} MB",
            of(1, "rate"),
            of(0, "rate"),
            of(1, "records"),
            of(1, "p99"),
            median(rounds.iter().map(|pair| pair[1].peak_mb)),
        );
    }
}

/// Assessments that keep recording. The longest run shows whether the rate falls as they grow.
pub(crate) fn compare_long() {
    for (clients, seconds, rounds) in [(1, 3, ROUNDS), (64, 3, ROUNDS), (64, 30, 1)] {
        let run = |name, seconds| part(name, scratch().path(), &[clients, seconds]);
        let pair = |_| [run("bare-inserts", 3), run("long-steps", seconds)];
        let rounds: Vec<[Run; 2]> = (0..rounds).map(pair).collect();
        let of = |side: usize, name| median(rounds.iter().map(|pair| pair[side].number(name)));
        let ratio =
            median(rounds.iter().map(|[bare, own]| own.number("rate") / bare.number("rate")));
        println!(
            "{clients} stream(s) for {seconds} s: {:.0} records/s, bare inserts {:.0}, ratio {ratio:.2}; p99 {:.1} ms, slowest {:.0} ms",
            of(1, "rate"),
            of(0, "rate"),
            of(1, "p99"),
            of(1, "slowest"),
        );
    }
}

pub(crate) fn run_long(folder: &Path, clients: usize, seconds: usize) -> Value {
    let (seconds, waits) = with_clients(folder, clients, |assize, start| async move {
        let began = Instant::now();
        let fence = claim(&assize, &start).await;
        let mut waits = Vec::new();
        while began.elapsed() < Duration::from_secs(seconds as u64) {
            let sent = Instant::now();
            assize.record(&fence, record(), Guard::key(random_key())).await.unwrap();
            waits.push(sent.elapsed().as_secs_f64() * 1e3);
        }
        waits
    });
    let rate = waits.len() as f64 / seconds;
    let slowest = waits.iter().copied().fold(0.0, f64::max);
    json!({"rate": rate, "slowest": slowest, "p99": percentile(waits, 99)})
}

pub(crate) fn run(folder: &Path, clients: usize) -> Value {
    let (seconds, waits) = with_clients(folder, clients, |assize, start| async move {
        let began = Instant::now();
        let mut waits = Vec::new();
        while began.elapsed() < LENGTH {
            let fence = claim(&assize, &start).await;
            for _ in 0..STEPS {
                let sent = Instant::now();
                assize.record(&fence, record(), Guard::key(random_key())).await.unwrap();
                waits.push(sent.elapsed().as_secs_f64() * 1e3);
            }
            submit(&assize, &fence).await;
        }
        waits
    });
    let records = waits.len() as f64 / seconds;
    let rate = records * (STEPS + 3) as f64 / STEPS as f64;
    json!({"rate": rate, "records": records, "p99": percentile(waits, 99)})
}

/// Adds sealed assessments to a store.
pub(crate) fn fill(folder: &Path, assessments: usize, records: usize) -> Value {
    let started = Arc::new(AtomicUsize::new(0));
    with_clients(folder, 64, |assize, start| {
        let started = started.clone();
        async move {
            while started.fetch_add(1, Ordering::Relaxed) < assessments {
                let fence = claim(&assize, &start).await;
                let records = vec![record(); records];
                assize.record_all(&fence, records, 0, Guard::key(random_key())).await.unwrap();
                submit(&assize, &fence).await;
            }
            vec![]
        }
    });
    Value::Null
}

/// Gives the seconds that the clients took, and all that they gave.
fn with_clients<F: Future<Output = Vec<f64>> + Send + 'static>(
    folder: &Path,
    clients: usize,
    client: impl Fn(Assize, Start) -> F,
) -> (f64, Vec<f64>) {
    let subject = subject();
    let mut start = Start::new(subject.path());
    start.config = Config::parse(ROLE, "assize.toml").unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let assize = Assize::open(crate::postgres::location(folder)).await.unwrap();
        let began = Instant::now();
        let all: JoinSet<_> = (0..clients).map(|_| client(assize.clone(), start.clone())).collect();
        let results = all.join_all().await.concat();
        (began.elapsed().as_secs_f64(), results)
    })
}

/// One small file, outside this repository so that git has no part in freezing it.
pub(crate) fn subject() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("package.json"), "{}").unwrap();
    folder
}

pub(crate) async fn claim(assize: &Assize, start: &Start) -> String {
    let id = assize.start(start.clone()).await.unwrap().id;
    let mut claim = Claim::new("agent");
    claim.no_copy = true;
    assize.claim(&id, claim).await.unwrap().fence
}

async fn submit(assize: &Assize, fence: &str) {
    assize.submit(fence, r#"{"disposition": "COMPLETE"}"#, Guard::default()).await.unwrap();
}
