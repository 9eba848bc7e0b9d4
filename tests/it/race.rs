//! Runners, outside workers, resume and cancel race on one store, and are killed at random.
//!
//! `ASSIZE_SEED` fixes the random choices, though not the system's scheduling. `ASSIZE_KILLS` is
//! how many live processes to kill. What was acknowledged is then held against the journal.

mod promises;

use std::{
    fs::{self, File},
    os::unix::process::ExitStatusExt,
    process::Stdio,
    thread::sleep,
    time::{Duration, Instant},
};

use fastrand::Rng;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::{
    Background,
    scene::{COMPLETE, Scene, outside, role},
};

const AT_ONCE: usize = 5;
const OUTSIDE: [&str; 2] = ["brief", "patient"];
/// Notes each start, and each record that was acknowledged.
const WORKER: &str = r#"echo $$ $ASSIZE_FENCE >> started
echo "[\"$ASSIZE_FENCE\"]" | "$ASSIZE" attempt record && echo $ASSIZE_FENCE >> saved
sleep 0.05"#;

/// A command that is safe to repeat, and the values that it was answered with.
#[derive(Debug, Default)]
struct Call {
    line: String,
    input: String,
    fence: String,
    answers: Vec<Value>,
}

struct Process {
    call: usize,
    child: Background,
    output: NamedTempFile,
    /// When it is killed, if it has not ended by then.
    doom: Instant,
}

struct Race {
    scene: Scene,
    rng: Rng,
    /// The ledger of the current assessment.
    calls: Vec<Call>,
    live: Vec<Process>,
    kills: u64,
    refusals: u64,
}

impl Race {
    fn launch(&mut self, index: usize) {
        let Call { line, input, .. } = &self.calls[index];
        let path = self.scene.path("input");
        let _ = fs::remove_file(&path);
        fs::write(&path, input).unwrap();
        let output = NamedTempFile::new_in(self.scene.path("")).unwrap();
        let mut command = self.scene.command(&line.split(' ').collect::<Vec<_>>());
        command.arg("--json").stdin(File::open(path).unwrap()).stderr(Stdio::null());
        let child = command.stdout(output.reopen().unwrap()).spawn().unwrap();
        // A fifth are killed about when they commit. A runner or a cancel may wait for ever.
        let millis = match self.rng.u8(..5) {
            0 => 0..80,
            _ if line.starts_with("attempt") => 60_000..60_001,
            _ => 200..1200,
        };
        let doom = Instant::now() + Duration::from_millis(self.rng.u64(millis));
        self.live.push(Process { call: index, child: Background(child), output, doom });
    }

    fn call(&mut self, line: String, input: &str, fence: &str) {
        self.calls.push(Call { line, input: input.into(), fence: fence.into(), answers: vec![] });
        self.launch(self.calls.len() - 1);
    }

    /// Waits for a process, enters its answer in the ledger, and gives the index of its call.
    fn reap(&mut self, slot: usize, kill: bool) -> usize {
        let Process { call: index, child: mut process, output, .. } = self.live.swap_remove(slot);
        if kill {
            process.0.kill().unwrap();
        }
        let status = process.0.wait().unwrap();
        let killed = kill && status.signal() == Some(9);
        if killed {
            self.kills += 1;
        }
        let call = &mut self.calls[index];
        match serde_json::from_slice::<Value>(&fs::read(output.path()).unwrap()) {
            Ok(mut reply) if reply["ok"] == true => call.answers.push(reply["value"].take()),
            Ok(reply) => {
                let code = reply["error"]["code"].as_str().unwrap();
                let lost_a_race = ["CONFLICT", "STALE_FENCE", "CANCELED"].contains(&code);
                assert!(lost_a_race, "{call:?}: {reply}");
                self.refusals += 1;
            }
            Err(_) => assert!(killed, "{call:?} ended with {status} and no answer"),
        }
        index
    }

    fn new_call(&mut self, id: &str, may_cancel: bool) {
        let n = self.calls.len();
        let claimed = |call: &&Call| call.line.contains("claim") && !call.answers.is_empty();
        // Mostly the newest workers, but also some that have long been replaced.
        let recent = if self.rng.u8(..4) == 0 { usize::MAX } else { 2 };
        let claims: Vec<_> = self.calls.iter().rev().filter(claimed).take(recent).collect();
        let fence = self.rng.choice(claims).map(|call| call.fence.clone());
        let (line, input, fence) = match (self.rng.u8(..32), fence) {
            (0..2, _) => (format!("run {id}"), String::new(), String::new()),
            (2..5, _) => (format!("resume {id} --key {n} --reason {n}"), "".into(), "".into()),
            (5, _) => (format!("resume {id} --key {n} --reason {n} --force"), "".into(), "".into()),
            (6..8, _) if may_cancel => (format!("cancel {id} --key c"), "".into(), "".into()),
            (12..26, Some(fence)) => {
                let lines = format!("[\"{fence}\",{n},1]\n[\"{fence}\",{n},2]\n");
                (format!("attempt record --key {n}"), lines, fence)
            }
            (26, Some(fence)) => ("attempt heartbeat".into(), "".into(), fence),
            (27, Some(fence)) => (format!("attempt fail --key {n}"), "".into(), fence),
            (28, Some(fence)) => {
                ("attempt submit".into(), COMPLETE.replace("COMPLETE", "PARTIAL"), fence)
            }
            (29.., Some(fence)) => ("attempt submit".into(), COMPLETE.into(), fence),
            _ => {
                let role = OUTSIDE[self.rng.usize(..2)];
                (format!("attempt claim {id} --role {role}"), "".into(), format!("{id}-{n}"))
            }
        };
        let line = if fence.is_empty() { line } else { format!("{line} --fence {fence}") };
        self.call(line, &input, &fence);
    }

    /// Starts an assessment, repeating the command after a kill, and gives its id.
    fn start(&mut self, round: usize) -> String {
        self.call(format!("start subject --config assize.toml --key {round}"), "", "");
        sleep(Duration::from_micros(self.rng.u64(..30_000)));
        self.reap(0, true);
        self.launch(0);
        self.reap(0, false);
        self.calls[0].answers[0]["id"].as_str().unwrap().into()
    }

    fn contend(&mut self, id: &str, cancels: bool) {
        let calls = self.rng.usize(40..120);
        while self.calls.len() < calls {
            sleep(Duration::from_millis(2));
            let over = |p: &mut Process| {
                p.doom < Instant::now() || p.child.0.try_wait().unwrap().is_some()
            };
            if let Some(slot) = self.live.iter_mut().position(over) {
                let kills = self.kills;
                let index = self.reap(slot, true);
                if self.kills > kills && self.rng.bool() {
                    self.launch(index);
                }
            } else if self.live.len() < AT_ONCE && self.rng.u8(..10) == 0 {
                let index = self.rng.usize(..self.calls.len());
                self.launch(index);
            } else if self.live.len() < AT_ONCE {
                self.new_call(id, cancels && self.calls.len() > calls / 2);
            }
        }
        while !self.live.is_empty() {
            self.reap(0, true);
        }
    }

    /// Ends the assessment as an operator would, from wherever the race left it.
    fn finish(&mut self, id: &str) {
        let view = self.scene.ok(&["status", id]);
        let mut line = format!("resume {id} --force");
        if view["state"] == "SEALED" || view["state"] == "CANCELED" {
            line = format!("run {id}");
        } else if view["cancel_requested"] == true {
            for call in self.calls.iter().filter(|call| call.line.contains("--role patient")) {
                self.scene.run(&["attempt", "fail", "--fence", &call.fence], "");
            }
            line = format!("cancel {id}");
        } else if self.rng.bool() {
            // Under load a lease may still run out, which leaves a role to skip.
            self.scene.run(&["resume", id, "--force", "--no-run"], "");
            for role in OUTSIDE {
                let fence = format!("{id}-{role}");
                self.scene.run(&["attempt", "claim", id, "--role", role, "--fence", &fence], "");
                self.scene.run(&["attempt", "submit", "--fence", &fence], COMPLETE);
            }
            return self.finish(id);
        } else {
            for role in view["roles"].as_array().unwrap() {
                if role["outside"] == true && role["state"] != "COMPLETED" {
                    line += &format!(" --skip {}", role["id"].as_str().unwrap());
                }
            }
        }
        self.call(line, "", "");
        let index = self.reap(0, false);
        assert!(!self.calls[index].answers.is_empty(), "{:?} after {view}", self.calls[index]);
    }
}

#[test]
fn the_five_promises_hold_under_random_kills() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let seed = setting("ASSIZE_SEED", 1);
    let kills = setting("ASSIZE_KILLS", 60);
    println!("ASSIZE_SEED={seed}");
    let scene = Scene::new(&[
        role("first", WORKER, ""),
        role("second", WORKER, "after = ['first']"),
        role("apart", WORKER, "retries = 1"),
        outside("brief", "lease = '300ms'\nretries = 9"),
        outside("patient", "lease = '1h'\nretries = 1"),
    ]);
    let mut race = Race {
        scene,
        rng: Rng::with_seed(seed),
        calls: vec![],
        live: vec![],
        kills: 0,
        refusals: 0,
    };
    let mut ends = Vec::new();
    let mut answers = 0;
    while race.kills < kills {
        let id = race.start(ends.len());
        race.contend(&id, ends.len() % 3 == 1);
        race.finish(&id);
        ends.push(promises::check(&race.scene, &id, &race.calls));
        answers += race.calls.drain(..).map(|call| call.answers.len()).sum::<usize>();
    }
    let audit = race.scene.ok(&["verify"]);
    assert_eq!(audit["streams"], ends.len(), "a repeated start made a second assessment");
    let tally = ["SATISFIED", "INDETERMINATE", "CANCELED"]
        .map(|end| format!("{} {end}", ends.iter().filter(|found| **found == end).count()));
    let Race { kills, refusals, .. } = race;
    println!(
        "{kills} kills hit a live process; {answers} answers, {refusals} refusals; {}",
        tally.join(", ")
    );
}
