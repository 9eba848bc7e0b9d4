"""Stands before PostgreSQL, and cuts a connection in the middle of a COMMIT."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Cut:
    # Seconds from the cut until the server gets the COMMIT. With None it never does.
    delay: float | None
    made: threading.Event = field(default_factory=threading.Event)


def messages(client: socket.socket) -> Iterator[bytes]:
    """Each is a letter, a length and a body, except that the first has no letter."""
    with client.makefile("rb") as stream:
        header_size = 4
        while len(header := stream.read(header_size)) == header_size:
            yield header + stream.read(int.from_bytes(header[-4:], "big") - 4)
            header_size = 5


def hang_up(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    with suppress(OSError):
        connection.shutdown(how)


def pass_answers(server: socket.socket, client: socket.socket) -> None:
    with suppress(OSError):
        while data := server.recv(1 << 16):
            # After a cut the server must not notice that nobody listens.
            with suppress(OSError):
                client.sendall(data)
    hang_up(client)


class Proxy:
    def __init__(self, stack: ExitStack, folder: Path, server: Path) -> None:
        self.folder = folder
        self.server = server
        # The next COMMIT takes one.
        self.cuts: list[Cut] = []
        self.drops_commits = False
        folder.mkdir(mode=0o700)
        self.listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        self.listener.bind(str(folder / server.name))
        self.listener.listen()
        stack.callback(hang_up, self.listener)
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            server.connect(str(self.server))
            answers = threading.Thread(target=pass_answers, args=[server, client], daemon=True)
            answers.start()
            with suppress(OSError):
                self.pass_requests(client, server)
            hang_up(server, socket.SHUT_WR)
            answers.join()

    def pass_requests(self, client: socket.socket, server: socket.socket) -> None:
        commits = set()
        incoming = messages(client)
        for message in incoming:
            letter = message[:1]
            fields = message[5:].split(b"\0", 2)
            # Parse names a statement and gives its text. Bind names a portal and a statement.
            if letter == b"P" and fields[1] == b"COMMIT":
                commits.add(fields[0])
            if letter == b"B" and fields[1] in commits and (cut := self.next_cut()):
                execute_and_sync = next(incoming, b"") + next(incoming, b"")
                hang_up(client)
                cut.made.set()
                if cut.delay is not None:
                    time.sleep(cut.delay)
                    server.sendall(message + execute_and_sync)
                return
            server.sendall(message)

    def next_cut(self) -> Cut | None:
        if self.drops_commits:
            return Cut(delay=None)
        try:
            return self.cuts.pop()
        except IndexError:
            return None
