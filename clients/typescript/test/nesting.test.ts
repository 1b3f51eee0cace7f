import assert from "node:assert/strict";
import { once } from "node:events";
import { describe, it } from "node:test";
import { setImmediate } from "node:timers/promises";
import { AbortedError, Client, DeadlockError, detached, InvalidError, waiting } from "lockd";
import { barrier, c, get, incidentsOn, latch, lockOf, newKey, sleep, until, untilWaitedFor } from "./rig.js";

function take(key: string): Promise<number> {
  return c.do((s) => s.lock(key));
}

async function awaits(key: string): Promise<number> {
  await sleep(1);
  return await take(key);
}

async function returns(key: string): Promise<number> {
  await sleep(1);
  return take(key);
}

/** Hides from V8 who awaits the promise. */
function byCallback<T>(promise: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => void promise.then((value) => resolve(value), reject));
}

/** A race that V8 cannot tell from a plain await. */
function raceByHand(...promises: Promise<unknown>[]): Promise<unknown> {
  return new Promise((resolve, reject) => promises.forEach((promise) => void promise.then(resolve, reject)));
}

describe("a do that is awaited", { concurrency: true }, () => {
  const ways: Record<string, (key: string) => Promise<number | undefined>> = {
    directly: take,
    "in a helper": awaits,
    "by a helper that returns it": returns,
    "through then and finally": (key) =>
      awaits(key)
        .then((fence) => fence)
        .finally(() => undefined),
    "inside a do that holds nothing": (key) => c.do(() => c.do(() => awaits(key))),
    "with another client": (key) => new Client().do((s) => s.lock(key)),
    "in a generator": async (key) => {
      const fences = async function* (): AsyncGenerator<number> {
        yield await take(key);
      };
      return (await fences().next()).value as number;
    },
    "only later": async (key) => {
      const fence = take(key);
      await untilWaitedFor(key);
      return await fence;
    },
    "only later, when it holds a key": async (key) => {
      const fence = c.do(async (s) => {
        await s.lock(`${key}/other`);
        return await s.lock(key);
      });
      await untilWaitedFor(key);
      return await fence;
    },
  };
  for (const [way, helper] of Object.entries(ways)) {
    it(`re-enters ${way}`, async () => {
      const key = newKey();
      await c.do(async (s) => {
        const fence = await s.lock(key);
        assert.equal(await helper(key), fence);
      });
      assert.deepEqual(await incidentsOn(key), []);
    });
  }

  it("re-enters 100 levels deep", async () => {
    const key = newKey();
    const descend = (depth: number): Promise<number> =>
      c.do(async (s) => {
        await s.lock(key);
        return depth === 1 ? (await lockOf(key)).holders.length : await descend(depth - 1);
      });
    assert.equal(await descend(100), 100);
  });

  it("re-enters if it is the outer do that is in a race", async () => {
    const key = newKey();
    const reenters = (): Promise<boolean> => c.do(async (s) => (await s.lock(key)) === (await awaits(key)));
    assert(await c.do(() => Promise.race([reenters(), latch()])));
  });

  it("re-enters in the run of a session", async () => {
    const key = newKey();
    await using s = await c.session();
    assert.equal(await s.lock(key), await s.run(() => awaits(key)));
  });

  it("excludes its siblings in Promise.all", async () => {
    const key = newKey();
    const inside: number[] = [];
    let count = 0;
    const sibling = (): Promise<void> =>
      c.do(async (s) => {
        await s.lock(key);
        inside.push(++count);
        await sleep(10);
        count--;
      });
    await c.do(async (s) => {
      await s.lock(key);
      await Promise.all([sibling(), sibling(), sibling()]);
    });
    assert.deepEqual(inside, [1, 1, 1]);
  });

  it("is stopped with the do around it", async () => {
    const [key, stop] = [newKey(), new AbortController()];
    await using holder = await c.session();
    await holder.lock(key);
    const outer = c.do(() => c.do(() => awaits(key)), { signal: stop.signal });
    await untilWaitedFor(key);
    stop.abort("enough");
    await assert.rejects(outer, (reason) => reason === "enough");
  });

  it("reruns the outer do that is the victim", async () => {
    const [a, b, both] = [newKey(), newKey(), barrier(2)];
    let runs = 0;
    const transfer = (first: string, second: string): Promise<void> =>
      c.do(async (s) => {
        runs++;
        await s.lock(first);
        await both();
        await awaits(second).catch(() => undefined);
      });
    await Promise.all([transfer(a, b), transfer(b, a)]);
    assert.equal(runs, 3);
  });

  it("refuses the outer session a key that it holds itself", async () => {
    const key = newKey();
    await c.do(async (outer) => {
      await outer.lock(newKey());
      await c.do(async (inner) => {
        await inner.lock(key);
        await assert.rejects(outer.lock(key), InvalidError);
      });
    });
  });
});

describe("a do that is not awaited", { concurrency: true }, () => {
  const ways: Record<string, (key: string) => Promise<number>> = {
    floats: take,
    "is awaited by a helper that floats": awaits,
    "is started by a timer": (key) => new Promise((resolve) => setTimeout(() => resolve(awaits(key)))),
    "is awaited by another do": (key) => byCallback(detached(() => c.do(() => awaits(key)))),
    "is detached": (key) => detached(() => take(key)),
  };
  for (const [way, start] of Object.entries(ways)) {
    it(`waits its turn if it ${way}`, async () => {
      const key = newKey();
      const { own, later } = await c.do(async (s) => {
        const own = await s.lock(key);
        const later = start(key);
        await untilWaitedFor(key);
        await sleep(150);
        assert.equal((await lockOf(key)).holders.length, 1);
        return { own, later };
      });
      assert((await later) > own);
      assert.deepEqual(await incidentsOn(key), []);
    });
  }

  it("can start its own successor for ever", async () => {
    const last = await new Promise((resolve, reject) => {
      const tick = (left: number): void =>
        void c
          .do(async (s) => {
            await setImmediate();
            if (left > 0) tick(left - 1);
            else resolve(await s.lock(newKey()));
          })
          .catch(reject);
      tick(15_000);
    });
    assert.equal(typeof last, "number");
  });

  it("does not borrow in Promise.any", async () => {
    const key = newKey();
    await c.do(async (s) => {
      await s.lock(key);
      assert.equal(await Promise.any([take(key), untilWaitedFor(key).then(() => "waited")]), "waited");
    });
  });

  for (const helper of [take, awaits, returns]) {
    it(`does not borrow in Promise.race, by a helper that ${helper.name}`, async () => {
      const key = newKey();
      const { own, loser } = await c.do(async (s) => {
        const own = await s.lock(key);
        const loser = helper(key);
        assert.equal(await Promise.race([loser, untilWaitedFor(key).then(() => sleep(150, "waited"))]), "waited");
        return { own, loser };
      });
      assert((await loser) > own);
      assert.deepEqual(await incidentsOn(key), []);
    });
  }

  it("costs no victim once it has lost a race", async () => {
    const [a, b] = [newKey(), newKey()];
    await using rival = await c.session({ priority: 1 });
    await rival.lock(b);
    let runs = 0;
    const { helper, theirs } = await c.do(async (s) => {
      await s.lock(a);
      const helper = c.do(async (s) => {
        runs++;
        await s.lock(b);
      });
      await raceByHand(helper, untilWaitedFor(b));
      await until("the helper waits as a stranger", async () => {
        const [waiter] = (await lockOf(b)).waiters;
        return !!waiter && !(await get<{ parent?: string }>(`/v1/sessions/${waiter.session}`)).parent;
      });
      const theirs = detached(() => rival.lock(a));
      await untilWaitedFor(a);
      await sleep(150);
      return { helper, theirs };
    });
    await theirs;
    await rival.close();
    await helper;
    assert.deepEqual([runs, await incidentsOn(a)], [1, []]);
  });

  it("borrows nothing once it has lost a race", async () => {
    const [key, opened, lost] = [newKey(), latch(), latch()];
    const { own, helper } = await c.do(async (s) => {
      const own = await s.lock(key);
      const helper = c.do(async (s) => {
        await s.lock(newKey());
        opened.open();
        await lost;
        return await s.lock(key);
      });
      await raceByHand(helper, opened);
      lost.open();
      await untilWaitedFor(key);
      return { own, helper };
    });
    assert((await helper) > own);
  });

  it("is told to stop if it loses a race while it borrows", async () => {
    const [key, borrowed, told] = [newKey(), latch(), latch()];
    const { helper } = await c.do(async (s) => {
      await s.lock(key);
      const helper = c.do(async (s) => {
        await s.lock(key);
        borrowed.open();
        await once(s.signal, "abort");
        told.open();
      });
      await raceByHand(helper, borrowed);
      await told;
      return { helper };
    });
    await assert.rejects(helper, AbortedError);
  });

  it("is suspected if its starter waits for it by a callback", async () => {
    const key = newKey();
    await c.do(async (s) => {
      await s.lock(key);
      void take(key);
      await until("it is suspected", async () => {
        const { stuck } = await get<{ stuck: { suspected?: boolean; keys?: string[]; cure?: string }[] }>("/v1/stuck");
        return stuck.some(
          ({ suspected, keys, cure }) => suspected && keys?.includes(key) && cure?.includes("waiting("),
        );
      });
    });
    assert.deepEqual(await incidentsOn(key), []);
  });

  it("is a final deadlock if its starter says that it waits", async () => {
    const key = newKey();
    const work = c.do(async (s) => {
      await s.lock(key);
      await waiting(() => byCallback(take(key)));
    });
    const lost = await work.catch((error: unknown) => error);
    assert(lost instanceof DeadlockError && lost.final);
    assert.match(`${lost.message} ${lost.incident?.cure ?? ""}`, /waits for its task .* await that work directly/);
  });
});
