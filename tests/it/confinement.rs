//! What a command role can reach. `src/confine/tests.rs` tries each older version of Landlock.

use std::{collections::BTreeMap, fs, net::TcpListener, os::unix::fs::symlink};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};

use crate::support::{
    commands::{refused, words},
    evidence::on_disk,
    has_landlock,
    leases::{create, mission},
    scene::{ASSESS, COMPLETE, Scene, attempts, is_alive, role},
    skipped, until,
};

/// A scene whose one role, `w`, runs a script and may write to `out`. `None` without Landlock.
fn confined(script: &str, keys: &str) -> Option<Scene> {
    if !has_landlock() {
        skipped();
        return None;
    }
    let scene =
        Scene::new(&[format!("[[role]]\nid = 'w'\ncommand = ['./w.sh']\nwrite = ['out']\n{keys}")]);
    let here = scene.path("");
    scene.script("w.sh", &format!("here={}\n{script}\necho '{COMPLETE}'", here.display()));
    Some(scene)
}

/// A script that tries each command, and notes those that work in `out/worked`.
fn trying(commands: &[&str]) -> String {
    let one =
        |(n, command)| format!("({command}) >/dev/null 2>&1 && echo {n} >> $here/out/worked\n");
    commands.iter().enumerate().map(one).collect()
}

fn worked<'a>(scene: &Scene, commands: &[&'a str]) -> Vec<&'a str> {
    scene.read("out/worked").lines().map(|n| commands[n.parse::<usize>().unwrap()]).collect()
}

#[test]
fn a_role_reaches_only_what_it_was_given() {
    let allowed = [
        "cat a.js && echo more >> a.js && mkdir own && mv a.js own/",
        "touch \"$(mktemp)\" \"$HOME/cache\"",
        "cat /etc/passwd /proc/cpuinfo $here/data/file",
        "[ \"$WANTED $WANTED_TOO $LC_ALL\" = 'one-of-two two-of-two C' ]",
        "echo 1 | \"$ASSIZE\" attempt record",
    ];
    let denied = [
        "ls $here",
        "cat $here/assize.toml",
        "cat $here/store/signing.key",
        "cat $here/home/.ssh/id",
        "ls ..",
        "touch $here/subject/planted",
        "touch $here/data/planted",
        "echo >> \"$0\"",
        "[ -n \"$DEPLOY$ASSIZE_STORE$ASSIZE_SIGNING_KEY$HERE\" ]",
        "cat /proc/$PPID/environ",
        "cat /proc/$PPID/cmdline",
        "\"$ASSIZE\" list",
        "\"$ASSIZE\" --store $here/store list",
        "\"$ASSIZE\" attempt heartbeat --fence another-fence-of-its-own",
    ];
    let all = [&allowed[..], &denied].concat();
    let keys = "read = ['data']\nenv = ['WANTED*']";
    let Some(mut scene) = confined(&trying(&all), keys) else { return };
    scene.write("data/file", "");
    scene.write("home/.ssh/id", "");
    scene.ok(&["key", "show"]);
    let variables =
        [("WANTED", "one-of-two"), ("WANTED_TOO", "two-of-two"), ("LC_ALL", "C"), ("DEPLOY", "x")];
    variables.iter().for_each(|(name, value)| scene.set(name, value));
    scene.set("ASSIZE_SIGNING_KEY", &"7".repeat(64));

    let view = scene.ok(ASSESS);
    assert_eq!(worked(&scene, &all), allowed);
    assert_eq!((scene.entries("recorded"), scene.copies()), (1, 0));
    let enforced = &view["attempts"][0]["launch"]["enforced"];
    assert_eq!(
        (&enforced[0], &view["programs"][0]["unconfined"]),
        (&json!("files"), &json!(false))
    );
}

#[test]
fn a_folder_that_holds_the_store_is_given_without_it() {
    let tries =
        ["cat $here/assize.toml", "cat $here/../store/signing.key", "cat $here/home/.pgpass"];
    let Some(scene) = confined(&trying(&tries), "read = ['..']") else { return };
    scene.write("home/.pgpass", "*:*:*:*:password");
    scene.ok(&["key", "show"]);
    scene.ok(ASSESS);
    assert_eq!(worked(&scene, &tries), tries[..1]);

    for (key, naming) in
        [("write = ['..']", "which holds"), ("read = ['~/.pgpass']", "cannot be given")]
    {
        scene.write("c.toml", format!("[[role]]\nid = 'w'\ncommand = ['true']\n{key}"));
        refused(&scene, "assess subject --config c.toml", "INVALID_REQUEST", naming);
    }
}

#[test]
fn a_role_gets_no_open_file_and_no_command_line_with_a_password() {
    let tries = ["true", "cat <&7"];
    let Some(scene) = confined(&trying(&tries), "read = ['/proc']") else { return };
    let assess = scene.command(ASSESS);
    let mut wrapper = std::process::Command::new("sh");
    wrapper.args(["-c", r#""$@" 7<assize.toml"#, "sh"]).arg(assess.get_program());
    wrapper.args(assess.get_args()).current_dir(scene.path(""));
    wrapper.envs(assess.get_envs().filter_map(|(name, value)| Some((name, value?))));
    assert!(wrapper.output().unwrap().status.success());
    assert_eq!(worked(&scene, &tries), ["true"]);

    let line = format!("{} --label db=postgres://me:pw@db/x", ASSESS.join(" "));
    refused(&scene, &line, "INVALID_REQUEST", "/proc cannot be given");
}

#[test]
fn the_subject_does_not_choose_the_version_behind_a_shim() {
    let Some(mut scene) = confined("echo $RBENV_VERSION > $here/out/version", "") else { return };
    scene.write("home/.rbenv/version", "3.4.1\n");
    scene.write("home/.rbenv/shims/ruby", "");
    scene.put_on_path("home/.rbenv/shims");
    scene.ok(ASSESS);
    assert_eq!(scene.read("out/version"), "3.4.1\n");
}

#[test]
fn what_path_leads_to_works_and_the_rest_of_the_home_stays_shut() {
    let tries = [
        "pipx-tool",
        "user-tool",
        "node-tool",
        "shim-tool",
        "cat $here/home/.local/share/assize/signing.key",
        "cat $here/home/.local/share/keyrings/login",
        "cat $here/home/.cargo/credentials.toml",
        "cat $here/home/notes",
    ];
    let Some(mut scene) = confined(&trying(&tries), "") else { return };
    let home = scene.path("home");
    let installed = [
        (".local/share/pipx/venvs/t/bin/tool", ".local/share/pipx/venvs/t/lib/module"),
        (".local/bin/user-tool", ".local/lib/python3/module"),
        (".nvm/versions/node/v1/bin/node-tool", ".nvm/versions/node/v1/lib/node_modules/t/module"),
        (".pyenv/shims/shim-tool", ".pyenv/versions/3/lib/module"),
    ];
    for (program, module) in installed {
        scene.script(
            &format!("home/{program}"),
            &format!("cat {}/{module} \"$HOME/{module}\"", home.display()),
        );
        scene.write(&format!("home/{module}"), "");
    }
    symlink(home.join(installed[0].0), home.join(".local/bin/pipx-tool")).unwrap();
    for private in
        [".local/share/keyrings/login", ".cargo/credentials.toml", ".cargo/bin/x", "bin/x", "notes"]
    {
        scene.write(&format!("home/{private}"), "");
    }
    let folders =
        [".local/bin", ".nvm/versions/node/v1/bin", ".pyenv/shims", ".cargo/bin", "bin", ""];
    let path = folders.map(|folder| home.join(folder).display().to_string()).join(":");
    scene.set("PATH", &format!("{path}:{}", std::env::var("PATH").unwrap()));
    scene.set("ASSIZE_STORE", home.join(".local/share/assize").to_str().unwrap());
    scene.ok(&["key", "show"]);
    scene.ok(ASSESS);
    assert_eq!(worked(&scene, &tries), tries[..4]);
}

#[test]
fn no_process_outlives_its_attempt_even_if_its_runner_dies() {
    let script = r#"env -i setsid /bin/sh -c "echo \$\$ >> $here/out/child.pids; exec sleep 200" >/dev/null 2>&1 &
        echo "$TMPDIR" > $here/out/temp; until [ -e $here/out/go ]; do sleep 0.02; done"#;
    let Some(scene) = confined(script, "") else { return };
    let runner = scene.spawn(ASSESS);
    let first = scene.worker("out/child");
    until("the first worker", || !scene.read("out/temp").is_empty());
    let temp = scene.read("out/temp");
    drop(runner);

    let resumed = scene.spawn(&["resume", "latest"]);
    until("a second child", || scene.pids("out/child").len() == 2);
    assert!(!is_alive(first) && !fs::exists(temp.trim()).unwrap());
    scene.write("out/go", "");
    assert_eq!(crate::support::scene::exit_code(resumed), Some(0));
    assert!(!is_alive(scene.pids("out/child")[1]));
}

#[test]
fn network_false_opens_no_connection() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let address = server.local_addr().unwrap();
    let script = format!(
        r#"ASSIZE_TOKEN=x timeout 2 "$ASSIZE" --patience 0 attempt --server http://{address} heartbeat
        echo 1 | "$ASSIZE" attempt record"#
    );
    for network in [false, true] {
        let Some(scene) = confined(&script, &format!("network = {network}")) else { return };
        let enforced = scene.ok(ASSESS)["attempts"][0]["launch"]["enforced"].to_string();
        assert_eq!((server.accept().is_ok(), !enforced.contains("network")), (network, network));
        assert_eq!(scene.entries("recorded"), 1);
    }
}

#[test]
fn a_role_uses_its_own_lease_and_no_other() {
    let script = r#"for lease in "$ASSIZE_LEASE" "$OTHER"; do
        echo '{"service": "s", "action": "a"}' | "$ASSIZE" --json lease check "$lease" >> $here/out/answers; done"#;
    let Some(mut scene) = confined(script, "mission = 'mission.json'\nenv = ['OTHER']") else {
        return;
    };
    scene.write("mission.json", mission("m", None::<u32>).to_string());
    let other = create(&scene, &mission("other", None::<u32>));
    scene.set("OTHER", &other);
    scene.ok(ASSESS);
    let answers = scene.read("out/answers");
    let answers: Vec<Value> = answers.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert!(answers[0]["value"]["receipt"].is_object(), "{answers:?}");
    assert_eq!(answers[1]["error"]["code"], "UNAUTHORIZED");
}

#[test]
fn a_failure_says_what_the_role_was_given_and_keeps_no_value_of_env_on_sqlite() {
    let Some(mut scene) = confined("echo \"with $PLAIN\" >&2; exit 1", "env = ['PLAIN']") else {
        return;
    };
    scene.set("PLAIN", "a-value-to-keep-out");
    let attempt = &scene.exits(4, ASSESS)["attempts"][0];
    let reason = attempt["reason"].as_str().unwrap();
    for part in
        [r#"write = ["out"], env = ["PLAIN"]"#, "`read = [", "`inputs = [", "`sandbox = false`"]
    {
        assert!(reason.contains(part), "{reason}");
    }
    assert_eq!(attempt["stderr"], "with [REDACTED:variable]");
    assert!(!on_disk(&scene, "a-value-to-keep-out"));
}

#[test]
fn an_unconfined_role_is_shown_beside_the_verdict() {
    for (keys, flag) in [("sandbox = false", "--log=warn"), ("", "--no-sandbox")] {
        let scene = Scene::new(&[role("a", "cat home/notes && assize list >&2 || exit", keys)]);
        scene.write("home/notes", "");
        let output = scene.run(&[ASSESS, &[flag]].concat(), "");
        assert!(String::from_utf8(output.stdout).unwrap().contains("Ran unconfined: a"), "{keys}");
        scene.ok(&words("export latest --format bundle -o b"));
        assert_eq!(scene.ok(&["verify", "./b"])["programs"][0]["unconfined"], true);
    }
}

#[test]
fn without_landlock_a_role_is_refused_until_a_way_out_is_taken() {
    // The filter holds for this test's thread, and for the commands that it starts.
    let calls = BTreeMap::from([(libc::SYS_landlock_create_ruleset, vec![])]);
    let absent = SeccompAction::Errno(libc::ENOSYS as u32);
    let processor = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, absent, processor).unwrap();
    let run = move || {
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        let mut scene = Scene::new(&[role("a", "", ""), role("b", "", "sandbox = false")]);
        scene.set("ASSIZE_NO_SANDBOX", "0");
        let checks = scene.ok(&[&["preflight"], &ASSESS[1..]].concat())["checks"].take();
        let view = scene.exits(4, ASSESS);
        assert_eq!(
            (attempts(&view), scene.pids("a")),
            (vec!["a error".into(), "b COMPLETED".into()], vec![])
        );
        for why in [&checks[0]["blocker"], &view["attempts"][0]["reason"]] {
            let ways = ["`sandbox = false`", "--no-sandbox", "ASSIZE_NO_SANDBOX"];
            assert!(ways.iter().all(|way| why.as_str().unwrap().contains(way)), "{why}");
        }
        scene.set("ASSIZE_NO_SANDBOX", "1");
        assert_eq!(scene.ok(&["resume", "latest"])["programs"][0]["unconfined"], true);
    };
    std::thread::spawn(run).join().unwrap();
}
