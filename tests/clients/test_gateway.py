"""The Vercel AI SDK, through the gateway, to a server on the official Python SDK."""

import json
import subprocess
import sys
from pathlib import Path

from conftest import EXAMPLES

HERE = Path(__file__).parent


def test_only_the_allowed_effect_happens(site):
    lease = site.run("lease", "create", str(EXAMPLES / "lease/triage.json"))["id"]
    shop = {"owner": "acme", "repo": "shop"}
    calls = [
        ("list_issues", shop),
        ("add_issue_comment", {**shop, "issue_number": 7, "body": "Seen."}),
        ("add_issue_comment", {**shop, "issue_number": 8, "body": "Seen."}),
        ("add_issue_comment", {**shop, "repo": "other", "issue_number": 7, "body": "Seen."}),
        ("delete_repository", shop),
    ]
    effects = site.folder / "effects"
    gateway = site.command(
        "gateway", "--lease", lease, "--", sys.executable, HERE / "upstream.py", effects
    )
    output = subprocess.check_output(
        ["node", HERE / "agent.cjs", json.dumps(calls), *gateway], timeout=120
    )
    seen = json.loads(output)
    assert seen["tools"] == ["add_issue_comment", "list_issues"]
    _, added, other_issue, other_repository, unmapped = seen["results"]
    codes = [json.loads(text)["code"] for text in (other_issue, other_repository)]
    assert (added, unmapped) == ("added", None)
    assert codes == ["authority_delta_required", "resource_constraint_mismatch"]
    assert effects.read_text() == "comment 7\n"
