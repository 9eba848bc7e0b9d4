"""A store, a few repositories and a server, for real clients to use."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)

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
        script = f"""cd '{folder}'; echo '{{}}' | "$ASSIZE" attempt record >/dev/null
            until [ -e go ]; do [ -e fail ] && echo broken >&2 && exit 3; sleep 0.05; done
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

    def review(self, count):
        """Opens a review of `app` with this many findings, and gives its page's address."""
        steps = "".join(f"      - uses: owner/tool-{n}@v1\n" for n in range(1, count))
        self.write(
            "app/.github/workflows/more.yml", "permissions: {}\njobs:\n  a:\n    steps:\n" + steps
        )
        return f"{self.url}/assessments/{self.run('assess', 'app', '--review')['id']}"

    def stop(self):
        self.server.terminate()
        assert self.server.wait() == 0


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.stop()
    assert site.run("verify")["valid"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium")
        )


@pytest.fixture
def page(browser, site):
    """Signed in. No script may fail, no dialog open, and nothing load from elsewhere."""
    page, faults = browser.new_context().new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on(
        "console", lambda line: "Content Security Policy" in line.text and faults.append(line.text)
    )
    page.on(
        "request", lambda request: request.url.startswith(site.url) or faults.append(request.url)
    )
    page.goto(site.sign_in)
    yield page
    page.context.close()
    assert not faults


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def start(page, repository, review=False):
    follow(page, "Start")
    page.get_by_label("Repository").select_option(repository)
    press(page, "Continue")
    page.get_by_label("Wait for a risk decision").set_checked(review)
    press(page, "Preflight")
    press(page, "Start")


def shows(page, word):
    expect(page.locator(".verdict strong").last).to_have_text(word)


def says(page, text):
    expect(page.locator("#done")).to_contain_text(text)
