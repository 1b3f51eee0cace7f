import assert from "node:assert/strict";
import test from "node:test";
import { loopCells } from "./grid";
import { place } from "./layout";
import { Splitter, withTheRest } from "./tangles";
import type { Drawing } from "./wire";

/** Makes a drawing from chains such as "a b c". */
function drawing(...chains: string[]): Drawing {
  const paths = chains.map((chain) => chain.split(" "));
  return {
    nodes: [...new Set(paths.flat())].map((id) => ({ id, kind: "session", label: id })),
    edges: paths.flatMap((path) =>
      path.slice(1).map((to, at) => ({ id: `${path[at]}>${to}`, from: path[at]!, to, kind: "waits", mode: "shared" })),
    ),
    hidden: 0,
  };
}

const names = (count: number) => Array.from({ length: count }, (_, at) => `n${at}`);

test("a tangle stays where it is while others come and go", () => {
  const splitter = new Splitter();
  const [before] = splitter.split(drawing("a k h", "b k"));
  const [after, newcomer] = splitter.split(drawing("x y z", "b k", "a k h"));
  assert.deepEqual(place(after!, 1200), place(before!, 1200));
  assert.deepEqual([after?.id, newcomer?.id], ["a", "x"]);
});

test("a tangle that was gone for a moment returns to its place", () => {
  const splitter = new Splitter();
  splitter.split(drawing("a b", "x y"));
  splitter.split(drawing("x y"));
  assert.equal(splitter.split(drawing("x y", "a b"))[0]?.id, "a");
});

test("every shape fits every page, with its root in the first row and no figure on another", () => {
  const shapes = {
    chain: [[...names(160), "root"].join(" ")],
    fan: names(30).map((name) => `${name} key-${name} root`),
    "deep fan": names(30).map((name) => `late-${name} key-${name} ${name} hot a b root`),
    ring: [["root", ...names(23), "root"].join(" ")],
    "odd ring": ["root __proto__ constructor root"],
    "ring with a tail": [["root", ...names(23), "root"].join(" "), "x y n7"],
    upgrade: ["root key root"],
  };
  for (const [name, chains] of Object.entries(shapes)) {
    for (const room of [340, 700, 1180]) {
      const [tangle] = new Splitter().split(drawing(...chains));
      const { boxes, width } = place(tangle!, room);
      const places = new Set([...boxes.values()].map(({ x, y }) => `${x} ${y}`));
      assert.equal(places.size, tangle!.figures.length, `${name} in ${room}`);
      assert.ok(width * 0.85 <= room, `${name} is ${width} wide in ${room}`);
      assert.equal(boxes.get("root")!.y, 25, `${name} in ${room}`);
    }
  }
});

test("each cell of a loop is next to the one before", () => {
  for (const columns of [2, 4, 6]) {
    for (let count = 2 * columns; count < 40; count += 2) {
      const cells = loopCells(count, columns);
      assert.equal(new Set(cells.map(({ row, column }) => `${row} ${column}`)).size, count);
      for (const [at, { row, column }] of cells.entries()) {
        const before = cells.at(at - 1)!;
        assert.equal(Math.abs(row - before.row) + Math.abs(column - before.column), 1);
      }
    }
  }
});

test("holders and waiters that are not drawn are counted", () => {
  const pool = drawing("w pool a", "pool b");
  Object.assign(pool.nodes[1]!, { kind: "pool", holders: 10, waiters: 1 });
  const added = withTheRest(pool).nodes.slice(pool.nodes.length);
  assert.deepEqual(
    added.map(({ label, key }) => [label, key]),
    [["8 more holders", "pool"]],
  );
});
