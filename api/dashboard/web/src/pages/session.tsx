import type { ComponentChildren } from "preact";
import { withQuery } from "../data/api";
import { duration, isSessionID, modeText, number, plural } from "../data/format";
import { usePoll } from "../data/poll";
import { href } from "../data/route";
import type { Claim, DeclaredWait, Hold, Identity, Session, SessionPage } from "../data/wire";
import { AbortButton, Aborting, isPastAborting, mayAbort, useAbort } from "../parts/abort";
import { Blocked, HoldsUp } from "../parts/blocked";
import { Card, Empty, Fact, Heading, HeldMode, Notice } from "../parts/frame";
import { Loaded } from "../parts/loaded";
import { Text } from "../parts/name";
import { Owner } from "../parts/owner";
import { AtSite, Site, Trace } from "../parts/site";
import { type Column, PagedTable, pageSize, Table, useCursor } from "../parts/table";
import { Prose, SessionLink, sessionName } from "../parts/text";
import { Since } from "../parts/time";
import { claimLink, declaredText, sessionColumns, stateBadge } from "./sessions";

export function SessionDetailPage({ id, identity }: { id: string; identity?: Identity }) {
  const polled = usePoll<Session>(`sessions/${encodeURIComponent(id)}`);
  const abort = useAbort();
  const { data: session, problem } = polled;
  const absent = problem?.status === 410 || problem?.status === 404;
  const button = session && !absent && identity && mayAbort(identity) && (
    <AbortButton session={session} abort={abort} />
  );
  return (
    <>
      <Heading
        title={session ? sessionName(session.id, session.name) : "Session"}
        above={<a href={href("sessions")}>Sessions</a>}
        below={
          <span class="mono">
            <Text>{session?.id ?? id}</Text>
          </span>
        }
      >
        {session && !isPastAborting(session) && button}
      </Heading>
      {session && <Aborting session={session} abort={abort} ended={absent} />}
      {!absent ? (
        <Loaded from={polled}>{(data) => <SessionView session={data} button={button} />}</Loaded>
      ) : session ? (
        <Card>
          <Empty title="This session has ended">It was closed or its lease ran out, and it holds nothing.</Empty>
        </Card>
      ) : (
        <Unknown id={id.trim().toLowerCase()} />
      )}
    </>
  );
}

/** The node cannot tell an id that has ended from one that never was. One slip leaves one end of an id right. */
function Unknown({ id }: { id: string }) {
  const whole = isSessionID(id);
  const parts = id.split(/…|\.{3}/).filter(Boolean);
  const [start = id, end = start] = /^[\da-z-]{14,}$/.test(id) ? [id.slice(0, -8), id.slice(-8)] : parts;
  const search = (text: string) => withQuery("sessions", { search: text, limit: pageSize });
  const byStart = usePoll<SessionPage>(search(start));
  const byEnd = usePoll<SessionPage>(search(end));
  const found = [byStart, byEnd].flatMap(({ data }) => data?.sessions ?? []);
  const similar = [...new Map(found.map((session) => [session.id, session])).values()];
  return (
    <>
      <Notice tone="warn">
        <strong>{whole ? "No open session has this id." : "This is not a whole session id."}</strong>{" "}
        {whole
          ? "Either the id is mistyped, or its session has ended."
          : "One looks like 1-8f3a0c5d2e7b9146, and lists show its last six digits."}
      </Notice>
      <Card title="Open sessions with a similar id or name">
        <Loaded from={byStart}>
          {() =>
            similar.length > 0 ? (
              <Table columns={sessionColumns} rows={similar} id={({ id }) => id} />
            ) : (
              <Empty title="None">
                <a href={href("sessions")}>See all sessions</a>
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </>
  );
}

const claimColumns: Column<Claim>[] = [
  { name: "Key", cell: claimLink },
  { name: "Mode", kind: "medium", cell: modeText },
];

const declaredColumns: Column<DeclaredWait>[] = [
  {
    name: "What",
    cell: (wait) => (
      <AtSite site={wait.site}>
        <Text>{declaredText(wait)}</Text>
      </AtSite>
    ),
  },
  { name: "Wait", kind: "medium", cell: ({ certain }) => (certain ? "certain" : "uncertain") },
  { name: "Waited", kind: "number", cell: ({ since }) => <Since time={since} /> },
];

const holdColumns: Column<Hold>[] = [
  { name: "Key", cell: (hold) => <AtSite site={hold.site}>{claimLink(hold)}</AtSite> },
  { name: "Mode", kind: "medium", cell: (hold) => <HeldMode {...hold} /> },
  { name: "Fence", kind: "medium", minor: true, cell: ({ fence }) => <span class="mono">{fence}</span> },
  { name: "Held for", kind: "number", cell: ({ since }) => <Since time={since} /> },
];

function SessionView({ session, button }: { session: Session; button: ComponentChildren }) {
  const { state, reason = "", incident, waiting_for, waited, locks, lock_count, awaits = [], children = 0 } = session;
  return (
    <>
      {state === "aborted" && (
        <Notice tone="bad">
          <strong>Aborted.</strong> <Prose>{reason}</Prose>{" "}
          {incident && <a href={href("deadlocks", incident)}>See the deadlock that it lost</a>}
          {session.freed_because && (
            <p>
              An operator then freed its locks: <Text>{session.freed_because}</Text>
            </p>
          )}
          {lock_count > 0 && (
            <p class="action">
              It still holds {plural(lock_count, "lock")}, until it releases them or its last lease runs out. {button}
            </p>
          )}
        </Notice>
      )}
      {state === "lingering" && (
        <Notice tone="plain">
          <p class="action">
            <span>
              <strong>Lingering.</strong> No client has this session. It keeps what{" "}
              <SessionLink id={session.left_by ?? ""} name={session.name} /> gave up, until that one's{" "}
              <code>at_least</code> is over.
            </span>
            {button}
          </p>
        </Notice>
      )}
      <Card>
        <SessionFacts session={session} />
      </Card>
      <HoldsUp session={session.id} aborted={state === "aborted"} />
      {lock_count > 0 && <Blocked session={session.id} />}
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
  const { cursor, pager } = useCursor();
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
  const { data } = usePoll<Session>(`sessions/${id}`, { until: () => true });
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
      {session.at_least && <Fact name="Holds at least">{duration(session.at_least)}</Fact>}
      {session.at_most && <Fact name="Holds at most">{duration(session.at_most)}</Fact>}
      {session.connections && <Fact name="Connections">{number(session.connections)}</Fact>}
      <Fact name="Durable">{session.durable ? "yes" : "no"}</Fact>
      <Fact name="Priority">{session.priority}</Fact>
      <Fact name="As a victim">{session.on_deadlock === "release" ? "loses its locks" : "keeps its locks"}</Fact>
      {session.owner && (
        <Fact name="Owner">
          <Owner name={session.owner} />
        </Fact>
      )}
      {session.waiting_site && (
        <Fact name="Waits at">
          <Site of={session.waiting_site} />
        </Fact>
      )}
      {session.labels.trace_id && (
        <Fact name="Trace">
          <Trace id={session.labels.trace_id} />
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
