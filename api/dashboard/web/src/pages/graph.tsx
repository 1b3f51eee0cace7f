import { number, plural, printable, viaNames } from "../data/format";
import type { Box, Course, Tangle } from "../data/layout";
import { usePoll } from "../data/poll";
import { href } from "../data/route";
import { useTangles } from "../data/tangles";
import type { Arrow, Drawing, Overview } from "../data/wire";
import { FigureBox } from "../parts/figure";
import { Card, Empty, Heading, Loaded, Notice, useWidth } from "../parts/frame";
import { Icon } from "../parts/icon";

/** Below this width of window the graph runs down the page, not across. */
const narrow = 720;
/** A tangle shrinks this far to fit, and scrolls beyond that. */
const smallestZoom = 0.72;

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
      {(["key", "pool", "outside"] as const).map((kind) => (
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
  const { tangles = [], failed } = useTangles(drawing, innerWidth < narrow ? "TB" : "LR");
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
      {failed && <Notice tone="warn">The latest graph could not be laid out. Trying again.</Notice>}
      {drawing.nodes.length === 0 && (
        <Empty title="Nobody is waiting">
          When a session waits for a key, it appears here with whoever is in its way.
        </Empty>
      )}
      {tangles.map((tangle) => (
        <TangleView key={tangle.id} tangle={tangle} room={width - 16} />
      ))}
    </div>
  );
}

function position({ x, y, width, height }: Box): Record<string, string> {
  return { width: `${width}px`, height: `${height}px`, translate: `${x - width / 2}px ${y - height / 2}px` };
}

function TangleView({ tangle: { figures, arrows, placement }, room }: { tangle: Tangle; room: number }) {
  const { width, height, boxes, courses } = placement;
  const zoom = Math.min(Math.max(room / width, smallestZoom), 1);
  return (
    <div class="tangle">
      {width * zoom > room + 1 && <p class="quiet">This tangle of {number(figures.length)} goes on to the right.</p>}
      <div style={{ width: `${width}px`, height: `${height}px`, zoom: String(zoom) }}>
        <svg width={width} height={height} aria-hidden>
          {arrows.map((arrow) => (
            <ArrowView key={arrow.id} arrow={arrow} {...courses.get(arrow.id)!} />
          ))}
        </svg>
        {figures.map((figure) => (
          <FigureBox key={figure.id} figure={figure} position={position(boxes.get(figure.id)!)} />
        ))}
      </div>
    </div>
  );
}

function ArrowView({ arrow, path, label }: Course & { arrow: Arrow }) {
  const via = arrow.kind === "waits" || arrow.kind === "held_by" ? undefined : arrow.kind;
  const kind = via ? "runs" : arrow.kind === "waits" ? "waits" : "held";
  const colour = arrow.deadlocked ? "deadlocked" : kind;
  return (
    <g class={`edge ${kind} ${colour} ${arrow.uncertain ? "perhaps" : ""}`}>
      {arrow.what && <title>{printable(arrow.what)}</title>}
      <path d={path} marker-end={`url(#head-${colour})`} />
      {arrow.mode !== "outside" && (
        <text x={label.x} y={label.y}>
          {via ? viaNames[via] + (arrow.uncertain ? "?" : "") : arrow.mode}
        </text>
      )}
    </g>
  );
}
