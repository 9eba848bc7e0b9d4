import json
import shutil
from pathlib import Path

import pytest
from conftest import SOURCE, TERMS, until

FIRST_ATTEMPT = ["listed", "refused", "commented on 7"]


@pytest.fixture
def runner(site):
    """A run whose confined role has done its first step, and waits."""
    notes = site.folder / "notes"
    notes.mkdir()
    site.write("subject/a.py", "")
    site.write("terms.json", json.dumps(TERMS))
    shutil.copy(Path(__file__).with_name("role.py"), site.folder)
    config = f"""
        [[role]]
        id = "triage"
        command = ["python", "-B", "./role.py", "{notes}"]
        mission = "terms.json"
        env = ["PYTHONPATH"]
        read = ["{SOURCE}"]
        write = ["{notes}"]
        network = false
    """
    site.write("assize.toml", config)
    runner = site.begin("assess", "subject", "--config", "assize.toml")
    until(lambda: (notes / "waiting").exists() or runner.poll() is not None)
    assert runner.poll() is None, runner.stdout.read()
    return runner


def noted(site):
    return (site.folder / "notes/log").read_text().splitlines()


def test_a_resume_after_a_kill_does_not_repeat_a_step(site, runner):
    runner.kill()
    runner.communicate()
    assert site.run("resume", "latest")["state"] == "SEALED"
    done = [line for line in noted(site) if line != "canceled"]
    assert done == [*FIRST_ATTEMPT, "listed", "refused", "finished"]
    assert site.run("verify")["valid"]


def test_a_cancellation_reaches_the_role(site, runner):
    assert site.run("cancel", "latest")["state"] == "CANCELED"
    assert noted(site) == [*FIRST_ATTEMPT, "canceled"]
