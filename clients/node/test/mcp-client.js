// A client of the official TypeScript SDK, on either transport.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

export function onStdio(site, command, args, env = site.env) {
  return connected(site, new StdioClientTransport({ command, args, env }));
}

export function overHttp(site, url, token) {
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  return connected(site, new StreamableHTTPClientTransport(new URL(url), { requestInit }));
}

async function connected(site, transport) {
  const client = new Client({ name: "test", version: "1" });
  site.atEnd(() => client.close());
  await client.connect(transport);
  return client;
}
