use std::{
    collections::HashMap,
    fs,
    os::unix::{
        fs::{PermissionsExt, symlink},
        net::UnixListener,
    },
    process::Command,
    sync::Mutex,
};

use super::*;

struct Folder(tempfile::TempDir);

impl Folder {
    /// Each file holds its own path.
    fn with(files: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.split_whitespace().for_each(|path| folder.write(path, path));
        folder
    }

    fn committed(files: &str) -> Self {
        let folder = Self::with(files);
        folder.git("init");
        folder.commit();
        folder
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), bytes).unwrap();
    }

    fn make_executable(&self, path: &str) {
        fs::set_permissions(self.at(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn git(&self, args: &str) -> String {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&self.0);
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"]);
        let output = git.args(args.split(' ')).output().unwrap();
        assert!(output.status.success(), "{args}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    fn commit(&self) {
        self.git("add .");
        self.git("commit -m test");
    }

    /// Lists a subfolder: its workspace, or the commit after `@`.
    fn open(&self, subject: &str) -> Result<Tree, FreezeError> {
        let (path, source) = match subject.split_once('@') {
            Some((path, revision)) => (path, Source::Commit(revision.into())),
            None => (subject, Source::Workspace),
        };
        Tree::open(&self.at(path), &source, &self.at("store"))
    }

    fn freeze(&self, subject: &str) -> Frozen {
        digest(self.open(subject).unwrap(), Keep::No).unwrap()
    }

    fn paths(&self, subject: &str) -> String {
        let frozen = self.freeze(subject);
        frozen.manifest.rows().iter().map(|row| &*row.path).collect::<Vec<_>>().join(" ")
    }

    fn refusal(&self, subject: &str) -> String {
        format!("{:?}", self.open(subject).and_then(|tree| digest(tree, Keep::No)).unwrap_err())
    }
}

fn digest(tree: Tree, keep: Keep) -> Result<Frozen, FreezeError> {
    tree.freeze(&|_| keep, &|_, _| Ok(()), &|_| ())
}

#[test]
fn a_plain_folder_hides_only_the_store() {
    let folder = Folder::with("a/b a.c store/assize.db stores nested/.git/HEAD nested/x");
    folder.write(".gitignore", "*");
    fs::hard_link(folder.at("store/assize.db"), folder.at("alias")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(folder.at("socket")).unwrap();
    assert_eq!(folder.paths(""), ".gitignore a.c a/b nested/x socket stores");
    let kind = |path| folder.freeze("").manifest.get(path).unwrap().kind;
    assert_eq!(["nested/x", "socket"].map(kind), [FileKind::File, FileKind::Special]);
    let tree = folder.open("").unwrap();
    assert_eq!(["a", "a/b", "a.", "store"].map(|t| tree.contains(t)), [true, true, false, false]);
}

#[test]
fn a_store_hides_only_its_own_files_in_a_shared_folder() {
    let own = "assize.db assize.db-wal assize.db-shm .assize-a1B2c3 .assize-a1B2c3-journal \
        locks/store.lock locks/migration.lock locks/ID.2.lock work/ID/a1/package.json \
        backups/partial backups/schema-2-0123456789abcdef.db backups/replaced-17/assize.db \
        .assize-restoring/partial .assize-restoring/assize.db .assize-restoring/locks/store.lock \
        STORE/signing.key STORE/work/ID/a1/x";
    let users = ".assize-a1B2c4/x .assize-settings STORE/x assize.db.js backups/replaced-17/x \
        backups/run.sh backups/schema-old.db locks/yarn.lock package.json restoring/x \
        work/app/package.json work/x";
    let in_store = |paths: &str| {
        let paths = paths.replace("ID", "01a2b18d-1b80-7639-90f7-07190751371a");
        let paths = paths.replace("STORE", &"5f".repeat(16));
        let mut paths: Vec<_> = paths.split(' ').map(|path| format!("store/{path}")).collect();
        paths.sort();
        paths.join(" ")
    };
    for folder in [Folder::with(&in_store(users)), Folder::committed(&in_store(users))] {
        in_store(own).split(' ').for_each(|path| folder.write(path, ""));
        folder.write("store/signing.key", "a".repeat(64) + "\n");
        assert_eq!(folder.paths(""), in_store(users));
        assert!(!folder.freeze("").dirty);
        folder.write("store/signing.key", "another program's key");
        assert!(folder.paths("").contains("store/signing.key"));
    }
}

#[test]
fn a_database_behind_a_link_is_left_out_with_its_log() {
    let folder = Folder::with("data/real data/real-wal data/real-shm data/x store/y");
    symlink("../data/real", folder.at("store/assize.db")).unwrap();
    assert_eq!(folder.paths(""), "data/x store/y");
}

#[test]
fn ignore_rules_hide_only_untracked_files() {
    let folder = Folder::committed("out/kept kept.log gone");
    folder.write(".gitignore", "out\n*.log\n");
    folder.write(".git/info/exclude", "private");
    folder.write(".git/users", "mine");
    folder.git("config core.excludesFile .git/users");
    for path in ["out/new", "out/deep/x", "new/a.log", "new/a", "new/b/b.log", "private", "mine"] {
        folder.write(path, "");
    }
    fs::remove_file(folder.at("gone")).unwrap();
    assert_eq!(folder.paths(""), ".gitignore kept.log mine new/a out/kept");
    assert_eq!([folder.paths("new"), folder.paths("out")], ["a", "kept"]);
    assert_eq!((&*folder.paths("out/deep"), folder.freeze("out/deep").commit), ("x", None));
}

#[test]
fn no_file_is_passed_over_in_silence() {
    let folder = Folder::committed("a/x b/y store/assize.db");
    assert_eq!(folder.paths("@HEAD"), "a/x b/y store/assize.db");
    assert!(
        folder.refusal("").contains("store/assize.db, which has the name of one of the store's")
    );
    folder.git("rm -r store");
    folder.git("update-index --skip-worktree b/y");
    folder.write("c/.git", "");
    folder.write("c/seen", "");
    folder.git("init nested");
    folder.write("nested/x", "");
    assert_eq!(folder.paths(""), "a/x b/y c/seen nested");
    folder.git("sparse-checkout set a");
    assert!(folder.refusal("").contains("b/y, which is not checked out"));
    assert_eq!(folder.paths("a"), "x");
}

#[test]
fn a_clean_workspace_equals_its_commit() {
    for format in ["sha1", "sha256"] {
        let folder = Folder::with("a [s]/t/run [s]/é");
        folder.git(&format!("init --object-format={format}"));
        assert_eq!((folder.freeze("").commit, folder.freeze("").dirty), (None, true));
        folder.write("big\n", vec![7; 200_000]);
        folder.make_executable("[s]/t/run");
        symlink("nowhere", folder.at("link")).unwrap();
        folder.commit();
        fs::create_dir(folder.at("module")).unwrap();
        let id = folder.git("rev-parse HEAD");
        folder.git(&format!("update-index --add --cacheinfo 160000,{id},module"));
        folder.git("commit -m module");
        for path in ["", "[s]", "[s]/t"] {
            let workspace = folder.freeze(path);
            let commit = folder.freeze(&format!("{path}@HEAD"));
            assert_eq!(workspace.manifest, commit.manifest);
            assert_eq!((workspace.commit, workspace.dirty), (commit.commit, false));
        }
        let whole = folder.freeze("").manifest;
        assert_eq!(whole.get("big\n").unwrap().digest, Digest::of(&vec![7; 200_000]));
        folder.git("worktree add --detach linked");
        assert_eq!(folder.paths("linked"), folder.paths("linked@HEAD"));
        folder.git("clone --bare . bare");
        assert_eq!(folder.paths("bare@HEAD"), folder.paths("linked"));
        assert!(folder.refusal("bare").contains("bare repository"));
    }
}

#[test]
fn each_file_is_read_from_its_own_folder() {
    // Some names begin like others, and the deepest folders push the upper ones out of the reader.
    let folders = ["", "a/", "a-b/", "aa/", "a/a/", "a/a.b/", "a/b/c/d/e/f/g/", "a/b/c/", "a/b/d/"];
    let files = folders.map(|folder| format!("{folder}0 {folder}z")).join(" ");
    let manifest = Folder::with(&files).freeze("").manifest;
    assert_eq!(manifest.rows().len(), 2 * folders.len());
    for row in manifest.rows() {
        assert_eq!(row.digest, Digest::of(row.path.as_bytes()), "{}", row.path);
    }
}

#[test]
fn a_trees_id_is_the_one_that_git_gives() {
    for format in ["sha1", "sha256"] {
        // As a folder, `a` sorts between these two files.
        let folder = Folder::with("a.b a/b/c a/b.c a/run a0 é/x");
        folder.make_executable("a/run");
        symlink("nowhere", folder.at("link")).unwrap();
        folder.git(&format!("init --object-format={format}"));
        folder.commit();
        for path in ["", "a"] {
            let Listed::Commit(mut commit) = folder.open(&format!("{path}@HEAD")).unwrap().0 else {
                unreachable!()
            };
            let id = folder.git(&format!("rev-parse HEAD:{path}"));
            assert!(tree_id::is_tree(&commit.objects, &id));
            commit.objects.pop_last();
            assert!(!tree_id::is_tree(&commit.objects, &id));
        }
    }
}

#[test]
fn a_folder_whose_name_is_not_utf_8_is_compared_with_its_own_tree() {
    let folder = Folder::with("\u{fffd}/x");
    let odd = folder.0.path().join(as_path(b"\xff"));
    fs::create_dir(&odd).unwrap();
    fs::write(odd.join("x"), "old").unwrap();
    folder.git("init");
    folder.commit();
    fs::copy(folder.at("\u{fffd}/x"), odd.join("x")).unwrap();
    folder.git("add --all");
    let tree = Tree::open(&odd, &Source::Workspace, &folder.at("store")).unwrap();
    assert!(digest(tree, Keep::No).unwrap().dirty);
}

#[test]
fn what_is_only_staged_is_not_dirty() {
    let folder = Folder::committed("a z");
    folder.write("a", "staged");
    folder.git("add a");
    folder.write("a", "a");
    assert!(!folder.freeze("").dirty);
}

#[test]
fn any_difference_from_head_is_dirty() {
    let changes: [fn(&Folder); 5] = [
        |folder| folder.write("a", "b"),
        |folder| folder.write("new", ""),
        |folder| folder.make_executable("a"),
        |folder| fs::remove_file(folder.at("a")).unwrap(),
        |folder| fs::rename(folder.at("a"), folder.at("b")).unwrap(),
    ];
    for change in changes {
        let folder = Folder::committed("a z");
        change(&folder);
        assert!(folder.freeze("").dirty);
        folder.git("add --all");
        assert!(folder.freeze("").dirty);
    }
}

#[test]
fn a_folder_that_became_a_symlink_is_not_followed() {
    let folder = Folder::committed("d/x");
    let outside = Folder::with("x");
    let listed_before = folder.open("").unwrap();
    fs::remove_dir_all(folder.at("d")).unwrap();
    symlink(outside.at(""), folder.at("d")).unwrap();
    assert_eq!(folder.paths(""), "d");
    assert!(matches!(digest(listed_before, Keep::No), Err(FreezeError::Changing(_))));
}

#[test]
fn a_listed_file_is_frozen_as_what_it_has_become() {
    let folder = Folder::with("link socket target");
    let listed_before = folder.open("").unwrap();
    fs::remove_file(folder.at("link")).unwrap();
    symlink("target", folder.at("link")).unwrap();
    fs::remove_file(folder.at("socket")).unwrap();
    UnixListener::bind(folder.at("socket")).unwrap();
    let frozen = digest(listed_before, Keep::No).unwrap();
    let kinds: Vec<_> = frozen.manifest.rows().iter().map(|row| row.kind).collect();
    assert_eq!(kinds, [FileKind::Symlink, FileKind::Special, FileKind::File]);
}

#[test]
fn a_file_that_changes_is_retried_then_refused() {
    for (changes, size) in [(2, Some(12)), (9, None)] {
        let folder = Folder::with("a");
        let tries = AtomicUsize::new(0);
        // `keep` is asked between the two looks at the file.
        let keep = |_: &str| {
            let done = tries.fetch_add(1, Ordering::Relaxed);
            if done < changes {
                folder.write("a", "x".repeat(11 + done));
            }
            Keep::No
        };
        let frozen = folder.open("").unwrap().freeze(&keep, &|_, _| Ok(()), &|_| ());
        assert_eq!(frozen.ok().map(|frozen| frozen.manifest.rows()[0].size), size);
    }
}

#[test]
fn the_repository_runs_nothing_and_replaces_nothing() {
    let folder = Folder::committed("a b");
    let original = folder.freeze("@HEAD").manifest;
    folder.git(&format!("replace {}", folder.git("rev-parse HEAD:a HEAD:b").replace('\n', " ")));
    folder.write(".git/program", format!("#!/bin/sh\ntouch '{}'\n", folder.at("ran").display()));
    folder.make_executable(".git/program");
    folder.write(".git/info/attributes", "* filter=f");
    let program = folder.at(".git/program");
    folder.git("config extensions.partialClone origin");
    folder.git("config remote.origin.url .");
    let keys = "core.fsmonitor core.pager filter.f.clean filter.f.smudge remote.origin.uploadpack";
    for key in keys.split(' ') {
        folder.git(&format!("config {key} {}", program.display()));
    }
    folder.write("a", "a");
    assert_eq!(folder.freeze("").manifest, original);
    assert_eq!(folder.freeze("@HEAD").manifest, original);
    let id = folder.git("rev-parse HEAD:b");
    fs::remove_file(folder.at(&format!(".git/objects/{}/{}", &id[..2], &id[2..]))).unwrap();
    assert!(folder.refusal("@HEAD").contains("of b is missing"));
    assert!(!folder.at("ran").exists());
}

#[test]
fn mistakes_are_refused_by_kind() {
    let folder = Folder::committed("a");
    folder.write("store/inner/x", "");
    folder.write("broken/.git/config", "");
    folder.write("new/x", "");
    for (subject, kind) in [
        ("absent", "NotFound"),
        ("a", "Invalid"),
        ("store", "Invalid"),
        ("store/inner", "Invalid"),
        (".git/refs", "Invalid"),
        ("@--all", "Invalid"),
        ("@absent", "NotFound"),
        ("@HEAD:a", "NotFound"),
        ("@HEAD..HEAD", "NotFound"),
        ("new@HEAD", "NotFound"),
        ("broken", "Git"),
        ("broken@HEAD", "Git"),
    ] {
        let refusal = folder.refusal(subject);
        assert!(refusal.starts_with(kind), "{subject}: {refusal}");
    }
    folder.write(".git/HEAD", "1".repeat(40));
    assert!(folder.refusal("").starts_with("Git"));
}

#[test]
fn unsafe_trees_are_refused() {
    let folder = Folder::committed("a");
    let id = folder.git("rev-parse HEAD:a");
    let id: Vec<_> = (0..20).map(|n| u8::from_str_radix(&id[2 * n..][..2], 16).unwrap()).collect();
    for names in ["..", ".git", "a a", "a a/b"] {
        let entry = |name| [format!("100644 {name}\0").as_bytes(), &id].concat();
        folder.write("tree", names.split(' ').flat_map(entry).collect::<Vec<_>>());
        let tree = folder.git("hash-object -w -t tree --literally tree");
        let commit = folder.git(&format!("commit-tree -m test {tree}"));
        assert!(folder.refusal(&format!("@{commit}")).starts_with("Invalid"), "{names}");
    }
}

#[test]
fn keeping_has_limits() {
    let folder = Folder::with("ab abc");
    let kept = digest(folder.open("").unwrap(), Keep::IfWithin(2)).unwrap().kept;
    assert_eq!(kept.rows().iter().map(|row| &row.path).collect::<Vec<_>>(), ["ab"]);
    fs::File::create(folder.at("huge")).unwrap().set_len(limits::KEPT_FILE as u64 + 1).unwrap();
    assert!(matches!(digest(folder.open("").unwrap(), Keep::Always), Err(FreezeError::Limit(_))));
}

#[test]
fn an_unpacked_tree_freezes_to_the_same_manifest() {
    let folder = Folder::with("a/run b");
    let copy = Folder::with("outside/x");
    folder.make_executable("a/run");
    symlink(copy.at("outside"), folder.at("link")).unwrap();
    if cfg!(target_os = "linux") {
        fs::write(folder.at("").join(as_path(b"odd\xff")), "").unwrap();
    }
    let blobs = Mutex::new(HashMap::new());
    let sink = |digest, bytes| {
        blobs.lock().unwrap().insert(digest, bytes);
        Ok(())
    };
    let frozen = folder.open("").unwrap().freeze(&|_| Keep::Always, &sink, &|_| ()).unwrap();
    let read = |digest: &Digest| Ok(blobs.lock().unwrap()[digest].clone());
    unpack(&frozen.kept, &read, &copy.at("tree")).unwrap();
    assert_eq!(copy.freeze("tree").manifest, frozen.manifest);

    let mut rows = frozen.manifest.rows().to_vec();
    rows.push(FileRow { path: "link/through".into(), ..rows[0].clone() });
    assert!(unpack(&Manifest::new(rows), &read, &copy.at("second")).is_err());
    assert_eq!(copy.paths("outside"), "x");
}
