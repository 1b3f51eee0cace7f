import { useEffect, useRef, useState } from "preact/hooks";
import type { Direction, Tangle } from "./layout";
import type { Drawing } from "./wire";

interface TrustedTypes {
  createPolicy(name: string, rules: { createScriptURL(): string }): { createScriptURL(input: string): string };
}

// Under Trusted Types, only a policy can name a script. This is the page's one
// policy, and this is all that it can name.
const script = "assets/worker.js";
const policy = (globalThis as { trustedTypes?: TrustedTypes }).trustedTypes?.createPolicy("worker", {
  createScriptURL: () => script,
});

/**
 * Has a worker arrange the drawing, and returns the latest arrangement. Drawings
 * that come while the worker is busy are skipped, but for the last.
 */
export function useTangles(drawing: Drawing, direction: Direction): { tangles?: Tangle[]; failed: boolean } {
  const worker = useRef<Worker | undefined>(undefined);
  const sent = useRef<[Drawing, Direction] | undefined>(undefined);
  const busy = useRef(false);
  const [tangles, setTangles] = useState<Tangle[]>();
  const [failed, setFailed] = useState<object>();

  useEffect(() => () => worker.current?.terminate(), []);
  useEffect(() => {
    if (busy.current || (sent.current?.[0] === drawing && sent.current[1] === direction)) return;
    worker.current ??= new Worker(policy?.createScriptURL("") ?? script);
    worker.current.onmessage = ({ data }: MessageEvent<Tangle[]>) => {
      busy.current = false;
      setTangles(data);
      setFailed(undefined);
    };
    worker.current.onerror = (error) => {
      worker.current?.terminate(); // its script may never have loaded, so the next drawing gets a new one
      worker.current = undefined;
      busy.current = false;
      setFailed(error);
    };
    busy.current = true;
    worker.current.postMessage((sent.current = [drawing, direction]));
  });

  return { tangles, failed: failed !== undefined };
}
