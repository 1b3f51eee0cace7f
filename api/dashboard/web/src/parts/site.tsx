// What runs a session, where in its code it locks, and its trace.

import type { ComponentChildren } from "preact";
import { number, plural } from "../data/format";
import { usePoll } from "../data/poll";
import type { Cluster, Labels, Step } from "../data/wire";
import { Card, Fact } from "./frame";
import { Text } from "./name";
import { SessionLink } from "./text";

const mostSteps = 12;

/** A site's frames, innermost first, each with its function. */
export function Site({ of }: { of?: string }) {
  if (!of) return null;
  return (
    <ol class="site">
      {of.split("\n").map((frame) => {
        const [, place = frame, name = ""] = /^(.+?:\d+) (.+)$/.exec(frame) ?? [];
        return (
          <li>
            <Text>{place}</Text>{" "}
            <span class="quiet">
              <Text>{name}</Text>
            </span>
          </li>
        );
      })}
    </ol>
  );
}

/** Tells from a session's labels what runs it, as in "bank on web-1, pid 4211". */
export function Runner({ labels }: { labels?: Labels }) {
  const where = [labels?.program, labels?.host].filter(Boolean).join(" on ");
  const text = [where, labels?.pid && `pid ${labels.pid}`].filter(Boolean).join(", ");
  if (!text) return null;
  return (
    <span class="quiet">
      <Text>{text}</Text>
    </span>
  );
}

/** A cell of a table, with a site below it. */
export function AtSite({ site, children }: { site?: string; children: ComponentChildren }) {
  return (
    <>
      <span class="line">{children}</span>
      <Site of={site} />
    </>
  );
}

/** A trace's id, which is a link if the node has been told where traces are. */
export function Trace({ id }: { id: string }) {
  const template = usePoll<Cluster>("cluster", { until: () => true }).data?.trace_url;
  return (
    <a class="mono trace" href={template?.replaceAll("{trace_id}", encodeURIComponent(id))} rel="noreferrer">
      <Text>{id}</Text>
    </a>
  );
}

/** The code of each session of a cycle, if any has told of it. */
export function CycleCode({ cycle }: { cycle: Step[] }) {
  const took = new Map(cycle.map(({ blocker, held_site }) => [blocker, held_site]));
  const known = cycle.filter(({ session, site, labels }) => site || labels || took.get(session));
  if (known.length === 0) return null;
  const cut = known.length > mostSteps && `The first ${number(mostSteps)} of ${plural(known.length, "session")}`;
  return (
    <Card title="Where in the code" aside={cut}>
      <div class="code">
        {known.slice(0, mostSteps).map((step) => (
          <StepCode step={step} took={took.get(step.session)} />
        ))}
      </div>
    </Card>
  );
}

function StepCode({ step: { session, name, site, labels }, took }: { step: Step; took?: string }) {
  return (
    <dl>
      <Fact name="Session">
        <SessionLink id={session} name={name} /> <Runner labels={labels} />
      </Fact>
      {took && (
        <Fact name="Took its lock at">
          <Site of={took} />
        </Fact>
      )}
      {site && (
        <Fact name="Waited at">
          <Site of={site} />
        </Fact>
      )}
      {labels?.trace_id && (
        <Fact name="Trace">
          <Trace id={labels.trace_id} />
        </Fact>
      )}
    </dl>
  );
}
