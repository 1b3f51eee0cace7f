import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { nodeTime } from "../data/api";
import { ticks } from "../data/clock";
import { age, dateAndTime } from "../data/format";
import type { Polled } from "../data/poll";
import { useStore } from "../data/store";
import type { Instant } from "../data/wire";

/** The answer that a part of the page shows. */
export const Source = createContext<Pick<Polled<unknown>, "at" | "path">>({});

function Time({ time, children }: { time: number; children: string }) {
  return (
    <time dateTime={new Date(time).toISOString()} title={dateAndTime(time)}>
      {children}
    </time>
  );
}

/** How long ago something happened. That is true however old the answer is, so it goes on counting. */
export function Ago({ time }: { time: number }) {
  useStore(ticks);
  const elapsed = nodeTime(Date.now()) - time;
  return <Time time={time}>{elapsed < 1000 ? "just now" : `${age(elapsed)} ago`}</Time>;
}

/** How long something had been going on when the node answered. It may have ended since, so this does not count on. */
function Lasted({ since }: { since: number }) {
  const { at = Date.now() } = useContext(Source);
  return <Time time={since}>{age(nodeTime(at) - since)}</Time>;
}

/** How long it has been since a time, with the time itself as a tooltip. */
export function Since({ time, ago }: { time: Instant; ago?: boolean }) {
  return ago ? <Ago time={Date.parse(time)} /> : <Lasted since={Date.parse(time)} />;
}
