"""Runs the command, and waits for what it does."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from clock import clear_up_after

Json = dict[str, Any]
T = TypeVar("T")

# Seconds after which something that should happen at once is taken to hang.
HANG = 60
COMPLETE = '{"disposition": "COMPLETE"}'


def until(look: Callable[[], T], what: str) -> T:
    """The first true answer of `look`."""
    deadline = time.monotonic() + HANG
    while not (answer := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.005)
    return answer


def scratch(stack: ExitStack) -> Path:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="assize-")))
    # Under root, PostgreSQL runs as another user.
    folder.chmod(0o711)
    return folder


def project(folder: Path, roles: dict[str, Json], source: bytes = b"text\n") -> list[str | Path]:
    """Writes a subject and a configuration, and gives the arguments that name them."""
    (folder / "subject").mkdir(parents=True, exist_ok=True)
    (folder / "subject/file").write_bytes(source)
    lines = ["policies = []"]
    for name, role in roles.items():
        lines += ["[[role]]", f'id = "{name}"']
        lines += [f"{key} = {json.dumps(value)}" for key, value in role.items()]
    (folder / "assize.toml").write_text("\n".join(lines))
    return [folder / "subject", "--config", folder / "assize.toml"]


def quick_project(folder: Path, source: bytes = b"text\n") -> list[str | Path]:
    return project(folder, {"quick": {"command": ["echo", COMPLETE]}}, source)


def copy_older_store(store: Path) -> None:
    store.mkdir()
    shutil.copyfile(Path(__file__).parents[1] / "fixtures/stores/v2/assize.db", store / "assize.db")


def kill(process: subprocess.Popen) -> None:
    if process.poll() is None:
        process.kill()
        process.wait()
        clear_up_after(process.pid)


@dataclass
class Assize:
    binary: ClassVar[Path]
    store: Path | str
    variables: dict[str, str] = field(default_factory=dict)

    def having(self, **variables: str) -> "Assize":
        return Assize(self.store, self.variables | variables)

    def environment(self) -> dict[str, str]:
        # The caller's own store, token or database must play no part.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("ASSIZE_", "PG"))}
        inherited["ASSIZE_NO_SANDBOX"] = os.environ.get("ASSIZE_NO_SANDBOX", "0")
        own = {"ASSIZE_STORE": str(self.store), "ASSIZE_PATIENCE": f"{HANG // 2}s"}
        return inherited | own | self.variables

    def run(self, *args: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [self.binary, "--json", *args],
            input=stdin,
            env=self.environment(),
            capture_output=True,
            text=True,
            timeout=HANG,
            check=False,
        )
        assert "panicked" not in done.stderr, done
        return done

    def reply(self, *args: str | Path, stdin: str = "") -> Json:
        return json.loads(self.run(*args, stdin=stdin).stdout)

    def call(self, *args: str | Path, stdin: str = "") -> Json:
        reply = self.reply(*args, stdin=stdin)
        assert reply["ok"], (args, reply)
        return reply["value"]

    def refusal(self, *args: str | Path, stdin: str = "") -> Json:
        reply = self.reply(*args, stdin=stdin)
        assert not reply["ok"], (args, reply)
        return reply["error"]

    def spawn(self, stack: ExitStack, log: Path, *args: str | Path) -> subprocess.Popen:
        """Starts a command, which writes to `log` and ends with `stack` at the latest."""
        with log.open("a") as output:
            process = subprocess.Popen(
                [self.binary, *args],
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        stack.callback(kill, process)
        return process
