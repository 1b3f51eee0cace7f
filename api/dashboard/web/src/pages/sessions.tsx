import { withQuery } from "../data/api";
import { number, plural, shortID } from "../data/format";
import { usePoll } from "../data/poll";
import { href } from "../data/route";
import type { Claim, DeclaredWait, Session, SessionPage } from "../data/wire";
import { Badge, Card, Empty, Heading } from "../parts/frame";
import { Loaded, NoRows } from "../parts/loaded";
import { Text } from "../parts/name";
import { Owner, OwnerChoice } from "../parts/owner";
import { Runner } from "../parts/site";
import { Choice, type Column, pageSize, Search, Table, useCursor } from "../parts/table";
import { ResourceLink, resourceKind, SessionLink } from "../parts/text";
import { Since } from "../parts/time";

const stateTones = { active: "good", waiting: "warn", aborted: "bad", lingering: "plain" } as const;
export const stateBadge = ({ state }: Session) => <Badge tone={stateTones[state]}>{state}</Badge>;
export const claimLink = ({ key, mode }: Claim) => <ResourceLink name={key} kind={resourceKind(mode)} />;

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

export const declaredText = ({ what }: DeclaredWait) => (what === "Await" ? "its goroutines" : what || "a call");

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

export const sessionColumns: Column<Session>[] = [
  {
    name: "Session",
    cell: ({ id, name, owner, parent, serves, labels }) => (
      <span class="line">
        <SessionLink id={id} name={name} />
        <Owner name={owner} />
        <Runner labels={labels} />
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

const states = { "": "All", active: "Active", waiting: "Waiting", aborted: "Aborted", lingering: "Lingering" };

export function SessionsPage({ query }: { query: URLSearchParams }) {
  const [search = "", state = "", label = "", owner = ""] = ["search", "state", "label", "owner"].map(
    (name) => query.get(name) ?? "",
  );
  const { cursor, pager } = useCursor();
  const asked = withQuery("sessions", { search, state, label, owner, limit: pageSize, cursor });
  const page = usePoll<SessionPage>(asked);
  const labelled = (
    <>
      With the label{" "}
      <code>
        <Text>{label}</Text>
      </code>
      . <a href={href("sessions", "", { search, state, owner })}>Show all</a>
    </>
  );
  return (
    <>
      <Heading title="Sessions" below={label ? labelled : "Each is one thread of work, with a lease."}>
        <Choice filter="state" value={state} options={states} />
        <OwnerChoice value={owner} />
        <Search filter="search" value={search} label="Name or id" />
      </Heading>
      <Card>
        <Loaded from={page}>
          {({ sessions, next }) => (
            <>
              {sessions.length > 0 ? (
                <Table columns={sessionColumns} rows={sessions} id={({ id }) => id} />
              ) : (
                <NoRows asked={asked} cursor={cursor}>
                  {search || state || label || owner ? (
                    <Empty title="No matching sessions">A session is listed only until it is closed or expires.</Empty>
                  ) : (
                    <Empty title="No sessions are open">A client opens one when it takes a lock.</Empty>
                  )}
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
