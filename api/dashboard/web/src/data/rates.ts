// Turns the nodes' counters into a series for the whole cluster.

import bucketBounds from "./buckets.json"; // wire.BucketBounds, in milliseconds
import type { Stats } from "./wire";

/** Every node's figures at one time. */
export interface Reading {
  at: number;
  nodes: Stats[];
  /** How many waited outside lockd. */
  outside?: number;
}

/** What happened between two readings. */
export interface Interval {
  end: number;
  seconds: number;
  grants: number;
  victims: number;
  /** How many waits ended in each bucket. */
  waits: number[];
}

export function sum<T>(items: readonly T[], of: (item: T) => number): number {
  return items.reduce((total, item) => total + of(item), 0);
}

/** A node's counters only ever rise, until it restarts. */
function restarted(before: Stats, after: Stats): boolean {
  return (
    after.grants < before.grants ||
    after.victims < before.victims ||
    after.wait_times.counts.some((count, bucket) => count < (before.wait_times.counts[bucket] ?? 0))
  );
}

/**
 * Compares each node with itself. One that joined, left or restarted in between
 * adds nothing: comparing totals would show a spike or a negative rate.
 */
export function between(earlier: Reading, later: Reading): Interval {
  const pairs = later.nodes.flatMap((after) => {
    const before = earlier.nodes.find(({ node }) => node === after.node);
    return before && !restarted(before, after) ? [{ before, after }] : [];
  });
  const growth = (of: (stats: Stats) => number) => sum(pairs, ({ before, after }) => of(after) - of(before));
  return {
    end: later.at,
    seconds: (later.at - earlier.at) / 1000,
    grants: growth((stats) => stats.grants),
    victims: growth((stats) => stats.victims),
    waits: [...bucketBounds, Infinity].map((_, bucket) => growth((stats) => stats.wait_times.counts[bucket] ?? 0)),
  };
}

/** The longest wait that the histogram can tell from a longer one, in milliseconds. */
export const longestWait = Math.max(...bucketBounds);

/**
 * Estimates, in milliseconds, the wait that the given share of waits did not
 * exceed, taking waits to be spread evenly within a bucket. With no waits it is null.
 */
export function percentile(intervals: Interval[], share: number): number | null {
  let rank = share * sum(intervals, ({ waits }) => sum(waits, (count) => count));
  if (rank === 0) return null;
  let lower = 0;
  for (const [bucket, upper] of bucketBounds.entries()) {
    const count = sum(intervals, ({ waits }) => waits[bucket] ?? 0);
    if (count >= rank) return lower + ((upper - lower) * rank) / count;
    rank -= count;
    lower = upper;
  }
  return longestWait;
}
