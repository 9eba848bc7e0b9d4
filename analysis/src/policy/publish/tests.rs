use assize_kernel::FileKind;
use serde_json::{Value, json};

use super::POLICY;
use crate::policy::fixture::Subject;

const OUTSIDE: &str = "entry-not-in-files:1";

/// A sound manifest on one line, with `changes` made to it.
fn package(changes: &Value) -> Subject {
    let mut manifest = json!({"name": "a", "version": "1.0.0", "files": ["dist"]});
    manifest.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Subject::of("package.json", manifest.to_string())
}

#[test]
fn manifests() {
    for (changes, expected) in [
        (json!({"private": false, "version": "1.0.0-rc.1+007"}), ""),
        (json!({"private": true}), "package-private:1"),
        (json!({"private": "false"}), "package-private:1"),
        (json!({"name": " "}), "package-identity-invalid:1"),
        (json!({"name": null, "version": 1}), "package-identity-invalid:1"),
        (json!({"name": "@a/b"}), "access-not-public:1"),
        (json!({"name": "@a/b", "publishConfig": {"access": "public"}}), ""),
        (json!({"publishConfig": {"access": "restricted"}}), "access-not-public:1"),
        (json!({"publishConfig": {"access": "Public"}}), "gap"),
        (json!({"publishConfig": []}), "gap"),
        (json!({"files": null, "main": "a.js"}), "files-missing:1"),
        (json!({"files": []}), "files-missing:1"),
        (json!({"files": "dist"}), "gap"),
        (json!({"files": [1], "main": "a.js"}), "gap"),
        (json!({"files": ["@(a|b)"], "main": "a.js"}), "gap"),
        (json!({"files": ["a{1..3}.js"], "main": "a2.js"}), "gap"),
        (json!({"files": ["{a,b}".repeat(40)]}), "gap"),
        (json!({"exports": {".": [{"import": {"types": "./dist/a.d.ts"}}], "./x": null}}), ""),
        (json!({"exports": {".": [{"import": {"types": "./a.d.ts"}}]}}), OUTSIDE),
        (json!({"exports": "./package.json", "main": "./dist", "types": "dist/a"}), ""),
        (json!({"files": ["index.js"], "main": "index"}), ""),
        (json!({"main": "dist/../a.js"}), OUTSIDE),
        (json!({"bin": {"a": "dist\\a.js", "b": "bin/b"}}), OUTSIDE),
        (json!({"main": "dist/../../a.js"}), "gap"),
        (json!({"bin": "/usr/bin/a", "types": "C:\\a.d.ts", "exports": "other"}), "gap gap gap"),
        (json!({"main": ["a.js"]}), "gap"),
    ] {
        assert_eq!(package(&changes).outcome(&POLICY), expected, "{changes}");
    }
    for version in ["", "1.0", "^1.0.0", "v1.0.0", "01.0.0", "1.0.0beta", "1.0.0-01", "1.0.0+"] {
        let outcome = package(&json!({"version": version})).outcome(&POLICY);
        assert_eq!(outcome, "package-identity-invalid:1", "{version}");
    }
    for entry in "*|**|**/*|.|./|/||./*|/**/**|{dist,*}|!!*|* |?*|**/*?|**/*.*".split('|') {
        let outcome = package(&json!({"files": [entry], "main": "a.js"})).outcome(&POLICY);
        assert_eq!(outcome, "files-broad:1", "{entry}");
    }
}

#[test]
fn lists_match_as_in_npm() {
    for (files, inside, outside) in [
        ("dist", "dist/sub/b.js dist/.env README.md dist/*", "dist-old/a.js lib/dist/a.js lib/*"),
        ("./dist/", "dist/sub/b.js dist/", "dist-old/a.js dist/.npmrc dist/a.orig"),
        ("dist/*", "dist/sub/b.js", "a.js"),
        ("*.js", "a.js A.JS *.js", "dist/a.js a.ts *.ts"),
        ("dist/*.js", "dist/a.js dist/*", "dist/sub/b.js dist/*.css"),
        ("*.js dist/a.ts", "dist/b.js", "lib/b.js"),
        ("{dist,lib/{a,b}}/**/*.[jt]s", "dist/a.ts lib/b/c/d.js", "lib/c/d.js dist/a.css"),
        ("dist !dist/internal", "dist/a.js", "dist/internal/c.js dist/internal/*"),
        ("dist !**/*.test.js", "dist/a.js", "dist/sub/a.test.js"),
        ("!dist/*.js dist", "dist/a.js", "a.js"),
        ("dist/a.js !dist/*.js", "dist/a.js", "dist/b.js"),
        ("dist/esm", "dist/*.js *", "dist/cjs/*.js"),
        ("yarn.lock node_modules !package.json", "package.json", "yarn.lock node_modules/a/b.js"),
    ] {
        let files: Vec<_> = files.split(' ').collect();
        for (targets, expected) in [(inside, ""), (outside, OUTSIDE)] {
            for target in targets.split(' ') {
                let changes = json!({"files": files, "exports": format!("./{target}")});
                assert_eq!(package(&changes).outcome(&POLICY), expected, "{changes}");
            }
        }
    }
}

#[test]
fn it_applies_to_what_can_be_published_or_cannot_be_read() {
    let applies = |subject: Subject| subject.view(|view| POLICY.applies(view));
    assert_eq!(applies(package(&json!({}))), Ok(()));
    assert!(applies(package(&json!({"private": true}))).unwrap_err().contains("private"));
    assert!(applies(package(&json!({"version": null}))).unwrap_err().contains("no version"));
    assert_eq!(Subject::of("a/package.json", "{}").outcome(&POLICY), "gap");
    for (kind, text) in [
        (FileKind::File, r#"{"private": true, "private": true}"#),
        (FileKind::File, "[]"),
        (FileKind::Symlink, "{}"),
    ] {
        let subject = Subject::default().with("package.json", kind, text);
        assert_eq!(subject.outcome(&POLICY), "gap", "{text}");
        assert_eq!(applies(subject), Ok(()), "{text}");
    }
}

#[test]
fn publish_config_overrides_where_the_manager_applies_it() {
    for (manager, file, key, applies) in [
        (json!("pnpm@10.0.0"), "a", "exports", true),
        (json!("pnpm@10.0.0"), "a", "typings", true),
        (json!("yarn@4.1.0"), "a", "types", true),
        (json!("yarn@3.1.0"), "a", "bin", true),
        (json!("yarn@3.1.0"), "a", "types", false),
        (json!("yarn@1.22.0"), "a", "main", false),
        (json!("npm@11.0.0"), "pnpm-lock.yaml", "main", false),
        (Value::Null, "pnpm-lock.yaml", "main", true),
        (Value::Null, ".yarnrc.yml", "main", true),
        (Value::Null, "yarn.lock", "main", false),
    ] {
        let outcome = |own: &str, published: &str| {
            let changes =
                json!({"packageManager": manager, key: own, "publishConfig": {key: published}});
            package(&changes).with(file, FileKind::File, "").outcome(&POLICY)
        };
        let outcomes = [outcome("./src/a.ts", "./dist/a.js"), outcome("./dist/a.js", "./a.js")];
        assert_eq!(outcomes, if applies { ["", OUTSIDE] } else { [OUTSIDE, ""] }, "{manager}");
    }
    for (manager, expected) in [("pnpm@10.0.0", ""), ("yarn@4.0.0", OUTSIDE)] {
        let changes =
            json!({"packageManager": manager, "bin": "a", "publishConfig": {"bin": null}});
        assert_eq!(package(&changes).outcome(&POLICY), expected);
    }
}
