import { millis, modeText, span } from "../data/format";
import type { Incident, Step } from "../data/wire";
import { Text } from "./name";
import { type Column, PagedTable } from "./table";
import { Awaited, ResourceLink, resourceKind, SessionLink } from "./text";

/** Something that a session of the cycle did, and that lasted until the deadlock was found. */
interface Moment {
  /** Milliseconds before the deadlock was found. */
  before: number;
  session: string;
  name: string;
  act: "took" | "asked for" | "called" | "started" | "was aborted";
  step: Step;
}

const acts = { child: "started", await: "started", call: "called", statement: "started" } as const;

function moments({ cycle, victim }: Incident): Moment[] {
  const names = new Map(cycle.map(({ session, name }) => [session, name]));
  const moment = (session: string, act: Moment["act"], step: Step, before = 0): Moment => {
    return { before, session, name: names.get(session) ?? "", act, step };
  };
  // A cut does not tell when a child was opened, and a call is declared some time after it
  // is made. Either began no later than the first thing that its callee did.
  const began = (at: number): number => {
    const step = cycle[at];
    return step ? Math.max(millis(step.waited), step.via ? began(at + 1) : 0) : 0;
  };
  return [
    ...cycle.filter((step) => step.held_for).map((step) => moment(step.blocker, "took", step, millis(step.held_for))),
    ...cycle.map((step, at) => moment(step.session, step.via ? acts[step.via] : "asked for", step, began(at))),
    ...cycle.filter((step) => step.session === victim).map((step) => moment(victim, "was aborted", step)),
  ].sort((a, b) => b.before - a.before);
}

function Act({ act, step }: Moment) {
  if (act === "was aborted") return <strong class="bad">{act}</strong>;
  if (step.via) {
    return (
      <span class="line">
        {act} <Awaited step={step} />
      </span>
    );
  }
  const mode = modeText(act === "took" ? { mode: step.held_mode ?? "", count: step.held_count } : step);
  return (
    <span class="line">
      {act} <ResourceLink name={step.key} kind={resourceKind(step.mode)} />
      <span class="quiet">{step.source ? <Text>{`in ${step.source}`}</Text> : mode}</span>
    </span>
  );
}

const barClass = { took: "held", "asked for": "waits", called: "waits", started: "waits", "was aborted": "abort" };

/** Who took what when, in order, with a bar for as long as each hold or wait lasted. */
export function Timeline({ incident }: { incident: Incident }) {
  const rows = moments(incident);
  const longest = rows[0]?.before || 1;
  const columns: Column<Moment>[] = [
    { name: "Time", kind: "number", cell: ({ before }) => (before ? `−${span(before)}` : "0") },
    { name: "Session", kind: "medium", cell: ({ session, name }) => <SessionLink id={session} name={name} /> },
    { name: "Did", kind: "wide", cell: (moment) => <Act {...moment} /> },
    {
      name: "Until the deadlock was found",
      minor: true,
      cell: ({ before, act }) => (
        <span class={`bar ${barClass[act]}`} style={{ width: `${(100 * before) / longest}%` }} />
      ),
    },
  ];
  return <PagedTable columns={columns} rows={rows} id={({ act, step }) => `${act} ${step.session}`} />;
}
