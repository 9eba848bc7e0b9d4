"""A throwaway PostgreSQL, which listens only on a socket in its own folder."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

from clock import Clock, clear_up_after
from support import HANG, until

FAST = signal.SIGINT
IMMEDIATE = signal.SIGQUIT
# PostgreSQL refuses to run as root.
USER = "postgres" if os.getuid() == 0 else None


def program(name: str) -> Path:
    folders = [Path(os.environ["POSTGRES_BIN"])] if os.environ.get("POSTGRES_BIN") else []
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = [folder / name for folder in folders if (folder / name).exists()]
    assert found, f"PostgreSQL's {name} is not installed"
    return found[0]


def own_folder(folder: Path) -> Path:
    folder.mkdir(mode=0o700)
    if USER:
        shutil.chown(folder, USER)
    return folder


class Postgres:
    def __init__(self, stack: ExitStack, folder: Path, tables: Path) -> None:
        """Its log of changes goes in `folder`, and its stores' tables in `tables`."""
        self.folder = own_folder(folder)
        self.socket = folder / ".s.PGSQL.5432"
        self.clock = Clock(folder.with_suffix(".clock"))
        options = ["-D", "data", "-U", "assize", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(
            [program("initdb"), *options],
            cwd=folder,
            user=USER,
            env={},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        self.start()
        stack.callback(self.stop, IMMEDIATE)
        self.query(f"CREATE TABLESPACE small LOCATION '{own_folder(tables)}'", "postgres")

    def start(self) -> None:
        options = ["-D", "data", "-k", self.folder, "--listen_addresses="]
        # The machine stays up, so a commit needs no sync to outlive the server.
        options += ["--fsync=off", "--dynamic_shared_memory_type=mmap"]
        options += ["--client_min_messages=warning"]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [program("postgres"), *options],
                cwd=self.folder,
                user=USER,
                env=self.clock.variables(),
                stdout=log,
                stderr=log,
            )
        until(self.is_ready, "PostgreSQL to start")

    def is_ready(self) -> bool:
        assert self.process.poll() is None, (self.folder / "log").read_text()
        lock = self.folder / "data/postmaster.pid"
        words = lock.read_text().split() if lock.exists() else []
        return words[:1] == [str(self.process.pid)] and words[-1] == "ready"

    def stop(self, mode: signal.Signals) -> None:
        self.process.send_signal(mode)
        self.process.wait(HANG)
        clear_up_after(self.process.pid)

    def query(self, sql: str, database: str = "store") -> list[str]:
        command = [program("psql"), "-XAtq", "-h", self.folder, "-U", "assize", "-c", sql, database]
        return subprocess.check_output(command, env={}, text=True, timeout=HANG).splitlines()
