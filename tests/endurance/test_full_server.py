"""A PostgreSQL whose own disk is full."""

import disk
from case import Case
from engines import OnPostgres
from postgres import FAST


class FullServer(Case):
    def test_a_connection_that_it_has_no_room_for_may_be_tried_again(self) -> None:
        if not disk.can_mount:
            self.skipTest("no mount namespace can be had")
        engine = OnPostgres(self.stack)
        assize = engine.new_store()
        assize.call("store", "migrate")
        # After a restart, the first connection to a database writes a cache file.
        engine.server.stop(FAST)
        engine.server.start()
        engine.disk.fill()
        error = assize.refusal("list")
        self.assertEqual((error["code"], error["retryable"]), ("UNAVAILABLE", True), error)
        engine.disk.free()
        assize.call("list")
