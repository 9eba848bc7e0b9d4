"""A runner that has waited for PostgreSQL in vain."""

from case import Case
from engines import OnPostgres
from postgres import FAST
from support import HANG, Assize, project, until


class GivingUp(Case):
    def test_its_own_host_knows_at_once_that_it_is_gone(self) -> None:
        engine = OnPostgres(self.stack)
        store = engine.new_store()
        # Another host would wait for ten minutes.
        assize = Assize(f"{store.store}&owner_lease=600", store.variables)
        subject = project(self.folder, {"slow": self.crew.role("slow")})
        runner = assize.spawn(self.stack, self.log, "assess", *subject, "--patience", "0s")
        self.crew.await_worker()
        engine.server.stop(FAST)
        self.assertNotEqual(runner.wait(HANG), 0)
        engine.server.start()
        self.assertTrue(assize.call("status", "latest")["interrupted"])
        assize.having(RUNNER_NUMBER="1").spawn(self.stack, self.log, "resume", "latest")
        until(lambda: self.crew.idle(runner=1), "the role to be run again")
