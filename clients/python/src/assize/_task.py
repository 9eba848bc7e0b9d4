"""What a worker is given, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypedDict

from ._errors import invalid


class Anchor(TypedDict):
    """A span of bytes in a frozen file."""

    path: str
    start: int
    end: int


class _Claim(TypedDict):
    id: str
    weakness: str
    control: str
    claim: str
    anchors: list[Anchor]


class Contract(TypedDict):
    """The conditions that proofs of a candidate may name."""

    id: str
    severity: str | None
    claim: str
    rejections: list[str]
    negative_controls: list[str]
    min_lineages: int


class Candidate(_Claim):
    """Another role's claim, for this one to prove or disprove."""

    contract: Contract


class Proposal(_Claim, total=False):
    """A candidate, as its finder gives it."""

    ecosystem: str
    evidence: list[int]


class Proof(TypedDict):
    candidate: str
    purpose: Literal["CLAIM_VALIDATION", "CLAIM_REJECTION", "NEGATIVE_CONTROL"]
    condition: str
    result: Literal["PROVED", "NOT_PROVED", "INCONCLUSIVE"]
    evidence: str


class _Disposition(TypedDict):
    disposition: Literal["COMPLETE", "PARTIAL"]


class Contribution(_Disposition, total=False):
    candidates: list[Proposal]
    proofs: list[Proof]
    limitations: list[str]
    challenges: list[dict[str, str]]
    hypotheses: Any
    coverage_observations: Any
    follow_up_requests: Any
    uncertainty: Any


@dataclass(frozen=True)
class Task:
    assessment: str
    attempt: str
    role: str
    fence: str = field(repr=False)
    lease_ms: int | None
    task_lease: str | None
    subject_dir: str | None
    manifest: str
    report: str | None
    targets: list[str]
    files: list[str]
    changed: list[str] | None
    records: list[Any]
    candidates: list[Candidate]


def local_copy(task: Task) -> Path:
    if task.subject_dir is None:
        raise invalid("this task has no copy of the subject")
    return Path(task.subject_dir)
