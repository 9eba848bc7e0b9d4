"""Running an effect only if its lease allows it."""

from __future__ import annotations

import asyncio
import functools
import inspect
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypedDict, TypeVar, cast
from uuid import uuid4

from ._arguments import Arguments, Context, Mapper, copy_of_context
from ._call import Call, Connection
from ._connect import connect
from ._decision import Decision, Receipt
from ._errors import ApprovalRequired, AssizeError, Denied, ReportFailed, invalid
from ._json import encode, members, snapshot

T = TypeVar("T")
Tool = TypeVar("Tool", bound=Callable[..., Any])


class _Action(TypedDict):
    service: str
    action: str


class ToolMapping(_Action, total=False):
    """What a tool does, as the arguments of `Guard.wrap`."""

    context: Mapper


class Guard:
    """Judges effects under one lease, which by default is the one that ASSIZE_LEASE names."""

    def __init__(self, lease: str | None = None, connection: Connection | None = None) -> None:
        self.lease = os.environ.get("ASSIZE_LEASE", "") if lease is None else lease
        if not self.lease:
            raise invalid("a guard needs a lease", "give its id, or give the role a mission")
        self._connection = connection or connect()

    def check(
        self, service: str, action: str, context: Context, *, key: str | None = None
    ) -> Decision:
        """Gives the decision alone. An `allow` reserves its amount and uses up its approval."""
        request = encode(
            {"service": service, "action": action, "context": copy_of_context(context)}
        )
        call = Call(
            command=["lease", "check"],
            operands=(self.lease,),
            stdin=request,
            route=["leases", self.lease, "check"],
            body=request,
            key=key,
        )
        return Decision(**members(Decision, self._connection.send(call)))

    def run(
        self,
        service: str,
        action: str,
        context: Context,
        effect: Callable[[Context], T],
        *,
        key: str | None = None,
    ) -> T:
        """Calls `effect` with the context that was allowed, and for one `key` never twice."""
        judged = copy_of_context(context)
        decision = self.check(service, action, judged, key=key)
        receipt = _require_allow(decision)
        result = effect(judged)
        if decision.derives:
            self._report(receipt, result)
        return result

    async def run_async(
        self,
        service: str,
        action: str,
        context: Context,
        effect: Callable[[Context], Awaitable[T]],
        *,
        key: str | None = None,
    ) -> T:
        """As `run`, for an async effect. It does not block the event loop."""
        judged = copy_of_context(context)
        decision = await asyncio.to_thread(self.check, service, action, judged, key=key)
        receipt = _require_allow(decision)
        result = await effect(judged)
        if decision.derives:
            await asyncio.to_thread(self._report, receipt, result)
        return result

    def wrap(
        self, function: Tool, service: str, action: str, context: Mapper | None = None
    ) -> Tool:
        """Guards each call of a function, whose arguments by name are the context.

        `context` can make another context of them, as to leave a framework's object out. The
        function gets a copy of each argument that is plain JSON. It gets any other as it is, so
        `context` is then called again after the check, and must give the same.
        """
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise invalid("a generator cannot be guarded, since its effect comes after its call")
        signature = inspect.signature(function)

        def guarded(*args: Any, **kwargs: Any) -> Any:
            given = Arguments(signature.bind(*args, **kwargs), context)
            return self.run(service, action, given.context, lambda _: given.pass_to(function))

        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            given = Arguments(signature.bind(*args, **kwargs), context)
            return await self.run_async(
                service, action, given.context, lambda _: given.pass_to(function)
            )

        is_async = any(map(inspect.iscoroutinefunction, [function, type(function).__call__]))
        return cast(Tool, functools.wraps(function)(guarded_async if is_async else guarded))

    def tools(
        self, tools: Iterable[Tool] | Mapping[str, Tool], mapping: Mapping[str, ToolMapping]
    ) -> dict[str, Tool]:
        """Wraps the tools that `mapping` names, and leaves the others out."""
        named = tools if isinstance(tools, Mapping) else {tool.__name__: tool for tool in tools}
        return {
            name: self.wrap(tool, **mapping[name])
            for name, tool in named.items()
            if name in mapping
        }

    def derive(
        self,
        fact_id: str,
        *,
        receipt: str,
        from_: list[str],
        selector: str,
        value: Any = None,
        kind: str = "",
    ) -> None:
        """Adds a fact that the effect of an `allow` brought to light. Only the host may."""
        fact = {"fact_id": fact_id, "kind": kind, "receipt": receipt, "selector": selector}
        flags = [f"--kind={kind}", f"--receipt={receipt}", f"--selector={selector}"]
        flags += [f"--from={source}" for source in from_]
        if value is not None:
            flags.append("--value=" + encode(snapshot(value, "value")).decode())
        call = Call(
            command=["lease", "derive", *flags],
            operands=(self.lease, fact_id),
            route=["leases", self.lease, "facts"],
            body=encode({**fact, "from": from_, "value": value}),
            key=uuid4().hex,
        )
        self._connection.send(call)

    def complete(self) -> None:
        """Ends the lease, because its task is done."""
        call = Call(
            command=["lease", "complete"],
            operands=(self.lease,),
            route=["leases", self.lease, "complete"],
            key=uuid4().hex,
        )
        self._connection.send(call)

    def _report(self, receipt: Receipt, result: Any) -> None:
        try:
            plain = snapshot(result, "result")
            call = Call(
                command=["lease", "report"],
                operands=(self.lease, receipt["id"]),
                stdin=encode(plain),
                route=["leases", self.lease, "results"],
                body=encode({"receipt": receipt["id"], "result": plain}),
            )
            self._connection.send(call)
        except AssizeError as error:
            raise ReportFailed(result, receipt) from error


def _require_allow(decision: Decision) -> Receipt:
    code, reason, receipt = decision.code, decision.reason, decision.receipt
    if decision.decision == "require_approval":
        raise ApprovalRequired(code, reason, receipt, decision.authority_delta)
    if decision.decision != "allow" or receipt is None:
        raise Denied(code, reason, receipt)
    if decision.repeated is not False:
        reason = "this key was allowed before, so the effect may have happened"
        raise Denied("repeated", reason, receipt)
    return receipt
