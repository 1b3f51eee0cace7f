import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { modeText, number, plural, printable, viaNames } from "../data/format";
import { type Box, type Course, place, type TextHeights } from "../data/layout";
import { usePoll } from "../data/poll";
import { href } from "../data/route";
import { Splitter, type Tangle, withTheRest } from "../data/tangles";
import type { Arrow, Drawing, Overview } from "../data/wire";
import { FigureBox } from "../parts/figure";
import { Card, Empty, Heading, Notice, useWidth } from "../parts/frame";
import { Icon } from "../parts/icon";
import { Loaded } from "../parts/loaded";
import { StuckNow } from "../parts/stuck";

function summary({ waiting, contended, deadlocked }: Overview): string {
  const cycles = deadlocked ? ` ${number(deadlocked)} of them are deadlocked.` : "";
  return waiting ? `${plural(waiting, "waiter")} for ${plural(contended, "key")}.${cycles}` : "No waiters.";
}

export function GraphPage() {
  const overview = usePoll<Overview>("overview");
  return (
    <>
      <Heading title="Wait-for graph" below={overview.data ? summary(overview.data) : "Taking a snapshot."}>
        <Legend />
      </Heading>
      <StuckNow overview={overview} brief />
      <Card>
        <Loaded from={overview}>
          {({ graph }) => (
            <>
              {graph.hidden > 0 && (
                <Notice tone="plain">
                  Too many to draw: {number(graph.hidden)} more are waiting. They are among the{" "}
                  <a href={href("sessions", "", { state: "waiting" })}>waiting sessions</a>.
                </Notice>
              )}
              <Tangles drawing={graph} />
            </>
          )}
        </Loaded>
      </Card>
    </>
  );
}

function Legend() {
  return (
    <ul class="legend" aria-label="Legend">
      <li>
        <span class="stroke waits" /> waits for
      </li>
      <li>
        <span class="stroke held" /> held by
      </li>
      <li>
        <span class="stroke runs" /> helper, call or goroutine
      </li>
      {(["key", "pool", "connections", "outside"] as const).map((kind) => (
        <li>
          <Icon name={kind} /> {kind}
        </li>
      ))}
      <li>
        <span class="dot good" /> running
      </li>
    </ul>
  );
}

function Tangles({ drawing }: { drawing: Drawing }) {
  const [ref, width] = useWidth();
  const [splitter] = useState(() => new Splitter());
  const tangles = useMemo(() => splitter.split(withTheRest(drawing)), [drawing]);
  return (
    <div class="tangles" ref={ref}>
      <svg class="markers" aria-hidden>
        {["waits", "held", "runs", "deadlocked"].map((kind) => (
          <marker
            id={`head-${kind}`}
            class={kind}
            viewBox="0 0 8 8"
            refX="7"
            refY="4"
            markerWidth="5"
            markerHeight="5"
            orient="auto"
          >
            <path d="M0 0 8 4 0 8Z" />
          </marker>
        ))}
      </svg>
      {drawing.nodes.length === 0 && (
        <Empty title="Nobody is waiting">
          When a session waits for a key, it appears here with whoever is in its way.
        </Empty>
      )}
      {width > 0 && tangles.map((tangle) => <TangleView key={tangle.id} tangle={tangle} room={width - 24} />)}
    </div>
  );
}

function position({ x, y, width, height }: Box, left: number): Record<string, string> {
  return { width: `${width}px`, minHeight: `${height}px`, left: `${x - left}px`, top: `${y}px` };
}

/** Measures the figures within the element that is given the returned ref. Only the browser knows how a name wraps. */
function useTextHeights({ figures }: Tangle) {
  const ref = useRef<HTMLDivElement>(null);
  const [heights, setHeights] = useState<TextHeights>(new Map());
  useLayoutEffect(() => {
    const texts = ref.current!.querySelectorAll<HTMLElement>(".figure > span");
    const observer = new ResizeObserver(() => {
      const measured = figures.map(({ id }, at) => [id, texts[at]!.offsetHeight] as const);
      setHeights((known) => (measured.every(([id, height]) => known.get(id) === height) ? known : new Map(measured)));
    });
    for (const text of texts) observer.observe(text);
    return () => observer.disconnect();
  }, [figures]);
  return [ref, heights] as const;
}

function TangleView({ tangle, room }: { tangle: Tangle; room: number }) {
  const [ref, texts] = useTextHeights(tangle);
  const { left, width, height, boxes, courses } = useMemo(() => place(tangle, room, texts), [tangle, room, texts]);
  const crowds = new Set(tangle.figures.filter(({ kind }) => kind === "crowd").map(({ id }) => id));
  return (
    <div class="tangle" ref={ref}>
      <div style={{ width: `${width}px`, height: `${height}px`, zoom: String(Math.min(room / width, 1)) }}>
        <svg width={width} height={height} viewBox={`${left} 0 ${width} ${height}`} aria-hidden>
          {tangle.arrows.map((arrow) => (
            <ArrowView
              key={arrow.id}
              arrow={arrow}
              each={crowds.has(arrow.from) || crowds.has(arrow.to)}
              {...courses.get(arrow.id)!}
            />
          ))}
        </svg>
        {tangle.figures.map((figure) => (
          <FigureBox key={figure.id} figure={figure} position={position(boxes.get(figure.id)!, left)} />
        ))}
      </div>
    </div>
  );
}

/** An arrow of a crowd stands for one of each member. */
function ArrowView({ arrow, each, path, label, length = 0 }: Course & { arrow: Arrow; each: boolean }) {
  const via = arrow.kind === "waits" || arrow.kind === "held_by" ? undefined : arrow.kind;
  const kind = via ? "runs" : arrow.kind === "waits" ? "waits" : "held";
  const colour = arrow.deadlocked ? "deadlocked" : kind;
  return (
    <g class={`edge ${kind} ${colour} ${arrow.uncertain ? "perhaps" : ""}`}>
      {arrow.what && <title>{printable(arrow.what)}</title>}
      <path d={path} stroke-dashoffset={-length} marker-end={`url(#head-${colour})`} />
      {arrow.mode !== "outside" && (
        <text x={label.x} y={label.y}>
          {via
            ? viaNames[via] + (arrow.uncertain ? "?" : "")
            : each && arrow.count
              ? `${number(arrow.count)} each`
              : modeText(arrow)}
        </text>
      )}
    </g>
  );
}
