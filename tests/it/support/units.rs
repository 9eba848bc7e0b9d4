//! A role that works on one file at a time, and notes which files it was given.

use std::fs;

use serde_json::Value;

use super::scene::Scene;

/// Sets `$task` and `$files`, and defines `list`, which joins lines with commas.
pub(crate) const READ_TASK: &str = r#"task=$(cat)
files=$(echo "$task" | sed 's/.*"files":\[\([^]]*\)\].*/\1/' | tr -d '"' | tr , ' ')
list() { paste -sd, -; }"#;

/// Prints SARIF with a result for each of its files that holds `eval`.
pub(crate) const SCAN: &str = r#"result='{"ruleId":"eval","level":"error","message":{"text":"m"},"locations":[{"physicalLocation":{"artifactLocation":{"uri":"&"}}}]}'
results=$(grep -l eval $files | sed "s|.*|$result|" | list)
echo '{"version":"2.1.0","runs":[{"tool":{"driver":{"name":"t"}},"results":['"$results"']}]}'"#;

/// Four Python files, of which `d.py` has a flaw, and a role `w` that runs `first` and then scans.
pub(crate) fn scanned(keys: &str, first: &str) -> Scene {
    let role = "[[role]]\nid = 'w'\ncommand = ['./w.sh']\noutput = 'sarif'\nenv = ['HERE']\n\
                write = ['.']\neach = ['*.py']";
    let scene = Scene::new(&[format!("{role}\n{keys}\n")]);
    for name in ["a", "b", "c"] {
        scene.write(&format!("subject/{name}.py"), format!("{name} = 1\n"));
    }
    scene.write("subject/d.py", "eval(x)\n");
    scene.script("w.sh", &format!("{READ_TASK}\necho $files >> \"$HERE/runs\"\n{first}\n{SCAN}"));
    scene
}

/// The files of each run since the last call, in order of their names.
pub(crate) fn runs(scene: &Scene) -> Vec<String> {
    let mut runs: Vec<_> = scene.read("runs").lines().map(String::from).collect();
    let _ = fs::remove_file(scene.path("runs"));
    runs.sort();
    runs
}

/// A role's total, done and reused units.
pub(crate) fn units(view: &Value, role: &str) -> [u64; 3] {
    let role = view["roles"].as_array().unwrap().iter().find(|it| it["id"] == role).unwrap();
    ["total", "done", "reused"].map(|count| role["units"][count].as_u64().unwrap())
}
