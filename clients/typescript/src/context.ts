import { AsyncLocalStorage } from "node:async_hooks";
import type { Work } from "./work.js";

/** It tells which work started some code. It does not tell that the work waits for it: see probe.ts. */
const storage = new AsyncLocalStorage<Work | undefined>();

/** @internal Returns the innermost work that started the caller and is still going on. */
export function currentWork(): Work | undefined {
  return storage.getStore()?.going();
}

/** @internal */
export const runAs = storage.run.bind(storage);

/** Calls `start` outside any session: a `do` in it is nobody's child, and nobody is taken to wait for it. */
export function detached<T>(start: () => T): T {
  return storage.run(undefined, start);
}
