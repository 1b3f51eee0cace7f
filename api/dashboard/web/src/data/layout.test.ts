import assert from "node:assert/strict";
import test from "node:test";
import { Arranger } from "./layout";
import type { Drawing } from "./wire";

/** Makes a drawing from chains such as "a b c". */
function drawing(...chains: string[]): Drawing {
  const paths = chains.map((chain) => chain.split(" "));
  return {
    nodes: [...new Set(paths.flat())].map((id) => ({ id, kind: "key", label: id })),
    edges: paths.flatMap((path) =>
      path.slice(1).map((to, at) => ({ id: `${path[at]}>${to}`, from: path[at]!, to, kind: "waits", mode: "shared" })),
    ),
    hidden: 0,
  };
}

test("a tangle stays where it is while others come and go", () => {
  const arranger = new Arranger();
  const [before] = arranger.arrange(drawing("a k h", "b k"), "LR");
  const [after, newcomer] = arranger.arrange(drawing("x y z", "b k", "a k h"), "LR");
  assert.equal(after?.placement, before?.placement);
  assert.deepEqual([after?.id, newcomer?.id], ["a", "x"]);
});

test("a tangle that was gone for a moment returns to its place", () => {
  const arranger = new Arranger();
  arranger.arrange(drawing("a b", "x y"), "LR");
  arranger.arrange(drawing("x y"), "LR");
  assert.equal(arranger.arrange(drawing("x y", "a b"), "LR")[0]?.id, "a");
});

test("figures do not overlap, in a cycle or with awkward names", () => {
  const [tangle] = new Arranger().arrange(drawing("__proto__ constructor toString __proto__", "w constructor w"), "TB");
  const boxes = [...tangle!.placement.boxes.values()];
  assert.equal(boxes.length, 4);
  for (const [at, a] of boxes.entries()) {
    for (const b of boxes.slice(at + 1)) {
      assert.ok(Math.abs(a.x - b.x) >= a.width || Math.abs(a.y - b.y) >= a.height);
    }
  }
});
