import { useState } from "preact/hooks";
import { withQuery } from "../data/api";
import { duration, modeText, number, plural, shortID } from "../data/format";
import { usePoll } from "../data/poll";
import { href } from "../data/route";
import type { Claim, DeclaredWait, Hold, Identity, Session, SessionPage } from "../data/wire";
import { AbortDialog, mayAbort } from "../parts/abort";
import { Badge, Card, Empty, Fact, Heading, HeldMode, Loaded, Notice } from "../parts/frame";
import { Choice, type Column, PagedTable, pageSize, Search, Table, useCursor } from "../parts/table";
import { Prose, ResourceLink, resourceKind, SessionLink, sessionName, Since, Text } from "../parts/text";

const stateTones = { active: "good", waiting: "warn", aborted: "bad" } as const;
const stateBadge = ({ state }: Session) => <Badge tone={stateTones[state]}>{state}</Badge>;
const claimLink = ({ key, mode }: Claim) => <ResourceLink name={key} kind={resourceKind(mode)} />;

/** The first of some keys, and how many more there are. */
function Keys({ claims: [first], count }: { claims: Claim[]; count: number }) {
  if (!first) return null;
  return (
    <span class="line">
      {claimLink(first)}
      {count > 1 && <span class="quiet">+{number(count - 1)}</span>}
    </span>
  );
}

const declaredText = ({ what }: DeclaredWait) => (what === "Await" ? "its goroutines" : what || "a call");

function WaitsFor({ waiting_for, awaits: [declared] = [], children }: Session) {
  if (waiting_for.length > 0) return <Keys claims={waiting_for} count={waiting_for.length} />;
  if (declared?.certain) return <Text>{declaredText(declared)}</Text>;
  if (children) return <>{plural(children, "helper")}</>;
  return declared ? (
    <span class="quiet">
      <Text>{`perhaps ${declaredText(declared)}`}</Text>
    </span>
  ) : null;
}

const sessionColumns: Column<Session>[] = [
  {
    name: "Session",
    cell: ({ id, name, parent, serves }) => (
      <span class="line">
        <SessionLink id={id} name={name} />
        {parent && <span class="quiet">helper of {shortID(parent)}</span>}
        {serves && <span class="quiet">serves a call</span>}
      </span>
    ),
  },
  { name: "State", kind: "narrow", cell: stateBadge },
  { name: "Holds", minor: true, cell: ({ locks, lock_count }) => <Keys claims={locks} count={lock_count} /> },
  {
    name: "Waits for",
    minor: true,
    cell: WaitsFor,
  },
  { name: "Node", kind: "narrow", minor: true, cell: ({ node }) => <Text>{node}</Text> },
  { name: "Age", kind: "number", cell: ({ started_at }) => <Since time={started_at} /> },
];

const states = { "": "All", active: "Active", waiting: "Waiting", aborted: "Aborted" };

export function SessionsPage({ query }: { query: URLSearchParams }) {
  const [search = "", state = "", label = ""] = ["search", "state", "label"].map((name) => query.get(name) ?? "");
  const { cursor, pager } = useCursor(query.toString());
  const page = usePoll<SessionPage>(withQuery("sessions", { search, state, label, limit: pageSize, cursor }));
  const labelled = (
    <>
      With the label{" "}
      <code>
        <Text>{label}</Text>
      </code>
      . <a href={href("sessions", "", { search, state })}>Show all</a>
    </>
  );
  return (
    <>
      <Heading title="Sessions" below={label ? labelled : "Each is one thread of work, with a lease."}>
        <Choice filter="state" value={state} options={states} />
        <Search filter="search" value={search} label="Name or id" />
      </Heading>
      <Card>
        <Loaded from={page}>
          {({ sessions, next }) => (
            <>
              {sessions.length > 0 ? (
                <Table columns={sessionColumns} rows={sessions} id={({ id }) => id} />
              ) : search || state || label ? (
                <Empty title="No matching sessions">A session is listed only until it is closed or expires.</Empty>
              ) : (
                <Empty title="No sessions are open">A client opens one when it takes a lock.</Empty>
              )}
              {pager(next)}
            </>
          )}
        </Loaded>
      </Card>
    </>
  );
}

export function SessionDetailPage({ id, identity }: { id: string; identity?: Identity }) {
  const polled = usePoll<Session>(`sessions/${encodeURIComponent(id)}`);
  const [confirming, setConfirming] = useState(false);
  const { data: session, problem } = polled;
  const gone = problem?.status === 410 || problem?.status === 404;
  return (
    <>
      <Heading
        title={session ? sessionName(id, session.name) : "Session"}
        above={<a href={href("sessions")}>Sessions</a>}
        below={
          <span class="mono">
            <Text>{id}</Text>
          </span>
        }
      >
        {session && !gone && identity && mayAbort(identity) && (
          <button class="danger" onClick={() => setConfirming(true)}>
            Abort…
          </button>
        )}
      </Heading>
      {gone ? (
        <Card>
          <Empty title="This session has ended">It was closed or its lease ran out, and it holds nothing.</Empty>
        </Card>
      ) : (
        <Loaded from={polled}>{(data) => <SessionView session={data} />}</Loaded>
      )}
      {session && confirming && <AbortDialog session={session} onClose={() => setConfirming(false)} />}
    </>
  );
}

const claimColumns: Column<Claim>[] = [
  { name: "Key", cell: claimLink },
  { name: "Mode", kind: "medium", cell: modeText },
];

const declaredColumns: Column<DeclaredWait>[] = [
  { name: "What", cell: (wait) => <Text>{declaredText(wait)}</Text> },
  { name: "Wait", kind: "medium", cell: ({ certain }) => (certain ? "certain" : "uncertain") },
  { name: "Waited", kind: "number", cell: ({ since }) => <Since time={since} /> },
];

const holdColumns: Column<Hold>[] = [
  { name: "Key", cell: claimLink },
  { name: "Mode", kind: "medium", cell: (hold) => <HeldMode {...hold} /> },
  { name: "Fence", kind: "medium", minor: true, cell: ({ fence }) => <span class="mono">{fence}</span> },
  { name: "Held for", kind: "number", cell: ({ since }) => <Since time={since} /> },
];

function SessionView({ session }: { session: Session }) {
  const { state, reason = "", incident, waiting_for, waited, locks, lock_count, awaits = [], children = 0 } = session;
  return (
    <>
      {state === "aborted" && (
        <Notice tone="bad">
          <strong>Aborted.</strong> <Prose>{reason}</Prose>{" "}
          {incident && <a href={href("deadlocks", incident)}>See the deadlock that it lost</a>}
        </Notice>
      )}
      <Card>
        <SessionFacts session={session} />
      </Card>
      {waiting_for.length > 0 && (
        <Card title="Waits for" aside={`for ${duration(waited)}`}>
          <PagedTable columns={claimColumns} rows={waiting_for} id={({ key }) => key} />
        </Card>
      )}
      {awaits.length > 0 && (
        <Card title="Declared waits">
          <PagedTable columns={declaredColumns} rows={awaits} id={({ what, since }) => `${since} ${what}`} />
        </Card>
      )}
      {children > 0 && <Children parent={session.id} count={children} />}
      <Card
        title={`Holds ${plural(lock_count, "lock")}`}
        aside={locks.length < lock_count && `The oldest ${number(locks.length)} are listed`}
      >
        {locks.length > 0 && <PagedTable columns={holdColumns} rows={locks} id={({ key }) => key} />}
      </Card>
    </>
  );
}

function Children({ parent, count }: { parent: string; count: number }) {
  const { cursor, pager } = useCursor(parent);
  const page = usePoll<SessionPage>(withQuery("sessions", { parent, limit: pageSize, cursor }));
  return (
    <Card title={`Waits for ${plural(count, "helper")}`} aside="Its child sessions">
      <Loaded from={page}>
        {({ sessions, next }) => (
          <>
            <Table columns={sessionColumns} rows={sessions} id={({ id }) => id} />
            {pager(next)}
          </>
        )}
      </Loaded>
    </Card>
  );
}

function Parent({ id }: { id: string }) {
  const { data } = usePoll<Session>(`sessions/${id}`, { every: 60_000 });
  return <SessionLink id={id} name={data?.name ?? "session"} />;
}

function SessionFacts({ session }: { session: Session }) {
  const labels = Object.entries(session.labels).map(([name, value]) => `${name}=${value}`);
  return (
    <dl class="facts">
      <Fact name="State">{stateBadge(session)}</Fact>
      {session.parent && (
        <Fact name="Helper of">
          <Parent id={session.parent} />
        </Fact>
      )}
      {session.serves && <Fact name="Works for">a caller</Fact>}
      <Fact name="Node">
        <Text>{session.node}</Text>
      </Fact>
      <Fact name="Started">
        <Since time={session.started_at} ago />
      </Fact>
      <Fact name="Lease">{duration(session.ttl)}</Fact>
      <Fact name="Durable">{session.durable ? "yes" : "no"}</Fact>
      <Fact name="Priority">{session.priority}</Fact>
      <Fact name="As a victim">{session.on_deadlock === "release" ? "loses its locks" : "keeps its locks"}</Fact>
      {session.owner && (
        <Fact name="Opened by">
          <Text>{session.owner}</Text>
        </Fact>
      )}
      {labels.length > 0 && (
        <Fact name="Labels">
          {labels.map((label) => (
            <a class="resource" href={href("sessions", "", { label })}>
              <Text>{label}</Text>
            </a>
          ))}
        </Fact>
      )}
    </dl>
  );
}
