import { createParser, type EventSourceMessage } from "eventsource-parser";
import { useEffect } from "preact/hooks";
import { send } from "./api";
import { visible } from "./clock";
import { type Polled, usePoll } from "./poll";
import { Store, useStore } from "./store";
import type { Pattern } from "./wire";

/** How many deadlocks have been announced since the page loaded. */
export const deadlocksHeard = new Store(0);

const reconnectDelay = 1000;
let lastEventID = "";

function handle({ id, event }: EventSourceMessage): void {
  lastEventID = id ?? lastEventID;
  if (event === "deadlock") deadlocksHeard.value++;
}

/** Reads the stream with fetch, because EventSource cannot send a token. */
async function read(signal: AbortSignal): Promise<void> {
  const response = await send("events", { signal, headers: lastEventID ? { "Last-Event-ID": lastEventID } : {} });
  const parser = createParser({ onEvent: handle });
  await response.body
    ?.pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => parser.feed(text) }));
}

async function follow(signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    await read(signal).catch(() => {}); // the poll of the cluster tells the user of a lost node
    await new Promise((resolve) => setTimeout(resolve, reconnectDelay));
  }
}

/** Follows the node's events while the tab is visible, and catches up when it is again. */
export function useEvents(): void {
  const shown = useStore(visible);
  useEffect(() => {
    const following = new AbortController();
    if (shown) void follow(following.signal);
    return () => following.abort();
  }, [shown]);
}

/** Polls the deadlock history, which needs asking often only when an event says that it grew. */
export function useHistory<T>(path: string): Polled<T> {
  return usePoll<T>(path, { every: 3000, wake: deadlocksHeard });
}

export function usePatterns(): Polled<{ patterns: Pattern[] }> {
  return useHistory("patterns");
}
