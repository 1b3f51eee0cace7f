import { millis, number, plural } from "../data/format";
import { usePoll } from "../data/poll";
import { href } from "../data/route";
import type { Overview, Stuck } from "../data/wire";
import { Cycle } from "./cycle";
import { Card, Fact, Notice } from "./frame";
import { Cure } from "./story";
import { Prose, SessionLink } from "./text";

const mostShown = 3;
const timeToBreak = 2000;

/** What is stuck now. Each answer costs a snapshot, so show this only while somebody waits. */
export function StuckNow({ overview }: { overview: Overview }) {
  const stuck = usePoll<{ stuck: Stuck[] }>("stuck", { every: 2000 }).data?.stuck ?? [];
  return (
    <>
      {!stuck.some(({ kind }) => kind === "deadlock") && <Unbroken overview={overview} />}
      {stuck.slice(0, mostShown).map((entry) => (
        <Entry key={`${entry.kind} ${entry.session}`} stuck={entry} />
      ))}
      {stuck.length > mostShown && (
        <Notice tone="plain">
          And {number(stuck.length - mostShown)} more, which <code>lockd stuck</code> lists.
        </Notice>
      )}
    </>
  );
}

/** Warns of a deadlock that should have been broken by now. A snapshot also catches those that are about to be. */
function Unbroken({ overview: { deadlocked, graph } }: { overview: Overview }) {
  const lasting = graph.nodes.every(({ deadlocked, waited }) => !deadlocked || !waited || millis(waited) > timeToBreak);
  if (deadlocked === 0 || !lasting) return null;
  return (
    <Notice tone="bad">
      <strong>Still deadlocked:</strong> {plural(deadlocked, "waiter")}.{" "}
      <a href={href("graph")}>See them in the graph</a>
    </Notice>
  );
}

function Entry({ stuck: { suspected, session, name, summary, cycle, cure = "" } }: { stuck: Stuck }) {
  if (!cycle) {
    return (
      <Notice tone="warn">
        <strong>Long wait.</strong> <Prose>{summary}</Prose> <SessionLink id={session} name={name} />
      </Notice>
    );
  }
  const whole = cycle.at(-1)?.blocker === cycle[0]?.session;
  return (
    <Card>
      <Notice tone={suspected ? "warn" : "bad"}>
        <strong>{suspected ? "Suspected deadlock." : "Deadlock without a victim."}</strong> <Prose>{summary}</Prose>
      </Notice>
      <div class="incident">
        <Cycle incident={{ cycle, length: cycle.length + (whole ? 0 : 1), victim: "" }} maxRows={4} />
        <dl class="story">
          <Fact name="Session">
            <SessionLink id={session} name={name} />
          </Fact>
          <Cure>{cure}</Cure>
        </dl>
      </div>
    </Card>
  );
}
