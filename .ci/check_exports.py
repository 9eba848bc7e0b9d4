"""Verifies Assize's signed files by docs/formats.md alone, and in-toto with two other verifiers."""

import hashlib
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from base64 import b64decode
from collections.abc import Callable
from pathlib import Path
from typing import Any

from blake3 import blake3
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

Json = dict[str, Any]


def u64(number: int) -> bytes:
    return number.to_bytes(8, "big")


def frame(*fields: str | bytes) -> bytes:
    parts = [field.encode() if isinstance(field, str) else field for field in fields]
    return blake3(b"".join(u64(len(part)) + part for part in parts)).digest()


def read_signed(data: bytes, kind: str, signer: str) -> list[Json]:
    *lines, last = [line.rstrip() for line in data.split(b"\n") if line.strip()]
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signer.removeprefix("ed25519:")))
    key.verify(b64decode(json.loads(last)["signature"]), frame("assize.signed.v1", *lines))
    header, *content = map(json.loads, lines)
    assert (header["assize"], header["format"], header["signer"]) == (kind, 1, signer)
    return [header, *content]


def check_bundle(data: bytes, signer: str) -> tuple[list[Json], bytes]:
    """Gives the entries and the subject's manifest."""
    header, *lines = read_signed(data, "bundle", signer)
    blobs = [b64decode(line["manifest"]) for line in lines if "manifest" in line]
    manifests = {blake3(blob).hexdigest(): blob for blob in blobs}
    entries = [line["entry"] for line in lines if "entry" in line]
    head = bytes(32)
    for revision, entry in enumerate(entries, 1):
        head = frame("assize.entry.v1", header["assessment"], u64(revision), head, entry["payload"])
        assert (entry["revision"], entry["digest"]) == (revision, head.hex())
        event = json.loads(entry["payload"])
        assert list(event["change"]) == [entry["kind"]]
        assert entry.get("key") == event.get("idempotency", {}).get("key")
        if "body" in entry:
            assert blake3(entry["body"].encode()).hexdigest() == event["body"]
    subject, seal = change(entries[0])["plan"]["subject"], change(entries[-1])
    assert entries[-1]["kind"] == "sealed" and subject["kept"] in manifests
    assert (seal["plan"], seal["head"]) == (entries[0]["digest"], entries[-2]["digest"])
    assert seal["subject"] == subject["digest"]
    return entries, manifests[subject["digest"]]


def change(entry: Json) -> Json:
    return json.loads(entry["payload"])["change"][entry["kind"]]


def check_seal(seal: Json, coverage: list[Json], findings: list[Json]) -> None:
    fields = [field for row in coverage for field in (row["obligation"], row["status"])]
    assert seal["coverage"] == frame("assize.coverage.v1", *fields).hex()
    fields = []
    for row in sorted(findings, key=lambda row: [int(n) for n in row["id"][1:].split(".")]):
        fields += [bytes.fromhex(row["fingerprint"]), row["rule"] or "", row["severity"] or ""]
        fields += [row["state"], u64(row["blocking"])]
    assert seal["findings"] == frame("assize.findings.v1", *fields).hex()


def history(database: Path) -> list[str]:
    columns = "version - 1, version, store, applied_at, sql_digest, backup, backup_digest"
    sql = f"SELECT {columns}, state_before, state_after, previous FROM migrations ORDER BY version"
    digests = []
    for row in sqlite3.connect(database).execute(sql):
        texts = [None if field is None else str(field).encode() for field in row]
        fields = [b"\xff" * 8 if text is None else u64(len(text)) + text for text in texts]
        digests.append(blake3(b"assize.migration.v1" + b"".join(fields)).hexdigest())
    return digests


def check_envelope(data: bytes, signer: str, edit: Callable[[bytes], bytes] = bytes) -> Json:
    envelope = Envelope.from_dict(json.loads(data))
    envelope.payload = edit(envelope.payload)
    public = {"public": signer.removeprefix("ed25519:")}
    envelope.verify([SSlibKey(signer, "ed25519", "ed25519", public)], 1)
    assert envelope.payload_type == "application/vnd.in-toto+json"
    return json.loads(envelope.payload)


def cosign_accepts(folder: Path, envelope: bytes, pem: str, manifest: bytes) -> bool:
    for name, data in [("envelope", envelope), ("key.pem", pem.encode()), ("manifest", manifest)]:
        (folder / name).write_bytes(data)
    flags = ["--key=key.pem", "--signature=envelope", "--type=urn:assize:assessment:v1"]
    command = ["cosign", "verify-blob-attestation", *flags, "--insecure-ignore-tlog", "manifest"]
    return subprocess.run(command, cwd=folder, check=False, capture_output=True).returncode == 0


def must_fail(check: Callable[..., object], *args: object) -> None:
    try:
        check(*args)
    except (InvalidSignature, VerificationError):
        return
    raise AssertionError(f"{check.__name__} accepted a changed file")


def check_store(binary: str, store: Path) -> int:
    def assize(*args: str) -> Json:
        output = subprocess.check_output([binary, "--json", "--store", store, *args])
        return json.loads(output)["value"]

    def written(*args: str) -> bytes:
        assize(*args, "-o", str(store / "out"))
        return (store / "out").read_bytes()

    signer = assize("key", "show")["public_key"]
    header, *heads = read_signed(written("checkpoint"), "checkpoint", signer)
    assert header["migrations"] == history(store / "assize.db")
    sealed = [row["id"] for row in assize("list", "--state", "SEALED")["assessments"]]
    for stream in sealed:
        bundle = written("export", stream, "--format", "bundle", "--with-text")
        entries, manifest = check_bundle(bundle, signer)
        must_fail(check_bundle, bundle.replace(b"verdict", b"Verdict"), signer)
        seal, head = change(entries[-1]), entries[-1]["digest"]
        assert {"stream": stream, "revision": len(entries), "digest": head} in heads

        envelope = written("export", stream, "--format", "in-toto")
        statement = check_envelope(envelope, signer)
        must_fail(check_envelope, envelope, signer, bytes.lower)
        if stream == sealed[0] and shutil.which("cosign"):
            pem = assize("key", "show", "--pem")["pem"]
            other = [binary, "--store", str(store / "other"), "key", "show", "--pem"]
            stranger = subprocess.check_output(other, text=True, stderr=subprocess.DEVNULL)
            assert cosign_accepts(store, envelope, pem, manifest)
            assert not cosign_accepts(store, envelope, stranger, manifest)
            assert not cosign_accepts(store, envelope, pem, manifest + b"x")
        predicate = statement["predicate"]
        assert statement["_type"] == "https://in-toto.io/Statement/v1"
        assert statement["subject"][0]["digest"]["sha256"] == hashlib.sha256(manifest).hexdigest()
        assert (predicate["seal"], predicate["head"]) == (seal, head)
        assert predicate["verdict"] == seal["verdict"]
        check_seal(seal, predicate["coverage"], assize("findings", stream)["findings"])
    return len(sealed)


if __name__ == "__main__":
    count = 0
    for fixture in sorted(Path("tests/fixtures/stores").glob("v*/assize.db")):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(fixture, folder)
            count += check_store(sys.argv[1], Path(folder))
    assert count > 0
    print(f"The bundles and attestations of {count} assessments verify.")
