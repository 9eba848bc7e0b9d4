"""Values that Assize reads exactly as Python holds them."""

from __future__ import annotations

import json
import math
import re
from dataclasses import fields
from typing import Any

from ._errors import invalid

# Assize reads any other integer as the nearest float.
_INTEGERS = range(-(2**63), 2**64)
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_DEEPEST = 128


def snapshot(value: Any, where: str, depth: int = 0) -> Any:
    """Copies plain JSON, and refuses all that `json` would change, such as a tuple or an enum."""
    kind = type(value)
    if depth > _DEEPEST:
        raise invalid(f"{where[:80]} is nested too deeply, or contains itself")
    if kind is list:
        return [snapshot(item, f"{where}[{at}]", depth + 1) for at, item in enumerate(value)]
    if kind is dict:
        if not all(_is_text(name) for name in value):
            raise invalid(f"{where} is not plain JSON: it has a key that is not text")
        return {name: snapshot(item, f"{where}.{name}", depth + 1) for name, item in value.items()}
    is_number = (kind is int and value in _INTEGERS) or (kind is float and math.isfinite(value))
    if value is None or kind is bool or is_number or _is_text(value):
        return value
    raise invalid(f"{where} is not plain JSON: this {kind.__name__} has no exact form in it")


def _is_text(value: object) -> bool:
    return type(value) is str and not _SURROGATE.search(value)


def encode(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def members(shape: type, answer: dict[str, Any]) -> dict[str, Any]:
    """What a dataclass takes of an answer, to which a later release may add."""
    return {field.name: answer.get(field.name) for field in fields(shape)}
