//! A journaled decision beside a plain durable step, on a lease with a short and a long history.

use std::time::Instant;

use assize::{
    Assize, Config, Guard, Start,
    authority::{Request, Ruling},
};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    measure::{median, scratch},
    steps::{ROLE, claim, random_key, record, subject},
};

const ROUNDS: usize = 5;
const CALLS: usize = 1000;

pub(crate) fn decisions() {
    let folder = scratch();
    let subject = subject();
    let mut start = Start::new(subject.path());
    start.config = Config::parse(ROLE, "assize.toml").unwrap();
    let terms = serde_json::from_str(include_str!("../../examples/lease/triage.json")).unwrap();
    let context =
        json!({"owner": "acme", "repo": "shop", "amount": "0.25", "body": "x".repeat(500)});
    let request = Request::new("github", "issue.get", context.as_object().unwrap().clone());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let assize = Assize::open(folder.path()).await.unwrap();
let fence = claim(&assize, &start).await;
let lease = assize.create_lease(terms, None).await.unwrap().id;
        let decide = || {
let assize = assize.clone();
let lease = lease.clone();
let request = request.clone();
            async move { assert_eq!(assize.check(&lease, &request, Some(&random_key())).await.unwrap().decision, Ruling::Allow) }
        };
        for batches in [0, 1000] {
            for _ in 0..batches {
                (0..100).map(|_| decide()).collect::<JoinSet<_>>().join_all().await;
            }
let history = assize.lease(&lease).await.unwrap().revision;
let mut rounds = Vec::new();
            for _ in 0..ROUNDS {
                let step = micros(async || _ = assize.record(&fence, record(), Guard::key(random_key())).await.unwrap()).await;
                rounds.push((step, micros(async || decide().await).await));
            }
            let reopened = Assize::open(folder.path()).await.unwrap();
            let began = Instant::now();
            reopened.check(&lease, &request, None).await.unwrap();
            println!(
                "after {history} entries: a step {:.0} µs, a decision {:.0} µs, ratio {:.2}; the first after opening {:.1} ms",
                median(rounds.iter().map(|round| round.0)),
                median(rounds.iter().map(|round| round.1)),
                median(rounds.iter().map(|round| round.1 / round.0)),
                began.elapsed().as_secs_f64() * 1e3,
            );
        }
    });
}

async fn micros(call: impl AsyncFn()) -> f64 {
    let began = Instant::now();
    for _ in 0..CALLS {
        call().await;
    }
    began.elapsed().as_secs_f64() * 1e6 / CALLS as f64
}
