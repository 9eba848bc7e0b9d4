//! The benchmarks of `docs/performance.md`: `cargo bench [-- NAME…]`.
//!
//! Each measurement runs in a process of its own, so that its peak memory is its own.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod certificates;
mod floor;
mod growth;
mod http;
mod latency;
mod leases;
mod matching;
mod measure;
mod postgres;
mod repositories;
mod scale;
mod steps;
mod trees;
mod units;

const BENCHMARKS: &[(&str, fn())] = &[
    ("steps", steps::compare),
    ("long-steps", steps::compare_long),
    ("http", http::steps),
    ("leases", leases::decisions),
    ("certificates", certificates::largest),
    ("postgres", postgres::compare),
    ("long-stream", scale::long_stream),
    ("large-store", scale::large_store),
    ("repositories", repositories::status),
    ("growth", growth::all),
    ("matching", matching::against_a_baseline),
    ("latency", latency::all),
    ("confinement", latency::confinement),
    ("trees", trees::all),
    ("many-units", units::many),
    ("remote-units", units::remote),
    ("scanned-units", units::scanned),
];

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let number = |word: &str| word.parse::<usize>().unwrap();
    let result = match words[..] {
        ["--part", "steps", folder, clients] => steps::run(folder.as_ref(), number(clients)),
        ["--part", "floor-steps", folder, clients] => {
            floor::steps(folder.as_ref(), number(clients))
        }
        ["--part", "long-steps", folder, clients, seconds] => {
            steps::run_long(folder.as_ref(), number(clients), number(seconds))
        }
        ["--part", "bare-inserts", folder, clients, seconds] => {
            floor::inserts(folder.as_ref(), number(clients), number(seconds))
        }
        ["--part", "floor-inserts", url, clients] => postgres::inserts(url, number(clients)),
        ["--part", "floor-fill", folder] => floor::fill(folder.as_ref()),
        ["--part", "floor-replay", folder] => floor::replay(folder.as_ref()),
        ["--part", "fill", folder, assessments, records] => {
            steps::fill(folder.as_ref(), number(assessments), number(records))
        }
        _ => {
            let wanted = |name| words.is_empty() || words.contains(name);
            for (name, run) in BENCHMARKS.iter().filter(|(name, _)| wanted(name)) {
                println!("\n# {name}");
                run();
            }
            return;
        }
    };
    println!("{result}");
}
