//! A store in a folder of the subject that has other uses too.

use std::fs;

use crate::support::{
    commands::words,
    project,
    scene::{Scene, outside},
    subjects::{CLEAN, SCRIPT, with_workflow},
};

#[test]
fn the_files_beside_a_store_are_assessed() {
    for folder in ["tools", "tools/work/app", "tools/backups", "tools/locks"] {
        let sandbox = with_workflow(CLEAN);
        sandbox.write(&format!("repo/{folder}/package.json"), SCRIPT);
        sandbox.exits(1, &words("assess repo --store repo/tools"));
    }
}

#[test]
fn nothing_that_a_store_makes_is_part_of_the_subject() {
    let mut scene = Scene::new(&[outside("a", "lease = '1h'")]);
    let users =
        ["tools/work/x", "tools/backups/schema-old.db", "tools/locks/x.lock", "tools/restoring/x"];
    users.iter().for_each(|path| scene.write(&format!("subject/{path}"), "mine"));
    let start = words("start subject --config assize.toml");
    let subject = scene.ok(&start)["subject"].take();
    assert_eq!(subject["files"], 5);

    // An old store is migrated, with backups, and then replaced.
    scene.1 = "subject/tools".into();
    let old = fs::read(project("tests/fixtures/stores/v1/assize.db")).unwrap();
    scene.write("subject/tools/assize.db", old);
    scene.ok(&words("store backup -o copy.db"));
    scene.ok(&words("store restore copy.db"));
    scene.ok(&words("key generate"));
    scene.ok(&start);
    scene.claim("a", "a-fence-that-is-secret");
    assert_eq!(scene.ok(&start)["subject"], subject);

    scene.ok(&words("resume latest --no-run --skip a"));
    scene.exits(3, &words("run latest"));
    scene.ok(&words("export latest --format bundle -o subject/tools/bundle"));
    scene.ok(&words("verify subject/tools/bundle --subject subject"));
    fs::rename(scene.path("subject/tools/bundle"), scene.path("bundle")).unwrap();
    scene.ok(&words("verify latest --subject subject"));
    scene.ok(&words("store prune --before 2999-01-01"));
    assert_eq!(users.map(|path| scene.read(&format!("subject/{path}"))), ["mine"; 4]);

    scene.write("subject/tools/work/added", "");
    scene.exits(1, &words("verify latest --subject subject"));
    scene.exits(1, &words("verify bundle --subject subject"));
}
