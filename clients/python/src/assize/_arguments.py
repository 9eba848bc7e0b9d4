"""Turning a function's arguments into a request's context."""

from __future__ import annotations

from collections.abc import Callable
from inspect import BoundArguments, Parameter
from typing import Any

from ._errors import AssizeError, invalid
from ._json import encode, snapshot

Context = dict[str, Any]
Mapper = Callable[[dict[str, Any]], Context]


class Arguments:
    """One call's arguments, copied so that the function gets what was judged."""

    def __init__(self, bound: BoundArguments, mapper: Mapper | None) -> None:
        bound.apply_defaults()
        self._bound = bound
        self._mapper = mapper
        self._shares_an_object = False
        for name, value in bound.arguments.items():
            kind = bound.signature.parameters[name].kind
            if kind is Parameter.VAR_POSITIONAL:
                bound.arguments[name] = [self._copy(item) for item in value]
            elif kind is Parameter.VAR_KEYWORD:
                bound.arguments[name] = {key: self._copy(item) for key, item in value.items()}
            else:
                bound.arguments[name] = self._copy(value)
        self.context = self._context()

    def pass_to(self, function: Callable[..., Any]) -> Any:
        if self._shares_an_object and encode(self._context()) != encode(self.context):
            raise invalid("an argument changed while its request was judged")
        return function(*self._bound.args, **self._bound.kwargs)

    def _copy(self, value: Any) -> Any:
        try:
            return snapshot(value, "an argument")
        except AssizeError:
            # Such as a framework's own object. It is refused if it reaches the context.
            self._shares_an_object = True
            return value

    def _context(self) -> Context:
        named: dict[str, Any] = {}
        for name, value in self._bound.arguments.items():
            # A lease knows each of `**kwargs` by its own name.
            is_spread = self._bound.signature.parameters[name].kind is Parameter.VAR_KEYWORD
            for key, item in value.items() if is_spread else [(name, value)]:
                if key in named:
                    raise invalid(f"two arguments have the name `{key}`")
                named[key] = self._copy(item)
        return copy_of_context(named if self._mapper is None else self._mapper(named))


def copy_of_context(context: Context) -> Context:
    if not isinstance(context, dict):
        raise invalid("a context is a dict")
    copy: Context = snapshot(context, "context")
    return copy
