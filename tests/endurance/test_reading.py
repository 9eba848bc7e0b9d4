"""A store on a full or read-only disk gives the answers that a copy on a sound disk gives."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from case import DiskCase
from support import Assize, copy_older_store, kill, project, quick_project


def journal(database: Path) -> list[tuple]:
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute("SELECT * FROM journal ORDER BY stream, revision").fetchall()


class Reading:
    """The stores to read. `hinder` says what is wrong with their disk."""

    def test_a_store_that_was_closed(self) -> None:
        self.seal()
        self.assize.call("key", "show")
        self.read()

    def test_a_store_with_no_key(self) -> None:
        self.seal()
        self.read()

    def test_commits_that_a_killed_runner_left_in_the_log(self) -> None:
        self.leave_commits_in_the_log()
        self.assertTrue((self.store / "assize.db-shm").exists())
        self.read()

    def test_commits_in_a_log_that_has_lost_its_index(self) -> None:
        self.leave_commits_in_the_log()
        (self.store / "assize.db-shm").unlink()
        self.read()

    def test_an_older_store(self) -> None:
        copy_older_store(self.store)
        Assize(self.folder / "other").call("key", "show")
        shutil.copy(self.folder / "other/signing.key", self.store)
        before = (self.store / "assize.db").read_bytes()
        self.read()
        self.assertTrue((self.store / "assize.db").read_bytes() == before, "it was changed")

    def seal(self) -> None:
        self.assize.call("assess", *quick_project(self.folder / "quick"))

    def leave_commits_in_the_log(self) -> None:
        self.assize.call("key", "show")
        slow = project(self.folder / "slow", {"slow": self.crew.role("slow")})
        runner = self.assize.spawn(self.stack, self.log, "assess", *slow)
        self.crew.await_worker()
        # While the runner has the store open, nobody moves the log into the database.
        self.seal()
        kill(runner)
        self.crew.dismiss()
        alone = shutil.copy(self.store / "assize.db", self.folder / "alone.db")
        self.assertNotIn("sealed", [row[2] for row in journal(alone)])

    def read(self) -> None:
        sound = Assize(shutil.copytree(self.store, self.folder / "sound", symlinks=True))
        entries = journal(sound.store / "assize.db")
        listed = sound.call("list")["assessments"]
        sealed = next(it["id"] for it in listed if it["verdict"] == "SATISFIED")

        for command in [["list"], ["status", sealed], ["verify"]]:
            with self.subTest(command):
                self.hinder()
                done = self.assize.run(*command)
                self.assertEqual(done.stdout, sound.run(*command).stdout)
                self.assertEqual(done.returncode, 0)

        with self.subTest("export"):
            self.hinder()
            export = ["export", sealed, "--format", "sarif", "-o"]
            self.assize.call(*export, self.folder / "got")
            sound.call(*export, self.folder / "due")
            self.assertEqual((self.folder / "got").read_text(), (self.folder / "due").read_text())

        with self.subTest("backup"):
            self.hinder()
            self.assize.call("store", "backup", "-o", self.folder / "backup.db")
            self.assertEqual(journal(self.folder / "backup.db"), entries)

        with self.subTest("bundle"):
            self.hinder()
            bundle = self.folder / "sealed.bundle"
            self.assize.call("export", sealed, "--format", "bundle", "-o", bundle)
            verified = Assize(self.folder / "nowhere").call("verify", bundle)
            self.assertEqual((verified["valid"], verified["id"]), (True, sealed))


class FullDisk(Reading, DiskCase):
    def hinder(self) -> None:
        self.disk.fill()


class ReadOnlyDisk(Reading, DiskCase):
    def hinder(self) -> None:
        self.disk.make_read_only()
