"""A small disk that can be filled or made read-only: a tmpfs in a private mount namespace."""

import ctypes
import errno
import os
from contextlib import ExitStack
from pathlib import Path

MIB = 1 << 20
CLONE_NEWNS = 0x20000
CLONE_NEWUSER = 0x10000000
MS_RDONLY = 1
MS_REMOUNT = 32
MS_REC = 1 << 14
MS_PRIVATE = 1 << 18
MNT_DETACH = 2

libc = ctypes.CDLL(None, use_errno=True)
can_mount = False


def check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def mount(folder: Path, flags: int, options: str = "") -> None:
    check(libc.mount(b"tmpfs", bytes(folder), b"tmpfs", ctypes.c_ulong(flags), options.encode()))


def enter_namespace() -> bool:
    """Call it before any thread starts. A user keeps their id, since PostgreSQL refuses root."""
    global can_mount
    user, group = os.getuid(), os.getgid()
    try:
        if user == 0:
            check(libc.unshare(CLONE_NEWNS))
        else:
            check(libc.unshare(CLONE_NEWUSER | CLONE_NEWNS))
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
            Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        mount(Path("/"), MS_REC | MS_PRIVATE)
    except OSError:
        return False
    can_mount = True
    return True


def fill(file: Path) -> None:
    """Grows `file` until its disk has no block left."""
    with file.open("ab") as padding:
        while free := room(file.parent):
            try:
                os.posix_fallocate(padding.fileno(), file.stat().st_size, free)
            except OSError as error:
                # Another process took some of the room meanwhile.
                if error.errno != errno.ENOSPC:
                    raise


def room(folder: Path) -> int:
    status = os.statvfs(folder)
    return status.f_bavail * status.f_frsize


class Disk:
    def __init__(self, stack: ExitStack, folder: Path, size: int) -> None:
        self.folder = folder
        self.padding = folder / "padding"
        folder.mkdir(exist_ok=True)
        mount(folder, 0, f"size={size},mode=711")
        stack.callback(libc.umount2, bytes(folder), MNT_DETACH)

    def fill(self, leaving: int = 0) -> None:
        fill(self.padding)
        os.truncate(self.padding, self.padding.stat().st_size - leaving)

    def free(self) -> None:
        self.padding.unlink()

    def make_read_only(self) -> None:
        mount(self.folder, MS_REMOUNT | MS_RDONLY)
