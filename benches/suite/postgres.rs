//! Durable steps on PostgreSQL, beside plain inserts. `.ci/postgres cargo bench -- postgres` runs it.

use std::{path::Path, time::Instant};

use assize::Location;
use assize_store::postgres::Address;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{
    measure::{median, part},
    steps::{LENGTH, record},
};

const ROUNDS: usize = 5;

/// A part is given a scratch folder, or else a URL.
pub(crate) fn location(place: &Path) -> Location {
    match place.to_str().filter(|it| it.starts_with("postgres://")) {
        Some(url) => Location::postgres(url, env!("CARGO_TARGET_TMPDIR")).unwrap(),
        None => place.join("store").into(),
    }
}

pub(crate) fn compare() {
    let Ok(server) = std::env::var("ASSIZE_TEST_POSTGRES") else {
        return println!("skipped: run it through .ci/postgres");
    };
    let link = Address::parse(&server).unwrap().connect().unwrap();
    let url = format!("{server}&options=-csearch_path%3Dbench");
    for clients in [1, 64] {
        let run = |name| {
            link.script("DROP SCHEMA IF EXISTS bench CASCADE; CREATE SCHEMA bench; CHECKPOINT")
                .unwrap();
            part(name, url.as_ref(), &[clients])
        };
        let rounds: Vec<_> = (0..ROUNDS).map(|_| ["floor-inserts", "steps"].map(run)).collect();
        let of = |side: usize, name| median(rounds.iter().map(|pair| pair[side].number(name)));
        let ratio =
            median(rounds.iter().map(|[floor, own]| own.number("rate") / floor.number("rate")));
        println!(
            "{clients} client(s): {:.0} commands/s, plain inserts {:.0}, ratio {ratio:.2}; {:.0} records/s, p99 {:.1} ms",
            of(1, "rate"),
            of(0, "rate"),
            of(1, "records"),
            of(1, "p99"),
        );
    }
}

/// Each connection commits one prepared insert of 600 bytes at a time.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn inserts(url: &str, connections: usize) -> Value {
    let mut clients = Vec::new();
    for _ in 0..connections {
        let (client, connection) =
            tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        client
            .batch_execute("CREATE TABLE IF NOT EXISTS rows (id bigserial PRIMARY KEY, text text)")
            .await
            .unwrap();
        clients
            .push((client.prepare("INSERT INTO rows (text) VALUES ($1)").await.unwrap(), client));
    }
    let began = Instant::now();
    let work = clients.into_iter().map(|(insert, client)| async move {
        let mut rows = 0;
        while began.elapsed() < LENGTH {
            rows += client.execute(&insert, &[&record()]).await.unwrap();
        }
        rows
    });
    let rows: u64 = JoinSet::from_iter(work).join_all().await.iter().sum();
    json!({"rate": rows as f64 / began.elapsed().as_secs_f64()})
}
