import assert from "node:assert/strict";
import test from "node:test";
import { between, longestWait, percentile } from "./rates";
import type { Stats } from "./wire";

function node(name: string, grants: number, counts: number[] = []): Stats {
  return { node: name, sessions: 0, holds: 0, waiting: 0, grants, victims: 0, wait_times: { counts } };
}

const after2s = (before: Stats[], after: Stats[]) => between({ at: 0, nodes: before }, { at: 2000, nodes: after });

test("growth is summed over the nodes, whatever their order", () => {
  const { grants, seconds } = after2s([node("a", 10), node("b", 500)], [node("b", 530), node("a", 20)]);
  assert.deepEqual([grants, seconds], [40, 2]);
});

test("a node that restarts, leaves or joins causes no spike and no negative rate", () => {
  const before = [node("stays", 10), node("restarts", 9000), node("leaves", 7000)];
  const after = [node("stays", 15), node("restarts", 3), node("joins", 8000)];
  assert.equal(after2s(before, after).grants, 5);
});

test("percentiles count only the waits of the interval", () => {
  // A million quick waits came earlier. Now 90 fall between 0.5 and 1 ms, and 10 between 5 and 10 ms.
  const interval = after2s([node("a", 0, [1e6])], [node("a", 0, [1e6, 0, 0, 90, 0, 0, 10])]);
  assert.equal(percentile([interval], 0.45), 0.75);
  assert.equal(percentile([interval], 0.99), 9.5);
});

test("there is no percentile of no waits, and none beyond the last bound", () => {
  assert.equal(percentile([after2s([node("a", 0)], [node("a", 0)])], 0.5), null);
  const overflow = [...Array<number>(13).fill(0), 4];
  assert.equal(percentile([after2s([node("a", 0)], [node("a", 0, overflow)])], 0.5), longestWait);
});
