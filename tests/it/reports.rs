//! Scanners' reports: given, found in the subject, or printed by a role.

use std::{fs::File, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::{listed, refused, words},
    subjects::{CLEAN, commit, repository},
};

const LEAKS: &str = "security/secret-leak-audit";

fn leak(file: &str) -> String {
    let mut entry = json!({"RuleID": "key", "File": file, "StartLine": 1});
    for field in ["Secret", "Match", "Author", "Email", "Message", "Description", "Fingerprint"] {
        entry[field] = "CANARY".into();
    }
    serde_json::to_string_pretty(&[entry]).unwrap()
}

fn sarif(rule: &str) -> String {
    let run = json!({"tool": {"driver": {"name": "scan", "version": "1.2"}}, "results": [{"ruleId": rule}]});
    json!({"version": "2.1.0", "runs": [run]}).to_string()
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("repo/src/a.js", "key = 'CANARY'");
    sandbox
}

/// Assesses `repo`, expecting `code`, and gives the assessment and its findings.
#[track_caller]
fn assess(sandbox: &Sandbox, code: i32, flags: &str) -> (Value, Vec<Value>) {
    let args: Vec<_> = ["assess", "repo"].into_iter().chain(flags.split_whitespace()).collect();
    let view = sandbox.exits(code, &args);
    assert_eq!(sandbox.ok(&["verify", "latest"])["valid"], true);
    (view, sandbox.ok(&["findings", "latest"])["findings"].as_array().unwrap().clone())
}

fn coverage(view: &Value, policy: &str) -> String {
    let all = view["coverage"].as_array().unwrap();
    all.iter().find(|coverage| coverage["obligation"] == policy).unwrap().to_string()
}

fn printer(output: &str, script: &str) -> String {
    let command = json!(["sh", "-c", script]);
    format!("policies = []\n[[role]]\nid = 'scan'\noutput = '{output}'\ncommand = {command}")
}

#[test]
fn a_finding_is_the_same_from_any_origin_folder_and_encoding() {
    let sandbox = sandbox();
    let windows = format!("\u{feff}{}", leak("src\\a.js").replace('\n', "\r\n"));
    sandbox.write("w.json", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let script = format!("cat <<END\n{}\nEND", leak("$PWD/src/a.js"));
    sandbox.write("role.toml", printer("gitleaks", &script));
    sandbox.write("repo/gitleaks-report.json", format!("\u{feff}{}", leak("src/a.js")));

    let found = [
        ("", "the subject's own gitleaks-report.json"),
        ("--report gitleaks=w.json", "the given report w.json"),
        ("--config role.toml", "the output of role `scan`"),
    ]
    .map(|(flags, origin)| {
        let (view, findings) = assess(&sandbox, 1, flags);
        assert!(coverage(&view, LEAKS).contains(&format!("{origin} (Gitleaks v8, digest ")));
        let [only] = &findings[..] else { panic!("{findings:?}") };
        assert_eq!((&only["path"], &only["line"]), (&json!("src/a.js"), &json!(1)));
        only["fingerprint"].clone()
    });
    assert!(found[0] == found[1] && found[1] == found[2]);
}

#[test]
fn a_baseline_of_one_report_does_not_excuse_its_like_in_another() {
    let sandbox = sandbox();
    sandbox.write("a.sarif", sarif("old"));
    sandbox.write("b.sarif", sarif("old"));
    let (first, _) = assess(&sandbox, 1, "--report sarif=a.sarif");
    let both = "--report sarif=a.sarif --report sarif=b.sarif --baseline";
    let (second, findings) =
        assess(&sandbox, 1, &format!("{both} {}", first["id"].as_str().unwrap()));
    assert_eq!(findings.iter().filter(|finding| finding["blocking"] == true).count(), 1);
    let new = sandbox.ok(&["findings", "latest", "--policy", "b.sarif"])["findings"].take();
    assert_eq!(
        (&new[0]["scanner"], &new[0]["blocking"], new.get(1)),
        (&json!("b.sarif"), &json!(true), None)
    );
    assess(&sandbox, 0, &format!("{both} {}", second["id"].as_str().unwrap()));
}

#[test]
fn a_given_report_wins_over_the_subjects_and_a_clean_one_claims_little() {
    let sandbox = sandbox();
    sandbox.write("repo/gitleaks-report.json", leak("src/a.js"));
    sandbox.write("clean.json", "[]");
    let said = coverage(&assess(&sandbox, 0, "--report gitleaks=clean.json").0, LEAKS);
    assert!(said.contains("lists nothing") && said.contains(&*blake3::hash(b"[]").to_hex()));
}

#[test]
fn every_report_is_read_whatever_is_selected() {
    let sandbox = sandbox();
    sandbox.write("one/scan.sarif", sarif("first"));
    sandbox.write("two/scan.sarif", sarif("second"));
    sandbox.write("role.toml", printer("sarif", &format!("echo '{}'", sarif("third"))));
    let flags = "--config role.toml --target src --report sarif=one/scan.sarif --report sarif=two/scan.sarif";
    let (view, findings) = assess(&sandbox, 1, flags);
    let rules: Vec<_> = findings.iter().map(|finding| &finding["rule"]).collect();
    assert_eq!(rules, ["first", "second", "third"]);
    assert!(
        findings.iter().all(|finding| finding["blocking"] == true && finding["fix"].is_string())
    );
    assert_eq!(coverage(&view, "security/sarif-report").matches("scan 1.2").count(), 3);
}

#[test]
fn a_report_that_is_not_there_is_a_gap() {
    let sandbox = sandbox();
    sandbox.write("clean.json", "[]");
    sandbox.write("silent.toml", printer("gitleaks", "true"));
    symlink("../clean.json", sandbox.path("repo/gitleaks-report.json")).unwrap();
    for (flags, cause) in [
        (
            "--report gitleaks=clean.json --report gitleaks=gone.json",
            "gone.json: the report cannot",
        ),
        ("--config silent.toml", "scan:1: the report is empty"),
        ("", "it is a symlink"),
    ] {
        assert!(coverage(&assess(&sandbox, 3, flags).0, LEAKS).contains(cause), "{flags}");
    }
    let (view, _) = assess(&sandbox, 3, "--policy security/sarif-report");
    assert_eq!(view["coverage"][0]["reason"], "no sarif report was given");
}

#[test]
fn skipping_a_failed_scanner_leaves_its_policy_a_gap() {
    let sandbox = sandbox();
    sandbox.write("role.toml", printer("gitleaks", "echo '[]'; exit 2"));
    sandbox.exits(4, &["assess", "repo", "--config", "role.toml"]);
    let view = sandbox.exits(3, &["resume", "latest", "--skip", "scan"]);
    assert!(coverage(&view, LEAKS).contains("GAP"));
}

#[test]
fn an_outside_workers_report_is_read_by_the_next_run() {
    let sandbox = sandbox();
    sandbox.write("role.toml", "[[role]]\nid = 'scan'\noutput = 'sarif'\nlease = '1h'");
    sandbox.ok(&["start", "repo", "--config", "role.toml"]);
    let task = sandbox.ok(&["attempt", "claim", "latest", "--role", "scan"]);
    let submit = ["attempt", "submit", "--fence", task["fence"].as_str().unwrap()];
    assert_eq!(sandbox.json(&submit, &sarif("rule")).0, 0);
    assert_eq!(sandbox.ok(&["status", "latest"])["verdict"], Value::Null);
    sandbox.exits(1, &["run", "latest"]);
}

#[test]
fn a_report_is_frozen_at_the_start_and_is_part_of_the_request() {
    let sandbox = sandbox();
    sandbox.write("leaks.json", leak("src/a.js"));
    sandbox.ok(&["start", "repo", "--key", "k", "--report", "gitleaks=leaks.json"]);
    sandbox.write("leaks.json", "[]");
    for line in ["assess repo --key k --report gitleaks=leaks.json", "assess repo --key k"] {
        refused(&sandbox, line, "IDEMPOTENCY_CONFLICT", "started assessment");
    }
    sandbox.write("elsewhere/src/a.js", sandbox.read("repo/src/a.js"));
    sandbox.write("again.json", leak("src/a.js"));
    sandbox.exits(1, &words("assess elsewhere --key k --report gitleaks=again.json"));
    assert_eq!(listed(&sandbox, "").as_array().unwrap().len(), 1);
    sandbox.write("elsewhere/src/a.js", "other");
    let line = "assess elsewhere --key k --report gitleaks=again.json";
    refused(&sandbox, line, "IDEMPOTENCY_CONFLICT", "started assessment");
}

#[test]
fn the_subjects_own_reports_can_fail_it_and_earn_no_pass() {
    let sandbox = sandbox();
    sandbox.write("repo/gitleaks-report.json", "[]");
    assert_eq!(assess(&sandbox, 3, "").0["coverage"][0]["counts"], false);
    assess(&sandbox, 0, &format!("--policy {LEAKS}"));
    sandbox.write("repo/package.json", "{}");
    assess(&sandbox, 0, "");

    sandbox.write("repo/src/gitleaks-report.json", leak("a.js"));
    sandbox.write("clean.json", "[]");
    for flags in ["", "--report gitleaks=clean.json"] {
        assert_eq!(assess(&sandbox, 1, flags).1[0]["path"], "src/a.js");
    }
}

#[test]
fn an_own_report_is_a_gap_if_the_change_wrote_it_or_if_it_is_to_vouch_for_the_change() {
    let sandbox = repository(CLEAN);
    sandbox.write("repo/gitleaks-report.json", "[]");
    assess(&sandbox, 3, "--base main");
    commit(&sandbox);
    assess(&sandbox, 0, "--base main");
    assess(&sandbox, 3, &format!("--base main --policy {LEAKS}"));
}

#[test]
fn an_exceptions_path_covers_no_guess() {
    let sandbox = sandbox();
    let exception = "[[exception]]\nrule = 'secret-leak'\npath = '**/a.js'\nreason = 'r'\nexpires = 2999-01-01\n";
    sandbox.write("c.toml", exception);
    for (file, code) in
        [(sandbox.path("repo/src/a.js"), 0), ("/ci/src/a.js".into(), 1), ("/ci/a.js".into(), 1)]
    {
        sandbox.write("leaks.json", leak(file.to_str().unwrap()));
        let (_, findings) = assess(&sandbox, code, "--config c.toml --report gitleaks=leaks.json");
        assert_eq!(findings[0]["path_guessed"], code == 1);
    }
    let script = format!("cat <<END\n{}\nEND", leak("$PWD/src/a.js"));
    sandbox.write("role.toml", printer("gitleaks", &script) + "\n" + exception);
    assess(&sandbox, 0, "--config role.toml");
}

#[test]
fn mistakes_and_a_huge_report_are_refused() {
    let sandbox = sandbox();
    File::create(sandbox.path("huge")).unwrap().set_len(assize::limits::REPORT as u64 + 1).unwrap();
    for (flag, said) in [
        ("sarif=huge", "past the limit of 256 MiB"),
        ("trivy=x", "one of npm-audit, gitleaks, sarif"),
        ("sarif=", "a kind, `=` and a file"),
    ] {
        let (code, reply) = sandbox.json(&["assess", "repo", "--report", flag], "");
        assert!(code == 2 && reply["error"].to_string().contains(said), "{reply}");
    }
}

#[test]
fn no_secret_reaches_an_output_or_the_store() {
    let sandbox = sandbox();
    let whole = leak("src/a.js");
    for report in [&whole, &whole[..whole.len() - 9], &whole.replace("\"CANARY\"", "CANARY")] {
        sandbox.write("repo/gitleaks-report.json", report);
        for command in ["assess repo", "findings latest", "findings latest --json", "log latest"] {
            let output = sandbox.run(&command.split(' ').collect::<Vec<_>>(), "");
            let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(output.status.code() != Some(2) && !said.contains("CANARY"), "{said}");
        }
    }
    sandbox.write("leaks.json", whole);
    assess(&sandbox, 1, "--report gitleaks=leaks.json");
    let files = ["assize.db", "assize.db-wal"].map(|name| sandbox.path("store").join(name));
    let stored: Vec<_> =
        files.iter().flat_map(|file| std::fs::read(file).unwrap_or_default()).collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("matched a secret") && !stored.contains("CANARY"));
}

#[test]
fn no_line_of_source_is_stored_through_a_report() {
    let sandbox = Sandbox::new();
    let result = |rule: &str, line: u32, said: &str| {
        let region = json!({"startLine": line, "snippet": {"text": "connect(CANARY)"}});
        let place =
            json!({"physicalLocation": {"artifactLocation": {"uri": "a"}, "region": region}});
        json!({"ruleId": rule, "message": {"text": said}, "locations": [place]})
    };
    let rules = json!([{"id": "secret", "help": {"text": "Match: CANARY"}}]);
    let results =
        [result("secret", 1, ""), result("twice", 1, "CANARY again"), result("tls", 2, "")];
    let runs = json!([{"tool": {"driver": {"name": "scan", "rules": rules}}, "results": results}]);
    sandbox.write("repo/scan.sarif", json!({"version": "2.1.0", "runs": runs}).to_string());
    let leaks = json!([{"RuleID": "key", "File": "a", "StartLine": 1, "Secret": "CANARY"}]);
    sandbox.write("repo/api/gitleaks-report.json", leaks.to_string());
    // With a role, every other file of the subject is stored.
    sandbox.write("c.toml", "[[role]]\nid = 'agent'");
    sandbox.json(&words("start repo --config c.toml --report sarif=repo/scan.sarif"), "");
    sandbox.ok(&words("store backup -o copy.db"));
    let stored = std::fs::read(sandbox.path("copy.db")).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("CANARY"));
}

#[test]
fn a_key_takes_a_report_for_the_same_in_another_folder() {
    let sandbox = Sandbox::new();
    let bases = json!({"ROOT": {"uri": format!("file://{}/", sandbox.path("one").display())}});
    let runs = json!([{"originalUriBaseIds": bases, "results": []}]);
    sandbox.write("scan.sarif", json!({"version": "2.1.0", "runs": runs}).to_string());
    let [first, second] = ["one", "two"].map(|folder| {
        sandbox.write(&format!("{folder}/a"), "");
        sandbox.ok(&words(&format!("assess {folder} --report sarif=scan.sarif --key k")))["id"]
            .take()
    });
    assert_eq!(first, second);
}
