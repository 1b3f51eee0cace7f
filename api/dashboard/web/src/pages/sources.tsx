import { number } from "../data/format";
import { usePoll } from "../data/poll";
import type { Source } from "../data/wire";
import { Badge, Card, Empty, Heading } from "../parts/frame";
import { Loaded } from "../parts/loaded";
import { Text } from "../parts/name";
import { type Column, PagedTable } from "../parts/table";
import { Since } from "../parts/time";

const columns: Column<Source>[] = [
  {
    name: "Source",
    cell: ({ name, system, can_cancel }) => (
      <>
        <Text>{name}</Text>
        <div class="quiet">
          <Text>{[system, can_cancel ? "cancels victims" : "only reports"].filter(Boolean).join(" · ")}</Text>
        </div>
      </>
    ),
  },
  {
    name: "Last report",
    kind: "narrow",
    cell: ({ last_report, silent }) => (
      <>
        <Since time={last_report} ago /> {silent && <Badge tone="bad">silent</Badge>}
      </>
    ),
  },
  { name: "Waits", kind: "number", minor: true, cell: ({ waits, silent }) => (silent ? "" : number(waits)) },
  { name: "Cannot see", cell: (source) => <BlindSpots source={source} /> },
];

export function SourcesPage() {
  return (
    <>
      <Heading
        title="Sources"
        below="Databases and other systems that report their waits. lockd misses a deadlock through a wait that none of them sees."
      />
      <Card>
        <Loaded from={usePoll<{ sources: Source[] }>("sources")}>
          {({ sources }) =>
            sources.length > 0 ? (
              <PagedTable columns={columns} rows={sources} id={({ name }) => name} />
            ) : (
              <Empty title="No sources">
                Start one with <code>lockd watch-postgres</code> or <code>lockd watch-mysql</code>.
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </>
  );
}

function BlindSpots({ source: { silent, cannot_see } }: { source: Source }) {
  if (silent) return <>Anything, since it has stopped reporting.</>;
  if (cannot_see.length === 0) return <span class="quiet">It knows of no gap.</span>;
  return (
    <>
      {cannot_see.map((text) => (
        <p>
          <Text>{text}</Text>
        </p>
      ))}
    </>
  );
}
