import type { AuthorityDelta, Decision, Receipt } from "./protocol.js";

/** Assize refused a call, or could not be reached. */
export class AssizeError extends Error {
  override readonly name = "AssizeError";
  readonly code: string;
  readonly hint: string | undefined;
  readonly retryable: boolean;

  constructor(error: { code: string; message: string; hint?: string; retryable?: boolean }) {
    super(error.message);
    this.code = error.code;
    this.hint = error.hint;
    this.retryable = error.retryable ?? false;
  }
}

/** The lease did not allow the effect, which has not run. */
export class Refused extends Error {
  readonly code: string;
  readonly reason: string | null;
  readonly receipt: Receipt | null;

  constructor({ code, reason, receipt }: Decision) {
    super(reason ? `${code}: ${reason}` : code);
    this.code = code;
    this.reason = reason;
    this.receipt = receipt;
  }
}

export class Denied extends Refused {
  override readonly name = "Denied";
}

/** The same request can go ahead once a person has approved its receipt. */
export class ApprovalRequired extends Refused {
  override readonly name = "ApprovalRequired";
  readonly authorityDelta: AuthorityDelta | null;

  constructor(decision: Decision) {
    super(decision);
    this.authorityDelta = decision.authority_delta;
  }
}

/** The effect has happened and gave `result`, but the lease may not have derived its facts. */
export class ReportFailed extends Error {
  override readonly name = "ReportFailed";

  constructor(
    readonly result: unknown,
    readonly receipt: Receipt,
    cause: unknown,
  ) {
    super(`the effect has happened, but its result could not be reported: ${cause}`, { cause });
  }
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof AssizeError && codes.includes(error.code);
}
