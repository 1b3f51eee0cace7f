import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { c, lockOf, newKey, program, sleep, untilFree, untilWaitedFor } from "./rig.js";

/** Holds a key, for longer than any test waits, in a process that has something else to do. */
function holding(key: string): string {
  return `await c.do(async (s) => {
    await s.lock("${key}");
    console.log("held");
    await new Promise((resolve) => setTimeout(resolve, 60_000));
  }, { ttl: 60_000 });`;
}

describe("a process", { concurrency: true }, () => {
  it("stays for a wait, exits when it is idle, and releases what it has left open", async (t) => {
    const key = newKey();
    const holder = await c.session();
    await holder.lock(key);
    const child = program(
      t,
      `const s = await c.session({ ttl: 60_000 }); await s.lock("${key}"); console.log("held");`,
    );
    await untilWaitedFor(key);
    await sleep(200);
    await holder.close();
    assert.deepEqual([await child.line(), await child.exit], ["held", 0]);
    await untilFree(key);
  });

  it("releases on Ctrl-C, and dies of it", async (t) => {
    const key = newKey();
    const child = program(t, holding(key));
    await child.line();
    child.kill("SIGINT");
    assert.equal(await child.exit, "SIGINT");
    await untilFree(key);
  });

  it("releases at exit the locks of work that has outlasted its client", async (t) => {
    const key = newKey();
    const child = program(t, `process.on("SIGINT", () => c.close().then(() => process.exit(7)));` + holding(key));
    await child.line();
    child.kill("SIGINT");
    assert.equal(await child.exit, 7);
    await untilFree(key);
  });

  it("releases when work ends that has outlasted its client, and exits", async (t) => {
    const key = newKey();
    const work = `async (s) => { await s.lock("${key}"); await c.close(); }`;
    const child = program(t, `await c.do(${work}, { ttl: 60_000 }).catch((error) => console.log(error.name));`);
    assert.deepEqual([await child.line(), await child.exit], ["ClosedError", 0]);
    await untilFree(key);
  });

  it("releases when work ends just as its client stops waiting for it", async (t) => {
    const key = newKey();
    const work = `async (s) => {
      await s.lock("${key}");
      void c.close();
      await new Promise((resolve) => setTimeout(resolve, 1));
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2100);
    }`;
    const child = program(t, `await c.do(${work}, { ttl: 60_000 }).catch((error) => console.log(error.name));`);
    assert.deepEqual([await child.line(), await child.exit], ["ClosedError", 0]);
    await untilFree(key);
  });

  it("leaves a signal to its own handler, and keeps its locks until it exits", async (t) => {
    const key = newKey();
    const handlers = `process.once("SIGTERM", () => console.log("caught")); process.on("SIGINT", () => process.exit(7));`;
    const child = program(t, handlers + holding(key));
    await child.line();
    child.kill("SIGTERM");
    assert.equal(await child.line(), "caught");
    assert.equal((await lockOf(key)).holders.length, 1);
    child.kill("SIGINT");
    assert.equal(await child.exit, 7);
    await untilFree(key);
  });

  it("dies of a signal beside a library that acts only if nobody else listens", async (t) => {
    const key = newKey();
    const library = `process.on("SIGINT", function alone() {
      if (process.listenerCount("SIGINT") > 1) return;
      process.off("SIGINT", alone);
      process.kill(process.pid, "SIGINT");
    });`;
    const child = program(t, library + holding(key));
    await child.line();
    child.kill("SIGINT");
    assert.equal(await child.exit, "SIGINT");
    await untilFree(key);
  });

  it("knows that its lease is lost as soon as its event loop runs again", async (t) => {
    const key = newKey();
    const child = program(
      t,
      `const lost = await c.do(async (s) => {
        const { signal } = s;
        await s.lock("${key}");
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3000);
        console.log(signal.aborted);
      }, { ttl: 3000 }).catch((error) => error);
      console.log(lost.name, lost.message);
      console.log(await c.do((s) => s.lock("${key}")) > 0);`,
    );
    assert.equal(await child.line(), "true");
    assert.match((await child.line()) ?? "", /^SessionGoneError .* event loop was blocked/);
    assert.deepEqual([await child.line(), await child.exit], ["true", 0]);
  });
});
