import { randomUUID } from "node:crypto";
import { rm, writeFile } from "node:fs/promises";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { unpack } from "./archive.js";
import { type Connection, unwrap } from "./connection.js";
import { AssizeError, hasCode } from "./errors.js";
import type { Decision, Derivation, Task } from "./protocol.js";

interface Call {
  /** A call that has one is a POST. A text is sent as it is, and an object as JSON. */
  body?: string | object;
  key?: string;
  fence?: string;
  signal?: AbortSignal;
  timeoutMs?: number;
}

/** Calls the HTTP API of `assize serve`. It follows no redirect, so its token stays with that server. */
export class HttpConnection implements Connection {
  readonly #server: string;
  readonly #token: string;
  readonly #timeoutMs: number;
  readonly #patienceMs: number;

  constructor(server: string, token: string | undefined, timeoutMs: number, patienceMs: number) {
    if (!token) {
      const hint = "give `token`, or set ASSIZE_TOKEN";
      throw new AssizeError({ code: "UNAUTHORIZED", message: "a server needs a token", hint });
    }
    this.#server = server.replace(/\/$/, "");
    this.#token = token;
    this.#timeoutMs = timeoutMs;
    this.#patienceMs = patienceMs;
  }

  check(lease: string, request: object, key?: string): Promise<Decision> {
    return this.#call(["leases", lease, "check"], { body: request, key });
  }

  async report(lease: string, receipt: string, result: unknown): Promise<void> {
    await this.#call(["leases", lease, "results"], { body: { receipt, result } });
  }

  async derive(lease: string, fact: Derivation): Promise<void> {
    await this.#call(["leases", lease, "facts"], { body: fact, key: randomUUID() });
  }

  async complete(lease: string): Promise<void> {
    await this.#call(["leases", lease, "complete"], { body: {}, key: randomUUID() });
  }

  async ready(role: string): Promise<string[]> {
    const ready = await this.#call<{ assessments: string[] }>(["roles", role, "ready"], {});
    return ready.assessments;
  }

  claim(assessment: string, role: string, version?: string): Promise<Task> {
    // A claim's idempotency key is its fence.
    const body = { role, version, fence: randomUUID() };
    return this.#repeat(() => this.#once(["assessments", assessment, "attempts"], { body }));
  }

  async subject({ fence }: Task, scratch: string, signal: AbortSignal): Promise<string> {
    const response = await this.#send(["attempt", "subject"], { fence, signal });
    if (response.statusCode !== 200) return read(response);
    const archive = join(scratch, "subject.tar");
    await writeFile(archive, response);
    const folder = await unpack(archive, scratch);
    await rm(archive);
    return folder;
  }

  async heartbeat({ fence, lease_ms }: Task, signal: AbortSignal): Promise<void> {
    // One that hangs must leave time for the next.
    const timeoutMs = Math.min(this.#timeoutMs, (lease_ms ?? Infinity) / 3);
    await this.#call(["attempt", "heartbeat"], { body: {}, fence, signal, timeoutMs });
  }

  async record({ fence }: Task, line: string): Promise<void> {
    await this.#call(["attempt", "record"], { body: line, fence, key: randomUUID() });
  }

  async submit({ fence }: Task, output: string): Promise<void> {
    await this.#call(["attempt", "submit"], { body: output, fence, key: randomUUID() });
  }

  async fail({ fence }: Task, reason: string): Promise<void> {
    await this.#call(["attempt", "fail"], { body: { reason }, fence, key: randomUUID() });
  }

  /** Without a key, a repeat could apply twice. */
  #call<T>(route: string[], call: Call): Promise<T> {
    const once = (): Promise<T> => this.#once(route, call);
    return call.key === undefined ? once() : this.#repeat(once);
  }

  async #repeat<T>(once: () => Promise<T>): Promise<T> {
    const deadline = performance.now() + this.#patienceMs;
    for (let pause = 100; ; pause = Math.min(pause * 2, 2000)) {
      try {
        return await once();
      } catch (error) {
        const mayPass = hasCode(error, "UNAVAILABLE", "OUTCOME_UNKNOWN");
        if (!mayPass || performance.now() + pause > deadline) throw error;
      }
      await sleep(pause);
    }
  }

  async #once<T>(route: string[], call: Call): Promise<T> {
    return read(await this.#send(route, call));
  }

  #send(route: string[], call: Call): Promise<IncomingMessage> {
    const { body, key, fence, signal, timeoutMs = this.#timeoutMs } = call;
    const url = new URL(`${this.#server}/v1/${route.map(segment).join("/")}`);
    const request = (url.protocol === "https:" ? https : http).request(url, {
      method: body === undefined ? "GET" : "POST",
      headers: { authorization: `Bearer ${this.#token}` },
      timeout: timeoutMs,
      signal,
    });
    return new Promise((resolve, reject) => {
      request.on("response", resolve);
      request.on("error", (cause) => reject(lost(cause)));
      request.on("timeout", () => request.destroy(new Error(`silent for ${timeoutMs} ms`)));
      if (key !== undefined) request.setHeader("idempotency-key", key);
      if (fence !== undefined) request.setHeader("assize-fence", fence);
      if (typeof body === "object") request.setHeader("content-type", "application/json");
      request.end(typeof body === "object" ? JSON.stringify(body) : body);
    });
  }
}

function segment(name: string): string {
  // No escape keeps these from leading to another route.
  if (["", ".", ".."].includes(name)) {
    throw new AssizeError({ code: "INVALID_REQUEST", message: `"${name}" is no id` });
  }
  return encodeURIComponent(name);
}

function lost(cause: Error): AssizeError {
  const message = `the server did not answer: ${cause.message || cause}`;
  return new AssizeError({ code: "UNAVAILABLE", message, retryable: true });
}

async function read<T>(response: IncomingMessage): Promise<T> {
  const answer = await text(response).catch((cause: Error) => Promise.reject(lost(cause)));
  // A proxy gives these while the server behind it is away.
  const retryable = [502, 503, 504].includes(response.statusCode ?? 0);
  const code = retryable ? "UNAVAILABLE" : "INTERNAL";
  const message = `the answer, with status ${response.statusCode}, is not from Assize`;
  return unwrap(answer, new AssizeError({ code, message, retryable }));
}
