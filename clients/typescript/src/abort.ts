/** Many calls may share a signal, such as a program's shutdown. A listener each would be slow, and make Node warn. */
const reactions = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls `react` when the signal aborts, unless the function that this returns is called first. */
export function onAbort(signal: AbortSignal, react: () => void): () => void {
  const all = reactions.get(signal) ?? listenTo(signal);
  all.add(react);
  return () => all.delete(react);
}

function listenTo(signal: AbortSignal): Set<() => void> {
  const all = new Set<() => void>();
  reactions.set(signal, all);
  signal.addEventListener("abort", () => all.forEach((react) => react()), { once: true });
  return all;
}

/**
 * Makes a signal call `refresh` whenever it is read. No timer can run while the event loop is blocked, so the code
 * that comes after the block would otherwise find it not aborted.
 */
export function refreshOnRead(signal: AbortSignal, refresh: () => void): void {
  for (const name of ["aborted", "reason", "throwIfAborted"]) {
    Object.defineProperty(signal, name, {
      configurable: true,
      get(): unknown {
        refresh();
        return Reflect.get(AbortSignal.prototype, name, signal);
      },
    });
  }
}
