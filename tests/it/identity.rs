//! Which findings a baseline knows, and which `diff` calls fixed, through each kind of change.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::{column, words},
    subjects::{CLEAN, UNPINNED, WORKFLOW, scan},
};

const BLOCK: &str = "function handle(request) {\n  eval(x)\n  return respond(request)\n}\n";
const FILLER: &str = "const first = 1\nconst second = 2\nconst third = 3\nconst fourth = 4\n";

type Files<'a> = &'a [(&'a str, &'a str)];

/// Makes `repo` hold exactly these files, scans them, and gives the assessment's id.
fn assess(sandbox: &Sandbox, rule: &str, files: Files, flags: &str) -> String {
    let _ = fs::remove_dir_all(sandbox.path("repo"));
    files.iter().for_each(|(path, text)| sandbox.write(&format!("repo/{path}"), text));
    sandbox
        .write("scan.sarif", scan("scan", rule, if rule == "r" { "eval(" } else { "KEY" }, files));
    let line = format!("assess repo --report sarif=scan.sarif {flags}");
    let (code, reply) = sandbox.json(&words(line.trim_end()), "");
    assert!(code < 2, "{reply}");
    reply["value"]["id"].as_str().unwrap().into()
}

fn places(findings: &Value) -> String {
    let place = |it: &Value| format!("{}:{}", it["path"].as_str().unwrap(), it["line"]);
    findings.as_array().unwrap().iter().map(place).collect::<Vec<_>>().join(" ")
}

fn blocking(sandbox: &Sandbox) -> String {
    places(&sandbox.ok(&words("findings latest --blocking"))["findings"])
}

/// The places that block against a stored baseline, those that are fixed, and those that block
/// against its bundle.
fn outcome(rule: &str, before: Files, after: Files) -> [String; 3] {
    let sandbox = Sandbox::new();
    let old = assess(&sandbox, rule, before, "");
    sandbox.ok(&words("export latest --format bundle -o old.bundle"));
    assess(&sandbox, rule, after, "--baseline old.bundle");
    let by_bundle = blocking(&sandbox);
    assess(&sandbox, rule, after, &format!("--baseline {old}"));
    let diff = sandbox.ok(&["diff", &old, "latest"]);
    assert_eq!(places(&diff["new"]), blocking(&sandbox));
    assert_eq!(sandbox.ok(&["verify"])["valid"], true);
    [blocking(&sandbox), places(&diff["fixed"]), by_bundle]
}

#[test]
fn a_finding_follows_its_file_and_its_lines() {
    let whole = format!("{BLOCK}{FILLER}");
    let edited = whole.replace("respond", "answer").replace("  eval", "\teval");
    for (after, by_bundle) in [
        (vec![("b.js", &*whole)], ""),
        (vec![("lib/b.js", &edited)], ""),
        (vec![("a.js", &format!("{FILLER}{BLOCK}"))], ""),
        (vec![("a.js", FILLER), ("b.js", &format!("// new\n{BLOCK}"))], "b.js:3"),
    ] {
        assert_eq!(outcome("r", &[("a.js", &whole)], &after), ["", "", by_bundle], "{after:?}");
    }
}

#[test]
fn a_copy_and_a_different_line_are_new() {
    let fixed = BLOCK.replace("eval(x)", "parse(x)");
    for (after, expected) in [
        (vec![("a.js", BLOCK), ("b.js", BLOCK)], ["b.js:2", ""]),
        (vec![("a.js", &format!("{BLOCK}{FILLER}eval(x)\n"))], ["a.js:9", ""]),
        (vec![("a.js", &BLOCK.replace("eval(x)", "eval(y)"))], ["a.js:2", "a.js:2"]),
        (vec![("a.js", &fixed), ("b.js", BLOCK)], ["b.js:2", "a.js:2"]),
    ] {
        let [new, fixed, by_bundle] = outcome("r", &[("a.js", BLOCK)], &after);
        assert_eq!([&new, &fixed], expected, "{after:?}");
        assert_eq!(by_bundle, new);
    }
}

#[test]
fn of_two_identical_findings_the_one_that_went_is_fixed() {
    let text = |first, second| format!("one()\n{first}two()\n{second}three()\n");
    let before = text("eval(x)\n", "eval(x)\n");
    for (after, gone) in [(text("", "eval(x)\n"), "a.js:2"), (text("eval(x)\n", ""), "a.js:4")] {
        assert_eq!(outcome("r", &[("a.js", &before)], &[("a.js", &after)]), ["", gone, ""]);
    }
}

#[test]
fn a_secret_is_known_only_while_its_line_is_unchanged() {
    let pem = |body| format!("-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE K-----\n");
    for (before, after, expected) in [
        ("KEY one\n", ("b", "KEY one\n"), ["", "", ""]),
        ("KEY one\n", ("a", "more\nKEY one\n"), ["", "", "a:2"]),
        ("KEY one\n", ("a", "KEY two\n"), ["a:1", "a:1", "a:1"]),
        (&pem("AAAA"), ("a", &pem("BBBB")), ["a:1", "a:1", "a:1"]),
    ] {
        assert_eq!(outcome("secret", &[("a", before)], &[after]), expected, "{after:?}");
    }
}

#[test]
fn a_secret_in_the_history_is_known_by_its_commit() {
    let sandbox = Sandbox::new();
    for (text, commit, flags, code) in [
        ("one", "aa", "", 1),
        ("two", "aa", " --baseline latest", 0),
        ("two", "bb", " --baseline latest", 1),
    ] {
        sandbox.write("repo/a", text);
        let leak = json!([{"RuleID": "key", "File": "a", "StartLine": 1, "Commit": commit}]);
        sandbox.write("leaks.json", leak.to_string());
        sandbox.exits(code, &words(&format!("assess repo --report gitleaks=leaks.json{flags}")));
    }
}

#[test]
fn a_further_write_scope_is_new_and_a_narrower_block_is_not() {
    let sandbox = Sandbox::new();
    let grant = |scopes| sandbox.write(WORKFLOW, CLEAN.replace("{}", scopes));
    for (before, after, code) in [
        ("{issues: write}", "{issues: write, pages: write}", 1),
        ("{issues: write, pages: write}", "{pages: write}", 0),
        ("write-all", "{pages: write}", 0),
        ("{pages: write}", "write-all", 1),
    ] {
        grant(before);
        sandbox.exits(1, &words("assess repo"));
        grant(after);
        sandbox.exits(code, &words("assess repo --baseline latest"));
    }
}

#[test]
fn a_step_is_known_in_a_renamed_workflow_and_in_another_job() {
    let sandbox = Sandbox::new();
    sandbox.write(WORKFLOW, UNPINNED);
    sandbox.exits(1, &words("assess repo"));
    fs::remove_file(sandbox.path(WORKFLOW)).unwrap();
    sandbox.write("repo/.github/workflows/new.yml", UNPINNED.replace("test:", "check:"));
    sandbox.ok(&words("assess repo --baseline latest"));
}

#[test]
fn a_new_advisory_is_new_and_another_way_to_a_known_one_is_not() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/package-lock.json", "{}");
    for (advisories, via, flags, code) in [
        ("a b", "one", "", 1),
        ("b a", "two", " --baseline latest", 0),
        ("b", "two", " --baseline latest", 0),
        ("b c", "two", " --baseline latest", 1),
    ] {
        let causes = advisories.split(' ').map(|id| json!({"url": format!("x/GHSA-{id}")}));
        let core = json!({"severity": "high", "via": Value::from_iter(causes)});
        let entries = json!({"core": core, "top": {"severity": "high", "via": [via]}});
        sandbox.write(
            "audit.json",
            json!({"auditReportVersion": 2, "vulnerabilities": entries}).to_string(),
        );
        sandbox.exits(code, &words(&format!("assess repo --report npm-audit=audit.json{flags}")));
    }
}

#[test]
fn a_scanner_is_known_by_its_tool_or_its_role() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/a.js", BLOCK);
    let report = |tool| scan(tool, "r", "eval(", &[("a.js", BLOCK)]);
    let give = |tools: &[&str], flags: &str| {
        let mut line = format!("assess repo{flags}");
        for (index, tool) in tools.iter().enumerate() {
            sandbox.write(&format!("{index}.sarif"), scan(tool, "r", "eval(", &[("a.js", BLOCK)]));
            line += &format!(" --report sarif={index}.sarif");
        }
        sandbox.json(&words(&line), "")
    };
    let old = give(&["one", "two"], "").1["value"]["id"].take();
    let baseline = format!(" --baseline {}", old.as_str().unwrap());
    assert_eq!(give(&["two", "one"], &baseline).0, 0);

    let (code, reply) = give(&["two"], &baseline);
    assert!(
        code == 3 && reply["value"]["coverage"].to_string().contains("one (0.sarif)"),
        "{reply}"
    );
    let diff = sandbox.ok(&["diff", old.as_str().unwrap(), "latest"]);
    assert_eq!(
        (&diff["fixed"], column(&diff["unchecked"], "scanner")),
        (&json!([]), json!(["0.sarif"]))
    );
    assert_eq!(give(&[], &format!("{baseline} --policy security/node-package-lifecycle")).0, 3);

    let command = json!(["echo", report("one")]);
    sandbox
        .write("c.toml", format!("[[role]]\nid = 'scan'\noutput = 'sarif'\ncommand = {command}"));
    assert_eq!(give(&["two"], &format!("{baseline} --config c.toml")).0, 0);
}

#[test]
fn an_exception_follows_its_finding_and_expires_there_too() {
    let sandbox = Sandbox::new();
    assess(&sandbox, "r", &[("a.js", BLOCK)], "");
    let print = sandbox.ok(&words("findings latest"))["findings"][0]["fingerprint"].take();
    let except = |until| {
        sandbox.write(
            "c.toml",
            format!("[[exception]]\nfingerprint = {print}\nreason = 'r'\nexpires = {until}"),
        );
    };
    for (path, until, blocks) in [("b.js", "2999-01-01", ""), ("c.js", "2020-01-01", "c.js:2")] {
        except(until);
        assess(&sandbox, "r", &[(path, BLOCK)], "--config c.toml --baseline latest");
        assert_eq!(sandbox.ok(&words("status latest"))["gate"]["exceptions"][0]["findings"], 1);
        assert_eq!(blocking(&sandbox), blocks);
    }
}

#[test]
fn an_exception_for_a_secret_does_not_cover_its_replacement() {
    let sandbox = Sandbox::new();
    assess(&sandbox, "secret", &[("a", "KEY one")], "");
    let print = sandbox.ok(&words("findings latest"))["findings"][0]["fingerprint"].take();
    sandbox.write(
        "c.toml",
        format!("[[exception]]\nfingerprint = {print}\nreason = 'r'\nexpires = 2999-01-01"),
    );
    for (text, blocks) in [("KEY one", ""), ("KEY two", "a:1")] {
        assess(&sandbox, "secret", &[("a", text)], "--config c.toml");
        assert_eq!(blocking(&sandbox), blocks);
    }
}

#[test]
fn a_workers_finding_is_known_after_an_edit_inside_it() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "c.toml",
        r#"[[role]]
        id = "find"
        command = ["sh", "-c", '''printf '{"disposition": "COMPLETE", "candidates": [{"id": "x", "weakness": "w",
            "control": "c", "claim": "", "anchors": [{"path": "%s", "start": 0, "end": 40}]}]}' *.js''']
        [[role]]
        id = "check"
        after = ["find"]
        command = ["echo", '''{"disposition": "COMPLETE", "proofs": [{"candidate": "c1.1",
            "purpose": "CLAIM_VALIDATION", "condition": "yes", "result": "PROVED", "evidence": "seen"}]}''']
        [[contract]]
        id = "rule"
        weakness = "w"
        control = "c"
        severity = "HIGH"
        validators = ["check"]
        claim = "yes""#,
    );
    sandbox.write("repo/a.js", BLOCK);
    sandbox.exits(1, &words("assess repo --config c.toml"));
    fs::remove_file(sandbox.path("repo/a.js")).unwrap();
    let again = words("assess repo --config c.toml --baseline latest");
    sandbox.write("repo/b.js", BLOCK.replace("eval(x)", "eval(z)"));
    sandbox.ok(&again);
    sandbox.write("repo/b.js", BLOCK.replace("handle", "other"));
    sandbox.exits(1, &again);

    sandbox.write("repo/package.json", "{}");
    let view = sandbox.exits(3, &words("assess repo --baseline latest"));
    assert!(view["coverage"].to_string().contains("ran in the baseline"), "{view}");
}

/// Assesses one file with a report whose results are given as rule, message, first and last line.
fn assess_results(sandbox: &Sandbox, text: &str, found: &[(&str, &str, u32, u32)], flags: &str) {
    let result = |&(rule, said, first, last): &(&str, &str, u32, u32)| {
        let region = json!({"startLine": first, "endLine": last});
        let place =
            json!({"physicalLocation": {"artifactLocation": {"uri": "a"}, "region": region}});
        json!({"ruleId": rule, "message": {"text": said}, "locations": [place]})
    };
    let results = Value::from_iter(found.iter().map(result));
    let runs = json!([{"tool": {"driver": {"name": "scan"}}, "results": results}]);
    sandbox.write("repo/a", text);
    sandbox.write("scan.sarif", json!({"version": "2.1.0", "runs": runs}).to_string());
    sandbox.json(&words(format!("assess repo --report sarif=scan.sarif {flags}").trim_end()), "");
}

fn except_the_first_finding(sandbox: &Sandbox, until: &str) {
    let print = sandbox.ok(&words("findings latest"))["findings"][0]["fingerprint"].take();
    let exception =
        format!("[[exception]]\nfingerprint = {print}\nreason = 'r'\nexpires = {until}");
    sandbox.write("c.toml", exception);
}

#[test]
fn a_finding_that_only_looks_like_an_earlier_one_is_new() {
    let header = "h = '-----BEGIN PRIVATE KEY-----'";
    let wrapped = format!("old()\nrun(\n  fixed)\n{FILLER}");
    let elsewhere = format!("{FILLER}new()\nrun(\n  input)\n");
    for (before, was, after, is) in [
        (&*wrapped, ("r", "", 2, 3), &*elsewhere, ("r", "", 6, 7)),
        ("a\r\r\neval(x)", ("r", "", 2, 2), "a\r\r\neval(y)", ("r", "", 2, 2)),
        (
            &format!("{header}\neval(x)"),
            ("r", "", 2, 2),
            &format!("{header}\neval(y)"),
            ("r", "", 2, 2),
        ),
        ("{\nkey: one", ("secret", "", 1, 1), "{\nkey: two", ("secret", "", 1, 1)),
        ("#\nFROM a", ("r", "ssl is old", 2, 2), "#\nFROM a", ("r", "zlib is old", 2, 2)),
    ] {
        let sandbox = Sandbox::new();
        assess_results(&sandbox, before, &[was], "");
        except_the_first_finding(&sandbox, "2999-01-01");
        sandbox.ok(&words("export latest --format bundle -o old.bundle"));
        for flags in ["--baseline latest", "--baseline old.bundle", "--config c.toml"] {
            assess_results(&sandbox, after, &[is], flags);
            assert_eq!(blocking(&sandbox), format!("a:{}", is.2), "{after:?} {flags}");
        }
    }
}

#[test]
fn a_header_above_a_finding_and_an_edit_inside_it_leave_it_known() {
    for (before, was, after, is) in [
        ("eval(x)", ("r", "m", 1, 1), "# licence\neval(x)", ("r", "m", 2, 2)),
        (
            "<form>\nnmae",
            ("no-csrf-token", "m", 1, 2),
            "<form>\nname",
            ("no-csrf-token", "m", 1, 2),
        ),
    ] {
        let sandbox = Sandbox::new();
        assess_results(&sandbox, before, &[was], "");
        sandbox.ok(&words("export latest --format bundle -o old.bundle"));
        for flags in ["--baseline latest", "--baseline old.bundle"] {
            assess_results(&sandbox, after, &[is], flags);
            assert_eq!(blocking(&sandbox), "", "{after:?} {flags}");
        }
    }
}

#[test]
fn a_secrets_expired_exception_blocks_after_an_edit_of_its_file() {
    let sandbox = Sandbox::new();
    assess(&sandbox, "secret", &[("a", "KEY one")], "");
    except_the_first_finding(&sandbox, "2020-01-01");
    let edited = [("a", "KEY one\nmore")];
    assess(&sandbox, "secret", &edited, "");
    assess(&sandbox, "secret", &edited, "--config c.toml --baseline latest");
    assert_eq!(blocking(&sandbox), "a:1");
}

#[test]
fn two_projects_reports_do_not_excuse_each_other() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/a", "");
    let assess = |vulnerable: &str, flags: &str| {
        for project in ["tools", "shop"] {
            let core = json!({"core": {"severity": "high", "via": [{"url": "x/GHSA-a"}]}});
            let entries = if project == vulnerable { core } else { json!({}) };
            let report = json!({"auditReportVersion": 2, "vulnerabilities": entries});
            sandbox.write(&format!("{project}/audit.json"), report.to_string());
        }
        let reports = "--report npm-audit=tools/audit.json --report npm-audit=shop/audit.json";
        sandbox.json(&words(format!("assess repo {reports} {flags}").trim_end()), "").0
    };
    assess("tools", "");
    except_the_first_finding(&sandbox, "2999-01-01");
    for flags in ["--baseline latest", "--config c.toml"] {
        assert_eq!([assess("tools", flags), assess("shop", flags)], [0, 1], "{flags}");
    }
}

#[test]
fn a_tools_run_for_one_language_does_not_stand_in_for_another() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/a", "");
    let run = |id: &&str| json!({"tool": {"driver": {"name": "QL"}}, "automationDetails": {"id": id}, "results": []});
    for (ids, flags, code) in [
        (&["js/1", "go/1"][..], "", 0),
        (&["go/2", "js/2"], " --baseline latest", 0),
        (&["go/3"], " --baseline latest", 3),
    ] {
        let runs = Value::from_iter(ids.iter().map(run));
        sandbox.write("scan.sarif", json!({"version": "2.1.0", "runs": runs}).to_string());
        sandbox.exits(code, &words(&format!("assess repo --report sarif=scan.sarif{flags}")));
    }
}
