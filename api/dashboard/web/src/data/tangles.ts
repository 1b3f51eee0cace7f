// Splits the wait-for graph into its separate tangles. A picture that jumps each
// second cannot be read, so figures and tangles keep the order in which they came.

import { plural } from "./format";
import { sum } from "./rates";
import type { Arrow, Drawing, Figure } from "./wire";

/** One connected part of the graph. */
export interface Tangle {
  /** Of the figure that has been in it longest. */
  id: string;
  figures: Figure[];
  arrows: Arrow[];
}

/** Returns, by the id of each figure, the figures that an arrow joins to it. */
export function neighbours({ figures, arrows }: Omit<Tangle, "id">): Map<string, string[]> {
  const near = new Map(figures.map(({ id }) => [id, [] as string[]]));
  for (const { from, to } of arrows) {
    near.get(from)?.push(to);
    near.get(to)?.push(from);
  }
  return near;
}

/** Adds a figure for the holders or waiters of a key that are not drawn, so that a full pool does not look free. */
export function withTheRest({ nodes, edges, hidden }: Drawing): Drawing {
  const counts = new Map(nodes.map(({ id, count = 1 }) => [id, count]));
  const whole = { nodes: [...nodes], edges: [...edges], hidden };
  for (const { id, kind, label, holders = 0, waiters = 0 } of nodes) {
    const holding = sum(edges, ({ from, to }) => (from === id ? counts.get(to)! : 0));
    const waiting = sum(edges, ({ from, to }) => (to === id ? counts.get(from)! : 0));
    const add = (side: "holder" | "waiter", count: number) => {
      const rest = `${side}s:${id}`;
      const key = kind === "key" || kind === "pool" ? label : undefined;
      whole.nodes.push({ id: rest, kind: "rest", label: plural(count, `more ${side}`), key });
      const ends = side === "holder" ? { from: id, to: rest } : { from: rest, to: id };
      whole.edges.push({ id: rest, ...ends, kind: side === "holder" ? "held_by" : "waits", mode: "" });
    };
    if (holders > holding) add("holder", holders - holding);
    if (waiters > waiting) add("waiter", waiters - waiting);
  }
  return whole;
}

/** A figure that is back within this many drawings returns to its old place. */
const memory = 30;

/** Splits one drawing after another, moving as little as it can. */
export class Splitter {
  private readonly seen = new Map<string, { rank: number; drawing: number }>();
  private ranks = 0;
  private drawings = 0;

  split({ nodes, edges }: Drawing): Tangle[] {
    this.remember(nodes);
    const rank = (id: string) => this.seen.get(id)?.rank ?? 0;
    const figures = nodes.toSorted((a, b) => rank(a.id) - rank(b.id));
    const arrows = edges.toSorted((a, b) => rank(a.from) - rank(b.from) || rank(a.to) - rank(b.to));
    const near = neighbours({ figures, arrows });
    const tangles: Tangle[] = [];
    const tangleOf = new Map<string, Tangle>();
    for (const figure of figures) {
      if (!tangleOf.has(figure.id)) {
        const members = new Set([figure.id]);
        for (const id of members) for (const other of near.get(id)!) members.add(other); // which grows
        tangles.push({ id: figure.id, figures: [], arrows: [] });
        for (const id of members) tangleOf.set(id, tangles.at(-1)!);
      }
      tangleOf.get(figure.id)!.figures.push(figure);
    }
    for (const arrow of arrows) tangleOf.get(arrow.from)!.arrows.push(arrow);
    return tangles;
  }

  private remember(figures: Figure[]): void {
    const drawing = ++this.drawings;
    for (const { id } of figures) this.seen.set(id, { rank: this.seen.get(id)?.rank ?? this.ranks++, drawing });
    for (const [id, last] of this.seen) {
      if (last.drawing < drawing - memory) this.seen.delete(id);
    }
  }
}
