import { performance } from "node:perf_hooks";
import { clearTimeout, setTimeout } from "node:timers";
import { onAbort } from "./abort.js";

let lead = Date.now() - performance.now(); // of the wall clock over the monotonic one
let slept = 0;

/**
 * Returns the time in milliseconds, on a clock that never goes back. It adds whatever the wall clock gains on the
 * monotonic one, which leaves out the time for which the machine is suspended. So setting the wall clock forward
 * ends leases early, which is safe.
 */
export function now(): number {
  const monotonic = performance.now();
  const gain = Date.now() - monotonic - lead;
  // Small losses are noise. Following them would count each return to normal as a gain.
  if (gain > 0 || gain < -1000) {
    lead += gain;
    slept += Math.max(gain, 0);
  }
  return monotonic + slept;
}

/** Sleeps, and throws the signal's own reason if that aborts first. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  await new Promise<void>((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      unlisten?.();
      resolve();
    };
    const timer = setTimeout(wake, ms);
    const unlisten = signal && onAbort(signal, wake);
  });
  signal?.throwIfAborted();
}

/** Returns how long to wait after so many failures in a row: from 2 ms to 250 ms, with jitter. */
export function backOff(failures: number): number {
  return Math.min(2 ** failures, 250) * (0.5 + Math.random());
}
