// Gives each figure of a tangle a cell of a grid that is never wider than the page.
//
// Whoever is in everybody's way, a root, comes first: at the top right. Each step away
// from the roots is one column further left. At the edge the tangle turns round and goes
// on below. So a root is always in view, and an arrow only ever joins a column to itself
// or to the next.

import { neighbours, type Tangle } from "./tangles";

export interface Cell {
  row: number;
  column: number;
}

/**
 * The cells of a loop, in order: across the top, then down and up each pair of columns,
 * from right to left. Both numbers are even, and count is at least twice columns, or 2.
 */
export function loopCells(count: number, columns: number): Cell[] {
  const cells = Array.from({ length: columns }, (_, column) => ({ row: 0, column }));
  for (let pair = columns / 2; pair > 0; pair--) {
    const depth = Math.floor((count - cells.length) / (2 * pair));
    for (let row = 1; row <= depth; row++) cells.push({ row, column: 2 * pair - 1 });
    for (let row = depth; row >= 1; row--) cells.push({ row, column: 2 * pair - 2 });
  }
  return cells;
}

/** The figures in the order of the arrows, if the tangle is one ring and nothing else. */
function ring({ id, figures, arrows }: Tangle): string[] | undefined {
  const next = new Map(arrows.map(({ from, to }) => [from, to]));
  const order = new Set([id]);
  for (const at of order) order.add(next.get(at) ?? at); // which grows
  const closed = next.get([...order].at(-1)!) === id;
  return closed && order.size === figures.length && order.size === arrows.length ? [...order] : undefined;
}

/** A figure, with those that are one step further from the roots. */
interface Branch {
  id: string;
  depth: number;
  branches: Branch[];
}

/** Hangs each figure from the nearest root. A tangle that has none hangs from its deadlock. */
function trees(tangle: Tangle): Branch[] {
  const { figures, arrows } = tangle;
  const waits = new Set(arrows.map(({ from }) => from));
  const running = figures.filter(({ id, kind }) => (kind === "session" || kind === "crowd") && !waits.has(id));
  const first = running.length > 0 ? running : [figures.find(({ deadlocked }) => deadlocked) ?? figures[0]!];
  const found = new Map(first.map(({ id }): [string, Branch] => [id, { id, depth: 0, branches: [] }]));
  const roots = [...found.values()];
  const near = neighbours(tangle);
  for (const { id, depth, branches } of found.values()) {
    for (const other of near.get(id)!) {
      if (found.has(other)) continue;
      branches.push({ id: other, depth: depth + 1, branches: [] });
      found.set(other, branches.at(-1)!);
    }
  }
  return roots;
}

const flatten = (branch: Branch): Branch[] => [branch, ...branch.branches.flatMap(flatten)];

/** Puts each figure in the row of its first branch, as high as it can go. */
function rowsOf(roots: Branch[]): Map<string, number> {
  const rows = new Map<string, number>();
  const free: number[] = []; // by depth
  function place({ id, depth, branches }: Branch, least: number): number {
    const highest = Math.max(least, free[depth] ?? 0);
    const [row = highest] = branches.map((branch) => place(branch, highest));
    rows.set(id, row);
    free[depth] = row + 1;
    return row;
  }
  for (const root of roots) place(root, 0);
  return rows;
}

/** How many columns a tangle takes if it need not turn round. */
export function columnsOf(tangle: Tangle): number {
  if (ring(tangle)) return 2 * Math.ceil(tangle.figures.length / 10);
  const all = trees(tangle).flatMap(flatten);
  return 1 + Math.max(...all.map(({ depth }) => depth));
}

/** Returns each figure's cell. One column, for a phone, makes an outline. */
export function cellsOf(tangle: Tangle, columns: number): Map<string, Cell> {
  const order = ring(tangle);
  if (order && order.length % 2 === 0 && columns > 1) {
    const cells = loopCells(order.length, columns - (columns % 2));
    return new Map(order.map((id, at) => [id, cells[at]!]));
  }
  const roots = trees(tangle);
  if (columns === 1) {
    const bareFirst = roots.toSorted((a, b) => Math.sign(a.branches.length) - Math.sign(b.branches.length));
    return new Map(
      (order ?? bareFirst.flatMap(flatten).map(({ id }) => id)).map((id, row) => [id, { row, column: 0 }]),
    );
  }
  const all = roots.flatMap(flatten);
  const rows = rowsOf(roots);
  const cells = new Map<string, Cell>();
  for (let band = 0, top = 0; cells.size < all.length; band++) {
    const members = all.filter(({ depth }) => Math.floor(depth / columns) === band);
    const used = [...new Set(members.map(({ id }) => rows.get(id)!))].sort((a, b) => a - b);
    for (const { id, depth } of members) {
      const column = band % 2 ? depth % columns : columns - 1 - (depth % columns);
      cells.set(id, { row: top + used.indexOf(rows.get(id)!), column });
    }
    top += used.length;
  }
  return cells;
}
