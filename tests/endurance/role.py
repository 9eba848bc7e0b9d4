"""A command role that acts on the cues in a pipe, and notes all that it does. See crew.py."""

import json
import os
import subprocess
import sys


def main(folder: str, role: str) -> int:
    runner = int(os.environ.get("RUNNER_NUMBER", "0"))
    worker = f"{role}.{os.getpid()}"

    def note(event: str, detail: str = "") -> None:
        with open(f"{folder}/notes", "a") as notes:
            notes.write(json.dumps([event, role, worker, runner, detail]) + "\n")

    os.mkfifo(f"{folder}/{worker}.cues")
    # Opened for writing too, it does not end between two cues.
    with open(os.open(f"{folder}/{worker}.cues", os.O_RDWR)) as cues:
        note("started")
        for number, line in enumerate(cues):
            cue = line.strip()
            if cue == "record":
                # Its length makes the store grow, and so meet a full disk.
                record = json.dumps({"id": f"{worker}.{number}", "text": os.urandom(3000).hex()})
                command = [os.environ["ASSIZE"], "attempt", "record"]
                done = subprocess.run(
                    command, input=record, capture_output=True, text=True, check=False
                )
                if "waiting for the store" in done.stderr:
                    note("waited")
                if done.returncode == 0:
                    note("recorded", f"{worker}.{number}")
                else:
                    note("refused", done.stderr)
            elif cue == "finish":
                print(json.dumps({"disposition": "COMPLETE", "uncertainty": role}), flush=True)
                note("finished")
                return 0
            else:
                break
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
