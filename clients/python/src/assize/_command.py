"""The transport that runs the `assize` command."""

from __future__ import annotations

import os
import shutil
import subprocess
import sysconfig
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from ._call import Call, value_of
from ._errors import AssizeError, invalid, unavailable
from ._task import Task, local_copy


class Command:
    def __init__(self, store: str | None, token: str | None) -> None:
        self._store = store
        self._token = token

    def send(self, call: Call) -> Any:
        words = [_program(), "--json", *call.command]
        if call.key is not None:
            words.append(f"--key={call.key}")
        words += ["--", *call.operands]
        try:
            done = subprocess.run(
                words, input=call.stdin, env=self._variables(call), capture_output=True, check=False
            )
        except ValueError as error:
            raise invalid(f"this cannot be passed to a command: {error}") from error
        except OSError as error:
            raise unavailable(f"cannot run {words[0]}: {error}") from error
        # A denial exits with 1, so the envelope decides, and not the exit code.
        said = done.stderr.decode(errors="replace").strip()
        return value_of(done.stdout, unavailable(f"assize exited with {done.returncode}: {said}"))

    def ready(self, role: str) -> list[str]:
        # Only a server knows where a role is ready.
        return ["latest"]

    def subject(self, task: Task) -> AbstractContextManager[Path]:
        # Assize made this copy, and removes it.
        return nullcontext(local_copy(task))

    def _variables(self, call: Call) -> dict[str, str]:
        # These may be secret, and every user can read a command line.
        own = {"ASSIZE_STORE": self._store, "ASSIZE_TOKEN": self._token, "ASSIZE_FENCE": call.fence}
        variables = dict(os.environ)
        variables.update({name: value for name, value in own.items() if value is not None})
        # The command would prefer a server to the store or the runner that was chosen.
        variables.pop("ASSIZE_SERVER", None)
        return variables


def _program() -> str:
    program = (
        os.environ.get("ASSIZE")
        or shutil.which("assize", path=sysconfig.get_path("scripts"))
        or shutil.which("assize")
    )
    if not program:
        raise AssizeError(
            "NOT_FOUND", "there is no assize command", "put it on PATH, or set ASSIZE"
        )
    return program
