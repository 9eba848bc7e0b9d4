"""pnpm locks a workspace, which is then edited: the policy must fail when a frozen install does."""

import copy
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import local_edits
import registry
import workspaces
from support import Assize, write

EDITS = 4
OUTDATED = ("_OUTDATED_LOCKFILE", "_LOCKFILE_CONFIG_MISMATCH", "_NO_IMPORTER", "not up to date")


class Pnpm:
    """Knows no registry but the local one, and no settings of this machine."""

    def __init__(self, binary: Path, home: Path, url: str) -> None:
        home.mkdir()
        self.binary = binary
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "CI": "true"}
        self.env |= {"npm_config_registry": url, "pnpm_config_registry": url}
        self.version = self.run(home, "--version").stdout.strip()

    def run(self, root: Path, *args: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.binary, *args],
            cwd=root,
            env=self.env,
            text=True,
            check=False,
            timeout=120,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def install(self, root: Path, mode: str) -> subprocess.CompletedProcess[str]:
        return self.run(root, "install", mode, "--lockfile-only", "--ignore-scripts")


Files = dict[str, Any]


def projects(version: str, seeds: range) -> Iterator[tuple[str, Files, list[tuple[str, Files]]]]:
    """Each workspace's name and files, and its edited copies with what was done to them."""
    for seed in seeds:
        random = Random(seed)
        locked = workspaces.generate(random, version)
        copies = [copy.deepcopy(locked) for _ in range(EDITS)]
        yield f"seed {seed}", locked, [(workspaces.edit(random, files), files) for files in copies]
    for with_tools in [False] if version.startswith("10.") else [False, True]:
        locked = local_edits.generate(version, with_tools=with_tools)
        yield "local edits", locked, list(local_edits.edited(locked, with_tools=with_tools))


def compare(assize: Assize, binary: Path, folder: Path, seeds: range) -> list[str]:
    faults, counts = [], Counter[str]()
    with registry.serve(folder / "registry") as url:
        pnpm = Pnpm(binary, folder / "home", url)
        for number, (name, locked, edits) in enumerate(projects(pnpm.version, seeds)):
            root = folder / str(number)
            write(root, locked)
            done = pnpm.install(root, "--no-frozen-lockfile")
            assert done.returncode == 0, f"{name}: {done.stdout}"
            lockfile = (root / "pnpm-lock.yaml").read_text()

            for edit, files in [("no edit", locked), *edits]:
                shutil.rmtree(root)
                write(root, {**files, "pnpm-lock.yaml": lockfile})
                verdict, findings = assize.assess(root, "pnpm-lockfile-integrity")
                done = pnpm.install(root, "--frozen-lockfile")
                outdated = any(code in done.stdout for code in OUTDATED)
                expected = "FAILED" if outdated else "an error" if done.returncode else "SATISFIED"
                # pnpm 12 locks a peer that is also an ignored optional dependency, then objects.
                if outdated and files is locked and "ignoredOptionalDependencies" in str(locked):
                    print(f"pnpm {pnpm.version}, {name}: skipped, as pnpm refuses its own lockfile")
                    break
                counts[expected] += 1
                if verdict != expected:
                    messages = [finding["message"] for finding in findings]
                    case = f"pnpm {pnpm.version}, {name}, {edit}"
                    faults.append(f"{case}: {verdict} {messages}, but pnpm says\n{done.stdout}")
    print(f"pnpm {pnpm.version}: {counts.total()} installs, {counts['FAILED']} outdated")
    return faults
