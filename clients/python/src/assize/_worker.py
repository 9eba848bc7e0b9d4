"""Taking one attempt from its task to its contribution."""

from __future__ import annotations

import json
import math
import os
import secrets
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread, current_thread, main_thread

from ._attempt import Attempt, Channel
from ._call import Call, Connection
from ._connect import connect
from ._errors import AssizeError
from ._json import encode, members
from ._task import Contribution, Task, local_copy

Work = Callable[[Attempt], Contribution]

# Characters, which cannot fill the 4,096 bytes that a reason may have.
_LONGEST_REASON = 1000
_LONGEST_PAUSE_MS = 60_000


def run_command(work: Work) -> None:
    """Reads the task from standard input, and prints the contribution that `work` returns.

    All else that the process or its children print goes to standard error.
    """
    task = Task(**members(Task, json.load(sys.stdin.buffer)))
    with os.fdopen(os.dup(1), "wb") as output, _canceled_by_sigterm() as canceled:
        os.dup2(2, 1)
        channel = Channel(connect(), task.fence, canceled)
        output.write(_contribution(work, task, local_copy(task), channel))


def run_outside(
    work: Work,
    role: str,
    *,
    assessment: str | None = None,
    version: str | None = None,
    connection: Connection | None = None,
) -> bool:
    """Claims and does one attempt of an outside role. It gives False if there was none to claim.

    By default it looks in a store's latest assessment, or a server's oldest that is ready. After
    an exception or a cancellation, it gives the attempt up and raises.
    """
    connection = connection or connect()
    for candidate in connection.ready(role) if assessment is None else [assessment]:
        if task := _claim(connection, candidate, role, version):
            _carry_out(work, task, connection)
            return True
    return False


def _claim(connection: Connection, assessment: str, role: str, version: str | None) -> Task | None:
    flags = [f"--role={role}"]
    if version is not None:
        flags.append(f"--worker-version={version}")
    call = Call(
        command=["attempt", "claim", *flags],
        operands=(assessment,),
        route=["assessments", assessment, "attempts"],
        body=encode({"role": role, "version": version, "fence": secrets.token_hex(32)}),
        has_key_in_body=True,
    )
    try:
        return Task(**members(Task, connection.send(call)))
    except AssizeError as error:
        # The role is not ready, or another worker or an operator came first.
        if error.code in ("CONFLICT", "CANCELED", "STALE_FENCE"):
            return None
        raise


def _carry_out(work: Work, task: Task, connection: Connection) -> None:
    with _canceled_by_sigterm() as canceled:
        channel = Channel(connection, task.fence, canceled)
        try:
            with _heartbeats(channel, task), connection.subject(task) as folder:
                channel.submit(_contribution(work, task, folder, channel))
        except BaseException as error:
            # If this fails too, the lease runs out, and the first error is the one to show.
            with suppress(AssizeError):
                channel.fail(_reason(error))
            raise


def _contribution(work: Work, task: Task, folder: Path, channel: Channel) -> bytes:
    channel.stop_if_canceled()
    contribution = work(Attempt(task, folder, channel))
    # Work that stopped early must not pass for complete.
    channel.stop_if_canceled()
    return encode(contribution)


def _reason(error: BaseException) -> str:
    # A command line cannot hold a NUL, nor UTF-8 a surrogate.
    text = f"{type(error).__name__}: {error}"[:_LONGEST_REASON].replace("\0", " ")
    return text.encode(errors="replace").decode()


@contextmanager
def _heartbeats(channel: Channel, task: Task) -> Iterator[None]:
    done = Event()
    pause_ms = min((task.lease_ms or math.inf) / 3, _LONGEST_PAUSE_MS)

    def beat() -> None:
        while not done.wait(pause_ms / 1000):
            try:
                channel.heartbeat()
            except AssizeError as error:
                # An outage does not stop the work.
                if not error.retryable:
                    channel.cancel(error)
                    return

    thread = Thread(target=beat, name="assize-heartbeats", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def _canceled_by_sigterm() -> Iterator[Event]:
    """SIGTERM sets the event, and has its usual effect once the attempt has ended."""
    canceled = Event()
    if current_thread() is not main_thread():
        yield canceled
        return
    was_signaled = False

    def handle(*_: object) -> None:
        nonlocal was_signaled
        was_signaled = True
        # The code that was interrupted may hold the event's lock.
        Thread(target=canceled.set).start()

    previous = signal.signal(signal.SIGTERM, handle)
    try:
        yield canceled
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)
        if was_signaled:
            signal.raise_signal(signal.SIGTERM)
