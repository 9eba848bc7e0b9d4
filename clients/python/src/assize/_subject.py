"""The files of a subject: unpacking them, and finding lines in them."""

from __future__ import annotations

import codecs
import os
import re
import shutil
import tarfile
from pathlib import Path, PurePosixPath
from typing import IO

from ._errors import invalid
from ._task import Anchor


def unpack(archive: IO[bytes], folder: Path) -> None:
    """Writes out the plain files under `subject/`. It makes no link, so no path can lead out."""
    try:
        with tarfile.open(fileobj=archive, mode="r:") as tar:
            for member in tar:
                path = _relative(member.name)
                content = tar.extractfile(member) if member.isreg() else None
                if content is None:
                    raise invalid(f"{member.name!r} in the subject's archive is no plain file")
                if path.parts[0] != "subject":
                    continue
                target = folder / path.relative_to("subject")
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("xb") as file:
                    shutil.copyfileobj(content, file)
                target.chmod(0o700 if member.mode & 0o100 else 0o600)
    except tarfile.TarError as error:
        raise invalid(f"the subject's archive is damaged: {error}") from error


def anchor(folder: Path, path: str | os.PathLike[str], first: int, last: int) -> Anchor:
    name = str(_relative(os.fspath(path)))
    file = folder.resolve() / _name_on_disk(name)
    if file.resolve() != file or not file.is_file():
        raise invalid(f"{name!r} is no plain file of the subject")
    content = file.read_bytes()
    text = content.removeprefix(codecs.BOM_UTF8)
    lines = re.findall(rb"[^\n]*\n|[^\n]+", text)
    if not 1 <= first <= last <= len(lines):
        raise invalid(f"{name!r} has {len(lines)} lines, so it has no lines {first} to {last}")
    start = len(content) - len(text) + sum(map(len, lines[: first - 1]))
    span = b"".join(lines[first - 1 : last])
    # An anchor cannot be empty, so an empty line keeps its line ending.
    span = re.sub(rb"\r?\n\Z", b"", span) or span
    return {"path": name, "start": start, "end": start + len(span)}


def _relative(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise invalid(f"{name!r} is no relative path inside the subject")
    return path


def _name_on_disk(name: str) -> str:
    """Assize writes a byte that is not UTF-8 as a NUL and two hex digits."""
    raw = re.sub(rb"\x00([89a-f][0-9a-f])", lambda byte: bytes([int(byte[1], 16)]), name.encode())
    return os.fsdecode(raw)
