//! A wrong configuration is refused with its line, before anything starts.

use crate::support::scene::{ASSESS, Scene, attempts, role};

const ROLE: &str = "[[role]]\nid = 'a'\n";
const EXCEPTION: &str = "[[exception]]\nrule = 'r'\n";
const CONTRACT: &str = "[[role]]\nid = 'a'\n[[contract]]\nweakness = 'w'\ncontrol = 'c'\n";
const WHOLE: &str = "[[role]]\nid = 'a'\n[[contract]]\nweakness = 'w'\ncontrol = 'c'\n\
                     claim = 'x'\nseverity = 'LOW'\nvalidators = ['a']\n";

/// A sound beginning, the rest with `#!` on the line to blame, and what the error must say.
const WRONG: &[(&str, &str, &str)] = &[
    ("\n", "policies = [ #!", "unclosed"),
    ("\n", "polices = [] #!", "did you mean `policies`"),
    ("\n", "policies = ['security/nothing'] #!", "security/nothing"),
    ("\n", "fail_on = 'SEVERE' #!", "HIGH"),
    ("\n", "exclude = [\n'a/**',\n'a[', #!\n]", "a["),
    ("\n", "exclude = ['/etc/**'] #!", "can match no file"),
    ("\n", "[[role]] #!\ncommand = ['true']", "missing field `id`"),
    ("\n", "[[role]]\nid = '../a' #!", "a role's id"),
    (ROLE, "[[role]]\nid = 'a' #!", "defined twice"),
    (ROLE, "comand = ['true'] #!", "did you mean `command`"),
    (ROLE, "command = 'true' #!", "sequence"),
    (ROLE, "command = [] #!", "needs a program"),
    (ROLE, "command = ['bin/scan'] #!", "from the subject"),
    (ROLE, "command = ['true', \"\\u0000\"] #!", "NUL"),
    (ROLE, "command = [\"./a\\u0000\"] #!", "NUL"),
    (ROLE, "command = ['true']\nok_exit_codes = [] #!", "never complete"),
    (ROLE, "command = ['true']\nok_exit_codes = [256] #!", "256"),
    (ROLE, "ok_exit_codes = [0] #!", "needs a `command`"),
    (ROLE, "timeout = 'soon' #!", "length of time"),
    (ROLE, "lease = '0s' #!", "length of time"),
    (ROLE, "retries = -1 #!", "-1"),
    (ROLE, "output = 'xml' #!", "sarif"),
    (ROLE, "after = ['b'] #!", "no role `b`"),
    ("\n", "[[role]]\nid = 'a' #!\nafter = ['b']\n[[role]]\nid = 'b'\nafter = ['a']", "cycle"),
    (CONTRACT, "id = 'c'\nclaim = 'x'\nseverity = 'BAD' #!\nvalidators = ['a']", "HIGH"),
    (CONTRACT, "id = 'c'\nclaim = 'x'\nseverity = 'LOW'\nvalidators = ['b'] #!", "no role `b`"),
    (WHOLE, "id = '' #!", "of 1 to 200 bytes"),
    (WHOLE, "id = 'security/mine' #!", "built-in"),
    (WHOLE, "id = 'c' #!\nmin_lineages = 2", "min_lineages"),
    (WHOLE, "id = 'c'\nrejections = [\"two\\nlines\"] #!", "one line"),
    (WHOLE, "id = 'c'\nvalid_from = 2030-01-02\nvalid_until = 2030-01-01 #!", "never be valid"),
    ("\n", "[[exception]] #!\nreason = 'r'\nexpires = 2030-01-01", "`rule` or a `fingerprint`"),
    (EXCEPTION, "reason = ' ' #!\nexpires = 2030-01-01", "needs a reason"),
    (EXCEPTION, "reason = 'r'\nexpires = 'never' #!", "expected a date"),
    (
        "max_exception_days = 1\n[[exception]]\nrule = 'r'\n",
        "reason = 'r'\nexpires = 2999-01-01 #!",
        "may last until",
    ),
];

#[test]
fn each_mistake_is_refused_with_its_line() {
    let scene = Scene::new(&[]);
    for (sound, rest, says) in WRONG {
        let text = [*sound, *rest].concat();
        scene.write("assize.toml", &text);
        let (code, reply) = scene.json(ASSESS, "");
        let line = 1 + text.lines().position(|line| line.ends_with("#!")).unwrap();
        let error = reply["error"].to_string();
        assert_eq!((code, &reply["error"]["code"]), (2, &"INVALID_REQUEST".into()), "{text}");
        assert!(error.contains(&format!("assize.toml, line {line}:")), "{text}\n{error}");
        assert!(error.contains(says), "{text}\n{error}");
        assert!(!scene.path("store").exists(), "{text}");
    }
}

#[test]
fn a_file_is_read_as_editors_save_it() {
    let scene = Scene::new(&[]);
    let text = "\u{feff}policies = []\r\n[[role]]\r\nid = 'a'\r\n";
    let start = [&["start"], &ASSESS[1..]].concat();
    for bytes in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        scene.write("assize.toml", bytes);
        assert_eq!(scene.ok(&start)["roles"][0]["id"], "a");
    }
    scene.write("assize.toml", b"# caf\xe9\n");
    assert_eq!(scene.refusal(&start, ""), "INVALID_REQUEST");
    scene.write("assize.toml", "#".repeat(5 << 20));
    assert_eq!(scene.refusal(&start, ""), "LIMIT_EXCEEDED");
}

#[test]
fn a_subject_does_not_configure_itself() {
    let scene = Scene::new(&[]);
    scene.write("subject/assize.toml", role("own", "", ""));
    let output = scene.run(&["assess", "subject"], "");
    assert!(String::from_utf8_lossy(&output.stderr).contains("--config"));
    assert!(scene.pids("own").is_empty());
}

#[test]
fn a_run_needs_neither_the_file_nor_the_subject() {
    let scene = Scene::started(&[role("a", r#"grep -q query "$copy/a.js" || exit 1"#, "")]);
    std::fs::remove_file(scene.path("assize.toml")).unwrap();
    std::fs::remove_dir_all(scene.path("subject")).unwrap();
    assert_eq!(attempts(&scene.ok(&["run", "latest"])), ["a COMPLETED"]);
}
