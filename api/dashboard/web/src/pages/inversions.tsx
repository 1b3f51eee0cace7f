// Lock orders that could deadlock, each with its sides next to each other.

import { useState } from "preact/hooks";
import { remove } from "../data/api";
import { plural } from "../data/format";
import { refresh, usePoll } from "../data/poll";
import type { Problem } from "../data/problem";
import { href } from "../data/route";
import type { Identity, Inversion, Order } from "../data/wire";
import { mayAbort } from "../parts/abort";
import { Badge, Card, Empty, Fact, Heading, Notice } from "../parts/frame";
import { Explained, Loaded } from "../parts/loaded";
import { Text } from "../parts/name";
import { Site } from "../parts/site";
import { Cure } from "../parts/story";
import { ResourceLink, resourceKind } from "../parts/text";
import { Since } from "../parts/time";

/** Shows every inversion, or with an id only that one. */
export function InversionsPage({ id, identity }: { id: string; identity?: Identity }) {
  const polled = usePoll<{ inversions: Inversion[] }>("inversions", { every: 3000 });
  const operator = identity !== undefined && mayAbort(identity);
  return (
    <>
      <Heading
        title={id ? `Inversion ${id}` : "Inversions"}
        above={id && <a href={href("inversions")}>Inversions</a>}
        below="Keys that are taken in opposite orders. Each can deadlock, whether or not it has yet."
      />
      <Loaded from={polled}>
        {({ inversions }) => {
          const shown = inversions.filter((inversion) => !id || inversion.id === id);
          if (shown.length === 0) return <None one={id !== ""} />;
          return shown.map((inversion) => (
            <InversionCard key={inversion.id} inversion={inversion} operator={operator} />
          ));
        }}
      </Loaded>
    </>
  );
}

function None({ one }: { one: boolean }) {
  return (
    <Card>
      {one ? (
        <Empty title="No such inversion">It has been dismissed, or has turned out to repeat another.</Empty>
      ) : (
        <Empty title="No inversions">lockd knows of no orders that could deadlock.</Empty>
      )}
    </Card>
  );
}

function InversionCard({ inversion, operator }: { inversion: Inversion; operator: boolean }) {
  const { id, time, last_seen, count, cure, sides } = inversion;
  return (
    <Card title={`Inversion ${id}`} aside={<a href={href("inversions", id)}>Link</a>}>
      <div class="inversion">
        <div class="orders">
          {sides.map((side) => (
            <Side order={side} />
          ))}
        </div>
        <dl class="story">
          <Fact name="Seen">
            <strong>{plural(count, "time")}</strong>, first <Since time={time} ago />, last{" "}
            <Since time={last_seen} ago />
          </Fact>
          <Cure>{cure}</Cure>
        </dl>
        {operator && <Dismiss id={id} />}
      </div>
    </Card>
  );
}

function Side({ order }: { order: Order }) {
  const runner = [order.name, order.program].filter(Boolean).join(" in ");
  return (
    <dl class={order.departs ? "order departs" : "order"}>
      <div>
        <dt>{order.departs ? <Badge tone="bad">Change this</Badge> : <Badge tone="good">Keep this</Badge>}</dt>
        <dd>
          <code>
            <Text>{order.held_kind}</Text>
          </code>{" "}
          then{" "}
          <code>
            <Text>{order.kind}</Text>
          </code>
        </dd>
      </div>
      <Fact name="Holds">
        <ResourceLink name={order.held_key} kind={resourceKind(order.held_mode)} /> {order.held_mode}
        <Site of={order.held_site} />
      </Fact>
      <Fact name="Then asks for">
        <ResourceLink name={order.key} kind={resourceKind(order.mode)} /> {order.mode}
        <Site of={order.site} />
      </Fact>
      {order.other_lines && (
        <Fact name="Also at">
          <Site of={order.other_lines.join("\n")} />
        </Fact>
      )}
      <Fact name="Taken">
        {plural(order.count, "time")}
        {order.site && ` in ${plural(order.places, "place")}`}
        {runner && (
          <>
            , as by <Text>{runner}</Text>
          </>
        )}
      </Fact>
    </dl>
  );
}

/** Asks first, with the focus on Cancel, since a dismissal cannot be undone. */
function Dismiss({ id }: { id: string }) {
  const [state, setState] = useState<"idle" | "asking" | "sent">("idle");
  const [problem, setProblem] = useState<Problem>();

  function send(): void {
    setState("sent");
    setProblem(undefined);
    remove(`inversions/${encodeURIComponent(id)}`)
      .catch((failure: Problem) => {
        if (failure.status === 404) return; // somebody else was first
        setProblem(failure);
        setState("idle");
      })
      .finally(refresh);
  }

  if (state === "sent") return <Notice tone="warn">The dismissal has been sent.</Notice>;
  return (
    <footer>
      {problem && (
        <Notice tone="bad">
          <strong>{problem.final ? "It was not dismissed." : "It may or may not have been dismissed."}</strong>{" "}
          <Explained problem={problem} />
        </Notice>
      )}
      <button class="ask" onClick={() => setState(state === "idle" ? "asking" : "idle")}>
        {state === "idle" ? "Dismiss…" : "Cancel"}
      </button>
      {state === "asking" && (
        <>
          <span role="status">It comes back only if other code takes the same order.</span>
          <button class="danger" onClick={send}>
            Dismiss
          </button>
        </>
      )}
    </footer>
  );
}
