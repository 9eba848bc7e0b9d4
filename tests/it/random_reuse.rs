//! Random edits of all that a unit's result depends on, with kills in between. Reuse must never
//! change a finding or the verdict.

use std::{fs, os::unix::fs::PermissionsExt};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::words,
    units::{READ_TASK, units},
    until,
};

const FILES: [&str; 5] = ["a.txt", "b.txt", "c.txt", "d/e.txt", "d/f.txt"];

/// Each claim quotes all that went into it, so that any stale result shows.
const FINDER: &str = r#"one() { grep -q bad $1 || return 0
    claim="$1 $(cat $1 context "$(dirname "$0")/input") $([ -x $1 ] && echo x) $TOOL $(cat "$HERE/version") $NUMBER"
    echo '{"id":"'$1'","weakness":"w","control":"c","claim":"'$claim'","anchors":[{"path":"'$1'","start":0,"end":1}]}'; }
echo run >> "$HERE/runs"
echo '{"disposition":"COMPLETE","candidates":['"$(for file in $files; do one $file; done | list)"']}'"#;

/// It goes by the claim, by its contract's condition and by its own number.
const VALIDATOR: &str = r#"condition=$(echo "$task" | sed 's/.*"severity":"HIGH","claim":"\([^"]*\)".*/\1/')
one() { case $(( $(echo "$2 $NUMBER" | cksum | cut -d' ' -f1) % 2 )) in
    0) said='"CLAIM_REJECTION","condition":"false"';; *) said='"CLAIM_VALIDATION","condition":"'$condition'"'; esac
    echo '{"candidate":"'$1'","purpose":'$said',"result":"PROVED","evidence":"e"}'; }
proofs=$(echo "$task" | grep -o '"id":"c[0-9.]*","weakness":"w","control":"c","claim":"[^"]*"' |
    cut -d'"' -f4,16 | while IFS='"' read -r id claim; do one "$id" "$claim"; done | list)
echo run >> "$HERE/runs"
echo '{"disposition":"COMPLETE","proofs":['"$proofs"']}'"#;

fn config(rng: &mut Rng, condition: u32) -> String {
    let role = |id: &str, batch: u32| {
        format!(
            "[[role]]\nid = '{id}'\ncommand = ['tool', './{id}.sh']\nenv = ['HERE']\nwrite = ['.']\n\
             each = ['**/*.txt']\nbatch = {batch}\n"
        )
    };
    format!(
        "policies = []\n{}inputs = ['input']\ncontext = ['context']\nversion = ['tool', '--version']\n\
         {}after = ['find']\n[[contract]]\nid = 'c'\nweakness = 'w'\ncontrol = 'c'\nseverity = 'HIGH'\n\
         validators = ['check']\nclaim = 'true{condition}'\nrejections = ['false']\n",
        role("find", rng.u32(1..4)),
        role("check", rng.u32(1..4)),
    )
}

/// Each takes a number that no earlier edit had.
const EDITS: [fn(&Sandbox, &mut Rng, u32); 11] = [
    |it, rng, n| it.write(&any_file(rng), format!("bad{n}")),
    |it, rng, n| it.write(&any_file(rng), format!("good{n}")),
    |it, _, n| it.write(&format!("subject/{n}.txt"), it.read("subject/flawed.txt")),
    |it, _, _| {
        let mode = it.path("subject/flawed.txt").metadata().unwrap().permissions().mode();
        fs::set_permissions(it.path("subject/flawed.txt"), PermissionsExt::from_mode(mode ^ 0o111))
            .unwrap();
    },
    |it, _, n| it.write("subject/context", n.to_string()),
    |it, _, n| it.write("input", n.to_string()),
    |it, _, n| it.write("version", n.to_string()),
    |it, _, n| it.write("find.sh", format!("NUMBER={n}\n{READ_TASK}\n{FINDER}")),
    |it, _, n| it.write("check.sh", format!("NUMBER={n}\n{READ_TASK}\n{VALIDATOR}")),
    |it, _, n| {
        it.script(
            "bin/tool",
            &format!("[ $1 != --version ] || exec cat \"$HERE/version\"\nTOOL={n} exec sh \"$@\""),
        )
    },
    |it, rng, n| it.write("assize.toml", config(rng, n)),
];

fn any_file(rng: &mut Rng) -> String {
    format!("subject/{}", FILES[rng.usize(..FILES.len())])
}

/// The verdict and the findings, and how many units were reused.
fn outcome(sandbox: &Sandbox, line: &str) -> (Value, u64) {
    let view = sandbox.json(&words(line), "").1["value"].take();
    let findings = sandbox.ok(&["findings", "latest"])["findings"].take();
    let facts =
        |it: &Value| json!(["id", "path", "message", "state", "fingerprint"].map(|key| &it[key]));
    let findings: Vec<_> = findings.as_array().unwrap().iter().map(facts).collect();
    assert!(view["verdict"].is_string() && !findings[0][2].is_null(), "{view} {findings:?}");
    (json!([view["verdict"], findings]), units(&view, "find")[2] + units(&view, "check")[2])
}

#[test]
fn reuse_gives_what_running_everything_gives() {
    let seed = std::env::var("ASSIZE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut rng = Rng::with_seed(seed);
    let mut sandbox = Sandbox::new();
    sandbox.put_on_path("bin");
    sandbox.write("subject/flawed.txt", "bad");
    FILES
        .iter()
        .for_each(|name| sandbox.write(&format!("subject/{name}"), format!("bad in {name}")));
    EDITS.iter().for_each(|edit| edit(&sandbox, &mut rng, 0));
    // Its own store, so that its fresh results do not take the place of the ones under test.
    let mut plain = Sandbox::new();
    plain.set("HERE", sandbox.path("").to_str().unwrap());
    plain.set(
        "PATH",
        &format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()),
    );
    let assess = format!("assess {0}/subject --config {0}/assize.toml", sandbox.path("").display());

    let mut edits = EDITS;
    rng.shuffle(&mut edits);
    let mut reused = outcome(&sandbox, &assess).1;
    for (number, edit) in (1..).zip(edits) {
        edit(&sandbox, &mut rng, number);
        let mut line = assess.clone();
        if rng.u8(..3) == 0 {
            sandbox.write("runs", "");
            let mut runner = sandbox.spawn(&words(&assess));
            until("some work", || {
                !sandbox.read("runs").is_empty() || runner.0.try_wait().unwrap().is_some()
            });
            drop(runner);
            if rng.bool() && sandbox.ok(&["status", "latest"])["verdict"].is_null() {
                line = "resume latest".into();
            }
        }
        let (found, more) = outcome(&sandbox, &line);
        reused += more;
        assert_eq!(
            found,
            outcome(&plain, &format!("{assess} --no-reuse")).0,
            "seed {seed}, edit {number}"
        );
    }
    assert!(reused > 20, "{reused}");
    sandbox.ok(&["verify"]);
}
