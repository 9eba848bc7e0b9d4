"""What a worker's function works with."""

from __future__ import annotations

import os
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from threading import Event
from typing import Any, TypeVar, cast
from uuid import uuid4

from ._call import Call, Connection
from ._errors import AssizeError, invalid
from ._json import encode, snapshot
from ._subject import anchor
from ._task import Anchor, Task

T = TypeVar("T")

_LARGEST_RECORD = 1 << 20


class Channel:
    """One attempt's calls. It sets `canceled` once Assize says that the attempt is over."""

    def __init__(self, connection: Connection, fence: str, canceled: Event) -> None:
        self._connection = connection
        self._fence = fence
        self._cause = AssizeError("CANCELED", "the worker was told to stop")
        self.canceled = canceled

    def heartbeat(self) -> None:
        self._send("heartbeat", key=None)

    def record(self, record: bytes) -> None:
        self._send("record", body=record, key=uuid4().hex)

    def submit(self, contribution: bytes) -> None:
        self._send("submit", body=contribution, key=uuid4().hex)

    def fail(self, reason: str) -> None:
        body = encode({"reason": reason})
        self._send("fail", f"--reason={reason}", body=body, key=uuid4().hex)

    def cancel(self, cause: AssizeError) -> None:
        if not self.canceled.is_set():
            self._cause = cause
            self.canceled.set()

    def stop_if_canceled(self) -> None:
        if self.canceled.is_set():
            raise self._cause

    def _send(self, verb: str, *flags: str, body: bytes = b"", key: str | None) -> None:
        call = Call(
            command=["attempt", verb, *flags],
            stdin=body,
            route=["attempt", verb],
            body=body,
            key=key,
            fence=self._fence,
        )
        try:
            self._connection.send(call)
        except AssizeError as error:
            if error.code in ("CANCELED", "STALE_FENCE"):
                self.cancel(error)
            raise


class Attempt:
    """One run of a role: its `task`, its files in `subject_dir`, and the event `canceled`."""

    def __init__(self, task: Task, subject_dir: Path, channel: Channel) -> None:
        self.task = task
        self.subject_dir = subject_dir
        self.canceled = channel.canceled
        self._channel = channel
        self._results = {it["step"]: it["result"] for it in task.records if _is_step(it)}

    def anchor(self, path: str | os.PathLike[str], first: int, last: int | None = None) -> Anchor:
        """The bytes of these lines, which count from 1, without the last line's ending."""
        return anchor(self.subject_dir, path, first, first if last is None else last)

    def step(self, key: str, function: Callable[[], T]) -> T:
        """Gives the result that was recorded for `key`, or else calls `function` and records it.

        The result must be plain JSON. A crash before it is recorded runs the function again.
        """
        self._channel.stop_if_canceled()
        if not isinstance(key, str):
            raise invalid("a step's key is a text")
        if key not in self._results:
            result = snapshot(function(), f"the result of the step {key!r}")
            record = encode({"step": key, "result": result})
            if len(record) > _LARGEST_RECORD:
                why = f"the step {key!r} needs a record of {len(record)} bytes, and 1 MiB is the limit"
                raise AssizeError(
                    "LIMIT_EXCEEDED", why, "return less, or cut it into several steps"
                )
            self._channel.record(record)
            self._results[key] = result
        return cast(T, deepcopy(self._results[key]))


def _is_step(record: Any) -> bool:
    has_the_shape = isinstance(record, dict) and record.keys() == {"step", "result"}
    return has_the_shape and isinstance(record["step"], str)
