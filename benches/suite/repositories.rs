//! Where 1,000 repositories stand, after 100 whole runs of each.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    process::Stdio,
    time::Instant,
};

use assize::{Assize, Run};
use serde_json::Value;
use tokio::task::JoinSet;

use crate::measure::{assize, median, run, scratch};

const REPOSITORIES: usize = 1000;
const RUNS: usize = 100;
const AT_ONCE: usize = 50;
const ROUNDS: usize = 11;

pub(crate) fn status() {
    let folder = scratch();
    // Outside this repository, so that git has no part in freezing them.
    let subjects = tempfile::tempdir().unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(fill(folder.path(), subjects.path()));
    let ask = |args: &[&str]| run(&mut assize(folder.path(), args), "");
    let answer = ask(&["repo", "status"]).json;
    assert_eq!(answer["repositories"][REPOSITORIES - 1]["verdict"], "SATISFIED");
    let time = |args: &[&str]| median((0..ROUNDS).map(|_| ask(args).ms));
    println!("repo status: {:.0} ms", time(&["repo", "status"]));
    println!("list --repository: {:.0} ms", time(&["list", "--repository", "r0"]));
    let token = ask(&["token", "create", "bench", "--allow", "read"]).json;
    pages(folder.path(), token["token"].as_str().unwrap());
}

/// Every tenth repository fails.
async fn fill(folder: &Path, subjects: &Path) {
    let assize = Assize::open(folder.join("store")).await.unwrap();
    let names: Vec<_> = (0..REPOSITORIES).map(|number| format!("r{number}")).collect();
    for (number, name) in names.iter().enumerate() {
        let manifest = if number % 10 == 0 { r#"{"scripts": {"install": "./a"}}"# } else { "{}" };
        fs::create_dir(subjects.join(name)).unwrap();
        fs::write(subjects.join(name).join("package.json"), manifest).unwrap();
        assize.add_repository(name, subjects.join(name), None, None).await.unwrap();
    }
    let mut all = JoinSet::new();
    for share in names.chunks(REPOSITORIES / AT_ONCE) {
        let (assize, share) = (assize.clone(), share.to_vec());
        all.spawn(async move {
            for name in share.iter().cycle().take(share.len() * RUNS) {
                assize.assess_repository(name, false, Run::default()).await.unwrap();
            }
        });
    }
    all.join_all().await;
}

fn pages(folder: &Path, token: &str) {
    let mut serve = assize(folder, &["serve", "--listen", "127.0.0.1:0"]);
    let mut server = serve.stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(server.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let told: Value = serde_json::from_str(&line).unwrap();
    let address = told["value"]["url"].as_str().unwrap().replace("http://", "");
    for path in ["/", "/metrics"] {
        let get = |_| {
            let began = Instant::now();
            let mut stream = TcpStream::connect(&address).unwrap();
            let head = format!("Host: {address}\r\nAuthorization: Bearer {token}");
            stream.write_all(format!("GET {path} HTTP/1.0\r\n{head}\r\n\r\n").as_bytes()).unwrap();
            let mut answer = String::new();
            stream.read_to_string(&mut answer).unwrap();
            assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
            began.elapsed().as_secs_f64() * 1e3
        };
        println!(
            "GET {path}: {:.0} ms at first, then {:.0} ms",
            get(0),
            median((0..ROUNDS).map(get))
        );
    }
    server.kill().and_then(|()| server.wait()).unwrap();
}
