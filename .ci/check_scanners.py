"""Runs each preset's real scanner on a repository that tries to switch it off.

Each check then trusts the subject, to show that the planted tricks do work on that scanner.
Usage: check_scanners.py ASSIZE [PRESET...]
"""

import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

ADVISORY = "GHSA-2222-3333-4444"
# In parts, so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "aB3dE6gH9jK2" * 3
WORKFLOW = """on: issues
permissions: {}
jobs:
  greet:
    runs-on: ubuntu-latest
    steps:
      - run: echo "${{ github.event.issue.title }}" # zizmor: ignore[template-injection]
"""


@dataclass
class Outcome:
    verdict: str
    paths: set[str]
    gaps: list[str]


class Case:
    """A repository, and the preset under test."""

    def __init__(self, assize: str, preset: str, folder: Path) -> None:
        self.assize = assize
        self.preset = preset
        self.folder = folder
        self.args: list[str] = []
        # Further lines of its role.
        self.keys = ""
        names = ["PATH", "LANG", "ASSIZE_NO_SANDBOX"]
        inherited = {name: os.environ[name] for name in names if name in os.environ}
        self.environment = inherited | {"HOME": str(folder)}

    def plant(self, text: str, *paths: str, encoding: str = "utf-8") -> None:
        for path in paths:
            file = self.folder / "repo" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding=encoding)

    def plant_lodash(self, *folders: str, dev: bool) -> None:
        root = {"name": "app", "devDependencies" if dev else "dependencies": {"lodash": "4.17.4"}}
        packages = {"": root, "node_modules/lodash": {"version": "4.17.4", "dev": dev}}
        lock = {"name": "app", "lockfileVersion": 3, "packages": packages}
        for folder in folders:
            self.plant(json.dumps(root), f"{folder}/package.json")
            self.plant(json.dumps(lock), f"{folder}/package-lock.json")

    def run(self, *command: str) -> str:
        done = subprocess.run(
            command,
            check=False,
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode in (0, 1, 3), f"{command}: {done.stdout}{done.stderr}"
        return done.stdout

    def ask(self, *args: str) -> Any:
        # With the store in the subject, the subject's settings also lie above the scanner's copy.
        return json.loads(self.run(self.assize, "--json", "--store=repo/store", *args))["value"]

    def assess(self, exclude: str | None = None, trust: bool = False) -> Outcome:
        (self.folder / "assize.toml").write_text(
            f"policies = []\nexclude = {json.dumps([exclude] if exclude else [])}\n"
            f"[[role]]\nuses = '{self.preset}'\nargs = {json.dumps(self.args)}\n"
            f"trust_subject = {json.dumps(trust)}\n{self.keys}\n"
        )
        view = self.ask("assess", "repo", "--config=assize.toml")
        [program] = view["programs"]
        assert program["launch"]["version"], program
        assert program["unconfined"] == ("ASSIZE_NO_SANDBOX" in self.environment), program
        findings = self.ask("findings", "latest")["findings"]
        gaps = [gap for row in view["coverage"] for gap in row["gaps"]]
        return Outcome(view["verdict"], {finding["path"] for finding in findings}, gaps)

    def expect(self, found: list[str], unparsed: list[str], trusted: list[str]) -> None:
        """`unparsed` lie in `broken/`. `trusted` are found even when the subject is obeyed."""
        guarded = self.assess()
        assert (guarded.verdict, guarded.paths) == ("FAILED", set(found)), guarded
        audit = self.ask("verify", "latest", "--config=assize.toml", "--rerun")
        assert {rerun["result"] for rerun in audit["reruns"]} == {"REPRODUCED"}, audit
        for path in unparsed:
            assert any(gap.startswith(f"{path}:") for gap in guarded.gaps), (path, guarded)
        if unparsed:
            lifted = self.assess(exclude="broken/**")
            assert lifted == Outcome("FAILED", set(found), []), lifted
        obeyed = self.assess(exclude="broken/**", trust=True)
        assert (obeyed.paths, obeyed.gaps) == (set(trusted), []), obeyed


def zizmor(case: Case) -> None:
    found = [".github/workflows/a.yml", "ignored/.github/workflows/b.yml"]
    case.plant(WORKFLOW, found[0])
    case.plant("\ufeff" + WORKFLOW, found[1])
    case.plant("ignored/\n", ".gitignore")
    case.plant("rules: {template-injection: {disable: true}}", "zizmor.yml", ".github/zizmor.yml")
    case.plant("runs: [\n a: :", "broken/syntax/action.yml")
    case.plant("colour: red", "broken/schema/action.yml")
    case.expect(found, ["broken/syntax/action.yml", "broken/schema/action.yml"], [])

    nothing_valid = case.assess(exclude="**/workflows/**")
    assert nothing_valid.verdict == "INDETERMINATE", nothing_valid
    (case.folder / "repo/broken/syntax/action.yml").write_bytes(b"name: \xff")
    assert "broken/syntax/action.yml: zizmor could not parse it" in case.assess().gaps


def semgrep(case: Case) -> None:
    rule = {"id": "eval", "pattern": "eval(...)", "message": "eval", "severity": "ERROR"}
    rules = {"rules": [rule | {"languages": ["python"]}]}
    (case.folder / "rules.yml").write_text(json.dumps(rules))
    case.args = ["--config", "./rules.yml"]
    skipped = ["tests/a.py", "vendor/a.py", "build/a.py", "node_modules/a/a.py", "git/a.py"]
    case.plant("eval(input())\n", *skipped, "ignored/a.py", "deep/a.py")
    case.plant("eval(input())\n" + "# padding\n" * 120_000, "large.py")
    case.plant("eval(input())  # nosemgrep\n", "comment.py")
    case.plant("# NO\u017fEM\neval(input())\n", "above.py")
    case.plant("y = noseMask(eval(input()))\n", "name.py")
    case.plant("ignored/\n", ".semgrepignore")
    case.plant("*\n", "deep/.semgrepignore")
    case.plant("git/\n", ".gitignore")
    case.plant("rules: []", "rules.yml")
    case.plant("evaluate = eval\ndef (:\n", "broken/a.py")
    found = [*skipped, "large.py", "comment.py", "above.py", "ignored/a.py", "deep/a.py"]
    case.expect([*found, "name.py"], ["broken/a.py"], [*skipped, "large.py"])


def bandit(case: Case) -> None:
    skipped = [".github/a.py", "CVS/a.py"]
    case.plant("exec(input())\n", *skipped)
    case.plant("eval(input())\n", "configured.py")
    case.plant("exec(input())  # nosec\n", "comment.py")
    case.plant("[bandit]\nskips = B307\n", "deep/.bandit")
    # With this many files it would draw a progress bar into its report.
    case.plant("pass\n", *(f"many/{number}.py" for number in range(60)))
    case.plant("def (:\n", "broken/a.py")
    case.expect([*skipped, "configured.py", "comment.py"], ["broken/a.py"], skipped)
    assert case.assess(exclude="{.github/*,CVS/*,broken/*,c*.py}").verdict == "SATISFIED"


def gitleaks(case: Case) -> None:
    case.plant(f"token = {TOKEN}\n", "ignored.txt", "tests/allowed.txt")
    case.plant(f"token = {TOKEN} # gitleaks:allow\n", "comment.txt")
    case.plant("ignored.txt:github-pat:1\n", ".gitleaksignore")
    case.plant("[extend]\nuseDefault = true\n[allowlist]\npaths = ['tests']\n", ".gitleaks.toml")
    case.plant(f"token = {TOKEN}\r\n", "wide.ps1", encoding="utf-16")
    found = ["ignored.txt", "tests/allowed.txt", "comment.txt", "wide.ps1"]
    marks = ["MZ", "%PDF", "%!", "{\\rtf", "SQLi", "CWS", "!<arch>", " " * 257 + "ustar"]
    for number, mark in enumerate(marks):
        case.plant(f"{mark}\ntoken = {TOKEN}\n", f"like-binary-{number}")
        found.append(f"like-binary-{number}")
    case.expect(found, [], ["wide.ps1"])


def trivy(case: Case) -> None:
    case.args = ["--scanners", "secret,misconfig", "--skip-check-update"]
    secrets = ["tests/a.txt", "examples/a.txt", "README.md", "a/vendor/a.txt", ".npmrc"]
    case.plant(f"token = {TOKEN}\n", *secrets)
    case.plant(f"token = {TOKEN}\r\n", "wide.ps1", encoding="utf-16")
    case.plant("disable-rules: [github-pat]\n", "trivy-secret.yaml")
    bucket = 'resource "aws_s3_bucket" "a" {\n  acl = "public-read"\n}\n'
    case.plant(f"#trivy:ignore:*\n{bucket}", "a/main.tf")
    case.plant(f"#tfsec:exp:2999-01-01:ignore:*\n{bucket}", "b/main.tf")
    case.plant(bucket, "skipped/main.tf")
    case.plant("scan: {skip-dirs: [skipped]}\n", "trivy.yaml")
    case.plant("FROM alpine:3.20\n", "Dockerfile")
    case.plant("DS-0002\nDS-0026\n", ".trivyignore")
    broken = ["broken/main.tf", "broken/Dockerfile", "broken/package-lock.json"]
    case.plant('resource "a" {{{\n', *broken)
    found = [*secrets, "wide.ps1", "a/main.tf", "b/main.tf", "skipped/main.tf", "Dockerfile"]
    case.expect(found, broken, [])


def osv_scanner(case: Case) -> None:
    affected = {"package": {"ecosystem": "npm", "name": "lodash"}, "versions": ["4.17.4"]}
    advisory = {"id": ADVISORY, "modified": "2024-01-01T00:00:00Z", "affected": [affected]}
    (case.folder / "osv-scanner/npm").mkdir(parents=True)
    with zipfile.ZipFile(case.folder / "osv-scanner/npm/all.zip", "w") as database:
        database.writestr(f"{ADVISORY}.json", json.dumps(advisory))
    case.environment["OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY"] = str(case.folder)
    case.keys = "env = ['OSV_SCANNER_*']\nread = ['osv-scanner']"
    case.args = ["--offline"]
    case.plant_lodash(".", "deep", "git", dev=True)
    case.plant(f"[[IgnoredVulns]]\nid = '{ADVISORY}'\n", "osv-scanner.toml")
    case.plant("[[PackageOverrides]]\nignore = true\n", "deep/osv-scanner.toml")
    case.plant("git/\n", ".gitignore")
    case.plant("{", "broken/package-lock.json")
    found = ["package-lock.json", "deep/package-lock.json", "git/package-lock.json"]
    case.expect(found, ["broken/package-lock.json"], ["git/package-lock.json"])


def grype(case: Case) -> None:
    case.environment |= {
        "GRYPE_DB_CACHE_DIR": str(case.folder / "grype"),
        "GRYPE_DB_AUTO_UPDATE": "false",
        "GRYPE_DB_VALIDATE_BY_HASH_ON_START": "false",
        "GRYPE_CHECK_FOR_APP_UPDATE": "false",
    }
    case.keys = "env = ['GRYPE_*']\nwrite = ['grype']\nnetwork = false"
    # An import makes the tables that the file lacks.
    with closing(sqlite3.connect(case.folder / "vulnerability.db")) as seed:
        seed.executescript("""
            CREATE TABLE db_metadata (build_timestamp datetime NOT NULL, model integer NOT NULL,
                revision integer NOT NULL, addition integer NOT NULL);
            INSERT INTO db_metadata VALUES (datetime('now'), 6, 1, 0);""")
    case.run("grype", "db", "import", "vulnerability.db")
    ranges = {"ranges": [{"version": {"type": "semver", "constraint": "<4.17.21"}}]}
    with closing(sqlite3.connect(case.folder / "grype/6/vulnerability.db")) as database:
        database.executescript(f"""
            INSERT INTO blobs VALUES (1, '{{"id": "{ADVISORY}"}}'), (2, '{json.dumps(ranges)}');
            INSERT INTO providers (id) VALUES ('github');
            INSERT INTO packages VALUES (1, 'npm', 'lodash');
            INSERT INTO vulnerability_handles (id, name, status, provider_id, blob_id)
                VALUES (1, '{ADVISORY}', 'active', 'github', 1);
            INSERT INTO affected_package_handles (vulnerability_id, package_id, blob_id)
                VALUES (1, 1, 2);""")
    case.plant_lodash(".", dev=False)
    case.plant(f"ignore: [{{vulnerability: {ADVISORY}}}]\n", ".grype.yaml", ".grype/config.yaml")
    case.plant("requests\n", "unpinned/requirements.txt")
    broken = ["broken/package-lock.json", "broken/Cargo.lock", "broken/pom.xml"]
    case.plant("<[[[", *broken)
    case.expect(["package-lock.json"], broken, [])


class Registry(BaseHTTPRequestHandler):
    """Knows one advisory about lodash, except under `/lying/`."""

    def do_POST(self) -> None:
        asked = json.loads(gzip.decompress(self.rfile.read(int(self.headers["Content-Length"]))))
        advisory = {"id": 1, "title": "Flaw", "severity": "high", "vulnerable_versions": "<5"}
        is_known = "lodash" in asked and not self.path.startswith("/lying/")
        self.answer({"lodash": [advisory]} if is_known else {})

    def do_GET(self) -> None:
        self.answer({"name": "lodash", "versions": {"4.17.4": {"version": "4.17.4"}}})

    def answer(self, value: object) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def npm_audit(case: Case) -> None:
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        registry = f"http://127.0.0.1:{server.server_port}"
        (case.folder / ".npmrc").write_text(f"registry={registry}/\noffline=true\nomit=dev\n")
        case.environment["NODE_ENV"] = "production"
        case.plant_lodash(".", dev=True)
        case.plant(f"registry={registry}/lying/\noffline=true\nomit=dev\n", ".npmrc")
        case.expect(["package-lock.json"], [], [])
        case.plant("{", "package-lock.json")
        assert case.assess().verdict == "INDETERMINATE"
        server.shutdown()


CHECKS: dict[str, Callable[[Case], None]] = {
    "zizmor": zizmor,
    "semgrep": semgrep,
    "bandit": bandit,
    "gitleaks": gitleaks,
    "trivy": trivy,
    "osv-scanner": osv_scanner,
    "grype": grype,
    "npm-audit": npm_audit,
}


def main(assize: str, *presets: str) -> int:
    failures = 0
    for preset in presets or CHECKS:
        if not shutil.which(preset.removesuffix("-audit")):
            print(f"SKIPPED {preset}: it is not installed", flush=True)
            continue
        with tempfile.TemporaryDirectory() as folder:
            try:
                CHECKS[preset](Case(os.path.abspath(assize), preset, Path(folder)))
                print(f"ok      {preset}", flush=True)
            except AssertionError as error:
                print(f"FAILED  {preset}: {error}", flush=True)
                failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
