"""Assessments under seeded faults, and the planted bugs which show that they can fail."""

import itertools
import os
import unittest
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack

from engines import Engine, OnPostgres, OnSqlite
from trial import Setup, Trial

SEED = os.environ.get("ASSIZE_SEED", "1")
# Those that leave the runner alive. A tenth as many kills come on top.
FAULTS = int(os.environ.get("ASSIZE_LIVE_FAULTS", "60"))
# A planted bug that so many faults do not show has gone unnoticed.
TRIES = 100


def trials(engine: Engine, setup: Setup, faults: int) -> Iterator[Trial]:
    """As many as it takes to meet `faults`."""
    numbers = itertools.count()
    while faults > 0:
        seed = f"{SEED} {engine.name} {setup} {next(numbers)}"
        with ExitStack() as stack:
            trial = Trial(stack, engine, seed, setup)
            try:
                trial.run(faults)
            except TimeoutError as error:
                raise AssertionError(f"ASSIZE_SEED={SEED}\n{trial.log.read_text()}") from error
            faults -= trial.score()
            yield trial


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))


class Seeded(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        stack = ExitStack()
        cls.addClassCleanup(stack.close)
        cls.sqlite = OnSqlite(stack)
        cls.postgres = OnPostgres(stack)

    def endure(self, engine: Engine, setup: Setup, faults: int) -> None:
        struck: Counter[str] = Counter()
        counts: Counter[str] = Counter()
        broken = []
        first_log = ""
        for trial in trials(engine, setup, faults):
            if trial.broken:
                broken += trial.broken
                first_log = first_log or trial.log.read_text()
            struck += trial.struck
            counts += trial.counts()
        print(f"\n  {struck.total()} faults: {listed(struck)}\n  {listed(counts)}", flush=True)
        if broken:
            self.fail("\n".join([f"ASSIZE_SEED={SEED}", *broken, "The first such run:", first_log]))

    def notice(self, engine: Engine, setup: Setup, complaint: str) -> None:
        for trial in trials(engine, setup, TRIES):
            if any(complaint in broken for broken in trial.broken):
                return
        self.fail(f"ASSIZE_SEED={SEED}: no run said that a role {complaint}")

    def test_no_role_starts_twice_on_sqlite(self) -> None:
        self.endure(self.sqlite, Setup(), FAULTS * 3 // 10)

    def test_no_role_starts_twice_on_postgres(self) -> None:
        self.endure(self.postgres, Setup(), FAULTS - FAULTS * 3 // 10)

    def test_a_kept_result_outlives_kills_on_sqlite(self) -> None:
        self.endure(self.sqlite, Setup(kills=0.4), FAULTS // 20)

    def test_a_kept_result_outlives_kills_on_postgres(self) -> None:
        self.endure(self.postgres, Setup(kills=0.4), FAULTS // 20)

    def test_a_runner_with_no_patience_is_noticed(self) -> None:
        self.notice(self.postgres, Setup(has_no_patience=True), "started again with no kill")

    def test_the_loss_of_kept_files_is_noticed(self) -> None:
        setup = Setup(kills=0.4, loses_kept_files=True)
        self.notice(self.sqlite, setup, "ran again though its result was kept")
