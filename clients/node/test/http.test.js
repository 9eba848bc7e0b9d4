// What a sound server never does, from a stand-in on loopback.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { connect, Denied, Guard } from "assize";
import { Site } from "./site.js";

const never = () => assert.fail("the effect ran");
const hangUp = (response) => response.destroy();
const gives = (value) => (response) => response.end(JSON.stringify({ ok: true, value }));
const refuses = (code) => (response) =>
  response.writeHead(503).end(JSON.stringify({ ok: false, error: { code, message: "Wait." } }));

/** Gives each request the next of `answers`. */
async function standIn(t, answers, options) {
  const requests = [];
  const listener = createServer((request, response) => {
    requests.push(request);
    answers.shift()(response);
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  t.after(() => listener.close().closeAllConnections());
  const server = `http://127.0.0.1:${listener.address().port}`;
  const connection = connect({ server, token: "secret", ...options });
  return { requests, connection, guard: new Guard("lease", connection) };
}

test("a call with a key is repeated with that key", async (t) => {
  const answers = [hangUp, refuses("UNAVAILABLE"), refuses("OUTCOME_UNKNOWN"), gives({})];
  const { guard, requests } = await standIn(t, answers);
  await guard.complete();
  const keys = requests.map((request) => request.headers["idempotency-key"]);
  assert.ok(keys[0]);
  assert.deepEqual(keys, Array(4).fill(keys[0]));
});

test("a call is not repeated without a key, or past the patience", async (t) => {
  const { guard, requests } = await standIn(t, [hangUp]);
  await assert.rejects(guard.run("a", "b", {}, never), { code: "UNAVAILABLE", retryable: true });
  assert.equal(requests.length, 1);

  const impatient = await standIn(t, [hangUp], { patienceMs: 0 });
  await assert.rejects(impatient.guard.complete(), { code: "UNAVAILABLE" });
});

test("a redirect is not followed", async (t) => {
  const redirect = (response) => response.writeHead(307, { location: "/elsewhere" }).end();
  const { guard, requests } = await standIn(t, [redirect]);
  await assert.rejects(guard.run("a", "b", {}, never), /status 307/);
  assert.equal(requests.length, 1);
});

test("silence ends a call", async (t) => {
  const { guard } = await standIn(t, [() => {}], { timeoutMs: 50 });
  await assert.rejects(guard.run("a", "b", {}, never), { code: "UNAVAILABLE" });
});

test("an unknown decision is a denial", async (t) => {
  const { guard } = await standIn(t, [gives({ decision: "maybe", receipt: { id: "1" } })]);
  await assert.rejects(guard.run("a", "b", {}, never), Denied);
});

test("an archive cannot leave its folder, make a link or end early", async (t) => {
  const site = new Site(t);
  site.write("subject/file", "text");
  symlinkSync("file", site.path("subject/link"));
  const tar = (...words) => execFileSync("tar", ["-cP", ...words], { cwd: site.folder });
  const archives = [
    [tar("--transform=s,file,../../escaped,", "subject/file"), /has the path/],
    [tar("subject/link"), /no regular file/],
    [tar("subject/file").subarray(0, 1024), /cut short/],
  ];
  for (const [index, [archive, complaint]] of archives.entries()) {
    const { connection } = await standIn(t, [(response) => response.end(archive)]);
    site.write(`${index}/present`, "");
    await assert.rejects(connection.subject({ fence: "f" }, site.path(`${index}`)), complaint);
  }
  assert.ok(!existsSync(site.path("escaped")));
});
