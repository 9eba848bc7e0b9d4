"""What the directed tests share."""

import unittest
from contextlib import ExitStack

import disk
from crew import Crew
from support import Assize, scratch


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.stack = ExitStack()
        self.addCleanup(self.stack.close)
        self.folder = scratch(self.stack)
        self.log = self.folder / "log"
        self.crew = Crew(self.stack, self.folder / "crew")


class DiskCase(Case):
    """Its store is on a small disk, and all its other files are not."""

    size = 16 * disk.MIB

    def setUp(self) -> None:
        if not disk.can_mount:
            self.skipTest("no mount namespace can be had")
        super().setUp()
        self.disk = disk.Disk(self.stack, self.folder / "disk", self.size)
        self.store = self.disk.folder / "store"
        self.assize = Assize(self.store)
