"""Steps of the wall clock, on both engines. On PostgreSQL the server's clock steps too."""

import json
import re
import time
import urllib.error
import urllib.request
from contextlib import ExitStack

from case import Case
from clock import DAY, HOUR, YEAR
from engines import OnPostgres, OnSqlite
from support import COMPLETE, HANG, Assize, kill, project, quick_project, until

REQUEST = '{"service": "pay", "action": "send", "context": {}}'


def before_1970() -> int:
    return -int(time.time()) - YEAR


def get(url: str, token: str) -> int:
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(request, timeout=HANG) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


class Clocks:
    @classmethod
    def setUpClass(cls) -> None:
        stack = ExitStack()
        cls.addClassCleanup(stack.close)
        cls.engine = cls.make_engine(stack)

    def setUp(self) -> None:
        super().setUp()
        self.assize = self.engine.new_store()

    def claim(self, lease: str) -> list[str]:
        """Starts an outside attempt, and gives the arguments that name its fence."""
        self.assize.call("start", *project(self.folder, {"outside": {"lease": lease}}))
        task = self.assize.call("attempt", "claim", "latest", "--role", "outside")
        return ["--fence", task["fence"]]

    def create_lease(self) -> str:
        """A task lease for an hour."""
        mission = {
            "mission_id": "errand",
            "principal": {"id": "owner"},
            "agent": {"id": "agent"},
            "objective": "Pay one bill",
            "resources": [{"service": "pay", "allow": ["send"]}],
        }
        expires = time.strftime("%FT%TZ", time.gmtime(time.time() + HOUR))
        terms = json.dumps({"mission": mission, "expires_at": expires})
        return self.assize.call("lease", "create", "-", stdin=terms)["id"]

    def check(self, lease: str) -> str:
        return self.assize.call("lease", "check", lease, stdin=REQUEST)["code"]

    def create_token(self) -> str:
        """A token for an hour."""
        options = ["--allow", "read", "--expires", "1h"]
        return self.assize.call("token", "create", "reader", *options)["token"]

    def serve(self) -> str:
        """The address of the server's list of assessments."""
        self.server = self.assize.spawn(self.stack, self.log, "serve", "--listen", "127.0.0.1:0")
        listening = until(lambda: re.search(r"at (http\S+)\n", self.log.read_text()), "the server")
        return f"{listening[1]}/v1/assessments"

    def test_a_step_forward_does_not_time_out_a_local_role(self) -> None:
        roles = {"slow": self.crew.role("slow", timeout="10m"), "other": self.crew.role("other")}
        runner = self.assize.spawn(self.stack, self.log, "assess", *project(self.folder, roles))
        until(lambda: len(self.crew.idle()) == 2, "both roles")
        other, slow = self.crew.idle()
        self.engine.set_clocks(DAY)
        # The runner looks at its timeouts whenever a role has completed.
        self.crew.cue(other, "finish")
        until(lambda: "other: completed" in self.log.read_text(), "the other role")
        self.crew.cue(slow, "finish")
        self.assertEqual(runner.wait(HANG), 0, self.log.read_text())
        self.assertEqual(len(self.crew.notes("started")), 2)

    def test_a_step_forward_does_not_shut_out_a_local_role(self) -> None:
        roles = {"slow": self.crew.role("slow")}
        self.assize.spawn(self.stack, self.log, "assess", *project(self.folder, roles))
        worker = self.crew.await_worker()
        # An owner's renewal could hide one step, but not each of them.
        for days in range(1, 4):
            self.engine.set_clocks(days * DAY)
            self.crew.cue(worker, "record")
            self.crew.await_worker()
        self.assertEqual(self.crew.notes("refused"), [])
        self.assertEqual(len(self.engine.records()), 3)

    def test_a_step_forward_does_not_expire_an_outside_lease(self) -> None:
        fence = self.claim("10m")
        self.engine.set_clocks(DAY)
        self.assize.call("attempt", "heartbeat", *fence)
        self.engine.set_clocks(2 * DAY)
        self.assize.call("attempt", "submit", *fence, stdin=COMPLETE)
        self.assertEqual(self.assize.call("status", "latest")["verdict"], "SATISFIED")

    def test_a_lease_claimed_under_a_future_clock_ends(self) -> None:
        self.engine.set_clocks(YEAR)
        fence = self.claim("1s")
        self.engine.set_clocks(0)
        self.assertEqual(self.assize.call("run", "latest")["state"], "BLOCKED")
        refusal = self.assize.refusal("attempt", "submit", *fence, stdin=COMPLETE)
        self.assertEqual(refusal["code"], "STALE_FENCE")

    def test_an_expired_fence_stays_expired(self) -> None:
        fence = self.claim("1s")
        time.sleep(1.2)
        for offset in [0, -HOUR]:
            self.engine.set_clocks(offset)
            refusal = self.assize.refusal("attempt", "submit", *fence, stdin=COMPLETE)
            self.assertEqual(refusal["code"], "STALE_FENCE")

    def test_an_expired_task_lease_stays_expired(self) -> None:
        lease = self.create_lease()
        self.assertEqual(self.check(lease), "allowed")
        for offset in [DAY, 0]:
            self.engine.set_clocks(offset)
            self.assertEqual(self.check(lease), "task_lease_expired")

    def test_a_token_that_a_command_refused_stays_expired(self) -> None:
        reader = self.assize.having(ASSIZE_TOKEN=self.create_token())
        reader.call("list")
        for offset in [DAY, 0]:
            self.engine.set_clocks(offset)
            self.assertEqual(reader.refusal("list")["code"], "UNAUTHORIZED")

    def test_a_token_that_the_server_refused_stays_expired(self) -> None:
        token = self.create_token()
        url = self.serve()
        self.assertEqual(get(url, token), 200)
        for offset in [DAY, 0]:
            self.engine.set_clocks(offset)
            self.assertEqual(get(url, token), 401)
        kill(self.server)
        self.assertEqual(self.assize.refusal("list", "--token", token)["code"], "UNAUTHORIZED")

    def test_assess_before_1970(self) -> None:
        self.engine.set_clocks(before_1970())
        view = self.assize.call("assess", *quick_project(self.folder))
        self.assertEqual(view["verdict"], "SATISFIED")
        self.assertTrue(self.assize.call("verify")["valid"])

    def test_serve_before_1970(self) -> None:
        token = self.create_token()
        self.engine.set_clocks(before_1970())
        # No token counts by such a clock, but the server must say so.
        self.assertEqual(get(self.serve(), token), 503)
        self.assertNotIn("panicked", self.log.read_text())

    def test_lease_check_before_1970(self) -> None:
        lease = self.create_lease()
        self.engine.set_clocks(before_1970())
        # No expiry can be judged by such a clock.
        self.assertEqual(self.check(lease), "store_unavailable")
        self.engine.set_clocks(0)
        self.assertEqual(self.check(lease), "allowed")

    def test_attempt_before_1970(self) -> None:
        self.engine.set_clocks(before_1970())
        fence = self.claim("10m")
        self.assize.call("attempt", "heartbeat", *fence)
        self.assize.call("attempt", "record", *fence, stdin="{}")
        self.assize.call("attempt", "submit", *fence, stdin=COMPLETE)
        self.assertEqual(self.assize.call("status", "latest")["verdict"], "SATISFIED")


class ClocksOnSqlite(Clocks, Case):
    make_engine = OnSqlite


class ClocksOnPostgres(Clocks, Case):
    make_engine = OnPostgres

    def test_a_dead_hosts_ownership_ends_after_a_long_step_back(self) -> None:
        self.take_over_after(-DAY)

    def test_a_dead_hosts_ownership_ends_after_a_short_step_back(self) -> None:
        # The clock is then still past the server's start.
        self.engine.set_clocks(HOUR)
        self.take_over_after(HOUR // 2)

    def take_over_after(self, offset: int) -> None:
        here = Assize(f"{self.assize.store}&owner_lease=1", self.assize.variables)
        elsewhere = here.having(XDG_DATA_HOME=str(self.folder / "elsewhere"))
        roles = {"slow": self.crew.role("slow")}
        runner = elsewhere.spawn(self.stack, self.log, "assess", *project(self.folder, roles))
        self.crew.await_worker()
        kill(runner)
        self.engine.set_clocks(offset)
        here.having(RUNNER_NUMBER="1").spawn(self.stack, self.log, "resume", "latest")
        until(lambda: self.crew.idle(runner=1), "the role to be run again")
