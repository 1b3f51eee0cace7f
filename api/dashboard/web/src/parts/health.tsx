import { nodeTime } from "../data/api";
import { duration, millis, plural, timeOfDay } from "../data/format";
import { failing, type Polled } from "../data/poll";
import { overdue } from "../data/problem";
import { useStore } from "../data/store";
import type { Cluster, ClusterNode } from "../data/wire";
import { Notice, type Tone } from "./frame";
import { Explained } from "./loaded";
import { Text } from "./name";
import { Ago } from "./time";

export interface Health {
  tone: Tone;
  word: string;
  sentence: string;
}

/** How the cluster is, as far as the node has just said. */
export function health({ data, old, problem }: Polled<Cluster>): Health {
  if (problem === overdue) return { tone: "bad", word: "No answer", sentence: "This node does not answer" };
  if (problem) return { tone: "bad", word: "Disconnected", sentence: "This node does not answer" };
  if (!data || old) return { tone: "plain", word: "Connecting", sentence: "Connecting" };
  if (!data.active) return { tone: "bad", word: "Not granting", sentence: "This node cannot grant locks" };
  if (millis(data.grace) > 0) {
    return { tone: "warn", word: "In grace", sentence: `No locks are granted for another ${duration(data.grace)}` };
  }
  if (data.not_ready) return { tone: "bad", word: "Not granting", sentence: "This node cannot grant locks" };
  const all = data.nodes.length;
  const active = data.nodes.filter(({ state }) => state === "active").length;
  return active < all
    ? { tone: "warn", word: "Degraded", sentence: `Granting locks on ${active} of ${plural(all, "node")}` }
    : { tone: "good", word: "Healthy", sentence: `Granting locks on ${plural(all, "node")}` };
}

/** The word at the top of every page. It is never "Healthy" above figures that cannot be had. */
export function Status({ cluster }: { cluster: Polled<Cluster> }) {
  const known = health(cluster);
  const outOfDate = useStore(failing).size > 0 && known.tone !== "bad";
  return (
    <span class="status" role="status">
      <span class={`dot ${outOfDate ? "warn" : known.tone}`} /> {outOfDate ? "Out of date" : known.word}
    </span>
  );
}

/** Leads to the same page on another node. A node states its own URL, so only a web address becomes a link. */
export function NodeLink({ node: { name, url } }: { node: ClusterNode }) {
  return (
    <a href={/^https?:\/\//.test(url) ? `${url.replace(/\/$/, "")}/${location.hash}` : undefined}>
      <Text>{name}</Text>
    </a>
  );
}

/** Tells why the page is not being kept fresh. It floats, so that it is always in view and moves nothing. */
export function Outage({ cluster }: { cluster: Polled<Cluster> }) {
  const failures = [...useStore(failing).values()];
  const problem = cluster.problem ?? failures[0]?.problem;
  if (!problem) return null;
  const since = nodeTime(Math.min(...failures.map(({ at }) => at ?? Infinity)));
  const others = cluster.data?.nodes.filter(({ name }) => name !== cluster.data?.self) ?? [];
  return (
    <div class="outage">
      <Notice tone={cluster.problem ? "bad" : "warn"}>
        <strong>{cluster.problem ? health(cluster).word : "Out of date"}.</strong> Trying again.
        {since < Infinity && [` What you see is from ${timeOfDay(since)}, `, <Ago time={since} />, "."]}
        {others.length > 0 && " Other nodes:"}
        {others.map((node) => [" ", <NodeLink node={node} />])}
        <div>
          <Explained problem={problem} />
        </div>
      </Notice>
    </div>
  );
}

/** Tells, above every page, why nothing is granted. */
export function HealthBanner({ cluster: { data, old } }: { cluster: Polled<Cluster> }) {
  if (!data || old) return null;
  if (!data.active) {
    return (
      <Notice tone="bad">
        <strong>No view is active.</strong> Calls wait until a majority of the voters can reach each other. Locks stay
        held and leases stand still.
      </Notice>
    );
  }
  if (millis(data.grace) > 0) {
    return (
      <Notice tone="warn">
        <strong>Grace period.</strong> Clients may still count on locks that this cluster has no record of, because it
        is new or has lost data. Nothing is granted until those leases must have run out, in {duration(data.grace)}. If
        no client can have such a lock, run <code>lockd cluster end-grace</code>.
      </Notice>
    );
  }
  if (!data.not_ready) return null;
  return (
    <Notice tone="bad">
      <strong>This node cannot grant locks:</strong> <Text>{data.not_ready}</Text>
    </Notice>
  );
}
