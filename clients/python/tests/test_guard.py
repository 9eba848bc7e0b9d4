import asyncio
import enum
import inspect
from datetime import date
from types import SimpleNamespace

import pytest
from assize import ApprovalRequired, AssizeError, Denied, Guard, ReportFailed, connect

SHOP = {"repo": "shop"}


def never(*_):
    pytest.fail("the effect ran")


def last_context(site, guard):
    entries = site.run("lease", "log", guard.lease)["entries"]
    return entries[-1]["decision"]["context"]


def meddling(guard, meddle):
    """A guard that calls `meddle` between each check and its effect."""

    class Meddling(Guard):
        def check(self, *args, **kwargs):
            decision = guard.check(*args, **kwargs)
            meddle()
            return decision

    return Meddling(guard.lease)


def test_a_lease_from_its_first_request_to_its_end(site, connection):
    guard = Guard(site.lease(), connection)

    def comment(number, effect=lambda context: context["number"]):
        return guard.run("github", "issue.comment", {**SHOP, "number": number}, effect)

    with pytest.raises(Denied, match="authority_fact_unresolved"):
        comment(7, never)
    assert guard.run("github", "issue.list", SHOP, lambda _: [{"number": 7}]) == [{"number": 7}]
    assert comment(7) == 7

    with pytest.raises(ApprovalRequired) as asked:
        comment(8, never)
    assert asked.value.authority_delta["requested_value"] == 8
    site.run("lease", "approve", guard.lease, asked.value.receipt["id"])
    assert comment(8) == 8

    guard.complete()
    with pytest.raises(Denied, match="task_lease_completed"):
        comment(7, never)


def test_a_key_runs_its_effect_once(site, connection):
    guard = Guard(site.lease(), connection)
    assert guard.run("github", "issue.get", SHOP, lambda _: "done", key="--clé") == "done"
    with pytest.raises(Denied) as denied:
        guard.run("github", "issue.get", SHOP, never, key="--clé")
    assert denied.value.code == "repeated"


def test_an_id_is_neither_a_flag_nor_a_route(site, connection):
    for lease in ("--help", site.lease() + "/complete?"):
        assert Guard(lease, connection).check("github", "issue.get", SHOP).decision == "deny"


@pytest.mark.parametrize("through_server", [False, True])
def test_the_host_derives_a_fact_by_hand(site, guard, through_server):
    if through_server:
        token = site.token("host", "admin")
        site.serve()
        guard = Guard(guard.lease, connect(site.url, token=token))
    receipt = guard.check("github", "issue.get", SHOP).receipt["id"]
    guard.derive("issue", receipt=receipt, from_=["repository"], selector="/number", value=-1)
    assert guard.check("github", "issue.comment", {**SHOP, "number": -1}).decision == "allow"


def test_a_result_that_cannot_be_reported_is_not_lost(guard):
    result = [{"number": 7, "opened": date(2027, 1, 1)}]
    with pytest.raises(ReportFailed, match=r"result\[0\].opened") as failed:
        guard.run("github", "issue.list", SHOP, lambda _: result)
    assert failed.value.result is result
    assert guard.run("github", "issue.get", SHOP, lambda _: result) is result


def test_the_context_is_every_argument_by_name(site, guard):
    def get(number, /, *labels, repo="shop", **more):
        """Gets an issue."""
        return number, labels, repo, more

    wrapped = guard.wrap(get, "github", "issue.get")
    assert (inspect.signature(wrapped), wrapped.__doc__) == (inspect.signature(get), get.__doc__)
    assert wrapped(2**64 - 1, "bug", é=0.1) == (2**64 - 1, ("bug",), "shop", {"é": 0.1})
    assert last_context(site, guard) == {**SHOP, "number": 2**64 - 1, "labels": ["bug"], "é": 0.1}
    with pytest.raises(AssizeError, match="two arguments"):
        wrapped(1, number=2)


def test_an_async_function_stays_async(guard):
    async def list_issues(repo):
        return [{"number": 7}]

    wrapped = guard.wrap(list_issues, "github", "issue.list")
    assert inspect.iscoroutinefunction(wrapped)
    with pytest.raises(Denied, match="resource_constraint_mismatch"):
        asyncio.run(wrapped("bank"))
    assert asyncio.run(wrapped("shop")) == [{"number": 7}]
    assert guard.check("github", "issue.comment", {**SHOP, "number": 7}).decision == "allow"


def test_a_generator_is_refused(guard):
    with pytest.raises(AssizeError, match="generator"):
        guard.wrap(lambda: (yield), "github", "issue.list")


def test_a_mutation_after_the_check_changes_nothing(guard):
    labels = ["bug"]
    guard = meddling(guard, lambda: labels.append("late"))
    wrapped = guard.wrap(lambda repo, labels: labels, "github", "issue.get")
    assert wrapped("shop", labels) == ["bug"]
    judged = guard.run("github", "issue.get", {**SHOP, "labels": labels}, lambda context: context)
    assert judged["labels"] == ["bug", "late"] != labels


def test_an_object_that_changes_after_the_check_is_refused(guard):
    issue = SimpleNamespace(repo="shop")
    guard = meddling(guard, lambda: setattr(issue, "repo", "bank"))
    wrapped = guard.wrap(
        lambda issue: never(), "github", "issue.get", lambda given: {"repo": given["issue"].repo}
    )
    with pytest.raises(AssizeError, match="changed"):
        wrapped(issue)


def test_what_is_not_plain_json_is_refused(guard):
    circle = []
    circle.append(circle)
    level = enum.IntEnum("Level", "LOW").LOW
    wrapped = guard.wrap(lambda repo, value: never(), "github", "issue.get")
    numbers = [float("nan"), float("inf"), 2**64, -(2**63) - 1, level]
    for value in [*numbers, (1,), {1: 2}, b"", "\ud800", [date(2027, 1, 1)], circle]:
        with pytest.raises(AssizeError, match="INVALID_REQUEST: context.value"):
            wrapped("shop", value)


def test_a_tool_with_no_mapping_is_left_out(guard):
    def get(repo):
        return repo

    mapping = {"get": {"service": "github", "action": "issue.get"}}
    for given in ([get, never], {"get": get, "delete": never}):
        tools = guard.tools(given, mapping)
        assert list(tools) == ["get"]
        with pytest.raises(Denied):
            tools["get"]("bank")
