//! Text that would be markup, and an export as its user gets it.

use super::Sandbox;

pub(crate) const HOSTILE: &str =
    "<script>x</script> [a](https://b.example) `` {0} \u{1b}[2J\u{202e}";

pub(crate) fn export(sandbox: &Sandbox, format: &str) -> String {
    sandbox.ok(&["export", "latest", "--format", format, "-o", "out"]);
    let printed = sandbox.run(&["export", "latest", "--format", format], "").stdout;
    let text = sandbox.read("out");
    assert_eq!(text.as_bytes(), printed);
    assert!(!text.contains(['\u{1b}', '\u{202e}']), "{text}");
    text
}
