"""A package exports every file of a tree: `entry-not-in-files` must name those that npm omits."""

import json
import subprocess
from pathlib import Path
from random import Random

from support import Assize, write

FOLDERS = ["", "dist/", "dist/sub/", "dist/sub/deep/", "dist-old/", "lib/", "lib/dist/", ".cfg/"]
NAMES = ["a.js", "b.d.ts", "B.test.js", ".env"]
TREE = [folder + name for folder in FOLDERS for name in NAMES]
TREE += ["README.md", "LICENSE", "yarn.lock", "dist/README.md", "dist/a.orig", "dist/.npmrc"]

FOLDER_PATTERNS = ["dist", "dist", "dist/sub", "lib", "sub", "Dist", "dist*", "d?st", "*", "**"]
FOLDER_PATTERNS += ["{dist,lib}", "dist/**", "dist/*", "**/sub", "{lib,dist/{sub,x}}", ".cfg"]
NAME_PATTERNS = ["*", "**", "*.js", "**/*.js", "**/*", "*.{js,ts}", "[ab].*", "[!a]*", "a.js", ".*"]


def entry(random: Random) -> str:
    folder, name = random.choice(FOLDER_PATTERNS), random.choice(NAME_PATTERNS)
    body = random.choice([folder, f"{folder}/", f"{folder}/{name}", name, random.choice(TREE)])
    if set(body) <= set("*/"):
        return entry(random)  # `files-broad` is reported instead.
    return random.choice(["", "", "!"]) + random.choice(["", "", "", "./", "/"]) + body


def compare(assize: Assize, folder: Path, seeds: range) -> list[str]:
    lists = {}
    for seed in seeds:
        random = Random(seed)
        lists[seed] = [entry(random) for _ in range(random.randint(1, 5))]
        exports = {f"./{number}": f"./{path}" for number, path in enumerate(TREE)}
        manifest = {
            "name": f"p{seed}",
            "version": "1.0.0",
            "files": lists[seed],
            "exports": exports,
        }
        write(folder / f"built{seed}", {"package.json": manifest, **dict.fromkeys(TREE, "")})
        write(folder / f"source{seed}", {"package.json": manifest})

    command = ["npm", "pack", "--dry-run", "--json", "--offline", "--ignore-scripts", "--silent"]
    command += ["--cache", "cache", *(f"./built{seed}" for seed in seeds)]
    packs = json.loads(subprocess.check_output(command, cwd=folder))
    faults, shipped = [], 0
    for seed, pack in zip(seeds, packs, strict=True):
        omitted = set(TREE) - {file["path"] for file in pack["files"]}
        shipped += len(TREE) - len(omitted)
        _, findings = assize.assess(folder / f"source{seed}", "npm-publish-surface")
        named = {finding["message"].split("`")[3] for finding in findings}
        if named != omitted:
            missed, wrong = sorted(omitted - named), sorted(named - omitted)
            faults.append(
                f"npm, seed {seed}, {lists[seed]}: missed {missed}, wrongly named {wrong}"
            )
    print(f"npm: {len(seeds)} lists, {len(seeds) * len(TREE)} paths, of which {shipped} ship")
    return faults
