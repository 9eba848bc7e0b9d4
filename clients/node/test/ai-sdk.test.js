// `guard.tools` in the tool loop of the Vercel AI SDK, whose mock model makes the calls that it is given.

import assert from "node:assert/strict";
import { test } from "node:test";
import { generateText, stepCountIs, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { Guard } from "assize";
import { z } from "zod";
import { SHOP, Site } from "./site.js";

const repository = z.object({ owner: z.string(), repo: z.string() });

function modelThatCalls(calls) {
  const doGenerate = async () => {
    const [toolName, input] = calls.shift() ?? [];
    const call = { toolCallId: `${calls.length}`, toolName, input: JSON.stringify(input) };
    return {
      content: [toolName ? { type: "tool-call", ...call } : { type: "text", text: "Done." }],
      finishReason: { unified: toolName ? "tool-calls" : "stop" },
      usage: { inputTokens: {}, outputTokens: {} },
      warnings: [],
    };
  };
  return new MockLanguageModelV3({ doGenerate });
}

async function* search(effects) {
  effects.push("list");
  yield "searching";
  yield [{ number: 7 }];
}

const listers = {
  "a plain tool": (effects) => () => {
    effects.push("list");
    return [{ number: 7 }];
  },
  "an async generator": (effects) =>
    async function* () {
      yield* search(effects);
    },
  "a function that returns a stream": (effects) => () => search(effects),
};

for (const [kind, lister] of Object.entries(listers)) {
  test(`only the allowed calls have an effect, after ${kind}`, async (t) => {
    const site = new Site(t);
    const guard = new Guard(site.lease(), await site.connect("store"));
    const effects = [];
    const comment = async ({ number }, { toolCallId }) => {
      assert.ok(toolCallId);
      effects.push(`comment ${number}`);
      return "added";
    };
    const tools = guard.tools(
      {
        list: tool({ description: "Lists.", inputSchema: repository, execute: lister(effects) }),
        comment: tool({ inputSchema: z.object({ number: z.number() }), execute: comment }),
        unmapped: tool({ inputSchema: repository, execute: () => effects.push("unmapped") }),
        elsewhere: tool({ inputSchema: repository }),
      },
      {
        list: { service: "github", action: "issue.list" },
        comment: {
          service: "github",
          action: "issue.comment",
          context: ({ number }) => ({ ...SHOP, issue_number: number }),
        },
        elsewhere: { service: "github", action: "issue.get" },
      },
    );
    const model = modelThatCalls([
      ["list", { ...SHOP, repo: "other" }],
      ["list", SHOP],
      ["comment", { number: 7 }],
      ["comment", { number: 8 }],
      ["unmapped", SHOP],
    ]);
    const { steps } = await generateText({ model, tools, prompt: "Go.", stopWhen: stepCountIs(9) });

    const offered = model.doGenerateCalls[0].tools.map((it) => [it.name, it.description]);
    assert.deepEqual(Object.fromEntries(offered), { list: "Lists.", comment: undefined });
    const told = steps.at(-1).response.messages.filter((message) => message.role === "tool");
    const [other, listed, added, unapproved, unmapped] = told.map((it) => it.content[0].output);
    assert.match(other.value, /^resource_constraint_mismatch/);
    assert.deepEqual([listed.value, added.value], [[{ number: 7 }], "added"]);
    assert.match(unapproved.value, /^authority_delta_required/);
    assert.equal(unmapped.type, "error-text");
    assert.deepEqual(effects, ["list", "comment 7"]);
  });
}
