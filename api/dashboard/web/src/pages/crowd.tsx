import { number, plural } from "../data/format";
import { usePoll } from "../data/poll";
import { href } from "../data/route";
import type { Drawing, Figure, Member, Overview, ResourceKind } from "../data/wire";
import { Card, Empty, Fact, Heading } from "../parts/frame";
import { Loaded } from "../parts/loaded";
import { type Column, PagedTable } from "../parts/table";
import { ResourceLink, SessionLink } from "../parts/text";

const columns: Column<Member>[] = [
  { name: "Session", cell: ({ session, name }) => <SessionLink id={session} name={name} /> },
];

/** The sessions that one figure of the graph stands for. */
export function CrowdPage({ id }: { id: string }) {
  const overview = usePoll<Overview>("overview");
  return (
    <>
      <Heading
        title="Sessions drawn as one"
        above={<a href={href("graph")}>Wait-for graph</a>}
        below="They wait for and hold the same things."
      />
      <Loaded from={overview}>
        {({ graph }) => {
          const crowd = graph.nodes.find((figure) => figure.id === id);
          if (crowd) return <Crowd crowd={crowd} graph={graph} />;
          return (
            <Card>
              <Empty title="No longer in the graph">They have moved on, or are few enough to be drawn singly.</Empty>
            </Card>
          );
        }}
      </Loaded>
    </>
  );
}

function Crowd({ crowd: { id, count = 0, members = [] }, graph: { nodes, edges } }: { crowd: Figure; graph: Drawing }) {
  const resources = (ids: string[]) =>
    nodes
      .filter((figure) => ids.includes(figure.id))
      .map(({ label, kind }) => <ResourceLink name={label} kind={kind as ResourceKind} />);
  const wanted = resources(edges.filter(({ kind, from }) => kind === "waits" && from === id).map(({ to }) => to));
  const held = resources(edges.filter(({ kind, to }) => kind === "held_by" && to === id).map(({ from }) => from));
  return (
    <>
      {wanted.length + held.length > 0 && (
        <Card>
          <dl class="facts">
            {wanted.length > 0 && <Fact name="Each waits for">{wanted}</Fact>}
            {held.length > 0 && <Fact name="Each holds">{held}</Fact>}
          </dl>
        </Card>
      )}
      <Card
        title={plural(count, "session")}
        aside={members.length < count && `${number(members.length)} are listed. A key's own page has them all.`}
      >
        <PagedTable columns={columns} rows={members} id={({ session }) => session} />
      </Card>
    </>
  );
}
