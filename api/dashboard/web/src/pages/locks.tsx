import { withQuery } from "../data/api";
import { dateAndTime, modeText, number, plural, timeOfDay } from "../data/format";
import { usePoll } from "../data/poll";
import { sum } from "../data/rates";
import { href } from "../data/route";
import type { Lock, LockPage, Party } from "../data/wire";
import { Badge, Card, Empty, Heading, HeldMode } from "../parts/frame";
import { Loaded, NoRows } from "../parts/loaded";
import { Text } from "../parts/name";
import { Owner, OwnerChoice } from "../parts/owner";
import { AtSite, Runner } from "../parts/site";
import { Choice, type Column, PagedTable, pageSize, Search, Table, useCursor } from "../parts/table";
import { ResourceLink, resourceKind, SessionLink } from "../parts/text";
import { Since } from "../parts/time";

const modeOf = ({ holders, waiters }: Lock) => (holders[0] ?? waiters[0])?.mode;

/** Says how a key is held. Only a waiter knows the size of a pool. */
function heldText({ holders, waiters }: Lock): string {
  const first = holders.find(({ mode }) => mode === "exclusive") ?? holders[0];
  if (!first) return "free";
  const own = holders.filter(({ borrowed }) => !borrowed);
  const text = modeText({ mode: first.mode, count: sum(own, ({ count = 1 }) => count), limit: waiters[0]?.limit });
  return own.length < holders.length ? `${text}, borrowed` : text;
}

function Lingers({ party: { lingers_until } }: { party: Party }) {
  if (!lingers_until) return null;
  const until = Date.parse(lingers_until);
  return (
    <time class="quiet" dateTime={lingers_until} title={dateAndTime(until)}>
      lingers until {timeOfDay(until)}
    </time>
  );
}

function Holders({ holders }: { holders: Party[] }) {
  const [first] = holders;
  if (!first) return <span class="quiet">nobody</span>;
  return (
    <span class="line">
      <SessionLink id={first.session} name={first.name} />
      <Owner name={first.owner} list="locks" />
      <Lingers party={first} />
      {holders.length > 1 && <span class="quiet">+{number(holders.length - 1)}</span>}
    </span>
  );
}

const lockColumns: Column<Lock>[] = [
  { name: "Key", cell: (lock) => <ResourceLink name={lock.key} kind={resourceKind(modeOf(lock))} /> },
  { name: "Held by", cell: ({ holders }) => <Holders holders={holders} /> },
  { name: "Mode", kind: "medium", minor: true, cell: heldText },
  {
    name: "Held for",
    kind: "number",
    minor: true,
    cell: ({ holders: [first] }) => first && <Since time={first.since} />,
  },
  {
    name: "Waiters",
    kind: "number",
    cell: ({ waiters: { length } }) =>
      length ? <Badge tone="warn">{number(length)}</Badge> : <span class="quiet">0</span>,
  },
];

export function LocksPage({ query }: { query: URLSearchParams }) {
  const prefix = query.get("prefix") ?? "";
  const show = query.get("show") ?? "";
  const owner = query.get("owner") ?? "";
  const { cursor, pager } = useCursor();
  const asked = withQuery("locks", { prefix, owner, contended: show !== "", limit: pageSize, cursor });
  const page = usePoll<LockPage>(asked);
  return (
    <>
      <Heading title="Locks" below="Every key and pool that is held or waited for.">
        <Choice filter="show" value={show} options={{ "": "All", contended: "Contended" }} />
        <OwnerChoice value={owner} />
        <Search filter="prefix" value={prefix} label="Keys that start with" />
      </Heading>
      <Card>
        <Loaded from={page}>
          {({ locks, next }) => (
            <>
              {locks.length > 0 ? (
                <Table columns={lockColumns} rows={locks} id={({ key }) => key} />
              ) : (
                <NoRows asked={asked} cursor={cursor}>
                  <NoLocks prefix={prefix} owner={owner} contended={show !== ""} />
                </NoRows>
              )}
              {pager(next)}
            </>
          )}
        </Loaded>
      </Card>
    </>
  );
}

function NoLocks({ prefix, owner, contended }: { prefix: string; owner: string; contended: boolean }) {
  if (prefix)
    return <Empty title="No matching locks">The search is for the start of a key, and letter case counts.</Empty>;
  if (owner) return <Empty title="No matching locks">Only keys that this owner holds or waits for are listed.</Empty>;
  if (contended) return <Empty title="No contention">Nobody is waiting for a key.</Empty>;
  return (
    <Empty title="No locks are held">
      To take one, run <code>lockd run my-key -- sleep 60</code>
    </Empty>
  );
}

const partyColumns: Column<Party>[] = [
  {
    name: "Session",
    cell: (party) => (
      <AtSite site={party.site}>
        <SessionLink id={party.session} name={party.name} /> <Owner name={party.owner} />{" "}
        <Runner labels={party.labels} />
        <Lingers party={party} />
      </AtSite>
    ),
  },
  { name: "Mode", kind: "medium", cell: (party) => <HeldMode {...party} /> },
];

const holderColumns: Column<Party>[] = [
  ...partyColumns,
  { name: "Fence", kind: "medium", minor: true, cell: ({ fence }) => <span class="mono">{fence}</span> },
  { name: "Held for", kind: "number", cell: ({ since }) => <Since time={since} /> },
];

const waiterColumns: Column<Party>[] = [
  ...partyColumns,
  { name: "Place", kind: "medium", minor: true, cell: (_, at) => number(at + 1) },
  { name: "Waited", kind: "number", cell: ({ since }) => <Since time={since} /> },
];

export function LockDetailPage({ name }: { name: string }) {
  const page = usePoll<LockPage>(withQuery("locks", { key: name }));
  const lock = page.data?.locks[0];
  return (
    <>
      <Heading
        title={name}
        headline={
          <span class="mono">
            <Text>{name}</Text>
          </span>
        }
        above={<a href={href("locks")}>Locks</a>}
        below={lock && `${modeOf(lock) === "permit" ? "Pool" : "Key"} · ${heldText(lock)}`}
      />
      <Loaded from={page}>
        {() =>
          lock ? (
            <>
              <Parties noun="holder" parties={lock.holders} columns={holderColumns} />
              <Parties noun="waiter" parties={lock.waiters} columns={waiterColumns} />
            </>
          ) : (
            <Card>
              <Empty title="Free">Nobody holds this key or waits for it.</Empty>
            </Card>
          )
        }
      </Loaded>
    </>
  );
}

function Parties({ noun, parties, columns }: { noun: string; parties: Party[]; columns: Column<Party>[] }) {
  return (
    <Card title={plural(parties.length, noun)}>
      {parties.length > 0 && <PagedTable columns={columns} rows={parties} id={({ session }) => session} />}
    </Card>
  );
}
