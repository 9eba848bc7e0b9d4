"""A store that has filled its disk can be freed, and a copy that cannot fit is refused."""

import os
from pathlib import Path

import disk
from case import DiskCase
from support import copy_older_store, kill, project, quick_project

KIB = 1 << 10
EVERYTHING = ["--before", "2200-01-01"]


class Freeing(DiskCase):
    def cancel(self, id: str) -> None:
        self.assertEqual(self.assize.call("cancel", id)["state"], "CANCELED")

    def skip(self, id: str) -> None:
        resumed = self.assize.call("resume", id, "--skip", "stuck")
        self.assertEqual(resumed["verdict"], "INDETERMINATE")

    def prune(self) -> None:
        reply = self.assize.reply("store", "prune", *EVERYTHING)
        # The source of unfinished assessments stays, and there may be no room to rewrite it.
        if not reply["ok"]:
            self.assertIn("all was erased", reply["error"]["message"])

    def assess_anew(self) -> None:
        subject = quick_project(self.folder / "new", os.urandom(disk.MIB))
        view = self.assize.call("assess", *subject, "--patience", "0s")
        self.assertEqual(view["verdict"], "SATISFIED", view["blockers"])
        self.assertTrue(self.assize.call("verify")["valid"])


class FilledByACopy(Freeing):
    def setUp(self) -> None:
        super().setUp()
        self.assize.call("assess", *quick_project(self.folder / "quick"))
        stuck = project(self.folder / "stuck", {"stuck": self.crew.role("stuck")})
        runner = self.assize.spawn(self.stack, self.log, "assess", *stuck)
        self.crew.await_worker()
        (subject,) = self.store.glob("work/**/file")
        kill(runner)
        disk.fill(subject.with_name("build-output"))

    def test_cancel(self) -> None:
        self.cancel("latest")
        self.assess_anew()

    def test_skip(self) -> None:
        self.skip("latest")
        self.assess_anew()

    def test_prune(self) -> None:
        self.prune()
        self.assess_anew()


class FilledByAssessments(Freeing):
    # Many times the room that the store sets aside.
    size = 48 * disk.MIB

    def setUp(self) -> None:
        super().setUp()
        stuck = project(self.folder / "stuck", {"stuck": {"command": ["false"]}})
        self.blocked = self.assize.call("assess", *stuck)["id"]
        for size in [4 * disk.MIB, 512 * KIB, 64 * KIB, KIB]:
            while self.fits(size):
                pass
        # What is left is too little for an assessment, but might do for one commit.
        self.disk.fill()
        self.assertLess(self.disk.padding.stat().st_size, disk.MIB)

    def fits(self, size: int) -> bool:
        subject = quick_project(self.folder / "filler", os.urandom(size))
        return self.assize.run("assess", *subject, "--patience", "0s").returncode == 0

    def test_prune(self) -> None:
        self.prune()
        self.assess_anew()

    def test_cancel_and_then_prune(self) -> None:
        self.cancel(self.blocked)
        self.prune()
        self.assess_anew()

    def test_skip_and_then_prune(self) -> None:
        self.skip(self.blocked)
        self.prune()
        self.assess_anew()


class TooLittleRoom(DiskCase):
    def files(self) -> list[Path]:
        """Those that hold anything, but for SQLite's own."""
        files = [it for it in self.disk.folder.rglob("*") if it.is_file() and it.stat().st_size]
        return sorted(it for it in files if not it.name.endswith(("-shm", "-wal")))

    def refuse(self, *command: str | Path) -> None:
        self.disk.fill(leaving=(self.store / "assize.db").stat().st_size * 3 // 4)
        before = self.files()
        error = self.assize.refusal(*command)
        self.assertEqual(error["code"], "UNAVAILABLE")
        self.assertRegex(error["message"], r"needs \d+ bytes, and \d+ are free")
        self.assertEqual(self.files(), before)

    def test_a_backup_is_refused_and_the_last_one_stays(self) -> None:
        self.assize.call("assess", *quick_project(self.folder, os.urandom(disk.MIB)))
        backup = self.disk.folder / "backup.db"
        backup.write_text("the last one")
        self.refuse("store", "backup", "-o", backup)
        self.assertEqual(backup.read_text(), "the last one")
        self.disk.free()
        self.assize.call("store", "backup", "-o", backup)

    def test_a_migration_is_refused_and_the_store_stays(self) -> None:
        copy_older_store(self.store)
        self.refuse("store", "migrate")
        self.assertEqual(self.assize.call("store", "status")["schema_version"], 2)
        self.disk.free()
        self.assize.call("store", "migrate")
        self.assertGreater(self.assize.call("store", "status")["schema_version"], 2)
        self.assertTrue(self.assize.call("verify")["valid"])
