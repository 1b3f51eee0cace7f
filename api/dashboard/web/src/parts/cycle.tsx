// Draws an incident's cycle as a loop. One of two columns fits a phone whatever its length.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { modeText, number, plural, printable, shortID } from "../data/format";
import { type Cell, loopCells } from "../data/grid";
import { sum } from "../data/rates";
import { href } from "../data/route";
import { hiddenKey, type Incident, type Step } from "../data/wire";
import { FigureBox } from "./figure";
import { Badge, useWidth } from "./frame";
import { Icon } from "./icon";
import { Name } from "./name";
import { Awaited, resourceKind, sessionName } from "./text";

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
  const pool = { held: step.pool_held, holders: step.pool_holders };
  const held = outside || step.held_mode || key === hiddenKey ? "held by" : "behind";
  return [
    {
      box: (position) => <FigureBox figure={waiter} victim={session === victim} position={position} />,
      arrow: uncertain ? "perhaps" : "waits",
      verb: uncertain ? "may wait for" : "waits for",
      mode: outside || via ? undefined : modeText({ mode, count: step.count }),
    },
    {
      box: (position) => <FigureBox figure={{ ...resource, ...pool }} position={position} />,
      arrow: via ? "runs" : "held",
      verb: via === "call" ? "served by" : via ? "run as" : held,
      mode: outside ? undefined : step.held_mode && modeText({ mode: step.held_mode, count: step.held_count }),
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

const stepsInALine = 4;

/** The cycle as one line of a list, which leads to its incident. */
export function CycleLine({ incident: { id, cycle, length, victim, summary, final } }: { incident: Incident }) {
  const sentence = printable(summary.replaceAll("`", ""));
  const names = cycle.map(({ session, name }) => sessionName(session, name));
  const isShared = (at: number) => names.filter((name) => name === names[at]).length > 1;
  return (
    <a class="cycle-line" href={href("deadlocks", id)} title={sentence} aria-label={sentence}>
      {cycle.slice(0, stepsInALine).map((step, at) => (
        <span class="line">
          <strong class={step.session === victim ? "bad" : ""}>
            <Name place="figure">{names[at]!}</Name>
          </strong>
          {isShared(at) && <span class="id">{shortID(step.session)}</span>}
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

/** Says of each pool how many of its holders are not in the drawing, which would otherwise make it look free. */
function OtherHolders({ cycle }: { cycle: Step[] }) {
  const pools = new Map(cycle.filter(({ pool_holders }) => pool_holders).map((step) => [step.key, step]));
  return [...pools.values()].map(({ key, mode, pool_held = 0, pool_holders = 0 }) => {
    const drawn = cycle.filter((step) => step.key === key && step.held_count);
    const permits = pool_held - sum(drawn, ({ held_count = 0 }) => held_count);
    const others = pool_holders - drawn.length;
    return (
      others > 0 && (
        <p class="quiet">
          Not drawn: {plural(others, "more holder")} of{" "}
          <code>
            <Name>{key}</Name>
          </code>
          {permits > 0 && `, with ${plural(permits, mode)}`}.
        </p>
      )
    );
  });
}

/** The timeline pages through a cycle that is longer still. */
const mostEver = 500;
/** A loop of more steps than this takes four columns, given this many pixels. */
const wide = { steps: 6, pixels: 900 };

/** The middle of a cycle of more than mostSteps is left out, until the user asks for it. */
export function Cycle({ incident, mostSteps = 24 }: { incident: Drawn; mostSteps?: number }) {
  const [whole, setWhole] = useState(false);
  const [ref, width] = useWidth();
  const all = loop(incident, whole ? mostEver : mostSteps);
  const long = all.length > 2 * wide.steps;
  const columns = long && width >= wide.pixels ? 4 : 2;
  const cells = loopCells(all.length, columns);
  return (
    <div class={long ? "loop long" : "loop"} ref={ref}>
      <div
        class={`cycle columns-${columns} ${all.length === 2 ? "single" : ""}`}
        role="group"
        aria-label={incident.victim ? "The cycle, starting at the victim" : "The cycle"}
      >
        {all.map(({ box, arrow, verb, mode }, at) => {
          const [from, to] = [cells[at]!, cells[(at + 1) % all.length]!];
          const across = from.column < to.column ? "right" : "left";
          const heading = from.row === to.row ? across : from.row < to.row ? "down" : "up";
          // Boxes have the odd rows and columns of the grid, and arrows those between.
          const between = (a: Cell, b: Cell) => ({ gridArea: `${a.row + b.row + 1} / ${a.column + b.column + 1}` });
          return (
            <>
              {box(between(from, from))}
              <span class={`arrow ${arrow} ${heading}`} style={between(from, to)}>
                <span>{verb}</span> <b>{mode}</b>
              </span>
            </>
          );
        })}
      </div>
      <OtherHolders cycle={incident.cycle} />
      {incident.cycle.length > mostSteps && (
        <button onClick={() => setWhole(!whole)}>
          {whole ? "Show fewer" : `Show ${plural(Math.min(incident.cycle.length, mostEver), "session")}`}
        </button>
      )}
    </div>
  );
}
