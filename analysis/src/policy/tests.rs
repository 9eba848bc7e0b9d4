use std::collections::HashSet;

use assize_kernel::{FileKind, limits};
use globset::{Glob, GlobSet};

use super::{fixture::Subject, *};

const ACTIONS: &Policy = &actions::POLICY;
const LIFECYCLE: &Policy = &lifecycle::POLICY;
const CI: &str = ".github/workflows/ci.yml";
const INSTALL: &str = r#"{"scripts": {"install": "make"}}"#;

/// A workflow whose one job starts on line 4.
fn job(body: &str) -> String {
    let body = body.replace("SHA", &"a1".repeat(20)).replace("DIGEST", &"b2".repeat(32));
    format!("permissions: {{}}\njobs:\n  test:\n    {}\n", body.replace('\n', "\n    "))
}

#[test]
fn jobs() {
    for (body, expected) in [
        ("steps: [{uses: o/r@SHA}, {uses: o/r/sub@SHA}, {uses: ./x}, {uses: $/x}, {run: x}]", ""),
        ("steps:\n- uses: >\n    o/r@SHA\n", ""),
        ("steps:\n- uses:\n    o/r@v1", "action-not-pinned:6"),
        ("uses: o/r/.github/workflows/x.yml@main", "action-not-pinned:4"),
        ("uses: o/r@SHA0", "action-not-pinned:4"),
        ("uses: o/r@v1@SHA", "action-not-pinned:4"),
        ("uses: o/${{ x }}@SHA", "action-not-pinned:4"),
        ("uses: ./${{ x }}", "action-not-pinned:4"),
        ("steps:\n- parallel:\n  - parallel:\n    - uses: o/r", "action-not-pinned:7"),
        ("name: &a o/r@v1\nsteps:\n- uses: *a", "action-not-pinned:6"),
        ("steps:\n- &s {uses: o/r@v1}\n- *s", "action-not-pinned:5 action-not-pinned:5"),
        ("steps: [{run: x, with: {uses: o/r@v1}}]", ""),
        ("steps: [{uses: 'docker://i@sha256:DIGEST'}]", ""),
        ("steps: [{uses: 'docker://i@SHA'}]", "container-action-not-pinned:4"),
        (
            "container: i:1\nservices: {a: {image: j}}",
            "job-image-not-pinned:4 job-image-not-pinned:5",
        ),
        ("container: {image: 'i@sha256:DIGEST'}\nservices: {a: {image: ''}}", ""),
        ("permissions: {novel: read, issues: none}", ""),
        ("permissions: {a: write, b: write}", "job-permissions-write:4"),
        ("permissions: {a: write, b: Write}", "job-permissions-write:4 gap"),
        ("permissions: write", "gap"),
        ("permissions:", "gap"),
        ("uses: [o/r@v1]", "gap"),
        ("uses: ''", "gap"),
        (r"steps: [{uses: .\tools\x}]", ""),
        ("steps: [{uses: r@SHA}, {uses: r@v1}, {uses: /r@SHA}, {uses: o/@SHA}]", "gap gap gap gap"),
        ("uses: r@feature/x", "gap"),
        ("uses: ${{ x }}", "action-not-pinned:4"),
        ("steps: {uses: o/r@v1}", "gap"),
        ("steps: [x, {uses: o/r@v1}, {parallel: x}]", "action-not-pinned:4 gap gap"),
        ("steps:\n- ${{ 'uses' }}: o/r@v1", "gap"),
        ("x", "gap"),
    ] {
        assert_eq!(Subject::of(CI, job(body)).outcome(ACTIONS), expected, "{body}");
    }
}

#[test]
fn workflows() {
    for (text, expected) in [
        ("permissions: read-all\njobs: {a: {}}", ""),
        ("permissions: read-all\njobs: {}", "gap"),
        ("permissions: write-all\njobs: {a: {}}", "workflow-permissions-write:1"),
        ("on: push\njobs: {a: {}}", "workflow-permissions-missing:2"),
        ("{}", "workflow-permissions-missing:1 gap"),
        ("permissions: {}\njobs: []", "gap"),
        ("---\n", "gap"),
        ("", "gap"),
    ] {
        assert_eq!(Subject::of(CI, text).outcome(ACTIONS), expected, "{text}");
    }
    let gaps = Subject::of(CI, job("uses:\n\n\nname: x")).examine(ACTIONS).gaps;
    assert_eq!(gaps, [format!("{CI}:4: `uses` is not a string")]);
}

#[test]
fn local_actions_are_only_advice() {
    let subject = Subject::of("a/action.yml", "runs:\n  steps:\n  - uses: o/r@v1");
    let subject = subject.with("b/action.yaml", FileKind::File, "[");
    assert_eq!(subject.outcome(ACTIONS), "local-action-not-pinned:3");
    assert!(subject.examine(ACTIONS).notes.iter().any(|note| note.contains("b/action.yaml:1")));
}

#[test]
fn manifests() {
    for (text, gyp, expected) in [
        (r#"{"scripts": {"prepare": "x", "install": " ", "test": 1}}"#, false, ""),
        ("{\"scripts\": {\n\"pre\\u0069nstall\": \"x\"}}", true, "install-script:2"),
        (r#"{"scripts": {"postinstall": "x"}}"#, true, "implicit-node-gyp:1 install-script:1"),
        (r#"{"gypfile": false}"#, true, ""),
        (r#"{"scripts": {"install": ["x"]}}"#, false, "gap"),
        (r#"{"scripts": []}"#, false, "gap"),
        ("[]", false, "gap"),
    ] {
        let beside = if gyp { "p/binding.gyp" } else { "binding.gyp" };
        let subject = Subject::of("p/package.json", text).with(beside, FileKind::File, "");
        assert_eq!(subject.outcome(LIFECYCLE), expected, "{text}");
    }
}

#[test]
fn what_stands_in_place_of_an_input_is_a_gap() {
    for kind in [FileKind::Symlink, FileKind::Submodule, FileKind::Special] {
        for (policy, path) in [
            (ACTIONS, ".github"),
            (ACTIONS, ".github/workflows"),
            (ACTIONS, CI),
            (LIFECYCLE, "a/package.json"),
        ] {
            let subject = Subject::default().with(path, kind, "{}");
            assert_eq!(subject.view(|view| policy.applies(view)), Ok(()), "{path}");
            assert_eq!(subject.outcome(policy), "gap", "{path}");
        }
    }
}

#[test]
fn without_input_only_lifecycle_has_a_gap() {
    let subject = Subject::of(".github/workflows/old/ci.yml", "[");
    assert!(POLICIES.iter().all(|policy| subject.view(|view| policy.applies(view)).is_err()));
    assert_eq!([subject.outcome(ACTIONS), subject.outcome(LIFECYCLE)], ["", "gap"]);
}

#[test]
fn targets_and_exclusions_hide_files() {
    let mut subject = Subject::of("a/package.json", INSTALL)
        .with("ab/package.json", FileKind::File, "[")
        .with("link", FileKind::Symlink, "ab");
    for (targets, exclude, expected) in [
        ("", "none", "install-script:1 gap"),
        ("a", "none", "install-script:1"),
        ("a/package.json", "none", "install-script:1"),
        ("a link", "none", "install-script:1 gap"),
        ("", "ab/**", "install-script:1"),
    ] {
        subject.targets = targets.split_whitespace().map(Into::into).collect();
        subject.exclude = GlobSet::new([Glob::new(exclude).unwrap()]).unwrap();
        assert_eq!(subject.outcome(LIFECYCLE), expected, "{targets} {exclude}");
    }
}

#[test]
fn an_oversize_input_is_a_gap_and_a_lost_one_an_error() {
    let mut subject = Subject::of(CI, "x");
    subject.blobs.clear();
    assert!(subject.view(|view| ACTIONS.examine(view)).is_err());
    subject.rows[0].size = limits::POLICY_INPUT as u64 + 1;
    assert!(subject.examine(ACTIONS).gaps[0].contains("limit of 64 MiB"));
}

#[test]
fn encodings_change_only_the_anchor() {
    let text = job("name: é😀\nuses: o/r@v1");
    let clean = Subject::of(CI, &text).examine(ACTIONS).findings.remove(0);
    let encodings: [fn(&str) -> Vec<u8>; 2] =
        [|text| text.into(), |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    for encode in encodings {
        let raw = encode(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
        let found = Subject::of(CI, &raw).examine(ACTIONS).findings.remove(0);
        let span = &found.anchor.1;
        assert_eq!(raw[span.start as usize..span.end as usize], encode("o/r@v1"));
        assert_eq!(Finding { anchor: clean.anchor.clone(), ..found }, clean);
    }
}

#[test]
fn fingerprints_survive_moves_and_tell_copies_apart() {
    let prints = |body| -> HashSet<_> {
        Subject::of(CI, job(body)).examine(ACTIONS).findings.iter().map(|f| f.fingerprint).collect()
    };
    let old = prints("permissions: {a: write, b: write}\nsteps: [{uses: o/r@v1}]");
    let moved =
        prints("steps: [{uses: o/r@v1}, {uses: o/r@v1}]\npermissions: {b: write, a: write}");
    assert!(old.is_subset(&moved) && moved.len() == 3);
    assert!(old.is_disjoint(&prints("permissions: {a: write}\nsteps: [{uses: o/r@v2}]")));
}

#[test]
fn output_is_bounded_and_says_so() {
    let steps = "- uses: é/r@v1\n".repeat(limits::FINDINGS + 1) + &"- x\n".repeat(25);
    let many = Subject::of(CI, job(&format!("steps:\n{steps}"))).examine(ACTIONS);
    assert_eq!(many.findings.len(), limits::FINDINGS);
    assert!(many.gaps[20].ends_with("5 more gaps") && many.gaps[21].contains("limit of 100000"));
    let long = Subject::of("package.json", INSTALL.replace("make", &"x\\n\\u001b".repeat(999)));
    let message = &long.examine(LIFECYCLE).findings[0].message;
    assert!(message.len() < 200 && !message.contains(char::is_control));
}

#[test]
fn every_cut_of_a_workflow_has_anchors_inside_it() {
    let text = job("name: &a 'é'\nsteps:\n- uses: \"o/r@v1\" # c\n- uses: |\n    x\n- {uses: *a}");
    for end in 0..text.len() {
        for finding in Subject::of(CI, &text.as_bytes()[..end]).examine(ACTIONS).findings {
            assert!(!finding.anchor.1.is_empty() && finding.anchor.1.end <= end as u64, "{end}");
        }
    }
}
