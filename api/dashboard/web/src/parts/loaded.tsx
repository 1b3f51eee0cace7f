// Every answer reaches the page through Loaded or Dated, so that none passes for live once it is old.

import type { ComponentChildren } from "preact";
import { useContext, useMemo } from "preact/hooks";
import { nodeTime } from "../data/api";
import type { Polled } from "../data/poll";
import { overdue, type Problem } from "../data/problem";
import { Empty } from "./frame";
import { Prose } from "./text";
import { Ago, Source } from "./time";

/** Stops the clocks of its children at the time of an answer, and shows that time once the answer is old. */
export function Dated({ from, children }: { from: Polled<unknown>; children: ComponentChildren }) {
  const { at, path, old, problem } = from;
  const source = useMemo(() => ({ at, path }), [at, path]);
  return (
    <div class={old && problem ? "dated failed" : "dated"}>
      <Source.Provider value={source}>{children}</Source.Provider>
      {old && at !== undefined && (
        <span class="age">
          as of <Ago time={nodeTime(at)} />
        </span>
      )}
    </div>
  );
}

/** Shows a poll's answer, or that it is on its way, or why there is none. */
export function Loaded<T>({ from, children }: { from: Polled<T>; children: (data: T) => ComponentChildren }) {
  const { data, problem } = from;
  if (data !== undefined && !problem?.final) return <Dated from={from}>{children(data)}</Dated>;
  if (!problem || problem === overdue) return <Loading />;
  return (
    <Empty title="Not available">
      <Explained problem={problem} />
    </Empty>
  );
}

function Loading() {
  return <div class="loading" role="status" aria-label="Loading" />;
}

interface NoRowsProps {
  /** The question that the page asks now. An answer to the one before stays until this one's arrives. */
  asked: string;
  cursor?: string;
  children: ComponentChildren;
}

/** Stands for a page without rows. Its children say that the whole list is empty, which only a first page can tell. */
export function NoRows({ asked, cursor, children }: NoRowsProps) {
  if (useContext(Source).path !== asked) return <Loading />;
  return cursor ? <Empty title="Nothing is left on this page">Earlier pages may have more.</Empty> : <>{children}</>;
}

/** A problem, with the node's own words folded away. */
export function Explained({ problem: { message, detail } }: { problem: Problem }) {
  return (
    <>
      {message}
      {detail && (
        <details>
          <summary>What the node said</summary>
          <Prose>{detail}</Prose>
        </details>
      )}
    </>
  );
}
