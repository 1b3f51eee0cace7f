// Releases a process's locks when it ends, without changing how or when it does.
import { constants } from "node:os";

const SIGNALS: readonly NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP"];
/** How long the last messages have to reach the node before their socket is torn down, in milliseconds. */
const LINGER = 25;

/** Each sends its releases at once, and reports whether there were any. */
const releases = new Set<() => boolean>();

export function releaseAtExit(release: () => boolean): void {
  if (releases.size === 0) {
    process.on("exit", releaseAll);
    for (const signal of SIGNALS) process.prependListener(signal, onSignal);
  }
  releases.add(release);
}

/** With no listener left, a signal ends the process even while its event loop is blocked. */
export function keepAtExit(release: () => boolean): void {
  releases.delete(release);
  if (releases.size > 0) return;
  process.off("exit", releaseAll);
  for (const signal of SIGNALS) process.off(signal, onSignal);
}

/** It does not return to the event loop, so no work runs on after its locks are gone. */
function releaseAll(): void {
  const sent = [...releases].filter((release) => release());
  if (sent.length > 0) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, LINGER);
}

function onSignal(signal: NodeJS.Signals): void {
  if (process.listenerCount(signal) > 1) {
    stepAside(signal);
    return;
  }
  releaseAll();
  process.off(signal, onSignal);
  process.kill(process.pid, signal);
  // The first process of a container ignores its own signal. Its work must not go on unprotected.
  process.exit(128 + constants.signals[signal]);
}

/**
 * Leaves a signal to the program's own listeners. Some, like this one, act only if they are alone, and then remove
 * themselves and raise the signal again. So this one is away while they look, and back before they raise it.
 */
function stepAside(signal: NodeJS.Signals): void {
  const comeBack = (): void => {
    process.off("removeListener", onRemoval);
    const away = releases.size > 0 && !process.listeners(signal).includes(onSignal);
    if (away) process.prependListener(signal, onSignal);
  };
  const onRemoval = (): void => {
    if (process.listenerCount(signal) === 0) comeBack();
  };
  process.off(signal, onSignal);
  process.on("removeListener", onRemoval);
  process.nextTick(comeBack);
}
