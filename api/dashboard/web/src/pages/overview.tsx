import { nodeTime } from "../data/api";
import { useHistory } from "../data/events";
import { duration, millis, number, plural } from "../data/format";
import { type Polled, usePoll } from "../data/poll";
import { href } from "../data/route";
import type {
  Blocker,
  Cluster,
  ClusterNode,
  ContendedKey,
  Incident,
  IncidentPage,
  Overview,
  Stats,
} from "../data/wire";
import { Cycle } from "../parts/cycle";
import { Badge, Card, Empty, Heading, Meter } from "../parts/frame";
import { health, NodeLink } from "../parts/health";
import { Icon } from "../parts/icon";
import { Dated, Loaded } from "../parts/loaded";
import { Name, Text } from "../parts/name";
import { OwnersCard } from "../parts/owner";
import { Story } from "../parts/story";
import { Lasting, StuckNow } from "../parts/stuck";
import { type Column, Table } from "../parts/table";
import { ResourceLink, SessionLink } from "../parts/text";
import { Since } from "../parts/time";
import { Vitals } from "../parts/vitals";

const topRows = 5;
const longWait = 30_000;
/** After this long, a deadlock is history and no longer leads the page. */
const freshFor = 3_600_000;

export function OverviewPage({ cluster }: { cluster: Polled<Cluster> }) {
  const overview = usePoll<Overview>("overview");
  const stats = usePoll<{ nodes: Stats[] }>("stats");
  const outside = overview.data?.waiting_outside ?? 0;
  const { tone, sentence } = health(cluster);
  return (
    <>
      <Heading
        title="Overview"
        headline={
          <>
            <span class={`dot ${tone}`} /> {sentence}
          </>
        }
      >
        {cluster.data && !cluster.old && (
          <span class="quiet">
            <Text>{cluster.data.detector ? `${cluster.data.detector} is the detector` : "There is no detector"}</Text>
          </span>
        )}
      </Heading>
      <StuckNow overview={overview} />
      <LatestDeadlock />
      <Dated from={outside && overview.old && !stats.old ? overview : stats}>
        <Vitals stats={stats} outside={outside} />
      </Dated>
      <div class="columns">
        <Card title="Most contended" aside={<a href={href("locks", "", { show: "contended" })}>All contended locks</a>}>
          <Loaded from={overview}>{({ keys }) => <Contended keys={keys.slice(0, topRows)} />}</Loaded>
        </Card>
        <Card title="Top blockers" aside={<a href={href("graph")}>Wait-for graph</a>}>
          <Loaded from={overview}>{({ blockers }) => <Blockers blockers={blockers.slice(0, topRows)} />}</Loaded>
        </Card>
      </div>
      <OwnersCard stats={stats} />
      {cluster.data && (
        <Dated from={cluster}>
          <Nodes cluster={cluster.data} stats={(!stats.old && stats.data?.nodes) || []} />
        </Dated>
      )}
    </>
  );
}

function LatestDeadlock() {
  const history = useHistory<IncidentPage>("deadlocks?limit=1");
  const { data, problem } = history;
  if (!data)
    return <p class="card calm">{problem ? "The history is not available." : "Asking for the latest deadlock."}</p>;
  return (
    <Dated from={history}>
      <Latest incident={data.deadlocks[0]} />
    </Dated>
  );
}

function Latest({ incident }: { incident?: Incident }) {
  if (!incident || nodeTime(Date.now()) - Date.parse(incident.time) > freshFor) {
    return (
      <p class="card calm">
        <Icon name="check" />
        {incident ? (
          <span>
            No deadlock was found in the last hour. <a href={href("deadlocks", incident.id)}>The last</a> was{" "}
            <Since time={incident.time} ago />.
          </span>
        ) : (
          "No deadlocks found so far. One would appear here as soon as it is broken."
        )}
      </p>
    );
  }
  return (
    <Card
      title="Latest deadlock"
      aside={
        <>
          <Since time={incident.time} ago /> · <a href={href("deadlocks", incident.id)}>Open deadlock {incident.id}</a>
        </>
      }
    >
      {!incident.victim && <Lasting incident={incident} />}
      <div class="incident latest">
        <Cycle key={incident.id} incident={incident} mostSteps={4} />
        <Story incident={incident} />
      </div>
    </Card>
  );
}

/** The columns that keys and blockers share: how many wait, against the top row, and for how long. */
function waitColumns<T extends ContendedKey | Blocker>(rows: T[]): Column<T>[] {
  const most = Math.max(...rows.map(({ waiters }) => waiters));
  return [
    {
      name: "Waiters",
      kind: "narrow",
      cell: ({ waiters }) => (
        <span class="line">
          <Meter share={waiters / most} /> {number(waiters)}
        </span>
      ),
    },
    {
      name: "Longest",
      kind: "number",
      cell: ({ waited }) =>
        millis(waited) < longWait ? duration(waited) : <strong class="warn">{duration(waited)}</strong>,
    },
  ];
}

function heldText({ kind, holders, held = 0, limit = 0, source = "" }: ContendedKey): string {
  if (kind === "pool") return `${number(held)} of ${number(limit)} permits`;
  if (kind === "connections") return `${number(held)} of ${number(limit)} in use`;
  return kind === "outside" ? `in ${source}` : plural(holders, "holder");
}

function Contended({ keys }: { keys: ContendedKey[] }) {
  if (keys.length === 0) return <Empty title="No contention">Nobody is waiting for a key.</Empty>;
  const columns: Column<ContendedKey>[] = [
    { name: "Key", cell: ({ key, kind }) => <ResourceLink name={key} kind={kind} /> },
    { name: "Held", kind: "medium", minor: true, cell: (key) => <Text>{heldText(key)}</Text> },
    ...waitColumns(keys),
  ];
  return <Table columns={columns} rows={keys} id={({ kind, source, key }) => `${kind} ${source} ${key}`} />;
}

function Blockers({ blockers }: { blockers: Blocker[] }) {
  if (blockers.length === 0) return <Empty title="No blockers">No session is holding up another.</Empty>;
  const columns: Column<Blocker>[] = [
    { name: "Session", cell: ({ session, name }) => <SessionLink id={session} name={name} /> },
    {
      name: "Holds",
      kind: "medium",
      minor: true,
      cell: ({ key }) => (
        <span class="mono" title={key}>
          <Name>{key}</Name>
        </span>
      ),
    },
    ...waitColumns(blockers),
  ];
  return <Table columns={columns} rows={blockers} id={({ session }) => session} />;
}

function Nodes({ cluster, stats }: { cluster: Cluster; stats: Stats[] }) {
  const gauge = (name: string, field: "sessions" | "holds" | "waiting"): Column<ClusterNode> => ({
    name,
    kind: "number",
    minor: field !== "sessions",
    cell: (node) => {
      const own = stats.find((other) => other.node === node.name);
      return own && node.state === "active" ? number(own[field]) : "–";
    },
  });
  const columns: Column<ClusterNode>[] = [
    {
      name: "Node",
      cell: (node) => (
        <span class="line">
          <NodeLink node={node} />
          {node.name === cluster.detector && <Badge>detector</Badge>}
          {node.name === cluster.self && <span class="quiet">this node</span>}
          {!node.voter && <span class="quiet">not a voter</span>}
        </span>
      ),
    },
    { name: "Address", minor: true, cell: ({ url }) => <Text>{url}</Text> },
    {
      name: "State",
      kind: "narrow",
      cell: ({ state }) => (
        <Badge tone={state === "active" ? "good" : state === "unreachable" ? "bad" : "warn"}>{state}</Badge>
      ),
    },
    gauge("Sessions", "sessions"),
    gauge("Holds", "holds"),
    gauge("Waiting", "waiting"),
  ];
  return (
    <Card title="Nodes" aside={<Text>{`View ${cluster.view}${cluster.reason ? `: ${cluster.reason}` : ""}`}</Text>}>
      <Table columns={columns} rows={cluster.nodes} id={({ id }) => id} />
    </Card>
  );
}
