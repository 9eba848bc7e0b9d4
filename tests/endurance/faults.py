"""The faults that leave the runner alive.

Each is given `act`, which cues a role, and calls it once: just before it strikes, or while it
lasts. It answers whether it struck anything.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random
from signal import Signals

from clock import DAY, HOUR, YEAR
from engines import Engine, OnPostgres
from postgres import FAST, IMMEDIATE
from proxy import Cut

Act = Callable[[], None]
Fault = Callable[[Engine, Random, Act], bool]

# Seconds. About as long as a role takes to record, or a runner to take its result.
REACTION = 0.06


def around(random: Random, act: Act, strike: Act) -> None:
    if random.random() < 0.3:
        strike()
        act()
    else:
        act()
        time.sleep(random.uniform(0, REACTION))
        strike()


def fill_disk(engine: Engine, random: Random, act: Act) -> bool:
    around(random, act, engine.disk.fill)
    time.sleep(random.uniform(REACTION, 3 * REACTION))
    engine.disk.free()
    return True


def step_clock(sign: int, engine: Engine, random: Random, act: Act) -> bool:
    clock = random.choice(engine.clocks)
    step = sign * random.choice([2, 30, HOUR, 8 * DAY, YEAR])
    around(random, act, lambda: clock.set(clock.offset + step))
    return True


def end_connections(engine: OnPostgres, random: Random, act: Act) -> bool:
    sql = f"""SELECT pg_terminate_backend(pid) FROM (
        SELECT pid FROM pg_stat_activity WHERE application_name = 'assize'
        ORDER BY md5(pid || '{random.random()}') LIMIT {random.choice(["1", "2", "ALL"])}
    ) AS chosen"""
    ended = []
    around(random, act, lambda: ended.extend(engine.server.query(sql)))
    return "t" in ended


def cut_commit(delay: float | None, engine: OnPostgres, _: Random, act: Act) -> bool:
    cut = Cut(delay)
    engine.proxy.cuts.append(cut)
    act()
    cut.made.wait(10 * REACTION)
    with suppress(ValueError):
        engine.proxy.cuts.remove(cut)
    return cut.made.is_set()


def restart(mode: Signals, engine: OnPostgres, random: Random, act: Act) -> bool:
    around(random, act, lambda: engine.server.stop(mode))
    engine.server.start()
    return True


def choices(engine: Engine) -> dict[str, Fault]:
    faults = {
        "clock forward": partial(step_clock, 1),
        "clock back": partial(step_clock, -1),
    }
    if engine.disk:
        faults["full disk"] = fill_disk
    if isinstance(engine, OnPostgres):
        faults |= {
            "ended connections": end_connections,
            "COMMIT lost": partial(cut_commit, None),
            "COMMIT unanswered": partial(cut_commit, 0),
            # It arrives after the caller has begun to look for it.
            "COMMIT late": partial(cut_commit, 3 * REACTION),
            "fast restart": partial(restart, FAST),
            "immediate restart": partial(restart, IMMEDIATE),
        }
    return faults
