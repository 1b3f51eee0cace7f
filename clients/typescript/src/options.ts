import { invalid } from "./errors.js";
import { checkBoolean, checkDuration, checkInteger, checkOptions, checkText, shown } from "./input.js";
import { parseId, type SessionId } from "./wire.js";

/** The fields of a new session. Durations are in milliseconds. */
export interface SessionOptions {
  /** For listings and incidents. */
  name?: string | undefined;
  labels?: Readonly<Record<string, string | number | boolean>> | undefined;
  /** The lease, from 1 s to 24 h, and 30 s by default. It is how long the locks outlive a dead client. */
  ttl?: number | undefined;
  /** The higher survives a deadlock. Queues ignore it. */
  priority?: number | undefined;
  /** When an earlier attempt at the same work began. Of equal priorities, the oldest survives a deadlock. */
  startedAt?: Date | undefined;
  /** The holds outlive a loss of power. Each change then waits for disks. */
  durable?: boolean | undefined;
  /** A victim's locks are freed as soon as it is chosen. It suits work that has nothing to undo. */
  releaseOnDeadlock?: boolean | undefined;
  /** The id of a session in another process that waits for this one, such as `process.env.LOCKD_SESSION`. */
  parent?: string | undefined;
  /** Each key stays held this long after its grant, even if the session releases it or ends. */
  atLeast?: number | undefined;
  /** The lease is never extended past this long after the first grant. */
  atMost?: number | undefined;
  /** Stops the work of `do`, and the wait of `session` or `campaign`. */
  signal?: AbortSignal | undefined;
}

/** @internal What a session is opened with. */
export interface Spec {
  name: string;
  labels: Record<string, string>;
  ttl: number;
  priority: number;
  startedAt: number;
  durable: boolean;
  releaseOnDeadlock: boolean;
  parent: SessionId | undefined;
  /** The id of the call that the session works for, if any. */
  serves: string;
  atLeast: number;
  atMost: number;
}

const OPTIONS = "name labels ttl priority startedAt durable releaseOnDeadlock parent atLeast atMost signal".split(" ");
const MAX_TEXT_BYTES = 256;
const DAY = 86_400_000;
const NO_LABELS = {};

/** @internal */
export function specOf(options: SessionOptions): Spec {
  checkOptions(options, OPTIONS);
  const atMost = checkDuration("atMost", options.atMost ?? 0, options.atMost ? 1000 : 0, 365 * DAY);
  return {
    name: checkText("name", options.name ?? "", MAX_TEXT_BYTES),
    labels: options.labels ? labelsOf(options.labels) : NO_LABELS,
    ttl: Math.min(checkDuration("ttl", options.ttl ?? 30_000, 1000, DAY), atMost || DAY),
    priority: checkInteger("priority", options.priority ?? 0, Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER),
    startedAt: options.startedAt ? timeOf(options.startedAt) : Date.now(),
    durable: checkBoolean("durable", options.durable ?? false),
    releaseOnDeadlock: checkBoolean("releaseOnDeadlock", options.releaseOnDeadlock ?? false),
    parent: parentOf(checkText("parent", options.parent ?? "", MAX_TEXT_BYTES).trim()),
    serves: "",
    atLeast: checkDuration("atLeast", options.atLeast ?? 0, 0, Math.min(atMost || DAY, DAY)),
    atMost,
  };
}

function labelsOf(labels: unknown): Record<string, string> {
  if (Object.prototype.toString.call(labels) !== "[object Object]") {
    throw invalid("labels", `${shown(labels)} is not an object of strings`);
  }
  const entries: [string, unknown][] = Object.entries(labels as object);
  // The node knows the exact limit. This is what it can read at all.
  if (entries.length > 40) throw invalid("labels", `${entries.length} labels are more than the limit of 32`);
  return Object.fromEntries(
    entries.map(([name, value]) => {
      const text = typeof value === "number" || typeof value === "boolean" ? String(value) : value;
      return [checkText("labels", name, MAX_TEXT_BYTES), checkText("labels", text, MAX_TEXT_BYTES)];
    }),
  );
}

function timeOf(date: unknown): number {
  if (date instanceof Date && date.getFullYear() >= 1700 && date.getFullYear() <= 2250) return date.getTime();
  throw invalid("startedAt", `${shown(date)} is not a Date between the years 1700 and 2250`);
}

function parentOf(text: string): SessionId | undefined {
  if (text === "") return undefined;
  const id = parseId(text);
  if (!id?.[0]) throw invalid("parent", "it is not a session's id, such as lockd run puts in LOCKD_SESSION");
  return id;
}
