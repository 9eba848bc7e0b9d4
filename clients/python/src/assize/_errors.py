"""What the client raises."""

from __future__ import annotations

from typing import Any

from ._decision import AuthorityDelta, Receipt


class AssizeError(Exception):
    """A call was refused, or got no answer. `code` is one of the command line's."""

    def __init__(
        self, code: str, message: str, hint: str | None = None, retryable: bool = False
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.hint = hint
        self.retryable = retryable

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" + (f" ({self.hint})" if self.hint else "")


def invalid(message: str, hint: str | None = None) -> AssizeError:
    return AssizeError("INVALID_REQUEST", message, hint)


def unavailable(message: str) -> AssizeError:
    return AssizeError("UNAVAILABLE", message, retryable=True)


class Refused(Exception):
    """The lease did not let the effect run."""

    def __init__(self, code: str, reason: str | None, receipt: Receipt | None) -> None:
        super().__init__(code, reason, receipt)
        self.code = code
        self.reason = reason
        self.receipt = receipt

    def __str__(self) -> str:
        return f"{self.code}: {self.reason}" if self.reason else self.code


class Denied(Refused):
    """The request was denied. The code is `repeated` if its key was allowed before."""


class ApprovalRequired(Refused):
    """The same request is allowed once, after someone has approved its receipt."""

    def __init__(
        self,
        code: str,
        reason: str | None,
        receipt: Receipt | None,
        authority_delta: AuthorityDelta | None = None,
    ) -> None:
        super().__init__(code, reason, receipt)
        self.authority_delta = authority_delta


class ReportFailed(Exception):
    """The effect has happened and gave `result`, but the lease may not have learned of it."""

    def __init__(self, result: Any, receipt: Receipt) -> None:
        super().__init__(result, receipt)
        self.result = result
        self.receipt = receipt

    def __str__(self) -> str:
        return f"the effect has happened, but its result was not reported: {self.__cause__}"
