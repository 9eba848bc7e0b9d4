// Assize's own MCP tools. The SDK holds each result to its output schema.

import assert from "node:assert/strict";
import { test } from "node:test";
import { onStdio, overHttp } from "./mcp-client.js";
import { ASSIZE, here, Site, until } from "./site.js";

const transports = {
  "`assize mcp`": (site) => onStdio(site, ASSIZE, ["mcp"]),
  "`/mcp` of a server": async (site) =>
    overHttp(site, `${(await site.serve()).url}/mcp`, site.token("agent", "read", "start")),
};

for (const [name, open] of Object.entries(transports)) {
  test(`an agent reaches a verdict through ${name}`, async (t) => {
    const site = new Site(t);
    site.run("repo", "add", "app", here("../../../examples/failing"));
    // The SDK warns here of what it does not know in a schema.
    const warn = t.mock.method(console, "warn");
    const client = await open(site);
    const call = async (tool, input) => {
      const result = await client.callTool({ name: `security_${tool}`, arguments: input });
      assert.ok(!result.isError, result.content[0].text);
      return result.structuredContent;
    };

    const { tools } = await client.listTools();
    assert.ok(tools.length > 0 && tools.every((tool) => tool.outputSchema));
    const prompt = await client.getPrompt({ name: "security", arguments: { repository: "app" } });
    assert.match(prompt.messages[0].content.text, /security_assessment_start.*"app"/s);

    const { repositories } = await call("repositories", {});
    const repository = repositories[0].name;
    const { id } = await call("assessment_start", { repository, idempotency_key: "first" });
    await until(async () => (await call("assessment_status", { id })).state === "SEALED");
    assert.equal((await call("assessment_status", { id })).verdict, "FAILED");
    const { findings } = await call("assessment_findings", { id, blocking: true });
    assert.ok(findings.some((finding) => finding.rule === "action-not-pinned"));

    const warnings = warn.mock.calls.map((call) => call.arguments);
    assert.deepEqual(warnings, []);
  });
}
