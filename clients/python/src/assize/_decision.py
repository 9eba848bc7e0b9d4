"""What a lease says of one request."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypedDict


class Receipt(TypedDict):
    """A decision's entry in the journal. An approval or a derived fact cites its `id`."""

    id: str
    mission: str
    lease: str
    agent: str
    service: str
    action: str
    request_hash: str
    code: str


class AuthorityDelta(TypedDict):
    """What a request asks for beyond its lease."""

    service: str
    action: str
    context_field: str | None
    requested_value: Any
    current_fact_id: str | None


@dataclass(frozen=True)
class Decision:
    """`decision` is `allow`, `deny` or `require_approval`, and `code` says why."""

    decision: str
    code: str
    reason: str | None
    receipt: Receipt | None
    repeated: bool
    authority_delta: AuthorityDelta | None
    derives: bool
