// Checks of what a program passes in. JavaScript callers have no compiler to do that.
import { inspect } from "node:util";
import { invalid } from "./errors.js";

export function shown(value: unknown): string {
  return inspect(value, { depth: 0, maxStringLength: 80, maxArrayLength: 4, breakLength: Infinity });
}

export function checkText(field: string, text: unknown, maxBytes: number): string {
  if (typeof text !== "string") throw invalid(field, `${shown(text)} is not a string`);
  if (!text.isWellFormed()) throw invalid(field, "it has half of a surrogate pair, and so is not Unicode text");
  if (3 * text.length > maxBytes && Buffer.byteLength(text) > maxBytes) {
    throw invalid(field, `${Buffer.byteLength(text)} bytes are more than the limit of ${maxBytes}`);
  }
  return text;
}

export function checkInteger(field: string, value: unknown, least: number, most: number): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= least && value <= most) return value;
  throw invalid(field, `${shown(value)} is out of range: give a whole number from ${least} to ${most}`);
}

export function checkDuration(field: string, value: unknown, least: number, most: number): number {
  if (typeof value === "number" && value >= least && value <= most) return value;
  throw invalid(field, `${shown(value)} is out of range: give a number of milliseconds from ${least} to ${most}`);
}

export function checkBoolean(field: string, value: unknown): boolean {
  if (typeof value === "boolean") return value;
  throw invalid(field, `${shown(value)} is neither true nor false`);
}

/** Refuses an option that is misspelt, and so would be ignored. */
export function checkOptions(options: unknown, known: readonly string[]): void {
  if (typeof options !== "object" || options === null || Array.isArray(options) || options instanceof AbortSignal) {
    throw invalid("options", `${shown(options)} is not an object with any of ${known.join(", ")}`);
  }
  for (const name in options) {
    if (!known.includes(name)) throw invalid(name, `there is no such option: use ${known.join(", ")}`);
  }
  if ("signal" in options && options.signal != null && !(options.signal instanceof AbortSignal)) {
    throw invalid("signal", `${shown(options.signal)} is not an AbortSignal`);
  }
}
