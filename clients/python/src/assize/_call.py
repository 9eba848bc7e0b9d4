"""What both transports carry: a call, and the envelope of its answer."""

from __future__ import annotations

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ._errors import AssizeError
from ._task import Task


@dataclass(frozen=True)
class Call:
    """One operation, as the command takes it and as the server does."""

    command: list[str]
    route: list[str]
    operands: tuple[str, ...] = ()
    stdin: bytes = b""
    body: bytes = b""
    key: str | None = None
    fence: str | None = None
    # A claim has its idempotency key in its body, as the fence that it asks for.
    has_key_in_body: bool = False


class Connection(Protocol):
    """The way to a store, a server or a role's runner. `connect` makes one."""

    def send(self, call: Call) -> Any:
        """Gives the answer's value, or raises `AssizeError`."""

    def ready(self, role: str) -> list[str]:
        """Gives the assessments in which to try a claim, oldest first."""

    def subject(self, task: Task) -> AbstractContextManager[Path]:
        """Gives the folder of a claimed attempt's files."""


def value_of(answer: bytes, otherwise: AssizeError) -> Any:
    """Opens an envelope. It raises `otherwise` for anything that is not one."""
    try:
        envelope = json.loads(answer)
        if envelope["ok"] is True:
            return envelope["value"]
        error = envelope["error"]
        refusal = AssizeError(
            error["code"], error["message"], error.get("hint"), error["retryable"]
        )
    except (ValueError, KeyError, TypeError):
        raise otherwise from None
    raise refusal
