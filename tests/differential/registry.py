"""A registry of a few empty packages on the loopback interface, so that pnpm can resolve ranges."""

import base64
import hashlib
import io
import json
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support import write

NAMES = ["ant", "bee", "cat", "dog", "elk"]
VERSIONS = ["1.0.0", "1.5.0", "2.0.0"]


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def publish(folder: Path, url: str, name: str) -> None:
    versions = {}
    for version in VERSIONS:
        needs = {"bee": {"dependencies": {"ant": "1"}}, "cat": {"peerDependencies": {"ant": "*"}}}
        manifest = {"name": name, "version": version, **needs.get(name, {})}
        body, path = json.dumps(manifest).encode(), folder / f"{name}-{version}.tgz"
        with tarfile.open(path, "w:gz") as archive:
            member = tarfile.TarInfo("package/package.json")
            member.size = len(body)
            archive.addfile(member, io.BytesIO(body))
        digest = base64.b64encode(hashlib.sha512(path.read_bytes()).digest()).decode()
        dist = {"tarball": url + path.name, "integrity": f"sha512-{digest}"}
        versions[version] = {**manifest, "dist": dist}
    times = dict.fromkeys([*VERSIONS, "modified"], "2020-01-01T00:00:00.000Z")
    tags = {"latest": VERSIONS[-1]}
    write(folder, {name: {"name": name, "dist-tags": tags, "versions": versions, "time": times}})


@contextmanager
def serve(folder: Path) -> Iterator[str]:
    folder.mkdir(parents=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=str(folder))) as server:
        url = f"http://127.0.0.1:{server.server_port}/"
        for name in NAMES:
            publish(folder, url, name)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield url
        server.shutdown()
