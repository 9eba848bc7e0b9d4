"""Holds imports to the direction that `docs/architecture.md` gives.

Each list below runs from the bottom up. A part may use only itself and the parts of earlier layers.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
CRATES = ["kernel migrations", "analysis governance store", "recovery"]
FOLDERS = {
    "src": [
        "error",
        "text",
        "system",
        "certificate confine presets stored",
        "report",
        "handle",
        "effects roles",
        "config",
        "plan run",
        "audit",
        "ops",
        "client http mcp",
        "web",
        "serve",
        "cli",
    ],
    "recovery/src": ["error linux", "ledger", "audit", "upkeep"],
}
# What a pure crate may not name: I/O, a clock, or randomness.
PURE = ["kernel", "governance"]
IMPURE = re.compile(r"\b(std::(fs|net|process|env|thread)|tokio|SystemTime|Instant|getrandom)\b")
METHOD = re.compile(r"^    pub(?:\(\w+\))? (?:async )?fn (\w+)", re.MULTILINE)


def heights(layers: list[str]) -> dict[str, int]:
    return {part: height for height, layer in enumerate(layers) for part in layer.split()}


def code_of(file: Path) -> str:
    """Without comments and unit tests, which may name anything."""
    text = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
    return "" if file.stem == "tests" else re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE)


def paths(tree: str) -> Iterator[list[str]]:
    """The paths of a tree such as `a::{b, c::d}`."""
    prefixes: list[list[str]] = [[]]
    path: list[str] = []
    for token in re.findall(r"\w+|[{},]", tree + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token not in ",}":
            path.append(token)
            continue
        elif path:
            yield prefixes[-1] + path
        if token == "}":
            prefixes.pop()
        path = []


def homes(root: Path, parts: dict[str, int]) -> dict[str, str]:
    """The part from which the crate's root takes each name that it exports."""
    found = {part: part for part in parts}
    for tree in re.findall(r"^pub(?:\(crate\))? use ([^;]*);", code_of(root), re.MULTILINE):
        found |= {path[-1]: path[0] for path in paths(tree) if path[0] in parts}
    return found


def named_at_root(code: str, depth: int) -> Iterator[str]:
    """The first name of each path from the crate's root, in a module that lies `depth` below it."""
    to_root = ["super"] * depth
    trees = re.findall(r"\buse ([\w\s:,{}*]*);", code)
    trees += re.findall(r"\b(?:crate|super)(?:::\w+)+", code)
    for path in (path for tree in trees for path in paths(tree)):
        for start in (["crate"], to_root):
            if path[: len(start)] == start and len(path) > len(start):
                yield path[len(start)]


def folder_faults(folder: Path, parts: dict[str, int]) -> Iterator[str]:
    files = [file for file in sorted(folder.rglob("*.rs")) if file.stem not in ("lib", "main")]
    part_of = {file: file.relative_to(folder).parts[0].removesuffix(".rs") for file in files}
    home = homes(folder / "lib.rs", parts)
    # A method of `Assize` needs no import, so its calls are looked for too.
    methods = {
        name: part_of[file]
        for file in files
        for block in re.findall(r"^impl Assize \{.*?^\}", code_of(file), re.MULTILINE | re.DOTALL)
        for name in METHOD.findall(block)
    }
    for file, own in part_of.items():
        if own not in parts:
            yield f"{file}: `{own}` is in no layer"
            continue
        code = code_of(file)
        depth = len(file.relative_to(folder).parts) - (file.stem == "mod")
        used = {name: home[name] for name in named_at_root(code, depth) if name in home}
        receivers = "assize|this|self" if "impl Assize {" in code else "assize"
        for name in re.findall(rf"\b(?:{receivers})\s*\.(\w+)(?:::<.*?>)?\(", code):
            if name in methods and f"fn {name}(" not in code:
                used[name] = methods[name]
        for name, part in used.items():
            if part != own and parts[part] >= parts[own]:
                yield f"{file}: `{own}` uses `{name}` of `{part}`, which is not below it"


def crate_faults() -> Iterator[str]:
    height = heights(CRATES)
    for crate, own in height.items():
        for name in tomllib.loads((ROOT / crate / "Cargo.toml").read_text())["dependencies"]:
            if height.get(name.removeprefix("assize-"), -1) >= own:
                yield f"{crate} depends on {name}, which is not below it"
    for crate in PURE:
        for file in sorted((ROOT / crate / "src").rglob("*.rs")):
            if found := IMPURE.search(code_of(file)):
                yield f"{file}: a pure crate names `{found[0]}`"


def main() -> int:
    faults = list(crate_faults())
    for folder, layers in FOLDERS.items():
        faults += folder_faults(ROOT / folder, heights(layers))
    print("\n".join(faults) or "Imports point down.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
