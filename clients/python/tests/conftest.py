"""A store and a server of the real program, which the variable ASSIZE names."""

import json
import os
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import assize
import pytest

ASSIZE = os.path.abspath(os.environ["ASSIZE"])
SOURCE = Path(assize.__file__).parents[1]
TERMS = {
    "mission": {
        "mission_id": "triage-crash",
        "principal": {"id": "release-team"},
        "agent": {"id": "triage"},
        "objective": "Find the open crash report, and comment on it.",
        "resources": [{"service": "github", "allow": ["issue.*"], "constraints": {"repo": "shop"}}],
    },
    "expires_at": "2099-01-01T00:00:00Z",
    "roots": [{"fact_id": "repository", "kind": "github.repository", "value": "shop"}],
    "bindings": [
        {
            "service": "github",
            "action": "issue.comment",
            "context_field": "number",
            "fact_id": "issue",
        }
    ],
    "derivations": [
        {
            "service": "github",
            "action": "issue.list",
            "selector": "/0/number",
            "fact_id": "issue",
            "kind": "github.issue",
            "from": ["repository"],
            "reported": True,
        }
    ],
}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.store = folder / "store"
        self.processes = []

    def write(self, name, content):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def spawn(self, *words, **options):
        self.processes.append(subprocess.Popen(words, cwd=self.folder, **options))
        return self.processes[-1]

    def begin(self, *words):
        command = [ASSIZE, "--store", self.store, "--json", *words]
        return self.spawn(*command, stdout=subprocess.PIPE)

    def run(self, *words):
        answer = json.loads(self.begin(*words).communicate()[0])
        assert answer["ok"], answer
        return answer["value"]

    def serve(self):
        server = self.begin("serve", "--listen", "127.0.0.1:0")
        self.url = json.loads(server.stdout.readline())["value"]["url"]

    def token(self, name, *permissions):
        return self.run("token", "create", name, "--allow", *permissions)["token"]

    def lease(self):
        return self.run("lease", "create", self.write("terms.json", json.dumps(TERMS)))["id"]

    def stop(self):
        for process in self.processes:
            if process.returncode is None:
                process.terminate()
                process.communicate()


@pytest.fixture(autouse=True)
def variables(monkeypatch, tmp_path):
    """No test may reach the user's own store or server, and each worker finds this package."""
    for name in ("ASSIZE_SERVER", "ASSIZE_SOCKET", "ASSIZE_TOKEN", "ASSIZE_LEASE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ASSIZE", ASSIZE)
    monkeypatch.setenv("ASSIZE_STORE", str(tmp_path / "default-store"))
    monkeypatch.setenv("PYTHONPATH", str(SOURCE))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.stop()


@pytest.fixture(params=["store", "server"])
def connection(request, site):
    """Each transport. The server's token is the agent's, and may only work."""
    if request.param == "store":
        return assize.connect(store=site.store)
    token = site.token("triage", "work")
    site.serve()
    return assize.connect(site.url, token=token)


@pytest.fixture
def guard(site):
    return assize.Guard(site.lease(), assize.connect(store=site.store))


class Scripted(BaseHTTPRequestHandler):
    """Gives its server's `answers` in turn, each a status, a body and headers. None hangs up."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers, body))
        answer = self.server.answers.pop(0)
        if answer is None:
            return
        status, body, headers = answer
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST


def ok(value):
    return 200, json.dumps({"ok": True, "value": value}).encode(), {}


def refusal(status, code):
    error = {"code": code, "message": "no", "retryable": status == 503}
    return status, json.dumps({"ok": False, "error": error}).encode(), {}


@pytest.fixture
def scripted():
    """A server for the answers that the real one cannot be made to give."""
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.answers, server.requests = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.connection = assize.connect(server.url, token="secret")
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
