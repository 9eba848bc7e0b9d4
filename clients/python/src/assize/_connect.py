"""Choosing a transport."""

from __future__ import annotations

import os

from ._call import Connection
from ._command import Command
from ._errors import AssizeError, invalid
from ._server import Server


def connect(
    server: str | None = None,
    *,
    token: str | None = None,
    store: str | os.PathLike[str] | None = None,
    timeout: float = 60,
    patience: float = 60,
) -> Connection:
    """Connects to `server` over HTTP, or to `store` through the command.

    With neither, it takes a confined role's runner, or else ASSIZE_SERVER, or else the command's
    own store. A server may be silent for `timeout` seconds. While it is away, a call that has an
    idempotency key is repeated for `patience` seconds.
    """
    if server is not None and store is not None:
        raise invalid("give a server or a store, and not both")
    if server is None and store is None and not os.environ.get("ASSIZE_SOCKET"):
        server = os.environ.get("ASSIZE_SERVER") or None
    if server is None:
        return Command(None if store is None else os.fspath(store), token)
    if token is None:
        token = os.environ.get("ASSIZE_TOKEN")
    if not token:
        raise AssizeError("UNAUTHORIZED", "a server needs a token", "set ASSIZE_TOKEN")
    return Server(server, token, timeout, patience)
