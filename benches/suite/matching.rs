//! What it costs to match the most findings that an assessment may have with a baseline's.

use std::{fs, path::Path};

use serde_json::json;

use crate::measure::{assize, by_turns, run, scratch};

const FILES: usize = 1000;
const FINDINGS_IN_A_FILE: usize = 100;
const ROUNDS: usize = 5;

/// Writes a subject and its report. After the change, every finding is on another line, every
/// tenth file has another name, and the first flagged line of each file is another.
fn write(folder: &Path, is_changed: bool) {
    let subject = folder.join("subject");
    let _ = fs::remove_dir_all(&subject);
    fs::create_dir(&subject).unwrap();
    let mut results = Vec::new();
    for file in 0..FILES {
        let is_renamed = is_changed && file % 10 == 0;
        let path = if is_renamed { format!("moved{file}.py") } else { format!("file{file}.py") };
        let mut lines = vec![format!("import module{file}"); if is_changed { 3 } else { 1 }];
        for call in 0..FINDINGS_IN_A_FILE {
            let argument = if is_changed && call == 0 { "other" } else { "input" };
            lines.push(format!("def handler_{file}_{call}():"));
            lines.push(format!("    eval({argument}_{file}_{call})"));
            let place =
                json!({"artifactLocation": {"uri": path}, "region": {"startLine": lines.len()}});
            results.push(json!({
                "ruleId": "eval",
                "level": "error",
                "message": {"text": "eval of input"},
                "locations": [{"physicalLocation": place}],
            }));
        }
        fs::write(subject.join(path), lines.join("\n")).unwrap();
    }
    let runs = json!([{"tool": {"driver": {"name": "bench"}}, "results": results}]);
    let report = json!({"version": "2.1.0", "runs": runs});
    fs::write(folder.join("report.sarif"), report.to_string()).unwrap();
}

pub(crate) fn against_a_baseline() {
    let folder = scratch();
    let assess = |more: &[&str]| {
        let args = ["assess", "subject", "--report", "sarif=report.sarif"];
        run(assize(folder.path(), &args).args(more), "")
    };
    write(folder.path(), false);
    let baseline = assess(&[]).json["id"].as_str().unwrap().to_owned();
    write(folder.path(), true);

    let compared = assess(&["--baseline", &baseline]);
    assert_eq!(compared.json["tally"]["blocking"], FILES);
    let [reading, both] = by_turns(ROUNDS, |side| match side {
        0 => assess(&[]).ms,
        _ => assess(&["--baseline", &baseline]).ms,
    });
    let matching = both - reading;
    println!(
        "reading: {reading:.0} ms, matching: {matching:.0} ms more, ratio {:.2}",
        matching / reading
    );
}
