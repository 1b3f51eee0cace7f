// Splits the wait-for graph into its separate tangles and places their figures.
// A picture that jumps each second cannot be read, so each tangle is laid out
// by itself, only when its shape changes, and keeps its place in the list.

import { Graph, type Point, graphlib, layout } from "@dagrejs/dagre";
import type { Arrow, Drawing, Figure } from "./wire";

/** A phone gets the graph top to bottom, and has to fit figures side by side. */
const spacing = {
  LR: { figure: { width: 176, height: 50 }, nodesep: 18, ranksep: 56 },
  TB: { figure: { width: 144, height: 50 }, nodesep: 10, ranksep: 48 },
};
const labelSize = { width: 62, height: 16 };

export type Direction = "LR" | "TB";

/** A figure's centre and size. */
export interface Box extends Point {
  width: number;
  height: number;
}

export interface Course {
  path: string;
  label: Point;
}

export interface Placement {
  width: number;
  height: number;
  boxes: Map<string, Box>;
  /** The SVG path of each arrow, and the centre of its label. */
  courses: Map<string, Course>;
}

/** One connected part of the graph. */
export interface Tangle {
  /** Of the figure that has been in it longest. */
  id: string;
  figures: Figure[];
  arrows: Arrow[];
  placement: Placement;
}

/** How far from the middle of a side an arrow that runs backwards is attached, to keep clear of the others. */
const backwardsOffset = 14;

/** A smooth line through bends, that leaves and meets each box square on. */
function path(from: Box, bends: Point[], to: Box, direction: Direction): string {
  const [along, across, size] = direction === "LR" ? (["x", "y", "width"] as const) : (["y", "x", "height"] as const);
  const offset = to[along] < from[along] ? backwardsOffset : 0;
  const port = (box: Box, towards: Point): Point => ({
    ...box,
    [along]: box[along] + (Math.sign(towards[along] - box[along]) * box[size]) / 2,
    [across]: box[across] + Math.sign(towards[across] - box[across]) * offset,
  });
  const points = [port(from, bends[0] ?? to), ...bends, port(to, bends.at(-1) ?? from)];
  const commands = points.map((end, at) => {
    const start = points[at - 1];
    if (!start) return `M${end.x} ${end.y}`;
    const halfway = { [along]: (start[along] + end[along]) / 2 };
    return `C${[{ ...start, ...halfway }, { ...end, ...halfway }, end].map(({ x, y }) => `${x} ${y}`).join(" ")}`;
  });
  return commands.join("");
}

function place(figures: Figure[], arrows: Arrow[], direction: Direction): Placement {
  const graph = new Graph({ multigraph: true });
  const { figure, ...gaps } = spacing[direction];
  graph.setGraph({ ...gaps, rankdir: direction, edgesep: 22, marginx: 6, marginy: 6 });
  // Ids hold users' text and dagre keeps its own in plain objects, so it gets numbers.
  const index = new Map(figures.map(({ id }, at) => [id, String(at)]));
  const edges = arrows.map(({ from, to }, at) => ({ v: index.get(from)!, w: index.get(to)!, name: String(at) }));
  for (const name of index.values()) graph.setNode(name, { ...figure });
  for (const edge of edges) graph.setEdge(edge, { ...labelSize, labelpos: "c" });
  layout(graph);

  const course = (edge: (typeof edges)[number]): Course => {
    const { points, x, y } = graph.edge(edge);
    const bends = points.slice(1, -1);
    return { path: path(graph.node(edge.v), bends, graph.node(edge.w), direction), label: { x, y } };
  };
  const { width, height } = graph.graph();
  return {
    width,
    height,
    boxes: new Map(figures.map(({ id }, at) => [id, graph.node(String(at))])),
    courses: new Map(arrows.map(({ id }, at) => [id, course(edges[at]!)])),
  };
}

/** Groups figures by tangle, keeping their order. */
function split(figures: Figure[], arrows: Arrow[]): Figure[][] {
  const graph = new Graph();
  for (const { id } of figures) graph.setNode(`=${id}`);
  for (const { from, to } of arrows) graph.setEdge(`=${from}`, `=${to}`);
  const tangleOf = new Map(graphlib.alg.components(graph).flatMap((ids) => ids.map((id) => [id.slice(1), ids])));
  const groups = new Map<unknown, Figure[]>();
  for (const figure of figures) {
    const tangle = tangleOf.get(figure.id);
    groups.set(tangle, [...(groups.get(tangle) ?? []), figure]);
  }
  return [...groups.values()];
}

/** A figure that is back within this many drawings returns to its old place. */
const memory = 30;

/** Arranges one drawing after another, moving as little as it can. */
export class Arranger {
  private readonly seen = new Map<string, { rank: number; drawing: number }>();
  private placements = new Map<string, Placement>();
  private ranks = 0;
  private drawings = 0;

  arrange({ nodes, edges }: Drawing, direction: Direction): Tangle[] {
    this.remember(nodes);
    const rank = (id: string) => this.seen.get(id)?.rank ?? 0;
    const figures = nodes.toSorted((a, b) => rank(a.id) - rank(b.id));
    const arrows = edges.toSorted((a, b) => rank(a.from) - rank(b.from) || rank(a.to) - rank(b.to));

    const known = this.placements;
    this.placements = new Map();
    return split(figures, arrows).map((members) => {
      const ids = new Set(members.map(({ id }) => id));
      const own = arrows.filter(({ from }) => ids.has(from));
      const shape = JSON.stringify([direction, [...ids], own.map(({ id }) => id)]);
      const placement = known.get(shape) ?? place(members, own, direction);
      this.placements.set(shape, placement);
      return { id: members[0]!.id, figures: members, arrows: own, placement };
    });
  }

  private remember(figures: Figure[]): void {
    const drawing = ++this.drawings;
    for (const { id } of figures) this.seen.set(id, { rank: this.seen.get(id)?.rank ?? this.ranks++, drawing });
    for (const [id, last] of this.seen) {
      if (last.drawing < drawing - memory) this.seen.delete(id);
    }
  }
}
