import { AssizeError } from "./errors.js";
import type { Decision, Derivation, Task } from "./protocol.js";

/** The calls that a guard and a worker make. `connect` gives one. */
export interface Connection {
  check(lease: string, request: object, key?: string): Promise<Decision>;
  report(lease: string, receipt: string, result: unknown): Promise<void>;
  derive(lease: string, fact: Derivation): Promise<void>;
  complete(lease: string): Promise<void>;
  /** The assessments in which to try a claim. */
  ready(role: string): Promise<string[]>;
  claim(assessment: string, role: string, version?: string): Promise<Task>;
  /** Gives the folder of the task's files. If they must be fetched, it lies in `scratch`. */
  subject(task: Task, scratch: string, signal: AbortSignal): Promise<string>;
  heartbeat(task: Task, signal: AbortSignal): Promise<void>;
  record(task: Task, line: string): Promise<void>;
  submit(task: Task, output: string): Promise<void>;
  fail(task: Task, reason: string): Promise<void>;
}

/** The value in an answer's envelope. It throws the envelope's error, or else `unreadable`. */
export function unwrap<T>(answer: string, unreadable: AssizeError): T {
  let envelope: { ok?: boolean; value: T; error?: AssizeError } | null;
  try {
    envelope = JSON.parse(answer);
  } catch {
    throw unreadable;
  }
  if (envelope?.ok === true) return envelope.value;
  throw envelope?.error?.code ? new AssizeError(envelope.error) : unreadable;
}
