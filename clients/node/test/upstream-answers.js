// What upstream.js says, and a client of the gateway must get unchanged.

export const LIST_ISSUES = {
  name: "list_issues",
  title: "List issues",
  description: "Lists the open issues.",
  inputSchema: { type: "object", properties: { repo: { type: "string" } }, required: ["repo"] },
  outputSchema: { type: "object", properties: { issues: { type: "array" } }, required: ["issues"] },
  annotations: { title: "Issues", readOnlyHint: true, openWorldHint: false },
  _meta: { "example/tier": { level: 2 } },
};

export const ISSUES = {
  content: [{ type: "text", text: "One issue is open." }],
  structuredContent: { issues: [{ number: 7 }] },
  _meta: { "example/cost": 1 },
};

export const FAILURE = { code: -32050, message: "The quota is spent.", data: { retry: [60] } };
