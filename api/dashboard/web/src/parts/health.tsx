import { duration, millis, plural, timeOfDay } from "../data/format";
import type { Polled } from "../data/poll";
import type { Cluster, ClusterNode } from "../data/wire";
import { Notice, type Tone } from "./frame";
import { Prose, Text } from "./text";

export interface Health {
  tone: Tone;
  word: string;
  sentence: string;
}

export function health({ data, problem }: Polled<Cluster>): Health {
  if (problem) return { tone: "bad", word: "Disconnected", sentence: "This node does not answer" };
  if (!data) return { tone: "plain", word: "Connecting", sentence: "Connecting" };
  if (!data.active) return { tone: "bad", word: "Not granting", sentence: "This node cannot grant locks" };
  if (millis(data.grace) > 0) {
    return { tone: "warn", word: "In grace", sentence: `No locks are granted for another ${duration(data.grace)}` };
  }
  const all = data.nodes.length;
  const active = data.nodes.filter(({ state }) => state === "active").length;
  return active < all
    ? { tone: "warn", word: "Degraded", sentence: `Granting locks on ${active} of ${plural(all, "node")}` }
    : { tone: "good", word: "Healthy", sentence: `Granting locks on ${plural(all, "node")}` };
}

/** Leads to the same page on another node. A node states its own URL, so only a web address becomes a link. */
export function NodeLink({ node: { name, url } }: { node: ClusterNode }) {
  return (
    <a href={/^https?:\/\//.test(url) ? `${url.replace(/\/$/, "")}/${location.hash}` : undefined}>
      <Text>{name}</Text>
    </a>
  );
}

/** Tells, above every page, of trouble that makes the page stale or stops grants. */
export function HealthBanner({ cluster: { data, at, problem } }: { cluster: Polled<Cluster> }) {
  if (problem) {
    const others = data?.nodes.filter(({ name }) => name !== data.self) ?? [];
    return (
      <Notice tone="bad">
        <strong>Disconnected.</strong> <Prose>{problem.message}</Prose> Trying again.
        {at && ` What you see is from ${timeOfDay(at)}.`}
        {others.length > 0 && " Other nodes:"}
        {others.map((node) => [" ", <NodeLink node={node} />])}
      </Notice>
    );
  }
  if (data && !data.active) {
    return (
      <Notice tone="bad">
        <strong>No view is active.</strong> Calls wait until a majority of the voters can reach each other. Locks stay
        held and leases stand still.
      </Notice>
    );
  }
  if (millis(data?.grace) > 0) {
    return (
      <Notice tone="warn">
        <strong>Grace period.</strong> Clients may still count on locks that this cluster has no record of, because it
        is new or has lost data. Nothing is granted until those leases must have run out, in {duration(data?.grace)}. If
        no client can have such a lock, run <code>lockd cluster end-grace</code>.
      </Notice>
    );
  }
  return null;
}
