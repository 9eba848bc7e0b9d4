"""Writes projects, and assesses them."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def write(root: Path, files: Mapping[str, str | Json]) -> None:
    for name, body in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(body if isinstance(body, str) else json.dumps(body, indent=1))


@dataclass
class Assize:
    binary: Path
    store: Path

    def call(self, *args: str | Path) -> Json:
        command = [self.binary, "--store", self.store, "--json", *args]
        reply = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
        assert reply["ok"], reply
        return reply["value"]

    def assess(self, root: Path, policy: str) -> tuple[str, list[Json]]:
        """The verdict and the findings."""
        view = self.call("assess", root, "--policy", f"security/{policy}")
        return view["verdict"], self.call("findings", view["id"])["findings"]
