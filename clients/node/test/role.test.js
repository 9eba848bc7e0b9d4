import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, symlinkSync } from "node:fs";
import { test } from "node:test";
import { ASSIZE, here, Site, triage, until } from "./site.js";

const BEGAN = process.env.ASSIZE_NO_SANDBOX ? "unconfined" : "confined";

/** Runs role.js as the README says, until it waits between its two steps. */
async function halfWay(t) {
  const site = new Site(t);
  site.write("subject/a.js", "");
  site.write("triage.json", JSON.stringify(triage({ reported: true })));
  copyFileSync(here("role.js"), site.path("role.mjs"));
  mkdirSync(site.path("node_modules"));
  symlinkSync(here(".."), site.path("node_modules/assize"));
  site.write(
    "assize.toml",
    `policies = []
    [[role]]
    id = "triage"
    command = ["node", "./role.mjs", "${site.path("out")}"]
    inputs = ["node_modules/assize/package.json", "node_modules/assize/dist"]
    write = ["${site.path("out")}"]
    mission = "triage.json"`,
  );
  const runner = site.start(ASSIZE, ["--json", "assess", "subject", "--config", "assize.toml"]);
  await until(() => site.lines("out/notes").includes(BEGAN));
  return { site, runner };
}

test("a role resumes after a kill, repeats no step, and acts under its lease", async (t) => {
  const { site, runner } = await halfWay(t);
  await runner.stop("SIGKILL");
  const resumed = site.start(ASSIZE, ["--json", "resume", "latest"]);
  await until(() => site.lines("out/notes").filter((note) => note === BEGAN).length === 2);
  site.write("out/go", "");

  assert.equal(JSON.parse(await resumed.nextLine()).value.state, "SEALED");
  const notes = site.lines("out/notes").filter((note) => note !== "stopped");
  assert.deepEqual(notes, ["chose", BEGAN, BEGAN, "on 7", "authority_delta_required"]);
});

test("a cancellation aborts a role's signal", async (t) => {
  const { site } = await halfWay(t);
  assert.equal(site.run("cancel", "latest").state, "CANCELED");
  assert.deepEqual(site.lines("out/notes"), ["chose", BEGAN, "stopped"]);
});
