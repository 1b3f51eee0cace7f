// Aborting a session and freeing its locks: the question, the call, and what came of it.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { call } from "../data/api";
import { plural } from "../data/format";
import { refresh, usePoll } from "../data/poll";
import type { Problem } from "../data/problem";
import type { Identity, LockPage, Session } from "../data/wire";
import { blockedPath, countWaiters, Handover, useBlocked, waitersOf } from "./blocked";
import { Notice } from "./frame";
import { Dated, Explained } from "./loaded";
import { Name } from "./name";
import { sessionName } from "./text";

/** The node decides; this only spares others a button that would be refused. */
export function mayAbort({ open, role }: Identity): boolean {
  return open || role === "operator";
}

/** Whether all that is left to do about a session is to free its locks. */
export function isPastAborting({ state }: Session): boolean {
  return state === "aborted" || state === "lingering";
}

/** An abort that has been sent. */
interface Attempt {
  reason: string;
  force: boolean;
  /** The session's keys that others waited for, if that was known. */
  blocked?: LockPage;
  state: "sending" | "done" | "refused" | "unknown";
  problem?: Problem;
}

/** Asks who waits for a session. It delays the abort by a second at most. */
function lookUpBlocked(session: string): Promise<LockPage | undefined> {
  return call<LockPage>(blockedPath(session), { signal: AbortSignal.timeout(1000) }).then(
    ({ data }) => data,
    () => undefined,
  );
}

/** The state of an abort. It belongs to the page, because a call outlasts the dialog that made it. */
export function useAbort() {
  const [asking, setAsking] = useState(false);
  const [attempt, setAttempt] = useState<Attempt>();

  function conclude(outcome: Attempt): void {
    setAttempt(outcome);
    if (outcome.state === "done") setAsking(false);
    refresh();
  }

  /** With lookAgain, what is known of the session's waiters is too old, unless nothing better can be had. */
  async function send(session: string, sent: Omit<Attempt, "state">, lookAgain: boolean): Promise<void> {
    setAttempt({ ...sent, state: "sending" });
    const blocked = (lookAgain && (await lookUpBlocked(session))) || sent.blocked;
    await call(`sessions/${session}/abort`, { body: { reason: sent.reason, force: sent.force } }).then(
      () => conclude({ ...sent, blocked, state: "done" }),
      (problem: Problem) => conclude({ ...sent, blocked, problem, state: problem.final ? "refused" : "unknown" }),
    );
  }

  return { asking, setAsking, attempt, send, conclude };
}

interface AbortProps {
  session: Session;
  abort: ReturnType<typeof useAbort>;
}

/** A key that is held down repeats, and would answer the question that it has just raised. */
function ignoreHeldKey(event: KeyboardEvent): void {
  if (event.repeat && (event.key === "Enter" || event.target instanceof HTMLButtonElement)) event.preventDefault();
}

export function AbortButton({ session, abort }: AbortProps) {
  return (
    <button class="danger" onKeyDown={ignoreHeldKey} onClick={() => abort.setAsking(true)}>
      {isPastAborting(session) ? "Free its locks now…" : "Abort…"}
    </button>
  );
}

/** The dialog while it is open, and then what came of it. */
export function Aborting({ session, abort, ended }: AbortProps & { ended: boolean }) {
  const { asking, attempt } = abort;
  if (asking) return <AbortDialog session={session} abort={abort} />;
  if (attempt?.state !== "done") return <Progress session={session} abort={abort} />;
  if (!attempt.force && !ended) return null; // the page says that the session is aborted
  const contended = attempt.blocked?.locks.length;
  return (
    <>
      <Notice tone="good">
        <strong>{attempt.force ? "Its locks were freed." : "It was aborted."}</strong>{" "}
        {attempt.force && contended === 0 && "No session was waiting for them."}
      </Notice>
      {attempt.blocked && contended !== 0 && <Handover before={attempt.blocked} />}
    </>
  );
}

/** Tells of an abort that has been sent, and is not known to have worked. */
function Progress({ session, abort }: AbortProps) {
  const { attempt } = abort;
  switch (attempt?.state) {
    case "sending":
      return (
        <Notice tone="warn">
          <strong>The abort has been sent,</strong> and cannot be called back. Waiting for the answer…
        </Notice>
      );
    case "refused":
      return (
        <Notice tone="bad">
          <strong>Nothing was done.</strong> {attempt.problem && <Explained problem={attempt.problem} />}
        </Notice>
      );
    case "unknown":
      return <Unanswered session={session} abort={abort} attempt={attempt} />;
    default:
      return null;
  }
}

/** Finds out from the session whether an abort worked although its answer was lost. */
function Unanswered({ session, abort, attempt }: AbortProps & { attempt: Attempt }) {
  const { data, old, problem } = usePoll<Session>(`sessions/${session.id}`, { live: true });
  const worked = data?.state === "aborted" && (!attempt.force || data.lock_count === 0);
  useEffect(() => void (worked && abort.conclude({ ...attempt, state: "done" })), [worked]);
  return (
    <Notice tone="warn">
      <strong>No answer came, so the abort may or may not have happened.</strong>{" "}
      {problem?.status === 410
        ? "Either way, the session has ended and holds nothing."
        : data && !old && !worked
          ? "It has not taken effect so far. Sending it again is safe."
          : "Checking…"}
    </Notice>
  );
}

/** Asks whether to abort a session. What it says of the session is live, even on a paused page. */
function AbortDialog({ session: shown, abort }: AbortProps) {
  const { attempt } = abort;
  const unfinished = attempt?.state === "done" ? undefined : attempt;
  const dialog = useRef<HTMLDialogElement>(null);
  const careless = useRef(false);
  const [reason, setReason] = useState(unfinished?.reason ?? "");
  const [ticked, setTicked] = useState(unfinished?.force ?? false);
  // The question must not turn into a graver one while the user is answering it.
  const [freeing] = useState(isPastAborting(shown));
  const polled = usePoll<Session>(`sessions/${shown.id}`, { live: true });
  const blocked = useBlocked(shown.id, true);
  useLayoutEffect(() => dialog.current?.showModal(), []);

  const force = freeing || ticked;
  const ended = polled.problem?.status === 410;
  const disabled = ended || attempt?.state === "sending";

  /** Enter confirms only if it is pressed afresh, on the button or after a reason. */
  function noteKey(event: KeyboardEvent): void {
    careless.current = event.repeat || (event.target instanceof HTMLInputElement && !reason.trim());
    ignoreHeldKey(event);
  }
  const forgetKey = () => (careless.current = false);

  function submit(event: Event): void {
    event.preventDefault();
    if (disabled || careless.current) return;
    // After a lost answer the locks may be free already, so what was known before the first attempt stays.
    const first = attempt?.state === "unknown" ? attempt.blocked : undefined;
    const fresh = blocked.data && !blocked.old;
    void abort.send(shown.id, { reason: reason.trim(), force, blocked: first ?? blocked.data }, !first && !fresh);
  }

  return (
    <dialog
      ref={dialog}
      onClose={() => abort.setAsking(false)}
      onKeyDown={noteKey}
      onKeyUp={forgetKey}
      onPointerDown={forgetKey}
      aria-labelledby="abort-title"
    >
      <form onSubmit={submit}>
        <h2 id="abort-title">
          {freeing ? "Free the locks of" : "Abort"} <Name>{sessionName(shown.id, shown.name)}</Name>?
        </h2>
        <Dated from={ended ? {} : blocked.old ? blocked : polled}>
          <p>
            Session <code>{shown.id}</code>{" "}
            {ended ? "has ended, and holds nothing." : stakes(polled.data, blocked.data)}
          </p>
        </Dated>
        {!freeing && (
          <p>
            Any wait of its own will fail, and it will be unable to acquire or renew. Unless you free its locks, it
            keeps them until it releases them or its lease runs out.
            {(polled.data ?? shown).children ? " Its helpers are aborted with it, and keep their own locks." : ""}
          </p>
        )}
        <label class="field">
          Reason, which the session's client is told
          <input name="reason" value={reason} onInput={(event) => setReason(event.currentTarget.value)} />
        </label>
        {!freeing && (
          <label class="tick">
            <input type="checkbox" name="force" checked={ticked} onChange={() => setTicked(!ticked)} />
            Free its locks now
          </label>
        )}
        {force && (
          <Notice tone="warn">
            {shown.state === "lingering"
              ? "A job that these keys keep from running twice can then run again."
              : "Its client may still be using them while others are granted the same keys. Only resources that check fences are safe from that."}
          </Notice>
        )}
        <Progress session={shown} abort={abort} />
        <footer>
          <button type="button" onClick={() => dialog.current?.close()}>
            {unfinished && unfinished.state !== "refused" ? "Close" : "Cancel"}
          </button>
          <button type="submit" class="danger" aria-disabled={disabled}>
            {freeing ? "Free locks" : force ? "Abort and free locks" : "Abort session"}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

/** Finishes a sentence about a session with what it holds, and how many wait for that. */
function stakes(session?: Session, blocked?: LockPage): string {
  if (!session) return "is being looked up…";
  const waitedFor = blocked && waitersOf(session.id, blocked.locks).length > 0;
  return `holds ${plural(session.lock_count, "lock")}${waitedFor ? `, waited for by ${countWaiters(session.id, blocked)}` : ""}.`;
}
