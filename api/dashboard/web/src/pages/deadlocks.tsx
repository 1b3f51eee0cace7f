import { withQuery } from "../data/api";
import { useHistory } from "../data/events";
import { dateAndTime, firstSentence, number, plural } from "../data/format";
import { usePoll } from "../data/poll";
import { href } from "../data/route";
import type { Incident, IncidentPage } from "../data/wire";
import { Cycle, CycleLine } from "../parts/cycle";
import { Card, Empty, Heading } from "../parts/frame";
import { Loaded, NoRows } from "../parts/loaded";
import { OwnerChoice, Owners } from "../parts/owner";
import { CycleCode } from "../parts/site";
import { Story, Victim } from "../parts/story";
import { Lasting } from "../parts/stuck";
import { type Column, pageSize, Table, useCursor } from "../parts/table";
import { Timeline } from "../parts/timeline";
import { Prose } from "../parts/text";
import { Since } from "../parts/time";

const columns: Column<Incident>[] = [
  { name: "Deadlock", kind: "narrow", minor: true, cell: ({ id }) => <span class="quiet">{id}</span> },
  { name: "Cycle", cell: (incident) => <CycleLine incident={incident} /> },
  {
    name: "Victim",
    kind: "medium",
    minor: true,
    cell: (incident) => (
      <span class="line">
        <Victim incident={incident} />
        <Owners of={incident.cycle.filter(({ session }) => session === incident.victim)} list="deadlocks" />
      </span>
    ),
  },
  { name: "When", kind: "number", cell: ({ time }) => <Since time={time} ago /> },
];

/** The deadlocks of one pattern or owner, or all, newest first. */
export function IncidentList({ pattern, owner }: { pattern?: string; owner?: string }) {
  const { cursor, pager } = useCursor();
  const asked = withQuery("deadlocks", { pattern, owner, limit: pageSize, cursor });
  const page = useHistory<IncidentPage>(asked);
  return (
    <Loaded from={page}>
      {({ deadlocks, next }) => (
        <>
          {deadlocks.length > 0 ? (
            <Table columns={columns} rows={deadlocks} id={({ id }) => id} />
          ) : (
            <NoRows asked={asked} cursor={cursor}>
              <Empty title="No deadlocks found">
                {pattern
                  ? "The history no longer has these."
                  : owner
                    ? "No session of this owner is in the history's deadlocks."
                    : "One would appear here as soon as it is broken."}
              </Empty>
            </NoRows>
          )}
          {pager(next)}
        </>
      )}
    </Loaded>
  );
}

export function DeadlocksPage({ query }: { query: URLSearchParams }) {
  const owner = query.get("owner") ?? "";
  return (
    <>
      <Heading
        title="Deadlocks"
        below={
          <>
            Newest first. <a href={href("patterns")}>Patterns</a> groups those that have the same cause.
          </>
        }
      >
        <OwnerChoice value={owner} />
      </Heading>
      <Card>
        <IncidentList owner={owner} />
      </Card>
    </>
  );
}

export function DeadlockPage({ id }: { id: string }) {
  const polled = usePoll<Incident>(`deadlocks/${encodeURIComponent(id)}`, { until: () => true });
  const { data, problem } = polled;
  return (
    <>
      <Heading
        title={`${data?.final ? "Final deadlock" : "Deadlock"} ${id}`}
        above={<a href={href("deadlocks")}>Deadlocks</a>}
        below={data && `${dateAndTime(Date.parse(data.time))} · found in snapshot ${data.snapshot}`}
      />
      {!data && problem?.status === 404 ? (
        <Card>
          <Empty title="No such deadlock">
            The history keeps only the latest deadlocks. <a href={href("patterns")}>Patterns</a> outlast them.
          </Empty>
        </Card>
      ) : (
        <Loaded from={polled}>{(incident) => <IncidentView incident={incident} />}</Loaded>
      )}
    </>
  );
}

function IncidentView({ incident }: { incident: Incident }) {
  const { cycle, length, summary, victim } = incident;
  const [lead, rest] = firstSentence(summary);
  return (
    <>
      {!victim && <Lasting incident={incident} />}
      <Card>
        <div class="lead">
          <Prose>{lead}</Prose>
          {rest && (
            <details>
              <summary>The rest of its summary</summary>
              <Prose>{rest}</Prose>
            </details>
          )}
        </div>
        <div class="incident">
          <Cycle incident={incident} />
          <Story incident={incident} />
        </div>
      </Card>
      <CycleCode cycle={cycle} />
      <Card
        title="Who took what when"
        aside={cycle.length < length && `The first ${number(cycle.length)} of ${plural(length, "wait")}`}
      >
        <Timeline incident={incident} />
      </Card>
    </>
  );
}
