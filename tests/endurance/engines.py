"""A store on each engine, with the disk and the clocks that its faults need."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import disk
from clock import Clock
from postgres import Postgres
from proxy import Proxy
from support import HANG, Assize, scratch


class Host:
    def __init__(self, stack: ExitStack) -> None:
        self.folder = scratch(stack)
        self.clock = Clock(self.folder / "clock")
        self.clocks = [self.clock]
        self.small = self.folder / "disk"
        self.small.mkdir()
        self.disk = disk.Disk(stack, self.small, 80 * disk.MIB) if disk.can_mount else None
        # What the command keeps on this host.
        self.files = self.small / "files"

    def set_clocks(self, offset: int) -> None:
        for clock in self.clocks:
            clock.set(offset)

    def reset(self) -> None:
        self.set_clocks(0)
        shutil.rmtree(self.files, ignore_errors=True)

    def kept_files(self) -> list[Path]:
        return list(self.files.glob(self.work + "/*/*.kept"))


class OnSqlite(Host):
    name = "SQLite"
    work = "work"

    def new_store(self) -> Assize:
        self.reset()
        return Assize(self.files, self.clock.variables())

    def connect(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.files / "assize.db", timeout=HANG))

    def records(self) -> list[str]:
        with self.connect() as database:
            rows = database.execute("SELECT body FROM journal WHERE kind = 'recorded'")
            return [body.decode() for (body,) in rows]

    @contextmanager
    def taking_no_commit(self) -> Iterator[None]:
        with self.connect() as database:
            database.execute("BEGIN IMMEDIATE")
            yield


class OnPostgres(Host):
    name = "PostgreSQL"
    work = "assize/postgres/*/work"

    def __init__(self, stack: ExitStack) -> None:
        super().__init__(stack)
        self.server = Postgres(stack, self.folder / "server", self.small / "tables")
        self.proxy = Proxy(stack, self.folder / "proxy", self.server.socket)
        self.clocks.append(self.server.clock)

    def new_store(self) -> Assize:
        self.reset()
        self.server.query("DROP DATABASE IF EXISTS store WITH (FORCE)", "postgres")
        self.server.query("CREATE DATABASE store TABLESPACE small", "postgres")
        url = f"postgres:///store?user=assize&host={self.proxy.folder}&sslmode=disable"
        return Assize(url, self.clock.variables() | {"XDG_DATA_HOME": str(self.files)})

    def records(self) -> list[str]:
        sql = "SELECT convert_from(body, 'UTF8') FROM journal WHERE kind = 'recorded'"
        return self.server.query(sql)

    @contextmanager
    def taking_no_commit(self) -> Iterator[None]:
        self.proxy.drops_commits = True
        try:
            yield
        finally:
            self.proxy.drops_commits = False


Engine = OnSqlite | OnPostgres
