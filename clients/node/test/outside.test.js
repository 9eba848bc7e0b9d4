import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { connect, runOutside } from "assize";
import { ASSIZE, Site, until } from "./site.js";

const COMPLETE = { disposition: "COMPLETE" };
const never = () => assert.fail("the work ran");

/** Starts an assessment of these files, with the outside role `finder`. */
async function started(t, kind, { files = { "a.js": "eval(x)\n" }, keys = "" } = {}) {
  const site = new Site(t);
  for (const [name, content] of Object.entries(files)) {
    site.write(`subject/${name}`, content, { mode: name.endsWith(".sh") ? 0o755 : 0o644 });
  }
  site.write("assize.toml", `policies = []\n[[role]]\nid = "finder"\n${keys}`);
  const { id } = site.run("start", "subject", "--config", "assize.toml");
  const connection = await site.connect(kind, "work");
  const options = { role: "finder", assessment: id, connection };
  const work = (work, more) => runOutside(work, { ...options, ...more });
  return { site, id, connection, work, status: () => site.run("status", id) };
}

for (const kind of ["store", "server"]) {
  test(`on a ${kind}, a worker reads a copy, and its candidate is admitted`, async (t) => {
    const name = `${"long-é/".repeat(20)}a.js`;
    const files = { [name]: "// é\neval(x)\n", "run.sh": "" };
    const { site, id, work, status } = await started(t, kind, { files, keys: 'version = "-1"' });
    let copy;
    const find = (attempt) => {
      copy = attempt.subjectDir;
      assert.equal(readFileSync(join(copy, name), "utf8"), files[name]);
      assert.ok(statSync(join(copy, "run.sh")).mode & 0o100);
      const found = { id: "eval", weakness: "CWE-95", control: "input", claim: "It calls eval." };
      return { ...COMPLETE, candidates: [{ ...found, anchors: [attempt.anchor(name, 2)] }] };
    };
    await assert.rejects(work(never, { version: "2" }), /version/);
    await until(() => work(find, { assessment: undefined, version: "-1" }));

    assert.equal(status().state, "SEALED");
    assert.match(JSON.stringify(site.run("findings", id).findings), /"line":2\b/);
    assert.ok(!existsSync(copy));
    assert.equal(await work(never, { version: "-1" }), false);
  });

  test(`on a ${kind}, an error gives the attempt up, and its steps last`, async (t) => {
    const { work, connection, status } = await started(t, kind, { keys: "retries = 1" });
    const result = { text: "é\n", list: [1.5, null] };
    const first = async (attempt) => {
      for (const other of ["[1]", "null", '{"step": "next"}']) {
        await connection.record(attempt.task, other);
      }
      (await attempt.step("read", () => result)).list.push("changed");
      assert.deepEqual(await attempt.step("read", never), result);
      await attempt.step("nothing", () => {});
      throw new Error(`--broken\0${"😀".repeat(5000)}`);
    };
    await assert.rejects(work(first), /--broken/);

    const second = async (attempt) => {
      assert.deepEqual(await attempt.step("read", never), result);
      assert.equal(await attempt.step("nothing", never), null);
      assert.equal(await attempt.step("next", () => 2), 2);
      return COMPLETE;
    };
    assert.ok(await work(second));
    assert.equal(status().state, "SEALED");
  });

  test(`on a ${kind}, a heartbeat brings a cancellation, which is acknowledged`, async (t) => {
    const { site, id, work, status } = await started(t, kind, { keys: 'lease = "6s"' });
    let late;
    const wait = async (attempt) => {
      site.start(ASSIZE, ["--json", "cancel", id]);
      await once(attempt.signal, "abort");
      late = await attempt.step("late", never).catch((error) => error);
      return COMPLETE;
    };
    await assert.rejects(work(wait), { code: "CANCELED" });
    assert.equal(late.code, "CANCELED");
    await until(() => status().state === "CANCELED");
    assert.doesNotMatch(JSON.stringify(site.run("log", id)), /expired/i);
  });

  test(`on a ${kind}, a record with a stale fence stops the work`, async (t) => {
    const { work, connection } = await started(t, kind);
    const replaced = async (attempt) => {
      await connection.fail(attempt.task, "It was replaced.");
      await attempt.step("late", () => 1).catch(() => {});
      await attempt.step("later", never);
    };
    await assert.rejects(work(replaced), { code: "STALE_FENCE" });
  });
}

test("SIGTERM gives the attempt up", async (t) => {
  const { work, status } = await started(t, "store");
  const wait = async (attempt) => {
    process.kill(process.pid, "SIGTERM");
    await once(attempt.signal, "abort");
    return COMPLETE;
  };
  await assert.rejects(work(wait), /SIGTERM/);
  assert.equal(status().state, "BLOCKED");
});

test("a result waits for a server that restarts", async (t) => {
  const { site, work, status } = await started(t, "store");
  const server = await site.serve();
  const connection = connect({ server: server.url, token: site.token("finder", "work") });
  const outlast = async () => {
    await server.stop("SIGKILL");
    site.serve(new URL(server.url).host);
    return COMPLETE;
  };
  assert.ok(await work(outlast, { connection }));
  assert.equal(status().state, "SEALED");
});

test("a step refuses a result that no record can hold", async (t) => {
  const { work } = await started(t, "store");
  const steps = async (attempt) => {
    const large = attempt.step("read", () => "é".repeat(1 << 19));
    await assert.rejects(large, { code: "LIMIT_EXCEEDED", message: /"read".*1 MiB/ });
    const dated = attempt.step("read", () => ({ at: new Date() }));
    await assert.rejects(dated, /result.at is not plain JSON/);
    assert.equal(await attempt.step("read", () => 1), 1);
    return COMPLETE;
  };
  assert.ok(await work(steps));
});

test("an anchor counts bytes, and is never empty", async (t) => {
  const files = { "a.txt": "\ufeffé\r\n\r\n😀\n\nend", "ended.txt": "a\n", "empty.txt": "" };
  const { work } = await started(t, "store", { files });
  const anchors = (attempt) => {
    const text = (...lines) => {
      const { start, end } = attempt.anchor("a.txt", ...lines);
      return Buffer.from(files["a.txt"]).toString("utf8", start, end);
    };
    assert.deepEqual(attempt.anchor("./a.txt", 1), { path: "a.txt", start: 3, end: 5 });
    assert.deepEqual([text(2), text(3), text(4), text(5)], ["\r\n", "😀", "\n", "end"]);
    assert.equal(text(1, 3), "é\r\n\r\n😀");
    for (const lines of [[0], [6], [1.5], [3, 2], [1, 6]]) {
      assert.throws(() => text(...lines), RangeError);
    }
    assert.throws(() => attempt.anchor("ended.txt", 2), RangeError);
    assert.throws(() => attempt.anchor("empty.txt", 1), RangeError);
    assert.throws(() => attempt.anchor("../a.txt", 1), /outside the subject/);
    return COMPLETE;
  };
  assert.ok(await work(anchors));
});
