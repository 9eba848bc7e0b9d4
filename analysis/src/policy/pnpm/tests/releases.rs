//! Checks that came with some release of pnpm, and checksums.

use assize_kernel::FileKind::File;
use serde_json::{Value, json};

use crate::policy::{
    fixture::Subject,
    pnpm::{LOCKFILE, MANIFEST, POLICY, WORKSPACE},
};

const DRIFT: &str = "importer-drift:1";

/// JSON is YAML, so each document is one line.
fn document(importers: Value, packages: &[(&str, Value)]) -> Value {
    let mut lock = json!({"lockfileVersion": "9.0", "importers": importers});
    for (key, snapshot) in packages {
        let resolution = match key.split_once("@file:") {
            Some((_, folder)) => json!({"type": "directory", "directory": folder}),
            None => json!({"integrity": format!("sha1-{}=", "A".repeat(27))}),
        };
        lock["packages"][key] = json!({"resolution": resolution});
        lock["snapshots"][key] = snapshot.clone();
    }
    lock
}

fn project(release: &str, mut manifest: Value, lock: &Value, workspace: &str) -> Subject {
    manifest["packageManager"] = format!("pnpm@{release}").into();
    let workspace = format!("pmOnFail: ignore\n{workspace}");
    Subject::of(MANIFEST, manifest.to_string())
        .with(LOCKFILE, File, lock.to_string())
        .with(WORKSPACE, File, workspace)
}

fn locks(name: &str, specifier: &str, version: &str) -> Value {
    json!({name: {"specifier": specifier, "version": version}})
}

#[test]
fn the_manager_and_its_plugins() {
    let root = json!({
        "packageManagerDependencies": locks("pnpm", "12.30.1", "12.30.1"),
        "configDependencies": locks("c", "1.0.0", "1.0.0"),
    });
    let tools =
        document(json!({".": root}), &[("pnpm@12.30.1", json!({})), ("c@1.0.0", json!({}))]);
    let one = document(json!({".": {}}), &[]).to_string();
    let two = format!("{tools}\n---\n{one}");
    let pins = |version: &str| json!({"packageManager": format!("pnpm@{version}")});
    let engine = json!({"name": "pnpm", "version": "12.30.1", "onFail": "ignore"});
    for (manifest, lock, workspace, expected) in [
        (pins("12.30.1+sha512.ab"), &two, "configDependencies: {c: 1.0.0}", ""),
        (pins("12.29.0"), &two, "configDependencies: {c: 1.0.0}", DRIFT),
        (pins("12.30.1"), &two, "configDependencies: {c: 2.0.0}", DRIFT),
        (pins("12.30.1"), &two, "configDependencies: {c: 1.0.0+sha512-a, d: 1.0.0}", DRIFT),
        (pins("12.30.1"), &two, "", DRIFT),
        (pins("11.1.0"), &two, "", ""),
        (pins("12.30.1"), &one, "", DRIFT),
        (pins("12.30.1"), &one, "pmOnFail: ignore", ""),
        (json!({"devEngines": {"packageManager": engine}}), &one, "", ""),
        (pins("10.1.0"), &one, "configDependencies: {c: 1.0.0+sha512-a}", ""),
    ] {
        let subject = Subject::of(MANIFEST, manifest.to_string()).with(LOCKFILE, File, lock);
        let outcome = subject.with(WORKSPACE, File, workspace).outcome(&POLICY);
        assert_eq!(outcome, expected, "{manifest} {workspace}");
    }
}

#[test]
fn linked_projects() {
    let by_range = "linkWorkspacePackages: deep";
    for (release, specifier, name, version, workspace, expected) in [
        ("12.15.0", "workspace:^1.0.0", "a", "1.1.0", "", ""),
        ("12.15.0", "workspace:^1.0.0", "a", "2.0.0", "", DRIFT),
        ("12.14.0", "workspace:^1.0.0", "a", "2.0.0", "", ""),
        ("11.28.0", "workspace:^1.0.0", "a", "", "", DRIFT),
        ("12.15.0", "workspace:*", "a", "2.0.0-rc.1", "", ""),
        ("12.15.0", "workspace:^", "b", "1.0.0", "", DRIFT),
        ("11.28.0", "workspace:^", "b", "1.0.0", "", ""),
        ("12.15.0", "workspace:@s/b@1", "@s/b", "1.0.0", "", ""),
        ("12.15.0", "workspace:./p", "b", "2.0.0", "", ""),
        ("12.15.0", "1", "a", "2.0.0", by_range, DRIFT),
        ("12.15.0", "1", "a", "2.0.0", "", ""),
    ] {
        let root = json!({"dependencies": locks("a", specifier, "link:p")});
        let lock = document(json!({".": root, "p": {}}), &[]);
        let subject = project(release, json!({"dependencies": {"a": specifier}}), &lock, workspace)
            .with("p/package.json", File, json!({"name": name, "version": version}).to_string());
        assert_eq!(subject.outcome(&POLICY), expected, "{release} {specifier} {name} {version}");
    }
    let lock = document(json!({".": {}, "p": {}}), &[]);
    for (file, expected) in [("p/a.js", DRIFT), ("q/a.js", "")] {
        let subject = project("12.7.0", json!({}), &lock, "").with(file, File, "");
        assert_eq!(subject.outcome(&POLICY), expected);
    }
}

#[test]
fn folders() {
    let subject = |release, folder: &str| {
        let path = format!("file:{folder}");
        let packages = [
            (&*format!("f@{path}"), json!({"dependencies": {"x": "1.0.0"}})),
            ("x@1.0.0", json!({})),
        ];
        let lock = document(json!({".": {"dependencies": locks("f", &path, &path)}}), &packages);
        project(release, json!({"dependencies": {"f": path}}), &lock, "")
    };
    for (manifest, expected) in [
        (json!({"dependencies": {"x": "^1.0.0"}, "devDependencies": {"y": "1"}}), ""),
        (json!({"dependencies": {"x": "latest", "y": "1"}, "bundleDependencies": ["y"]}), ""),
        (json!({"dependencies": {"x": "1", "y": "1"}}), DRIFT),
        (json!({"dependencies": {"x": "2"}}), DRIFT),
        (json!({"dependencies": {"x": "npm:y@1"}}), DRIFT),
        (json!({"dependencies": {"x": "file:../x"}}), DRIFT),
        (json!({"optionalDependencies": {"x": "1"}}), DRIFT),
        (json!({"dependencies": {"x": "1"}, "peerDependencies": {"y": "1"}}), DRIFT),
        (json!({}), DRIFT),
        (json!([]), "gap"),
    ] {
        for (release, expected) in [("12.8.0", expected), ("12.7.0", "")] {
            let subject = subject(release, "f").with("f/package.json", File, manifest.to_string());
            assert_eq!(subject.outcome(&POLICY), expected, "{release} {manifest}");
        }
    }
    assert_eq!(subject("12.8.0", "gone").outcome(&POLICY), DRIFT);
    assert_eq!(subject("12.8.0", "../outside").outcome(&POLICY), "gap");
}

#[test]
fn checksums() {
    let patch = "patchedDependencies: {x: ./patches/x.patch}";
    let patched = (
        "patchedDependencies",
        json!({"x": "87428fc522803d31065e7bce3cf03fe475096631e5e07bbd7a0fde60c4cf25c7"}),
    );
    let hooked = ("pnpmfileChecksum", json!("sha256-h0KPxSKAPTEGXnvOPPA/5HUJZjHl4Hu9eg/eYMTPJcc="));
    let extended =
        ("packageExtensionsChecksum", json!("sha256-JABrKa4pmA2KHCg5Q6NVWCbJgAWSwGuAgQl5l6vO/oA="));
    for ((key, value), workspace, path, text, expected) in [
        (&patched, patch, "patches/x.patch", "a\r\n", ""),
        (&patched, patch, "patches/x.patch", "b\n", DRIFT),
        (&patched, patch, "patches/y.patch", "a\n", DRIFT),
        (&hooked, "", ".pnpmfile.cjs", "a\n", ""),
        (&hooked, "", ".pnpmfile.cjs", "b\n", DRIFT),
        (&hooked, "", "a", "", DRIFT),
        (&hooked, "pnpmfile: a", "a", "", ""),
        (&extended, "packageExtensions: {x: {dependencies: {y: '1'}}}", "a", "", ""),
        (&extended, "packageExtensions: {x: {dependencies: {y: '2'}}}", "a", "", DRIFT),
        (&("settings", json!({"autoInstallPeers": false})), "", "a", "", DRIFT),
        (&("settings", json!({"autoInstallPeers": false})), "", ".npmrc", "", ""),
    ] {
        let mut lock = document(json!({".": {}}), &[]);
        lock[key] = value.clone();
        let subject = project("10.1.0", json!({}), &lock, workspace).with(path, File, text);
        assert_eq!(subject.outcome(&POLICY), expected, "{key} {workspace} {path} {text}");
    }
}
