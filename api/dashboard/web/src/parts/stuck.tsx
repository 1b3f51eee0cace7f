import { firstSentence, millis, number, plural } from "../data/format";
import { type Polled, usePoll } from "../data/poll";
import { href } from "../data/route";
import type { Incident, Overview, Step, Stuck } from "../data/wire";
import { Cycle } from "./cycle";
import { Card, Fact, Notice } from "./frame";
import { Dated } from "./loaded";
import { Owner } from "./owner";
import { Cure } from "./story";
import { Prose, SessionLink } from "./text";

const mostShown = 3;
/** The node lists this many of each kind. */
const mostListed = 100;
const timeToBreak = 2000;

/** Each answer costs a snapshot, so this is for parts that are shown only while something may be stuck. */
function useStuck(): Polled<{ stuck: Stuck[] }> {
  return usePoll("stuck", { every: 2000 });
}

interface StuckProps {
  overview: Polled<Overview>;
  /** Leaves out the drawings of cycles, and folds all but the first sentence away. */
  brief?: boolean;
}

/** What is stuck now. */
export function StuckNow(props: StuckProps) {
  const { data, problem } = props.overview;
  return data?.waiting || problem ? <StuckList {...props} /> : null;
}

function StuckList({ overview, brief }: StuckProps) {
  const polled = useStuck();
  const stuck = polled.data?.stuck ?? [];
  return (
    <>
      <Dated from={overview}>
        {overview.data && !stuck.some(({ kind }) => kind === "deadlock") && <Unbroken overview={overview.data} />}
      </Dated>
      <Dated from={polled}>
        {stuck.slice(0, mostShown).map((entry) => (
          <Entry key={`${entry.kind} ${entry.session}`} stuck={entry} brief={brief} />
        ))}
        {stuck.length > mostShown && (
          <Notice tone="plain">
            And {number(stuck.length - mostShown)} more, which <code>lockd stuck</code> lists.
          </Notice>
        )}
      </Dated>
    </>
  );
}

/** What is stuck because of one session. */
export function StuckOn({ session }: { session: string }) {
  const polled = useStuck();
  const own = polled.data?.stuck.filter((entry) => entry.session === session);
  return (
    <Dated from={polled}>
      {own?.map((entry) => (
        <Entry key={entry.kind} stuck={entry} brief />
      ))}
    </Dated>
  );
}

/** Whether one of an incident's waits is still on a cycle. The same parties may have deadlocked again since. */
function lasts(incident: Incident, stuck: Stuck[]): boolean {
  const deadlocks = stuck.filter(({ kind }) => kind === "deadlock");
  const goesOn = (step: Step, seen: string) =>
    Date.parse(seen) - millis(step.waited) <= Date.parse(incident.time) + timeToBreak &&
    incident.cycle.some((was) => was.session === step.session && was.key === step.key && was.blocker === step.blocker);
  return deadlocks.length >= mostListed || deadlocks.some(({ cycle, time }) => cycle?.some((at) => goesOn(at, time)));
}

/** Says whether a deadlock without a victim is still going on. */
export function Lasting({ incident }: { incident: Incident }) {
  const polled = useStuck();
  const going = polled.data && lasts(incident, polled.data.stuck);
  return (
    <Dated from={polled}>
      <Notice tone={going ? "bad" : "plain"}>
        <strong>lockd could not break this deadlock,</strong> because it can end none of its waits.{" "}
        {polled.data && (going ? "It is still going on, and lasts until someone ends one." : "It has ended since.")}
      </Notice>
    </Dated>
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

const titles = { holder: "Long wait.", suspected: "Suspected deadlock.", deadlock: "Deadlock without a victim." };

function Entry({
  stuck: { kind, session, name, owner, summary, cycle, cure = "" },
  brief,
}: {
  stuck: Stuck;
  brief?: boolean;
}) {
  const [lead, rest] = brief ? firstSentence(summary) : [summary, ""];
  const notice = (
    <Notice tone={kind === "deadlock" ? "bad" : "warn"}>
      <strong>{titles[kind]}</strong> <Prose>{lead}</Prose> {!cycle && <SessionLink id={session} name={name} />}{" "}
      <Owner name={owner} />
      {rest && (
        <details>
          <summary>More</summary>
          <Prose>{rest}</Prose>
        </details>
      )}
    </Notice>
  );
  if (!cycle || brief) return notice;
  const whole = cycle.at(-1)?.blocker === cycle[0]?.session;
  return (
    <Card>
      {notice}
      <div class="incident">
        <Cycle incident={{ cycle, length: cycle.length + (whole ? 0 : 1), victim: "" }} mostSteps={4} />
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
