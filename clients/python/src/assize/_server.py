"""The transport that calls `assize serve`."""

from __future__ import annotations

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from ._call import Call, value_of
from ._errors import AssizeError, invalid, unavailable
from ._subject import unpack
from ._task import Task

_PASSING = ("UNAVAILABLE", "OUTCOME_UNKNOWN")
_LONGEST_PAUSE = 2.0


class Server:
    """It uses `http.client`, which follows no redirect, so the token goes to one address only."""

    def __init__(self, url: str, token: str, timeout: float, patience: float) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise invalid("a server's address begins with http:// or https://, and a host")
        self._token = token
        self._timeout = timeout
        self._patience = patience

    def send(self, call: Call) -> Any:
        # Without a key, a repeated check would spend twice.
        may_repeat = call.key is not None or call.has_key_in_body
        deadline = time.monotonic() + self._patience
        pause = 0.1
        while True:
            try:
                with self._request("POST", call) as response:
                    return value_of(response.read(), _foreign(response))
            except AssizeError as error:
                if not (may_repeat and error.code in _PASSING and time.monotonic() < deadline):
                    raise
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def ready(self, role: str) -> list[str]:
        with self._request("GET", Call(command=[], route=["roles", role, "ready"])) as response:
            return list(value_of(response.read(), _foreign(response))["assessments"])

    @contextmanager
    def subject(self, task: Task) -> Iterator[Path]:
        call = Call(command=[], route=["attempt", "subject"], fence=task.fence)
        with tempfile.TemporaryDirectory(prefix="assize-") as folder:
            with tempfile.TemporaryFile() as archive:
                with self._request("GET", call) as response:
                    if response.status != 200:
                        value_of(response.read(), _foreign(response))
                    shutil.copyfileobj(response, archive)
                    # An archive that is cut between two files would look whole.
                    if response.length:
                        raise unavailable("the subject's archive broke off")
                archive.seek(0)
                unpack(archive, Path(folder))
            yield Path(folder)

    @contextmanager
    def _request(self, method: str, call: Call) -> Iterator[HTTPResponse]:
        path, headers = self._path(call), self._headers(call)
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        try:
            with closing(kind(self._url.netloc, timeout=self._timeout)) as connection:
                connection.request(method, path, call.body, headers)
                with connection.getresponse() as response:
                    yield response
        except (OSError, HTTPException) as error:
            raise unavailable(f"no answer from {self._url.hostname}: {error}") from error

    def _path(self, call: Call) -> str:
        # A proxy would resolve these, however they are escaped.
        if any(part in ("", ".", "..") for part in call.route):
            raise invalid("an id cannot be empty, `.` or `..`")
        parts = [quote(part, safe="") for part in call.route]
        return "/".join([self._url.path.rstrip("/"), "v1", *parts])

    def _headers(self, call: Call) -> dict[str, bytes]:
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json",
            "Idempotency-Key": call.key,
            "Assize-Fence": call.fence,
        }
        for name, value in headers.items():
            # The library's own refusal would quote the secret.
            if value is not None and not value.isprintable():
                raise invalid(f"the header {name} cannot hold a control character")
        return {name: value.encode() for name, value in headers.items() if value is not None}


def _foreign(response: HTTPResponse) -> AssizeError:
    """The error for an answer that is not Assize's, such as a proxy's."""
    message = f"the answer, with the status {response.status}, is not from Assize"
    if response.status in (502, 503, 504):
        return unavailable(message)
    return AssizeError("INTERNAL", message, "check the server's address")
