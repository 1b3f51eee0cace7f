import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { age, compact, number, plural, span } from "../data/format";
import type { Polled } from "../data/poll";
import { between, type Interval, longestWait, percentile, type Reading, sum } from "../data/rates";
import type { Stats } from "../data/wire";
import { Chart } from "./chart";

const chartSpan = 300_000;
/** Readings further apart than this have a gap between them: the page was not being shown. */
const longestInterval = 20_000;

/** Rates and percentiles are of this many intervals together, which steadies them on a quiet cluster. */
const smoothing = 5;

/** The readings of the last minutes. They outlast a visit to another page. */
let readings: Reading[] = [];

function record(reading: Reading): Reading[] {
  const earlier = readings.filter(({ at }) => at < reading.at && at > reading.at - chartSpan);
  return (readings = [...earlier, reading]);
}

function waitText(ms: number | null): string {
  if (ms === null) return "–";
  return ms >= longestWait ? `>${span(longestWait)}` : span(ms);
}

interface TileProps {
  title: string;
  value: string;
  note: ComponentChildren;
  children: ComponentChildren;
}

function Tile({ title, value, note, children }: TileProps) {
  return (
    <section class="card tile">
      <h2>{title}</h2>
      <p>
        <strong>{value}</strong> <span>{note}</span>
      </p>
      {children}
    </section>
  );
}

interface VitalsProps {
  stats: Polled<{ nodes: Stats[] }>;
  /** How many wait outside lockd, which no node counts. */
  outside: number;
}

/** The cluster's rates and wait times, worked out from successive readings of its counters. */
export function Vitals({ stats: { data, at, old }, outside }: VitalsProps) {
  const history = useMemo(() => (data && at ? record({ at, nodes: data.nodes, outside }) : readings), [data]);
  const intervals = history.map((reading, i) => {
    const earlier = history[i - 1];
    return earlier && reading.at - earlier.at <= longestInterval ? between(earlier, reading) : null;
  });
  const times = history.map((reading) => reading.at);
  const smooth = (of: (recent: Interval[]) => number | null) =>
    intervals.map(
      (interval, i) =>
        interval && of(intervals.slice(Math.max(i + 1 - smoothing, 0), i + 1).filter((other) => other !== null)),
    );
  const last = (ms: number) => intervals.filter((i): i is Interval => i !== null && i.end > times.at(-1)! - ms);
  const seconds = (some: Interval[]) => sum(some, (interval) => interval.seconds);

  const grantRate = (some: Interval[]) => sum(some, (interval) => interval.grants) / seconds(some);
  const recent = data ? last(longestInterval).slice(-smoothing) : [];
  const minute = last(60_000);
  const gauge = (of: (stats: Stats) => number) => sum(data?.nodes ?? [], of);
  const onceKnown = (text: string) => (recent.length ? text : "–");
  const sessions = gauge((node) => node.sessions);
  const waiting = (reading: Omit<Reading, "at">) => sum(reading.nodes, (node) => node.waiting) + (reading.outside ?? 0);

  return (
    <div class="tiles">
      <Tile title="Grants" value={onceKnown(compact(grantRate(recent)))} note="a second">
        <Chart
          label="Grants a second"
          times={times}
          old={old}
          series={[{ colour: "accent", values: smooth(grantRate) }]}
          format={compact}
        />
      </Tile>
      <Tile
        title="Wait for a lock"
        value={waitText(percentile(recent, 0.5))}
        note={
          <>
            median <span class="warn">· p99 {waitText(percentile(recent, 0.99))}</span>
          </>
        }
      >
        <Chart
          label="Median and 99th percentile of the wait for a lock"
          times={times}
          old={old}
          series={[
            { colour: "warn", values: smooth((some) => percentile(some, 0.99)) },
            { colour: "accent", values: smooth((some) => percentile(some, 0.5)) },
          ]}
          format={span}
        />
      </Tile>
      <Tile
        title={old ? "Waiting" : "Waiting now"}
        value={data ? number(waiting({ nodes: data.nodes, outside })) : "–"}
        note={data && (outside ? `${number(outside)} of them outside lockd` : `of ${plural(sessions, "session")}`)}
      >
        <Chart
          label="Waiting sessions"
          times={times}
          old={old}
          series={[{ colour: "warn", values: history.map(waiting) }]}
          format={compact}
          counts
        />
      </Tile>
      <Tile
        title="Deadlock victims"
        value={onceKnown(number(sum(minute, (i) => i.victims)))}
        note={recent.length > 0 && `in the last ${age(1000 * Math.ceil(seconds(minute)))}`}
      >
        <Chart
          label="Deadlock victims"
          times={times}
          old={old}
          series={[{ colour: "bad", values: intervals.map((i) => i && i.victims), bars: true }]}
          format={compact}
          counts
        />
      </Tile>
    </div>
  );
}
