"""One workspace with links, folders, plugins and a patch, and every kind of edit to those."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

ROOT, WORKSPACE = "package.json", "pnpm-workspace.yaml"
APP, LIB, SHARED = (f"packages/{name}/package.json" for name in ("app", "lib", "shared"))
FOLDER, NESTED = "vendor/folder/package.json", "vendor/nested/package.json"
PATCH, PNPMFILE = "patches/elk.patch", ".pnpmfile.cjs"
DIFF = """diff --git a/a b/a
new file mode 100644
--- /dev/null
+++ b/a
@@ -0,0 +1 @@
+{}
"""

# A file, the keys that lead to a value in it, and the new value. None removes the old one.
EDITS: list[tuple[str, list[str], Any]] = [
    (LIB, ["version"], "1.1.0"),
    (LIB, ["version"], "2.0.0"),
    (LIB, ["name"], "other"),
    (LIB, [], None),
    (SHARED, ["version"], "2.0.0"),
    (APP, ["publishConfig", "linkDirectory"], False),
    (FOLDER, ["dependencies", "bee"], "1"),
    (FOLDER, ["dependencies", "ant"], "1"),
    (FOLDER, ["dependencies", "ant"], "2"),
    (FOLDER, ["dependencies", "ant"], "npm:bee@1"),
    (FOLDER, ["dependencies", "ant"], None),
    (FOLDER, ["dependencies", "nested"], "file:../../packages/lib"),
    (FOLDER, ["devDependencies"], {"bee": "1"}),
    (FOLDER, ["optionalDependencies"], {"ant": "1"}),
    (FOLDER, ["peerDependencies", "dog"], ">=1"),
    (FOLDER, ["peerDependenciesMeta"], {"dog": {"optional": True}}),
    (FOLDER, [], None),
    (NESTED, ["dependencies"], {"bee": "1"}),
    (WORKSPACE, ["packageExtensions", "folder", "dependencies", "elk"], "^1.0.0"),
    (WORKSPACE, ["peersSuffixMaxLength"], 10),
    (PATCH, [], DIFF.format("two")),
    (PNPMFILE, [], "module.exports = {hooks: {readPackage: (it) => it}} // edited"),
    (PNPMFILE, [], None),
]
# Before pnpm 11, the lockfile has neither pnpm itself nor its plugins.
TOOL_EDITS: list[tuple[str, list[str], Any]] = [
    (WORKSPACE, ["configDependencies", "dog"], "2.0.0"),
    (WORKSPACE, ["configDependencies", "ant"], "1.0.0"),
    (WORKSPACE, ["configDependencies"], None),
    (WORKSPACE, ["pmOnFail"], None),
]


def generate(version: str, *, with_tools: bool) -> dict[str, Any]:
    extension = {"dependencies": {"elk": "1"}, "peerDependenciesMeta": {"cat": {"optional": True}}}
    files: dict[str, Any] = {
        ROOT: {
            "packageManager": f"pnpm@{version}",
            "dependencies": {"folder": "file:vendor/folder"},
        },
        WORKSPACE: {
            "packages": ["packages/*"],
            "packageExtensions": {"folder": extension},
            "patchedDependencies": {"elk": PATCH},
            "pmOnFail": "ignore",
        },
        APP: {
            "dependencies": {"alias": "workspace:lib@^1.0.0", "shared": "workspace:*"},
            "publishConfig": {"directory": "dist"},
        },
        LIB: {"name": "lib", "version": "1.0.0"},
        "packages/lib/index.js": "",
        SHARED: {"name": "shared", "version": "1.0.0"},
        FOLDER: {
            "name": "folder",
            "version": "1.0.0",
            "dependencies": {"ant": "^1.0.0", "nested": "file:../nested"},
            "peerDependencies": {"dog": "1"},
        },
        NESTED: {"name": "nested", "version": "1.0.0"},
        PATCH: DIFF.format("one"),
    }
    if with_tools:
        files[WORKSPACE]["configDependencies"] = {"dog": "1.0.0"}
    else:
        files[PNPMFILE] = "module.exports = {hooks: {readPackage: (it) => it}}"
    return files


def edited(locked: dict[str, Any], *, with_tools: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    for path, keys, value in TOOL_EDITS if with_tools else EDITS:
        holder = files = deepcopy(locked)
        *above, last = [path, *keys]
        for key in above:
            holder = holder[key]
        if value is None:
            del holder[last]
        else:
            holder[last] = value
        yield f"set {keys} of {path} to {value!r}", files
