import { useHistory, usePatterns } from "../data/events";
import { number, plural } from "../data/format";
import { withQuery } from "../data/api";
import { href } from "../data/route";
import type { IncidentPage, Pattern } from "../data/wire";
import { Cycle } from "../parts/cycle";
import { Card, Empty, Fact, Heading, Meter } from "../parts/frame";
import { Loaded } from "../parts/loaded";
import { Advice } from "../parts/story";
import { Choice, type Column, PagedTable } from "../parts/table";
import { Prose } from "../parts/text";
import { Since } from "../parts/time";
import { IncidentList } from "./deadlocks";

const byCount = (a: Pattern, b: Pattern) => b.count - a.count || a.pattern.localeCompare(b.pattern);
const byLatest = (a: Pattern, b: Pattern) => Number(b.latest) - Number(a.latest);

export function PatternsPage({ query }: { query: URLSearchParams }) {
  const order = query.get("order") ?? "";
  return (
    <>
      <Heading
        title="Patterns"
        below="Deadlocks of one shape, whatever the ids in their keys. Each is one fault to fix."
      >
        <Choice filter="order" value={order} options={{ "": "Most frequent", latest: "Most recent" }} />
      </Heading>
      <Card>
        <Loaded from={usePatterns()}>
          {({ patterns }) => <PatternList patterns={patterns.toSorted(order ? byLatest : byCount)} />}
        </Loaded>
      </Card>
    </>
  );
}

function PatternList({ patterns }: { patterns: Pattern[] }) {
  if (patterns.length === 0) return <Empty title="No patterns">lockd has found no deadlock so far.</Empty>;
  const most = Math.max(...patterns.map(({ count }) => count));
  const columns: Column<Pattern>[] = [
    {
      name: "Cause and cure",
      cell: ({ pattern, cause, cure }) => (
        <a class="pattern" href={href("patterns", pattern)}>
          <Prose>{cause}</Prose>
          <span>
            <Prose>{cure}</Prose>
          </span>
        </a>
      ),
    },
    {
      name: "Deadlocks",
      kind: "narrow",
      cell: ({ count }) => (
        <span class="line bad">
          <Meter share={count / most} /> {number(count)}
        </span>
      ),
    },
    { name: "First seen", kind: "number", minor: true, cell: ({ first_seen }) => <Since time={first_seen} ago /> },
    { name: "Last seen", kind: "number", minor: true, cell: ({ last_seen }) => <Since time={last_seen} ago /> },
  ];
  return <PagedTable columns={columns} rows={patterns} id={({ pattern }) => pattern} />;
}

export function PatternPage({ id }: { id: string }) {
  return (
    <>
      <Heading title={`Pattern ${id}`} above={<a href={href("patterns")}>Patterns</a>} />
      <Card>
        <Loaded from={usePatterns()}>
          {({ patterns }) => {
            const pattern = patterns.find((other) => other.pattern === id);
            if (pattern) return <PatternView pattern={pattern} />;
            return <Empty title="No such pattern">The history keeps only the patterns seen most recently.</Empty>;
          }}
        </Loaded>
      </Card>
      <Card title="Its deadlocks">
        <IncidentList pattern={id} />
      </Card>
    </>
  );
}

function PatternView({ pattern }: { pattern: Pattern }) {
  const latest = useHistory<IncidentPage>(withQuery("deadlocks", { pattern: pattern.pattern, limit: 1 }));
  const example = latest.data?.deadlocks[0];
  return (
    <div class="incident">
      {example && <Cycle incident={example} />}
      <dl class="story">
        <Fact name="Seen">
          <strong>{plural(pattern.count, "time")}</strong>, first <Since time={pattern.first_seen} ago />, last{" "}
          <a href={href("deadlocks", pattern.latest)}>
            <Since time={pattern.last_seen} ago />
          </a>
        </Fact>
        <Advice of={pattern} />
      </dl>
    </div>
  );
}
