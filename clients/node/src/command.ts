import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { type Connection, unwrap } from "./connection.js";
import { AssizeError } from "./errors.js";
import type { Decision, Derivation, Task } from "./protocol.js";

interface Call {
  flags?: Record<string, string | string[] | undefined>;
  operands?: string[];
  input?: string;
  fence?: string;
  signal?: AbortSignal;
}

/** Runs the `assize` command, which reaches a store, or a confined role's runner. */
export class CommandConnection implements Connection {
  readonly #program = process.env.ASSIZE || "assize";
  // Secrets go in variables, since any user can read a command line.
  readonly #variables: NodeJS.ProcessEnv;

  constructor(store: string | undefined, token: string | undefined) {
    this.#variables = {
      ...process.env,
      ASSIZE_SERVER: undefined,
      ASSIZE_STORE: store ?? process.env.ASSIZE_STORE,
      ASSIZE_TOKEN: token,
    };
  }

  check(lease: string, request: object, key?: string): Promise<Decision> {
    const input = JSON.stringify(request);
    return this.#run(["lease", "check"], { flags: { key }, operands: [lease], input });
  }

  async report(lease: string, receipt: string, result: unknown): Promise<void> {
    const input = JSON.stringify(result);
    await this.#run(["lease", "report"], { operands: [lease, receipt], input });
  }

  async derive(lease: string, fact: Derivation): Promise<void> {
    const { fact_id, kind, receipt, from, selector, value } = fact;
    const flags = { kind, receipt, from, selector, value: JSON.stringify(value) };
    await this.#run(["lease", "derive"], { flags, operands: [lease, fact_id] });
  }

  async complete(lease: string): Promise<void> {
    await this.#run(["lease", "complete"], { operands: [lease] });
  }

  async ready(): Promise<string[]> {
    return ["latest"];
  }

  claim(assessment: string, role: string, version?: string): Promise<Task> {
    const flags = { role, "worker-version": version };
    return this.#run(["attempt", "claim"], { flags, operands: [assessment] });
  }

  async subject(task: Task): Promise<string> {
    if (task.subject_dir) return task.subject_dir;
    throw new AssizeError({ code: "INTERNAL", message: "the task names no copy of the subject" });
  }

  async heartbeat({ fence }: Task, signal: AbortSignal): Promise<void> {
    await this.#run(["attempt", "heartbeat"], { fence, signal });
  }

  async record({ fence }: Task, line: string): Promise<void> {
    await this.#run(["attempt", "record"], { fence, input: line });
  }

  async submit({ fence }: Task, output: string): Promise<void> {
    await this.#run(["attempt", "submit"], { fence, input: output });
  }

  async fail({ fence }: Task, reason: string): Promise<void> {
    await this.#run(["attempt", "fail"], { fence, flags: { reason } });
  }

  async #run<T>(command: string[], call: Call): Promise<T> {
    const { flags = {}, operands = [], input, fence, signal } = call;
    const options = Object.entries(flags).flatMap(([name, values = []]) =>
      [values].flat().map((value) => `--${name}=${value}`),
    );
    const env = { ...this.#variables, ASSIZE_FENCE: fence ?? this.#variables.ASSIZE_FENCE };
    const words = ["--json", ...command, ...options, "--", ...operands];
    const child = spawn(this.#program, words, { env, signal });
    // A command that refuses a call may not read its input, and its answer says why.
    child.stdin.on("error", () => {});
    child.stdin.end(input);

    const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    const [answer, complaint] = await ended.catch((cause: Error) => {
      const message = `cannot run ${this.#program}: ${cause.message}`;
      const hint = "put `assize` on PATH, or its path in ASSIZE";
      throw new AssizeError({ code: "UNAVAILABLE", message, hint });
    });
    const end = child.signalCode ?? `code ${child.exitCode}`;
    const message = `${this.#program} ended with ${end} and no answer. ${complaint}`.trim();
    return unwrap(answer, new AssizeError({ code: "OUTCOME_UNKNOWN", message, retryable: true }));
  }
}
