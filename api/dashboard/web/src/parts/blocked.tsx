// Who waits for a session's locks, and who got them once they were freed.

import { withQuery } from "../data/api";
import { modeText, plural } from "../data/format";
import { type Polled, usePoll } from "../data/poll";
import { href } from "../data/route";
import type { Lock, LockPage, Overview, Party } from "../data/wire";
import { Card, Notice } from "./frame";
import { Dated, Loaded } from "./loaded";
import { Owner } from "./owner";
import { StuckOn } from "./stuck";
import { type Column, PagedTable, pageSize, Table } from "./table";
import { ResourceLink, resourceKind, SessionLink } from "./text";
import { Since } from "./time";

export const blockedPath = (session: string) => withQuery("locks", { blocker: session, limit: pageSize });

/** Polls the keys that a session holds and others wait for. */
export function useBlocked(session: string, live = false): Polled<LockPage> {
  return usePoll<LockPage>(blockedPath(session), { live });
}

type Waiter = Party & { key: string };

/** The waits for a session's keys, but for its own. */
export function waitersOf(session: string, locks: Lock[]): Waiter[] {
  const all = locks.flatMap(({ key, waiters }) => waiters.map((waiter) => ({ ...waiter, key })));
  return all.filter((waiter) => waiter.session !== session);
}

/** Says how many different sessions wait. */
export function countWaiters(session: string, { locks, next }: LockPage): string {
  const sessions = new Set(waitersOf(session, locks).map((waiter) => waiter.session));
  return (next ? "at least " : "") + plural(sessions.size, "session");
}

const waiterColumns: Column<Waiter>[] = [
  {
    name: "Waiter",
    cell: ({ session, name, owner }) => (
      <span class="line">
        <SessionLink id={session} name={name} /> <Owner name={owner} />
      </span>
    ),
  },
  { name: "Wants", cell: ({ key, mode }) => <ResourceLink name={key} kind={resourceKind(mode)} /> },
  { name: "Mode", kind: "medium", minor: true, cell: modeText },
  { name: "Waited", kind: "number", cell: ({ since }) => <Since time={since} /> },
];

/** What the graph knows of a session: also of those who wait through others, for a connection, or outside lockd. */
export function HoldsUp({ session, aborted }: { session: string; aborted: boolean }) {
  const overview = usePoll<Overview>("overview", { every: 2000 });
  const blocker = overview.data?.blockers.find((other) => other.session === session);
  if (!overview.data?.waiting) return null;
  return (
    <>
      {/* Its advice is to abort the session. */}
      {!aborted && <StuckOn session={session} />}
      <Dated from={overview}>
        {blocker && (
          <Notice tone="plain">
            It holds up {plural(blocker.waiters, "waiter")}, directly or through others.{" "}
            <a href={href("graph")}>See the graph</a>
          </Notice>
        )}
      </Dated>
    </>
  );
}

export function Blocked({ session }: { session: string }) {
  const polled = useBlocked(session);
  const waiters = waitersOf(session, polled.data?.locks ?? []);
  if (polled.data && waiters.length === 0) {
    return (
      <Dated from={polled}>
        <p class="card calm">No session waits for its locks.</p>
      </Dated>
    );
  }
  return (
    <Card
      title={polled.data ? `Waited for by ${countWaiters(session, polled.data)}` : "Waited for by"}
      aside={polled.data?.next && `Those of its first ${pageSize} contended keys`}
    >
      <Loaded from={polled}>
        {() => <PagedTable columns={waiterColumns} rows={waiters} id={({ session, key }) => `${session} ${key}`} />}
      </Loaded>
    </Card>
  );
}

const mostHeirs = 5;

/** Those who waited for a key before it was freed, and do not any more. */
function Heirs({ before }: { before: Lock }) {
  const leftQueue = ({ locks: [after] }: LockPage) =>
    before.waiters.filter(({ session }) => !after?.waiters.some((other) => other.session === session));
  const polled = usePoll<LockPage>(withQuery("locks", { key: before.key }), {
    live: true,
    until: (page) => leftQueue(page).length > 0,
  });
  if (!polled.data) return <span class="quiet">{polled.problem ? "not known" : "asking…"}</span>;
  const heirs = leftQueue(polled.data);
  const holds = ({ session }: Party) => polled.data?.locks[0]?.holders.some((holder) => holder.session === session);
  return (
    <Dated from={polled}>
      <span class="line">
        {heirs.length === 0 && <span class="quiet">nobody yet: its waiters wait for others too</span>}
        {heirs.slice(0, mostHeirs).map((heir) => (
          <>
            <SessionLink id={heir.session} name={heir.name} />
            {!holds(heir) && <span class="quiet">was in line, and has finished or given up</span>}
          </>
        ))}
        {heirs.length > mostHeirs && <span class="quiet">and {plural(heirs.length - mostHeirs, "other")}</span>}
      </span>
    </Dated>
  );
}

const heirColumns: Column<Lock>[] = [
  { name: "Key", cell: ({ key, holders }) => <ResourceLink name={key} kind={resourceKind(holders[0]?.mode)} /> },
  { name: "Went to", cell: (lock) => <Heirs before={lock} /> },
];

/** Who got the keys that were waited for until they were freed. */
export function Handover({ before: { locks, next } }: { before: LockPage }) {
  return (
    <Card title="Who got its locks" aside={next && `The first ${pageSize} that were waited for`}>
      <Table columns={heirColumns} rows={locks} id={({ key }) => key} />
    </Card>
  );
}
