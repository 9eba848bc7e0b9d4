//! Scanners by name, with stand-ins on `PATH`. `.ci/scanners` runs the real ones.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::{column, refused, with_tools, words},
    subjects::{CLEAN, WORKFLOW, commit, repository, scan, with_workflow},
};

const CONFIGURED: &str = "assess repo --config assize.toml";
const NO_RESULTS: &str =
    r#"echo '{"version":"2.1.0","runs":[{"tool":{"driver":{"name":"x"}},"results":[]}]}'"#;
const NO_ADVISORIES: &str = r#"echo '{"auditReportVersion":2,"vulnerabilities":{}}'"#;

/// Installs a scanner that leaves its arguments in `NAME.args` and its copy in `NAME.copy`.
fn install(sandbox: &Sandbox, name: &str, script: &str) {
    let record = format!("echo \"$*\" >> $HERE/{name}.args; cp -R . $HERE/{name}.copy");
    let version = r#"case "$*" in version | *--version*) echo 1.0; exit; esac"#;
    let text = format!("PATH=/usr/bin:/bin\n{version}\n{record}\n{script}");
    sandbox.script(&format!("bin/{name}"), &text);
}

fn coverage<'a>(view: &'a Value, id: &str) -> &'a Value {
    view["coverage"].as_array().unwrap().iter().find(|row| row["obligation"] == id).unwrap()
}

#[test]
fn a_scanner_sees_neither_its_own_settings_nor_what_is_excluded() {
    let sandbox = Sandbox::new();
    for file in ["a.py", ".npmrc", ".semgrepignore", "lib/.SemgrepIgnore", "fixtures/b.py"] {
        sandbox.write(&format!("repo/{file}"), "*");
    }
    sandbox.write("assize.toml", "exclude = ['fixtures/**']");
    install(&sandbox, "semgrep", NO_RESULTS);
    let view = with_tools(&sandbox, 0, &format!("{CONFIGURED} --scanner semgrep"));

    let copied = |file: &str| fs::read_to_string(sandbox.path("semgrep.copy").join(file)).ok();
    assert_eq!([copied("a.py"), copied(".npmrc")], [Some("*".into()), Some("*".into())]);
    assert_eq!([copied("fixtures/b.py"), copied("lib/.SemgrepIgnore")], [None, None]);
    assert_eq!(copied(".semgrepignore").unwrap(), "");
    assert!(sandbox.read("semgrep.args").ends_with("--disable-nosem --config p/default .\n"));
    let notes = coverage(&view, "semgrep")["notes"].to_string();
    for note in ["semgrep skips", "excluded fixtures/**", ".semgrepignore, lib/.SemgrepIgnore"] {
        assert!(notes.contains(note), "{notes}");
    }
}

#[test]
fn the_operator_may_give_arguments_and_trust_the_subject() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/a.py", "");
    sandbox.write("repo/.semgrepignore", "*");
    let role = "[[role]]\nuses = 'semgrep'\nargs = ['--config=./rules']\ntrust_subject = true";
    sandbox.write("assize.toml", role);
    sandbox.write("rules/deep/a.yml", "a rule");
    let copy_rules =
        r#"for arg; do case $arg in --config=*) cp -R "${arg#*=}" $HERE/given; esac; done"#;
    install(&sandbox, "semgrep", &format!("{copy_rules}; {NO_RESULTS}"));
    let view = with_tools(&sandbox, 0, &format!("{CONFIGURED} --scanner semgrep"));

    let args = sandbox.read("semgrep.args");
    assert_eq!(sandbox.read("given/deep/a.yml"), "a rule");
    assert!(!args.contains("p/default") && !args.contains("nosem"), "{args}");
    assert_eq!(sandbox.read("semgrep.copy/.semgrepignore"), "*");
    assert!(coverage(&view, "semgrep")["notes"].to_string().contains("were obeyed"));
}

#[test]
fn comments_are_disarmed_and_the_environment_is_cleaned() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/main.tf", "#trivy:ignore:* tfsec:exp:2099-01-01:ignore:a\naquasec/trivy:1");
    sandbox.write("repo/package-lock.json", "{}");
    sandbox.write("repo/a.py", "a # nosemgrep\nb # NOSEM");
    install(&sandbox, "semgrep", NO_RESULTS);
    install(&sandbox, "trivy", NO_RESULTS);
    install(&sandbox, "npm", &format!("[ -z \"$NODE_ENV\" ] && {NO_ADVISORIES}"));
    with_tools(&sandbox, 0, "assess repo --scanner trivy --scanner npm-audit --scanner semgrep");
    assert_eq!(sandbox.read("semgrep.copy/a.py"), "a # nosemgrep\nb # NOSEM");
    let disarmed = "#xrivy:ignore:* xfsec:exp:2099-01-01:ignore:a\naquasec/trivy:1";
    assert_eq!(sandbox.read("trivy.copy/main.tf"), disarmed);
}

#[test]
fn a_secret_scanner_gets_text_that_it_can_read_and_coverage_names_the_rest() {
    let sandbox = Sandbox::new();
    let utf16: Vec<_> = "\u{feff}a\r\né".encode_utf16().flat_map(u16::to_le_bytes).collect();
    sandbox.write("repo/a.ps1", utf16);
    sandbox.write("repo/.env", "MZ_HOST=a\nMZ_PORT=1");
    sandbox.write("repo/gitleaks-report.json", "[]");
    install(&sandbox, "gitleaks", "echo []");
    let view = with_tools(&sandbox, 0, "assess repo --scanner gitleaks");
    assert_eq!(sandbox.read("gitleaks.copy/a.ps1"), "a\r\né");
    assert_eq!(sandbox.read("gitleaks.copy/.env"), "XZ_HOST=a\nMZ_PORT=1");
    let notes = coverage(&view, "gitleaks")["notes"].to_string();
    assert!(notes.contains("may quote secrets: gitleaks-report.json\""), "{notes}");
}

#[test]
fn code_is_scanned_as_written_and_only_a_trusted_subject_suppresses_a_result() {
    let sandbox = Sandbox::new();
    let code = "y = noseMask(diagnoseMemory(x))";
    sandbox.write("repo/a.py", code);
    let place = json!({"physicalLocation": {"artifactLocation": {"uri": "a.py"}}});
    let mut result = json!({"ruleId": "a", "message": {"text": "a"}, "locations": [place]});
    result["suppressions"] = json!([{"kind": "inSource"}]);
    install(&sandbox, "semgrep", &NO_RESULTS.replace("[]", &format!("[{result}]")));
    with_tools(&sandbox, 1, "assess repo --scanner semgrep");
    assert_eq!(sandbox.read("semgrep.copy/a.py"), code);
    sandbox.write("assize.toml", "[[role]]\nuses = 'semgrep'\ntrust_subject = true");
    with_tools(&sandbox, 0, CONFIGURED);
}

#[test]
fn an_argument_names_a_path_in_the_subject_only_if_that_is_trusted() {
    let sandbox = Sandbox::new();
    for file in ["scan/a.py", "r.yml", "rules/a.yml"] {
        sandbox.write(&format!("repo/{file}"), "");
    }
    install(&sandbox, "semgrep", NO_RESULTS);
    for arg in ["r.yml", "--config=r.yml", "-cr.yml", "rules/", "scan/../r.yml", "."] {
        sandbox.write("assize.toml", format!("[[role]]\nuses = 'semgrep'\nargs = ['{arg}']"));
        let error = with_tools(&sandbox, 2, CONFIGURED);
        assert!(error.to_string().contains("write `./"), "{error}");
    }
    sandbox.write("r.yml", "");
    for rest in ["args = ['--config=./r.yml']", "args = ['r.yml']\ntrust_subject = true"] {
        sandbox.write("assize.toml", format!("[[role]]\nuses = 'semgrep'\n{rest}"));
        with_tools(&sandbox, 0, CONFIGURED);
    }
    sandbox.write("repo/p/default", "");
    with_tools(&sandbox, 2, "assess repo --scanner semgrep");
}

#[test]
fn semgrep_is_credited_only_for_known_rules_and_no_preset_in_use_is_advised() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/a.py", "");
    install(&sandbox, "semgrep", NO_RESULTS);
    let first = |line: &str| with_tools(&sandbox, 0, line)["unexamined"][0].take();
    assert_eq!(first("assess repo --scanner semgrep")["kind"], "secrets");

    sandbox.write("r.yml", "");
    let python = json!({"kind": "Python", "files": 1, "presets": ["bandit"]});
    sandbox.write("assize.toml", "[[role]]\nuses = 'semgrep'\nargs = ['--config', './r.yml']");
    assert_eq!(first(CONFIGURED), python);
    assert!(sandbox.read("semgrep.args").ends_with("/r.yml .\n"));
    sandbox.write("s.sarif", scan("Semgrep OSS", "r", "", &[]));
    assert_eq!(first("assess repo --report sarif=s.sarif"), python);
}

#[test]
fn zizmor_sees_no_byte_order_mark() {
    let sandbox = with_workflow(&format!("\u{feff}{CLEAN}"));
    install(&sandbox, "zizmor", NO_RESULTS);
    with_tools(&sandbox, 0, "assess repo --scanner zizmor");
    assert_eq!(sandbox.read(&WORKFLOW.replace("repo/", "zizmor.copy/")), CLEAN);
}

#[test]
fn the_manual_names_what_coverage_says_is_skipped() {
    let manual = include_str!("../../docs/presets.md").replace('`', "").to_lowercase();
    let sandbox = Sandbox::new();
    sandbox.write("repo/a.py", "");
    for name in ["semgrep", "trivy"] {
        install(&sandbox, name, NO_RESULTS);
        let view = with_tools(&sandbox, 0, &format!("assess repo --scanner {name}"));
        let notes = coverage(&view, name)["notes"].as_array().unwrap();
        let skips = notes.iter().find_map(|note| note.as_str()?.split_once(" skips ")).unwrap().1;
        assert!(manual.contains(&format!("| {name} | {} |", skips.to_lowercase())), "{skips}");
    }
}

#[test]
fn an_unparsed_file_is_a_gap_that_exclude_lifts() {
    let sandbox = with_workflow(CLEAN);
    sandbox.write("repo/fixtures/action.yml", "[");
    let complain = "[ -e fixtures/action.yml ] && {
        echo 'DEBUG registering action input with key file://./fixtures/action.yml'
        echo ' WARN input: failed to parse input: hunter2'; yes | head -n 50000; } >&2";
    install(&sandbox, "zizmor", &format!("{complain}\n{NO_RESULTS}"));
    sandbox.write("assize.toml", "policies = []\n[[role]]\nuses = 'zizmor'");
    let view = with_tools(&sandbox, 3, CONFIGURED);
    let gaps = json!(["fixtures/action.yml: zizmor could not parse it"]);
    assert_eq!(coverage(&view, "zizmor")["gaps"], gaps);
    sandbox.ok(&words("verify latest"));

    sandbox.write("assize.toml", "exclude = ['fixtures/**']\n[[role]]\nuses = 'zizmor'");
    with_tools(&sandbox, 0, CONFIGURED);
}

#[test]
fn an_error_code_fails_the_role_unless_an_unparsed_file_explains_it() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/Cargo.lock", "[");
    install(&sandbox, "osv-scanner", &format!("{NO_RESULTS}; exit 127"));
    with_tools(&sandbox, 4, "assess repo --scanner osv-scanner");

    let complain = r#"echo "Error: (extracting as rust/cargolock) ${PWD#/}/Cargo.lock: bad" >&2"#;
    install(&sandbox, "osv-scanner", &format!("{complain}; {NO_RESULTS}; exit 127"));
    let view = with_tools(&sandbox, 3, "resume latest");
    let gap = &coverage(&view, "osv-scanner")["gaps"][0];
    assert_eq!(gap, "Cargo.lock: osv-scanner could not parse it");
}

#[test]
fn a_finding_in_a_file_that_became_unparsed_is_not_fixed() {
    let sandbox = with_workflow(CLEAN);
    let path = WORKFLOW.strip_prefix("repo/").unwrap();
    let place = json!({"physicalLocation": {"artifactLocation": {"uri": path}}});
    let result = json!({"ruleId": "a", "message": {"text": "a"}, "locations": [place]});
    install(&sandbox, "zizmor", &NO_RESULTS.replace("[]", &format!("[{result}]")));
    let old = with_tools(&sandbox, 1, "assess repo --scanner zizmor");

    let complain = format!("echo 'failed to load file://./{path} as workflow' >&2");
    install(&sandbox, "zizmor", &format!("{complain}; {NO_RESULTS}"));
    with_tools(&sandbox, 3, "assess repo --scanner zizmor");
    let diff = sandbox.ok(&["diff", old["id"].as_str().unwrap(), "latest"]);
    assert_eq!((&diff["fixed"], column(&diff["unchecked"], "path")), (&json!([]), json!([path])));
}

#[test]
fn with_nothing_to_scan_it_does_not_apply_and_holds_up_no_role() {
    let sandbox = with_workflow(CLEAN);
    install(&sandbox, "zizmor", NO_RESULTS);
    let roles = "[[role]]\nuses = 'bandit'\n[[role]]\nuses = 'zizmor'\nafter = ['bandit']";
    sandbox.write("assize.toml", roles);
    let view = with_tools(&sandbox, 0, CONFIGURED);
    assert_eq!(view["not_applicable"]["bandit"], "there is no file that bandit reads");
    assert_eq!(coverage(&view, "zizmor")["status"], "COMPLETE");
}

#[test]
fn a_missing_tool_says_how_to_install_it_and_resume_needs_only_the_plan() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/a.py", "");
    sandbox.write("repo/.bandit", "");
    let preflight = with_tools(&sandbox, 0, "preflight repo --scanner bandit");
    let view = with_tools(&sandbox, 4, "assess repo --scanner bandit");
    for said in [&preflight["checks"], &view["attempts"][0]["reason"]] {
        assert!(said.to_string().contains("To install it: pipx install"), "{said}");
    }
    fs::remove_dir_all(sandbox.path("repo")).unwrap();
    install(&sandbox, "bandit", &format!("[ -e a.py ] && [ ! -e .bandit ] && {NO_RESULTS}"));
    with_tools(&sandbox, 0, "resume latest");
}

#[test]
fn a_scanner_counts_for_a_key_and_runs_on_the_base() {
    let sandbox = repository(CLEAN);
    install(&sandbox, "zizmor", NO_RESULTS);
    with_tools(&sandbox, 0, "assess repo --key k");
    let error = with_tools(&sandbox, 2, "assess repo --key k --scanner zizmor");
    assert_eq!(error["code"], "IDEMPOTENCY_CONFLICT");
    with_tools(&sandbox, 0, "assess repo --base main --baseline base --scanner zizmor");
    assert_eq!(sandbox.read("zizmor.args").lines().count(), 2);
}

#[test]
fn a_change_cannot_switch_a_scanner_off_by_deleting_its_input() {
    let sandbox = repository(CLEAN);
    sandbox.write("repo/package-lock.json", "{}");
    commit(&sandbox);
    fs::remove_file(sandbox.path("repo/package-lock.json")).unwrap();
    let view = with_tools(&sandbox, 3, "assess repo --base main --scanner npm-audit");
    assert!(coverage(&view, "npm-audit")["reason"].to_string().contains("applied at the base"));
}

#[test]
fn mistakes_are_refused() {
    let sandbox = with_workflow(CLEAN);
    refused(&sandbox, "assess repo --scanner semgrap", "NOT_FOUND", "no preset `semgrap`");
    for (role, naming) in [
        ("uses = 'semgrap'", "line 2: there is no preset"),
        ("uses = 'zizmor'\ncommand = ['x']", "takes no `command`"),
        ("id = 'a'\nargs = ['x']", "need `uses`"),
        ("retries = 1", "missing field `id`"),
        ("id = 'zizmor'", "has the scanner's name"),
    ] {
        sandbox.write("assize.toml", format!("[[role]]\n{role}"));
        refused(&sandbox, &format!("{CONFIGURED} --scanner zizmor"), "INVALID_REQUEST", naming);
    }
}

#[test]
fn init_offers_what_fits_and_turns_on_what_is_installed() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/a.py", "");
    install(&sandbox, "bandit", NO_RESULTS);
    install(&sandbox, "zizmor", NO_RESULTS);
    with_tools(&sandbox, 0, "init repo");
    let text = sandbox.read("repo/assize.toml");
    assert!(text.contains("pipx install semgrep\n# [[role]]\n# uses = \"semgrep\""), "{text}");
    assert!(!text.contains("zizmor"), "{text}");
    let view = with_tools(&sandbox, 0, "assess repo --config repo/assize.toml");
    assert_eq!(coverage(&view, "bandit")["status"], "COMPLETE");
}
