import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { call, type Problem } from "../data/api";
import { plural } from "../data/format";
import { refresh } from "../data/poll";
import type { Identity, Session } from "../data/wire";
import { Notice } from "./frame";
import { Prose, sessionName, Text } from "./text";

/** The node decides; this only spares others a button that would be refused. */
export function mayAbort({ open, role }: Identity): boolean {
  return open || role === "operator";
}

/** Asks whether to abort a session, and does so. Escape or Cancel closes it. */
export function AbortDialog({ session, onClose }: { session: Session; onClose: () => void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [reason, setReason] = useState("");
  const [force, setForce] = useState(false);
  const [sending, setSending] = useState(false);
  const [problem, setProblem] = useState<Problem>();
  useLayoutEffect(() => dialog.current?.showModal(), []);

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    setSending(true);
    await call(`sessions/${encodeURIComponent(session.id)}/abort`, { body: { reason: reason.trim(), force } }).then(
      () => dialog.current?.close(),
      setProblem,
    );
    setSending(false);
    refresh();
  }

  return (
    <dialog ref={dialog} onClose={onClose} aria-labelledby="abort-title">
      <form onSubmit={submit}>
        <h2 id="abort-title">
          Abort <Text>{sessionName(session.id, session.name)}</Text>?
        </h2>
        <p>
          Session <code>{session.id}</code> holds {plural(session.lock_count, "lock")}. Any wait of its own will fail,
          and it will be unable to acquire or renew. Unless you free its locks, it keeps them until it releases them or
          its lease runs out.{session.children ? " Its helpers are aborted with it." : ""}
        </p>
        <label class="field">
          Reason, which the session's client is told
          <input name="reason" value={reason} onInput={(event) => setReason(event.currentTarget.value)} />
        </label>
        <label class="tick">
          <input type="checkbox" name="force" checked={force} onChange={() => setForce(!force)} />
          Free its locks now
        </label>
        {force && (
          <Notice tone="warn">
            Its client may still be using them while others are granted the same keys. Only resources that check fences
            are safe from that.
          </Notice>
        )}
        {problem && (
          <Notice tone="bad">
            <Prose>{problem.message}</Prose>
          </Notice>
        )}
        <footer>
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class="danger" disabled={sending}>
            {force ? "Abort and free locks" : "Abort session"}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
