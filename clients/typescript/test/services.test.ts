import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { call, DeadlockError } from "lockd";
import {
  c,
  type Handler,
  holderWaits,
  incidentsOn,
  latch,
  newKey,
  serve,
  sleep,
  until,
  untilWaitedFor,
} from "./rig.js";

function isFinal(error: unknown): boolean {
  return error instanceof DeadlockError && error.final;
}

function locker(key: string): Handler {
  return c.handler(async (_, response) => {
    await c.do((s) => s.lock(key));
    response.end();
  });
}

/** Fetches while it holds the key. */
function holdAndFetch(key: string, url: string): Promise<string> {
  return c.do(async (s) => {
    await s.lock(key);
    const response = await c.fetch(url);
    return await response.text();
  });
}

describe("a call between services", { concurrency: true }, () => {
  it("is a wait through a service that takes no lock", async (t) => {
    const key = newKey();
    const far = await serve(t, locker(key));
    const forward: Handler = async (_, response) => {
      await c.fetch(far).catch(() => undefined);
      response.end();
    };
    await assert.rejects(holdAndFetch(key, await serve(t, c.handler(forward))), isFinal);
  });

  it("is a wait while the body is read", async (t) => {
    const key = newKey();
    const url = await serve(t, (request, response) => {
      response.flushHeaders();
      setTimeout(() => locker(key)(request, response), 50);
    });
    await assert.rejects(holdAndFetch(key, url), isFinal);
  });

  it("is a wait over any protocol", async () => {
    const key = newKey();
    const work = c.do(async (s) => {
      await s.lock(key);
      await call("elsewhere", (id, signal) => {
        void c.serve(id, () => c.do((s) => s.lock(key)));
        return new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason as Error)));
      });
    });
    await assert.rejects(work, isFinal);
  });

  it("costs no victim if the caller does not await it", async (t) => {
    const key = newKey();
    const url = await serve(t, locker(key));
    const { answer } = await c.do(async (s) => {
      await s.lock(key);
      const answer = c.fetch(url);
      await untilWaitedFor(key);
      await sleep(200);
      return { answer };
    });
    assert.deepEqual([(await answer).status, await incidentsOn(key)], [200, []]);
  });

  it("costs no victim if the callee does not await its do", async (t) => {
    const [key, done] = [newKey(), latch()];
    const handler: Handler = async (_, response) => {
      void c.do((s) => s.lock(key)).then(done.open);
      await untilWaitedFor(key);
      await sleep(200);
      response.end("answer");
    };
    assert.equal(await holdAndFetch(key, await serve(t, c.handler(handler))), "answer");
    await done;
    assert.deepEqual(await incidentsOn(key), []);
  });

  type Send = (id: string, signal: AbortSignal) => Promise<void>;

  /** Gives up a call that goes on until its callee, which has heard of that, waits for the caller's key. */
  async function giveUp(start: (send: Send, signal: AbortSignal) => Promise<unknown>): Promise<void> {
    const [key, stop] = [newKey(), new AbortController()];
    let served: Promise<number> | undefined;
    const send: Send = async (id, signal) => {
      await until("the call is declared", () => holderWaits(key));
      stop.abort();
      assert(signal.aborted);
      served = c.serve(id, () => c.do((s) => s.lock(key)));
      await untilWaitedFor(key);
      await until("the call is withdrawn", async () => !(await holderWaits(key)));
    };
    const fence = await c.do(async (s) => {
      const fence = await s.lock(key);
      await start(send, stop.signal);
      return fence;
    });
    assert(((await served) ?? 0) > fence);
    assert.deepEqual(await incidentsOn(key), []);
  }

  it("is no wait once it is given up, even before it settles", () => {
    return giveUp((send, signal) => call("a slow call", send, { signal }));
  });

  it("is no wait once its fetch is aborted, even before that settles", (t) => {
    return giveUp((send, signal) => {
      const slowToSettle = t.mock.method(globalThis, "fetch", async (_: unknown, init: RequestInit) => {
        slowToSettle.mock.restore();
        await send(new Headers(init.headers).get("lockd-call") ?? "", init.signal ?? signal);
        return new Response();
      });
      return c.fetch("http://billing.test", { signal });
    });
  });

  it("keeps a request's own headers, body and signal", async (t) => {
    const url = await serve(t, (request, response) => {
      if (request.method === "POST") request.pipe(response.setHeader("seen", JSON.stringify(request.headers)));
    });
    const echo = async (): Promise<Record<string, string>> => {
      const headers = { baggage: "user=7, lockd-call=old", "lockd-call": "copied" };
      const response = await c.fetch(new Request(url, { method: "POST", body: "text", headers }));
      assert.equal(await response.text(), "text");
      return JSON.parse(response.headers.get("seen") ?? "") as Record<string, string>;
    };
    assert.equal((await echo())["lockd-call"], undefined);
    await c.do(async () => {
      const seen = await echo();
      assert.match(
        `${seen["lockd-call"] ?? ""} ${seen.baggage ?? ""}`,
        /^[0-9a-f]{32} user=7,lockd-call=[0-9a-f]{32}$/,
      );
      await assert.rejects(c.fetch(url, { signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
    });
  });
});
