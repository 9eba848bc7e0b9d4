"""A command role. It notes what it does in the folder `notes`, and waits there between steps."""

import os
import subprocess
import sys
from pathlib import Path

import assize

notes = Path(sys.argv[1])


def note(text):
    with (notes / "log").open("a") as log:
        print(text, file=log)


def list_issues(repo):
    note("listed")
    return [{"number": 7}]


def comment(repo, number):
    note(f"commented on {number}")


def work(attempt):
    print("This must not reach the contribution.")
    record = [os.environ["ASSIZE"], "attempt", "record"]
    subprocess.run(record, input=b'"no step"\n{"step": "comment"}\n', check=True)

    guard = assize.Guard()
    find = guard.wrap(list_issues, "github", "issue.list")
    # Each attempt has a lease of its own, so the fact is derived outside any step.
    [issue] = find("shop")
    try:
        guard.wrap(comment, "github", "issue.comment")("shop", 8)
    except assize.ApprovalRequired:
        note("refused")
    post = guard.wrap(comment, "github", "issue.comment")
    attempt.step("comment", lambda: post("shop", issue["number"]))

    if not attempt.task.records:
        (notes / "waiting").touch()
        attempt.canceled.wait()
        note("canceled")
    attempt.step("finish", lambda: note("finished"))
    return {"disposition": "COMPLETE"}


assize.run_command(work)
