// An agent on the Vercel AI SDK, whose mock model makes the calls that it is given.
// Usage: node agent.cjs CALLS PROGRAM ARGUMENT...
const { createMCPClient } = require("@ai-sdk/mcp");
const { Experimental_StdioMCPTransport } = require("@ai-sdk/mcp/mcp-stdio");
const { generateText, stepCountIs } = require("ai");
const { MockLanguageModelV3 } = require("ai/test");

async function main([calls, command, ...args]) {
  const client = await createMCPClient({ transport: new Experimental_StdioMCPTransport({ command, args }) });
  const [tools, left] = [await client.tools(), JSON.parse(calls)];
  const doGenerate = async () => {
    const [toolName, input] = left.shift() ?? [];
    const call = { type: "tool-call", toolCallId: `${left.length}`, toolName, input: JSON.stringify(input) };
    return {
      content: [toolName ? call : { type: "text", text: "Done." }],
      finishReason: { unified: toolName ? "tool-calls" : "stop" },
      usage: { inputTokens: {}, outputTokens: {} },
      warnings: [],
    };
  };
  const model = new MockLanguageModelV3({ doGenerate });
  const { steps } = await generateText({ model, tools, prompt: "Triage.", stopWhen: stepCountIs(10) });
  await client.close();
  const results = steps.slice(0, -1).map((step) => step.toolResults[0]?.output.content[0].text ?? null);
  console.log(JSON.stringify({ tools: Object.keys(tools).sort(), results }));
}

main(process.argv.slice(2));
