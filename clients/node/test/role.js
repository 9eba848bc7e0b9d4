// A command role with a mission. Its argument is a folder in which it notes what it does.

import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Guard, runCommand } from "assize";

const folder = process.argv[2];
const note = (text) => appendFileSync(`${folder}/notes`, `${text}\n`);
const SHOP = { owner: "acme", repo: "shop" };

await runCommand(async (attempt) => {
  const guard = new Guard();
  const number = await attempt.step("choose", () => {
    note("chose");
    return 7;
  });

  attempt.signal.addEventListener("abort", () => note("stopped"));
  note(process.env.ASSIZE_SOCKET ? "confined" : "unconfined");
  while (!existsSync(`${folder}/go`)) await sleep(20, undefined, { signal: attempt.signal });

  await attempt.step("comment", async () => {
    await guard.run("github", "issue.list", SHOP, () => [{ number }]);
    const comment = guard.wrap((it) => note(`on ${it.issue_number}`), "github", "issue.comment");
    await comment({ ...SHOP, issue_number: number });
    await comment({ ...SHOP, issue_number: 8 }).catch((refused) => note(refused.code));
  });
  return { disposition: "COMPLETE" };
});
