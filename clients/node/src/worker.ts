import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Attempt } from "./attempt.js";
import { connect } from "./connect.js";
import type { Connection } from "./connection.js";
import { AssizeError, hasCode } from "./errors.js";
import type { Contribution, Task } from "./protocol.js";

/** Of a reason, Assize takes 4,096 bytes. */
const REASON_CHARACTERS = 1000;
const LONGEST_PAUSE_MS = 60_000;

export type Work = (attempt: Attempt) => Contribution | Promise<Contribution>;

export interface OutsideOptions {
  role: string;
  /** The default is a server's oldest in which the role is ready, or a store's latest. */
  assessment?: string;
  /** This worker's version, for a role that names one. */
  version?: string;
  connection?: Connection;
}

/** Does the attempt of a command role: it reads the task, and prints the contribution. */
export async function runCommand(work: Work): Promise<void> {
  const task = (await json(process.stdin)) as Task;
  const output = await cancelable((cancel) =>
    contribute(work, new Attempt(task, task.subject_dir ?? process.cwd(), connect(), cancel)),
  );
  await new Promise((written) => process.stdout.write(`${output}\n`, written));
}

/**
 * Claims and does one attempt of an outside role. It gives `false` if there was none to claim.
 * After an error or a cancellation it gives the attempt up, and throws.
 */
export async function runOutside(work: Work, options: OutsideOptions): Promise<boolean> {
  const { connection = connect() } = options;
  return cancelable(async (cancel) => {
    const task = await claim(connection, options);
    if (task) await carryOut(work, task, connection, cancel);
    // A caller that loops must not miss a SIGTERM that came during the claim or the submission.
    if (hasCode(cancel.signal.reason, "CANCELED")) throw cancel.signal.reason;
    return task !== undefined;
  });
}

async function cancelable<T>(run: (cancel: AbortController) => Promise<T>): Promise<T> {
  const cancel = new AbortController();
  const stop = (): void =>
    cancel.abort(new AssizeError({ code: "CANCELED", message: "the worker got SIGTERM" }));
  process.once("SIGTERM", stop);
  try {
    return await run(cancel);
  } finally {
    process.off("SIGTERM", stop);
  }
}

async function contribute(work: Work, attempt: Attempt): Promise<string> {
  attempt.signal.throwIfAborted();
  const contribution = await work(attempt);
  // Work that stopped early must not pass for complete.
  attempt.signal.throwIfAborted();
  return JSON.stringify(contribution ?? null);
}

async function claim(connection: Connection, options: OutsideOptions): Promise<Task | undefined> {
  const { role, assessment, version } = options;
  for (const id of assessment === undefined ? await connection.ready(role) : [assessment]) {
    try {
      return await connection.claim(id, role, version);
    } catch (error) {
      // The role is not ready, or another worker or an operator came first.
      if (!hasCode(error, "CONFLICT", "CANCELED", "STALE_FENCE")) throw error;
    }
  }
  return undefined;
}

async function carryOut(
  work: Work,
  task: Task,
  connection: Connection,
  cancel: AbortController,
): Promise<void> {
  const scratch = await mkdtemp(join(tmpdir(), "assize-"));
  const ended = new AbortController();
  keepAlive(task, connection, ended.signal).catch((error) => {
    if (!ended.signal.aborted) cancel.abort(error);
  });
  try {
    const subjectDir = await connection.subject(task, scratch, cancel.signal);
    const attempt = new Attempt(task, subjectDir, connection, cancel);
    await connection.submit(task, await contribute(work, attempt));
  } catch (thrown) {
    const error = cancel.signal.aborted ? cancel.signal.reason : thrown;
    // If this is lost, the attempt expires. The caller needs the first error more.
    await connection.fail(task, reasonOf(error)).catch(() => {});
    throw error;
  } finally {
    ended.abort();
    await rm(scratch, { recursive: true, force: true });
  }
}

/** It throws once the attempt is no longer this worker's. An outage does not stop the work. */
async function keepAlive(task: Task, connection: Connection, signal: AbortSignal): Promise<never> {
  const pause = Math.min((task.lease_ms ?? Infinity) / 3, LONGEST_PAUSE_MS);
  let due = performance.now() + pause;
  for (;;) {
    await sleep(Math.max(due - performance.now(), 0), undefined, { signal });
    due = performance.now() + pause;
    try {
      await connection.heartbeat(task, signal);
    } catch (error) {
      if (!(error instanceof AssizeError && error.retryable)) throw error;
    }
  }
}

function reasonOf(error: unknown): string {
  const start = String(error).slice(0, REASON_CHARACTERS);
  // Half of a surrogate pair is not UTF-8, and a command line cannot hold a NUL.
  return Buffer.from(start).toString().replaceAll("\0", " ");
}
