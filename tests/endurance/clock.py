"""A wall clock that can be stepped under running processes, through libfaketime."""

from pathlib import Path

HOUR = 3600
DAY = 24 * HOUR
YEAR = 365 * DAY


def clear_up_after(pid: int) -> None:
    """libfaketime leaves its shared memory behind when a process is killed."""
    for name in [f"faketime_shm_{pid}", f"sem.faketime_sem_{pid}"]:
        Path("/dev/shm", name).unlink(missing_ok=True)


class Clock:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.set(0)

    def set(self, offset: int) -> None:
        """Puts it `offset` seconds from the true time."""
        staged = self.file.with_suffix(".new")
        staged.write_text(f"{offset:+}\n")
        staged.chmod(0o644)
        staged.replace(self.file)
        self.offset = offset

    def variables(self) -> dict[str, str]:
        """Those of a process that goes by this clock. Its monotonic clock stays true."""
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        assert library, "libfaketime is not installed"
        return {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
