import os
import socket
import sysconfig

import pytest
from assize import AssizeError, Denied, Guard, ReportFailed, connect, run_outside
from conftest import ASSIZE, ok, refusal

ALLOW = {"decision": "allow", "code": "allowed", "receipt": {"id": "1-a"}, "repeated": False}


def run(connection, lease="lease", **options):
    return Guard(lease, connection).run("github", "issue.get", {"repo": "shop"}, len, **options)


def test_the_command_is_sought_in_order(site, monkeypatch):
    for place in ("named", "scripts", "path"):
        site.write(f"{place}/assize", f"#!/bin/sh\necho {place} >&2; exit 9").chmod(0o700)
    monkeypatch.setenv("ASSIZE", str(site.folder / "named/assize"))
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(site.folder / name))
    monkeypatch.setenv("PATH", str(site.folder / "path"))
    for place in ("named", "scripts", "path"):
        with pytest.raises(AssizeError, match=f"exited with 9: {place}"):
            run(connect())
        monkeypatch.delenv("ASSIZE", raising=False)
        os.remove(site.folder / place / "assize")
    with pytest.raises(AssizeError, match="no assize command"):
        run(connect())
    monkeypatch.setenv("ASSIZE", ASSIZE)
    assert run(connect(store=site.store), site.lease()) == 1


def test_the_variables_choose_the_transport(site, scripted, monkeypatch):
    lease = site.lease()
    monkeypatch.setenv("ASSIZE_SERVER", scripted.url)
    with pytest.raises(AssizeError, match="needs a token"):
        connect()
    assert run(connect(store=site.store), lease) == 1

    monkeypatch.setenv("ASSIZE_TOKEN", "secret")
    scripted.answers = [ok(ALLOW)]
    assert run(connect()) == 1
    monkeypatch.delenv("ASSIZE_TOKEN")

    monkeypatch.delenv("ASSIZE_STORE")
    monkeypatch.setenv("XDG_DATA_HOME", str(site.folder))
    monkeypatch.setenv("ASSIZE_SOCKET", str(site.folder / "absent"))
    monkeypatch.setenv("ASSIZE_PATIENCE", "1s")
    with pytest.raises(Denied, match="store_unavailable"):
        run(connect())
    assert [headers["Authorization"] for _, headers, _ in scripted.requests] == ["Bearer secret"]


def test_a_refusal_keeps_its_fields(site):
    lease = site.lease()
    site.serve()
    for connection in (connect(site.url, token="wrong"), connect(store=site.store, token="wrong")):
        with pytest.raises(AssizeError) as refused:
            run(connection, lease)
        assert (refused.value.code, refused.value.retryable) == ("UNAUTHORIZED", False)


def test_a_call_with_a_key_is_repeated(scripted):
    passing = [None, refusal(503, "OUTCOME_UNKNOWN"), (502, b"Bad Gateway", {})]
    scripted.answers = [*passing, ok(ALLOW)]
    assert run(scripted.connection, key="k") == 1
    assert [headers["Idempotency-Key"] for _, headers, _ in scripted.requests] == ["k"] * 4


def test_a_claim_is_repeated_with_its_fence(scripted):
    scripted.answers = [None, refusal(409, "CONFLICT")]
    assert not run_outside(len, "reviewer", assessment="a", connection=scripted.connection)
    first, second = (body for _, _, body in scripted.requests)
    assert first == second


@pytest.mark.parametrize("answer", [None, refusal(503, "UNAVAILABLE")])
def test_a_call_with_no_key_is_sent_once(scripted, answer):
    scripted.answers = [answer, ok(ALLOW)]
    with pytest.raises(AssizeError) as failed:
        run(scripted.connection)
    assert failed.value.retryable
    assert len(scripted.requests) == 1


def test_a_silent_server_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(AssizeError, match="UNAVAILABLE.*timed out"):
            run(connect(url, token="secret", timeout=0.05, patience=0.1), key="k")


def test_no_redirect_is_followed(scripted):
    scripted.answers = [(302, b"", {"Location": scripted.url + "/elsewhere"}), ok(ALLOW)]
    with pytest.raises(AssizeError, match="302"):
        run(connect(scripted.url + "/under/", token="secret"), "a/b?c")
    assert [path for path, _, _ in scripted.requests] == ["/under/v1/leases/a%2Fb%3Fc/check"]


def test_a_malformed_request_is_not_sent(scripted):
    with pytest.raises(AssizeError, match="INVALID_REQUEST"):
        run(scripted.connection, "..")
    with pytest.raises(AssizeError, match="INVALID_REQUEST") as refused:
        run(connect(scripted.url, token="secret\n"))
    assert "secret" not in str(refused.value)
    assert not scripted.requests


def test_an_unknown_decision_is_a_denial(scripted):
    scripted.answers = [ok({**ALLOW, "decision": "allow_in_part"})]
    with pytest.raises(Denied):
        run(scripted.connection)


def test_a_lost_report_says_that_the_effect_has_happened(scripted):
    scripted.answers = [ok({**ALLOW, "derives": True}), None]
    with pytest.raises(ReportFailed) as failed:
        run(scripted.connection)
    assert (failed.value.result, failed.value.receipt["id"]) == (1, "1-a")
