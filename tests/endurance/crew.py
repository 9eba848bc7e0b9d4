"""Cues the processes of role.py, and reads what they really did."""

import json
import os
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from support import Json, until


class Note(NamedTuple):
    event: str
    role: str
    # One process of the role.
    worker: str
    # How many runners came before the one that started it.
    runner: int
    detail: str


class Crew:
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self.folder = folder
        self.cued: Counter[str] = Counter()
        self.roles = 0
        folder.mkdir()
        (folder / "notes").touch()
        stack.callback(self.dismiss)

    def role(self, name: str, **settings: str | int) -> Json:
        script = Path(__file__).with_name("role.py")
        command = [sys.executable, "-IS", str(script), str(self.folder), name]
        places = {"read": [str(script)], "write": [str(self.folder)], "env": ["RUNNER_NUMBER"]}
        # A confined role records through its runner, and any other opens the store itself.
        self.roles += 1
        return {"command": command, **places, "sandbox": self.roles % 3 != 0, **settings}

    def notes(self, event: str | None = None) -> list[Note]:
        whole_lines = (self.folder / "notes").read_text().split("\n")[:-1]
        notes = [Note(*json.loads(line)) for line in whole_lines]
        return [note for note in notes if event in (None, note.event)]

    def idle(self, runner: int = 0) -> list[str]:
        """The workers of that runner that wait for a cue."""
        notes = [note for note in self.notes() if note.runner == runner]
        finished = {note.worker for note in notes if note.event == "finished"}
        # A worker notes its start, and then how each cue ended.
        noted = Counter(note.worker for note in notes if note.event != "waited")
        return sorted(it for it in noted if noted[it] > self.cued[it] and it not in finished)

    def await_worker(self) -> str:
        return until(self.idle, "a role to wait for its cue")[0]

    def cue(self, worker: str, cue: str) -> None:
        self.cued[worker] += 1
        # Opened for reading too, it takes the cue even if the worker is gone.
        with open(os.open(self.folder / f"{worker}.cues", os.O_RDWR), "w") as pipe:
            pipe.write(cue + "\n")

    def dismiss(self) -> None:
        for pipe in self.folder.glob("*.cues"):
            self.cue(pipe.stem, "leave")
