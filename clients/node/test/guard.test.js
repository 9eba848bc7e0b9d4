import assert from "node:assert/strict";
import { test } from "node:test";
import { ApprovalRequired, connect, Denied, Guard, Refused, ReportFailed } from "assize";
import { SHOP, Site, triage } from "./site.js";

const never = () => assert.fail("the effect ran");
const onIssue = (issue_number) => ({ ...SHOP, issue_number });

async function guarded(t, kind = "store") {
  const site = new Site(t);
  return { site, guard: new Guard(site.lease(), await site.connect(kind, "admin")) };
}

for (const kind of ["store", "server"]) {
  test(`on a ${kind}, a result unlocks one issue, and an approval another`, async (t) => {
    const { site, guard } = await guarded(t, kind);
    const comment = (number, effect) =>
      guard.run("github", "issue.comment", onIssue(number), effect);

    await assert.rejects(comment(7, never), { name: "Denied", code: "authority_fact_unresolved" });
    await guard.run("github", "issue.list", SHOP, () => [{ number: 7 }]);
    assert.deepEqual(await comment(7, (context) => context), onIssue(7));

    const asked = await comment(8, never).catch((error) => error);
    assert.ok(asked instanceof ApprovalRequired && asked instanceof Refused);
    assert.equal(asked.authorityDelta.requested_value, 8);
    site.run("lease", "approve", guard.lease, asked.receipt.id);
    assert.equal(await comment(8, () => "added"), "added");

    await guard.complete();
    await assert.rejects(comment(7, never), { code: "task_lease_completed" });
  });

  test(`on a ${kind}, one key runs its effect once`, async (t) => {
    const { guard } = await guarded(t, kind);
    assert.equal(await guard.run("github", "issue.get", SHOP, () => 1, "--key"), 1);
    await assert.rejects(guard.run("github", "issue.get", SHOP, never, "--key"), {
      name: "Denied",
      code: "repeated",
    });
    await assert.rejects(guard.run("github", "issue.list", SHOP, never, "--key"), {
      name: "AssizeError",
      code: "IDEMPOTENCY_CONFLICT",
      retryable: false,
    });
  });

  test(`on a ${kind}, the host derives a fact by hand`, async (t) => {
    const { guard } = await guarded(t, kind);
    const { receipt } = await guard.check("github", "issue.get", SHOP);
    const fact = { fact_id: "issue", from: ["repository"], selector: "/number", value: -3 };
    await guard.derive({ ...fact, receipt: receipt.id });
    assert.equal((await guard.check("github", "issue.comment", onIssue(-3))).decision, "allow");
  });

  test(`on a ${kind}, an odd lease id is only an id`, async (t) => {
    const connection = await new Site(t).connect(kind, "work");
    for (const id of ["--help", "a/../b?c"]) {
      await assert.rejects(new Guard(id, connection).run("github", "issue.get", SHOP, never), {
        code: "task_lease_unknown",
      });
    }
  });
}

test("an agent's own report derives a fact only by a rule that says `reported`", async (t) => {
  const site = new Site(t);
  const token = site.token("triage", "work");
  const connection = connect({ server: (await site.serve()).url, token });
  for (const reported of [false, true]) {
    const guard = new Guard(site.lease(triage({ reported })), connection);
    await guard.run("github", "issue.list", SHOP, () => [{ number: 7 }]);
    const { code } = await guard.check("github", "issue.comment", onIssue(7));
    assert.equal(code, reported ? "allowed" : "authority_fact_unresolved");
  }
});

test("a report that fails keeps the result, and an absent server allows nothing", async (t) => {
  const site = new Site(t);
  const server = await site.serve();
  const connection = connect({ server: server.url, token: site.token("triage", "work") });
  const guard = new Guard(site.lease(), connection);
  const effect = () => server.stop().then(() => [{ number: 7 }]);

  const failed = await guard.run("github", "issue.list", SHOP, effect).catch((error) => error);
  assert.ok(failed instanceof ReportFailed);
  assert.deepEqual([failed.result, failed.cause.code], [[{ number: 7 }], "UNAVAILABLE"]);
  await assert.rejects(guard.run("github", "issue.get", SHOP, never), { code: "UNAVAILABLE" });
});

test("the effect gets what was judged, whatever its caller changes", async (t) => {
  const { guard } = await guarded(t);
  const echo = (argument) => argument;
  const calls = [
    (argument) => guard.run("github", "issue.get", argument, echo),
    guard.wrap(echo, "github", "issue.get"),
    guard.wrap(echo, "github", "issue.get", ({ owner, repo }) => ({ owner, repo })),
  ];
  for (const call of calls) {
    const argument = { ...SHOP, labels: ["bug"] };
    const pending = call(argument);
    argument.repo = "other";
    argument.labels.push("spam");
    assert.deepEqual(await pending, { ...SHOP, labels: ["bug"] });
  }
});

test("a mapper can leave out what is not JSON, which must then hold still", async (t) => {
  const { guard } = await guarded(t);
  const toContext = (owner, query) => ({ owner, repo: query.get("repo") });
  const get = guard.wrap((_, query) => query, "github", "issue.get", toContext);
  const query = new Map([["repo", "shop"]]);
  assert.equal(await get("acme", query), query);
  await assert.rejects(get("other", query), Denied);

  const pending = get("acme", query);
  query.set("repo", "other");
  await assert.rejects(pending, /changed while it was judged/);
});

test("an argument that JSON would drop or change is refused", async (t) => {
  const { guard } = await guarded(t);
  const get = guard.wrap(never, "github", "issue.get");
  const circle = {};
  circle.self = circle;
  const numbers = [Number.NaN, Infinity, -0, 2 ** 53, 1n];
  const objects = [new Date(), new Map(), new Array(1), { [Symbol()]: 1 }, circle, never];
  for (const value of [undefined, ...numbers, ...objects]) {
    await assert.rejects(get({ ...SHOP, value }), { name: "TypeError", message: /not plain JSON/ });
  }
  await assert.rejects(get("acme"), /a plain object/);
  await assert.rejects(get(SHOP, 7), /several arguments/);
});

test("a wrapped async generator starts only on an allow", async (t) => {
  const { guard } = await guarded(t);
  async function* list() {
    yield "searching";
  }
  const guardedList = guard.wrap(list, "github", "issue.list");
  assert.equal(guardedList.name, "list");
  assert.equal((await guardedList(SHOP).next()).value, "searching");
  await assert.rejects(guardedList({ ...SHOP, repo: "other" }).next(), Denied);
});
