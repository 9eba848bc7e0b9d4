// An MCP server for the gateway to stand before. It notes each effect in the file NOTES.
// Usage: node upstream.js NOTES [TOKEN]. With a token, it serves HTTP and prints its address.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { FAILURE, ISSUES, LIST_ISSUES } from "./upstream-answers.js";

const [notes, token] = process.argv.slice(2);
const note = (text) => appendFileSync(notes, `${text}\n`);
const said = (text) => ({ content: [{ type: "text", text }] });

const capabilities = { tools: { listChanged: true } };
const server = new Server({ name: "upstream", version: "1" }, { capabilities });

const tools = {
  list_issues: () => ISSUES,
  add_issue_comment({ issue_number }) {
    note(`comment ${issue_number}`);
    return said("added");
  },
  delete_repository() {
    note("deleted");
    return said("deleted");
  },
  async wait(_, { _meta, sendNotification, signal }) {
    const canceled = once(signal, "abort");
    for (const progress of [1, 2]) {
      const params = { progressToken: _meta.progressToken, progress, total: 3, message: "Busy." };
      await sendNotification({ method: "notifications/progress", params });
    }
    await canceled;
    note(`canceled: ${signal.reason}`);
    return said("canceled");
  },
  async grow() {
    tools.grown = () => said("new");
    await server.sendToolListChanged();
    return said("grown");
  },
  fail() {
    throw FAILURE;
  },
  decline: () => ({ ...said("No."), isError: true }),
};

server.setRequestHandler(ListToolsRequestSchema, () => ({
  tools: Object.keys(tools).map((name) =>
    name === LIST_ISSUES.name ? LIST_ISSUES : { name, inputSchema: { type: "object" } },
  ),
}));
server.setRequestHandler(CallToolRequestSchema, ({ params }, extra) =>
  tools[params.name](params.arguments, extra),
);

if (token) {
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  await server.connect(transport);
  const listener = createServer((request, response) => {
    if (request.headers.authorization !== `Bearer ${token}`) return response.writeHead(401).end();
    transport.handleRequest(request, response);
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  console.log(`http://127.0.0.1:${listener.address().port}/mcp`);
} else {
  await server.connect(new StdioServerTransport());
}
