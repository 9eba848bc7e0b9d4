import { anchorIn } from "./anchor.js";
import type { Connection } from "./connection.js";
import { AssizeError, hasCode } from "./errors.js";
import { isPlainObject, snapshot } from "./json.js";
import type { Anchor, Json, Task } from "./protocol.js";

const LARGEST_RECORD = 1 << 20;

/** One run of a role, as the worker's function sees it. */
export class Attempt {
  readonly task: Task;
  /** A private copy of the frozen files. */
  readonly subjectDir: string;
  /** It aborts on SIGTERM, and once the attempt is known to be canceled or replaced. */
  readonly signal: AbortSignal;
  readonly #connection: Connection;
  readonly #cancellation: AbortController;
  readonly #steps = new Map<string, Promise<unknown>>();

  constructor(task: Task, subjectDir: string, connection: Connection, cancel: AbortController) {
    this.task = task;
    this.subjectDir = subjectDir;
    this.signal = cancel.signal;
    this.#connection = connection;
    this.#cancellation = cancel;
    for (const record of task.records) {
      if (isStep(record)) this.#steps.set(record.step, Promise.resolve(record.result));
    }
  }

  /** The anchor of some lines of a file. Lines count from 1, and `lastLine` is included. */
  anchor(path: string, firstLine: number, lastLine: number = firstLine): Anchor {
    return anchorIn(this.subjectDir, path, firstLine, lastLine);
  }

  /**
   * Runs `work` and records its result, which must be plain JSON. No result counts as `null`.
   * If this attempt or an earlier one has recorded `key`, it gives that result and runs nothing.
   */
  async step<T>(key: string, work: () => T | Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    // Another type of key would not be found among the records.
    if (typeof key !== "string") throw new TypeError("a step's key is a string");
    let step = this.#steps.get(key);
    if (!step) {
      step = this.#record(key, work);
      this.#steps.set(key, step);
      step.catch(() => this.#steps.delete(key));
    }
    return structuredClone(await step) as T;
  }

  async #record(key: string, work: () => unknown): Promise<unknown> {
    const result = snapshot((await work()) ?? null, "result");
    const line = JSON.stringify({ step: key, result });
    const size = Buffer.byteLength(line);
    if (size > LARGEST_RECORD) {
      const message = `the result of step "${key}" takes ${size} bytes, and a record may have 1 MiB`;
      const hint = "cut the work into smaller steps, or return less";
      throw new AssizeError({ code: "LIMIT_EXCEEDED", message, hint });
    }
    try {
      await this.#connection.record(this.task, line);
    } catch (error) {
      if (hasCode(error, "CANCELED", "STALE_FENCE")) this.#cancellation.abort(error);
      throw error;
    }
    return result;
  }
}

function isStep(record: Json): record is { step: string; result: Json } {
  if (!isPlainObject(record) || Object.keys(record).length !== 2) return false;
  return typeof record.step === "string" && "result" in record;
}
