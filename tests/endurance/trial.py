"""One assessment under seeded faults, and the promises that it broke."""

import json
import re
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from random import Random

import faults
from crew import Crew
from engines import Engine
from support import kill, project, scratch, until

ROLES = [f"role-{number}" for number in range(8)]
JOBS = "3"
# How often a fault meets a role that runs on, records or finishes.
MOMENTS = {"run": 1, "record": 5, "finish": 3}


@dataclass(frozen=True)
class Setup:
    # The share of the faults that are kills of the runner.
    kills: float = 0
    # The planted bugs.
    has_no_patience: bool = False
    loses_kept_files: bool = False


class Trial:
    def __init__(self, stack: ExitStack, engine: Engine, seed: str, setup: Setup) -> None:
        self.stack = stack
        self.engine = engine
        self.random = Random(seed)
        self.setup = setup
        self.assize = engine.new_store()
        folder = scratch(stack)
        self.log = folder / "log"
        self.crew = Crew(stack, folder / "crew")
        # Most steps of the clock are longer than the timeout.
        roles = {name: self.crew.role(name, timeout="10m") for name in ROLES}
        self.struck: Counter[str] = Counter()
        self.broken: list[str] = []
        # The numbers of the runners that were killed.
        self.killed: set[int] = set()
        # For each role whose result lay on disk at a kill, the first such runner.
        self.kept: dict[str, int] = {}
        self.number = -1
        self.has_given_up = False
        patience = ["--patience", "0s"] if setup.has_no_patience else []
        self.start_runner("assess", *project(folder, roles), *patience)

    def start_runner(self, *args: str | Path) -> None:
        self.number += 1
        assize = self.assize.having(RUNNER_NUMBER=str(self.number))
        self.runner = assize.spawn(self.stack, self.log, *args, "--jobs", JOBS)

    def score(self) -> int:
        """How many it has met of the faults that it is there for."""
        return self.struck["kill"] if self.setup.kills else self.struck.total()

    def run(self, enough: int) -> None:
        while worker := self.next_worker():
            if self.has_given_up or self.score() >= enough:
                self.crew.cue(worker, "finish")
            elif self.random.random() < self.setup.kills:
                self.kill_runner(worker)
            else:
                self.strike(worker)
        self.judge()

    def next_worker(self) -> str | None:
        """One that waits for a cue, or None at the end."""
        while True:
            until(lambda: self.crew.idle(self.number) or self.has_ended(), "a role or the end")
            if not self.has_ended():
                return self.random.choice(self.crew.idle(self.number))
            if self.runner.returncode == 0:
                return None
            errors = re.findall(r"^error.*", self.log.read_text(), re.MULTILINE)
            self.broken.append(f"a runner gave up, with code {self.runner.returncode}: {errors}")
            if self.has_given_up:
                return None
            # Another finishes the work, with no more faults, to show what has to be repeated.
            self.has_given_up = True
            self.start_runner("resume", "latest", "--force")

    def has_ended(self) -> bool:
        return self.runner.poll() is not None

    def strike(self, worker: str) -> None:
        name, fault = self.random.choice(list(faults.choices(self.engine).items()))
        # Only a role that acts brings a COMMIT about.
        moments = {k: v for k, v in MOMENTS.items() if k != "run" or "COMMIT" not in name}
        (moment,) = self.random.choices(list(moments), list(moments.values()))

        def act() -> None:
            if moment != "run":
                self.crew.cue(worker, moment)

        # A fault that may have come after the run's end is not counted.
        if fault(self.engine, self.random, act) and not self.has_ended():
            self.struck[name] += 1
        time.sleep(self.random.uniform(0, faults.REACTION))

    def kill_runner(self, worker: str) -> None:
        if self.random.random() < 0.5:
            self.crew.cue(worker, self.random.choice(["record", "finish"]))
            time.sleep(self.random.uniform(0, faults.REACTION))
            if self.has_ended():
                return
            kill(self.runner)
        else:
            # The result is then on disk and nowhere else.
            with self.engine.taking_no_commit():
                self.crew.cue(worker, "finish")
                until(lambda: worker.split(".")[0] in self.kept_roles(), "a result to be kept")
                kill(self.runner)
        self.struck["kill"] += 1
        self.killed.add(self.number)
        for role in self.kept_roles():
            self.kept.setdefault(role, self.number)
        if self.setup.loses_kept_files:
            for file in self.engine.kept_files():
                file.unlink()
        self.start_runner("resume", "latest")

    def kept_roles(self) -> list[str]:
        roles = []
        for file in self.engine.kept_files():
            try:
                # A result ends with its role's name, so a file that has this is whole.
                roles += re.findall(r'"(role-\d+)"}\n\Z', file.read_text("latin-1"))
            except FileNotFoundError:
                continue
        return roles

    def judge(self) -> None:
        self.judge_roles()
        self.judge_records()
        verdict = self.assize.call("status", "latest")["verdict"]
        if verdict != "SATISFIED":
            self.broken.append(f"the verdict is {verdict}")
        verified = self.assize.run("verify")
        if verified.returncode != 0:
            self.broken.append(f"the store does not verify: {verified.stdout}")

    def judge_roles(self) -> None:
        for role in ROLES:
            starts = [note.runner for note in self.crew.notes("started") if note.role == role]
            ends = [note.runner for note in self.crew.notes("finished") if note.role == role]
            if not ends:
                self.broken.append(f"{role} never finished")
            # Only a kill of its runner excuses a role's next start.
            if len(set(starts)) < len(starts) or set(sorted(starts)[:-1]) - self.killed:
                self.broken.append(f"{role} started again with no kill")
            if set(ends[:-1]) - self.killed:
                self.broken.append(f"{role} repeated a finished result")
            if role in self.kept and max(starts) > self.kept[role]:
                self.broken.append(f"{role} ran again though its result was kept")

    def judge_records(self) -> None:
        stored = Counter(json.loads(record)["id"] for record in self.engine.records())
        acknowledged = {note.detail for note in self.crew.notes("recorded")}
        for record in acknowledged | set(stored):
            if stored[record] != 1:
                self.broken.append(f"the record {record} is there {stored[record]} times")
        for note in self.crew.notes("refused"):
            if note.runner not in self.killed:
                self.broken.append(f"a record of {note.role} was refused: {note.detail[-200:]}")

    def counts(self) -> Counter[str]:
        counts = Counter(assessments=1, roles=len(ROLES), kept=len(self.kept))
        counts.update(note.event for note in self.crew.notes())
        counts["records that waited"] = counts.pop("waited", 0)
        counts["waits of a runner"] = self.log.read_text().count("waiting for the store")
        return counts
