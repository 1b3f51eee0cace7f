import type { Claim, Duration, Via } from "./wire";

const unitMillis: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 3.6e6 };

/** Reads a Go duration as milliseconds. Clocks of two nodes can make one negative; that counts as none. */
export function millis(text: Duration = ""): number {
  if (text.startsWith("-")) return 0;
  let total = 0;
  for (const [, amount, unit = ""] of text.matchAll(/([\d.]+)([a-zµ]+)/g)) {
    total += Number(amount) * (unitMillis[unit] ?? 0);
  }
  return total;
}

/** Writes milliseconds with two or three digits and a unit. */
export function span(ms: number): string {
  const short = (value: number) => Number(value.toFixed(value < 10 ? 1 : 0));
  if (ms <= 0) return "0 ms";
  if (ms < 0.9995) return `${short(ms * 1000)} µs`;
  if (ms < 999.5) return `${short(ms)} ms`;
  if (ms < 59_500) return `${short(ms / 1000)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 600 && seconds % 60) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
  return `${Math.floor(seconds / 86_400)} days`;
}

export function duration(text?: Duration): string {
  return span(millis(text));
}

/** Writes an age no more finely than a page that is refreshed each second can know it. */
export function age(ms: number): string {
  if (ms < 1000) return "<1 s";
  if (ms < 60_000) return `${Math.floor(ms / 1000)} s`;
  return ms < 3_600_000 ? `${Math.floor(ms / 60_000)} min` : span(ms);
}

const whole = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

export const number = (value: number): string => whole.format(value);
export const compact = (value: number): string => rounded.format(Math.round(10 * value) / 10);
export const timeOfDay = (ms: number): string => clock.format(ms);
export const dateAndTime = (ms: number): string => calendar.format(ms);

export function plural(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Characters that cannot be seen, pass for a space, or reorder their neighbours. Those inside an emoji are not. */
const unseen = /(?! |(?<=[\p{ExtPict}\p{EMod}]\ufe0f?)(?:\u200d|\ufe0f))[\p{Cc}\p{Z}\p{DI}]/gu;

function escaped(char: string): string {
  const code = char.codePointAt(0)!.toString(16);
  return code.length > 4 ? `\\u{${code}}` : `\\u${code.padStart(4, "0")}`;
}

/** Spells out whatever would let one key pass for another, such as an accent that is a character of its own. */
export function printable(text: string): string {
  const shown = text.replace(unseen, escaped);
  return shown === shown.normalize() ? shown : shown.replace(/\p{M}/gu, escaped);
}

/** Says how a key is held or wanted: "shared", "1 permit", "2 of 10 permits". */
export function modeText({ mode, count, limit }: Omit<Claim, "key">): string {
  if (mode !== "permit" && mode !== "connection") return mode;
  return limit ? `${number(count ?? 1)} of ${plural(limit, mode)}` : plural(count ?? 1, mode);
}

/** Splits the node's prose after its first sentence. A full stop between backquotes ends none. */
export function firstSentence(text: string): [string, string] {
  const [first = text] = /^(?:`[^`]*`|[^`])*?\.(?= )/.exec(text) ?? [];
  return [first, text.slice(first.length).trim()];
}

/** What a wait for a session is called. */
export const viaNames: Record<Via, string> = {
  child: "helper",
  call: "call",
  await: "goroutine",
  statement: "statement",
};

/** Whether id names a lockd session, and not a party that only an outside source knows. */
export function isSessionID(id: string): boolean {
  return /^[0-9a-f]{1,16}-[0-9a-f]{16}$/.test(id);
}

/** Enough of an id to tell two sessions of one name apart. */
export function shortID(id: string): string {
  return isSessionID(id) ? id.slice(-6) : id;
}
