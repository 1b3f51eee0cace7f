// What a deadlock is told by, wherever it is shown: who lost, how often, why, and what to change.

import { usePatterns } from "../data/events";
import { plural } from "../data/format";
import { href } from "../data/route";
import type { Incident } from "../data/wire";
import { Badge, Fact } from "./frame";
import { Dated } from "./loaded";
import { Owners } from "./owner";
import { Prose, SessionLink } from "./text";
import { Since } from "./time";

export function Victim({ incident: { victim, cycle } }: { incident: Incident }) {
  if (!victim) return <Badge tone="bad">no victim</Badge>;
  return <SessionLink id={victim} name={cycle.find(({ session }) => session === victim)?.name ?? ""} />;
}

export function Cure({ children }: { children: string }) {
  return (
    <Fact name="Cure">
      <p class="cure">
        <Prose>{children}</Prose>
      </p>
    </Fact>
  );
}

export function Advice({ of: { cause, cure } }: { of: { cause: string; cure: string } }) {
  return (
    <>
      <Fact name="Cause">
        <Prose>{cause}</Prose>
      </Fact>
      <Cure>{cure}</Cure>
    </>
  );
}

function Recurrence({ pattern }: { pattern: string }) {
  const polled = usePatterns();
  const known = polled.data?.patterns.find((other) => other.pattern === pattern);
  const link = href("patterns", pattern);
  if (!known) return <a href={link}>See its pattern</a>;
  return (
    <Dated from={polled}>
      {known.count === 1 ? (
        <a href={link}>Only this once</a>
      ) : (
        <span>
          <a href={link}>{plural(known.count, "time")}</a>, first <Since time={known.first_seen} ago />, last{" "}
          <Since time={known.last_seen} ago />
        </span>
      )}
    </Dated>
  );
}

export function Story({ incident }: { incident: Incident }) {
  return (
    <dl class="story">
      <Fact name="Victim">
        <Victim incident={incident} /> {incident.final && <Badge tone="bad">final</Badge>}
        <p class="quiet">
          <Prose>{incident.reason}</Prose>
        </p>
      </Fact>
      {incident.cycle.some(({ owner }) => owner) && (
        <Fact name="Owners">
          <span class="line">
            <Owners of={incident.cycle} list="deadlocks" />
          </span>
        </Fact>
      )}
      <Fact name="Seen">
        <Recurrence pattern={incident.pattern} />
      </Fact>
      <Advice of={incident} />
    </dl>
  );
}
