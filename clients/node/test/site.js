// A store of its own for each test, and the real program that the variable ASSIZE names.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { connect } from "assize";

export const ASSIZE = process.env.ASSIZE;
assert.ok(ASSIZE, "set ASSIZE to the absolute path of the `assize` program");

export const SHOP = { owner: "acme", repo: "shop" };

/** A path from this folder. */
export function here(path) {
  return fileURLToPath(new URL(path, import.meta.url));
}

/** The example lease, which lets an agent comment on the first issue that it lists. */
export function triage({ reported = false } = {}) {
  const terms = JSON.parse(readFileSync(here("../../../examples/lease/triage.json")));
  terms.derivations = terms.derivations.map((rule) => ({ ...rule, reported }));
  return terms;
}

export async function until(condition) {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `this never held: ${condition}`);
    await sleep(50);
  }
}

export class Site {
  folder = mkdtempSync(join(tmpdir(), "assize-test-"));
  store = this.path("store");
  env = { ...process.env, ASSIZE_STORE: this.store };
  #cleanups = [];

  constructor(t) {
    t.after(async () => {
      for (const cleanup of this.#cleanups.reverse()) await cleanup();
      rmSync(this.folder, { recursive: true, force: true });
    });
  }

  atEnd(cleanup) {
    this.#cleanups.push(cleanup);
  }

  path(name) {
    return join(this.folder, name);
  }

  write(name, content, options) {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), content, options);
  }

  lines(name) {
    if (!existsSync(this.path(name))) return [];
    return readFileSync(this.path(name), "utf8").split("\n").filter(Boolean);
  }

  run(...words) {
    const options = { cwd: this.folder, env: this.env, encoding: "utf8" };
    const { stdout, stderr } = spawnSync(ASSIZE, ["--json", ...words], options);
    const answer = JSON.parse(stdout);
    assert.ok(answer.ok, stdout + stderr);
    return answer.value;
  }

  /** Starts a program, which is stopped when the test ends. */
  start(program, words, env = this.env) {
    const stdio = ["ignore", "pipe", "inherit"];
    const child = spawn(program, words, { cwd: this.folder, env, stdio });
    const exited = once(child, "exit");
    const stop = (signal) => {
      child.kill(signal);
      return exited;
    };
    this.atEnd(stop);
    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    return { stop, nextLine: async () => (await lines.next()).value };
  }

  async serve(place = "127.0.0.1:0") {
    const { stop, nextLine } = this.start(ASSIZE, ["--json", "serve", "--listen", place]);
    return { url: JSON.parse(await nextLine()).value.url, stop };
  }

  /** The holder of a token named `triage` is the example lease's agent. */
  token(name, ...permissions) {
    return this.run("token", "create", name, "--allow", ...permissions).token;
  }

  lease(terms = triage(), ...flags) {
    this.write("lease.json", JSON.stringify(terms));
    return this.run("lease", "create", "lease.json", ...flags).id;
  }

  /** A connection of the kind "store" or "server". */
  async connect(kind, ...permissions) {
    if (kind === "store") return connect({ store: this.store });
    const token = this.token("client", ...permissions);
    return connect({ server: (await this.serve()).url, token });
  }
}
