// Measures one Node.js client, and prints what languages.go reads.
// Usage: node locks.js LIBRARY ADDRESSES TASKS MILLISECONDS
import { createRequire } from "node:module";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

/** The exit code that tells of a library that is not installed. */
const MISSING = 3;
const LEASE = 30_000;

const [library, addresses, tasks, length] = process.argv.slice(2);
const addrs = addresses.split(",");

/** Each returns a function that locks a key and unlocks it, in the way that the library's guide shows. */
const libraries = {
  async lockd() {
    const { Client } = await import("../../clients/typescript/dist/index.js");
    const c = new Client({ addrs });
    return (key) => c.do(async (s) => void (await s.lock(key)));
  },

  async etcd3() {
    const { Etcd3 } = await import("etcd3");
    const etcd = new Etcd3({ hosts: addrs });
    return (key) => etcd.lock(key).do(() => undefined);
  },

  async "redis-semaphore"() {
    const [{ Redis }, { Mutex }] = await Promise.all([import("ioredis"), import("redis-semaphore")]);
    const redis = new Redis(addrs[0], { enableAutoPipelining: Number(tasks) > 1 });
    return async (key) => {
      const mutex = new Mutex(redis, key, { lockTimeout: LEASE });
      await mutex.acquire();
      await mutex.release();
    };
  },
};

const lockAndUnlock = await libraries[library]().catch((error) => {
  if (error.code === "ERR_MODULE_NOT_FOUND") process.exit(MISSING);
  throw error;
});

await lockAndUnlock(`bench/${process.pid}`); // to connect

let keys = 0;
let pairs = 0;
let over = false;
const running = Array.from({ length: Number(tasks) }, async () => {
  while (!over) {
    await lockAndUnlock(`bench/${process.pid}/${keys++}`);
    pairs++;
  }
});

await sleep(Number(length)); // for the compiler to warm up
const [began, before] = [process.hrtime.bigint(), pairs];
do await sleep(Number(length));
while (pairs === before); // a short run on a busy machine may need longer for one pair
const rate = (pairs - before) / (Number(process.hrtime.bigint() - began) / 1e9);
over = true;
await Promise.all(running);

const version = createRequire(import.meta.url)("./package.json").dependencies[library];
const versions = `Node.js ${process.versions.node}${version ? `, ${library} ${version}` : ""}`;
process.stdout.write(JSON.stringify({ rate, versions }), () => process.exit());
