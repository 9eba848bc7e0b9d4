"""A store, a few repositories and a server, for real clients to use."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

ASSIZE = os.path.abspath(os.environ["ASSIZE"])
EXAMPLES = Path(__file__).parents[2] / "examples"
WORKFLOW = """\
on: push
permissions: {contents: read}
jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: make
"""
MARKUP = "<img src=x onerror=alert(1)>"


class Site:
    """`app` fails a policy. `slow` has a role that waits for the file `go` or `fail`."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.write(f"app/.github/workflows/{MARKUP}.yml", WORKFLOW)
        self.write("slow/a.js", "")
        script = f"""cd '{folder}'; until [ -e go ]; do [ -e fail ] && exit 3; sleep 0.05; done
            echo '{{"disposition": "COMPLETE"}}'"""
        self.write(
            "slow.toml", f"[[role]]\nid = 'scan'\ncommand = {json.dumps(['sh', '-c', script])}"
        )
        self.run("repo", "add", "app", "app")
        self.run("repo", "add", "slow", "slow", "--config", "slow.toml")
        self.token = self.run("token", "create", "admin", "--allow", "admin")["token"]
        self.server = subprocess.Popen(
            self.command("--json", "serve", "--listen", "127.0.0.1:0"), stdout=subprocess.PIPE
        )
        told = json.loads(self.server.stdout.readline())["value"]
        self.url, self.sign_in = told["url"], told["sign_in"]

    def write(self, name, text=""):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def command(self, *words):
        return [ASSIZE, "--store", str(self.folder / "store"), *words]

    def run(self, *words, given=None):
        done = subprocess.run(
            self.command("--json", *words),
            cwd=self.folder,
            capture_output=True,
            input=given,
            text=True,
            check=False,
        )
        answer = json.loads(done.stdout)
        assert answer["ok"], answer
        return answer["value"]

    def reaches(self, state):
        deadline = time.monotonic() + 120
        while (view := self.run("status", "latest"))["state"] != state:
            assert time.monotonic() < deadline, view
            time.sleep(0.05)
        return view

    def stop(self):
        self.server.terminate()
        assert self.server.wait() == 0


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.stop()
    assert site.run("verify")["valid"]
