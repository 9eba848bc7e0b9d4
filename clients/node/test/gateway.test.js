// `assize gateway`, between a client and a server of the official TypeScript SDK.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { onStdio, overHttp } from "./mcp-client.js";
import { ASSIZE, here, SHOP, Site, triage, until } from "./site.js";
import { FAILURE, ISSUES, LIST_ISSUES } from "./upstream-answers.js";

const MAPPED = ["wait", "grow", "grown", "fail", "decline"];

function gateway(site, ...flags) {
  const terms = triage();
  for (const name of MAPPED) terms.tools[name] = { service: "github", action: "issue.get" };
  return ["gateway", "--lease", site.lease(terms, ...flags)];
}

function upstream(site) {
  return [here("upstream.js"), site.path("notes")];
}

function program(site) {
  return ["--", process.execPath, ...upstream(site)];
}

async function remote(site) {
  site.env.UPSTREAM_TOKEN = "the-upstream-secret";
  const { nextLine } = site.start(process.execPath, [...upstream(site), site.env.UPSTREAM_TOKEN]);
  return ["--upstream-url", await nextLine(), "--upstream-credential", "UPSTREAM_TOKEN"];
}

async function listening(site, upstream) {
  const words = ["--json", ...gateway(site), "--listen", "127.0.0.1:0", ...upstream];
  const { url, token } = JSON.parse(await site.start(ASSIZE, words).nextLine()).value;
  await assert.rejects(overHttp(site, url, "wrong"), { code: 401 });
  return overHttp(site, url, token);
}

const setups = {
  "on stdio": (site) => onStdio(site, ASSIZE, [...gateway(site), ...program(site)]),
  "with --listen": (site) => listening(site, program(site)),
  "with --upstream-url": async (site) =>
    onStdio(site, ASSIZE, [...gateway(site), ...(await remote(site))]),
  "with --listen and --upstream-url": async (site) => listening(site, await remote(site)),
  "with --server": async (site) => {
    const token = site.token("host", "work", "start");
    const { url } = await site.serve();
    const words = [...gateway(site, "--token", token), "--server", url, ...program(site)];
    const env = { ...site.env, ASSIZE_STORE: site.path("unused"), ASSIZE_TOKEN: token };
    return onStdio(site, ASSIZE, words, env);
  },
};

for (const [setup, open] of Object.entries(setups)) {
  test(`the gateway ${setup}`, async (t) => {
    const site = new Site(t);
    const client = await open(site);
    const call = (name, input, options) =>
      client.callTool({ name, arguments: { ...SHOP, ...input } }, undefined, options);
    const offered = async () => (await client.listTools()).tools.map((tool) => tool.name);
    const refusal = async (name, input) => {
      const { isError, content } = await call(name, input);
      assert.ok(isError);
      return JSON.parse(content[0].text).code;
    };

    await t.test("offers the mapped tools, with their whole definitions", async () => {
      const names = ["list_issues", "add_issue_comment", "wait", "grow", "fail", "decline"];
      assert.deepEqual(await offered(), names);
      assert.deepEqual((await client.listTools()).tools[0], LIST_ISSUES);
    });

    await t.test("passes a result on, and derives a fact from it", async () => {
      const comment = ["add_issue_comment", { issue_number: 7 }];
      assert.equal(await refusal(...comment), "authority_fact_unresolved");
      assert.deepEqual(await call("list_issues"), ISSUES);
      assert.equal((await call(...comment)).content[0].text, "added");
    });

    await t.test("lets no denied call have an effect", async () => {
      const codes = [
        await refusal("add_issue_comment", { issue_number: 8 }),
        await refusal("list_issues", { repo: "other" }),
        await refusal("delete_repository"),
      ];
      const expected = [
        "authority_delta_required",
        "resource_constraint_mismatch",
        "unmapped_tool",
      ];
      assert.deepEqual(codes, expected);
      assert.deepEqual(site.lines("notes"), ["comment 7"]);
    });

    await t.test("passes progress back, and a cancellation on", async () => {
      const heard = [];
      const cancel = new AbortController();
      const onprogress = (progress) => heard.push(progress);
      const ended = assert.rejects(call("wait", {}, { onprogress, signal: cancel.signal }));
      await until(() => heard.length === 2);
      cancel.abort("Enough.");
      await ended;
      const sent = [1, 2].map((progress) => ({ progress, total: 3, message: "Busy." }));
      assert.deepEqual(heard, sent);
      await until(() => site.lines("notes").length === 2);
      assert.equal(site.lines("notes")[1], "canceled: Enough.");
    });

    await t.test("tells of a changed list of tools", async () => {
      assert.ok(client.getServerCapabilities().tools.listChanged);
      let hasChanged = false;
      client.setNotificationHandler(ToolListChangedNotificationSchema, () => {
        hasChanged = true;
      });
      await call("grow");
      await until(() => hasChanged);
      assert.ok((await offered()).includes("grown"));
    });

    await t.test("passes errors on", async () => {
      const message = `MCP error ${FAILURE.code}: ${FAILURE.message}`;
      await assert.rejects(call("fail"), { ...FAILURE, message });
      const declined = { content: [{ type: "text", text: "No." }], isError: true };
      assert.deepEqual(await call("decline"), declined);
    });
  });
}
