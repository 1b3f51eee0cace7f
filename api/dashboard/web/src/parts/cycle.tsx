// Draws an incident's cycle as a loop of two columns, which fits a phone
// whatever its length: across the top, down the right, and back up the left.

import type { VNode } from "preact";
import { modeText, number, printable } from "../data/format";
import { href } from "../data/route";
import type { Incident, Step } from "../data/wire";
import { FigureBox } from "./figure";
import { Badge } from "./frame";
import { Icon } from "./icon";
import { Awaited, resourceKind, sessionName, Text } from "./text";

type Drawn = Pick<Incident, "cycle" | "length" | "victim">;
type Position = Record<string, string>;

/** A box of the loop, and the arrow that leaves it. */
interface Station {
  box: (position: Position) => VNode;
  arrow: "waits" | "perhaps" | "held" | "runs" | "skips";
  verb: string;
  mode?: string;
}

function stations(step: Step, victim: string): Station[] {
  const { session, name, node, key, mode, limit, source, via, what = "", uncertain } = step;
  const outside = mode === "outside";
  const waiter = { id: session, kind: "session", label: name, session, node, outside: !node, waiting: true } as const;
  const resource = { id: key, kind: via ?? resourceKind(mode), label: via ? what : key, limit, source };
  const held = outside || step.held_mode ? "held by" : "behind";
  return [
    {
      box: (position) => <FigureBox figure={waiter} victim={session === victim} position={position} />,
      arrow: uncertain ? "perhaps" : "waits",
      verb: uncertain ? "may wait for" : "waits for",
      mode: outside || via ? undefined : modeText(step),
    },
    {
      box: (position) => <FigureBox figure={resource} position={position} />,
      arrow: via ? "runs" : "held",
      verb: via === "call" ? "served by" : via ? "run as" : held,
      mode: outside ? undefined : step.held_mode,
    },
  ];
}

/** Stands for the steps that are left out. It is two stations, to keep the columns even. */
function gap(steps: number): Station[] {
  return [`${number(steps)} more ${steps === 1 ? "session" : "sessions"}`, "and what each waits for"].map((text) => ({
    box: (position) => (
      <span class="figure gap" style={position}>
        {text}
      </span>
    ),
    arrow: "skips",
    verb: "",
  }));
}

/** The loop's stations, with the middle of a long cycle left out. */
function loop({ cycle, length, victim }: Drawn, rows: number): Station[] {
  const draw = (steps: Step[]) => steps.flatMap((step) => stations(step, victim));
  const complete = cycle.length >= length;
  if (complete && cycle.length <= rows) return draw(cycle);
  const tail = complete ? cycle.slice(-1) : [];
  const head = cycle.slice(0, rows - 1 - tail.length);
  return [...draw(head), ...gap(Math.max(length, cycle.length) - head.length - tail.length), ...draw(tail)];
}

/** The grid cell of a station. Boxes have the odd rows and columns, and arrows those between. */
function cell(station: number, rows: number): { row: number; column: number } {
  const at = station % (2 * rows);
  if (at === 0) return { row: 1, column: 1 };
  return at <= rows ? { row: 2 * at - 1, column: 3 } : { row: 2 * (2 * rows - at) + 1, column: 1 };
}

const stepsInALine = 4;

/** The cycle as one line of a list, which leads to its incident. */
export function CycleLine({ incident: { id, cycle, length, victim, summary, final } }: { incident: Incident }) {
  const sentence = printable(summary.replaceAll("`", ""));
  return (
    <a class="cycle-line" href={href("deadlocks", id)} title={sentence} aria-label={sentence}>
      {cycle.slice(0, stepsInALine).map((step, at) => (
        <span class="line">
          <strong class={step.session === victim ? "bad" : ""}>
            <Text>{sessionName(step.session, step.name)}</Text>
          </strong>
          <Icon name="waits" />
          <Awaited step={step} />
          <Icon name={at === length - 1 ? "again" : "held"} />
        </span>
      ))}
      {length > stepsInALine && <span class="quiet">{number(length - stepsInALine)} more</span>}
      {final && <Badge tone="bad">final</Badge>}
    </a>
  );
}

export function Cycle({ incident, maxRows }: { incident: Drawn; maxRows: number }) {
  const all = loop(incident, maxRows);
  const rows = all.length / 2;
  return (
    <div
      class={rows === 1 ? "cycle single" : "cycle"}
      role="group"
      aria-label={incident.victim ? "The cycle, starting at the victim" : "The cycle"}
    >
      {all.map(({ box, arrow, verb, mode }, at) => {
        const from = cell(at, rows);
        const to = cell(at + 1, rows);
        const across = from.column < to.column ? "right" : "left";
        const heading = from.row === to.row ? across : from.row < to.row ? "down" : "up";
        const gridArea = `${(from.row + to.row) / 2} / ${(from.column + to.column) / 2}`;
        return (
          <>
            {box({ gridArea: `${from.row} / ${from.column}` })}
            <span class={`arrow ${arrow} ${heading}`} style={{ gridArea }}>
              <span>{verb}</span> <b>{mode}</b>
            </span>
          </>
        );
      })}
    </div>
  );
}
