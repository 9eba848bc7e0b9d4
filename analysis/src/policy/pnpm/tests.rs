mod releases;

use assize_kernel::FileKind;
use globset::{Glob, GlobSet};

use super::{LOCKFILE, MANIFEST, POLICY, WORKSPACE};
use crate::policy::fixture::Subject;

const X: &str = r#""dependencies": {"x": "^1.0.0"}"#;
const DRIFT: &str = "importer-drift:2";

/// The root locks `x`, whose package is on line 9. `rest` begins on line 13.
fn lock(specifier: &str, rest: &str) -> String {
    format!(
        "lockfileVersion: '9.0'
importers:
  .:
    dependencies:
      x:
        specifier: '{specifier}'
        version: 1.0.0(y@2.0.0(z@3.0.0))
packages:
  x@1.0.0:
    resolution: {{integrity: SRI}}
snapshots:
  x@1.0.0(y@2.0.0(z@3.0.0)): {{}}
{rest}"
    )
}

/// `fields` are on line 2 of the manifest.
fn project(fields: &str, lock: &str, workspace: &str) -> Subject {
    let lock = lock.replace("SRI", &format!("sha512-{}==", "A".repeat(86)));
    Subject::of(MANIFEST, format!("{{\"packageManager\": \"pnpm@10.1.0\",\n{fields}}}"))
        .with(LOCKFILE, FileKind::File, lock.replace("SHA", &"a1".repeat(20)))
        .with(WORKSPACE, FileKind::File, workspace)
}

#[test]
fn managers() {
    let lock = "lockfileVersion: '9.0'\nimporters: {.: {}}";
    for (manifest, expected) in [
        (r#"{"packageManager": "pnpm@11.0.0-rc.8+sha512.ab"}"#, ""),
        (r#"{"devEngines": {"packageManager": {"name": "pnpm", "version": "11.0.0"}}}"#, ""),
        (r#"{"packageManager": "pnpm@10"}"#, "manager-not-pinned:1"),
        (r#"{"packageManager": "pnpm"}"#, "manager-not-pinned:1"),
        ("{}", "manager-not-pinned:1"),
        (r#"{"packageManager": "yarn@4.0.0"}"#, "gap"),
        ("{", "gap"),
    ] {
        let subject = Subject::of(MANIFEST, manifest).with(LOCKFILE, FileKind::File, lock);
        assert_eq!(subject.outcome(&POLICY), expected, "{manifest}");
    }
    let unlocked = Subject::of(MANIFEST, r#"{"packageManager": "pnpm@10.1.0"}"#);
    assert_eq!(unlocked.view(|view| POLICY.applies(view)), Ok(()));
    assert_eq!(unlocked.outcome(&POLICY), "lockfile-missing:1");
    assert!(Subject::of(MANIFEST, "{}").view(|view| POLICY.applies(view)).is_err());
}

#[test]
fn dependencies() {
    let runtime =
        r#""engines": {"runtime": [{"name": "node", "version": "24", "onFail": "download"}]}"#;
    for (fields, specifier, expected) in [
        (X, "^1.0.0", ""),
        (X, "^1.0", DRIFT),
        (r#""dependencies": {}"#, "1", DRIFT),
        (r#""dependencies": {"x": "1", "y": "1"}"#, "1", DRIFT),
        (r#""dependencies": {"x": "2"}"#, "2", DRIFT),
        (r#""dependencies": {"x": "next"}"#, "next", ""),
        (r#""dependencies": {"x": "o/r#v1"}"#, "git+https://github.com/o/r.git#v1", ""),
        (r#""dependencies": {"x": "github:o/r#v2"}"#, "github:o/r#v1", DRIFT),
        (r#""devDependencies": {"x": "1"}"#, "1", DRIFT),
        (r#""devDependencies": {"x": "2"}, "dependencies": {"x": "1"}"#, "1", ""),
        (r#""optionalDependencies": {"x": "1"}, "dependencies": {"x": "1"}"#, "1", DRIFT),
        (r#""peerDependencies": {"x": "1"}"#, "1", ""),
        (r#""peerDependencies": {"x": "1"}, "devDependencies": {"x": "1"}"#, "1", DRIFT),
        (&format!("{X}, {runtime}"), "^1.0.0", DRIFT),
        (&format!("{X}, {}", runtime.replace("download", "error")), "^1.0.0", ""),
        (&format!(r#"{X}, "dependenciesMeta": {{"x": {{"injected": true}}}}"#), "^1.0.0", DRIFT),
        (&format!(r#"{X}, "publishConfig": {{"directory": "dist"}}"#), "^1.0.0", DRIFT),
        (r#""dependencies": {"x": 1}"#, "1", "gap"),
        (r#""dependencies": []"#, "1", "gap"),
    ] {
        assert_eq!(
            project(fields, &lock(specifier, ""), "").outcome(&POLICY),
            expected,
            "{fields}"
        );
    }
}

#[test]
fn overrides() {
    for (overrides, specifier, expected) in [
        ("x: 1.0.0", "1.0.0", ""),
        ("x: 1.0.0", "^1.0.0", DRIFT),
        ("'x@>=1.5 <3': 1.0.0", "1.0.0", ""),
        ("x@2: 1.0.0", "^1.0.0", ""),
        ("x@2: 1.0.0", "1.0.0", DRIFT),
        ("x: '1', x@1: 1.0.0", "1.0.0", ""),
        ("root@3>x: 1.0.0, x: '1'", "1.0.0", ""),
        ("root@4>x: 1.0.0, other>x: 1.0.0", "^1.0.0", ""),
        ("x@: 1.0.0", "1.0.0", ""),
        ("x@: 2.0.0", "^1.0.0", ""),
        ("x: '-'", "^1.0.0", DRIFT),
        ("x: link:./a/../b", "link:b", ""),
    ] {
        let text = format!("overrides: {{{overrides}}}");
        let fields = format!(r#"{X}, "name": "root", "version": "3.0.0""#);
        let subject = project(&fields, &lock(specifier, &text), &text);
        assert_eq!(subject.outcome(&POLICY), expected, "{overrides}");
    }
    // The manifest's overrides hide the workspace's.
    let fields = format!(r#"{X}, "resolutions": {{"y": "$x"}}"#);
    let lock = lock("^1.0.0", "overrides: {y: ^1.0.0}");
    assert_eq!(project(&fields, &lock, "overrides: {z: '1'}").outcome(&POLICY), "");
}

#[test]
fn versions_of_pnpm_differ_on_overrides() {
    let overrides = "overrides: {x: 1.0.0}";
    let peer = r#""peerDependencies": {"x": "2"}"#;
    let in_manifest = &*format!(r#"{X}, "pnpm": {{"overrides": {{"x": "1.0.0"}}}}"#);
    for (major, fields, specifier, workspace, drifts) in [
        (10, peer, "2", overrides, true),
        (12, peer, "2", overrides, false),
        (10, in_manifest, "1.0.0", "", false),
        (12, in_manifest, "1.0.0", "", true),
    ] {
        let lock = lock(specifier, overrides).replace("integrity: SRI", "type: directory");
        let manifest = format!(r#"{{"packageManager": "pnpm@{major}.0.0", {fields}}}"#);
        let workspace = format!("{workspace}\npmOnFail: ignore");
        let subject = Subject::of(MANIFEST, manifest).with(LOCKFILE, FileKind::File, lock).with(
            WORKSPACE,
            FileKind::File,
            workspace,
        );
        assert_eq!(subject.outcome(&POLICY).contains("drift"), drifts, "{major} {fields}");
    }
}

#[test]
fn settings() {
    let catalog = "catalogs: {default: {x: {specifier: '1', version: 1.0.0}}}";
    for (specifier, locked, workspace, expected) in [
        ("catalog:", catalog, "catalog: {x: 1}", ""),
        ("catalog:", catalog, "catalogs: {default: {x: 1}}", ""),
        ("catalog:", catalog, "catalog: {x: 1.x}", DRIFT),
        ("catalog:", catalog, "", DRIFT),
        ("catalog:next", "", "catalogs: {next: {x: 2}}", DRIFT),
        ("1", catalog, "", "importer-drift:13"),
        ("1", "overrides: {y: '1'}", "", "importer-drift:13"),
        ("1", "overrides: {y: '1'}", "overrides: {y: 'catalog:'}\ncatalog: {y: 1}", ""),
        ("1", "patchedDependencies: {y: {hash: a}}", "", "importer-drift:13"),
        ("1", "settings: {autoInstallPeers: True}", "autoInstallPeers: TRUE", ""),
        ("1", "packageExtensionsChecksum: a", "", "importer-drift:13"),
        ("1", "settings: {autoInstallPeers: true}", "autoInstallPeers: false", "importer-drift:13"),
        ("1", "overrides: {y: '1'}", "overrides: {y: $z}", "gap"),
        ("catalog:", catalog, "catalog: {x: 1, x: 1}", "gap"),
        ("catalog:", catalog, &format!("catalog: {{x: {}}}", "1".repeat(513)), "gap"),
    ] {
        let fields = format!(r#""dependencies": {{"x": "{specifier}"}}"#);
        let subject = project(&fields, &lock(specifier, locked), workspace);
        assert_eq!(subject.outcome(&POLICY), expected, "{locked} {workspace}");
    }
}

#[test]
fn resolutions() {
    let missing = "integrity-missing:9";
    let git = "git-dependency:9";
    for (resolution, expected) in [
        ("integrity: SRI SRI, tarball: 'https://a.example/x.tgz'", ""),
        ("", missing),
        ("integrity: ''", missing),
        ("integrity: sha512-AAAA", missing),
        ("integrity: md5-AAAAAAAAAAAAAAAAAAAAAA==", missing),
        ("type: directory, directory: a", ""),
        ("tarball: 'file:a.tgz'", ""),
        ("type: git, repo: r, commit: SHA", git),
        ("type: git, repo: r, commit: main, integrity: SRI", missing),
        ("tarball: 'https://codeload.github.com/o/r/tar.gz/SHA'", git),
        ("tarball: 'https://gitlab.com/o/r/-/archive/SHA/r-SHA.tar.gz'", git),
        ("tarball: 'https://codeload.github.com/o/SHA/tar.gz/main'", missing),
        ("tarball: 'https://a.example/o/r/tar.gz/SHA'", missing),
        ("type: variations, variants: [{resolution: {type: binary, integrity: SRI}}]", ""),
        ("type: variations, variants: [{resolution: {integrity: SRI}}, {resolution: {}}]", missing),
        ("type: variations, variants: []", missing),
    ] {
        let lock = lock("^1.0.0", "").replace("integrity: SRI", resolution);
        assert_eq!(project(X, &lock, "").outcome(&POLICY), expected, "{resolution}");
    }
}

#[test]
fn a_lockfile_that_is_cut_or_unknown_is_a_gap() {
    let outcome = |lock: &str| project(X, lock, "").outcome(&POLICY);
    let tools = lock("1", "").replace("dependencies", "packageManagerDependencies");
    let whole = format!("---\n{tools}---\n{}", lock("^1.0.0", ""));
    assert_eq!(outcome(&whole), "");
    assert_eq!(outcome(&whole.replacen("SRI", "x", 1)), "integrity-missing:10");
    for end in 0..whole.trim_end().len() {
        assert!(outcome(&whole[..end]).ends_with("gap"), "{}", &whole[..end]);
    }
    for (lock, cause) in [
        (whole.replacen("9.0", "6.0", 1), ":2: lockfile version `6.0`"),
        (format!("{whole}a: &a 1\nb: *a"), ":28: YAML aliases"),
        (format!("{whole}packages: {{}}"), ":27: duplicate key"),
        (format!("{whole}  y@1.0.0: {{}}"), ":27: `y@1.0.0` is not in `packages`"),
        (format!("{whole}---\na: 1"), ":28: a third YAML document"),
    ] {
        let gaps = project(X, &lock, "").examine(&POLICY).gaps;
        assert!(gaps[0].starts_with(&format!("{LOCKFILE}{cause}")), "{gaps:?}");
    }
}

#[test]
fn workspaces() {
    let needs = &*format!("{{\n{X}}}");
    let lock = lock("^1.0.0", "").replace("packages:", "  p/old: {}\npackages:");
    let workspace = || project(X, &lock, "packages: [./p/*, 'q/**', '!**/skip']");
    for (path, kind, text, expected) in [
        ("p/old/package.json", FileKind::File, "{}", ""),
        ("p/old/package.json", FileKind::File, needs, DRIFT),
        ("p/new/package.json", FileKind::File, needs, DRIFT),
        ("q/package.json", FileKind::File, needs, DRIFT),
        ("p/skip/package.json", FileKind::File, needs, ""),
        ("p/a/b/package.json", FileKind::File, needs, ""),
        ("q/.a/package.json", FileKind::File, needs, ""),
        ("q/node_modules/a/package.json", FileKind::File, needs, ""),
        ("p/new/package.json", FileKind::File, "{", "gap"),
        ("p/new/package.yaml", FileKind::File, "", "gap"),
        ("p/old/package.json", FileKind::Symlink, "a", "gap"),
        ("p", FileKind::Submodule, "a", "gap"),
    ] {
        assert_eq!(workspace().with(path, kind, text).outcome(&POLICY), expected, "{path}");
    }

    let mut subject = workspace().with("p/old/package.json", FileKind::File, needs);
    let examination = subject.examine(&POLICY);
    assert_eq!(examination.findings[0].path.as_deref(), Some("p/old/package.json"));
    assert_eq!(examination.notes, ["checked 1 locked package", "checked 2 importers"]);
    for (exclude, expected) in [("p/**", ""), (LOCKFILE, "gap"), (WORKSPACE, "gap")] {
        subject.exclude = GlobSet::new([Glob::new(exclude).unwrap()]).unwrap();
        assert_eq!(subject.outcome(&POLICY), expected, "{exclude}");
    }
}

#[test]
fn encodings_change_no_finding() {
    let manifest = format!("{{\n{X}}}");
    let lock = lock("catalog:", "");
    let findings = |encode: fn(String) -> Vec<u8>| {
        let subject = Subject::of(MANIFEST, encode(manifest.clone()))
            .with(LOCKFILE, FileKind::File, encode(lock.clone()))
            .with(WORKSPACE, FileKind::File, encode("catalog:\n  x: 1\n".into()));
        let findings = subject.examine(&POLICY).findings.into_iter();
        findings.map(|f| (f.line, f.message, f.fingerprint)).collect::<Vec<_>>()
    };
    let windows = |text: String| {
        let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    assert_eq!(findings(String::into_bytes).len(), 3);
    assert_eq!(findings(windows), findings(String::into_bytes));
}
