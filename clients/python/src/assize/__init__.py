"""Guard an agent's tools with a task lease, and write workers for Assize."""

from ._attempt import Attempt
from ._call import Connection
from ._connect import connect
from ._decision import Decision
from ._errors import ApprovalRequired, AssizeError, Denied, Refused, ReportFailed
from ._guard import Guard, ToolMapping
from ._task import Anchor, Candidate, Contribution, Proof, Proposal, Task
from ._worker import run_command, run_outside

__all__ = [
    "Anchor",
    "ApprovalRequired",
    "AssizeError",
    "Attempt",
    "Candidate",
    "Connection",
    "Contribution",
    "Decision",
    "Denied",
    "Guard",
    "Proof",
    "Proposal",
    "Refused",
    "ReportFailed",
    "Task",
    "ToolMapping",
    "connect",
    "run_command",
    "run_outside",
]
