//! What a release promises: its commands, JSON, routes and files go on working.
//!
//! A snapshot here may gain lines and words. One that is lost or changed breaks someone's program.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::words,
    evidence::reset,
    leases, project,
    scene::{COMPLETE, Scene, outside},
    served::Served,
};

/// A line for each command, with its arguments and flags.
fn commands(sandbox: &Sandbox, path: &[&str]) -> String {
    let help = String::from_utf8(sandbox.run(&[path, &["-h"]].concat(), "").stdout).unwrap();
    let section = |title: &str| {
        let lines = help.lines().skip_while(move |line| *line != title).skip(1);
        let lines = lines.take_while(|line| line.starts_with(' ') || line.is_empty());
        let named =
            lines.filter(|line| line.len() - line.trim_start().len() <= 6 && !line.is_empty());
        named
            .map(|line| line.trim().split("  ").next().unwrap().replace(", ", "|"))
            .collect::<Vec<_>>()
    };
    let titles = help.lines().filter(|line| line.ends_with(':') && !line.starts_with([' ', 'E']));
    // The first page has its commands in groups, each with a title of its own.
    let has_commands =
        |title: &&str| *title == "Commands:" || (path.is_empty() && *title != "Options:");
    let (groups, own): (Vec<_>, Vec<_>) = titles.partition(has_commands);
    let own = own.into_iter().filter(|title| *title != "Global options:").flat_map(section);
    let own: String = own.filter(|it| it != "-h|--help").map(|it| format!(" {it}")).collect();
    let inner = groups.into_iter().flat_map(section).filter(|name| name != "help");
    let inner: String = inner.map(|name| commands(sandbox, &[path, &[&name]].concat())).collect();
    format!("{}{own}\n{inner}", [&["assize"], path].concat().join(" "))
}

#[test]
fn the_command_line() {
    insta::assert_snapshot!(commands(&Sandbox::new(), &[]));
}

/// Each member's place and type.
fn shape(value: &Value, at: &str, lines: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(members) if !members.is_empty() => {
            return members.iter().for_each(|(name, it)| shape(it, &format!("{at}.{name}"), lines));
        }
        Value::Array(items) if !items.is_empty() => {
            return items.iter().for_each(|it| shape(it, &format!("{at}[]"), lines));
        }
        Value::Bool(_) => ":bool",
        Value::Number(_) => ":number",
        Value::String(_) => ":string",
        _ => "",
    };
    lines.insert(format!("{at}{kind}"));
}

#[test]
fn the_json_of_commands() {
    let scene = Scene::new(&[outside("agent", "")]);
    scene.write("bad/package.json", r#"{"scripts": {"install": "./get.sh"}}"#);
    let lease = leases::create(&scene, &leases::terms());
    let mut text = String::new();
    // Both stores sign with one key, so that each trusts the other's bundle.
    scene.ok(&words("key generate"));
    let key = std::fs::read(scene.store().folder().join("signing.key")).unwrap();
    scene.write("other/signing.key", key);
    let request = leases::request("github issue.create", json!({})).to_string();
    for (line, input) in [
        ("status none", ""),
        ("catalog", ""),
        ("preflight bad", ""),
        ("assess bad --label env=ci", ""),
        ("findings latest", ""),
        ("diff latest latest", ""),
        ("log latest", ""),
        ("list", ""),
        ("export latest --format bundle -o bundle", ""),
        ("export latest --format cer -o cer", ""),
        ("checkpoint -o heads", ""),
        ("verify bundle --checkpoint heads --require SATISFIED", ""),
        ("cert verify cer", ""),
        ("key show", ""),
        ("start subject --config assize.toml", ""),
        ("attempt claim latest --role agent --fence 0123456789abcdef", ""),
        ("attempt submit --fence 0123456789abcdef", COMPLETE),
        ("store status", ""),
        ("store migrate", ""),
        ("store backup -o backup", ""),
        ("store rebuild", ""),
        ("store prune --before 2000-01-01", ""),
        ("--store other store restore backup", ""),
        ("--store other store import bundle", ""),
        ("repo add app subject", ""),
        ("repo add bad bad", ""),
        ("assess bad --review", ""),
        ("risk accept latest c1.1 --reason why --control watched --expires 1d", ""),
        ("repo status bad", ""),
        ("waivers", ""),
        ("risk withdraw latest c1.1 --reason why", ""),
        ("history latest c1.1", ""),
        ("token create ci --allow read", ""),
        ("lease check LEASE", &request),
        ("lease pending", ""),
        ("agent register bot --capability read", ""),
        ("agent request bot read a", ""),
        ("agent report bot failure", ""),
    ] {
        let mut lines = BTreeSet::new();
        shape(&scene.json(&words(&line.replace("LEASE", &lease)), input).1, "", &mut lines);
        let members: String =
            lines.iter().map(|it| format!(" {}", it.trim_start_matches(".value"))).collect();
        text += &format!("{line}\n {members}\n");
    }
    insta::assert_snapshot!(text);
}

fn without_prose(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|name, it| {
                !(matches!(&**name, "description" | "summary") && it.is_string())
            });
            members.values_mut().for_each(without_prose);
        }
        Value::Array(items) => items.iter_mut().for_each(without_prose),
        _ => {}
    }
}

#[test]
fn the_openapi_document() {
    let scene = Scene::new(&[]);
    let mut document = Served::new(&scene, "").send("GET /v1/openapi.json", &[], "").json();
    without_prose(&mut document);
    let parts = [&document["paths"], &document["components"]["schemas"]];
    let members = parts.into_iter().flat_map(|part| part.as_object().unwrap());
    insta::assert_snapshot!(members.map(|(name, it)| format!("{name} {it}\n")).collect::<String>());
}

#[test]
fn the_files_of_the_first_release_still_verify() {
    let scene = Scene::new(&[]);
    for name in ["bundle", "checkpoint", "cer.json"] {
        scene.write(name, std::fs::read(project("tests/fixtures/files/v1").join(name)).unwrap());
    }
    let anchored = |line: &str| scene.ok(&words(line))["anchored"] == true;
    let signer =
        "--public-key ed25519:b13887cec9f870dee4c6629723ca9f71765c9ab1b1307692442394ec1f5c71eb";
    assert!(anchored(&format!("verify bundle --checkpoint checkpoint --require FAILED {signer}")));
    let id = scene.ok(&words(&format!("--store new store import bundle {signer}")))["id"].take();
    reset(&scene, &std::fs::read(project("tests/fixtures/stores/v3/assize.db")).unwrap());
    assert!(anchored("verify --checkpoint checkpoint"));
    scene.ok(&words("cert verify cer.json"));
    let again = scene.run(&["export", id.as_str().unwrap(), "--format", "cer"], "").stdout;
    assert_eq!(String::from_utf8(again).unwrap(), scene.read("cer.json"));
}

#[test]
fn each_shell_has_completions() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Sandbox::new().run(&["completions", shell], "").stdout;
        assert!(String::from_utf8(script).unwrap().contains("expect-revision"), "{shell}");
    }
}
