// A session's owner is the name of the token that opened it. A cluster without tokens has none.

import { number } from "../data/format";
import { type Polled, usePoll } from "../data/poll";
import { sum } from "../data/rates";
import { href, route, setFilters } from "../data/route";
import type { OwnerStats, Stats } from "../data/wire";
import { Card } from "./frame";
import { Dated } from "./loaded";
import { Text } from "./name";
import { type Column, PagedTable } from "./table";

type Counts = { nodes: Stats[] };

/** Each owner's figures over all the nodes, in order of name. */
function ownersOf(counts?: Counts): OwnerStats[] {
  const all = counts?.nodes.flatMap(({ owners = [] }) => owners) ?? [];
  return [...new Set(all.map(({ owner }) => owner))].sort().map((owner) => {
    const own = all.filter((part) => part.owner === owner);
    const total = (field: "sessions" | "holds" | "waiting") => sum(own, (part) => part[field]);
    return { ...own[0]!, sessions: total("sessions"), holds: total("holds"), waiting: total("waiting") };
  });
}

/** Leads to a list with only what is the owner's. If that list is the one shown, it keeps its other filters. */
export function Owner({ name, list = "sessions" }: { name?: string; list?: string }) {
  if (!name) return null;
  const { section, id, query } = route.value;
  const filters = section === list && !id ? Object.fromEntries(query) : {};
  return (
    <a class="owner" href={href(list, "", { ...filters, owner: name })} title={`Only the ${list} of this owner`}>
      <Text>{name}</Text>
    </a>
  );
}

/** Each owner among some sessions, once. */
export function Owners({ of, list }: { of: { owner?: string }[]; list: string }) {
  return [...new Set(of.map(({ owner }) => owner))].map((name) => <Owner name={name} list={list} />);
}

/** Sets the page's filter by owner. */
export function OwnerChoice({ value }: { value: string }) {
  const known = ownersOf(usePoll<Counts>("stats", { every: 10_000 }).data).map(({ owner }) => owner);
  const names = [...new Set([...known, value])].filter(Boolean);
  if (names.length === 0) return null;
  return (
    <select aria-label="Owner" value={value} onChange={(event) => setFilters({ owner: event.currentTarget.value })}>
      <option value="">Any owner</option>
      {names.map((name) => (
        <option value={name}>{name}</option>
      ))}
    </select>
  );
}

function Usage({ owner, list, used, share }: { owner: string; list: string; used: number; share?: number }) {
  return (
    <a href={href(list, "", { owner })}>
      <span class={share && used >= share ? "bad" : undefined}>{number(used)}</span>
      {share && <span class="quiet"> of {number(share)}</span>}
    </a>
  );
}

const columns: Column<OwnerStats>[] = [
  { name: "Owner", cell: ({ owner }) => <Owner name={owner} /> },
  {
    name: "Sessions",
    kind: "number",
    cell: ({ owner, sessions, max_sessions }) => (
      <Usage owner={owner} list="sessions" used={sessions} share={max_sessions} />
    ),
  },
  {
    name: "Holds",
    kind: "number",
    cell: ({ owner, holds, max_holds }) => <Usage owner={owner} list="locks" used={holds} share={max_holds} />,
  },
  { name: "Keys awaited", kind: "number", cell: ({ waiting }) => number(waiting) },
];

/** What each owner has, against its share if it has one. */
export function OwnersCard({ stats }: { stats: Polled<Counts> }) {
  const owners = ownersOf(stats.data);
  return (
    <Dated from={stats}>
      {owners.length > 0 && (
        <Card title="Owners" aside="By the name of their token">
          <PagedTable columns={columns} rows={owners} id={({ owner }) => owner} />
        </Card>
      )}
    </Dated>
  );
}
