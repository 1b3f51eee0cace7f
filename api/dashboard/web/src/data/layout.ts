// Turns a tangle's cells into boxes and lines.

import { type Cell, cellsOf, columnsOf } from "./grid";
import type { Tangle } from "./tangles";
import type { Arrow } from "./wire";

export interface Point {
  x: number;
  y: number;
}

/** A figure's centre and size. */
export interface Box extends Point {
  width: number;
  height: number;
}

/** An arrow's SVG path, and the centre of its label. */
export interface Course {
  path: string;
  label: Point;
  /** Of a path whose end others share. Their dashes must fall together, or the line would look solid. */
  length?: number;
}

export interface Placement {
  /** Where the drawing starts. Arrows that go round the side lie left of 0. */
  left: number;
  width: number;
  height: number;
  boxes: Map<string, Box>;
  courses: Map<string, Course>;
}

/** How tall the text of each figure has turned out to be, by its id. */
export type TextHeights = ReadonlyMap<string, number>;

const boxWidth = 180;
/** A label of more characters than this takes a second line. */
const oneLine = 16;
const heights = { short: 50, tall: 66 };
/** Above and below a box's text, together. */
const padding = 12;
const gaps = { column: 92, row: 18, rowWithArrow: 44 };
const pitch = boxWidth + gaps.column;
/** The straight end of an arrow, which carries its label. */
const stub = 68;
const lanes = { width: 8, count: 4 };
const margin = stub + lanes.width * lanes.count;
/** How far from the middle of a side two opposite arrows are attached. */
const apart = 11;
/** A tangle shrinks this far before it turns round. */
const smallestZoom = 0.85;

/** An arrow, with the cells of its ends. */
interface Link {
  arrow: Arrow;
  from: Cell;
  to: Cell;
}

const isUpright = ({ from, to }: Link) => from.column === to.column && Math.abs(from.row - to.row) === 1;

function boxesOf({ figures }: Tangle, cells: Map<string, Cell>, links: Link[], texts: TextHeights): Map<string, Box> {
  const tallest: number[] = []; // by row
  for (const { id, label } of figures) {
    const { row } = cells.get(id)!;
    const usual = label.length > oneLine ? heights.tall : heights.short;
    tallest[row] = Math.max(tallest[row] ?? 0, usual, (texts.get(id) ?? 0) + padding);
  }
  const underAnArrow = new Set(links.filter(isUpright).map(({ from, to }) => Math.max(from.row, to.row)));
  const lastRow = Math.max(...[...cells.values()].map(({ row }) => row));
  const rows: Pick<Box, "y" | "height">[] = [];
  for (let row = 0, bottom = 0; row <= lastRow; row++) {
    const height = tallest[row] ?? heights.short;
    if (row > 0) bottom += underAnArrow.has(row) ? gaps.rowWithArrow : gaps.row;
    rows.push({ y: bottom + height / 2, height });
    bottom += height;
  }
  const box = ({ row, column }: Cell): Box => ({ x: column * pitch + boxWidth / 2, width: boxWidth, ...rows[row]! });
  return new Map([...cells].map(([id, cell]) => [id, box(cell)]));
}

/** Joins a box to the one just above or below it. */
function upright(from: Box, to: Box, offset: number): Course {
  const down = Math.sign(to.y - from.y);
  const [x, start, end] = [from.x + offset, from.y + (down * from.height) / 2, to.y - (down * to.height) / 2];
  return { path: `M${x} ${start}V${end}`, label: { x: x + ((offset < 0 ? -1 : 1) * stub) / 2, y: (start + end) / 2 } };
}

/** Where an arrow bends: near the end at which more arrows meet. One that merges with others shares their line. */
type Bend = "first" | "last" | "merging";

/** Joins boxes of neighbouring columns, with the label on the straight part. */
function across(from: Box, to: Box, offset: number, bend: Bend): Course {
  const bendsFirst = bend === "first";
  const way = Math.sign(to.x - from.x);
  const start = { x: from.x + (way * boxWidth) / 2, y: from.y + offset };
  const end = { x: to.x - (way * boxWidth) / 2, y: to.y + offset };
  if (start.y === end.y) return { path: `M${start.x} ${start.y}H${end.x}`, label: { ...end, x: (from.x + to.x) / 2 } };
  const [bendFrom, bendTo] = bendsFirst ? [start.x, end.x - way * stub] : [start.x + way * (stub - 8), end.x - way * 8];
  const middle = (bendFrom + bendTo) / 2;
  const curve = `H${bendFrom}C${middle} ${start.y} ${middle} ${end.y} ${bendTo} ${end.y}`;
  return {
    path: `M${start.x} ${start.y}${bend === "merging" ? `H${middle}V${end.y}` : curve}H${end.x}`,
    length: bend === "merging" ? Math.abs(end.x - start.x) + Math.abs(end.y - start.y) : undefined,
    label: bendsFirst ? { ...end, x: end.x - way * (stub / 2 + 3) } : { ...start, x: start.x + way * (stub / 2 - 3) },
  };
}

/** Joins boxes of one column round the side: to the left if reach is negative. */
function roundTheSide(from: Box, to: Box, offset: number, reach: number, labelledLast: boolean): Course {
  const side = from.x + (Math.sign(reach) * boxWidth) / 2;
  const [start, end] = [from.y + offset, to.y + (from === to ? -offset : offset)];
  return {
    path: `M${side} ${start}h${reach}V${end}H${side}`,
    length: labelledLast ? undefined : 2 * Math.abs(reach) + Math.abs(end - start),
    label: { x: side + (Math.sign(reach) * stub) / 2, y: labelledLast ? end : start },
  };
}

/** Hands out lanes beside the columns. Arrows that meet at one figure share a lane. */
class Lanes {
  private readonly byHub = new Map<string, number>();
  private readonly taken: { lane: number; column: number; top: number; bottom: number }[] = [];

  take(hub: string, { from, to }: Link): number {
    const run = { column: from.column, top: Math.min(from.row, to.row), bottom: Math.max(from.row, to.row) };
    const beside = this.taken.filter((at) => at.column === run.column && at.top <= run.bottom && run.top <= at.bottom);
    let lane = 0;
    while (beside.some((other) => other.lane === lane)) lane++;
    lane = this.byHub.get(hub) ?? lane % lanes.count;
    this.byHub.set(hub, lane);
    this.taken.push({ ...run, lane });
    return lane;
  }
}

function columnsThatFit(tangle: Tangle, room: number): number {
  const wanted = columnsOf(tangle);
  const fit = (width: number) => Math.floor((width / smallestZoom + gaps.column) / pitch);
  return wanted <= fit(room) ? wanted : Math.max(fit(room - 2 * margin), 1);
}

/** Lays out a tangle for a width in pixels, which the result may exceed by a little. */
export function place(tangle: Tangle, room: number, texts: TextHeights = new Map()): Placement {
  const columns = columnsThatFit(tangle, room);
  const cells = cellsOf(tangle, columns);
  const links = tangle.arrows.map((arrow): Link => ({ arrow, from: cells.get(arrow.from)!, to: cells.get(arrow.to)! }));
  const boxes = boxesOf(tangle, cells, links, texts);
  const sides = new Lanes();
  let [left, right] = [0, Math.max(...[...boxes.values()].map(({ x }) => x)) + boxWidth / 2];

  function course(link: Link): Course {
    const { arrow } = link;
    const [from, to] = [boxes.get(arrow.from)!, boxes.get(arrow.to)!];
    const opposed = tangle.arrows.some((other) => other.from === arrow.to && other.to === arrow.from);
    const offset = opposed ? (arrow.kind === "held_by" || from.y > to.y ? apart : -apart) : 0;
    if (isUpright(link)) return upright(from, to, opposed ? Math.sign(from.y - to.y) * apart : 0);
    const leaving = tangle.arrows.filter((other) => other.from === arrow.from).length;
    const arriving = tangle.arrows.filter((other) => other.to === arrow.to).length;
    const fansOut = leaving > arriving;
    const bend = fansOut ? "first" : leaving === 1 && arriving > 1 ? "merging" : "last";
    if (from.x !== to.x) return across(from, to, opposed ? Math.sign(from.x - to.x) * apart : 0, bend);
    const lane = sides.take(fansOut ? `from ${arrow.from}` : `to ${arrow.to}`, link);
    // Where waits and holds share the one column, each has a side.
    const leftwards = columns === 1 ? arrow.kind !== "held_by" : link.from.column === 0;
    const reach = (leftwards ? -1 : 1) * (stub + lanes.width * lane);
    left = Math.min(left, from.x - boxWidth / 2 + reach);
    right = Math.max(right, from.x + boxWidth / 2 + reach);
    return roundTheSide(from, to, offset, reach, fansOut);
  }

  const courses = new Map(links.map((link) => [link.arrow.id, course(link)]));
  const height = Math.max(...[...boxes.values()].map((box) => box.y + box.height / 2));
  return { left, width: right - left, height, boxes, courses };
}
