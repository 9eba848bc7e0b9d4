import json
import os
import signal
import subprocess
import sys
import time

import pytest
from assize import AssizeError, run_outside
from conftest import until

COMPLETE = {"disposition": "COMPLETE"}


def start(site, keys=""):
    site.write("subject/src/é.py", "\ufeff# é\r\neval(text)\r\n").chmod(0o700)
    site.write("assize.toml", f"[[role]]\nid = 'reviewer'\n{keys}")
    return site.run("start", "subject", "--config", "assize.toml")["id"]


def work_once(site, connection, work, keys=""):
    assessment = start(site, keys)
    return run_outside(work, "reviewer", assessment=assessment, connection=connection)


def state(site):
    return site.run("status", "latest")["state"]


def test_a_worker_finds_its_work_and_submits(site, connection):
    start(site, "each = ['**/*.py']\nversion = '-1'")
    folders = []

    def review(attempt):
        [path] = attempt.task.files
        folders.append(attempt.subject_dir)
        assert os.access(attempt.subject_dir / path, os.X_OK)
        assert attempt.task.fence not in repr(attempt.task)
        found = {"id": "eval", "weakness": "CWE-95", "control": "input", "claim": "It calls eval."}
        return {**COMPLETE, "candidates": [{**found, "anchors": [attempt.anchor(path, 2)]}]}

    until(lambda: run_outside(review, "reviewer", version="-1", connection=connection))
    until(lambda: state(site) == "SEALED")
    [finding] = site.run("findings", "latest")["findings"]
    assert (finding["path"], finding["line"]) == ("src/é.py", 2)
    assert not folders[0].exists()
    assert not run_outside(review, "reviewer", version="-1", connection=connection)


def test_a_wrong_version_is_not_taken_for_no_work(site, connection):
    with pytest.raises(AssizeError, match="version"):
        work_once(site, connection, len, "each = ['**/*.py']\nversion = '2'")


def test_a_retry_gets_the_steps_of_the_attempt_that_failed(site, connection):
    result = {"text": "é\n\u2028", "numbers": [0.1, 1.0, 2**63], "nothing": None}
    seen, calls = [], []

    def work(attempt):
        attempt.step("a", lambda: calls.append("a") or result)["numbers"].clear()
        seen.append(attempt.step("a", len))
        attempt.step("b", lambda: calls.append("b"))
        if not attempt.task.records:
            raise ValueError("--broken \0 \ud800" + "😀" * 5000)
        return COMPLETE

    with pytest.raises(ValueError, match="broken"):
        work_once(site, connection, work, "retries = 1")
    until(lambda: run_outside(work, "reviewer", connection=connection))
    assert calls == ["a", "b"]
    assert [json.dumps(it, sort_keys=True) for it in seen] == [
        json.dumps(result, sort_keys=True)
    ] * 2


def test_a_result_must_fit_in_a_record(site, connection):
    room = 2**20 - len('{"step":"a","result":""}')

    def work(attempt):
        with pytest.raises(AssizeError, match="LIMIT_EXCEEDED: the step 'a'"):
            attempt.step("a", lambda: "x" * (room + 1))
        with pytest.raises(AssizeError, match="tuple"):
            attempt.step("a", lambda: (1, 2))
        assert len(attempt.step("a", lambda: "x" * room)) == room
        return COMPLETE

    assert work_once(site, connection, work)


def test_a_contribution_that_is_refused_fails_the_attempt(site, connection):
    with pytest.raises(AssizeError, match="INVALID_REQUEST"):
        work_once(site, connection, lambda _: {**COMPLETE, "verdict": "SATISFIED"})
    assert state(site) == "BLOCKED"


def test_a_heartbeat_learns_of_a_cancellation(site, connection):
    def work(attempt):
        site.begin("cancel", "latest")
        assert attempt.canceled.wait(60)
        with pytest.raises(AssizeError, match="CANCELED"):
            attempt.step("late", lambda: pytest.fail("a step began"))
        return COMPLETE

    with pytest.raises(AssizeError, match="CANCELED"):
        work_once(site, connection, work, "lease = '9s'")
    until(lambda: state(site) == "CANCELED")


def test_a_record_learns_of_a_cancellation_and_it_is_acknowledged(site, connection):
    def work(attempt):
        site.begin("cancel", "latest")
        with pytest.raises(AssizeError, match="CANCELED"):
            until(lambda: attempt.step(str(time.time()), lambda: False))
        assert attempt.canceled.is_set()
        return COMPLETE

    with pytest.raises(AssizeError, match="CANCELED"):
        work_once(site, connection, work, "lease = '1h'")
    until(lambda: state(site) == "CANCELED")


def test_sigterm_gives_the_attempt_up_and_then_ends_the_process(site, monkeypatch):
    start(site, "lease = '1h'")
    script = """
import assize

def work(attempt):
    print("working", flush=True)
    attempt.canceled.wait()
    return {"disposition": "COMPLETE"}

assize.run_outside(work, "reviewer")
"""
    monkeypatch.setenv("ASSIZE_STORE", str(site.store))
    worker = site.spawn(sys.executable, "-c", script, stdout=subprocess.PIPE)
    assert worker.stdout.readline() == b"working\n"
    worker.terminate()
    worker.communicate()
    assert worker.returncode == -signal.SIGTERM
    assert state(site) == "BLOCKED"
